"""The inner loops of a tile, vectorised with numba.

They are serial and release the GIL: dask's threads supply the parallelism.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from ..arrays import FLOAT32, FLOAT64, Array, DType, round_up
from .loops import SMALLEST_EXPONENT, Loops
from .microkernel import (
    BLOCK_ROWS,
    VECTOR_BYTES,
    column_block,
    full_block,
    power_of_two,
    row_block,
    single_entry,
)

# Once both the inner dimension and the width pass this, BLAS repays the copies it makes.
_THIN = 64


def _compile(function: Callable[..., Any]) -> Any:
    # Only fused multiply-add is allowed: reassociation would undo the range reductions.
    options: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return njit(**options)(function)


def _exp_constants(dtype: DType, degree: int) -> tuple[Any, ...]:
    ln2_high, ln2_low = 0.693145751953125, 1.42860682030941723212e-6
    rounder = 1.5 * 2.0 ** np.finfo(dtype).nmant
    limits = (SMALLEST_EXPONENT[dtype], 0, rounder, 1 / math.log(2), ln2_high, ln2_low)
    taylor = [1 / math.factorial(n) for n in range(degree, -1, -1)]
    return tuple(map(dtype.type, limits)), tuple(map(dtype.type, taylor))


def _half_angle_series(dtype: DType, n_terms: int) -> tuple[Any, ...]:
    """Taylor coefficients in t² of cos(πt) and of sin(πt) / t, highest first."""
    return tuple(
        tuple(
            dtype.type((-1) ** n * math.pi ** (2 * n + odd) / math.factorial(2 * n + odd))
            for n in reversed(range(n_terms))
        )
        for odd in (0, 1)
    )


_EXP = {FLOAT32: _exp_constants(FLOAT32, 7), FLOAT64: _exp_constants(FLOAT64, 12)}
_COS_SIN = {FLOAT32: _half_angle_series(FLOAT32, 7), FLOAT64: _half_angle_series(FLOAT64, 11)}


@_compile
def _horner(x: Any, coefficients: Any) -> Any:
    value = coefficients[0]
    for n in range(1, len(coefficients)):
        value = value * x + coefficients[n]
    return value


@_compile
def _scalar_exp(x: Any, limits: Any, taylor: Any) -> Any:
    """exp(x) = 2ⁿ exp(r) with |r| ≤ ln(2) / 2, for x ≤ 80."""
    smallest, zero, rounder, log2_e, ln2_high, ln2_low = limits
    shifted = x * log2_e + rounder
    n = shifted - rounder
    value = _horner(x - n * ln2_high - n * ln2_low, taylor) * power_of_two(shifted)
    return zero if x < smallest else value


@_compile
def _exp(values: Array, limits: Any, taylor: Any) -> None:
    for i in range(values.size):
        values[i] = _scalar_exp(values[i], limits, taylor)


@_compile
def _matern(values: Array, polynomial: Any, limits: Any, taylor: Any) -> None:
    smallest, zero = limits[0], limits[1]
    for i in range(values.size):
        r = np.sqrt(-values[i] if values[i] < zero else zero)
        value = _horner(r, polynomial) * _scalar_exp(-r, limits, taylor)
        values[i] = zero if -r < smallest else value


@_compile
def _cos_sin(turns: Array, out: Array, cosine: Any, sine: Any) -> None:
    width = turns.shape[1]
    for i in range(turns.shape[0]):
        row, cosines, sines = turns[i], out[i, :width], out[i, width:]
        for j in range(width):
            t = row[j] - np.rint(row[j])  # in turns, the range reduction is exact
            c, s = _horner(t * t, cosine), t * _horner(t * t, sine)
            cosines[j] = (c - s) * (c + s)
            sines[j] = (s + s) * c


@_compile
def _power(tile: Array, degree: int) -> None:
    base = np.empty_like(tile[0])
    for i in range(tile.shape[0]):
        row = tile[i]
        for j in range(row.size):
            base[j] = row[j]
        for _ in range(degree - 1):
            for j in range(row.size):
                row[j] *= base[j]


@_compile
def _negative_distances(X: Array, Yt: Array, squared: bool, out: Array) -> None:
    for i in range(X.shape[0]):
        row = out[i]
        row[:] = 0
        for k in range(X.shape[1]):
            x, y = X[i, k], Yt[k]
            for j in range(row.size):
                gap = abs(x - y[j])
                row[j] -= gap * gap if squared else gap


@_compile
def _thin_product(A: Array, B: Array, C: Array, add: bool) -> None:
    n_rows, n_columns = C.shape
    width = 2 * VECTOR_BYTES // B.itemsize
    whole_rows, whole_columns = n_rows - n_rows % BLOCK_ROWS, n_columns - n_columns % width
    for i in range(0, whole_rows, BLOCK_ROWS):
        for j in range(0, whole_columns, width):
            full_block(A, B, C, i, j, add)
        for j in range(whole_columns, n_columns):
            column_block(A, B, C, i, j, add)
    for i in range(whole_rows, n_rows):
        for j in range(0, whole_columns, width):
            row_block(A, B, C, i, j, add)
        for j in range(whole_columns, n_columns):
            single_entry(A, B, C, i, j, add)


def _is_thin(B: Array, out: Array) -> bool:
    contiguous = B.flags.c_contiguous and out.flags.c_contiguous
    return contiguous and min(B.shape) <= _THIN and B.shape[1] * B.itemsize >= 2 * VECTOR_BYTES


class CompiledLoops(Loops):
    def padded_width(self, n_vectors: int, itemsize: int) -> int:
        if 1 < n_vectors <= _THIN:
            return round_up(n_vectors, 2 * VECTOR_BYTES // itemsize)
        return n_vectors

    def product(self, A: Array, B: Array, out: Array) -> None:
        if _is_thin(B, out):
            _thin_product(A, B, out, False)
        else:
            super().product(A, B, out)

    def add_product(self, A: Array, B: Array, total: Array) -> None:
        if _is_thin(B, total):
            _thin_product(A, B, total, True)
        else:
            super().add_product(A, B, total)

    def exp(self, tile: Array) -> None:
        _exp(tile.reshape(-1), *_EXP[tile.dtype])

    def cos_sin(self, turns: Array, out: Array) -> None:
        _cos_sin(turns, out, *_COS_SIN[out.dtype])

    def negative_distances(self, X: Array, Yt: Array, squared: bool, out: Array) -> None:
        _negative_distances(X, Yt, squared, out)

    def matern(self, tile: Array, linear: float, quadratic: float) -> None:
        polynomial = tuple(map(tile.dtype.type, (quadratic, linear, 1)))
        _matern(tile.reshape(-1), polynomial, *_EXP[tile.dtype])

    def power(self, tile: Array, degree: int) -> None:
        _power(tile, degree)
