"""Estimating the error of a finished model, given what should be its training data."""

from dataclasses import replace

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
_LEAST_SAMPLED_ROWS = 50
# By default the sample costs at least so many passes, so that it is less noisy than the fit's was.
_LEAST_SAMPLE_PASSES = 3
# This is added to the seed, so that a fit is not judged on the rows that shaped it.
_SEED_OFFSET = 2**31

# Rows are told from the training rows by so many scores or kernel values.
_N_COMPARED = 16
# A component is compared only if its eigenvalue is this share of the largest.
_LEAST_COMPARED_SHARE = 1e-3
# Means and deviations may differ by this share of a deviation, through rounding.
_SLACK = 1e-5
# A mean is rounded too, so this share of it is added to the deviation.
_SHARE_OF_MEAN = 1e-2
# The iterative route leaves the variances of the scores a little off, but not their means.
_VARIANCE_SLACK = 1e-2


def _deviations(moments: Moments) -> Array:
    if moments.scatter.ndim == 1:
        return np.sqrt(moments.variance)
    return np.sqrt(moments.variance.diagonal())


def _are_alike(seen: Moments, fitted: Moments) -> bool:
    spread = _deviations(fitted)
    gaps = np.abs([seen.mean - fitted.mean, _deviations(seen) - spread])
    allowed = _SLACK * (spread + _SHARE_OF_MEAN * abs(fitted.mean))
    return bool((gaps <= allowed).all())


def _has_same_kernel_values(matrix: KernelMatrix, stored: Rows) -> bool:
    """Whether the kernel at a few stored rows has the same moments over both sets of rows."""
    points = stored.gather(matrix.runner)[:_N_COMPARED]
    features = KernelFeatures(matrix.kernel.in_float64(), points)
    probe = AffineMap(features, np.eye(features.rank), np.zeros(features.rank))
    fitted = score_moments(KernelMatrix.of(stored, matrix.kernel, matrix.runner), probe)
    return _are_alike(score_moments(matrix, probe), fitted)


def _has_white_scores(model: Model, matrix: KernelMatrix) -> bool:
    """Whether the leading whitened scores have mean 0 and covariance I, as training rows do."""
    projection = model.projection
    size = model.n_samples
    values = model.eigenvalues[:_N_COMPARED]
    values = values[values >= _LEAST_COMPARED_SHARE * values[:1]]
    if not values.any():
        return True

    seen = score_moments(matrix, projection.times(np.sqrt(size / values), slice(len(values))))
    floor = projection.kernel.rounding_floor(size, values[0], projection.mean_norm)
    rounding = (floor / values) ** 0.5
    is_centred = (abs(seen.mean) < _SLACK + rounding / 10).all()
    is_white = (abs(seen.variance - np.eye(len(values))) < _VARIANCE_SLACK + rounding).all()
    return bool(is_centred and is_white)


def _is_training_data(model: Model, rows: Rows, stored: Rows | None, runner: Runner) -> bool:
    """Whether these are the rows that the model was fitted on, in any order."""
    if rows.n_rows != model.n_samples:
        return False
    if not _are_alike(column_moments(rows, runner), model.columns):
        return False
    kernel = model.projection.kernel
    if not kernel.base.has_coordinates:
        return True

    # All standardised data sets have the same column moments, so more must be checked.
    matrix = KernelMatrix.of(rows, kernel, runner)
    if stored is not None:  # Scoring the rows of an exact model would take an N x N pass.
        return _has_same_kernel_values(matrix, stored)
    return _has_white_scores(model, matrix)


def _errors_of_pca(model: Model, problem: Problem) -> ErrorEstimate:
    problem = replace(problem, matrix=replace(problem.matrix, kernel=problem.kernel.in_float64()))
    true = normalised(LinearPCA().solve(problem), model.n_samples, problem.n_features)
    axes = model.projection.weights[:, model.eigenvalues > 0]
    coordinates = true.projection.weights.T @ axes
    return judge(Reference.exact(true.eigenvalues), model.eigenvalues, coordinates, floor=0)


def _errors_of_approximation(model: Model, problem: Problem, n_sampled: int) -> ErrorEstimate:
    features = model.projection.features
    points = features.landmarks
    if points is None:
        approximation = Approximation.without_landmarks(features)
    else:
        if not features.kernel.base.has_coordinates:
            points = problem.matrix.numbered(points[:, -1].astype(int))
        approximation = Landmarks.of(problem, points)

    passes_per_row = max(_LEAST_SAMPLE_PASSES / DEFAULT_SAMPLED_ROWS, 4 / features.rank)
    passes = passes_per_row * n_sampled
    return errors_of_scores(problem, approximation, model.projection, model.eigenvalues, passes)


def assess(
    model: Model, given: Rows, weights: Rows | None, runner: Runner, seed: int, n_sampled: int
) -> ErrorEstimate:
    if model.projection.kernel.base.is_learned:
        raise InputError(
            "A fit with the diffusion kernel approximates nothing, so estimate_error has nothing "
            "to estimate. To see how much the landmarks matter, fit with another random_state."
        )
    n_sampled = max(check_count("n_rows", n_sampled), _LEAST_SAMPLED_ROWS)
    weighing = Weighing.of(weights, runner)
    rows = weighing.applied_to(given, runner)
    stored = model.stored_rows(runner)
    if not _is_training_data(model, rows, stored, runner):
        raise InputError(
            f"estimate_error needs the {model.n_samples:,} rows that the model was fitted on, and "
            "their weights if it had any, but was given others. To judge new rows, use "
            "reconstruction_error."
        )

    kernel = model.projection.kernel
    if stored is not None:
        rows = stored  # These are in the order of the eigenvectors.
    else:
        training = kernel.base.training_rows(given)
        if training is not given:
            rows = weighing.applied_to(training, runner)
    matrix = KernelMatrix.of(rows, kernel, runner, seed + _SEED_OFFSET)
    problem = Problem(matrix, len(model.eigenvalues))

    if model.projection.features.is_exact:
        return _errors_of_pca(model, problem)
    if stored is not None:
        return errors_of_eigenvectors(problem, model.eigenvalues, np.asarray(model.eigenvectors))
    return _errors_of_approximation(model, problem, n_sampled)
