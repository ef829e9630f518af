"""The Nyström approximation."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...data.arrays import Matrix
from ...data.inputs import check_unmasked
from ...errors import InputError, check_choice
from ...operators.features import Coordinates, Features
from ..driver import Steps
from ..linear import principal_components
from ..planning.exact import plan_pca, suits_pca
from ..planning.low_rank import CORRECTING_PASSES, landmark_rule, most_landmarks
from ..planning.schedule import LowRankRequest, Plan
from ..problem import Problem
from ..solution import Solution
from .approximation import Approximation
from .first_landmarks import chosen_landmarks, rule_named
from .fit import low_rank_fit
from .following import widened
from .growth import grown_fit
from .landmarks import LandmarkRule, checked_landmarks
from .normalization import Landmarks
from .solver import LowRankSolver

# A user may name these rules. Only the planner chooses landmarks on axes.
_NAMED_RULES = "kmeans", "rpcholesky", "uniform"
# An indefinite kernel's first batch must have so many rows for each landmark.
_ROWS_PER_LANDMARK = 3
# Fewer landmarks than these are not suggested as a way to save memory.
_FEWEST_SUGGESTED = 100


class Nystrom(LowRankSolver):
    """PCA in the span of m landmarks, corrected with the true kernel.

    Time is linear in N and memory does not grow with it. With every row as a landmark the result
    is exact. The error is estimated during the fit.

    Parameters
    ----------
    n_landmarks : int, default=1000
        Capped at the number of rows. Ignored when `landmarks` is an array.
    landmarks : {"auto", "kmeans", "rpcholesky", "uniform"}, LandmarkRule or array, default="auto"
        How to choose them, or the landmarks themselves in the units of X (row numbers, for a
        precomputed kernel). "auto" is k-means where a mean of rows resembles them, in a subspace
        for embeddings; RPCholesky for other positive definite kernels; and otherwise uniform.
    method : {"auto", "covariance", "iterative"}, default="auto"
        "covariance" takes one pass, at O(N m²). "iterative" corrects a sample's answer in one
        pass or a few, at O(N m k) each, and agrees well within the approximation's own error.
        "auto" takes the one with less arithmetic.
    correct : bool or "auto", default="auto"
        Whether to correct the eigenvalues and rotate the components, for about the cost of one more
        pass, and to give landmarks to rare rows that turn out to carry a component. Without it this
        is the textbook method, whose eigenvalues are lower bounds. "auto" corrects unless the
        landmarks are given as an array. `partial_fit` and `n_components=None` never do.
    """

    name = "nystrom"
    size_option = "n_landmarks"
    correct: bool | str = "auto"  # Pickles that are older than the option get this.
    advice = "Raise n_landmarks, or use solver='auto' or solver='block_lanczos'."

    def __init__(
        self,
        n_landmarks: int = 1000,
        landmarks: Any = "auto",
        method: str = "auto",
        correct: bool | str = "auto",
    ):
        self.n_landmarks = n_landmarks
        self.landmarks = landmarks
        self.method = method
        self.correct = correct

    @property
    def has_fixed_features(self) -> bool:  # type: ignore[override]
        return not isinstance(self.landmarks, str | LandmarkRule)

    @classmethod
    def within_memory(cls, problem: Problem) -> Self | None:
        count = most_landmarks(problem.workload, cls().n_landmarks)
        return cls(count) if count >= min(problem.n_components, _FEWEST_SUGGESTED) else None

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        fewer = [each for each in super().ladder(problem) if each.n_landmarks < problem.n_samples]
        return fewer or [cls((problem.n_samples + 1) // 2)]

    def rank(self, problem: Problem) -> int:
        if self.has_fixed_features:
            return self._given_landmarks(problem).shape[0]
        return min(super().rank(problem), problem.n_samples)

    def request(self, problem: Problem) -> LowRankRequest:
        request = replace(super().request(problem), has_landmarks=True)
        if not self.has_fixed_features:
            request = replace(request, landmark_rule=self._rule(problem).kind)
        if self._corrects(problem):
            request = replace(
                request, first_sample_passes=CORRECTING_PASSES, most_sample_passes=CORRECTING_PASSES
            )
        return request

    def plan(self, problem: Problem) -> Plan:
        plan = super().plan(problem)
        if self._is_pca(problem):
            return plan_pca(problem.workload)._replace(solver=self.name)
        if self.has_fixed_features:
            return plan
        rule_bytes = self._rule(problem).memory(problem, self.rank(problem))
        return plan._replace(memory=max(plan.memory, rule_bytes))

    def approximate(self, problem: Problem) -> Landmarks:
        if not self.has_fixed_features:
            return chosen_landmarks(problem, self._rule(problem), self.rank(problem))
        given = self._given_landmarks(problem)
        return Landmarks.of(problem, problem.matrix.numbered(given) if given.ndim == 1 else given)

    def steps(self, problem: Problem) -> Steps[Solution]:
        problem = self.scheduled(problem)
        if self._is_pca(problem):
            return (yield from principal_components(problem))
        if not self._corrects(problem):
            return (yield from super().steps(problem))
        landmarks = self.approximate(problem)
        if self.has_fixed_features:
            fit = yield from low_rank_fit(problem, landmarks)
        else:  # Its schedule allows no growth, but rare rows may replace other landmarks.
            fit = yield from grown_fit(problem, landmarks, self._rule(problem))
        return fit.solution(problem)

    def start_stream(self, problem: Problem) -> Approximation:
        if self._is_pca(problem):
            columns = Coordinates(problem.kernel.in_float64(), problem.n_features)
            return Approximation.without_landmarks(columns)
        found = self.approximate(problem)
        most = problem.n_samples // _ROWS_PER_LANDMARK
        # An indefinite kernel's core holds for later rows only if it was fitted on spare ones.
        is_overfitted = (found.signs < 0).sum() > 1 and found.rows.shape[0] > most
        if is_overfitted and most >= 2 * problem.n_components and not self.has_fixed_features:
            return Landmarks.of(problem, problem.matrix.sample.first(most))
        return found

    def can_continue(self, problem: Problem, features: Features) -> bool:
        if features.landmarks is None:
            return features.is_exact and not self.has_fixed_features
        if not self.has_fixed_features:
            return True
        given = self._given_landmarks(problem)
        return given.shape == features.landmarks.shape and not (given != features.landmarks).sum()

    def follow(self, problem: Problem, approximation: Any, usual: float) -> tuple[Any, int]:
        is_definite = approximation.features.is_projection and (approximation.signs > 0).all()
        if self.has_fixed_features or not is_definite:
            return super().follow(problem, approximation, usual)
        rule = self.landmarks
        if not isinstance(rule, LandmarkRule):
            # A model file keeps only the name of a user's rule, so the default takes its place.
            rule = rule_named(rule if rule in _NAMED_RULES else landmark_rule(problem.workload))
        return widened(problem, approximation, rule, self.n_landmarks, usual), self.n_landmarks

    def _rule(self, problem: Problem) -> LandmarkRule:
        if isinstance(self.landmarks, LandmarkRule):
            return self.landmarks
        check_choice("landmarks", self.landmarks, ("auto", *_NAMED_RULES))
        if self.landmarks == "auto":
            return rule_named(landmark_rule(problem.workload))
        return rule_named(self.landmarks)

    def _corrects(self, problem: Problem) -> bool:
        if isinstance(self.correct, bool | np.bool_):
            return bool(self.correct) and not problem.wants_all
        check_choice("correct, unless it is True or False,", self.correct, ("auto",))
        return not (self.has_fixed_features or problem.wants_all)

    def _is_pca(self, problem: Problem) -> bool:
        """Whether the axes can be the landmarks, which then span everything."""
        if self.has_fixed_features or not problem.kernel.base.is_linear:
            return False
        return suits_pca(problem.workload, self.n_landmarks)

    def _given_landmarks(self, problem: Problem) -> Matrix:
        if problem.kernel.base.has_coordinates:
            return checked_landmarks(self.landmarks, problem)
        check_unmasked(self.landmarks, "landmarks")
        numbers = np.asarray(self.landmarks)
        are_integers = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
        # The last column of a precomputed kernel holds each row's number.
        if not are_integers or numbers.min() < 0 or numbers.max() >= problem.n_features - 1:
            raise InputError("With a precomputed kernel, landmarks must be row numbers.")
        return numbers
