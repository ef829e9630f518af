"""How much a row can matter to a leading component, judged by a kernel PCA of a few rows."""

from dataclasses import dataclass

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, descending_eigh
from .features import KernelFeatures
from .mapping import RowMap
from .projection import Projection
from .scaled_kernel import ScaledKernel

N_ANCHORS = 48  # rows in that PCA; every row of a pass is compared with each
_N_COMPONENTS = 15  # with the mean, a width that tiles multiply fastest
_ABOVE_ROUNDING = 100  # times the rounding floor, for a value that is divided by
_USUAL = 0.95  # the quantile at which means are clipped, or a huge row would hide large ones
_UNIFORM_SHARE = 0.35  # of a sample, so that no row's chance is small
_SHARES = np.array([0.15, 0.5])  # of the rest: by leverage, and by reconstruction error
_LARGEST = 1e100  # so that sums of masses stay finite


@dataclass(frozen=True)
class Leverage:
    """A row matters if it lies far out along the rough components, or far from their span."""

    rough: Projection  # gives scores of unit variance
    variances: Array

    @classmethod
    def from_anchors(cls, kernel: ScaledKernel, anchors: Matrix) -> "Leverage":
        size = anchors.shape[0]
        gram = kernel.in_float64().matrix(anchors, anchors)
        means = gram.mean(axis=0)
        centred = gram - means - means[:, None] + means.mean()
        values, vectors = descending_eigh(centred, _N_COMPONENTS)
        kept = values > _ABOVE_ROUNDING * kernel.rounding_floor(size, values[0], means.mean())
        weights = vectors[:, kept] / np.sqrt(values[kept])
        features = KernelFeatures.of_rows(kernel, anchors)
        rough = Projection(
            features, weights, means @ weights, np.full(size, 1 / size), means.mean()
        )
        return cls(rough, values[kept] / size)

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        """Three columns: the leverage T², the reconstruction error and k(x, x)."""
        rough = self.rough
        diagonal = self.rough.kernel.diagonal(X)
        weights = np.column_stack([rough.weights, rough.mean_weights])
        products = rough.features.times(X, weights, backend)
        squares = (products[:, :-1] - rough.offset) ** 2
        from_mean = diagonal - 2 * products[:, -1] + rough.mean_norm
        inside, explained = (squares @ np.column_stack([1 / self.variances, self.variances**0])).T
        return np.column_stack([inside, np.abs(from_mean - explained), diagonal])

    def row_map(self) -> RowMap:
        return RowMap(self, self.rough.features, 3, FLOAT64, "weighing rows")


@dataclass(frozen=True)
class Masses:
    """Leverage as one number for each row, near 1 for a usual row."""

    leverage: Leverage
    usual: Array

    @classmethod
    def scaled_to(cls, leverage: Leverage, scored: Array) -> "Masses":
        clipped = np.minimum(abs(scored), np.quantile(abs(scored), _USUAL, axis=0))
        inside, outside, diagonal = clipped.mean(axis=0)
        noise = _ABOVE_ROUNDING * leverage.rough.kernel.rounding_floor(1, diagonal, diagonal)
        return cls(leverage, np.array([inside, max(outside, noise)]).clip(1 / _LARGEST))

    def of(self, scored: Array) -> Array:
        return _UNIFORM_SHARE + np.minimum(scored[:, :2] / self.usual, _LARGEST) @ _SHARES

    def __call__(self, X: Matrix, backend: Backend) -> tuple[Array, Array]:
        """Each row's mass, and k(x, x)."""
        scored = self.leverage(X, backend)
        return self.of(scored), scored[:, 2]
