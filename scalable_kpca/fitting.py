"""A fit from start to end: pose the problem, solve it, and finish the result."""

import time
from dataclasses import replace
from pathlib import Path

from .accuracy import estimate_error
from .arrays import FLOAT32, FLOAT64, Array, DType
from .components import diagonal_sum, select, signed_without_rows, with_signs
from .engine.moments import Moments
from .engine.rows import Rows
from .engine.runner import Runner
from .errors import AccuracyWarning, warn
from .model import Model, Report
from .posing import pose
from .preimage import learn_inverse
from .problem import Problem
from .settings import Settings
from .solvers.base import Plan, Solution, null_threshold
from .solvers.table import checked_plan

_FIRST_GUESS = 32  # components to try first for a share of the variance


def output_dtype(input_dtype: DType) -> DType:
    return FLOAT32 if input_dtype == FLOAT32 else FLOAT64


def _first_attempt(settings: Settings, problem: Problem) -> Problem:
    if settings.share:
        return replace(problem, n_components=min(problem.n_components, _FIRST_GUESS))
    return problem


def plan_fit(settings: Settings, rows: Rows, runner: Runner) -> tuple[Plan, Moments, float]:
    """What a fit would need, the column moments, and gamma."""
    problem, columns, gamma = pose(settings, rows, runner)
    return checked_plan(settings.solver, _first_attempt(settings, problem)), columns, gamma


def _solve(settings: Settings, problem: Problem) -> tuple[Solution, float]:
    """Run the solver: for a share of the variance, with more components until there are enough."""
    attempt, uncentred = _first_attempt(settings, problem), None
    while True:
        checked_plan(settings.solver, attempt)
        solution = settings.solver.solve(attempt)
        uncentred = diagonal_sum(problem) if uncentred is None else uncentred
        trace = uncentred - problem.n_samples * solution.projection.mean_norm
        live = solution.eigenvalues[
            solution.eigenvalues > null_threshold(solution, problem.n_samples)
        ]
        exhausted = len(live) < attempt.n_components or attempt.n_components == problem.n_components
        if not settings.share or exhausted or live.sum() >= settings.share * trace:
            return solution, trace
        attempt = replace(attempt, n_components=min(problem.n_components, 4 * attempt.n_components))


def _judge(solution: Solution, settings: Settings, problem: Problem) -> Solution:
    """Measure what the solver did not, if an accuracy was asked for, and warn of a miss."""
    tol, error = settings.tol, solution.estimated_error
    if error is None and (tol is not None or not solution.converged):
        fit = (solution.projection, solution.eigenvalues, solution.eigenvectors)
        error = float(estimate_error(problem, *fit).eigenvalue_error.max(initial=0))
        working = 1e-5 if problem.space.dtype == FLOAT32 else 1e-10
        met = solution.converged and error <= max(tol or 0, working)
        solution = replace(solution, estimated_error=error, converged=met)
    if not solution.converged:
        wanted = f"tol={tol:g}" if tol else "its default accuracy" if tol is None else "tol=0"
        warn(
            f"The {solution.solver or settings.solver.name} solver did not converge to {wanted}: "
            f"the relative eigenvalue error is about {error:.1e}. {settings.solver._advice}",
            AccuracyWarning,
        )
    return solution


def fit_model(
    settings: Settings, rows: Rows, runner: Runner, checkpoint: Path | None, with_scores: bool
) -> tuple[Model, Array | None]:
    started, dtype = time.perf_counter(), output_dtype(rows.dtype)
    problem, columns, gamma = pose(settings, rows, runner, checkpoint)
    solution, trace = _solve(settings, problem)
    solution = select(solution, settings, problem.n_samples, trace)
    solution = _judge(solution, settings, problem)
    if settings.solver._has_fixed_features() and not settings.is_precomputed:
        # As partial_fit must do, so that any split into batches equals this fit.
        projection = signed_without_rows(solution.projection, columns)
        solution = replace(solution, projection=projection)
        scores = projection.row_map(dtype).collect(rows, runner) if with_scores else None
    else:
        solution, scores = with_signs(solution, problem, dtype if with_scores else None)
    inverse = alpha = None
    if settings.fit_inverse_transform:
        inverse, alpha = learn_inverse(problem, solution.projection, settings.alpha)
    report = Report(
        solver=solution.solver or settings.solver.name,
        rank=solution.projection.features.rank,
        passes=problem.passes.count,
        converged=bool(solution.converged),
        seconds=time.perf_counter() - started,
        estimated_error=solution.estimated_error,
    )
    vectors = None if solution.eigenvectors is None else solution.eigenvectors.astype(dtype)
    fitted = (solution.projection, solution.eigenvalues, trace, columns, gamma, dtype, report)
    return Model(*fitted, vectors, inverse, alpha), scores
