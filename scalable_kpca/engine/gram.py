"""The centred Gram matrix as an operator, evaluated from its upper tiles."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas
from scipy.sparse.linalg import LinearOperator

from ..arrays import Array, Matrix, round_up, spans
from .checkpoint import Passes
from .features import KernelFeatures, Tiling, pad_columns
from .jobs import job
from .runner import Runner
from .space import Space

SMALL_ROWS = 1500


class _Block(NamedTuple):
    """A task's part of the upper triangle."""

    rows: slice
    columns: slice

    @property
    def on_diagonal(self) -> bool:
        return self.rows == self.columns

    def tile_spans(self, edge: int) -> list[tuple[slice, slice]]:
        rows, columns = (spans(side.stop - side.start, edge) for side in self)
        return [(i, j) for i in rows for j in columns if not self.on_diagonal or j.start >= i.start]


def _shape(rows: slice, columns: slice) -> tuple[int, int]:
    return rows.stop - rows.start, columns.stop - columns.start


def _evaluate(
    space: Space, X: Matrix, Y: Matrix, where: list[tuple[slice, slice]], tiling: Tiling
) -> Iterator[Array]:
    """Yield the tiles at `where`, all in one reused buffer."""
    buffer = np.empty(tiling.edge**2, space.dtype)
    rights: dict[int, Any] = {}
    current = left = None
    for rows, columns in where:
        if rows != current:
            current, left = rows, space.left(X[rows])
        if columns.start not in rights:
            rights[columns.start] = space.right(Y[columns])
        height, width = _shape(rows, columns)
        tile = buffer[: height * width].reshape(height, width)
        space.kernel._tile(left, rights[columns.start], tile, tiling.loops)
        yield tile


def _store_tiles(
    space: Space, X: Matrix, Y: Matrix, block: _Block, tiling: Tiling, share: float
) -> list[Array]:
    """The first `share` of a block's tiles, in one allocation."""
    where = block.tile_spans(tiling.edge)
    ends = np.cumsum([0, *(np.prod(_shape(*place)) for place in where)])
    where = where[: np.searchsorted(ends, share * ends[-1], side="right") - 1]
    store = np.empty(ends[len(where)], space.dtype)
    kept = []
    for n, tile in enumerate(_evaluate(space, X, Y, where, tiling)):
        kept.append(store[ends[n] : ends[n + 1]].reshape(tile.shape))
        kept[-1][...] = tile
    return kept


def _block_product(
    space: Space,
    X: Matrix,
    Y: Matrix,
    block: _Block,
    tiling: Tiling,
    kept: list[Array],
    U: Array,
    V: Array,
) -> tuple[Array, Array]:
    """K[rows, columns] @ V and its mirror image K[columns, rows] @ U, from the same tiles."""
    where = block.tile_spans(tiling.edge)
    fresh = _evaluate(space, X, Y, where[len(kept) :], tiling)
    direct, mirrored = np.zeros(U.shape), np.zeros(V.shape)
    for n, (rows, columns) in enumerate(where):
        tile = kept[n] if n < len(kept) else next(fresh)
        tiling.loops.add_product(tile, V[columns], direct[rows])
        if not block.on_diagonal or rows != columns:
            tiling.loops.add_product(tile.T, U[rows], mirrored[columns])
    return direct, mirrored


def _block_values(space: Space, X: Matrix, Y: Matrix, tiling: Tiling) -> Array:
    return space.matrix(X, Y, tiling.loops)


