"""A kernel joined to the column scaling and the precision that one fit uses."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..backends.base import Backend
from ..backends.tiles import Tiles, make_tiles
from ..data.arrays import FLOAT32, FLOAT64, Array, DType, Matrix, epsilon, squared_norms
from ..data.scaling import Scaling
from ..errors import KernelOverflowError
from ..kernels import Kernel
from ..parallel import costs
from ..parallel.spans import spans

# float32 holds values so many decades on either side of 1, with some to spare for sums.
_FLOAT32_DECADES = 30


@dataclass(frozen=True)
class ScaledKernel:
    """base(scaling(x), scaling(y)), evaluated in `dtype`. It takes rows in the input's units.

    Attributes
    ----------
    base : Kernel
    scaling : callable
        From rows to the float64 rows that the kernel sees.
    dtype : numpy dtype
    """

    base: Kernel
    dtype: DType = FLOAT64
    scaling: Scaling = field(default_factory=Scaling)

    def in_float64(self) -> "ScaledKernel":
        return replace(self, dtype=FLOAT64)

    def in_float32(self, X: Matrix) -> "ScaledKernel":
        """This kernel in float32, which is twice as fast, if that has the range for these rows."""
        # A radial kernel always has: a tile of far rows is computed in float64 by itself.
        has_range = self.base.is_radial
        if self.base.pairing == "tanimoto":
            norms = squared_norms(self.base.view_of(self.scaling(X)))
            has_range = abs(np.log10(norms[norms > 0])).max(initial=0) < _FLOAT32_DECADES
        return replace(self, dtype=FLOAT32) if has_range else self

    def tiles(self, backend: Backend) -> Tiles:
        return make_tiles(self.base, self.scaling, self.dtype, backend)

    def diagonal(self, X: Matrix) -> Array:
        """k(x, x) for each row."""
        bare = self.base.without_view()
        view = self.base.view_of
        if self.base.takes_raw_rows:
            return bare.diagonal(self.scaling.raw(X))
        if self.base.is_radial:
            origin = np.zeros((1, int(self.base.view_width(X.shape[1]))))
            return np.full(X.shape[0], bare.diagonal(origin)[0])
        pieces = spans(X.shape[0], max(costs.TILE_EDGE, costs.CACHED_VALUES // X.shape[1]))
        return np.concatenate([bare.diagonal(view(self.scaling(X[piece]))) for piece in pieces])

    def matrix(self, X: Matrix, Y: Matrix, backend: Backend | None = None) -> Array:
        """The whole kernel matrix of two small sets of rows."""
        backend = backend or Backend()
        tiles = self.tiles(backend)
        out = backend.empty((X.shape[0], Y.shape[0]), self.dtype)
        right = tiles.right(Y)
        for piece in spans(len(out), backend.edge):
            tiles.fill(tiles.left(X[piece]), right, out[piece])
        return self.checked(backend.host(out))

    def checked(self, values: Array) -> Array:
        """Return `values`, which were computed from kernel values, if all are finite."""
        if not np.isfinite(values).all():
            wider = "" if self.dtype == FLOAT64 else "pass float64 data, "
            raise KernelOverflowError(
                f"The kernel {type(self.base).__name__} overflows {self.dtype} or is undefined on "
                f"this data. Set standardize=True, {wider}or lower gamma or degree. A "
                "fractional degree needs gamma x·y + coef0 to be positive."
            )
        return values

    def rounding_floor(self, n_samples: float, largest: float, mean_norm: float) -> float:
        """The size below which an eigenvalue or a residual cannot be told from rounding error.

        It is relative to the uncentred Gram matrix, since that is what was rounded.
        """
        margin = 4 if self.dtype == FLOAT32 else 32
        return margin * epsilon(self.dtype) * (max(largest, 0) + n_samples * abs(mean_norm))

    def rounding(self, n_samples: float, largest: float, mean_norm: float) -> float:
        """The most that rounding is likely to move an eigenvalue."""
        # A float64 tile may be made from rows that are much farther from the origin.
        margin = 1 if self.dtype == FLOAT32 else 8
        return margin * epsilon(self.dtype) * (3 * max(largest, 0) + n_samples * abs(mean_norm))
