"""A kernel joined to the column scaling and the precision that one fit uses."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import FLOAT64, Array, DType, Matrix, dense, spans
from ..errors import InputError
from ..kernels import Kernel
from ..kernels.loops import Loops

_ROWS_AT_A_TIME = 384


@dataclass(frozen=True)
class Space:
    """k((x - shift) / scale, (y - shift) / scale), evaluated in `dtype`.

    Rows are scaled one tile at a time, in float64, so the input is never copied or changed and
    everything that a model stores is in the input's own units.
    """

    kernel: Kernel
    dtype: DType = FLOAT64
    shift: Array | None = None
    scale: Array | None = None
    is_sparse: bool = False

    def in_float64(self) -> "Space":
        return replace(self, dtype=FLOAT64)

    def stored(self, X: Matrix) -> Matrix:
        """A float64 copy of `X`, sparse if and only if the training data was."""
        if not self.is_sparse:
            return np.array(dense(X), dtype=np.float64, order="C")
        X = sparse.csr_matrix(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        return X

    def scaled(self, X: Matrix) -> Matrix:
        X = self.stored(X)
        if self.is_sparse:
            if self.scale is not None:
                X.data /= self.scale[X.indices]
            return X
        if self.shift is not None:
            X -= self.shift
        if self.scale is not None:
            X /= self.scale
        return X

    def unscaled(self, X: Array) -> Array:
        X = X if self.scale is None else X * self.scale
        return X if self.shift is None else X + self.shift

    def left(self, X: Matrix) -> Any:
        return self.kernel._left(self.scaled(X), self.dtype)

    def right(self, Y: Matrix) -> Any:
        return self.kernel._right(self.scaled(Y), self.dtype)

    def diagonal(self, X: Matrix) -> Array:
        pieces = spans(X.shape[0], _ROWS_AT_A_TIME)
        return np.concatenate([self.kernel.diagonal(self.scaled(X[piece])) for piece in pieces])

    def matrix(self, X: Matrix, Y: Matrix, loops: Loops | None = None) -> Array:
        """The whole kernel matrix of two small sets of rows."""
        out = np.empty((X.shape[0], Y.shape[0]), self.dtype)
        right = self.right(Y)
        for piece in spans(len(out), _ROWS_AT_A_TIME):
            self.kernel._tile(self.left(X[piece]), right, out[piece], loops or Loops())
        return self.checked(out)

    def checked(self, values: Array) -> Array:
        """Return `values`, which were computed from kernel values, if all are finite."""
        if not np.isfinite(values).all():
            wider = "" if self.dtype == FLOAT64 else "pass float64 data, "
            raise InputError(
                f"The kernel {self.kernel!r} overflows {self.dtype} or is undefined on this data. "
                f"Set standardize=True, {wider}or lower gamma or degree. "
                "A fractional degree needs gamma x·y + coef0 to be positive."
            )
        return values
