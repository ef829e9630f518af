"""The Nyström approximation."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from ..arrays import FLOAT64, Matrix, epsilon
from ..engine.features import KernelFeatures
from ..engine.moments import Moments
from ..engine.space import Space
from ..errors import InputError
from ..kernels.choice import loops_for
from ..kernels.external import Precomputed
from ..problem import Problem
from ..tails import pool_size
from .base import Plan, check_choice, check_count
from .landmarks import METHODS, candidate_count, choose_landmarks, default_method
from .low_rank import Approximation, LowRankSolver


class Nystrom(LowRankSolver):
    """PCA in the span of m landmarks, centred on the mean of all rows.

    Time is linear in N and memory does not grow with it. With every row as a landmark the result
    is exact. For a positive definite kernel the eigenvalues are lower bounds.

    Parameters
    ----------
    n_landmarks : int, default=1000
        Capped at the number of rows. Ignored when `landmarks` is an array.
    landmarks : {"auto", "kmeans", "rpcholesky", "uniform"} or array, default="auto"
        How to choose them, or the landmarks themselves in the units of X (row numbers, for a
        precomputed kernel). "auto" is k-means for distance kernels on dense data, RPCholesky for
        other positive definite kernels, and otherwise uniform.
    method : {"auto", "covariance", "iterative"}, default="auto"
        "covariance" takes one pass, at O(N m²). "iterative" corrects a sample's answer in one
        pass or a few, at O(N m k) each, and agrees well within the approximation's own error.
        "auto" takes the one with less arithmetic.
    """

    name = "nystrom"
    _advice = "Raise n_landmarks, or use solver='auto' or solver='block_lanczos'."

    def __init__(self, n_landmarks: int = 1000, landmarks: Any = "auto", method: str = "auto"):
        self.n_landmarks = n_landmarks
        self.landmarks = landmarks
        self.method = method

    @classmethod
    def most_landmarks(cls, problem: Problem, wanted: int) -> int:
        """The most landmarks, up to `wanted`, that fit in memory. Zero if none do."""
        while wanted and problem.runner.budget.spare(cls(wanted)._plan(problem).memory) < 0:
            wanted = int(0.9 * wanted)
        return wanted

    def _rank(self, problem: Problem) -> int:
        if not isinstance(self.landmarks, str):
            return self._given_landmarks(problem).shape[0]
        check_choice("landmarks", self.landmarks, ("auto", *METHODS))
        return min(check_count("n_landmarks", self.n_landmarks), problem.n_samples)

    def _has_fixed_features(self) -> bool:
        return not isinstance(self.landmarks, str)

    def _sampling(self, problem: Problem) -> str:
        return default_method(problem) if self.landmarks == "auto" else self.landmarks

    def _plan(self, problem: Problem) -> Plan:
        plan, rank = super()._plan(problem), self._rank(problem)
        if not isinstance(self.landmarks, str) or rank == problem.n_samples:
            return plan
        sampling = self._sampling(problem)
        row_bytes = 4 * problem.rows.row_bytes + (8 * rank if sampling == "rpcholesky" else 0)
        n_candidates = candidate_count(problem, sampling, rank)
        pool_bytes = pool_size(problem, n_candidates) * problem.rows.row_bytes
        return plan._replace(
            memory=max(plan.memory, n_candidates * row_bytes, pool_bytes),
            nanoseconds=plan.nanoseconds + 2 * n_candidates * rank * problem.value_cost,
        )

    def _given_landmarks(self, problem: Problem) -> Matrix:
        if isinstance(problem.space.kernel, Precomputed):
            numbers = np.asarray(self.landmarks)
            integers = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
            if not integers or numbers.min() < 0 or numbers.max() >= problem.n_samples:
                raise InputError("With a precomputed kernel, landmarks must be row numbers.")
            return numbers[:, None]
        given = check_array(self.landmarks, accept_sparse="csr", copy=True, input_name="landmarks")
        if given.shape[1] != problem.rows.n_columns:
            raise InputError(
                f"landmarks has {given.shape[1]} columns but X has {problem.rows.n_columns}. "
                "Give them as rows like those of X."
            )
        return given

    def _approximate(self, problem: Problem) -> Approximation:
        precomputed = isinstance(problem.space.kernel, Precomputed)
        if isinstance(self.landmarks, str):
            points = choose_landmarks(problem, self._sampling(problem), self._rank(problem))
        else:
            points = self._given_landmarks(problem)
            points = problem.rows.take(points[:, 0], problem.runner) if precomputed else points
        approximation = whitened(problem.space, points, problem.n_samples)
        if precomputed:  # only their numbers are needed from here on
            features = KernelFeatures(problem.space, points[:, -1:].copy())
            return Approximation(features, approximation.whitener, approximation.signs)
        return approximation

    def _own_error(self, problem: Problem, sampled: Moments) -> float:
        total = problem.space.diagonal(problem.rows.whole).mean()
        captured = np.trace(sampled.scatter) / sampled.n_rows
        # Leading eigenvalues lose a far smaller share than the trace does.
        return 0.1 * (total - captured - sampled.mean @ sampled.mean) / captured


def whitened(space: Space, points: Matrix, n_rows: int) -> Approximation:
    """The approximation k(x, points) K⁺ k(points, y), where K is the landmarks' Gram matrix."""
    loops = loops_for(n_rows * points.shape[0])
    gram = space.in_float64().matrix(points, points, loops)
    values, vectors = np.linalg.eigh(gram)
    sizes = np.abs(values)
    # Directions that duplicates or rounding leave would amplify the noise of every tile.
    noise = max(16 * epsilon(FLOAT64) * sizes.max(), 16 * epsilon(space.dtype) * abs(gram).max())
    kept = (values if space.kernel.positive_definite else sizes) > noise
    if not kept.any():  # the kernel is zero on the landmarks: any one direction gives zeros
        return Approximation(KernelFeatures(space, points), vectors[:, :1], np.ones(1))
    whitener = vectors[:, kept] / np.sqrt(sizes[kept])
    return Approximation(KernelFeatures(space, points), whitener, np.sign(values[kept]))