class CentredGram(LinearOperator):
    """H K H, with H the centring matrix, as a scipy `LinearOperator` that never holds K.

    Each product is one pass over the kernel, whatever its number of columns.
    """

    def __init__(
        self, features: KernelFeatures, runner: Runner, passes: Passes, tiling: Tiling, cost: float
    ) -> None:
        super().__init__(np.float64, (features.rank, features.rank))
        self.features, self._runner, self._passes = features, runner, passes
        self._tiling, self._cost = tiling, cost
        self._space = features.space
        self._row_means: Array | None = None
        self._kept: list[Any] | None = None
        self._kept_share, self._keeps_whole = 0.0, False
        self._width = 16

    def reserve(self, n_vectors: int) -> None:
        """Size tasks for products with this many columns. Call it before the first."""
        self._width = n_vectors

    def keep_tiles(self, budget: float) -> None:
        """From the next pass on, keep up to `budget` bytes of tiles in each process."""
        size, edge = self.shape[0], self._tiling.edge
        # On so few rows a product takes less time than scheduling a task.
        self._keeps_whole = size <= SMALL_ROWS and 8 * size**2 <= budget
        triangle = size * (size + min(edge, size)) / 2 * self._space.dtype.itemsize
        # Workers do not get equal shares of the tasks, so each is filled halfway on average.
        n_processes = self._runner.n_processes
        self._kept_share = min(1.0, budget * max(1, n_processes / 2) / triangle)

    @property
    def row_means(self) -> Array:
        """The row means of the uncentred K. They ride along with the first product."""
        if self._row_means is None:
            self.matmat(np.empty((self.shape[0], 0)))
        assert self._row_means is not None
        return self._row_means

    def _partition(self, side: int) -> tuple[list[_Block], dict[int, Any]]:
        """Blocks of the upper triangle, largest first, and each strip's shared points."""
        strips = spans(self.shape[0], side)
        points = {s.start: self._runner.share(self.features.points[s]) for s in strips}
        blocks = [_Block(i, j) for i in strips for j in strips if j.start >= i.start]
        return sorted(blocks, key=lambda b: np.prod(_shape(*b)) / (b.on_diagonal + 1))[::-1], points

    @cached_property
    def _tasks(self) -> tuple[list[_Block], dict[int, Any]]:
        size, runner, points = self.shape[0], self._runner, self.features.points
        cost = self._cost + self._width / 10
        by_time = np.sqrt(runner.task_nanoseconds(cost * size**2 / 2) / cost)
        row_bytes = 16 * points.size / size + 40 * self._width
        side = max(min(by_time, runner.budget.per_task / 2 / row_bytes), self._tiling.edge)
        return self._partition(round_up(int(np.ceil(size / np.ceil(size / side))), 48))

    def upper_blocks(self) -> Iterator[tuple[slice, slice, Array]]:
        """Yield (rows, columns, values) over the upper triangle of the uncentred K."""
        # Blocks on the diagonal are computed whole, so a small matrix is cut finer.
        side = min(self._tiling.edge, max(192, round_up(self.shape[0] // 4, 48)))
        blocks, points = self._partition(side)
        space = self._runner.share(self._space)
        jobs = [
            job(_block_values, space, points[i.start], points[j.start], self._tiling)
            for i, j in blocks
        ]
        results = self._runner.stream(jobs, "Gram matrix", 8 * side**2)
        return ((*block, values) for block, values in zip(blocks, results, strict=True))

    @cached_property
    def _whole(self) -> Array:
        """K's upper triangle, which BLAS reads as the lower one of a Fortran array."""
        upper = np.empty(self.shape)
        for rows, columns, values in self.upper_blocks():
            upper[rows, columns] = values
        return upper.T

    def _uncentred_product(self, vectors: Array) -> tuple[Array]:
        if self._keeps_whole:
            if vectors.shape[1] == 1:
                return (blas.dsymv(1.0, self._whole, vectors[:, 0], lower=True)[:, None],)
            return (blas.dsymm(1.0, self._whole, vectors, lower=True),)
        runner, label = self._runner, f"kernel pass {self._passes.count}"
        blocks, points = self._tasks
        space = runner.share(self._space)
        common = [
            (space, points[block.rows.start], points[block.columns.start], block, self._tiling)
            for block in blocks
        ]
        if self._kept is None and self._kept_share > 0:
            jobs = [job(_store_tiles, *args, self._kept_share) for args in common]
            self._kept = runner.keep(jobs, "storing kernel tiles")
        padded = pad_columns(vectors, self._space, self._tiling.loops)
        strips = {b.rows.start: runner.share(padded[b.rows]) for b in blocks if b.on_diagonal}
        jobs = [
            job(_block_product, *args, kept, strips[block.rows.start], strips[block.columns.start])
            for args, block, kept in zip(
                common, blocks, self._kept or [[]] * len(blocks), strict=True
            )
        ]
        result_bytes = 16 * max(_shape(*blocks[0])) * padded.shape[1]
        total = np.zeros(vectors.shape)
        for block, parts in zip(blocks, runner.stream(jobs, label, result_bytes), strict=True):
            for side, part in zip(block, parts, strict=True):
                total[side] += part[:, : vectors.shape[1]]
        return (self._space.checked(total),)

    def _matmat(self, vectors: Array) -> Array:
        size, width = vectors.shape
        vectors = vectors - vectors.mean(axis=0)
        if self._row_means is None:
            vectors = np.column_stack([vectors, np.ones(size)])
        (product,) = self._passes.run(("gram", vectors), lambda: self._uncentred_product(vectors))
        if self._row_means is None:
            self._row_means = product[:, -1] / size
        return product[:, :width] - product[:, :width].mean(axis=0)

    def _adjoint(self) -> "CentredGram":
        return self
