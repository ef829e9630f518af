"""The cheapest route to the accuracy asked for, chosen by sizes and results, never by a clock."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..errors import SettingError
from ..parallel import costs
from ..parallel.threads import blas_threads
from .base import Plan, Solution, Solver, fits
from .block_lanczos import BlockLanczos
from .exact import Exact
from .lanczos import Lanczos
from .linear import LinearPCA
from .nystrom import MOST_REPAIRS, Attempt, Nystrom
from .problem import Problem
from .rayleigh_ritz import SPARE_COMPONENTS, correct, witness_count
from .whitening import Landmarks

EXACT_BY_DEFAULT_ROWS = 30_000
_DEFAULT_TOL = 1e-3
_ALWAYS_DENSE_ROWS = 500
_MOST_LANDMARKS = 8192
_PILOT_ROWS = 3000
_MOST_REHEARSALS = 2
_MOST_EFFORT = 16


def _cost(solver: Solver, problem: Problem) -> float:
    return solver.plan(problem).nanoseconds


def _named(solver: Solver, problem: Problem) -> Solution:
    return replace(solver.solve(problem), solver=solver.name)


class Auto(Solver):
    """Dense when small, block Lanczos when that is quick, and otherwise Nyström grown to `tol`."""

    name = "auto"
    advice = "Raise memory_limit, max_iter or tol, or name solver='block_lanczos'."

    def plan(self, problem: Problem) -> Plan:
        first = self._first_choice(problem)
        plan = first.plan(_with_default_tol(problem))
        if isinstance(first, Nystrom):
            return plan._replace(
                nanoseconds=1.5 * plan.nanoseconds,  # many fits end with more landmarks
                caveat="It takes longer if tol needs many landmarks. A number of them fixes it.",
            )
        return plan

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        return []  # it only chooses among the others

    def _first_choice(self, problem: Problem) -> Solver:
        size, count = problem.n_samples, problem.n_components
        large = size > EXACT_BY_DEFAULT_ROWS
        # Sparse rows are made dense for the covariance, which only a narrow table repays.
        most_columns = 512 if problem.rows.is_sparse and not problem.wants_all else size // 2
        if size > costs.WHOLE_GRAM_ROWS and LinearPCA.serves(problem, most_columns):
            return LinearPCA()
        if large and problem.wants_all:
            raise SettingError(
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
        if not problem.tol or problem.score_tol == 0:
            return exact
        n_landmarks = Nystrom.most_landmarks(problem, _first_landmarks(problem))
        first = Nystrom(max(n_landmarks, 2 * count))
        trustworthy = problem.kernel.base.positive_definite and not problem.is_narrow
        # A first try is often followed by a larger one.
        cheaper = _cost(exact, problem) < 2 * _cost(first, problem) + 3 * costs.FIT_OVERHEAD_NS
        return exact if fits(exact, problem) and (cheaper or not (large or trustworthy)) else first

    def solve(self, problem: Problem) -> Solution:
        solver = self._first_choice(problem)
        named_tol = problem.tol is not None or problem.score_tol is not None
        problem = _with_default_tol(problem)
        if isinstance(solver, Nystrom):
            return _grow(
                problem,
                solver.n_landmarks,
                costs.EXACT_FALLBACK_WITH_TOL_NS if named_tol else costs.EXACT_FALLBACK_NS,
            )
        return (
            _solve_exactly(problem) if isinstance(solver, BlockLanczos) else _named(solver, problem)
        )


def _with_default_tol(problem: Problem) -> Problem:
    if problem.tol is not None:
        return problem
    may_approximate = problem.n_samples > EXACT_BY_DEFAULT_ROWS or problem.score_tol
    return replace(problem, tol=_DEFAULT_TOL if may_approximate else 0.0)


def _first_landmarks(problem: Problem) -> int:
    count, tightness = problem.n_components, problem.error_over_tolerance(1, 0.5)
    return min(max(int(16 * tightness ** (1 / 3)), 6 * count, 96), 512 + 2 * count)


def _solve_exactly(problem: Problem) -> Solution:
    """Block Lanczos, giving way to the dense solver where a flat spectrum makes that cheaper."""
    iterative = BlockLanczos()
    plan = iterative.plan(problem)
    break_even = max(20, int(plan.passes * _cost(Exact(), problem) / plan.nanoseconds))
    if problem.max_iter or break_even > 300 or not fits(Exact(), problem):
        return _named(iterative, problem)
    solution = _named(iterative, replace(problem, max_iter=break_even))
    return solution if solution.converged else _named(Exact(), problem)


@blas_threads(1)
def _rehearsed(problem: Problem, landmarks: Landmarks, n_before: int) -> Attempt:
    """What an attempt with these landmarks would find, from sampled rows alone."""
    pilot = problem.on_sample(problem.matrix.sample.capped(_PILOT_ROWS))
    count = problem.n_components
    sampled = landmarks.solve_moments(landmarks.moments(pilot.matrix), count + 6 * SPARE_COMPONENTS)
    ratio = problem.n_samples / pilot.n_samples
    plain = Solution(sampled.eigenvalues * ratio, sampled.projection.times(np.sqrt(ratio)))
    drawn = problem.matrix.pool_sample(pilot.n_samples, f"pilot {n_before}", -1 - n_before)
    correction = correct(problem, landmarks, plain, drawn)
    # The pass will draw more witnesses than these.
    fewer = min(1, len(drawn.weights) / witness_count(problem, landmarks.features.rank))
    reference = correction.reference
    reference = reference._replace(
        variances=fewer * reference.variances, residual_stds=fewer * reference.residual_stds
    )
    return Attempt(landmarks, correction._replace(reference=reference), plain, np.nan)


def _landmarks_needed(tries: list[tuple[int, float]]) -> float:
    """Extrapolate from pairs of a count and its excess. Errors fall as about m^-2.5, or slower."""
    count, excess = tries[-1]
    rate = 2.5
    if len(tries) > 1 and (earlier := tries[-2])[0] < count:
        rate = float(np.clip(np.log(earlier[1] / excess) / np.log(count / earlier[0]), 0.9, 2.5))
    return count * max(1.25, (excess / 0.42) ** (1 / rate))


def _grow(problem: Problem, n_landmarks: int, longest: float) -> Solution:
    """Add landmarks until the estimate meets `tol`, or block Lanczos is the cheaper way there."""
    exact, solver = BlockLanczos(), Nystrom(n_landmarks)
    exact_cost = _cost(exact, problem) if fits(exact, problem) else np.inf
    most = Nystrom.most_landmarks(problem, min(_MOST_LANDMARKS, problem.n_samples))
    landmarks, n_repairs, on_trial = solver.approximate(problem), 0, True
    tries: list[tuple[int, float, bool]] = []
    effort = 1
    while True:
        rank = landmarks.features.rank
        # The relative error hardly depends on N, so the size is found on a sample where it can be.
        n_pilot = problem.matrix.sample.capped(_PILOT_ROWS)
        on_trial = (
            on_trial
            and len(tries) < _MOST_REHEARSALS
            and 4 * rank <= n_pilot <= problem.n_samples / 4
            and n_landmarks < most
        )
        attempt = (
            _rehearsed(problem, landmarks, len(tries))
            if on_trial
            else solver.attempt(problem, landmarks, effort)
        )
        landmarks, excess = attempt.landmarks, attempt.excess(problem)
        rank = landmarks.features.rank  # a resumed fit has taken over the earlier run's
        if excess <= (0.8 if on_trial else 1):
            if not on_trial:
                return replace(attempt.solution(problem), solver=solver.name)
            on_trial = False
            continue
        rare = attempt.correction.overlooked(problem.n_components)
        if rare.shape[0] and n_repairs < 2 * MOST_REPAIRS:
            keep = min(rank, max(most - rare.shape[0], 1))
            landmarks, n_repairs = landmarks.extended(problem, rare, keep), n_repairs + 1
            continue
        # More landmarks leave fewer witnesses for the same effort, so they do not cure noise.
        bias = problem.error_over_tolerance(*attempt.errors(problem, margin=0))
        if not on_trial and bias < excess / 2 and effort < _MOST_EFFORT:
            effort *= 4
            if bias < 0.5:
                continue
        n_landmarks = max(n_landmarks, rank)
        tries.append((n_landmarks, excess, on_trial))
        needed = _landmarks_needed([each[:2] for each in tries if each[2] == on_trial])
        dearer = _cost(Nystrom(int(min(needed, most))), problem) > exact_cost
        if exact_cost <= longest and (dearer or n_landmarks >= most or needed > 2 * most):
            return _solve_exactly(problem)
        if n_landmarks >= most:
            return replace(attempt.solution(problem), solver=solver.name)
        n_landmarks = int(min(needed, (2.5 if on_trial else 4) * n_landmarks, most))
        landmarks = solver.grown(problem, attempt, n_landmarks - rank)
