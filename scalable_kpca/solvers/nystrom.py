"""The Nyström approximation."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_array

from ..backends.choice import cpu_backend
from ..data.arrays import FLOAT64, Matrix, epsilon
from ..data.moments import Moments
from ..errors import AccuracyWarning, InputError, check_choice, warn
from ..operators.features import KernelFeatures
from ..operators.scaled_kernel import ScaledKernel
from .base import Plan, fits
from .landmarks import RULES, LandmarkRule, default_rule
from .low_rank import Approximation, LowRankSolver
from .problem import Problem


class Nystrom(LowRankSolver):
    """PCA in the span of m landmarks, centred on the mean of all rows.

    Time is linear in N and memory does not grow with it. With every row as a landmark the result
    is exact. For a positive definite kernel the eigenvalues are lower bounds.

    Parameters
    ----------
    n_landmarks : int, default=1000
        Capped at the number of rows. Ignored when `landmarks` is an array.
    landmarks : {"auto", "kmeans", "rpcholesky", "uniform"}, LandmarkRule or array, default="auto"
        How to choose them, or the landmarks themselves in the units of X (row numbers, for a
        precomputed kernel). "auto" is k-means for distance kernels on dense data, RPCholesky for
        other positive definite kernels, and otherwise uniform.
    method : {"auto", "covariance", "iterative"}, default="auto"
        "covariance" takes one pass, at O(N m²). "iterative" corrects a sample's answer in one
        pass or a few, at O(N m k) each, and agrees well within the approximation's own error.
        "auto" takes the one with less arithmetic.
    """

    name = "nystrom"
    size_option = "n_landmarks"
    advice = "Raise n_landmarks, or use solver='auto' or solver='block_lanczos'."

    def __init__(self, n_landmarks: int = 1000, landmarks: Any = "auto", method: str = "auto"):
        self.n_landmarks = n_landmarks
        self.landmarks = landmarks
        self.method = method

    @property
    def has_fixed_features(self) -> bool:  # type: ignore[override]
        return not isinstance(self.landmarks, str | LandmarkRule)

    @classmethod
    def most_landmarks(cls, problem: Problem, wanted: int) -> int:
        """The most landmarks, up to `wanted`, that fit in memory. Zero if none do."""
        while wanted and not fits(cls(wanted), problem):
            wanted = int(0.9 * wanted)
        return wanted

    @classmethod
    def within_memory(cls, problem: Problem) -> Self | None:
        count = cls.most_landmarks(problem, cls().n_landmarks)
        return cls(count) if count >= min(problem.n_components, 100) else None

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        fewer = [each for each in super().ladder(problem) if each.n_landmarks < problem.n_samples]
        return fewer or [cls(-(-problem.n_samples // 2))]

    def _rule(self, problem: Problem) -> LandmarkRule:
        if isinstance(self.landmarks, LandmarkRule):
            return self.landmarks
        check_choice("landmarks", self.landmarks, ("auto", *RULES))
        return default_rule(problem) if self.landmarks == "auto" else RULES[self.landmarks]()

    def rank(self, problem: Problem) -> int:
        if self.has_fixed_features:
            return self._given_landmarks(problem).shape[0]
        return min(super().rank(problem), problem.n_samples)

    def plan(self, problem: Problem) -> Plan:
        plan, rank = super().plan(problem), self.rank(problem)
        rule = None if self.has_fixed_features else self._rule(problem)
        if rule is None or rank == problem.n_samples:
            return plan
        choosing = 2 * rule.n_candidates(problem, rank) * rank * problem.value_cost
        memory = max(plan.memory, rule.memory(problem, rank))
        return plan._replace(memory=memory, nanoseconds=plan.nanoseconds + choosing)

    def _given_landmarks(self, problem: Problem) -> Matrix:
        if not problem.kernel.base.has_coordinates:
            numbers = np.asarray(self.landmarks)
            integers = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
            if not integers or numbers.min() < 0 or numbers.max() >= problem.n_samples:
                raise InputError("With a precomputed kernel, landmarks must be row numbers.")
            return numbers
        return _checked(self.landmarks, problem)

    def _landmarks(self, problem: Problem) -> Matrix:
        rows, runner, count = problem.rows, problem.matrix.runner, self.rank(problem)
        if self.has_fixed_features:
            given = self._given_landmarks(problem)
            return rows.take(given, runner) if given.ndim == 1 else given
        if count == problem.n_samples:
            return rows.gather(runner).copy()
        rule = self._rule(problem)
        candidates = rule.candidates(problem, count).astype(FLOAT64)
        return _checked(rule.choose(problem, candidates, count), problem)

    def approximate(self, problem: Problem) -> Approximation:
        return whitened(problem.kernel, self._landmarks(problem), problem.n_samples)

    def start_stream(self, problem: Problem) -> Approximation:
        if not self.has_fixed_features and problem.n_samples < self.n_landmarks:
            warn(
                f"The first batch has {problem.n_samples} rows, so there will be only that many "
                f"landmarks, not {self.n_landmarks}. Start with a larger batch, or pass landmarks "
                "as an array.",
                AccuracyWarning,
            )
        return self.approximate(problem)

    def typical_error(self, problem: Problem, sampled: Moments) -> float:
        total = problem.kernel.diagonal(problem.rows.whole).mean()
        captured = np.trace(sampled.scatter) / sampled.n_rows
        # Leading eigenvalues lose a far smaller part than the trace does.
        return 0.1 * (total - captured - sampled.mean @ sampled.mean) / captured


def _checked(landmarks: Any, problem: Problem) -> Matrix:
    landmarks = check_array(landmarks, accept_sparse="csr", copy=True, input_name="landmarks")
    if landmarks.shape[1] != problem.n_features:
        raise InputError(
            f"landmarks has {landmarks.shape[1]} columns but X has {problem.n_features}. "
            "Give them as rows like those of X."
        )
    return landmarks


def whitened(kernel: ScaledKernel, points: Matrix, n_rows: int) -> Approximation:
    """The approximation k(x, points) K⁺ k(points, y), where K is the landmarks' Gram matrix."""
    backend = cpu_backend(n_rows * points.shape[0])
    gram = kernel.in_float64().matrix(points, points, backend)
    values, vectors = np.linalg.eigh(gram)
    sizes = np.abs(values)
    # Directions that duplicates or rounding leave would amplify the noise of every tile.
    noise = max(16 * epsilon(FLOAT64) * sizes.max(), 16 * epsilon(kernel.dtype) * abs(gram).max())
    kept = (values if kernel.base.positive_definite else sizes) > noise
    features = KernelFeatures(kernel, kernel.base.as_points(points))
    if not kept.any():  # the kernel is zero on the landmarks: any one direction gives zeros
        return Approximation(features, vectors[:, :1], np.ones(1))
    whitener = vectors[:, kept] / np.sqrt(sizes[kept])
    return Approximation(features, whitener, np.sign(values[kept]))
