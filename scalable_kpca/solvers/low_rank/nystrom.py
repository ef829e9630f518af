"""The Nyström approximation."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...data.arrays import Matrix
from ...data.inputs import check_unmasked
from ...errors import InputError, check_choice
from ...operators.features import Coordinates, Features
from ...parallel import costs
from ..base import Plan, Solution, fits
from ..driver import Steps
from ..linear import LinearPCA
from ..problem import Problem
from .approximation import Approximation
from .fit import LowRankFit, LowRankSolver, low_rank_fit
from .following import widened
from .growth import Growth, nystrom
from .kmeans import KMeans, SubspaceKMeans
from .landmarks import LandmarkRule, RPCholesky, Uniform, checked_landmarks
from .normalization import Landmarks

_CORRECTING_EFFORT = 0.5  # of a pass
_AVERAGED_WHEN_SPARSE = "sqeuclidean", "cosine", "tanimoto"  # by Manhattan distance a mean is far
_ROWS_FOR_A_LANDMARK = 3
_FEWEST_SUGGESTED = 100  # landmarks
_SHRINK = 0.9  # the step by which landmarks are cut until they fit

RULES: dict[str, type[LandmarkRule]] = {
    "kmeans": KMeans,
    "rpcholesky": RPCholesky,
    "uniform": Uniform,
}


def default_rule(problem: Problem) -> LandmarkRule:
    kernel = problem.kernel.base
    if not kernel.positive_definite:
        return Uniform()
    if problem.is_wide:
        return SubspaceKMeans()
    # A mean of rows is a good landmark only if the kernel still links it to them.
    is_sparse_alike = kernel.pairing in _AVERAGED_WHEN_SPARSE
    averaging_helps = is_sparse_alike if problem.rows.is_sparse else kernel.is_radial
    return KMeans() if averaging_helps and not problem.is_narrow else RPCholesky()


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
    has_nested_features = True
    correct: bool | str = "auto"  # for pickles that are older than the option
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
    def most_landmarks(cls, problem: Problem, wanted: int) -> int:
        """The most landmarks, up to `wanted`, that fit in memory. Zero if none do."""
        while wanted and not fits(cls(wanted), problem):
            wanted = int(_SHRINK * wanted)
        return wanted

    @classmethod
    def within_memory(cls, problem: Problem) -> Self | None:
        count = cls.most_landmarks(problem, cls().n_landmarks)
        return cls(count) if count >= min(problem.n_components, _FEWEST_SUGGESTED) else None

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        fewer = [each for each in super().ladder(problem) if each.n_landmarks < problem.n_samples]
        return fewer or [cls(-(-problem.n_samples // 2))]

    def _rule(self, problem: Problem) -> LandmarkRule:
        if isinstance(self.landmarks, LandmarkRule):
            return self.landmarks
        check_choice("landmarks", self.landmarks, ("auto", *RULES))
        return default_rule(problem) if self.landmarks == "auto" else RULES[self.landmarks]()

    def _is_pca(self, problem: Problem) -> bool:
        """Whether the axes can be the landmarks, which then span everything."""
        return not self.has_fixed_features and LinearPCA.serves(problem, self.n_landmarks)

    def rank(self, problem: Problem) -> int:
        if not isinstance(self.correct, bool | np.bool_):
            check_choice("correct, unless it is True or False,", self.correct, ("auto",))
        if self.has_fixed_features:
            return self._given_landmarks(problem).shape[0]
        return min(super().rank(problem), problem.n_samples)

    def plan(self, problem: Problem) -> Plan:
        plan = super().plan(problem)
        rank = self.rank(problem)
        rule = None if self.has_fixed_features else self._rule(problem)
        if self._is_pca(problem):
            return LinearPCA().plan(problem)._replace(solver=self.name)
        if rule is None or rank == problem.n_samples:
            return plan
        choosing = 2 * rule.n_candidates(problem, rank) * rank * problem.value_cost
        factoring = costs.product_ns(rank, rank, rank / 2)
        correcting = problem.pass_cost(problem.n_samples * rank, 2 * problem.n_components)
        time = plan.nanoseconds + choosing + factoring + correcting
        return plan._replace(memory=max(plan.memory, rule.memory(problem, rank)), nanoseconds=time)

    def _given_landmarks(self, problem: Problem) -> Matrix:
        if not problem.kernel.base.has_coordinates:
            check_unmasked(self.landmarks, "landmarks")
            numbers = np.asarray(self.landmarks)
            integers = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
            if not integers or numbers.min() < 0 or numbers.max() >= problem.n_features - 1:
                raise InputError("With a precomputed kernel, landmarks must be row numbers.")
            return numbers
        return checked_landmarks(self.landmarks, problem)

    def _landmarks(self, problem: Problem) -> Matrix:
        count = self.rank(problem)
        if self.has_fixed_features:
            given = self._given_landmarks(problem)
            return problem.matrix.numbered(given) if given.ndim == 1 else given
        if count == problem.n_samples:
            return problem.matrix.sample.everything().copy()
        rule = self._rule(problem)
        return rule.chosen(problem, rule.candidates(problem, count), count)

    def approximate(self, problem: Problem) -> Landmarks:
        return Landmarks.of(problem, self._landmarks(problem))

    def steps(self, problem: Problem) -> Steps[Solution]:
        if self._is_pca(problem):
            return replace((yield from LinearPCA().steps(problem)), solver=None)
        corrects = not self.has_fixed_features if self.correct == "auto" else bool(self.correct)
        if problem.wants_all or not corrects:
            return (yield from super().steps(problem))
        landmarks = self.approximate(problem)
        effort = _CORRECTING_EFFORT
        fit: LowRankFit | None
        if self.has_fixed_features:
            fit = yield from low_rank_fit(problem, landmarks, self.method, (effort, effort))
        else:  # it cannot grow, but rare rows may take the places of other landmarks
            size = self.rank(problem)
            state = Growth(landmarks, self._rule(problem), size, size, (effort, effort))
            fit = yield from nystrom(problem, state, self.method)
        assert fit
        return fit.solution(problem)

    def start_stream(self, problem: Problem) -> Approximation:
        if self._is_pca(problem):
            return Approximation.without_landmarks(
                Coordinates(problem.kernel.in_float64(), problem.n_features)
            )
        found = self.approximate(problem)
        most = problem.n_samples // _ROWS_FOR_A_LANDMARK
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
        # A model file keeps only the name of a rule of the user's.
        is_known = isinstance(self.landmarks, LandmarkRule) or self.landmarks in RULES
        rule = self._rule(problem) if is_known else default_rule(problem)
        return widened(problem, approximation, rule, self.n_landmarks, usual), self.n_landmarks
