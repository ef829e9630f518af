"""The base of every solver that replaces the kernel by finitely many features."""

from abc import abstractmethod
from dataclasses import replace
from typing import Self

from ...errors import check_choice, check_count
from ..base import StepwiseSolver, size_of
from ..driver import Steps
from ..planning.low_rank import STATING_PASSES, plan_low_rank
from ..planning.schedule import LowRankRequest, Plan
from ..problem import Problem
from ..solution import Solution
from .approximation import Approximation
from .fit import all_components, low_rank_fit

# `compare` tries these numbers of features.
_LADDER = [100, 300, 1000]


class LowRankSolver(StepwiseSolver):
    """A solver that replaces the kernel by finitely many features. Define `approximate`.

    It then runs in bounded memory, on a cluster and in `partial_fit`, and its error is estimated.
    Name the option that holds the number of features in `size_option`, or define `rank`.
    """

    can_stream = True
    method = "auto"

    @abstractmethod
    def approximate(self, problem: Problem) -> Approximation:
        """The features to use for this problem."""

    def rank(self, problem: Problem) -> int:
        """The number of features, for the forecast of time and memory. Also checks the options."""
        return check_count(self.size_option, size_of(self)) if self.size_option else 0

    def request(self, problem: Problem) -> LowRankRequest:
        """What it asks the planner for."""
        check_choice("method", self.method, ("auto", "covariance", "iterative"))
        rank = self.rank(problem)
        return LowRankRequest(self.name, rank, self.method, STATING_PASSES, STATING_PASSES)

    def plan(self, problem: Problem) -> Plan:
        return plan_low_rank(problem.workload, self.request(problem))

    def steps(self, problem: Problem) -> Steps[Solution]:
        problem = self.scheduled(problem)
        approximation = self.approximate(problem)
        rank = approximation.features.rank
        sizes = problem.schedule.low_rank if problem.schedule else None
        if sizes is None or sizes.rank != rank:  # A subclass need not have forecast its size.
            request = replace(self.request(problem), rank=rank)
            problem = problem.with_plan(plan_low_rank(problem.workload, request), self)
        if problem.wants_all:
            return (yield from all_components(problem, approximation))
        fit = yield from low_rank_fit(problem, approximation)
        return fit.solution(problem, corrected=False)

    def start_stream(self, problem: Problem) -> Approximation:
        return self.approximate(problem)

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        count = problem.n_components
        sizes = [size for size in _LADDER if size >= 2 * count] or [2 * count, 4 * count]
        return [cls().set_params(**{str(cls.size_option): size}) for size in sizes]
