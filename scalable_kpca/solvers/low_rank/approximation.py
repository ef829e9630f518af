"""A kernel replaced by finitely many features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from ...backends.base import Backend
from ...backends.choice import cpu_backend
from ...data.arrays import FLOAT64, Array, Matrix, descending_eigh, epsilon, squared_norms
from ...data.moments import Moments
from ...operators.covariance import feature_moments, normalized
from ...operators.features import Features, KernelFeatures, MappedFeatures
from ...operators.matrix import KernelMatrix
from ...operators.projection import Projection
from ...operators.reduction import Reduction
from ..linear import principal_axes
from ..problem import Problem
from ..solution import Solution

# A start or a guess needs its eigenvalues only to this tolerance.
GUESS_TOLERANCE = 0.1
# Normalizing the sums adds rounding error. Its bound, which is some thousand times too large, may
# reach this share of the tolerance, and is always harmless below the second number.
_SHARE_OF_TOLERANCE = 1e-2
_HARMLESS_ROUNDING = 1e-8


@dataclass(frozen=True)
class Approximation:
    """k(x, y) ≈ f(x) diag(signs) f(y)ᵀ, where f(x) = features(x) @ normalization.

    Attributes
    ----------
    features : Features
    normalization : ndarray
        It is a matrix, or a number that stands for a multiple of the identity.
    signs : ndarray
        They are all 1, unless the kernel is indefinite.
    is_triangular : bool
        Whether the normalization is the inverse of a Cholesky factor.
    """

    features: Features
    normalization: Array
    signs: Array
    is_triangular: bool = False

    @classmethod
    def from_map(cls, problem: Problem, function: Callable[[Matrix], Array]) -> "Approximation":
        """k(x, y) ≈ function(x)·function(y), for a function of a block of scaled rows.

        It sees the rows as the kernel does, through `problem.kernel.scaling`. It runs on many
        threads, and must be picklable to run on a cluster.
        """
        width = function(problem.kernel.scaling(problem.sample(1))).shape[1]
        return cls.without_landmarks(MappedFeatures(problem.kernel, function, width))

    @classmethod
    def without_landmarks(cls, features: Features) -> "Approximation":
        return cls(features, features.scales(), np.ones(features.rank))

    @property
    def can_overshoot(self) -> bool:
        """Whether its eigenvalues may be too high. A projection in a Euclidean space's are not."""
        return not self.features.is_projection or bool((self.signs < 0).any())

    @property
    def core(self) -> tuple[Array, Array] | None:
        """What a `Solution` must keep of it."""
        return (self.normalization, self.signs) if (self.signs < 0).any() else None

    def leading(self, count: int) -> "Approximation":
        """The approximation by its first features, if those need only as many landmarks."""
        landmarks = self.features.landmarks
        if landmarks is None or not self.is_triangular or count >= len(self.signs):
            return self
        features = KernelFeatures(self.features.kernel, landmarks[:count])
        return Approximation(features, self.normalization[:count, :count], self.signs[:count], True)

    def to_features(self, vectors: Array) -> Array:
        return np.dot(self.normalization, vectors)

    def from_features(self, vectors: Array) -> Array:
        return np.dot(self.normalization.T, vectors)

    def coordinates_of(self, weights: Array) -> Array:
        """The inverse of `to_features`."""
        if self.normalization.ndim == 0:
            return weights / self.normalization
        if self.is_triangular:
            return solve_triangular(self.normalization, weights, check_finite=False)
        return np.linalg.lstsq(self.normalization, weights)[0]

    def overlap(self, other: "Approximation") -> Array:
        """The inner products of its basis with that of other landmarks: Wᵀ K(L, L') W'."""
        points = other.features.landmarks
        backend = cpu_backend(None, self.features.rank * other.features.rank)
        return other.from_features(self.at(points, backend)).T

    def at(self, X: Matrix, backend: Backend) -> Array:
        """f for a few rows, in float64."""
        features = replace(self.features, kernel=self.features.kernel.in_float64())
        panels = features.panels(X, backend)
        return np.concatenate([self.from_features(panel.T).T for _, panel in panels])

    def values(self, X: Matrix, backend: Backend) -> Any:
        """f for a block of rows, in the precision of the fit, as an array of the back end."""
        dtype = self.features.kernel.dtype
        normalization = backend.array(self.normalization, dtype)
        values = backend.empty((X.shape[0], len(self.signs)), dtype)
        for rows, panel in self.features.panels(X, backend):
            values[rows] = normalized(panel, normalization, backend, self.is_triangular)
        return values

    def scatter(self, matrix: KernelMatrix, tolerance: float = 0) -> Reduction:
        """The mean of f, and S = Σ (f - mean)ᵀ (f - mean).

        Normalizing the sums and not the rows saves two thirds of the work, but multiplies their
        rounding by the condition number. So it is done where the `tolerance` allows.
        """
        sizes = squared_norms(np.atleast_2d(self.normalization).T)
        rounding = epsilon(FLOAT64) * len(sizes) * sizes.max() / sizes.min()
        allowed = max(_HARMLESS_ROUNDING, _SHARE_OF_TOLERANCE * tolerance)
        if self.normalization.ndim == 0 or rounding >= allowed:
            return feature_moments(matrix, self.features, self.normalization)
        raw = feature_moments(matrix, self.features, np.array(1.0))

        def finish(*sums: Array) -> Moments:
            n_rows, mean, scatter = raw.finish(*sums)
            scatter = self.from_features(self.from_features(scatter).T)
            return Moments(n_rows, self.from_features(mean), scatter)

        return raw._replace(finish=finish)

    def solution(self, values: Array, axes: Array, mean: Array) -> Solution:
        """From eigenvalues, axes Σ vᵢ f(xᵢ) and the mean of f."""
        axes = axes * self.signs[:, None]
        signed_mean = mean * self.signs
        weights = self.to_features(axes)
        mean_weights = self.to_features(signed_mean)
        mean_norm = float(mean @ signed_mean)
        projection = Projection(self.features, weights, mean @ axes, mean_weights, mean_norm)
        return Solution(values, projection, core=self.core)

    def eigenpairs(self, moments: Moments, count: int) -> Solution:
        """With S = R Rᵀ, the centred F J Fᵀ has the eigenvalues of Rᵀ J R, for the signs J."""
        if self.features.is_exact:
            return principal_axes(self.features, moments)
        is_indefinite = (self.signs < 0).any()
        values, vectors = descending_eigh(moments.scatter, None if is_indefinite else count)
        root = vectors * np.sqrt(np.maximum(values, 0))
        if is_indefinite:
            values, vectors = descending_eigh((root.T * self.signs) @ root, count)
            root = root @ vectors
        return self.solution(values[:count], root[:, :count], moments.mean)
