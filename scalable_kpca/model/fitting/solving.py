"""The third step of a fit: plan, and let the solver follow the plan."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.arrays import Array
from ...solvers.base import Solver
from ...solvers.problem import Problem
from ...solvers.registry import checked_plan
from ...solvers.solution import Solution, null_threshold, rounding_error
from .components import count_reaching, n_wanted
from .indefinite import Negative, negative_part
from .precision import allowed_rounding, finer
from .settings import Settings

# For a fraction of the variance, so many components are tried first, and then so many times more.
_FIRST_COUNT = 32
_COUNT_FACTOR = 4


class Solved(NamedTuple):
    """A problem, in the precision in which it was solved, with its solution and total variance."""

    problem: Problem
    solution: Solution
    trace: float


def solve(settings: Settings, problem: Problem) -> Solved:
    """Solve, and again with more digits if rounding has harmed a component that is wanted."""
    solved = _solve_for_count(settings, problem)
    problem, solution, trace = solved
    count = n_wanted(solution, settings, problem, trace)
    is_precise = rounding_error(solution, problem.n_samples, count) <= allowed_rounding(problem)
    if is_precise or solution.rounding_errors is not None:
        return solved
    better = finer(settings, problem)
    return solved if better is None else _solve_for_count(*better)


def first_attempt(settings: Settings, problem: Problem) -> Problem:
    if settings.variance_fraction:
        return replace(problem, n_components=min(problem.n_components, _FIRST_COUNT))
    return problem


def _planned(solver: Solver, problem: Problem) -> Problem:
    """The problem with its schedule. A fit that has no room in memory is refused here."""
    plan = checked_plan(solver, problem)
    problem = problem.following(plan, solver)
    runner = problem.matrix.runner
    if runner.wait:
        runner.wait.advice = solver.shortcut(problem)
        runner.wait.expect(plan.nanoseconds / 1e9 / runner.n_slots)
    return problem


def _solve_for_count(settings: Settings, problem: Problem) -> Solved:
    """Solve once or, for a fraction of the variance, until there are enough components."""
    attempt = first_attempt(settings, problem)
    total_variance = _TotalVariance()
    while True:
        scheduled = _planned(settings.solver, attempt)
        solution = settings.solver.solve(scheduled)
        trace, trace_error = total_variance.of(scheduled, solution)
        solution = replace(solution, trace_error=trace_error)
        count = _next_count(settings, attempt, solution, trace)
        if count is None or attempt.n_components == problem.n_components:
            return Solved(replace(problem, matrix=scheduled.matrix), solution, trace)
        attempt = replace(attempt, n_components=min(count, problem.n_components))


def _nonzero(solution: Solution, n_samples: int) -> Array:
    values = solution.eigenvalues
    return np.sort(values[values > null_threshold(solution, n_samples)])[::-1]


def _next_count(
    settings: Settings, attempt: Problem, solution: Solution, trace: float
) -> int | None:
    """The number of components to try next, or None if this solution will do."""
    values = _nonzero(solution, attempt.n_samples)
    if not settings.variance_fraction or len(values) < attempt.n_components:
        return None
    n_needed = count_reaching(values, settings.variance_fraction * trace)
    # An approximation offers spare components too, but has judged only those that were asked for.
    n_judged = len(values) if solution.projection.features.is_exact else attempt.n_components
    if n_needed <= n_judged:
        return None
    return n_needed if n_needed <= len(values) else _COUNT_FACTOR * attempt.n_components


class _TotalVariance:
    """The sum of the positive eigenvalues. Its dear parts are kept for later attempts."""

    def __init__(self) -> None:
        self._uncentred_trace: float | None = None
        self._negative: Negative | None = None

    def of(self, problem: Problem, solution: Solution) -> tuple[float, float]:
        """The sum, and its relative error."""
        values = _nonzero(solution, problem.n_samples)
        trace = self._trace(problem, solution)
        if problem.kernel.base.positive_definite:
            return trace, 0
        has_reached_zero = problem.wants_all or len(values) < len(solution.eigenvalues)
        if solution.has_eigenvectors and has_reached_zero:
            return float(values.sum()), 0
        if self._negative is None:
            self._negative = negative_part(problem, trace, solution.has_eigenvectors)
        if self._negative.total:
            trace = float(max(trace + self._negative.total, values.sum()))
        return trace, float(self._negative.error / trace) if trace else 0.0

    def _trace(self, problem: Problem, solution: Solution) -> float:
        if solution.trace is not None:
            return float(solution.trace)
        if self._uncentred_trace is None:
            self._uncentred_trace = problem.matrix.trace()
        return self._uncentred_trace - problem.n_samples * solution.projection.mean_norm
