"""Kernels that depend on x·y."""

from numbers import Real

import numpy as np
from sklearn.preprocessing import normalize

from ..arrays import Array, DType, Matrix, squared_norms
from ..errors import InputError
from .base import ScaledKernel, TiledKernel, inner_products, transposed
from .loops import Loops


class _InnerProduct(TiledKernel):
    def _left(self, X: Matrix, dtype: DType) -> Matrix:
        return X.astype(dtype, copy=False)

    def _right(self, Y: Matrix, dtype: DType) -> Matrix:
        return transposed(self._left(Y, dtype), dtype)

    def _tile(self, left: Matrix, right: Matrix, out: Array, loops: Loops) -> None:
        inner_products(left, right, out, loops)


class Linear(_InnerProduct):
    """k(x, y) = x·y, which gives ordinary PCA."""

    positive_definite = True
    _ignores_shifts = True

    def diagonal(self, X: Matrix) -> Array:
        return squared_norms(X)


class Cosine(_InnerProduct):
    """k(x, y) = x·y / (‖x‖ ‖y‖), and 0 where either is zero."""

    positive_definite = True

    def diagonal(self, X: Matrix) -> Array:
        return (squared_norms(X) > 0).astype(float)

    def _left(self, X: Matrix, dtype: DType) -> Matrix:
        return normalize(X).astype(dtype, copy=False)


class _Affine(_InnerProduct, ScaledKernel):
    """k(x, y) = link(gamma x·y + coef0)."""

    coef0: float

    def _link(self, tile: Array, loops: Loops) -> None:
        raise NotImplementedError

    def diagonal(self, X: Matrix) -> Array:
        values = (self._gamma(X) * squared_norms(X) + self.coef0)[None]
        self._link(values, Loops())
        return values[0]

    def _check(self) -> None:
        if not isinstance(self.coef0, Real) or not np.isfinite(self.coef0):
            raise InputError(f"coef0 must be a finite number, got {self.coef0!r}.")

    def _right(self, Y: Matrix, dtype: DType) -> Matrix:
        return transposed(Y * self._gamma(Y), dtype)

    def _tile(self, left: Matrix, right: Matrix, out: Array, loops: Loops) -> None:
        inner_products(left, right, out, loops)
        out += self.coef0
        self._link(out, loops)


class Polynomial(_Affine):
    """k(x, y) = (gamma x·y + coef0) ** degree."""

    def __init__(self, gamma: float | str | None = None, degree: float = 3, coef0: float = 1):
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0

    @property
    def positive_definite(self) -> bool:  # type: ignore[override]
        return self.coef0 >= 0 and float(self.degree).is_integer()

    def _check(self) -> None:
        super()._check()
        if not isinstance(self.degree, Real) or not self.degree >= 0:
            raise InputError(f"degree must be a number of at least 0, got {self.degree!r}.")

    def _link(self, tile: Array, loops: Loops) -> None:
        # Whoever uses the tile checks its sums, and names the cause.
        with np.errstate(over="ignore", invalid="ignore"):
            if self.degree in range(1, 17):
                loops.power(tile, int(self.degree))
            else:
                np.power(tile, self.degree, out=tile)


class Sigmoid(_Affine):
    """k(x, y) = tanh(gamma x·y + coef0). Its Gram matrices can have negative eigenvalues."""

    def __init__(self, gamma: float | str | None = None, coef0: float = 1) -> None:
        self.gamma = gamma
        self.coef0 = coef0

    def _cost(self, n_features: float) -> float:
        return 8 + super()._cost(n_features)

    def _link(self, tile: Array, loops: Loops) -> None:
        np.tanh(tile, out=tile)
