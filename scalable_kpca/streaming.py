"""Fitting batch by batch. The first batch fixes the scaling, gamma, and landmarks or features."""

import time
from dataclasses import replace

import numpy as np

from .arrays import FLOAT64, Matrix, stack
from .components import diagonal_sum, select, signs_of
from .engine.moments import column_moments, merge
from .engine.rows import Rows
from .engine.runner import Runner
from .errors import AccuracyWarning, InputError, warn
from .fitting import output_dtype
from .model import Model, Report, Stream
from .posing import pose
from .problem import Problem
from .projection import Projection
from .settings import Settings
from .solvers.low_rank import LowRankSolver
from .solvers.nystrom import Nystrom
from .solvers.table import checked_plan

_EXTREMES_KEPT = 512


def _warn_of_few_landmarks(solver: LowRankSolver, n_rows: int) -> None:
    chooses = isinstance(solver, Nystrom) and isinstance(solver.landmarks, str)
    if chooses and n_rows < solver.n_landmarks:
        warn(
            f"The first batch has {n_rows} rows, so there will be only that many landmarks, not "
            f"{solver.n_landmarks}. Start with a larger batch, or pass landmarks as an array.",
            AccuracyWarning,
        )


def _most_extreme(rows: Rows, projection: Projection, runner: Runner) -> Matrix:
    """The rows that hold the largest scores of either sign, in their order of arrival."""
    scores = projection.row_map(FLOAT64).collect(rows, runner)
    depth = max(1, _EXTREMES_KEPT // max(1, 2 * scores.shape[1]))
    order = np.argsort(scores, axis=0)
    return rows.take(np.unique(np.append(np.vstack([order[:depth], order[-depth:]]), 0)), runner)


def update_model(model: Model | None, settings: Settings, rows: Rows, runner: Runner) -> Model:
    """The model after one more batch. The given one is left as it was."""
    started, solver = time.perf_counter(), settings.solver
    assert isinstance(solver, LowRankSolver)
    if settings.is_precomputed or settings.fit_inverse_transform or settings.tol is not None:
        raise InputError(
            "partial_fit sees each row once, so it cannot serve a precomputed kernel, "
            "fit_inverse_transform or tol. Use fit, which also works out of core."
        )
    if model is None or model.stream is None:
        problem, columns, gamma = pose(settings, rows, runner)
        checked_plan(solver, problem)
        _warn_of_few_landmarks(solver, rows.n_rows)
        approximation, dtype = solver._approximate(problem), output_dtype(rows.dtype)
        moments, diagonal, earlier = approximation.moments(problem), diagonal_sum(problem), []
        seconds = 0.0
    else:
        approximation, gamma, dtype = model.stream.approximation, model.gamma, model.dtype
        columns = merge(model.columns, column_moments(rows, runner))
        problem = Problem.for_fitted(rows, approximation.features.space, runner)
        moments = merge(model.stream.moments, approximation.moments(problem))
        diagonal = model.stream.diagonal_sum + diagonal_sum(problem)
        earlier, seconds = [model.stream.extremes], model.report.seconds

    is_count = settings.n_components is not None and not settings.share
    solution = approximation.solve_moments(
        moments, settings.n_components if is_count else len(moments.mean)
    )
    trace = diagonal - moments.n_rows * solution.projection.mean_norm
    solution = select(solution, settings, moments.n_rows, trace)

    projection, local = solution.projection, runner.local()
    arrived = projection.space.stored(_most_extreme(rows, projection, runner))
    extremes = _most_extreme(Rows.in_memory(stack([*earlier, arrived]), local), projection, local)
    scores = projection.row_map(FLOAT64).collect(Rows.in_memory(extremes, local), local)
    projection = projection.times(signs_of(scores, projection.space.dtype))

    seconds += time.perf_counter() - started
    report = Report(solver.name, projection.features.rank, 1, True, seconds, None)
    stream = Stream(approximation, moments, diagonal, extremes)
    fitted = Model(projection, solution.eigenvalues, trace, columns, gamma, dtype, report)
    return replace(fitted, stream=stream)
