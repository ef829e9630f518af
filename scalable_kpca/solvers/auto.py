"""The cheapest route to the accuracy asked for, chosen by sizes and results, never by a clock."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..accuracy.estimate import estimate_error
from ..errors import InputError
from ..parallel import costs
from .base import Plan, Solution, Solver, fits, normalised
from .block_lanczos import BlockLanczos
from .exact import Exact
from .lanczos import Lanczos
from .nystrom import Nystrom
from .problem import Problem

EXACT_BY_DEFAULT_ROWS = 30_000
_DEFAULT_TOL = 1e-3
_ALWAYS_DENSE_ROWS = 500
_MOST_LANDMARKS = 8192
_PILOT_ROWS = 10_000
_SAMPLED_ROWS = 200


def _cost(solver: Solver, problem: Problem) -> float:
    return solver.plan(problem).nanoseconds


def _cost_of_try(problem: Problem, n_landmarks: int) -> float:
    """Of a Nyström fit and the estimate of its error."""
    n_values = problem.n_samples * (n_landmarks + 2 * _SAMPLED_ROWS)
    return _cost(Nystrom(n_landmarks), problem) + problem.pass_cost(n_values, 20)


def _named(solver: Solver, problem: Problem) -> Solution:
    return replace(solver.solve(problem), solver=solver.name)


class Auto(Solver):
    """Dense when small, block Lanczos when that is quick, and otherwise Nyström grown to `tol`."""

    name = "auto"
    advice = "Raise memory_limit, max_iter or tol, or name solver='block_lanczos'."

    def plan(self, problem: Problem) -> Plan:
        first = self._first_choice(problem)
        plan = first.plan(_with_default_tol(problem))
        if isinstance(first, Nystrom) and isinstance(first.landmarks, str):
            # Most fits end with a try at two or three times the first size.
            return plan._replace(
                nanoseconds=2.5 * _cost_of_try(problem, first.n_landmarks),
                caveat="It takes longer if tol needs many landmarks. A number of them fixes it.",
            )
        return plan

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        return []  # it only chooses among the others

    def _first_choice(self, problem: Problem) -> Solver:
        size, count, rows = problem.n_samples, problem.n_components, problem.rows
        large = size > EXACT_BY_DEFAULT_ROWS
        if large and _has_few_columns(problem):
            # Landmarks on the axes span everything, so this is exact PCA.
            return Nystrom(
                landmarks=problem.kernel.scaling.inverse(np.eye(rows.n_columns)),
                method="covariance",
            )
        if large and problem.wants_all:
            raise InputError(
                f"n_components=None asks for up to {count:,} components of {size:,} rows. Give "
                "a count or a fraction such as 0.9, or name solver='nystrom' to get one a landmark."
            )
        exact: Solver = BlockLanczos()
        dense_is_best = size <= _ALWAYS_DENSE_ROWS or 16 * count > size
        if dense_is_best and (fits(Exact(), problem) or not fits(exact, problem)):
            return Exact()
        if size <= costs.WHOLE_GRAM_ROWS and fits(Lanczos(), problem):
            return Lanczos()  # the whole matrix is kept, so its many passes cost next to nothing
        problem = _with_default_tol(problem)
        if not problem.tol:
            return exact
        n_landmarks = Nystrom.most_landmarks(problem, _first_landmarks(problem))
        first = Nystrom(max(n_landmarks, 2 * count))
        trustworthy = problem.kernel.base.positive_definite and not problem.is_narrow
        # A first try is often followed by a larger one.
        cheaper = (
            _cost(exact, problem)
            < 2 * _cost_of_try(problem, first.n_landmarks) + 3 * costs.FIT_OVERHEAD_NS
        )
        return exact if fits(exact, problem) and (cheaper or not (large or trustworthy)) else first

    def solve(self, problem: Problem) -> Solution:
        solver, named_tol = self._first_choice(problem), problem.tol is not None
        problem = _with_default_tol(problem)
        if isinstance(solver, Nystrom):
            if not isinstance(solver.landmarks, str):
                return replace(_named(solver, problem), estimated_error=0.0)
            return _grow(
                problem,
                solver.n_landmarks,
                costs.EXACT_FALLBACK_WITH_TOL_NS if named_tol else costs.EXACT_FALLBACK_NS,
            )
        return (
            _solve_exactly(problem) if isinstance(solver, BlockLanczos) else _named(solver, problem)
        )


def _has_few_columns(problem: Problem) -> bool:
    rows = problem.rows
    return problem.kernel.base.is_linear and not rows.is_sparse and rows.n_columns <= 4096


def _with_default_tol(problem: Problem) -> Problem:
    if problem.tol is not None:
        return problem
    return replace(problem, tol=_DEFAULT_TOL if problem.n_samples > EXACT_BY_DEFAULT_ROWS else 0.0)


def _first_landmarks(problem: Problem) -> int:
    assert problem.tol
    count = problem.n_components
    return min(max(int(5 / problem.tol**0.5), 6 * count, 128), 1024 + 2 * count)


def _solve_exactly(problem: Problem) -> Solution:
    """Block Lanczos, giving way to the dense solver where a flat spectrum makes that cheaper."""
    iterative = BlockLanczos()
    plan = iterative.plan(problem)
    break_even = max(20, int(plan.passes * _cost(Exact(), problem) / plan.nanoseconds))
    if problem.max_iter or break_even > 300 or not fits(Exact(), problem):
        return _named(iterative, problem)
    solution = _named(iterative, replace(problem, max_iter=break_even))
    return solution if solution.converged else _named(Exact(), problem)


def _judged(problem: Problem, n_landmarks: int) -> Solution:
    """A Nyström fit, with an estimate of its error that leans to the safe side."""
    solution = _named(Nystrom(n_landmarks), problem)
    fit = normalised(solution, problem.n_samples, problem.n_components)
    estimate = estimate_error(problem.matrix, fit.projection, fit.eigenvalues, None, _SAMPLED_ROWS)
    error = float((estimate.eigenvalue_error + estimate.eigenvalue_error_std).max())
    return replace(solution, estimated_error=error, converged=error <= (problem.tol or 0))


def _landmarks_needed(tries: list[tuple[int, float]], tol: float) -> float:
    """Extrapolate from (landmarks, error) pairs. Errors fall as about m^-2, or more slowly."""
    count, error = tries[-1]
    rate = 2.0
    if len(tries) > 1 and (earlier := tries[-2])[0] < count:
        rate = float(np.clip(np.log(earlier[1] / error) / np.log(count / earlier[0]), 1, 2))
    return count * max(1.3, (error / (0.6 * tol)) ** (1 / rate))


def _grow(problem: Problem, n_landmarks: int, longest: float) -> Solution:
    """Add landmarks until the estimate meets `tol`, or block Lanczos is the cheaper way there."""
    assert problem.tol
    exact = BlockLanczos()
    exact_cost = _cost(exact, problem) if fits(exact, problem) else np.inf
    most = Nystrom.most_landmarks(problem, min(_MOST_LANDMARKS, problem.n_samples))
    # The relative error hardly depends on N, so the size is found on a sample while that is cheap.
    stage, tries = problem.on_sample(problem.matrix.sample.capped(_PILOT_ROWS)), []
    while True:
        costly = 5 * _cost_of_try(stage, n_landmarks) > _cost_of_try(problem, n_landmarks)
        overfitted = 5 * n_landmarks > stage.n_samples  # by landmarks chosen from so few rows
        if costly or overfitted or n_landmarks >= most:
            stage = problem
        solution = _judged(stage, n_landmarks)
        assert solution.estimated_error is not None
        if stage is problem and solution.converged:
            return solution
        if stage is not problem and solution.estimated_error <= 0.8 * problem.tol:
            stage = problem
            continue
        tries.append((n_landmarks, solution.estimated_error))
        needed = _landmarks_needed(tries, problem.tol)
        dearer = _cost_of_try(problem, int(min(needed, most))) > exact_cost
        if exact_cost <= longest and (dearer or n_landmarks >= most or needed > 2 * most):
            return _solve_exactly(problem)
        if n_landmarks >= most:
            return solution
        n_landmarks = int(min(needed, 4 * n_landmarks, most))
