"""Which columns make a row abnormal."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, dense
from ..operators.mapping import RowMap
from ..parallel import costs
from ..parallel.spans import spans


@dataclass(frozen=True)
class Attribution:
    """Swaps one column at a time between a row and the nearest normal row.

    A column's contribution is the mean of two effects: repairing it in the row, and planting it
    in the normal row. The first alone fails when several faults saturate the kernel. It uses only
    the statistic's values, so it serves every kernel and solver.
    """

    statistics: RowMap
    column: int  # of the statistic that is watched
    threshold: float
    normal_rows: Array

    def row_map(self) -> RowMap:
        width = self.normal_rows.shape[1]
        return RowMap(self, self.statistics.features, width, FLOAT64, "contributions", 2 * width)

    def alarm_map(self) -> RowMap:
        """Four columns: both statistics, the alarm, and the column to blame for it or -1."""
        return replace(self.statistics, function=self._alarms, width=4, repeats=2)

    def _alarms(self, X: Matrix, backend: Backend) -> Array:
        values = self.statistics.function(X, backend)
        alarms, blamed = values[:, self.column] > self.threshold, np.full(len(values), -1)
        if alarms.any():
            blamed[alarms] = self(X[np.flatnonzero(alarms)], backend).argmax(axis=1)
        return np.column_stack([values, alarms, blamed])

    def _swapped(self, hosts: Array, donors: Array, backend: Backend) -> Array:
        """The change in each host's statistic as it takes each column from its donor."""
        n_rows, width = hosts.shape
        changed = np.empty(n_rows * width)
        for piece in spans(len(changed), max(1, costs.BATCH_VALUES // width)):
            rows, columns = np.divmod(np.arange(piece.start, piece.stop), width)
            mixed = hosts[rows]
            mixed[np.arange(len(rows)), columns] = donors[rows, columns]
            changed[piece] = self.statistics.function(mixed, backend)[:, self.column]
        before = self.statistics.function(hosts, backend)[:, self.column]
        return changed.reshape(n_rows, width) - before[:, None]

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        kernel, parts = self.statistics.features.kernel, []
        normal = dense(kernel.scaling(self.normal_rows))
        for piece in spans(X.shape[0], 256):
            rows = dense(X[piece]).astype(float)
            # Manhattan distance, so that one wild column does not choose the neighbour.
            distances = cdist(dense(kernel.scaling(rows)), normal, "cityblock")
            nearest = self.normal_rows[distances.argmin(axis=1)]
            parts.append(
                self._swapped(nearest, rows, backend) - self._swapped(rows, nearest, backend)
            )
        return np.concatenate(parts) / 2
