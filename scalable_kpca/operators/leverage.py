"""How much a row can matter to a leading component, judged by a kernel PCA of a few rows."""

from dataclasses import dataclass

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, descending_eigh
from .centring import centre_in_place
from .features import KernelFeatures
from .mapping import RowMap
from .projection import Projection
from .scaled_kernel import ScaledKernel

# The pilot PCA is of so many rows. Every row of a pass is compared with each of them.
N_ANCHORS = 48
# Together with the mean, so many components make a width that tiles multiply fastest.
_N_COMPONENTS = 15
# A value is divided by only if it is so many times the rounding floor.
_ABOVE_ROUNDING = 100
# Values are clipped at this quantile before they are averaged, or a huge row would hide large ones.
_CLIPPING_QUANTILE = 0.95
# This share of a sample is drawn uniformly, so that no row's chance is small.
_UNIFORM_SHARE = 0.35
# The rest is drawn by leverage and by reconstruction error.
_LEVERAGE_SHARE = 0.15
_ERROR_SHARE = 0.5
# Importances are capped here, so that their sums stay finite.
_LARGEST = 1e100


@dataclass(frozen=True)
class Leverage:
    """A row matters if it lies far out along the pilot PCA's components, or far from their span.

    Attributes
    ----------
    pilot : Projection
        The kernel PCA of the anchor rows.
    variances : ndarray
        The variance of each of its components' scores.
    """

    pilot: Projection
    variances: Array

    @classmethod
    def from_anchors(cls, kernel: ScaledKernel, anchors: Matrix) -> "Leverage":
        size = anchors.shape[0]
        gram = kernel.in_float64().matrix(anchors, anchors)
        means = centre_in_place(gram)
        values, vectors = descending_eigh(gram, _N_COMPONENTS)
        kept = values > _ABOVE_ROUNDING * kernel.rounding_floor(size, values[0], means.mean())
        weights = vectors[:, kept] / np.sqrt(values[kept])
        features = KernelFeatures.of_rows(kernel, anchors)
        mean_weights = np.full(size, 1 / size)
        pilot = Projection(features, weights, means @ weights, mean_weights, means.mean())
        return cls(pilot, values[kept] / size)

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        """Three columns: the leverage T², the reconstruction error and k(x, x)."""
        pilot = self.pilot
        diagonal = pilot.kernel.diagonal(X)
        weights = np.column_stack([pilot.weights, pilot.mean_weights])
        products = pilot.features.times(X, weights, backend)
        squares = (products[:, :-1] - pilot.offset) ** 2
        from_mean = diagonal - 2 * products[:, -1] + pilot.mean_norm

        factors = np.column_stack([1 / self.variances, np.ones(len(self.variances))])
        leverage, explained = (squares @ factors).T
        return np.column_stack([leverage, np.abs(from_mean - explained), diagonal])

    def row_map(self) -> RowMap:
        return RowMap(self, self.pilot.features, 3, FLOAT64, "weighing rows")


@dataclass(frozen=True)
class ImportanceRule:
    """Gives each row one number, its importance, which is near 1 for a usual row.

    Attributes
    ----------
    leverage : Leverage
        It measures the rows. `measures` below are its three columns.
    usual : ndarray
        The leverage and the reconstruction error of a usual row.
    """

    leverage: Leverage
    usual: Array

    @classmethod
    def scaled_to(cls, leverage: Leverage, measures: Array) -> "ImportanceRule":
        """The rule by which the rows with these measures are usual."""
        sizes = abs(measures)
        clipped = np.minimum(sizes, np.quantile(sizes, _CLIPPING_QUANTILE, axis=0))
        usual_leverage, usual_error, diagonal = clipped.mean(axis=0)
        noise = _ABOVE_ROUNDING * leverage.pilot.kernel.rounding_floor(1, diagonal, diagonal)
        usual = np.array([usual_leverage, max(usual_error, noise)])
        return cls(leverage, usual.clip(1 / _LARGEST))

    def of(self, measures: Array) -> Array:
        """The importances of the rows with these measures."""
        ratios = np.minimum(measures[:, :2] / self.usual, _LARGEST)
        return _UNIFORM_SHARE + ratios @ np.array([_LEVERAGE_SHARE, _ERROR_SHARE])

    def __call__(self, X: Matrix, backend: Backend) -> tuple[Array, Array]:
        """Each row's importance, and k(x, x)."""
        measures = self.leverage(X, backend)
        return self.of(measures), measures[:, 2]
