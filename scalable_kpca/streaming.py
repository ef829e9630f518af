"""Fitting batch by batch. The first batch fixes the scaling, gamma, and landmarks or features."""

import time
from dataclasses import replace

from .components import diagonal_sum, select, signed_without_rows
from .engine.moments import column_moments, merge
from .engine.rows import Rows
from .engine.runner import Runner
from .errors import AccuracyWarning, InputError, warn
from .fitting import output_dtype
from .model import Model, Report, Stream
from .posing import pose
from .problem import Problem
from .settings import Settings
from .solvers.low_rank import LowRankSolver
from .solvers.nystrom import Nystrom
from .solvers.table import checked_plan


def _warn_of_few_landmarks(solver: LowRankSolver, n_rows: int) -> None:
    chooses = isinstance(solver, Nystrom) and isinstance(solver.landmarks, str)
    if chooses and n_rows < solver.n_landmarks:
        warn(
            f"The first batch has {n_rows} rows, so there will be only that many landmarks, not "
            f"{solver.n_landmarks}. Start with a larger batch, or pass landmarks as an array.",
            AccuracyWarning,
        )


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
        moments, diagonal, seconds = approximation.moments(problem), diagonal_sum(problem), 0.0
    else:
        approximation, gamma, dtype = model.stream.approximation, model.gamma, model.dtype
        columns = merge(model.columns, column_moments(rows, runner))
        problem = Problem.for_fitted(rows, approximation.features.space, runner)
        moments = merge(model.stream.moments, approximation.moments(problem))
        diagonal = model.stream.diagonal_sum + diagonal_sum(problem)
        seconds = model.report.seconds

    is_count = settings.n_components is not None and not settings.share
    count = settings.n_components if is_count else len(moments.mean)
    solution = approximation.solve_moments(moments, count)
    trace = diagonal - moments.n_rows * solution.projection.mean_norm
    solution = select(solution, settings, moments.n_rows, trace)
    projection = signed_without_rows(solution.projection, columns)

    seconds += time.perf_counter() - started
    report = Report(solver.name, projection.features.rank, 1, True, seconds, None)
    stream = Stream(approximation, moments, diagonal)
    fitted = Model(projection, solution.eigenvalues, trace, columns, gamma, dtype, report)
    return replace(fitted, stream=stream)
