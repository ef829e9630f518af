"""The third step of a fit: plan, and let the solver follow the plan."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...operators.centring import centre_in_place
from ...solvers.base import Solver
from ...solvers.planning.low_rank import residual_rows
from ...solvers.problem import Problem
from ...solvers.registry import checked_plan
from ...solvers.solution import Solution, nonzero_eigenvalues, rounding_error
from .components import count_reaching, n_wanted
from .precision import allowed_rounding, finer
from .settings import Settings
from .total_variance import TotalVariance

# A fraction of the variance takes somewhat more components among all the rows than in a sample.
_SAMPLED_COUNT_FACTOR = 1.15
_SPARE_COUNT = 2
# If the components that were found are too few, so many times more are tried.
_COUNT_FACTOR = 3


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
    # A solver that measures its own rounding already keeps as many digits as any route does.
    if is_precise or solution.rounding_errors is not None:
        return solved
    better = finer(settings, problem)
    return solved if better is None else _solve_for_count(*better)


def first_attempt(settings: Settings, problem: Problem) -> Problem:
    """For a fraction of the variance, it has as many components as a sample needs."""
    # A walk has no values to sample yet, and finds all its components at once anyway.
    if not settings.variance_fraction or problem.kernel.base.is_learned:
        return problem
    X = problem.sample(residual_rows(problem.workload))
    gram = problem.kernel.in_float64().matrix(X, X)
    centre_in_place(gram)
    values = np.linalg.eigvalsh(gram)[::-1].clip(0)
    n_sampled = count_reaching(values, settings.variance_fraction * values.sum())
    count = int(_SAMPLED_COUNT_FACTOR * n_sampled) + _SPARE_COUNT
    # Another processor may round to another count, and a checkpoint's passes are for this one.
    (count,) = problem.passes.pin("first count", [count])
    return replace(problem, n_components=min(problem.n_components, int(count)))


def _planned(solver: Solver, problem: Problem) -> Problem:
    """The problem with its schedule. A fit that has no room in memory is refused here."""
    plan = checked_plan(solver, problem)
    problem = problem.with_plan(plan, solver)
    runner = problem.matrix.runner
    if runner.wait:
        runner.wait.advice = solver.shortcut(problem)
        runner.wait.expect(plan.nanoseconds / 1e9 / runner.n_slots)
    return problem


def _solve_for_count(settings: Settings, problem: Problem) -> Solved:
    """Solve once or, for a fraction of the variance, until there are enough components."""
    attempt = first_attempt(settings, problem)
    total_variance = TotalVariance(is_needed=bool(settings.variance_fraction))
    while True:
        scheduled = _planned(settings.solver, attempt)
        solution = settings.solver.solve(scheduled)
        trace, trace_error = total_variance.of(scheduled, solution)
        solution = replace(solution, trace_error=trace_error)
        count = _next_count(settings, attempt, solution, trace)
        if count is None or attempt.n_components == problem.n_components:
            return Solved(replace(problem, matrix=scheduled.matrix), solution, trace)
        attempt = replace(attempt, n_components=min(count, problem.n_components))


def _next_count(
    settings: Settings, attempt: Problem, solution: Solution, trace: float
) -> int | None:
    """The number of components to try next, or None if this solution will do."""
    values = nonzero_eigenvalues(solution, attempt.n_samples)
    if not settings.variance_fraction or len(values) < attempt.n_components:
        return None
    n_needed = count_reaching(values, settings.variance_fraction * trace)
    # An approximation offers spare components too, but has judged only those that were asked for.
    n_judged = len(values) if solution.projection.features.is_exact else attempt.n_components
    if n_needed <= n_judged:
        return None
    return n_needed if n_needed <= len(values) else _COUNT_FACTOR * attempt.n_components
