"""The arithmetic of a tile, in numpy. The other back ends override it."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ..data.arrays import FLOAT32, FLOAT64, Array, DType, Matrix, dense
from ..data.scaling import Scaling
from ..kernels.formula import Formula, evaluate
from ..kernels.pairings import PAIRINGS, ProfileKernel
from ..kernels.tanimoto import tanimoto_in_place
from ..parallel import costs

# Below exp of these, values are flushed to zero: subnormal numbers slow products a hundredfold.
SMALLEST_EXPONENT = {FLOAT32: -60.0, FLOAT64: -600.0}
# The compiled products take so many rows at a time, so a tile's height is a multiple of it.
BLOCK_ROWS = 6


def _exp(values: Array, out: Array | None = None) -> Array:
    """numpy takes seven times as long over results that underflow, so those are set to 0 here."""
    least = SMALLEST_EXPONENT[values.dtype]
    if not values.min() < least:
        return np.exp(values, out=out)
    is_normal = values >= least
    result = np.maximum(values, least, out=out)
    np.exp(result, out=result)
    result *= is_normal
    return result


def _operations(formula: Formula, tile: Array) -> dict[str, Any]:
    """numpy's own, which overwrite the tile if no step needs an earlier value than the last."""
    operations = {name: getattr(np, name) for name in formula.operations} | {"exp": _exp}
    if formula.is_chain:
        return {name: partial(operation, out=tile) for name, operation in operations.items()}
    return operations


@dataclass(frozen=True)
class Backend:
    """Makes and multiplies tiles of side `edge`, with `room` bytes for prepared points.

    Its arrays support slicing, `@` and arithmetic, so one loop over tiles serves every back end.
    """

    edge: int = costs.TILE_EDGE
    room: float = costs.PANEL_BYTES

    # If so, its calls only queue work, and reading any value waits for all that is queued.
    runs_ahead: ClassVar[bool] = False

    def array(self, values: Any, dtype: DType = FLOAT64) -> Any:
        """`values` as this back end's contiguous array, not copied if they already are."""
        if sparse.issparse(values):
            return values.tocsr().astype(dtype, copy=False)
        return np.ascontiguousarray(dense(values), dtype)

    def right_factor(self, values: Any, dtype: DType) -> Any:
        """`array`, in the form that `product` reads fastest on its right."""
        return self.array(values, dtype)

    def empty(self, shape: int | tuple[int, ...], dtype: DType) -> Any:
        return np.empty(shape, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: DType = FLOAT64) -> Any:
        return np.zeros(shape, dtype)

    def host(self, array: Any) -> Array:
        return array

    def scaled(self, X: Matrix, scaling: Scaling) -> Any:
        return scaling(X)

    def lifted(self, X: Matrix, scaling: Scaling, times: float, dtype: DType) -> Any:
        """[x, ‖x‖², 1] and ‖x‖² for x = times · scaled(X), from one loop. None if there is none."""
        return None

    def check_python(self, what: object) -> None:
        """Raise if `what`, which is Python code on numpy arrays, cannot run here."""

    def panel_height(self, width: int) -> int:
        """The rows in a tile that has `width` columns, and about the area of a square one."""
        height = self.edge**2 // width
        height -= height % BLOCK_ROWS
        return min(2 * self.edge, max(self.edge // 3, height))

    def product(self, A: Any, B: Any, out: Any) -> None:
        if sparse.issparse(A) or sparse.issparse(B):
            out[...] = dense(A @ B)
        else:
            np.matmul(A, B, out=out)

    def add_product(self, A: Any, B: Any, total: Any) -> None:
        """total += A @ B, where total may be float64 and the factors float32."""
        total += A @ B

    def distances(self, X: Any, Yt: Any, pairing: str, out: Any) -> None:
        """Distances to the columns of `Yt`, from differences, so that nothing cancels."""
        Y = Yt.T
        if sparse.issparse(X) and pairing == "sqeuclidean":
            used = np.union1d(X.indices, Y.tocsr().indices)
            X = dense(X[:, used])
            Y = dense(Y[:, used])
        if pairing == "chi2" or sparse.issparse(X):
            out[...] = PAIRINGS[pairing].matrix(X, Y)
        else:
            out[...] = cdist(X, Y, pairing)

    def apply_profile(self, kernel: ProfileKernel, formula: Formula | None, tile: Any) -> None:
        if formula is not None and not formula.steps:
            return
        if kernel.is_radial:
            np.maximum(tile, 0, out=tile)
        with np.errstate(over="ignore", invalid="ignore"):
            if formula is None:
                values = kernel.profile(tile)
            else:  # Its whole powers are products, which take numpy a fiftieth of the time.
                values = evaluate(
                    formula.steps, tile, formula.constants, _operations(formula, tile)
                )
        if values is not tile:
            tile[...] = values
        if kernel.is_radial and formula is None:
            tiny = np.exp(SMALLEST_EXPONENT[tile.dtype])
            if tile.min() < tiny:
                np.copyto(tile, 0, where=abs(tile) < tiny)

    def tanimoto(self, products: Any, left_norms: Any, right_norms: Any) -> None:
        tanimoto_in_place(products, left_norms, right_norms)

    def cos_sin(self, cycles: Any, out: Any) -> None:
        """out = [cos(2π cycles), sin(2π cycles)], side by side."""
        angles = 2 * np.pi * (cycles - np.rint(cycles))
        np.cos(angles, out=out[:, : cycles.shape[1]])
        np.sin(angles, out=out[:, cycles.shape[1] :])

    def fused(self, tiles: Any, n_columns: int, n_vectors: int) -> Any:
        """Something with the method `products` of `tiles` that never stores a tile, or None."""
        return None
