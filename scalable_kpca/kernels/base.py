"""What a kernel must provide."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import check_pairwise_arrays

from ..arrays import FLOAT64, Array, DType, Matrix, dense, spans
from .loops import Loops


class Kernel(BaseEstimator):
    """A symmetric function k(x, y). A subclass need only define `__call__`.

    Attributes
    ----------
    positive_definite : bool
        Whether every Gram matrix is positive semi-definite. Declaring it enables faster routes.
    """

    positive_definite: bool = False

    # Whether moving all rows by one vector leaves the centred Gram matrix as it was.
    _ignores_shifts: bool = False

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        """The matrix of k(x, y) for the rows x of `X` and y of `Y`."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(X, Y).")

    def diagonal(self, X: Matrix) -> Array:
        """k(x, x) for each row of `X`."""
        return np.concatenate([np.diagonal(self(X[s], X[s])) for s in spans(X.shape[0], 32)])

    def _check(self) -> None:
        """Raise if a parameter is out of range."""

    def _cost(self, n_features: float) -> float:
        """Rough nanoseconds for one value. It sizes tasks and ranks routes."""
        return 20 + n_features / 10

    # A tile is made in two steps, so that the work on each side is done once for many tiles.

    def _left(self, X: Matrix, dtype: DType) -> Any:
        return X

    def _right(self, Y: Matrix, dtype: DType) -> Any:
        return Y

    def _tile(self, left: Any, right: Any, out: Array, loops: Loops) -> None:
        out[...] = self(left, right)


class TiledKernel(Kernel):
    """A built-in kernel, defined by its tile."""

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        X, Y = check_pairwise_arrays(X, Y, dtype=np.float64)
        self._check()
        out = np.empty((X.shape[0], Y.shape[0]))
        self._tile(self._left(X, FLOAT64), self._right(Y, FLOAT64), out, Loops())
        return out

    def _cost(self, n_features: float) -> float:
        return 1.2 + n_features / 20


class ScaledKernel(TiledKernel):
    """A built-in kernel with a `gamma`: a number, or a rule that `KernelPCA` turns into one."""

    def __init__(self, gamma: float | str | None = None) -> None:
        self.gamma = gamma

    def _gamma(self, X: Matrix) -> float:
        return 1 / X.shape[1] if self.gamma is None else float(self.gamma)


def transposed(Y: Matrix, dtype: DType) -> Matrix:
    if sparse.issparse(Y):
        return Y.T.tocsr().astype(dtype, copy=False)
    return np.ascontiguousarray(Y.T, dtype=dtype)


def inner_products(X: Matrix, Yt: Matrix, out: Array, loops: Loops) -> None:
    if sparse.issparse(X) or sparse.issparse(Yt):
        out[...] = dense(X @ Yt)
    else:
        loops.product(X, Yt, out)
