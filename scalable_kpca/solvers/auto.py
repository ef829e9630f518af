"""The solver that follows whichever route the planner has chosen."""

from dataclasses import replace
from typing import Self

from .base import StepwiseSolver
from .diffusion.fit import diffusion_map
from .driver import Steps
from .exact.block_lanczos import block_lanczos
from .exact.dense import dense_eigenpairs
from .exact.lanczos import lanczos
from .linear import principal_components
from .low_rank.first_landmarks import first_landmarks
from .low_rank.fit import LowRankFit
from .low_rank.growth import grown_fit
from .planning.exact import plan_block_or_dense, plan_dense
from .planning.routes import plan_auto
from .planning.schedule import Plan
from .problem import Problem
from .solution import Solution

# So many components are wanted as features, and are seldom read one by one.
_MANY_COMPONENTS = 30


class Auto(StepwiseSolver):
    """An exact route for as long as that is quick, and otherwise Nyström grown to `tol`."""

    name = "auto"
    advice = "Raise memory_limit, max_iter or tol, or name solver='block_lanczos'."

    def plan(self, problem: Problem) -> Plan:
        return plan_auto(problem.workload)

    def steps(self, problem: Problem) -> Steps[Solution]:
        problem = self.scheduled(problem)
        assert problem.schedule
        route = problem.schedule.route
        if route == "nystrom":
            return (yield from _approximate(problem))
        if route == "block_lanczos":
            return (yield from _iterate(problem))
        if route == "pca":
            solution = yield from principal_components(problem)
        elif route == "diffusion":
            solution = yield from diffusion_map(problem)
        elif route == "lanczos":
            solution = lanczos(problem)
        else:
            solution = dense_eigenpairs(problem)
        return replace(solution, solver=route)

    def shortcut(self, problem: Problem) -> str:
        problem = self.scheduled(problem)
        assert problem.schedule
        if problem.schedule.route in ("pca", "diffusion") or not problem.schedule.is_tol_default:
            return ""
        if problem.wants_all:
            return "This fit finds every component. With n_components=10 it would be much quicker."
        if problem.n_components >= _MANY_COMPONENTS:
            return (
                "This fit takes long because it makes every eigenvalue accurate. If the scores are "
                "to be features, variance_tol=1e-2 is much quicker and keeps 99% of their variance."
            )
        if problem.tolerances.wants_all_digits:
            return "This fit is exact. With tol=1e-3 it would be much quicker."
        return "This fit aims at eigenvalues within 0.1%. With tol=1e-2 it would be quicker."

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        return []  # It only chooses among the others.


def _approximate(problem: Problem) -> Steps[Solution]:
    """Nyström, and then an exact fit from its result if that has missed the tolerance."""
    assert problem.schedule and problem.schedule.low_rank
    landmarks, rule = first_landmarks(problem)
    fit = yield from grown_fit(problem, landmarks, rule)
    if fit.meets(problem) or not problem.schedule.low_rank.exact_fallback:
        return replace(fit.solution(problem), solver="nystrom")
    return (yield from _iterate(problem.with_plan(plan_block_or_dense(problem.workload)), fit))


def _iterate(problem: Problem, earlier: LowRankFit | None = None) -> Steps[Solution]:
    """Block Lanczos, and then the dense solver if a flat spectrum has held it up."""
    assert problem.schedule and problem.schedule.krylov
    solution = yield from block_lanczos(problem, earlier)
    if solution.converged or not problem.schedule.krylov.dense_fallback:
        return replace(solution, solver="block_lanczos")
    solution = dense_eigenpairs(problem.with_plan(plan_dense(problem.workload)))
    return replace(solution, solver="exact")
