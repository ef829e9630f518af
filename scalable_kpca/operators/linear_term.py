"""The part of a kernel that is linear in x·y. Among wide rows, it is most of what varies.

With the rows scaled so that gamma is 1, k(x, y) = k₀(x, y) + h(x) h(y) x·y + ..., where k₀ depends
on the rows' lengths alone. For the RBF kernel, h(x)² = 2 exp(-2 ‖x‖²).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, SUMMED_ROWS, Array, Matrix, squared_norms
from ..parallel import costs
from ..parallel.spans import spans
from .matrix import KernelMatrix
from .reduction import Reduction
from .scaled_kernel import ScaledKernel

# Beyond this squared length a row is far outside the cloud, and its linear term is left out.
_FARTHEST = 100


def has_linear_term(kernel: ScaledKernel) -> bool:
    """Whether it is a known profile of x·y or of ‖x - y‖², among whole dense rows."""
    base: Any = kernel.base
    if base.pairing not in ("dot", "sqeuclidean") or kernel.scaling.is_sparse:
        return False
    return base.sees_whole_rows and base.formula() is not None


@dataclass(frozen=True)
class LinearTerm:
    kernel: ScaledKernel

    def root_gamma(self, n_columns: int) -> float:
        base: Any = self.kernel.base
        return float(base.coefficient(n_columns) ** 0.5)

    def at(self, X: Matrix, backend: Backend) -> tuple[Any, Array]:
        """The scaled rows, in working precision on the back end, and h(x) for each."""
        kernel = self.kernel
        root = self.root_gamma(X.shape[1])
        lifted = backend.lifted(X, kernel.scaling, root, kernel.dtype)
        if lifted is None:
            exact = backend.scaled(X, kernel.scaling) * root
            norms = backend.host(squared_norms(exact))
            with np.errstate(over="ignore"):
                points = backend.array(exact, kernel.dtype)
        else:
            points = lifted[0][:, :-2]
            norms = lifted[1]
        is_far = norms > _FARTHEST
        if is_far.any():
            points[np.flatnonzero(is_far)] = 0
        return points, self._heights(np.minimum(norms, _FARTHEST))

    def _heights(self, norms: Array) -> Array:
        """h(x), from the slope of the kernel in x·y between two orthogonal rows as long as x."""
        base: Any = self.kernel.base
        formula = base.formula()
        if base.is_radial:
            slopes = -2 * formula.slopes(2 * norms)
        else:
            slopes = formula.slopes(np.zeros_like(norms))
        slopes = np.broadcast_to(slopes, norms.shape)
        return np.sqrt(np.where(np.isfinite(slopes), slopes, 0).clip(0))

    def scatter(self, matrix: KernelMatrix) -> Reduction:
        """Σ h(x)² x xᵀ over all the rows."""
        width = matrix.rows.n_columns
        return Reduction(
            "principal axes",
            task=_block_scatter,
            args=(self, matrix.backend(matrix.size * width)),
            row_ns=matrix.rows.read_ns + costs.scatter_ns(1, width),
            finish=np.asarray,
            task_bytes=costs.square_bytes(width, 3),
        )


def _block_scatter(
    block: Matrix, start: int, term: LinearTerm, backend: Backend, weights: Array | None = None
) -> tuple[Array]:
    width = block.shape[1]
    dtype = term.kernel.dtype
    total = backend.zeros((width, width), FLOAT64)
    square = backend.empty((width, width), dtype)
    for rows in spans(block.shape[0], SUMMED_ROWS):
        points, heights = term.at(block[rows], backend)
        if weights is not None:
            heights = heights * np.sqrt(weights[rows])
        points *= backend.array(heights[:, None], dtype)
        backend.product(points.T, points, square)
        total += backend.array(square)
    return (backend.host(total),)
