"""The Mahalanobis distance of a row's columns, which sees a broken linear relation among them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data.arrays import FLOAT64, Array, Matrix, dense, epsilon, squared_norms
from ...data.moments import Moments
from ...data.rows import Rows
from ...data.sample import Sample
from ...data.scaling import Scaling
from ...parallel import costs
from ...parallel.runner import Runner
from ...parallel.spans import spans
from .fences import FARTHEST, constant_columns

# The ridge is at least this, so an exact relation may be off by a thousandth of a deviation.
_LEAST_RIDGE = 1e-6
_LARGEST_RIDGE = 10
_N_RIDGES = 15
# Fewer rows than this show no correlation, once one of them is left out.
_LEAST_ROWS = 3
# The sample takes this share of the memory limit, since it is copied a few times.
_MEMORY_SHARE = 1 / 8


class Covariance(NamedTuple):
    """The normal rows' covariance, as the principal axes of their standardised columns.

    Attributes
    ----------
    mean : ndarray
    factors : ndarray
        They standardise the columns. A column that is constant or unseen has the factor 0.
    axes : ndarray of shape (n_columns, n_axes)
        They are orthonormal. Of wide rows, only the leading ones are kept.
    variances : ndarray of shape (n_axes,)
    other_variance : float
        The variance in every direction that the axes do not span.
    """

    mean: Array
    factors: Array
    axes: Array
    variances: Array
    other_variance: float

    @classmethod
    def from_entry(cls, entry: dict[str, Any], n_columns: int) -> "Covariance":
        """From the plain values that a file or a pickle holds."""
        found = cls(**entry)
        has_columns = found.mean.shape == found.factors.shape == (n_columns,)
        if not has_columns or found.axes.shape != (n_columns, *found.variances.shape):
            raise ValueError("the covariance is for other columns")
        return found

    @property
    def excess_precisions(self) -> Array:
        """The precision matrix is axes · diag(these) · axesᵀ + I / other_variance."""
        return 1 / self.variances - 1 / self.other_variance

    def _standardised(self, X: Matrix) -> Array:
        return ((dense(X) - self.mean) * self.factors).clip(-FARTHEST, FARTHEST)

    def _dense_projections(self, X: Array) -> tuple[Array, Array]:
        """The standardised rows' squared lengths, and their coordinates on the axes."""
        Z = self._standardised(X)
        return squared_norms(Z), Z @ self.axes

    def _sparse_projections(self, X: Matrix) -> tuple[Array, Array]:
        """The same, from the stored values alone."""
        # A mean above the deviation would cancel digits. Such a column is mostly full anyway.
        shift = np.where(abs(self.mean) * self.factors > 1, self.mean, 0)
        Z = Scaling(shift, is_sparse=True)(X)
        Z.data = (Z.data * self.factors[Z.indices]).clip(-FARTHEST, FARTHEST)
        centre = (self.mean - shift) * self.factors
        lengths = squared_norms(Z) - 2 * (Z @ centre) + centre @ centre
        return lengths, Z @ self.axes - centre @ self.axes

    def distances(self, X: Matrix) -> Array:
        """Each row's squared Mahalanobis distance from the mean."""
        if sparse.issparse(X):
            project = self._sparse_projections
            row_values = len(self.variances) + 1
        else:
            project = self._dense_projections
            row_values = X.shape[1]

        found = np.empty(X.shape[0])
        for piece in spans(len(found), max(1, costs.BATCH_VALUES // row_values)):
            lengths, coordinates = project(X[piece])
            found[piece] = lengths / self.other_variance + coordinates**2 @ self.excess_precisions
        return found.clip(0)

    def blame(self, X: Matrix) -> Array:
        """How far each row's distance falls if one column alone takes its likeliest value.

        That is (P z)ⱼ² / Pⱼⱼ for the precision matrix P, the reconstruction-based contribution.
        If one column has a large fault, no other column gets more.
        """
        Z = self._standardised(X)
        excess = self.excess_precisions
        gradients = Z / self.other_variance + (Z @ self.axes * excess) @ self.axes.T
        diagonal = 1 / self.other_variance + np.einsum("ij,ij,j->i", self.axes, self.axes, excess)
        return np.where(self.factors > 0, gradients**2 / diagonal, 0)


def _principal_axes(Z: Array) -> tuple[Array, Array]:
    """The variances of centred rows in falling order, and the axes of those that are not 0."""
    n_rows, width = Z.shape
    is_wide = width > n_rows
    values, vectors = np.linalg.eigh(Z @ Z.T if is_wide else Z.T @ Z)
    # A variance far below the least ridge makes no difference, and its axis may be all rounding.
    kept = np.flatnonzero(values / n_rows > _LEAST_RIDGE**1.5)[::-1]
    values = values[kept]
    vectors = vectors[:, kept]
    return values / n_rows, Z.T @ (vectors / np.sqrt(values)) if is_wide else vectors


def _likeliest_ridge(coordinates: Array, variances: Array, width: int) -> float:
    """The ridge under which each row is likeliest, as a Gaussian draw, given all the other rows.

    Leaving out a row changes the covariance by a matrix of rank one, so the Sherman-Morrison
    formula gives every row's distance and determinant from its leverage.
    """
    n_rows, n_axes = coordinates.shape
    ridges = np.geomspace(_LEAST_RIDGE, _LARGEST_RIDGE, _N_RIDGES)
    ridged = variances[:, None] + ridges
    leverages = coordinates**2 @ (1 / ridged) / (n_rows - 1)
    remainders = (1 - leverages).clip(epsilon(FLOAT64))
    distances = n_rows * leverages / remainders

    log_determinants = np.log(ridged).sum(axis=0) + (width - n_axes) * np.log(ridges)
    losses = log_determinants + (np.log(remainders) + distances).mean(axis=0)
    return float(ridges[losses.argmin()])


def covariance_of(rows: Rows, columns: Moments, seen: Array, runner: Runner) -> Covariance:
    """The covariance of rows that have these moments, from a sample of bounded size."""
    is_used = seen & ~constant_columns(columns)
    factors = 1 / np.where(is_used, np.sqrt(columns.variance), np.inf)
    width = int(is_used.sum())

    room = min(costs.SAMPLE_BYTES, _MEMORY_SHARE * runner.budget.limit)
    count = min(rows.n_rows, int(room / FLOAT64.itemsize / rows.n_columns))
    if count < _LEAST_ROWS or not width:
        return Covariance(columns.mean, factors, np.empty((len(factors), 0)), np.empty(0), 1.0)

    sampled = np.sort(Sample(rows, runner, 0).indices[:count])
    Z = (dense(rows.take(sampled, runner)) - columns.mean) * factors
    Z -= Z.mean(axis=0)
    variances, axes = _principal_axes(Z)
    ridge = _likeliest_ridge(Z @ axes, variances, width)

    # The other directions share the variance of any axes that are too many to keep.
    n_kept = min(len(variances), costs.NORMAL_ROW_VALUES // len(factors))
    if n_kept == width:
        # There is no other direction, and a small variance here would only add rounding.
        other_variance = variances[0] + ridge
    else:
        other_variance = variances[n_kept:].sum() / (width - n_kept) + ridge
    kept_axes = np.ascontiguousarray(axes[:, :n_kept])
    return Covariance(columns.mean, factors, kept_axes, variances[:n_kept] + ridge, other_variance)
