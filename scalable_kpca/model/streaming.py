"""Fitting batch by batch. The first batch fixes the scaling, gamma, and landmarks or features."""

import time
from dataclasses import replace
from numbers import Real

import numpy as np

from ..data.moments import Moments, column_moments, merge
from ..data.rows import Rows
from ..data.weights import Weighing, WeightlessError
from ..errors import InputError, SettingError
from ..operators.matrix import KernelMatrix
from ..parallel.runner import Runner
from ..solvers.approximation import Approximation
from ..solvers.base import Solution, null_threshold
from ..solvers.problem import Problem
from ..solvers.residual import BOUNDING_ROWS, largest_missed, weyl_error
from ..solvers.table import checked_plan
from ..solvers.whitening import approximation_by
from .components import count_reaching
from .fit import finish
from .fitted import Model, Stream
from .settings import Settings
from .setup import Description, describe, pose

_DRIFT = 10  # times the squared distance between two means that chance gives
_LOST = 0.25  # the eigenvalue error at which a stream has left its landmarks behind


def update_model(
    model: Model | None, settings: Settings, rows: Rows, weights: Rows | None, runner: Runner
) -> Model:
    """The model after one more batch. The given one is left as it was."""
    is_checked = bool(settings.tolerances)
    if not settings.kernel.has_coordinates or settings.fit_inverse_transform or is_checked:
        raise InputError(
            "partial_fit sees each row once, so it cannot serve a precomputed kernel, "
            "fit_inverse_transform or a tolerance. Use fit, which also works out of core."
        )
    if model is None:
        data = describe(settings, rows, runner, weights=weights)
        problem = pose(settings, data)
        checked_plan(settings.solver, problem)
        stream, has_drifted = _sums(problem, settings.solver.start_stream(problem)), False
    else:
        try:
            rows = Weighing.of(weights, runner).applied_to(rows, runner)
        except WeightlessError:
            return model
        _check_settings(model, settings)
        data = _continued(model, rows, runner)
        problem = Problem(data.matrix, max(1, len(model.eigenvalues)))
        earlier = model.stream or _stream_of(model, settings)
        earlier = earlier.weighted(model.mean_weight / data.mean_weight)
        batch = _sums(problem, earlier.approximation).weighted(rows.mean_weight / data.mean_weight)
        stream = earlier.joined(batch)
        is_settled = model.n_samples >= earlier.approximation.features.rank
        can_drift = earlier.approximation.features.is_projection
        has_drifted = can_drift and is_settled and _has_drifted(earlier, batch)
    approximation, moments = stream.approximation, stream.moments
    solution = approximation.eigenpairs(moments, settings.count or len(moments.mean))
    if approximation.features.is_exact and stream.missed:  # it goes on from a fit
        solution = replace(solution, estimated_error=None)
    trace = stream.diagonal_sum - moments.n_rows * solution.projection.mean_norm
    if (approximation.signs < 0).any():  # only the positive part is variance
        values = approximation.eigenpairs(moments, len(moments.mean)).eigenvalues
        trace = max(trace - values[values < 0].sum(), values[values > 0].sum())
        # The landmarks show only some of the negative part, and may miss as much again.
        solution = replace(solution, trace_error=float(-values[values < 0].sum() / trace))
    if solution.estimated_error is None:
        solution = _judged(solution, stream, settings, trace, has_drifted)
    return finish(settings, data, problem, solution, trace, stream)[0]


def _check_settings(model: Model, settings: Settings) -> None:
    kernel = model.projection.kernel
    wanted = settings.kernel.get_params() | {"gamma": settings.gamma}
    used = kernel.base.get_params() | {"gamma": model.gamma}
    has_changed = any(
        isinstance(value, Real) and value != used.get(name) for name, value in wanted.items()
    )
    is_scaled = kernel.scaling.scale is not None
    is_other_kernel = has_changed or type(settings.kernel) is not type(kernel.base)
    if is_other_kernel or settings.standardize != is_scaled:
        raise InputError(
            "The kernel or standardize has changed since the model was fitted, and its sums "
            "cannot follow. Set it back, or start again from a clone."
        )


