"""Which columns make a row abnormal."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, dense
from ..operators.mapping import RowMap
from ..parallel import costs
from ..parallel.spans import spans

_NORMAL_DEVIATIONS = 3


@dataclass(frozen=True)
class Attribution:
    """Swaps one column at a time between a row and the nearest normal row.

    A column's contribution is the mean of two effects: repairing it in the row, and planting it
    in the normal row. The first alone fails when several faults saturate the kernel. It uses only
    the statistic's values, so it serves every kernel and solver.

    A bounded kernel cannot tell far from very far. So a value outside its column's normal range is
    swapped as if it lay at the edge, and adds the limit times the square of the rest, in standard
    deviations.
    """

    statistics: RowMap
    column: int  # of the statistic that is watched
    threshold: float
    normal_rows: Array

    def row_map(self) -> RowMap:
        width = self.normal_rows.shape[1]
        return RowMap(self, self.statistics.features, width, FLOAT64, "contributions", 2 * width)

    def alarm_map(self, n_blamed: int) -> RowMap:
        """Both statistics, the alarm, and the columns most to blame for it or -1."""
        alarms = partial(self._alarms, n_blamed)
        return replace(self.statistics, function=alarms, width=3 + n_blamed, repeats=2)

    def _alarms(self, n_blamed: int, X: Matrix, backend: Backend) -> Array:
        values = self.statistics.function(X, backend)
        alarms = values[:, self.column] > self.threshold
        blamed = np.full((len(values), n_blamed), -1)
        if alarms.any():
            contributions = self(X[np.flatnonzero(alarms)], backend)
            blamed[alarms] = np.argsort(-contributions, axis=1, kind="stable")[:, :n_blamed]
        return np.column_stack([values, alarms, blamed])

    def _swapped(self, hosts: Array, donors: Array, mix: Array, backend: Backend) -> Array:
        """The change in each host's statistic as it takes each column from its donor."""
        n_rows, width = hosts.shape
        changed = np.empty(n_rows * width)
        for piece in spans(len(changed), max(1, costs.BATCH_VALUES // width)):
            rows, columns = np.divmod(np.arange(piece.start, piece.stop), width)
            mixed = hosts[rows]
            mixed[np.arange(len(rows)), columns] = donors[rows, columns]
            changed[piece] = self.statistics.function(mixed, backend) @ mix
        before = self.statistics.function(hosts, backend) @ mix
        return changed.reshape(n_rows, width) - before[:, None]

    def _mix(self, backend: Backend) -> Array:
        """The weight of each statistic in what is attributed."""
        mix = np.eye(2)[self.column]
        if self.column and self.statistics.features.kernel.base.is_radial:
            # T² falls again as a row leaves the data, where the reconstruction error takes over.
            usual = self.statistics.function(self.normal_rows, backend)[:, 0].max()
            mix[0] = self.threshold / (usual or np.inf)
        return mix

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        scaling, mix, parts = self.statistics.features.kernel.scaling, self._mix(backend), []
        normal = self.normal_rows
        mean, deviation = normal.mean(axis=0), np.std(normal - normal[0], axis=0)
        low = np.minimum(normal.min(axis=0), mean - _NORMAL_DEVIATIONS * deviation)
        high = np.maximum(normal.max(axis=0), mean + _NORMAL_DEVIATIONS * deviation)
        unit = (deviation.max() or 1) if scaling.scale is None else scaling.scale
        low, high = low - unit * (deviation == 0), high + unit * (deviation == 0)
        deviation = np.where(deviation > 0, deviation, unit)
        for piece in spans(X.shape[0], 256):
            rows = dense(X[piece]).astype(float)
            inside = rows.clip(low, high)
            # Manhattan distance, so that one wild column does not choose the neighbour.
            distances = cdist(dense(scaling(inside)), dense(scaling(normal)), "cityblock")
            nearest = normal[distances.argmin(axis=1)]
            planted = self._swapped(nearest, inside, mix, backend)
            repaired = self._swapped(inside, nearest, mix, backend)
            beyond = ((rows - inside) / deviation) ** 2
            parts.append((planted - repaired) / 2 + self.threshold * beyond)
        return np.concatenate(parts)
