"""The centred Gram matrix as an operator, evaluated from its upper tiles."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..backends.base import Backend
from ..backends.choice import OnDevice, fits_on_device, to_device
from ..data.arrays import Array, Matrix, stack
from ..parallel import costs
from ..parallel.jobs import Job, job
from ..parallel.passes import Passes
from ..parallel.spans import even_spans, extent, spans
from .features import KernelFeatures
from .matrix import KernelMatrix
from .scaled_kernel import ScaledKernel
from .whole import factored_product, filled_in_place, symmetric_product


class _Block(NamedTuple):
    """A task's part of the upper triangle."""

    rows: slice
    columns: slice

    @property
    def on_diagonal(self) -> bool:
        return self.rows == self.columns


def _halves(strips: list[slice]) -> tuple[list[slice], list[slice]]:
    middle = len(strips) // 2
    return strips[:middle], strips[middle:]


def _upper_triangle(rows: list[slice], columns: list[slice]) -> list[_Block]:
    """The blocks on and above the diagonal.

    They come quarter by quarter, so that neighbours share strips and their sum is small.
    """
    if not rows or not columns or columns[-1].start < rows[0].start:
        return []
    if len(rows) == len(columns) == 1:
        return [_Block(rows[0], columns[0])]
    blocks = []
    for some_rows, some_columns in itertools.product(_halves(rows), _halves(columns)):
        blocks += _upper_triangle(some_rows, some_columns)
    return blocks


def _add_strips(*parts: Sequence[Any]) -> list[Any]:
    """Add partial products. Each is a list: the starts of some strips, and then those strips."""
    strips: dict[int, Array] = {}
    for starts, *values in parts:
        for start, strip in zip(starts, values, strict=True):
            if start in strips:
                strips[start] = strips[start] + strip
            else:
                strips[start] = strip
    return [list(strips), *strips.values()]


def _unwrapped(rows: Any) -> Matrix:
    return rows.tensor if isinstance(rows, OnDevice) else rows


def _store_tiles(
    kernel: ScaledKernel, backend: Backend, X: Matrix, Y: Matrix, symmetric: bool, fraction: float
) -> list[Any]:
    """The first `fraction` of a block's tiles, in one allocation."""
    tiles = kernel.tiles(backend)
    places = tiles.places(X.shape[0], Y.shape[0], symmetric)
    sizes = [extent(rows) * extent(columns) for rows, columns in places]
    bounds = np.cumsum([0, *sizes]).tolist()
    n_kept = np.searchsorted(bounds, fraction * bounds[-1], side="right") - 1

    store = backend.empty(bounds[n_kept], kernel.dtype)
    kept = []
    for n, tile in enumerate(tiles.at(X, Y, places[:n_kept])):
        stored = store[bounds[n] : bounds[n + 1]].reshape(tile.shape)
        stored[...] = tile
        kept.append(stored)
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
    if not symmetric:
        return [starts, backend.host(direct), backend.host(mirrored)]
    if mirrored is not None:
        direct += mirrored
    return [starts[:1], backend.host(direct)]


def _block_values(kernel: ScaledKernel, backend: Backend, X: Matrix, Y: Matrix) -> Array:
    return kernel.matrix(_unwrapped(X), _unwrapped(Y), backend)


