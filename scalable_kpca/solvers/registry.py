"""The solvers by name, and the memory check that every one of them goes through."""

from inspect import isabstract
from typing import Any

from ..errors import InputError, MemoryLimitError
from ..parallel.memory import format_size, limit_for
from .base import Solver, size_of
from .planning.schedule import Plan
from .problem import Problem

SOLVERS: dict[str, type[Solver]] = {}
_EIGEN_SOLVERS = {"dense": "exact", "arpack": "lanczos", "randomized": "block_lanczos"}


def register(namespace: dict[str, Any]) -> list[str]:
    """Enter the solvers of a public module in the table. Returns the names of all its classes."""
    classes = [each for each in namespace.values() if isinstance(each, type)]
    for kind in classes:
        kind.__module__ = namespace["__name__"]  # Pickles then name only what is public.
        if issubclass(kind, Solver) and not isabstract(kind):
            SOLVERS[kind.name] = kind
    return [kind.__name__ for kind in classes]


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


def sized_solver(name: str, size: int, option: str | None = None) -> Solver | None:
    """The solver of this name at this size, if it has one. With "auto", any that has `option`."""
    for kind in SOLVERS.values():
        has_option = kind.size_option and option in (None, kind.size_option)
        if has_option and (name == kind.name or (option and name == "auto")):
            return kind().set_params(**{str(kind.size_option): size})
    return None


def solver_entry(solver: Solver) -> Any:
    """A built-in solver's name and options. Of a user's own, only the name can be kept."""
    if type(solver) not in SOLVERS.values():
        return solver.name
    return {"name": solver.name, "options": solver.get_params(deep=False)}


def solver_from(entry: Any) -> Any:
    return SOLVERS[entry["name"]](**entry["options"]) if isinstance(entry, dict) else entry


def _alternatives(problem: Problem) -> list[Solver]:
    """The quickest exact solver that fits in memory, and the quickest approximate one."""
    settings = [kind.within_memory(problem) for kind in SOLVERS.values()]
    quickest = []
    for is_exact in (True, False):
        fitting = [each for each in settings if each and each.is_exact == is_exact]
        if fitting:
            quickest.append(min(fitting, key=lambda each: each.plan(problem).nanoseconds))
    return quickest


def _as_argument(solver: Solver) -> str:
    if size_of(solver) == size_of(type(solver)()):
        return f"solver='{solver.name}'"
    return f"solver={type(solver).__name__}({size_of(solver)})"


def _remedy(problem: Problem) -> str:
    if problem.kernel.base.is_learned:
        return "lower n_landmarks"
    names = [_as_argument(each) for each in _alternatives(problem)]
    return f"use {' or '.join(names)}" if names else "ask for fewer components"


def checked_plan(solver: Solver, problem: Problem) -> Plan:
    """The solver's plan, or a refusal that names what would fit."""
    plan = solver.plan(problem)
    if plan.fits(problem.workload.spare_bytes):
        return plan
    raise MemoryLimitError(
        f"The {plan.solver} solver needs {format_size(limit_for(plan.memory))} for "
        f"n_components={None if problem.wants_all else problem.n_components} on "
        f"{problem.n_samples:,} rows, but memory_limit is "
        f"{format_size(problem.matrix.runner.budget.limit)}. Raise memory_limit, or "
        f"{_remedy(problem)}."
    )