def _stream_of(model: Model, settings: Settings) -> Stream:
    """The sums of a finished fit, as far as its components hold them."""
    if settings.variance_fraction:
        raise InputError(
            "A fit keeps only its components, so partial_fit cannot find a fraction of the "
            "variance after it. Set n_components to a number, or stream from the start."
        )
    projection, size, features = model.projection, model.n_samples, model.projection.features
    if model.eigenvectors is not None:
        raise InputError("partial_fit cannot go on from an exact fit. Start again from a clone.")
    approximation = approximation_by(features, size)
    whitener, signs = approximation.whitener, approximation.signs
    known = np.column_stack([projection.weights, projection.mean_weights])
    known = signs[:, None] * (
        np.linalg.lstsq(whitener, known)[0] if whitener.ndim else known / whitener
    )
    axes, values = known[:, :-1], model.eigenvalues
    lengths = abs(signs @ axes**2)  # squared; above 1 where Nyström was corrected
    scatter = axes * (values / np.where(lengths > 0, lengths, 1)) @ axes.T
    # No component that the fit left out is larger than its last, or than all that is left.
    missed = min(values[-1:].sum(), max(model.trace - values.sum(), 0))
    sums = Moments(size, known[:, -1], scatter), model.trace + size * projection.mean_norm, missed
    return Stream(approximation, *sums)


def _continued(model: Model, rows: Rows, runner: Runner) -> Description:
    started, reads_before = time.perf_counter() - model.report.seconds, rows.reads.count
    sizes, means = (model.n_samples, rows.n_rows), (model.mean_weight, rows.mean_weight)
    mean_weight, kernel = float(np.average(means, weights=sizes)), model.projection.kernel
    parts = zip((model.columns, column_moments(rows, runner)), means, strict=True)
    columns = merge(*(part.weighted(mean / mean_weight) for part, mean in parts))
    columns = columns._replace(n_rows=sum(sizes))
    awoken = np.flatnonzero((model.columns.scatter == 0) & (columns.scatter > 0))
    if kernel.scaling.scale is not None and len(awoken):
        raise InputError(
            f"Column {awoken[0]} (counting from 0) was constant in the first batch, so standardize "
            "has no scale for it. Start with a batch in which every column varies, or scale the "
            "columns yourself. The model is unchanged."
        )
    matrix = KernelMatrix.of(rows, kernel, runner)
    return Description(
        matrix,
        columns,
        model.gamma,
        model.dtype,
        started,
        lambda: rows.reads.count - reads_before,
        mean_weight,
    )


def _sums(problem: Problem, approximation: Approximation) -> Stream:
    matrix = problem.matrix
    sampling = matrix.importance_sample(BOUNDING_ROWS)
    moments, (sample, trace) = matrix.reduce(approximation.scatter(matrix), sampling)
    is_exact = approximation.features.is_exact
    missed = 0 if is_exact else largest_missed(problem, approximation, sample)
    return Stream(approximation, moments, trace, missed)


def _left_out(stream: Stream) -> float:
    """The mean of k(x, x) - k̂(x, x)."""
    n_rows, mean, scatter = stream.moments
    captured = (scatter.diagonal() / n_rows + mean**2) @ stream.approximation.signs
    return float(abs(stream.diagonal_sum / n_rows - captured))


def _has_drifted(earlier: Stream, batch: Stream) -> bool:
    """Whether the batch is represented worse, and its mean has moved by more than chance.

    The first alone would be no evidence: the earlier rows include the landmarks.
    """
    old, new = earlier.moments, batch.moments
    by_chance = (earlier.diagonal_sum / old.n_rows - old.mean @ old.mean) * (
        1 / old.n_rows + 1 / new.n_rows
    )
    has_moved = ((new.mean - old.mean) ** 2).sum() > _DRIFT * abs(by_chance)
    return bool(has_moved and _left_out(batch) > 1.5 * _left_out(earlier))


def _judged(
    solution: Solution, stream: Stream, settings: Settings, trace: float, has_drifted: bool
) -> Solution:
    """No eigenvalue is off by more than the batches' missed ones add up to (Weyl)."""
    values, floor = solution.eigenvalues, null_threshold(solution, round(stream.moments.n_rows))
    if settings.variance_fraction:
        values = values[: count_reaching(values, settings.variance_fraction * trace)]
    error = weyl_error(values, stream.missed, floor)
    judged = max(values[-1], 0) if settings.n_components else values[0]
    if has_drifted and stream.missed > max(floor, _LOST * (judged + stream.missed)):
        raise SettingError(
            "The landmarks, which the first batch fixed, do not represent this one: eigenvalues "
            f"may be {error:.0%} too low. Shuffle the rows, pass landmarks drawn from all of them, "
            "or use solver='fourier' or fit. The model is unchanged."
        )
    return replace(solution, estimated_error=error)
