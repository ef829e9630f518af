"""Which columns make a row abnormal."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ...backends.base import Backend
from ...data.arrays import FLOAT64, Array, Matrix, dense
from ...operators.mapping import RowMap
from ...parallel import costs
from ...parallel.spans import spans
from .fences import FARTHEST
from .limits import ERROR_COLUMN, STATISTIC_COLUMN, Monitor

# A column's normal range reaches at least so many standard deviations from its mean.
_NORMAL_DEVIATIONS = 3
# Each swap costs a whole row, so swapping every one of d columns would cost d².
_MOST_SWAPS = 64


def _shares(values: Array) -> Array:
    totals = values.sum(axis=1, keepdims=True)
    return values / np.where(totals > 0, totals, 1)


class _NormalRange(NamedTuple):
    """Each column's lowest and highest normal value, and its standard deviation."""

    low: Array
    high: Array
    deviation: Array


def _normal_range(normal_rows: Array, scale: Array | None) -> _NormalRange:
    """`scale` is what the kernel divides the columns by, if it does."""
    mean = normal_rows.mean(axis=0)
    # Measured from the first row, a constant column has a deviation of exactly zero.
    deviation = np.std(normal_rows - normal_rows[0], axis=0)
    low = np.minimum(normal_rows.min(axis=0), mean - _NORMAL_DEVIATIONS * deviation)
    high = np.maximum(normal_rows.max(axis=0), mean + _NORMAL_DEVIATIONS * deviation)

    # A constant column has no range, so it is given one unit on either side.
    widest = deviation.max() or 1
    unit = widest if scale is None else scale
    margin = np.where(deviation == 0, unit, 0)
    return _NormalRange(low - margin, high + margin, np.where(deviation > 0, deviation, unit))


def _swap_groups(gaps: Array, deviation: Array) -> Array:
    """Number each row's columns from the oddest down. Those that differ least share the last."""
    oddness = _shares(gaps) + _shares(gaps / deviation**2)
    ranks = np.argsort(-oddness, axis=1).argsort(axis=1)
    return np.minimum(ranks, _MOST_SWAPS - 1)


def _blame_by_column(effects: Array, groups: Array, gaps: Array) -> Array:
    """Each column takes its group's effect. In the last group they share it by their gaps."""
    blame = np.take_along_axis(np.nan_to_num(effects, posinf=FARTHEST), groups, axis=1)
    is_pooled = groups == _MOST_SWAPS - 1
    pooled_shares = _shares(np.where(is_pooled, gaps, 0))
    return blame.clip(0) * np.where(is_pooled, pooled_shares, 1)


def _shares_among_seen(blame: Array, seen: Array) -> Array:
    """Only the columns that the kernel sees are blamed. If none is to blame, they share alike."""
    blame = np.where(seen, blame, 0)
    has_blame = blame.any(axis=1, keepdims=True)
    return _shares(np.where(has_blame, blame, np.where(seen, 1.0, 0.0)))


