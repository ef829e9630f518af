"""How near rows are to landmarks, from one matrix product."""

from collections.abc import Iterator

import numpy as np

from ...backends.base import Backend
from ...data.arrays import Array, Matrix, dense, squared_norms
from ...parallel import costs
from ...parallel.spans import spans
from ..scaled_kernel import ScaledKernel

# Two landmarks are equally near if they differ by less than this share of a usual squared distance.
_TIE = 1e-9


class Closeness:
    """x·l - ‖l‖²/2 for rows x and landmarks l, as the kernel sees them.

    It is -‖x - l‖²/2, apart from a term that is the same for all the landmarks of a row.
    """

    def __init__(self, kernel: ScaledKernel, landmarks: Matrix) -> None:
        self.kernel = kernel
        self.origin = None
        self.points = self.seen(landmarks)
        if not kernel.scaling.is_sparse:
            # A far row drags the mean away, and would take the digits of all other distances.
            self.origin = np.median(self.points, axis=0)
            self.points = self.points - self.origin
        self.halves = kernel.checked(squared_norms(self.points) / 2)
        self.right = Backend().array(self.points.T)

    def seen(self, X: Matrix) -> Matrix:
        X = self.kernel.base.view_of(self.kernel.scaling(X))
        return X if self.origin is None else X - self.origin

    def panels(self, X: Matrix) -> Iterator[tuple[slice, Array]]:
        """Yield (rows, their closeness to every landmark), a few rows at a time."""
        height = max(costs.WALK_PANEL_ROWS, costs.CACHED_VALUES // len(self.halves))
        for rows in spans(X.shape[0], height):
            panel = dense(self.seen(X[rows]) @ self.right)
            panel -= self.halves
            yield rows, panel

    def nearest(self, X: Matrix) -> Array:
        """Each row's nearest landmark. A tie goes to the first, so that rounding cannot decide."""
        handicaps = np.linspace(0, _TIE * np.median(self.halves), len(self.halves))
        return np.concatenate([(panel - handicaps).argmax(axis=1) for _, panel in self.panels(X)])
