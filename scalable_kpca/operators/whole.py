"""A Gram matrix that is held whole: as the upper triangle of one array, or as its factor."""

from collections.abc import Callable
from itertools import cycle

import numpy as np
from scipy.linalg import blas

from ..data.arrays import FLOAT32, FLOAT64, Array, Matrix, unit_rows
from ..parallel import costs
from ..parallel.jobs import job
from ..parallel.spans import even_spans, extent
from ..parallel.threads import threads_for
from .matrix import KernelMatrix
from .scaled_kernel import ScaledKernel

# A kernel with no profile needs no tiles. One call of BLAS is quicker for up to so many rows.
_MOST_UNTILED_ROWS = 4000
# That call holds so many float64 copies of the rows, in the memory that tasks would have had.
_FACTOR_COPIES = 3
# A tile with this edge stays in the second-level cache while numpy sweeps it.
_EDGE = 256
# A tile of long rows is mostly a product. That runs faster on a large tile, but tiles on the
# diagonal are made whole, so the matrix is cut into so many strips if their edges allow.
_LONG_ROW_STRIPS = 10
_LEAST_LONG_ROW_EDGE = 128
_MOST_LONG_ROW_EDGE = 512
# BLAS is fastest on edges that are multiples of this.
_ALIGNMENT = 16
# BLAS copies the matrix to multiply it by several vectors, which fewer than these do not repay.
_LEAST_BLOCK = 6
_BLAS = {FLOAT32: (blas.ssymv, blas.ssymm), FLOAT64: (blas.dsymv, blas.dsymm)}


def _needs_no_tiles(matrix: KernelMatrix) -> bool:
    kernel = matrix.kernel
    if not kernel.base.gives_pca or kernel.scaling.is_sparse or matrix.size > _MOST_UNTILED_ROWS:
        return False
    copies_bytes = costs.vector_bytes(matrix.size, _FACTOR_COPIES * matrix.rows.n_columns)
    return copies_bytes <= matrix.runner.budget.per_task


def filled_in_place(matrix: KernelMatrix, points: Matrix) -> Array:
    """The upper triangle of K for these gathered rows, written by this process's threads."""
    size = matrix.size
    kernel = matrix.kernel
    if _needs_no_tiles(matrix):
        factor = _factor(kernel, points).astype(kernel.dtype, copy=False)
        syrk = blas.get_blas_funcs("syrk", [factor])
        with threads_for(2 * size):
            return kernel.checked(syrk(1.0, factor.T, trans=True, lower=True).T)

    runner = matrix.runner
    tiles = kernel.tiles(matrix.host_backend(size // 2))
    edge = _EDGE
    if matrix.rows.row_values > costs.FUSED_COLUMNS:
        edge = min(max(size // _LONG_ROW_STRIPS, _LEAST_LONG_ROW_EDGE), _MOST_LONG_ROW_EDGE)
    strips = even_spans(size, edge, _ALIGNMENT)
    rights = [tiles.right(points[strip]) for strip in strips]
    upper = np.empty((size, size), kernel.dtype)

    def fill(numbers: list[int]) -> None:
        buffer = np.empty(extent(strips[0]) ** 2, upper.dtype)
        for number in numbers:
            rows = strips[number]
            left = tiles.left(points[rows])
            for columns, right in zip(strips[number:], rights[number:], strict=True):
                tile = buffer[: extent(rows) * extent(columns)].reshape(extent(rows), -1)
                tiles.fill(left, right, tile)
                upper[rows, columns] = kernel.checked(tile)

    # The strips grow shorter, so they are dealt out to and fro, and all tasks have the same work.
    total_ns = (matrix.value_ns + costs.NUMPY_VALUE_NS / 2) * size**2 / 2
    n_tasks = int(np.clip(round(total_ns / runner.task_nanoseconds(total_ns)), 1, len(strips)))
    shares: list[list[int]] = [[] for _ in range(n_tasks)]
    for number, share in zip(range(len(strips)), cycle(shares + shares[::-1]), strict=False):
        share.append(number)
    runner.run([job(fill, share) for share in shares], "Gram matrix")
    return upper


def symmetric_product(upper: Array, vectors: Array) -> Array:
    """K @ vectors in float64, given K's upper triangle. It reads half as much as `@` would."""
    symv, symm = _BLAS[upper.dtype]
    vectors = vectors.astype(upper.dtype, copy=False)
    # BLAS reads the transpose in place, and there the triangle is the lower one.
    if vectors.shape[1] >= _LEAST_BLOCK:
        return symm(1.0, upper.T, vectors, lower=True).astype(FLOAT64, copy=False)
    product = np.empty(vectors.shape, order="F")
    for column in range(vectors.shape[1]):
        product[:, column] = symv(1.0, upper.T, vectors[:, column], lower=True)
    return product


def _factor(kernel: ScaledKernel, points: Matrix) -> Matrix:
    """The P for which the Gram matrix of the linear or cosine kernel is P Pᵀ."""
    factor = kernel.scaling(points)
    return unit_rows(factor) if kernel.base.is_cosine else factor


def factored_product(kernel: ScaledKernel, points: Matrix) -> Callable[[Array], Array]:
    """The function V ↦ P (Pᵀ V), which never forms that matrix."""
    factor = _factor(kernel, points)
    transposed = factor.T
    return lambda vectors: factor @ (transposed @ vectors)