@dataclass(frozen=True)
class Attribution:
    """Explains the part of the statistic that is largest in each row.

    The Mahalanobis distance has a formula for that. For the model's statistics, one column at a
    time is swapped between the row and the nearest normal row.

    A column's blame is the mean of two effects: repairing it in the row, and planting it in the
    normal row. The first alone fails when several faults saturate the kernel. It uses only the
    statistic's values, so it suits every kernel and solver. Of a wide row, the columns that differ
    least are swapped together, and share their blame by their squared differences.

    A bounded kernel cannot tell far from very far. So a value outside its column's normal range is
    swapped as if it lay at the edge, and adds the limit times the square of the rest, in standard
    deviations.
    """

    monitor: Monitor
    normal_rows: Array

    def row_map(self) -> RowMap:
        width = self.normal_rows.shape[1]
        features = self.monitor.statistics.features
        repeats = 2 * min(width, _MOST_SWAPS)
        return RowMap(self, features, width, FLOAT64, "contributions", repeats)

    def alarm_map(self, n_blamed: int) -> RowMap:
        """The monitor's three columns, then the columns most to blame, and then their shares.

        A row that is no alarm blames the column -1, with a share of 0.
        """
        alarms = partial(self._alarms, n_blamed)
        return replace(self.monitor.statistics, function=alarms, width=3 + 2 * n_blamed, repeats=2)

    def _alarms(self, n_blamed: int, X: Matrix, backend: Backend) -> Array:
        values = self.monitor(X, backend)
        blamed = np.full((len(values), n_blamed), -1)
        blamed_shares = np.zeros(blamed.shape)
        alarms = np.flatnonzero(values[:, STATISTIC_COLUMN] > self.monitor.threshold)
        # Every column gets a share, so wide rows are taken a few at a time.
        for piece in spans(len(alarms), max(1, costs.BATCH_VALUES // X.shape[1])):
            rows = alarms[piece]
            shares = self(X[rows], backend)
            order = np.argsort(-shares, axis=1, kind="stable")[:, :n_blamed]
            blamed[rows] = np.where(self.monitor.seen[order], order, -1)
            blamed_shares[rows] = np.take_along_axis(shares, order, axis=1)
        return np.column_stack([values, blamed, blamed_shares])

    def _mix(self, backend: Backend) -> Array:
        """The weight of the reconstruction error and of T² in what is attributed."""
        monitor = self.monitor
        mix = np.zeros(2)
        mix[monitor.column] = 1 / monitor.units[0]
        if monitor.column != ERROR_COLUMN and monitor.statistics.features.kernel.base.is_radial:
            # T² falls again as a row leaves the data, where the reconstruction error takes over.
            usual = monitor.both_statistics(self.normal_rows, backend)[:, ERROR_COLUMN].max()
            mix[ERROR_COLUMN] = monitor.threshold / (usual or np.inf)
        return mix

    def _changes(self, hosts: Array, donors: Array, groups: Array, backend: Backend) -> Array:
        """How both statistics of each host change as it takes each group from its donor.

        `groups` gives the number of each value's group.
        """
        # No value is in group -1, so the first trial is the host as it is.
        trials = np.arange(-1, groups.max() + 1)
        is_swapped = groups[:, None] == trials[:, None]
        mixed = np.where(is_swapped, donors[:, None], hosts[:, None])
        values = self.monitor.both_statistics(mixed.reshape(-1, hosts.shape[1]), backend)
        values = values.reshape(len(hosts), len(trials), -1)
        return values[:, 1:] - values[:, :1]

    def _effects(self, rows: Array, nearest: Array, groups: Array, backend: Backend) -> Array:
        """The effect of each group on both statistics: the mean of planting and repairing it."""
        planted = self._changes(nearest, rows, groups, backend)
        repaired = self._changes(rows, nearest, groups, backend)
        return (planted - repaired) / 2

    def _blame_by_swaps(self, X: Matrix, backend: Backend) -> Array:
        monitor = self.monitor
        kernel = monitor.statistics.features.kernel
        units = kernel.scaling.units
        mix = self._mix(backend)
        low, high, deviation = _normal_range(self.normal_rows, kernel.scaling.scale)
        weights = np.where(monitor.seen, 1 / units, 0)
        candidates = self.normal_rows * weights
        # A kernel that is a function of raw rows must get them in the type that they came in.
        dtype = X.dtype if kernel.base.takes_raw_rows else FLOAT64

        parts = []
        for piece in spans(X.shape[0], max(1, costs.BATCH_VALUES // X.shape[1] // _MOST_SWAPS)):
            rows = dense(X[piece]).astype(float)
            inside = rows.clip(low, high)
            # Under the Manhattan distance, one wild column does not choose the neighbour.
            distances = cdist(inside * weights, candidates, "cityblock")
            nearest = self.normal_rows[distances.argmin(axis=1)]

            gaps = ((inside - nearest) * weights) ** 2
            groups = _swap_groups(gaps, deviation / units)
            effects = self._effects(inside.astype(dtype), nearest.astype(dtype), groups, backend)
            blame = _blame_by_column(effects @ mix, groups, gaps)

            beyond = np.maximum(abs(rows - inside) / deviation, monitor.beyond_fences(rows))
            parts.append(blame + monitor.threshold * np.minimum(beyond, FARTHEST) ** 2)
        return np.concatenate(parts)

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        """Each column's share of the blame for each row. A row's shares add up to 1."""
        monitor = self.monitor
        if monitor.covariance is None:
            return _shares_among_seen(self._blame_by_swaps(X, backend), monitor.seen)

        blame = monitor.covariance.blame(X) / monitor.units[1] + monitor.beyond_fences(X) ** 2
        errors, distances = (monitor.parts(X, backend) / monitor.units).T
        by_error = np.flatnonzero(errors > distances)
        if len(by_error):
            blame[by_error] = self._blame_by_swaps(X[by_error], backend)
        return _shares_among_seen(blame, monitor.seen)
