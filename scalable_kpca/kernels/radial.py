"""Kernels that depend on the distance from x to y, and so have a Fourier transform."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from sklearn.metrics.pairwise import manhattan_distances

from ..arrays import FLOAT32, FLOAT64, Array, DType, Matrix, dense, squared_norms
from ..errors import InputError
from .base import ScaledKernel, inner_products, transposed
from .loops import Loops

# 2x·y - ‖x‖² - ‖y‖² is wrong by about eps ‖x‖². Up to these squared norms that stays near
# 1e-5 and 1e-11; beyond them a tile is made in float64, and then from differences.
_SAFE_SQUARED_NORM = {FLOAT32: 200.0, FLOAT64: 1e5}


class RadialKernel(ScaledKernel):
    positive_definite = True
    _ignores_shifts = True
    _metric = "sqeuclidean"  # the distance that gamma multiplies

    def diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    def _frequencies(self, normal: Array, uniform: Array) -> Array:
        """Turn standard normal rows, and a uniform number each, into draws from the spectrum."""
        raise NotImplementedError


class _Side(NamedTuple):
    """One side of a tile of squared distances."""

    points: Matrix  # scaled, float64
    norms: Array
    largest_norm: float
    factor: Matrix  # what enters the matrix product


def _side(points: Matrix, dtype: DType, right: bool) -> _Side:
    norms = squared_norms(points)
    if sparse.issparse(points):
        factor = transposed(2 * points, dtype) if right else points.astype(dtype, copy=False)
    else:
        # With [x, -‖x‖², 1] and [2y, 1, -‖y‖²], one product gives -‖x - y‖².
        factor = np.empty((len(points), points.shape[1] + 2), dtype, order="F" if right else "C")
        with np.errstate(over="ignore"):  # such a factor is past the safe norm, and unused
            factor[:, :-2] = 2 * points if right else points
            factor[:, -2], factor[:, -1] = (1, -norms) if right else (-norms, 1)
        factor = factor.T if right else factor
    return _Side(points, norms, float(norms.max()), factor)


def _from_differences(left: _Side, right: _Side, out: Array, loops: Loops) -> None:
    X, Y = left.points, right.points
    if sparse.issparse(X) and sparse.issparse(Y):
        used = np.union1d(X.indices, Y.indices)
        X, Y = X[:, used], Y[:, used]
    with np.errstate(over="ignore"):
        loops.negative_distances(dense(X), transposed(dense(Y), FLOAT64), True, out)


def _negative_squared_distances(left: _Side, right: _Side, out: Array, loops: Loops) -> None:
    # Cancellation harms only pairs in which both rows are far from the origin.
    smaller, larger = sorted((left.largest_norm, right.largest_norm))
    if larger > 1e30 or smaller > _SAFE_SQUARED_NORM[FLOAT64]:
        _from_differences(left, right, out, loops)
    elif smaller > _SAFE_SQUARED_NORM[out.dtype]:
        out[...] = 2 * dense(left.points @ right.points.T) - left.norms[:, None] - right.norms
    else:
        inner_products(left.factor, right.factor, out, loops)
        if sparse.issparse(left.factor):
            out -= left.norms[:, None]
            out -= right.norms


class _Euclidean(RadialKernel):
    def _squared_scale(self, X: Matrix) -> float:
        return self._gamma(X)

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        if sparse.issparse(X) != sparse.issparse(Y):
            X, Y = dense(X), dense(Y)
        return super().__call__(X, Y)

    def _left(self, X: Matrix, dtype: DType) -> _Side:
        return _side(X * self._squared_scale(X) ** 0.5, dtype, right=False)

    def _right(self, Y: Matrix, dtype: DType) -> _Side:
        return _side(Y * self._squared_scale(Y) ** 0.5, dtype, right=True)


class RBF(_Euclidean):
    """k(x, y) = exp(-gamma ‖x - y‖²)."""

    def _tile(self, left: _Side, right: _Side, out: Array, loops: Loops) -> None:
        _negative_squared_distances(left, right, out, loops)
        loops.exp(out)

    def _frequencies(self, normal: Array, uniform: Array) -> Array:
        return normal * np.sqrt(2 * self._gamma(normal))


class Matern(_Euclidean):
    """k(x, y) = p(r) exp(-r), where r = 2 √(nu gamma) ‖x - y‖.

    p is 1, 1 + r or 1 + r + r²/3 for `nu` of 0.5, 1.5 or 2.5. The length scale is
    1 / √(2 gamma), so gamma means what it does for `RBF`, the limit as nu grows.
    """

    def __init__(self, gamma: float | str | None = None, nu: float = 1.5) -> None:
        self.gamma = gamma
        self.nu = nu

    def _check(self) -> None:
        if self.nu not in (0.5, 1.5, 2.5):
            raise InputError(
                f"nu must be 0.5, 1.5 or 2.5, got {self.nu!r}. For another value pass "
                "sklearn.gaussian_process.kernels.Matern as the kernel."
            )

    def _cost(self, n_features: float) -> float:
        return 3 + n_features / (3 if self.nu == 0.5 else 20)

    def _squared_scale(self, X: Matrix) -> float:
        return 4 * self.nu * self._gamma(X)

    def _tile(self, left: _Side, right: _Side, out: Array, loops: Loops) -> None:
        if self.nu == 0.5:  # the cusp at r = 0 would turn an error of eps in r² into √eps
            _from_differences(left, right, out, loops)
        else:
            _negative_squared_distances(left, right, out, loops)
        loops.matern(out, linear=float(self.nu > 1), quadratic=(self.nu > 2) / 3)

    def _frequencies(self, normal: Array, uniform: Array) -> Array:
        # Student's t with 2 nu degrees of freedom.
        mixing = special.gammaincinv(self.nu, uniform) / self.nu
        return normal * np.sqrt(2 * self._gamma(normal) / mixing)[:, None]


class Laplacian(RadialKernel):
    """k(x, y) = exp(-gamma ‖x - y‖₁)."""

    _metric = "cityblock"

    def _cost(self, n_features: float) -> float:
        return 1.2 + n_features / 4

    def _left(self, X: Matrix, dtype: DType) -> Matrix:
        return (X * self._gamma(X)).astype(dtype, copy=False)

    def _right(self, Y: Matrix, dtype: DType) -> Matrix:
        Y = self._left(Y, dtype)
        return Y.T if sparse.issparse(Y) else transposed(Y, dtype)

    def _tile(self, left: Matrix, right: Matrix, out: Array, loops: Loops) -> None:
        if sparse.issparse(left) or sparse.issparse(right):
            np.negative(manhattan_distances(left, right.T), out=out)
        else:
            loops.negative_distances(left, right, False, out)
        loops.exp(out)

    def _frequencies(self, normal: Array, uniform: Array) -> Array:
        # Independent Cauchy coordinates.
        return self._gamma(normal) * np.tan(np.pi * (special.ndtr(normal) - 0.5))
