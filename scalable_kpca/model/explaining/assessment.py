"""Estimating the error of a finished model, given what should be its training data."""

import numpy as np

from ...accuracy.verdict import ErrorEstimate, Reference, judge
from ...data.arrays import Array
from ...data.moments import Moments, column_moments
from ...data.rows import Rows
from ...data.weights import Weighing
from ...errors import InputError, check_count
from ...operators.covariance import score_moments
from ...operators.features import KernelFeatures
from ...operators.matrix import KernelMatrix
from ...operators.projection import AffineMap
from ...parallel.runner import Runner
from ...solvers.error_estimates import errors_of_eigenvectors, errors_of_scores
from ...solvers.linear import LinearPCA
from ...solvers.low_rank.approximation import Approximation
from ...solvers.low_rank.normalization import Landmarks
from ...solvers.problem import Problem
from ...solvers.solution import normalised
from ..fitted import Model

DEFAULT_SAMPLED_ROWS = 1000
_LEAST_EFFORT = 3  # passes' worth, so that the estimate is less noisy than a fit's own
_N_COMPARED = 16


def _deviations(moments: Moments) -> Array:
    return np.sqrt(moments.variance if moments.scatter.ndim == 1 else moments.variance.diagonal())


def _are_alike(seen: Moments, fitted: Moments, slack: float) -> bool:
    spread = _deviations(fitted)
    gaps = np.abs([seen.mean - fitted.mean, _deviations(seen) - spread])
    return bool((gaps <= slack * (spread + 1e-2 * abs(fitted.mean))).all())


def _is_training_data(model: Model, rows: Rows, stored: Rows | None, runner: Runner) -> bool:
    """In any order. Standardised data sets share their columns' moments, so more is checked."""
    if rows.n_rows != model.n_samples or not _are_alike(
        column_moments(rows, runner), model.columns, 1e-5
    ):
        return False
    projection = model.projection
    features = model.projection.features
    if not features.kernel.base.has_coordinates:
        return True
    matrix = KernelMatrix.of(rows, features.kernel, runner)
    if stored is not None:
        # Scoring would take an N x N pass, so the kernel is compared at a few of the rows.
        few = KernelFeatures(features.kernel.in_float64(), stored.gather(runner)[:_N_COMPARED])
        probe = AffineMap(few, np.eye(few.rank), np.zeros(few.rank))
        fitted = score_moments(KernelMatrix.of(stored, features.kernel, runner), probe)
        return _are_alike(score_moments(matrix, probe), fitted, 1e-5)
    values = model.eigenvalues[:_N_COMPARED]
    size = model.n_samples
    values = values[values >= 1e-3 * values[:1]]
    if not values.any():
        return True
    seen = score_moments(matrix, projection.times(np.sqrt(size / values), slice(len(values))))
    floor = projection.kernel.rounding_floor(size, values[0], projection.mean_norm)
    rounding = (floor / values) ** 0.5
    # The iterative route leaves the variances a little off, but not the means.
    is_centred = (abs(seen.mean) < 1e-5 + rounding / 10).all()
    return bool(is_centred and (abs(seen.variance - np.eye(len(values))) < 1e-2 + rounding).all())


def _of_pca(model: Model, problem: Problem) -> ErrorEstimate:
    true = normalised(LinearPCA().solve(problem), model.n_samples, problem.n_features)
    axes = model.projection.weights[:, model.eigenvalues > 0]
    return judge(
        Reference.exact(true.eigenvalues), model.eigenvalues, true.projection.weights.T @ axes, 0
    )


def assess(
    model: Model, given: Rows, weights: Rows | None, runner: Runner, seed: int, n_sampled: int
) -> ErrorEstimate:
    n_sampled = max(check_count("n_rows", n_sampled), 50)
    weighing = Weighing.of(weights, runner)
    rows = weighing.applied_to(given, runner)
    stored = model.stored_rows(runner)
    if not _is_training_data(model, rows, stored, runner):
        raise InputError(
            f"estimate_error needs the {model.n_samples:,} rows that the model was fitted on, and "
            "their weights if it had any, but was given others. To judge new rows, use "
            "reconstruction_error."
        )
    features = model.projection.features
    if stored is not None:
        rows = stored  # in the order of the eigenvectors
    elif (training := features.kernel.base.training_rows(given)) is not given:
        rows = weighing.applied_to(training, runner)
    # With another seed, so that a fit is not judged on the rows that shaped it.
    matrix = KernelMatrix.of(rows, features.kernel, runner, seed + 2**31)
    problem = Problem(matrix, len(model.eigenvalues))
    if features.is_exact:
        return _of_pca(model, problem)
    if stored is not None:
        return errors_of_eigenvectors(problem, model.eigenvalues, np.asarray(model.eigenvectors))
    if (points := features.landmarks) is None:
        approximation = Approximation.without_landmarks(features)
    else:
        has_coordinates = features.kernel.base.has_coordinates
        points = points if has_coordinates else matrix.numbered(points[:, -1].astype(int))
        approximation = Landmarks.of(problem, points)
    effort = max(_LEAST_EFFORT / DEFAULT_SAMPLED_ROWS, 4 / features.rank) * n_sampled
    return errors_of_scores(problem, approximation, model.projection, model.eigenvalues, effort)
