"""The centred Gram matrix as an operator, evaluated from its upper tiles."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas
from scipy.sparse.linalg import LinearOperator

from ..backends.base import Backend
from ..backends.choice import OnDevice, fits_on_device, to_device
from ..data.arrays import Array, Matrix, stack
from ..parallel import costs
from ..parallel.jobs import Job, job
from ..parallel.passes import Passes
from ..parallel.spans import even_spans, extent, round_up, spans
from .features import KernelFeatures
from .matrix import KernelMatrix
from .scaled_kernel import ScaledKernel


class _Block(NamedTuple):
    """A task's part of the upper triangle."""

    rows: slice
    columns: slice

    @property
    def on_diagonal(self) -> bool:
        return self.rows == self.columns


def _upper_triangle(rows: list[slice], columns: list[slice]) -> list[_Block]:
    """Its blocks, quarter by quarter, so that neighbours share strips and their sum is small."""
    if not (rows and columns) or columns[-1].start < rows[0].start:
        return []
    if len(rows) == len(columns) == 1:
        return [_Block(rows[0], columns[0])]
    halves = ((each[: len(each) // 2], each[len(each) // 2 :]) for each in (rows, columns))
    return [block for quarter in itertools.product(*halves) for block in _upper_triangle(*quarter)]


def _add_strips(*parts: Sequence[Any]) -> list[Any]:
    """Add sums that each list the starts of some strips, and then those strips."""
    strips: dict[int, Array] = {}
    for starts, *values in parts:
        for start, strip in zip(starts, values, strict=True):
            strips[start] = strips[start] + strip if start in strips else strip
    return [list(strips), *strips.values()]


def _unwrapped(rows: Any) -> Matrix:
    return rows.tensor if isinstance(rows, OnDevice) else rows


def _store_tiles(
    kernel: ScaledKernel, backend: Backend, X: Matrix, Y: Matrix, symmetric: bool, fraction: float
) -> list[Any]:
    """The first `fraction` of a block's tiles, in one allocation."""
    tiles = kernel.tiles(backend)
    places = tiles.places(X.shape[0], Y.shape[0], symmetric)
    ends = np.cumsum([0, *(extent(i) * extent(j) for i, j in places)]).tolist()
    places = places[: np.searchsorted(ends, fraction * ends[-1], side="right") - 1]
    store = backend.empty(ends[len(places)], kernel.dtype)
    kept = []
    for n, tile in enumerate(tiles.at(X, Y, places)):
        kept.append(store[ends[n] : ends[n + 1]].reshape(tile.shape))
        kept[-1][...] = tile
    return kept


def _block_product(
    kernel: ScaledKernel,
    backend: Backend,
    X: Matrix,
    Y: Matrix,
    symmetric: bool,
    kept: list[Any],
    U: Array,
    V: Array,
    means: Array,
    starts: tuple[int, int],
) -> list[Any]:
    """K[rows, columns] @ V and its mirror image K[columns, rows] @ U, of centred U and V.

    Where there is one more mean than vectors, a column of minus that mean is added.
    """

    def centred(vectors: Array) -> Any:
        out = backend.zeros((len(vectors), len(means)))
        out[:, : vectors.shape[1]] = backend.array(vectors)
        out -= backend.array(means)
        return out

    X = _unwrapped(X)
    Y = _unwrapped(Y)
    right = centred(V)
    left = right if symmetric else centred(U)
    direct, mirrored = kernel.tiles(backend).products(X, Y, right, left, symmetric, kept)
    if symmetric and mirrored is not None:
        direct += mirrored
    parts = [direct] if symmetric else [direct, mirrored]
    return [starts[: len(parts)], *map(backend.host, parts)]


def _block_values(kernel: ScaledKernel, backend: Backend, X: Matrix, Y: Matrix) -> Array:
    return kernel.matrix(_unwrapped(X), _unwrapped(Y), backend)


class CentredGram(LinearOperator):
    """H K H, with H the centring matrix, as a scipy `LinearOperator` that never holds K.

    Each product is one pass over the kernel, whatever its number of columns. Where rows have
    `weights`, H centres on their mean, and rows and columns are multiplied by their roots.

    Parameters
    ----------
    n_passes : int
        About so many products will be asked for.
    n_vectors : int
        Tasks are sized for products with so many columns.
    kept_bytes : float
        Each process keeps up to so many bytes of tiles from pass to pass.
    keeps_whole : bool
        Whether the driver keeps K as one array instead.
    """

    def __init__(
        self,
        matrix: KernelMatrix,
        n_passes: int = 1,
        n_vectors: int = costs.USUAL_WIDTH,
        kept_bytes: float = 0,
        keeps_whole: bool = False,
    ) -> None:
        size = matrix.size
        super().__init__(np.float64, (size, size))
        self._matrix = matrix
        self._runner = matrix.runner
        self._kernel = matrix.kernel
        self._backend = matrix.backend(n_passes * size**2 / 2)
        self._width = n_vectors
        self._keeps_whole = keeps_whole
        self.features = KernelFeatures(matrix.kernel, matrix.rows.gather(matrix.runner))
        self.weights = matrix.rows.relative_weights(matrix.runner) if matrix.rows.weights else None
        self._row_means: Array | None = None
        self._kept: list[Any] | None = None
        tile_bytes = size * (size + min(self._backend.edge, size)) / 2 * self._kernel.dtype.itemsize
        # Workers do not get equal numbers of tasks, so each is filled halfway on average.
        room = kept_bytes * max(1, self._runner.n_processes / 2)
        self._kept_fraction = min(1.0, room / tile_bytes)

    @property
    def row_means(self) -> Array:
        """The row means of the uncentred K. They ride along with the first product."""
        if self._row_means is None:
            self.matmat(np.empty((self.shape[0], 0)))
        assert self._row_means is not None
        return self._row_means

    def _points(self, strips: list[slice]) -> dict[int, Any]:
        """Stand-ins for each strip's rows, by its start."""
        runner = self._runner
        points = [runner.broadcast(self.features.points[strip]) for strip in strips]
        if fits_on_device(self._matrix.rows, runner, copies=2):
            jobs = [job(to_device, each, self._backend) for each in points]
            points = runner.keep(jobs, "storing the rows")
        return {strip.start: each for strip, each in zip(strips, points, strict=True)}

    @cached_property
    def _tasks(self) -> tuple[list[_Block], dict[int, Any], float]:
        """The blocks, the rows of their strips, and the time of one block."""
        size = self.shape[0]
        runner = self._runner
        backend = self._backend
        row_bytes = 2 * self._matrix.rows.row_bytes + costs.vector_bytes(5, self._width)
        room = runner.budget.per_task / 2
        if runner.speed_up > 1:
            # One GPU runs one task at a time, and each block's result crosses to the host.
            runner = runner.with_one_thread()
            room = min(room, backend.room)
        value_ns = (self._matrix.value_ns + costs.product_ns(1, 2, self._width)) / runner.speed_up
        by_time = np.sqrt(runner.task_nanoseconds(value_ns * size**2 / 2) / value_ns)
        longest = int(np.ceil(max(room / row_bytes, backend.edge)))
        side = min(int(np.ceil(max(by_time, backend.edge))), longest)
        (side,) = runner.passes.pin("strip", [side], lambda earlier: earlier <= 2 * longest)
        strips = even_spans(size, int(side), costs.TILE_MULTIPLE)
        return _upper_triangle(strips, strips), self._points(strips), value_ns * side**2

    def upper_blocks(self) -> Iterator[tuple[slice, slice, Array]]:
        """Yield (rows, columns, values) over the upper triangle of the uncentred K."""
        # Blocks on the diagonal are computed whole, so a small matrix is cut finer.
        quarter = round_up(self.shape[0] // 4, costs.TILE_MULTIPLE)
        side = min(self._backend.edge, max(costs.TILE_EDGE // 3, quarter))
        strips = spans(self.shape[0], side)
        blocks = _upper_triangle(strips, strips)
        points = self._points(strips)
        common = self._runner.broadcast(self._kernel), self._backend
        jobs = [job(_block_values, *common, points[i.start], points[j.start]) for i, j in blocks]
        results = self._runner.stream(jobs, "Gram matrix", costs.square_bytes(side, 1))
        return ((*block, values) for block, values in zip(blocks, results, strict=True))

    @cached_property
    def _whole(self) -> Array:
        """K's upper triangle, which BLAS reads as the lower one of a Fortran array."""
        upper = np.empty(self.shape)
        for rows, columns, values in self.upper_blocks():
            upper[rows, columns] = values
        return upper.T

    def _whole_product(self, vectors: Array, means: Array) -> tuple[Array]:
        vectors = np.pad(vectors, [(0, 0), (0, len(means) - vectors.shape[1])]) - means
        if len(means) == 1:
            return (blas.dsymv(1.0, self._whole, vectors[:, 0], lower=True)[:, None],)
        return (blas.dsymm(1.0, self._whole, vectors, lower=True),)

    def _product_jobs(self, vectors: Array, means: Array) -> list[Job]:
        runner = self._runner
        blocks, points, _ = self._tasks
        kernel = runner.broadcast(self._kernel)
        common = [
            (kernel, self._backend, points[b.rows.start], points[b.columns.start], b.on_diagonal)
            for b in blocks
        ]
        if self._kept is None and self._kept_fraction > 0:
            jobs = [job(_store_tiles, *args, self._kept_fraction) for args in common]
            self._kept = runner.keep(jobs, "storing kernel tiles")
        strips = {b.rows.start: runner.broadcast(vectors[b.rows]) for b in blocks if b.on_diagonal}
        places = ((b.rows.start, b.columns.start) for b in blocks)
        return [
            job(_block_product, *args, kept, strips[i], strips[j], means, (i, j))
            for args, (i, j), kept in zip(
                common, places, self._kept or [[]] * len(blocks), strict=True
            )
        ]

    def _tiled_product(
        self, vectors: Array, means: Array, passes: Passes, label: str, key: object = None
    ) -> Array:
        runner = self._runner
        blocks, _, block_ns = self._tasks

        def from_block(first: int) -> Iterator[tuple[int, float, Any]]:
            jobs = self._product_jobs(vectors, means)[first:]
            size = runner.between_saves(len(jobs), block_ns, most_rounds=np.inf)
            if runner.client is None:  # where the driver's one sum takes less memory than a tree
                strips = costs.vector_bytes(2 * extent(blocks[0].rows), len(means))
                size = min(size, runner.held_at_once(strips))
            for n_done, total in runner.sums(jobs, label, _add_strips, size):
                yield first + n_done, (first + n_done) / len(blocks), total

        inputs = self._kernel.dtype.name, key, len(means), len(blocks), blocks[0].rows.stop
        starts, *strips = passes.total(label, inputs, from_block, _add_strips)
        return stack([strips[number] for number in np.argsort(starts)])

    def uncentred_product(self, vectors: Array) -> Array:
        """K @ vectors."""
        means = np.zeros(vectors.shape[1])
        return self._kernel.checked(self._tiled_product(vectors, means, Passes(), ""))

    def _matmat(self, given: Array) -> Array:
        vectors = given
        size, width = given.shape
        weights = np.full(size, 1 / size)  # BLAS takes column means far faster than `mean` does
        means = np.append(weights @ vectors, [-1.0] if self._row_means is None else [])
        if self.weights is not None:
            weights = self.weights / size
            roots = np.sqrt(self.weights)[:, None]
            vectors = roots * vectors - np.outer(weights, roots.T @ vectors)
            vectors = np.column_stack([vectors, self.weights])[:, : len(means)]
            means = 0 * means
        passes = self._runner.passes
        label = f"kernel pass {passes.count + 1}"
        if self._keeps_whole:
            inputs = self._kernel.dtype.name, given, len(means)
            (product,) = passes.run(label, inputs, lambda: self._whole_product(vectors, means))
        else:
            product = self._tiled_product(vectors, means, passes, label, given)
        with np.errstate(invalid="ignore", over="ignore"):
            means = self._kernel.checked(weights @ product)
        if self._row_means is None:
            self._row_means = product[:, -1] / size
        product -= means
        return product[:, :width] if self.weights is None else roots * product[:, :width]

    def _adjoint(self) -> "CentredGram":
        return self
