"""Maps from rows to features: kernel values at given points, or random sines and cosines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Matrix, spans
from ..kernels.base import inner_products
from ..kernels.choice import loops_for
from ..kernels.loops import Loops
from .rows import Rows
from .runner import Runner
from .space import Space


class Tiling(NamedTuple):
    """How a task evaluates features: with which loops, in tiles of which side."""

    loops: Loops
    edge: int

    @classmethod
    def choose(cls, runner: Runner, n_values: float, row_bytes: float) -> "Tiling":
        return cls(loops_for(n_values), runner.budget.tile_edge(row_bytes))


@dataclass(frozen=True)
class Features:
    space: Space

    @property
    def rank(self) -> int:
        raise NotImplementedError

    def _filler(self, columns: slice, loops: Loops) -> Callable[[Any, Array], None]:
        """A function that writes these features of prepared rows into a tile."""
        raise NotImplementedError

    def _prepare(self, X: Matrix) -> Any:
        raise NotImplementedError

    def _column_spans(self, edge: int) -> list[slice]:
        return [slice(0, self.rank)]

    def nanoseconds(self, rows: Rows, n_vectors: float) -> float:
        """The rough cost, for one row, of its features and their product with some vectors."""
        return self.rank * (self.space.kernel._cost(rows.row_values) + n_vectors / 20)

    def tiles(
        self, X: Matrix, tiling: Tiling, *, height: int | None = None
    ) -> Iterator[tuple[slice, slice, Array]]:
        """Yield (rows, columns, values). Every tile reuses one buffer.

        With `height`, each tile has that many rows and all the features.
        """
        columns = self._column_spans(tiling.edge) if height is None else [slice(0, self.rank)]
        height = height or self.panel_height(tiling, columns[0].stop)
        buffer = np.empty(min(height, X.shape[0]) * columns[0].stop, self.space.dtype)
        # Several column spans are prepared at once, so that rows are seldom prepared twice.
        for group in spans(len(columns), 2):
            fillers = [(span, self._filler(span, tiling.loops)) for span in columns[group]]
            for rows in spans(X.shape[0], height):
                prepared, n_rows = self._prepare(X[rows]), rows.stop - rows.start
                for span, fill in fillers:
                    tile = buffer[: n_rows * (span.stop - span.start)].reshape(n_rows, -1)
                    fill(prepared, tile)
                    yield rows, span, tile

    def panel_height(self, tiling: Tiling, width: int | None = None) -> int:
        """Rows in a cache-sized tile that has `width` features, by default all of them."""
        fitting = tiling.edge**2 // (width or self.rank) // 6 * 6
        return min(2 * tiling.edge, max(tiling.edge // 3, fitting))

    def times(self, X: Matrix, weights: Array, tiling: Tiling) -> Array:
        """features(X) @ weights, summed in float64."""
        padded = pad_columns(weights, self.space, tiling.loops)
        total = np.zeros((X.shape[0], padded.shape[1]))
        for rows, columns, tile in self.tiles(X, tiling):
            tiling.loops.add_product(tile, padded[columns], total[rows])
        return self.space.checked(total[:, : weights.shape[1]])


def pad_columns(vectors: Array, space: Space, loops: Loops) -> Array:
    """The vectors in working precision, with zero columns added up to a fast width."""
    width = loops.padded_width(vectors.shape[1], space.dtype.itemsize)
    padded = np.zeros((len(vectors), width), space.dtype)
    padded[:, : vectors.shape[1]] = vectors
    return padded


@dataclass(frozen=True)
class KernelFeatures(Features):
    """x ↦ k(x, points)."""

    points: Matrix

    @property
    def rank(self) -> int:
        return self.points.shape[0]

    def _column_spans(self, edge: int) -> list[slice]:
        return spans(self.rank, self.rank if self.rank <= 3 * edge else edge)

    def _prepare(self, X: Matrix) -> Any:
        return self.space.left(X)

    def _filler(self, columns: slice, loops: Loops) -> Callable[[Any, Array], None]:
        right = self.space.right(self.points[columns])
        return lambda left, out: self.space.kernel._tile(left, right, out, loops)


@dataclass(frozen=True)
class FourierFeatures(Features):
    """x ↦ [cos(x Ω), sin(x Ω)]. Divided by √(columns of Ω), their inner products estimate k."""

    frequencies: Array

    @property
    def rank(self) -> int:
        return 2 * self.frequencies.shape[1]

    def _prepare(self, X: Matrix) -> Matrix:
        return self.space.scaled(X).astype(self.space.dtype, copy=False)

    def _filler(self, columns: slice, loops: Loops) -> Callable[[Any, Array], None]:
        per_turn = np.ascontiguousarray(self.frequencies / (2 * np.pi), self.space.dtype)
        buffer = np.empty((0, per_turn.shape[1]), self.space.dtype)

        def fill(X: Matrix, out: Array) -> None:
            nonlocal buffer
            if len(buffer) < len(out):
                buffer = np.empty((len(out), per_turn.shape[1]), out.dtype)
            inner_products(X, per_turn, buffer[: len(out)], loops)
            loops.cos_sin(buffer[: len(out)], out)

        return fill
