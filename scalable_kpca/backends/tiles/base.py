"""The loop over the tiles of a block, and their products with vectors."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...data.arrays import DType, Matrix
from ...data.scaling import Scaling
from ...parallel import costs
from ...parallel.spans import even_spans, extent, spans
from ..base import Backend

# The place of a tile is its rows and its columns.
Place = tuple[slice, slice]


def _distinct(strips: Iterable[slice]) -> list[tuple[int, int]]:
    """The ends of these strips, in order and without repeats."""
    return list(dict.fromkeys((strip.start, strip.stop) for strip in strips))


class Tiles:
    """Makes tiles by calling the kernel. The subclasses do it faster for a known pairing.

    Each side is prepared once, by `left` or `right`, for many calls of `fill`.
    """

    def __init__(self, kernel: Any, scaling: Scaling, dtype: DType, backend: Backend) -> None:
        self.kernel = kernel
        self.scaling = scaling
        self.dtype = dtype
        self.backend = backend

    def left(self, X: Matrix) -> Any:
        self.backend.check_python(self.kernel)
        if self.kernel.takes_raw_rows:
            return self.scaling.raw(X)
        return self.backend.array(self.kernel.view_of(self.scaling(X)))

    def right(self, Y: Matrix) -> Any:
        return self.left(Y)

    def fill(self, left: Any, right: Any, out: Any) -> None:
        out[...] = self.kernel.without_view()(left, right)

    def places(self, n_rows: int, n_columns: int, symmetric: bool) -> list[Place]:
        """Where the tiles of a block lie: if it is symmetric, those of its upper triangle."""
        edge = self.backend.edge
        if symmetric:
            strips = spans(n_rows, edge)
            return [(i, j) for i in strips for j in strips if j.start >= i.start]
        columns = even_spans(n_columns, edge, costs.TILE_MULTIPLE)
        rows = spans(n_rows, self.backend.panel_height(extent(columns[0])))
        return [(i, j) for i in rows for j in columns]

    def at(self, X: Matrix, Y: Matrix, places: Sequence[Place]) -> Iterator[Any]:
        """Yield the tiles of k(X, Y) at these places, all in one reused buffer."""
        size = max((extent(i) * extent(j) for i, j in places), default=0)
        buffer = self.backend.empty(size, self.dtype)
        row_strips = _distinct(rows for rows, _ in places)
        column_strips = _distinct(columns for _, columns in places)
        rights = {start: self.right(Y[start:stop]) for start, stop in column_strips}
        lefts: Iterator[Any] = (self.left(X[start:stop]) for start, stop in row_strips)
        if self.backend.runs_ahead:
            # Preparing a side reads its norms, so on a device it is done before any tile is queued.
            lefts = iter(list(lefts))

        left = None
        left_start = None
        for rows, columns in places:
            if rows.start != left_start:
                left = next(lefts)
                left_start = rows.start
            tile = buffer[: extent(rows) * extent(columns)].reshape(extent(rows), -1)
            self.fill(left, rights[columns.start], tile)
            yield tile

    def products(
        self,
        X: Matrix,
        Y: Matrix,
        V: Any,
        U: Any,
        symmetric: bool = False,
        kept: Sequence[Any] = (),
    ) -> tuple[Any, Any]:
        """K V and Kᵀ U for K = k(X, Y), summed in float64, where either factor may be None.

        With `symmetric`, X is Y and U is V, and the two results add up to K V.
        `kept` holds the first tiles, if they were stored.
        """
        if not kept:
            n_columns = int(self.kernel.view_width(X.shape[1]))
            n_vectors = U.shape[1] if V is None else V.shape[1]
            fused = self.backend.fused(self, n_columns, n_vectors)
            if fused is not None:
                return fused.products(X, Y, V, U, symmetric)
        return self.tiled_products(X, Y, V, U, symmetric, kept)

    def tiled_products(
        self,
        X: Matrix,
        Y: Matrix,
        V: Any,
        U: Any,
        symmetric: bool = False,
        kept: Sequence[Any] = (),
    ) -> tuple[Any, Any]:
        """`products`, from one stored tile after another."""
        backend = self.backend
        direct = None
        if V is not None:
            V = backend.array(V, self.dtype)
            direct = backend.zeros((X.shape[0], V.shape[1]))
        mirrored = None
        if U is not None:
            U = backend.array(U, self.dtype)
            mirrored = backend.zeros((Y.shape[0], U.shape[1]))

        places = self.places(X.shape[0], Y.shape[0], symmetric)
        fresh = self.at(X, Y, places[len(kept) :])
        for n, (rows, columns) in enumerate(places):
            tile = kept[n] if n < len(kept) else next(fresh)
            if direct is not None:
                backend.add_product(tile, V[columns], direct[rows])
            if mirrored is not None and not (symmetric and rows == columns):
                backend.add_product(tile.T, U[rows], mirrored[columns])
        return direct, mirrored
