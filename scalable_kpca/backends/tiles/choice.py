"""The tiles that suit a kernel, with those of lookups, constants, sums and products."""

from typing import Any

import numpy as np
from scipy import sparse

from ...data.arrays import DType, Matrix, dense
from ...data.scaling import Scaling
from ..base import Backend
from .base import Tiles
from .overlaps import BrayCurtisTiles, JaccardTiles, TanimotoTiles
from .profiles import DifferenceTiles, InnerProductTiles, SquaredDistanceTiles


class _LookupTiles(Tiles):
    def left(self, X: Matrix) -> Any:
        return self.backend.array(dense(X) if sparse.issparse(X) else X, self.dtype)

    def right(self, Y: Matrix) -> Any:
        return dense(Y[:, -1]).astype(np.intp)

    def fill(self, left: Any, right: Any, out: Any) -> None:
        out[...] = self.kernel.of_entries(left[:, right])


class _ConstantTiles(Tiles):
    def left(self, X: Matrix) -> None:
        pass

    def fill(self, left: Any, right: Any, out: Any) -> None:
        out[...] = float(self.kernel.value)


class _CombinationTiles(Tiles):
    def __init__(self, kernel: Any, scaling: Scaling, dtype: DType, backend: Backend) -> None:
        super().__init__(kernel, scaling, dtype, backend)
        self.first = make_tiles(kernel.k1, scaling, dtype, backend)
        self.second = make_tiles(kernel.k2, scaling, dtype, backend)

    def left(self, X: Matrix) -> tuple[Any, Any]:
        return self.first.left(X), self.second.left(X)

    def right(self, Y: Matrix) -> tuple[Any, Any]:
        return self.first.right(Y), self.second.right(Y)

    def fill(self, left: Any, right: Any, out: Any) -> None:
        second_tile = self.backend.empty(tuple(out.shape), self.dtype)
        self.first.fill(left[0], right[0], out)
        self.second.fill(left[1], right[1], second_tile)
        type(self.kernel).combine(out, second_tile)


_BY_PAIRING: dict[str | None, type[Tiles]] = {
    None: Tiles,
    "lookup": _LookupTiles,
    "constant": _ConstantTiles,
    "combination": _CombinationTiles,
    "tanimoto": TanimotoTiles,
    "jaccard": JaccardTiles,
    "braycurtis": BrayCurtisTiles,
    "dot": InnerProductTiles,
    "cosine": InnerProductTiles,
    "sqeuclidean": SquaredDistanceTiles,
    "cityblock": DifferenceTiles,
    "chi2": DifferenceTiles,
}


def make_tiles(kernel: Any, scaling: Scaling, dtype: DType, backend: Backend) -> Tiles:
    kind = _BY_PAIRING[kernel.pairing]
    if kind is SquaredDistanceTiles and kernel.has_cusp():
        kind = DifferenceTiles
    return kind(kernel, scaling, dtype, backend)
