"""The inner loops of a tile, vectorised with numba.

They are serial and release the GIL: dask's threads supply the parallelism.
"""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from scipy import sparse

from ..data.arrays import FLOAT32, FLOAT64, Array, DType
from ..kernels.formula import Formula
from ..kernels.pairings import ProfileKernel
from ..parallel import costs
from ..parallel.spans import round_up
from .base import Backend
from .microkernel import (
    BLOCK_ROWS,
    VECTOR_BYTES,
    column_block,
    full_block,
    profile_of,
    row_block,
    single_entry,
)
from .vectors import OPERATIONS


def can_compile() -> bool:
    return not numba.config.DISABLE_JIT  # type: ignore[attr-defined]


def _compile(function: Callable[..., Any]) -> Any:
    # Only fused multiply-add is allowed: reassociation would undo the range reductions.
    options: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
    with suppress(RuntimeError):  # no cache folder is writable
        return numba.njit(cache=True, **options)(function)
    return numba.njit(**options)(function)


def _half_angle_series(dtype: DType, n_terms: int) -> tuple[Any, ...]:
    """Taylor coefficients in t² of cos(πt) and of sin(πt) / t, highest first."""
    return tuple(
        tuple(
            dtype.type((-1) ** n * math.pi ** (2 * n + odd) / math.factorial(2 * n + odd))
            for n in reversed(range(n_terms))
        )
        for odd in (0, 1)
    )


_COS_SIN = {FLOAT32: _half_angle_series(FLOAT32, 7), FLOAT64: _half_angle_series(FLOAT64, 11)}


@_compile
def _horner(x: Any, coefficients: Any) -> Any:
    value = coefficients[0]
    for n in range(1, len(coefficients)):
        value = value * x + coefficients[n]
    return value


@cache
def _profile_loop(steps: str) -> Any:
    def apply(values: Array, constants: Any) -> None:
        for i in range(values.size):
            values[i] = profile_of(values[i], constants, steps)

    # numba names cached code after the function, and two formulas must not share a name.
    apply.__qualname__ = f"profile_{hashlib.sha1(steps.encode()).hexdigest()[:12]}"
    return _compile(apply)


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
def _distances(X: Array, Yt: Array, squared: bool, out: Array) -> None:
    for i in range(X.shape[0]):
        row = out[i]
        row[:] = 0
        for k in range(X.shape[1]):
            x, y = X[i, k], Yt[k]
            for j in range(row.size):
                gap = abs(x - y[j])
                row[j] += gap * gap if squared else gap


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


def _is_thin(A: Any, B: Any, out: Array) -> bool:
    if sparse.issparse(A) or sparse.issparse(B) or A.dtype != B.dtype:
        return False
    contiguous = B.flags.c_contiguous and out.flags.c_contiguous
    wide_enough = B.shape[1] * B.itemsize >= 2 * VECTOR_BYTES
    return contiguous and wide_enough and min(B.shape) <= costs.THIN_COLUMNS


class CompiledBackend(Backend):
    def padded_width(self, n_vectors: int, dtype: DType) -> int:
        if 1 < n_vectors <= costs.THIN_COLUMNS:
            return round_up(n_vectors, 2 * VECTOR_BYTES // dtype.itemsize)
        return n_vectors

    def product(self, A: Any, B: Any, out: Array) -> None:
        if _is_thin(A, B, out):
            _thin_product(A, B, out, False)
        else:
            super().product(A, B, out)

    def add_product(self, A: Array, B: Array, total: Array) -> None:
        if _is_thin(A, B, total):
            _thin_product(A, B, total, True)
        else:
            super().add_product(A, B, total)

    def distances(self, X: Any, Yt: Any, pairing: str, out: Array) -> None:
        if pairing == "chi2" or sparse.issparse(X):
            super().distances(X, Yt, pairing, out)
        else:
            _distances(X, Yt, pairing == "sqeuclidean", out)

    def apply_profile(self, kernel: ProfileKernel, formula: Formula | None, tile: Array) -> None:
        if formula and formula.steps and formula.operations.issubset(OPERATIONS):
            constants = tuple(map(tile.dtype.type, formula.constants))
            _profile_loop(";".join(formula.steps))(tile.reshape(-1), constants)
        else:
            super().apply_profile(kernel, formula, tile)

    def cos_sin(self, turns: Array, out: Array) -> None:
        _cos_sin(turns, out, *_COS_SIN[out.dtype])
