"""Tiles of the kernels that ask how much two rows share: Tanimoto, Jaccard and Bray-Curtis."""

from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import FLOAT64, TINY, Matrix, squared_norms
from .base import Tiles


class _TanimotoSide(NamedTuple):
    factor: Any
    squared_norms: Any


class TanimotoTiles(Tiles):
    def points(self, X: Matrix) -> Any:
        return self.kernel.view_of(self.backend.scaled(X, self.scaling))

    def _side(self, X: Matrix, right: bool) -> _TanimotoSide:
        X = self.points(X)
        backend = self.backend
        dtype = self.dtype
        factor = backend.right_factor(X.T, dtype) if right else backend.array(X, dtype)
        return _TanimotoSide(factor, backend.array(squared_norms(X), dtype))

    def left(self, X: Matrix) -> _TanimotoSide:
        return self._side(X, right=False)

    def right(self, Y: Matrix) -> _TanimotoSide:
        return self._side(Y, right=True)

    def fill(self, left: _TanimotoSide, right: _TanimotoSide, out: Any) -> None:
        self.backend.product(left.factor, right.factor, out)
        self.backend.tanimoto(out, left.squared_norms, right.squared_norms)


class JaccardTiles(TanimotoTiles):
    """The distance is 1 less the Tanimoto kernel of the presences."""

    def points(self, X: Matrix) -> Any:
        return self.backend.array(super().points(X) != 0)

    def fill(self, left: Any, right: Any, out: Any) -> None:
        super().fill(left, right, out)
        out -= 1
        out *= out
        out *= -0.5


class _BrayCurtisSide(NamedTuple):
    amounts: Any
    totals: Any
    # Only a model of an earlier release takes negative values.
    has_negatives: bool


class BrayCurtisTiles(Tiles):
    """The distance is ‖x - y‖₁ / ‖x + y‖₁, and for counts the latter is the sum of their totals."""

    def _side(self, X: Matrix, right: bool) -> _BrayCurtisSide:
        X = self.kernel.view_of(self.scaling(X))
        self.kernel.check_amounts(X)
        # No total is zero, so that two empty rows are 0 apart.
        totals = np.maximum(X @ np.ones(X.shape[1]), TINY)
        amounts = self.backend.array(X.T if right else X)
        return _BrayCurtisSide(amounts, self.backend.array(totals), has_negatives=X.min() < 0)

    def left(self, X: Matrix) -> _BrayCurtisSide:
        return self._side(X, right=False)

    def right(self, Y: Matrix) -> _BrayCurtisSide:
        return self._side(Y, right=True)

    def _manhattan(self, X: Any, Yt: Any, shape: tuple[int, ...]) -> Any:
        distances = self.backend.empty(shape, FLOAT64)
        self.backend.distances(X, Yt, "cityblock", distances)
        return distances

    def fill(self, left: _BrayCurtisSide, right: _BrayCurtisSide, out: Any) -> None:
        shape = tuple(out.shape)
        distances = self._manhattan(left.amounts, right.amounts, shape)
        if left.has_negatives or right.has_negatives:
            distances /= self._manhattan(left.amounts, -right.amounts, shape) + TINY
        else:
            distances /= left.totals[:, None] + right.totals
        distances *= distances
        out[...] = -0.5 * distances
