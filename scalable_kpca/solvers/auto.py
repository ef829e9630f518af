"""The cheapest route to the accuracy asked for, chosen by sizes and results, never by a clock."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..errors import SettingError
from ..parallel import costs
from .base import Plan, Solution, Solver, StepwiseSolver, fits
from .driver import Steps
from .exact.block_lanczos import BlockLanczos
from .exact.dense import Exact
from .exact.iterative import DEFAULT_MAX_ITER
from .exact.lanczos import Lanczos
from .linear import LinearPCA
from .low_rank.fit import pilot_rows
from .low_rank.growth import Growth, nystrom
from .low_rank.nystrom import Nystrom, default_rule
from .problem import Problem

EXACT_BY_DEFAULT_ROWS = 30_000  # about as many as scikit-learn can fit, which it does exactly
_DEFAULT_TOL = 1e-3  # beyond those rows: far less than another sample of the data would change
_ALWAYS_DENSE_ROWS = 500  # whose eigh takes milliseconds
_DENSE_SHARE = 1 / 16  # of the components; beyond it, eigh finds them faster than an iteration
_SPARSE_PCA_COLUMNS = 512  # sparse rows are made dense for PCA, which only a narrow table repays
_MOST_LANDMARKS = 8192  # whose Cholesky factor takes half a gigabyte
_FIRST_LANDMARKS = 96, 512  # the least, and the most beside two for each component
_AT_UNIT_TOL = 16  # landmarks
_PER_COMPONENT = 6, 2.5  # landmarks: for its eigenvalue, and for the variance alone
_WIDE = 2, 1 / 3  # centres beside the axes: for each that a narrow table needs, and for each axis
_EFFORTS = 1, 16  # passes' worth, for an importance sample: at first, and at most
_TRIAL_EFFORT = 0.15  # at first, where no pilot fit has forecast the noise
_USUAL_GROWTH = 1.5  # of a fit's time, since many end with more landmarks
_MANY_COMPONENTS = 30  # which are wanted as features, and seldom read one by one
_GROWN_COST = 2, 3  # first fits, and overheads: it has pilots, and often a larger second fit
_LEAST_PASSES = 20  # that block Lanczos is given before the dense solver takes over


def _cost(solver: Solver, problem: Problem) -> float:
    return solver.plan(problem).nanoseconds


def _named(solver: Solver, problem: Problem) -> Solution:
    return replace(solver.solve(problem), solver=solver.name)


class Auto(StepwiseSolver):
    """Dense when small, block Lanczos when that is quick, and otherwise Nyström grown to `tol`."""

    name = "auto"
    advice = "Raise memory_limit, max_iter or tol, or name solver='block_lanczos'."

    def plan(self, problem: Problem) -> Plan:
        first = self._first_choice(problem)
        plan = first.plan(_with_default_tol(problem))
        if isinstance(first, Nystrom):
            return plan._replace(
                nanoseconds=_USUAL_GROWTH * plan.nanoseconds,
                caveat=(
                    "The fit takes longer if tol needs many landmarks. To bound the time, set "
                    "their number."
                ),
            )
        return plan

    def shortcut(self, problem: Problem) -> str:
        if problem.tolerances or isinstance(self._first_choice(problem), LinearPCA):
            return ""
        if problem.wants_all:
            return "This fit finds every component. With n_components=10 it would be much quicker."
        if problem.n_components >= _MANY_COMPONENTS:
            return (
                "This fit takes long because it makes every eigenvalue accurate. If the scores are "
                "to be features, variance_tol=1e-2 is much quicker and keeps 99% of their variance."
            )
        if _with_default_tol(problem).wants_all_digits:
            return "This fit is exact. With tol=1e-3 it would be much quicker."
        return "This fit aims at eigenvalues within 0.1%. With tol=1e-2 it would be quicker."

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        return []  # it only chooses among the others

    def _first_choice(self, problem: Problem) -> Solver:
        size = problem.n_samples
        count = problem.n_components
        large = size > EXACT_BY_DEFAULT_ROWS
        is_sparse = problem.rows.is_sparse and not problem.wants_all
        most_columns = _SPARSE_PCA_COLUMNS if is_sparse else size // 2
        if size > costs.WHOLE_GRAM_ROWS and LinearPCA.serves(problem, most_columns):
            return LinearPCA()
        if large and problem.wants_all:
            raise SettingError(
                f"n_components=None asks for up to {count:,} components of {size:,} rows. Give a "
                "count or a fraction such as 0.9, or name solver='nystrom' to get one component "
                "for each landmark."
            )
        exact: Solver = BlockLanczos()
        dense_is_best = size <= _ALWAYS_DENSE_ROWS or count > _DENSE_SHARE * size
        if dense_is_best and (fits(Exact(), problem) or not fits(exact, problem)):
            return Exact()
        if size <= costs.WHOLE_GRAM_ROWS and fits(Lanczos(), problem):
            return Lanczos()  # the whole matrix is kept, so its many passes cost next to nothing
        problem = _with_default_tol(problem)
        if problem.wants_all_digits:
            return exact
        n_landmarks = Nystrom.most_landmarks(problem, _first_landmarks(problem))
        first = Nystrom(max(n_landmarks, 2 * count))
        trustworthy = problem.kernel.base.positive_definite and not problem.is_narrow
        growing = np.dot(_GROWN_COST, (_cost(first, problem), costs.FIT_OVERHEAD_NS))
        cheaper = _cost(exact, problem) < growing
        return exact if fits(exact, problem) and (cheaper or not (large or trustworthy)) else first

    def steps(self, problem: Problem) -> Steps[Solution]:
        solver = self._first_choice(problem)
        is_asked = bool(problem.tolerances)
        problem = _with_default_tol(problem)
        if isinstance(solver, BlockLanczos):
            return _solve_exactly(problem)
        if not isinstance(solver, Nystrom):
            return _named(solver, problem)
        exact = BlockLanczos()
        longest = costs.EXACT_FALLBACK_WITH_TOL_NS if is_asked else costs.EXACT_FALLBACK_NS
        can_be_exact = fits(exact, problem) and _cost(exact, problem) <= longest
        most = Nystrom.most_landmarks(problem, min(_MOST_LANDMARKS, problem.n_samples))

        def exact_is_cheaper(needed: float) -> bool:
            larger = Nystrom(int(min(needed, most)))
            is_dearer = _USUAL_GROWTH * _cost(larger, problem) > _cost(exact, problem)
            return can_be_exact and (is_dearer or needed > 2 * most)

        first = solver.approximate(problem), default_rule(problem), solver.n_landmarks
        efforts = (
            _EFFORTS if pilot_rows(problem, solver.n_landmarks) else (_TRIAL_EFFORT, _EFFORTS[1])
        )
        state = Growth(*first, most, efforts, exact_is_cheaper)
        fit = yield from nystrom(problem, state, solver.method)
        if fit is None or (can_be_exact and fit.error_over_tolerance(problem) > 1):
            return _solve_exactly(problem)
        return replace(fit.solution(problem), solver=solver.name)


def _with_default_tol(problem: Problem) -> Problem:
    if problem.tol is not None or problem.variance_tol is not None:
        return problem
    may_approximate = problem.n_samples > EXACT_BY_DEFAULT_ROWS or problem.score_tol
    return replace(problem, tol=_DEFAULT_TOL if may_approximate else 0.0)


def _first_landmarks(problem: Problem) -> int:
    """16 / ∛tol, which is about what narrow tables need, and some for each component and axis."""
    count = problem.n_components
    least, most = _FIRST_LANDMARKS
    by_tolerance = int(_AT_UNIT_TOL * problem.error_over_tolerance(1, 0.5) ** (1 / 3))
    by_count = int(count * _PER_COMPONENT[problem.wants_only_variance])
    n_axes = problem.n_features if problem.is_wide else 0
    by_width = _WIDE[0] * by_tolerance * problem.is_wide, int(_WIDE[1] * n_axes)
    wanted = max(by_tolerance, *by_width, by_count, least)
    return n_axes + min(wanted, most + 2 * count)


def _solve_exactly(problem: Problem) -> Solution:
    """Block Lanczos, giving way to the dense solver where a flat spectrum makes that cheaper."""
    iterative = BlockLanczos()
    plan = iterative.plan(problem)
    break_even = max(_LEAST_PASSES, int(plan.passes * _cost(Exact(), problem) / plan.nanoseconds))
    if problem.max_iter or break_even > DEFAULT_MAX_ITER or not fits(Exact(), problem):
        return _named(iterative, problem)
    solution = _named(iterative, replace(problem, max_iter=break_even))
    return solution if solution.converged else _named(Exact(), problem)
