"""Which columns make a row abnormal."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ...backends.base import Backend
from ...data.arrays import FLOAT64, Array, Matrix, dense
from ...operators.mapping import RowMap
from ...parallel import costs
from ...parallel.spans import spans
from .limits import Monitor

_NORMAL_DEVIATIONS = 3
_MOST_SWAPS = 64  # each costs a whole row, so swapping every column would cost d²
_FARTHEST = 1e100  # in standard deviations; its square is still finite


def _shares(values: Array) -> Array:
    totals = values.sum(axis=1, keepdims=True)
    return values / np.where(totals > 0, totals, 1)


@dataclass(frozen=True)
class Attribution:
    """Swaps one column at a time between a row and the nearest normal row.

    A column's blame is the mean of two effects: repairing it in the row, and planting it in the
    normal row. The first alone fails when several faults saturate the kernel. It uses only the
    statistic's values, so it serves every kernel and solver. Of a wide row, the columns that differ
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
        return RowMap(self, features, width, FLOAT64, "contributions", 2 * min(width, _MOST_SWAPS))

    def alarm_map(self, n_blamed: int) -> RowMap:
        """The monitor's three columns, and the columns most to blame for an alarm or -1."""
        alarms = partial(self._alarms, n_blamed)
        return replace(self.monitor.statistics, function=alarms, width=3 + n_blamed, repeats=2)

    def _alarms(self, n_blamed: int, X: Matrix, backend: Backend) -> Array:
        values = self.monitor(X, backend)
        blamed = np.full((len(values), n_blamed), -1)
        alarms = values[:, 2] > self.monitor.threshold
        if alarms.any():
            shares = self(X[np.flatnonzero(alarms)], backend)
            order = np.argsort(-shares, axis=1, kind="stable")[:, :n_blamed]
            blamed[alarms] = np.where(self.monitor.seen[order], order, -1)
        return np.column_stack([values, blamed])

    def _mix(self, backend: Backend) -> Array:
        """The weight of each statistic in what is attributed."""
        monitor = self.monitor
        mix = np.eye(2)[monitor.column]
        if monitor.column and monitor.statistics.features.kernel.base.is_radial:
            # T² falls again as a row leaves the data, where the reconstruction error takes over.
            usual = monitor.both_statistics(self.normal_rows, backend)[:, 0].max()
            mix[0] = monitor.threshold / (usual or np.inf)
        return mix

    def _effects(self, rows: Array, nearest: Array, groups: Array, backend: Backend) -> Array:
        """On both statistics, of swapping each group. `groups` numbers each value's group."""
        is_swapped = groups[:, None] == np.arange(-1, groups.max() + 1)[:, None]  # first, none
        changes = []
        for hosts, donors in ((nearest, rows), (rows, nearest)):
            mixed = np.where(is_swapped, donors[:, None], hosts[:, None])
            values = self.monitor.both_statistics(mixed.reshape(-1, rows.shape[1]), backend)
            values = values.reshape(len(rows), -1, 2)
            changes.append(values[:, 1:] - values[:, :1])
        return (changes[0] - changes[1]) / 2

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        """For each row, shares that add up to 1."""
        monitor = self.monitor
        normal = self.normal_rows
        mix = self._mix(backend)
        kernel = monitor.statistics.features.kernel
        seen = monitor.seen
        mean = normal.mean(axis=0)
        deviation = np.std(normal - normal[0], axis=0)
        low = np.minimum(normal.min(axis=0), mean - _NORMAL_DEVIATIONS * deviation)
        high = np.maximum(normal.max(axis=0), mean + _NORMAL_DEVIATIONS * deviation)
        unit = (deviation.max() or 1) if kernel.scaling.scale is None else kernel.scaling.scale
        low = low - unit * (deviation == 0)
        high = high + unit * (deviation == 0)
        deviation = np.where(deviation > 0, deviation, unit)
        weights = seen / kernel.scaling.units
        # A function of rows gets them in their own type.
        dtype = X.dtype if kernel.base.takes_raw_rows else FLOAT64
        candidates = normal * weights
        parts = []
        for piece in spans(X.shape[0], max(1, costs.BATCH_VALUES // X.shape[1] // _MOST_SWAPS)):
            rows = dense(X[piece]).astype(float)
            inside = rows.clip(low, high)
            # Manhattan distance, so that one wild column does not choose the neighbour.
            nearest = normal[cdist(inside * weights, candidates, "cityblock").argmin(axis=1)]
            gaps = ((inside - nearest) * weights) ** 2
            oddness = _shares(gaps) + _shares(gaps / (deviation / kernel.scaling.units) ** 2)
            groups = np.minimum(np.argsort(-oddness, axis=1).argsort(axis=1), _MOST_SWAPS - 1)
            effects = self._effects(inside.astype(dtype), nearest.astype(dtype), groups, backend)
            is_pooled = groups == _MOST_SWAPS - 1
            blame = np.take_along_axis(np.nan_to_num(effects @ mix, posinf=_FARTHEST), groups, 1)
            blame = blame.clip(0) * np.where(is_pooled, _shares(gaps * is_pooled), 1)
            beyond = np.maximum(abs(rows - inside) / deviation, monitor.beyond_fences(rows))
            blame = seen * (blame + monitor.threshold * np.minimum(beyond, _FARTHEST) ** 2)
            parts.append(_shares(np.where(blame.any(axis=1, keepdims=True), blame, seen)))
        return np.concatenate(parts)
