"""Fitting batch by batch. The first batch fixes the scaling, gamma, and landmarks or features."""

import time
from dataclasses import replace

import numpy as np

from ..data.moments import column_moments, merge
from ..data.rows import Rows
from ..data.weights import Weighing, WeightlessError
from ..errors import AccuracyWarning, InputError, warn
from ..operators.features import KernelFeatures
from ..operators.matrix import KernelMatrix
from ..parallel.runner import Runner
from ..solvers.base import Solution, null_threshold
from ..solvers.leftover import largest_missed
from ..solvers.low_rank import Approximation
from ..solvers.problem import Problem
from ..solvers.table import checked_plan
from .components import count_reaching
from .fit import finish
from .fitted import Model, Stream
from .settings import Settings
from .setup import Description, describe, pose

_WITNESSES = 400
_LOST = 0.25  # the eigenvalue error at which a stream has left its landmarks behind


def update_model(
    model: Model | None, settings: Settings, rows: Rows, weights: Rows | None, runner: Runner
) -> Model:
    """The model after one more batch. The given one is left as it was."""
    is_checked = settings.tol is not None or settings.score_tol is not None
    if not settings.kernel.has_coordinates or settings.fit_inverse_transform or is_checked:
        raise InputError(
            "partial_fit sees each row once, so it cannot serve a precomputed kernel, "
            "fit_inverse_transform, tol or score_tol. Use fit, which also works out of core."
        )
    if model is None or model.stream is None:
        data = describe(settings, rows, runner, weights=weights)
        problem = pose(settings, data)
        checked_plan(settings.solver, problem)
        stream, has_drifted = _sums(problem, settings.solver.start_stream(problem)), False
    else:
        try:
            rows = Weighing.of(weights, runner).applied_to(rows, runner)
        except WeightlessError:
            return model
        data = _continued(model, rows, runner)
        earlier = model.stream.weighted(model.mean_weight / data.mean_weight)
        problem = Problem(data.matrix, max(1, len(model.eigenvalues)))
        batch = _sums(problem, earlier.approximation).weighted(rows.mean_weight / data.mean_weight)
        stream = earlier.joined(batch)
        is_settled = model.n_samples >= earlier.approximation.features.rank
        has_risen = is_settled and _left_out(batch) > 1.5 * _left_out(earlier)
        has_drifted = has_risen or not model.report.converged
    approximation, moments = stream.approximation, stream.moments
    solution = approximation.solve_moments(moments, settings.count or len(moments.mean))
    trace = stream.diagonal_sum - moments.n_rows * solution.projection.mean_norm
    if (approximation.signs < 0).any():  # only the positive part is variance
        values = approximation.solve_moments(moments, len(moments.mean)).eigenvalues
        trace = max(trace - values[values < 0].sum(), values[values > 0].sum())
    if isinstance(approximation.features, KernelFeatures):
        solution = _judged(solution, stream, settings, trace, has_drifted)
    return finish(settings, data, problem, solution, trace, stream)[0]


def _continued(model: Model, rows: Rows, runner: Runner) -> Description:
    started, reads_before = time.perf_counter() - model.report.seconds, rows.reads.count
    sizes, means = (model.n_samples, rows.n_rows), (model.mean_weight, rows.mean_weight)
    mean_weight, kernel = float(np.average(means, weights=sizes)), model.projection.kernel
    parts = zip((model.columns, column_moments(rows, runner)), means, strict=True)
    columns = merge(*(part.weighted(mean / mean_weight) for part, mean in parts))
    columns = columns._replace(n_rows=sum(sizes))
    awoken = np.flatnonzero((model.columns.scatter == 0) & (columns.scatter > 0))
    if kernel.scaling.scale is not None and len(awoken):
        warn(
            f"Column {awoken[0]} (counting from 0) was constant in the first batch, so standardize "
            "leaves it in its own units. Start with a batch in which every column varies.",
            AccuracyWarning,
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
    if not isinstance(approximation.features, KernelFeatures):
        return Stream(approximation, approximation.moments(problem.matrix), problem.matrix.trace())
    moments = approximation.moments(matrix := problem.matrix.surveyed(_WITNESSES))
    drawn, diagonal_sum = matrix.witnesses()
    return Stream(
        approximation, moments, diagonal_sum, largest_missed(problem, approximation, drawn)
    )


def _left_out(stream: Stream) -> float:
    """The mean of k(x, x) - k̂(x, x)."""
    n_rows, mean, scatter = stream.moments
    captured = (scatter.diagonal() / n_rows + mean**2) @ stream.approximation.signs
    return float(abs(stream.diagonal_sum / n_rows - captured))


def _judged(
    solution: Solution, stream: Stream, settings: Settings, trace: float, has_drifted: bool
) -> Solution:
    """No eigenvalue is short by more than the batches' missed ones add up to (Weyl)."""
    values, floor = solution.eigenvalues, null_threshold(solution, round(stream.moments.n_rows))
    if settings.variance_fraction:
        values = values[: count_reaching(values, settings.variance_fraction * trace)]
    last = max(values[-1], 0) if settings.n_components else values[0]
    error = stream.missed / (last + stream.missed) if stream.missed > floor else 0.0
    if is_lost := has_drifted and error > _LOST:
        warn(
            "The landmarks, which the first batch fixed, no longer represent the stream: "
            f"eigenvalues may be {error:.0%} too low. Shuffle the rows, pass landmarks drawn from "
            "all of them, or use solver='fourier' or fit.",
            AccuracyWarning,
        )
    return replace(
        solution, estimated_error=error if settings.n_components else None, converged=not is_lost
    )
