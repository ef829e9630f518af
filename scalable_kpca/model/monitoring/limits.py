"""A monitor: the one statistic of a row that is compared with the alarm limit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...backends.base import Backend
from ...data.arrays import FLOAT64, Array, Matrix, dense
from ...data.scaling import Scaling
from ...errors import KernelOverflowError
from ...operators.mapping import RowMap
from ...parallel import costs
from ...parallel.spans import spans
from ..fitted import Model
from .fences import FARTHEST
from .mahalanobis import Covariance

STATISTICS = ("combined", "reconstruction", "t2")
# These are the columns of a monitor's output. A model's own statistics are the first two.
ERROR_COLUMN = 0
T2_COLUMN = 1
STATISTIC_COLUMN = 2


class Limit(NamedTuple):
    """The control limits that calibration has set.

    Attributes
    ----------
    eigenvalues : ndarray
        Those of the model that the limits were set for.
    fences : ndarray or None
        How far each column may lie from its mean. It is None in files before version 3.
    part_limits : ndarray or None
        The combined statistic's limits on the reconstruction error and the Mahalanobis distance.
    """

    statistic: str
    false_alarm_rate: float
    eigenvalues: Array
    threshold: float
    fences: Array | None
    normal_rows: Array
    part_limits: Array | None = None


def seen_columns(model: Model) -> Array:
    """Whether the kernel sees each column of the data. No other column is watched."""
    return model.projection.kernel.base.seen_columns(len(model.columns.mean))


@dataclass(frozen=True)
class Monitor:
    """A row's alarm statistic: the largest of its parts, each divided by its unit.

    The parts are one of the model's statistics and, if there is a covariance, the Mahalanobis
    distance. Outside a fence, the statistic is at least threshold · (distance / fence)².

    Attributes
    ----------
    column : int
        Which of the model's `statistics` is watched.
    units : ndarray
        The limit of each part, or 1 if there is only one part.
    """

    statistics: RowMap
    column: int
    means: Array
    seen: Array
    covariance: Covariance | None
    units: Array
    threshold: float = 0
    fences: Array | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        statistic: str,
        covariance: Covariance | None = None,
        limit: Limit | None = None,
    ) -> "Monitor":
        monitor = cls(
            statistics=model.statistics_map(FLOAT64),
            column=T2_COLUMN if statistic == "t2" else ERROR_COLUMN,
            means=model.columns.mean,
            seen=seen_columns(model),
            covariance=covariance if statistic == "combined" else None,
            units=np.ones(1),
        )
        if limit is None:
            return monitor
        units = monitor.units if limit.part_limits is None else limit.part_limits
        return replace(monitor, units=units, threshold=limit.threshold, fences=limit.fences)

    def both_statistics(self, X: Matrix, backend: Backend) -> Array:
        """The reconstruction error and T². They are infinite where the kernel overflows."""
        try:
            return self.statistics.function(X, backend)
        except KernelOverflowError:
            if X.shape[0] <= 1:
                return np.full((1, 2), np.inf)
            half = X.shape[0] // 2
            return np.vstack([self.both_statistics(part, backend) for part in (X[:half], X[half:])])

    def _parts(self, X: Matrix, both: Array) -> Array:
        if self.covariance is None:
            return both[:, [self.column]]
        return np.column_stack([both[:, self.column], self.covariance.distances(X)])

    def parts(self, X: Matrix, backend: Backend) -> Array:
        """A column for each part of the statistic."""
        return self._parts(X, self.both_statistics(X, backend))

    def beyond_fences(self, X: Matrix) -> Array:
        """Each value's distance over its fence where that is above 1, and otherwise 0."""
        if self.fences is None:
            return np.zeros(X.shape)
        ratios = np.minimum(abs(dense(X) - self.means) / self.fences, FARTHEST)
        return np.where((ratios > 1) & self.seen, ratios, 0)

    def _farthest_beyond_fences(self, X: Matrix) -> Array:
        """The largest of each row's `beyond_fences`."""
        if self.fences is None:
            return np.zeros(X.shape[0])
        # A sparse row's zeros are passed over, unless 0 is itself outside some fence.
        if sparse.issparse(X) and (abs(self.means) <= self.fences).all():
            ratios = Scaling(is_sparse=True)(X)
            places = ratios.indices
            ratios.data = abs(ratios.data - self.means[places]) / self.fences[places]
            ratios.data = np.where((ratios.data > 1) & self.seen[places], ratios.data, 0)
            return np.minimum(dense(ratios.max(axis=1)).ravel(), FARTHEST)
        pieces = spans(X.shape[0], max(1, costs.CACHED_VALUES // X.shape[1]))
        return np.concatenate([self.beyond_fences(X[piece]).max(axis=1) for piece in pieces])

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        """Three columns: the reconstruction error, T², and the alarm statistic."""
        both = self.both_statistics(X, backend)
        largest = (self._parts(X, both) / self.units).max(axis=1)
        farthest = self._farthest_beyond_fences(X)
        return np.column_stack([both, np.maximum(largest, self.threshold * farthest**2)])

    def row_map(self) -> RowMap:
        return replace(self.statistics, function=self, width=3)

    def parts_map(self) -> RowMap:
        width = 1 if self.covariance is None else 2
        return replace(self.statistics, function=self.parts, width=width)
