"""A fit from start to end."""

import time
from dataclasses import replace
from pathlib import Path

from ..accuracy.estimate import estimate_error
from ..data.arrays import FLOAT32, Array
from ..data.rows import Rows
from ..errors import AccuracyWarning, warn
from ..parallel.runner import Runner
from ..solvers.base import Plan, Solution, null_threshold
from ..solvers.problem import Problem
from ..solvers.table import checked_plan
from .components import select
from .fitted import Model, Report, Stream
from .preimage import learn_inverse
from .settings import Settings
from .setup import Description, describe, pose
from .signs import signed_without_rows, with_signs

_FIRST_GUESS = 32  # components to try first for a fraction of the variance


def fit_model(
    settings: Settings, rows: Rows, runner: Runner, checkpoint: Path | None, with_scores: bool
) -> tuple[Model, Array | None]:
    """The model and, if they are asked for, the training scores."""
    data = describe(settings, rows, runner, checkpoint)
    problem = pose(settings, data)
    solution, trace = _solve(settings, problem)
    return finish(settings, data, problem, solution, trace, with_scores=with_scores)


def plan_fit(settings: Settings, rows: Rows, runner: Runner) -> tuple[Plan, Description]:
    """What a fit would need."""
    data = describe(settings, rows, runner)
    return checked_plan(settings.solver, _first_attempt(settings, pose(settings, data))), data


def _first_attempt(settings: Settings, problem: Problem) -> Problem:
    if settings.variance_fraction:
        return replace(problem, n_components=min(problem.n_components, _FIRST_GUESS))
    return problem


def _solve(settings: Settings, problem: Problem) -> tuple[Solution, float]:
    """The solution, and the centred trace. For a fraction of it, components are added as needed."""
    attempt, uncentred, size = _first_attempt(settings, problem), None, problem.n_samples
    while True:
        checked_plan(settings.solver, attempt)
        solution = settings.solver.solve(attempt)
        uncentred = problem.matrix.trace() if uncentred is None else uncentred
        trace = uncentred - size * solution.projection.mean_norm
        live = solution.eigenvalues[solution.eigenvalues > null_threshold(solution, size)]
        exhausted = len(live) < attempt.n_components or attempt.n_components == problem.n_components
        if exhausted or live.sum() >= (settings.variance_fraction or 0) * trace:
            return solution, trace
        attempt = replace(attempt, n_components=min(problem.n_components, 4 * attempt.n_components))


def finish(
    settings: Settings,
    data: Description,
    problem: Problem,
    solution: Solution,
    trace: float,
    stream: Stream | None = None,
    with_scores: bool = False,
) -> tuple[Model, Array | None]:
    """From any solver's solution to a model: select, judge, fix the signs, and report."""
    solution = select(solution, settings, data.columns.n_rows, trace)
    solution = _judge(solution, settings, problem)
    # A stream cannot look at its rows again, and a fit that a stream could equal must not.
    if stream or (settings.solver.has_fixed_features and problem.kernel.base.has_coordinates):
        projection = signed_without_rows(solution.projection, data.columns)
        solution, row_map = replace(solution, projection=projection), projection.row_map(data.dtype)
        scores = row_map.collect(problem.rows, problem.matrix.runner) if with_scores else None
    else:
        solution, scores = with_signs(solution, problem.matrix, data.dtype if with_scores else None)
    inverse = alpha = None
    if settings.fit_inverse_transform:
        inverse, alpha = learn_inverse(problem.matrix, solution.projection, settings.alpha)
    report = Report(
        solver=solution.solver or settings.solver.name,
        rank=solution.projection.features.rank,
        passes=problem.matrix.runner.passes.count,
        converged=bool(solution.converged),
        seconds=time.perf_counter() - data.started,
        estimated_error=solution.estimated_error,
    )
    vectors = None if solution.eigenvectors is None else solution.eigenvectors.astype(data.dtype)
    fitted = (
        solution.projection,
        solution.eigenvalues,
        trace,
        data.columns,
        data.gamma,
        data.dtype,
    )
    return Model(*fitted, report, vectors, inverse, alpha, stream), scores


def _judge(solution: Solution, settings: Settings, problem: Problem) -> Solution:
    """Measure what the solver did not, if an accuracy was asked for, and warn of a miss."""
    tol, error = settings.tol, solution.estimated_error
    if error is None and (tol is not None or not solution.converged):
        fit = (solution.projection, solution.eigenvalues, solution.eigenvectors)
        error = float(estimate_error(problem.matrix, *fit).eigenvalue_error.max(initial=0))
        working = 1e-5 if problem.kernel.dtype == FLOAT32 else 1e-10
        met = solution.converged and error <= max(tol or 0, working)
        solution = replace(solution, estimated_error=error, converged=met)
    if not solution.converged:
        wanted = f"tol={tol:g}" if tol else "its default accuracy" if tol is None else "tol=0"
        warn(
            f"The {solution.solver or settings.solver.name} solver did not converge to {wanted}: "
            f"the relative eigenvalue error is about {error:.1e}. {settings.solver.advice}",
            AccuracyWarning,
        )
    return solution
