"""The solvers by name, and the memory check that every one of them goes through."""

from ..engine.memory import format_size, limit_for
from ..errors import InputError, MemoryLimitError
from ..problem import Problem
from .auto import Auto
from .base import Plan, Solver
from .block_lanczos import BlockLanczos
from .exact import Exact
from .fourier import RandomFourier
from .lanczos import Lanczos
from .nystrom import Nystrom

SOLVERS: dict[str, type[Solver]] = {
    solver.name: solver for solver in (Auto, Exact, Lanczos, BlockLanczos, Nystrom, RandomFourier)
}
_EIGEN_SOLVERS = {"dense": "exact", "arpack": "lanczos", "randomized": "block_lanczos"}


def make_solver(solver: object, eigen_solver: object = "auto") -> Solver:
    if eigen_solver != "auto":
        if eigen_solver not in list(_EIGEN_SOLVERS):
            raise InputError(
                f"eigen_solver must be auto, {', '.join(_EIGEN_SOLVERS)}, got {eigen_solver!r}."
            )
        if solver != "auto":
            raise InputError("Both solver and eigen_solver are set. Keep solver alone.")
        solver = _EIGEN_SOLVERS[str(eigen_solver)]
    if isinstance(solver, Solver):
        return solver
    if isinstance(solver, str) and solver in SOLVERS:
        return SOLVERS[solver]()
    raise InputError(
        f"Unknown solver {solver!r}. Use one of {', '.join(SOLVERS)}, or a Solver instance."
    )


def checked_plan(solver: Solver, problem: Problem) -> Plan:
    """The solver's plan, or a refusal that names what would fit."""
    plan, budget = solver._plan(problem), problem.runner.budget
    if budget.spare(plan.memory) >= 0:
        return plan
    fitting = [
        f"solver='{other.name}'"
        for other in (BlockLanczos(), Lanczos())
        if budget.spare(other._plan(problem).memory) >= 0
    ][:1]
    n_landmarks = Nystrom.most_landmarks(problem, 1000)
    if n_landmarks >= min(problem.n_components, 100):
        fitting.append(
            "solver='nystrom'" if n_landmarks == 1000 else f"solver=Nystrom({n_landmarks})"
        )
    remedy = f"use {' or '.join(fitting)}" if fitting else "ask for fewer components"
    raise MemoryLimitError(
        f"The {plan.solver} solver needs {format_size(limit_for(plan.memory))} for "
        f"n_components={None if problem.wants_all else problem.n_components} on "
        f"{problem.n_samples:,} rows, but memory_limit is {format_size(budget.limit)}. "
        f"Raise memory_limit, or {remedy}."
    )
