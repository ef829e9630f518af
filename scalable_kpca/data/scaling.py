"""The column scaling that a fit applies to every row before the kernel sees it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .arrays import Array, Matrix, dense

# Shorter rows are stored by column: numpy's loops follow the memory, and short loops are slow.
_SHORT_ROW = 24


@dataclass(frozen=True)
class Scaling:
    """x ↦ (x - shift) / scale, where None leaves a step out.

    Rows are scaled one tile at a time, in float64, so the input is never copied or changed and
    everything that a model stores is in the input's own units.
    """

    shift: Array | None = None
    scale: Array | None = None
    is_sparse: bool = False

    @property
    def units(self) -> Array | float:
        return 1 if self.scale is None else self.scale

    def raw(self, X: Matrix) -> Matrix:
        """`X` in the type that it came in, unless it must be scaled."""
        if self.shift is not None or self.scale is not None:
            return self(X)
        return sparse.csr_matrix(X) if self.is_sparse else dense(X)

    def __call__(self, X: Matrix) -> Matrix:
        """A scaled float64 copy of `X`, sparse if and only if the training data was."""
        return self._sparse_copy(X) if self.is_sparse else self._dense_copy(X)

    def _sparse_copy(self, X: Matrix) -> Matrix:
        X = sparse.csr_matrix(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        if self.shift is not None:
            # The rows stay sparse, since only columns that are nearly full have a shift.
            ones = sparse.csr_matrix(np.ones((X.shape[0], 1)))
            X = X - ones @ sparse.csr_matrix(self.shift)
        if self.scale is not None:
            X.data /= self.scale[X.indices]
        return X

    def _dense_copy(self, X: Matrix) -> Array:
        X = np.array(dense(X), dtype=float, order="F" if X.shape[1] < _SHORT_ROW else "C")
        if self.shift is not None:
            X -= self.shift
        if self.scale is not None:
            X /= self.scale
        return X

    def inverse(self, X: Array) -> Array:
        X = X * self.units
        return X if self.shift is None else X + self.shift
