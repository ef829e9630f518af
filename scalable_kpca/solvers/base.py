"""The solver interface: a problem in, a solution out."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from ..operators.features import Features
from .driver import Steps, drive
from .planning.schedule import Plan
from .problem import Problem
from .solution import Solution


class Solver(BaseEstimator, ABC):
    """A strategy for finding the leading eigenpairs: its options, and the method `solve`.

    Store constructor arguments unchanged, as scikit-learn estimators do, so that they are
    reachable as `solver__option`. Everything but `solve` is optional.

    Attributes
    ----------
    name : str
        Shown in `report_.solver`. By default the class's name.
    advice : str
        What to tell a user whose accuracy was missed.
    is_exact : bool
        Whether it converges to the true eigenpairs, so that the seed does not matter.
    size_option : str or None
        The option that sets the size of an approximation.
    can_stream : bool
        Whether it has `start_stream`. If not, `partial_fit` uses `Nystrom` in its place.
    has_fixed_features : bool
        Whether it projects on features that were chosen without the data.
    """

    name: ClassVar[str]
    advice: ClassVar[str] = "Raise max_iter or tol, or use solver='exact'."
    is_exact: ClassVar[bool] = False
    size_option: ClassVar[str | None] = None
    can_stream: ClassVar[bool] = False
    has_fixed_features: bool = False

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = cls.__dict__.get("name", cls.__name__)

    @abstractmethod
    def solve(self, problem: Problem) -> Solution:
        """Find the `problem.n_components` largest eigenpairs, by signed value."""

    def plan(self, problem: Problem) -> Plan:
        """Check the options against the problem, and forecast the work without doing any."""
        return Plan(self.name, 0, 0, 0)

    def scheduled(self, problem: Problem) -> Problem:
        """The problem with this solver's schedule in force.

        A fit has seen to that already, but a solver that calls another one has not.
        """
        if problem.planned_by is self:
            return problem
        return problem.with_plan(self.plan(problem), self)

    def shortcut(self, problem: Problem) -> str:
        """What to tell a user who is kept waiting, if a setting would be much quicker."""
        return ""

    def start_stream(self, problem: Problem) -> Any:
        """The `Approximation` that `partial_fit` keeps, given the first batch."""
        raise NotImplementedError

    def can_continue(self, problem: Problem, features: Features) -> bool:
        """Whether it could have made these features, so that a stream may go on in them."""
        return True

    def follow(self, problem: Problem, approximation: Any, usual: float) -> tuple[Any, int]:
        """The `Approximation` for a later batch, and how many of its landmarks may then stay.

        `usual` is the mean of k(x, x) - k̂(x, x) over the earlier rows.
        """
        return approximation, approximation.features.rank

    @classmethod
    def within_memory(cls, problem: Problem) -> Self | None:
        """A setting to suggest when another solver does not fit in memory."""
        return cls() if cls.is_exact and fits(cls(), problem) else None

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        """The settings that `compare` tries by default."""
        return [cls()]


class StepwiseSolver(Solver):
    """A solver that a checkpoint can resume on any processor. Define `steps`."""

    @abstractmethod
    def steps(self, problem: Problem) -> Steps[Solution]:
        """A generator that returns the solution.

        Before a pass it yields the arrays that the pass depends on, alone or in a tuple, and goes
        on with those that it is sent back: `block = yield block`.
        """

    def solve(self, problem: Problem) -> Solution:
        return drive(self.steps(problem), problem)


def fits(solver: Solver, problem: Problem) -> bool:
    return solver.plan(problem).fits(problem.workload.spare_bytes)


def size_of(solver: Solver) -> int | None:
    return getattr(solver, solver.size_option) if solver.size_option else None