class CentredGram(LinearOperator):
    """H K H, with H the centring matrix, as a scipy `LinearOperator` that need not hold K.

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
    held_as : {"matrix", "factor"} or None
        The form in which the driver holds all of K instead, if it does.
    """

    def __init__(
        self,
        matrix: KernelMatrix,
        n_passes: int = 1,
        n_vectors: int = costs.USUAL_WIDTH,
        kept_bytes: float = 0,
        held_as: str | None = None,
    ) -> None:
        size = matrix.size
        super().__init__(np.float64, (size, size))
        self._matrix = matrix
        self._runner = matrix.runner
        self._kernel = matrix.kernel
        self._backend = matrix.backend(n_passes * size**2 / 2)
        self._width = n_vectors
        self._held_as = held_as
        self.features = KernelFeatures(matrix.kernel, matrix.rows.gather(matrix.runner))
        self.weights = None
        if matrix.rows.weights:
            self.weights = matrix.rows.relative_weights(matrix.runner)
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
        side = self._backend.edge
        strips = spans(self.shape[0], side)
        blocks = _upper_triangle(strips, strips)
        points = self._points(strips)

        kernel = self._runner.broadcast(self._kernel)
        jobs = [
            job(_block_values, kernel, self._backend, points[rows.start], points[columns.start])
            for rows, columns in blocks
        ]
        results = self._runner.stream(jobs, "Gram matrix", costs.square_bytes(side, 1))
        return (
            (block.rows, block.columns, values)
            for block, values in zip(blocks, results, strict=True)
        )

    def upper_triangle(self) -> Array:
        """The uncentred K as one array, whose entries below the diagonal are arbitrary."""
        if self._runner.client is None and self._runner.device is None:
            return filled_in_place(self._matrix, self.features.points)
        upper = np.empty(self.shape, self._kernel.dtype)
        for rows, columns, values in self.upper_blocks():
            upper[rows, columns] = values
        return upper

    @cached_property
    def _times_held(self) -> Callable[[Array], Array]:
        """The function from V to K V, for a matrix that the driver holds."""
        if self._held_as == "factor":
            return factored_product(self._kernel, self.features.points)
        return partial(symmetric_product, self.upper_triangle())

    def _held_product(self, vectors: Array, means: Array) -> tuple[Array]:
        centred = np.zeros((len(vectors), len(means)), order="F")
        centred[:, : vectors.shape[1]] = vectors
        centred -= means
        return (self._times_held(centred),)

    def _product_jobs(self, vectors: Array, means: Array) -> list[Job]:
        runner = self._runner
        blocks, points, _ = self._tasks
        kernel = runner.broadcast(self._kernel)
        tile_args = []
        for block in blocks:
            X = points[block.rows.start]
            Y = points[block.columns.start]
            tile_args.append((kernel, self._backend, X, Y, block.on_diagonal))

        if self._kept is None and self._kept_fraction > 0:
            storing = [job(_store_tiles, *args, self._kept_fraction) for args in tile_args]
            self._kept = runner.keep(storing, "storing kernel tiles")
        kept_tiles = self._kept or [[] for _ in blocks]

        strips = {
            block.rows.start: runner.broadcast(vectors[block.rows])
            for block in blocks
            if block.on_diagonal
        }
        jobs = []
        for block, args, kept in zip(blocks, tile_args, kept_tiles, strict=True):
            starts = block.rows.start, block.columns.start
            U = strips[block.rows.start]
            V = strips[block.columns.start]
            jobs.append(job(_block_product, *args, kept, U, V, means, starts))
        return jobs

    def _tiled_product(
        self, vectors: Array, means: Array, passes: Passes, label: str, key: object = None
    ) -> Array:
        runner = self._runner
        blocks, _, block_ns = self._tasks

        def from_block(first: int) -> Iterator[tuple[int, float, Any]]:
            jobs = self._product_jobs(vectors, means)[first:]
            size = runner.between_saves(len(jobs), block_ns, most_rounds=np.inf)
            if runner.client is None:
                # Here the driver's one running sum takes less memory than a tree of sums would.
                result_bytes = costs.vector_bytes(2 * extent(blocks[0].rows), len(means))
                size = min(size, runner.held_at_once(result_bytes))
            for n_done, total in runner.sums(jobs, label, _add_strips, size):
                yield first + n_done, (first + n_done) / len(blocks), total

        inputs = self._kernel.dtype.name, key, len(means), len(blocks), blocks[0].rows.stop
        starts, *strips = passes.total(label, inputs, from_block, _add_strips)
        return stack([strips[number] for number in np.argsort(starts)])

    def uncentred_product(self, vectors: Array) -> Array:
        """K @ vectors."""
        means = np.zeros(vectors.shape[1])
        return self._kernel.checked(self._tiled_product(vectors, means, Passes(), ""))

    def _vectors_and_means(self, given: Array, with_row_sums: bool) -> tuple[Array, Array]:
        """The vectors for a product with K, and the means that the tasks take from them.

        `with_row_sums` adds a column whose product is the weighted sum of each row of K.
        """
        size = len(given)
        if self.weights is None:
            # BLAS takes column means far faster than `mean` does.
            means = np.full(size, 1 / size) @ given
            if with_row_sums:
                means = np.append(means, -1.0)  # The tasks make a column of ones from it.
            return given, means

        roots = np.sqrt(self.weights)[:, None]
        vectors = roots * given - np.outer(self.weights / size, roots.T @ given)
        if with_row_sums:
            vectors = np.column_stack([vectors, self.weights])
        return vectors, np.zeros(vectors.shape[1])

    def _matvec(self, vector: Array) -> Array:
        """A product with a small matrix is over so soon that all but its arithmetic must go."""
        is_plain = self.weights is None and self._runner.passes.checkpoint is None
        if not (self._held_as and is_plain) or self._row_means is None:
            return self._matmat(vector.reshape(-1, 1))
        self._runner.passes.count += 1
        size = len(vector)
        product = self._times_held((vector - vector.sum() / size).reshape(-1, 1))
        product -= product.sum() / size
        return product

    def _matmat(self, given: Array) -> Array:
        size, width = given.shape
        with_row_sums = self._row_means is None
        vectors, means = self._vectors_and_means(given, with_row_sums)

        passes = self._runner.passes
        label = f"kernel pass {passes.count + 1}"
        if self._held_as:
            inputs = self._kernel.dtype.name, given, len(means)
            (product,) = passes.run(label, inputs, lambda: self._held_product(vectors, means))
        else:
            product = self._tiled_product(vectors, means, passes, label, given)

        shares = np.full(size, 1 / size) if self.weights is None else self.weights / size
        with np.errstate(invalid="ignore", over="ignore"):
            product_means = self._kernel.checked(shares @ product)
        if with_row_sums:
            self._row_means = product[:, -1] / size
        product -= product_means
        if self.weights is None:
            return product[:, :width]
        return np.sqrt(self.weights)[:, None] * product[:, :width]

    def _adjoint(self) -> "CentredGram":
        return self
