"""The inner loops of a tile, vectorised with numba.

They are serial and release the GIL: dask's threads supply the parallelism.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeGuard

import numba
import numpy as np
from llvmlite import binding
from scipy import sparse

from ..data.arrays import FLOAT32, FLOAT64, Array, DType, Matrix
from ..data.scaling import Scaling
from ..kernels.formula import Formula
from ..kernels.pairings import ProfileKernel
from ..parallel import costs
from .base import Backend
from .caching import cached
from .fused import MOST_VECTORS, FusedTiles, aligned, sweep
from .microkernel import (
    AVX512_BYTES,
    STRIP_VECTORS,
    apply_profile,
    panel_product,
    strip_product,
    thin_product,
)
from .tiles import ProfileTiles
from .vectors import OPERATIONS

# A larger dense strip of a sparse matrix no longer stays in cache.
_STRIP_BYTES = 2_000_000
# A vector in such a strip costs this much, where one pair of stored values costs 1.
_STRIP_VECTOR_COST = 0.7
# The Manhattan distance of sparse rows is a sum that cancels, and serves only smaller values.
_LARGEST_CANCELLING_VALUE = 1e3

# A panel of a deep product has at most so many rows, and stays in the second-level cache.
_PANEL_DEPTH = 1024
# It is one block wide, which is so many vectors.
_PANEL_VECTORS = 4
# Fewer rows of the left factor do not repay its copy.
_LEAST_DEEP_ROWS = 96
# It is copied so many columns at a time, since a transposed factor has each on another page.
_COPIED_COLUMNS = 8

_AVX_BYTES = 32
_NARROWEST_VECTOR_BYTES = 16

# A compiled loop takes a sparse matrix as the tuple of `_parts`, which has these places.
_VALUES = 0
_INDICES = 1
_STARTS = 2


def can_compile() -> bool:
    return not numba.config.DISABLE_JIT  # type: ignore[attr-defined]


@cache
def host_vector_bytes() -> int:
    """The width of this processor's vectors: AVX-512, AVX2, or 128 bits as on ARM."""
    features = binding.get_host_cpu_features()
    if features.get("avx512f"):
        return AVX512_BYTES
    if features.get("avx"):
        return _AVX_BYTES
    return _NARROWEST_VECTOR_BYTES


def _compile(function: Callable[..., Any], spec: object = None, reorders: bool = False) -> Any:
    if spec is not None:
        # numba names cached code after the function, so each spec needs another name.
        digest = hashlib.sha1(str(spec).encode()).hexdigest()[:12]
        function.__qualname__ = f"{function.__name__}_{digest}"
    # Reassociation lets a sum be vectorised, but would undo the range reductions.
    allowed = {"contract", "reassoc"} if reorders else {"contract"}
    options: dict[str, Any] = {"nogil": True, "fastmath": allowed, "error_model": "numpy"}
    compiled = numba.njit(**options)(function)
    return cached(compiled) if can_compile() else compiled


def _half_angle_series(dtype: DType, n_terms: int) -> tuple[Any, ...]:
    """Taylor coefficients in t² of cos(πt) and of sin(πt) / t, highest first."""

    def coefficient(n: int, degree: int) -> Any:
        return dtype.type((-1) ** n * math.pi**degree / math.factorial(degree))

    terms = range(n_terms - 1, -1, -1)
    cosine = tuple(coefficient(n, 2 * n) for n in terms)
    sine = tuple(coefficient(n, 2 * n + 1) for n in terms)
    return cosine, sine


_COS_SIN = {
    FLOAT32: _half_angle_series(FLOAT32, n_terms=7),
    FLOAT64: _half_angle_series(FLOAT64, n_terms=11),
}


@_compile
def _horner(x: Any, coefficients: Any) -> Any:
    value = coefficients[0]
    for n in range(1, len(coefficients)):
        value = value * x + coefficients[n]
    return value


@cache
def _profile_loop(spec: str) -> Any:
    def profile(values: Array, constants: Array) -> None:
        apply_profile(values, constants, spec)

    return _compile(profile, spec)


@cache
def _product_loop(n_bytes: int) -> Any:
    def product(A: Array, B: Array, C: Array, add: bool) -> None:
        thin_product(A, B, C, add, n_bytes)

    return _compile(product, n_bytes)


def _deep_product(A: Array, B: Array, panel: Array, C: Array) -> None:
    """C = A @ B. One panel of B after another is copied, and stays in the cache while A passes."""
    most_depth, most_width = panel.shape
    for top in range(0, B.shape[0], most_depth):
        for left in range(0, B.shape[1], most_width):
            part = B[top : top + most_depth, left : left + most_width]
            depth, width = part.shape
            for first in range(0, width, _COPIED_COLUMNS):
                for k in range(depth):
                    for j in range(first, min(first + _COPIED_COLUMNS, width)):
                        panel[k, j] = part[k, j]
            panel_product(A[:, top : top + depth], panel, C[:, left : left + width], top > 0)


@cache
def _deep_loop(dtype: DType) -> Any:
    """It is compiled for arrays of any layout, so that it need not be for each of them."""
    element = numba.from_dtype(dtype)
    factor = numba.types.Array(element, 2, "A", readonly=True)
    loop = _compile(_deep_product)
    loop.compile((factor, factor, element[:, ::1], element[:, :]))
    loop.disable_compile()
    return loop


@cache
def _fused_loop(spec: str) -> Any:
    def fused(
        A: Any, B: Any, U: Any, V: Any, part: Any, direct: Any, mirrored: Any, numbers: Any
    ) -> None:
        sweep(A, B, U, V, part, direct, mirrored, numbers, spec)

    return _compile(fused, spec)


@_compile
def _cos_sin(cycles: Array, out: Array, cosine: Any, sine: Any) -> None:
    width = cycles.shape[1]
    for i in range(cycles.shape[0]):
        row = cycles[i]
        cosines = out[i, :width]
        sines = out[i, width:]
        for j in range(width):
            # The range reduction is exact, since the angle is in cycles and not in radians.
            t = row[j] - np.rint(row[j])
            # The series give the half angle, which the last two lines double.
            c = _horner(t * t, cosine)
            s = t * _horner(t * t, sine)
            cosines[j] = (c - s) * (c + s)
            sines[j] = (s + s) * c


@partial(_compile, reorders=True)
def _lift(X: Array, shift: Array, times: Array, out: Array, norms: Array) -> None:
    """out = [x, ‖x‖², 1] and norms = ‖x‖², for each row x of (X - shift) * times."""
    width = X.shape[1]
    for i in range(X.shape[0]):
        row = out[i]
        total = 0.0
        for j in range(width):
            value = (X[i, j] - shift[j]) * times[j]
            row[j] = value
            total += value * value
        norms[i] = total
        row[width] = total
        row[width + 1] = 1


@_compile
def _distances(X: Array, Yt: Array, squared: bool, out: Array) -> None:
    for i in range(X.shape[0]):
        row = out[i]
        row[:] = 0
        for k in range(X.shape[1]):
            x = X[i, k]
            y = Yt[k]
            for j in range(row.size):
                gap = abs(x - y[j])
                row[j] += gap * gap if squared else gap


@_compile
def _sparse_pairs(A: Any, B: Any, manhattan: bool, out: Array) -> None:
    """A @ B for CSR matrices, each as its `_parts`, visiting only shared columns.

    With `manhattan`, what those columns take off the sum of the two rows' absolute values.
    """
    for i in range(out.shape[0]):
        row = out[i]
        row[:] = 0
        for p in range(A[_STARTS][i], A[_STARTS][i + 1]):
            x = A[_VALUES][p]
            k = A[_INDICES][p]
            for q in range(B[_STARTS][k], B[_STARTS][k + 1]):
                # numba need not check whether an unsigned index counts from the end.
                y = B[_VALUES][np.uint64(q)]
                j = np.uint32(B[_INDICES][np.uint64(q)])
                row[j] += abs(x - y) - abs(x) - abs(y) if manhattan else x * y


@cache
def _strip_loop(n_bytes: int) -> Any:
    def by_strips(A: Any, B: Any, strip: Array, out: Array) -> None:
        """A @ B for a CSR and a CSC matrix, with a few of B's columns made dense at a time."""
        for first in range(0, out.shape[1], strip.shape[1]):
            part = out[:, first : first + strip.shape[1]]
            strip.fill(0)
            for j in range(part.shape[1]):
                for q in range(B[_STARTS][first + j], B[_STARTS][first + j + 1]):
                    strip[B[_INDICES][q], j] += B[_VALUES][q]
            strip_product(A, strip, part, n_bytes)

    return _compile(by_strips, n_bytes)


@_compile
def _tanimoto(products: Array, left_norms: Array, right_norms: Array) -> None:
    for i in range(len(left_norms)):
        row = products[i]
        for j in range(len(right_norms)):
            union = left_norms[i] + right_norms[j] - row[j]
            row[j] = 1 if union == 0 else row[j] / union


def _parts(matrix: Any) -> tuple[Array, Array, Array]:
    return matrix.data, matrix.indices, matrix.indptr


def _is_thin(A: Any, B: Any, out: Array) -> bool:
    """Whether the compiled product can multiply these, and does so faster than BLAS."""
    if sparse.issparse(A) or sparse.issparse(B) or A.dtype != B.dtype:
        return False
    contiguous = B.flags.c_contiguous and out.flags.c_contiguous
    return contiguous and B.shape[1] > 1 and min(B.shape) <= costs.THIN_COLUMNS


def _is_deep(A: Any, B: Any, out: Array) -> bool:
    """Whether the panel product can multiply these, and has enough work for each panel.

    It is about as fast as a BLAS that uses AVX-512, and many use only half of that width.
    """
    if sparse.issparse(A) or sparse.issparse(B) or not A.dtype == B.dtype == out.dtype:
        return False
    is_by_rows = A.strides[1] == out.strides[1] == out.itemsize
    return is_by_rows and len(A) >= _LEAST_DEEP_ROWS and min(B.shape) > costs.THIN_COLUMNS


def _is_near_origin(X: Any, Y: Any) -> bool:
    return max(abs(X).max(), abs(Y).max()) < _LARGEST_CANCELLING_VALUE


def _can_emit(formula: Formula | None) -> TypeGuard[Formula]:
    return formula is not None and formula.operations.issubset(OPERATIONS)


@dataclass(frozen=True)
class CompiledBackend(Backend):
    # By default, the vectors are those of the processor that runs the task.
    vector_bytes: int | None = None

    @property
    def _n_bytes(self) -> int:
        return self.vector_bytes or host_vector_bytes()

    def lifted(self, X: Matrix, scaling: Scaling, times: float, dtype: DType) -> Any:
        if scaling.is_sparse or not isinstance(X, np.ndarray) or X.dtype not in (FLOAT32, FLOAT64):
            return None
        height, width = X.shape
        X = np.ascontiguousarray(X).view(np.ndarray)
        # numba would compile one loop for writable arrays, and another for mapped files.
        X.flags.writeable = False
        shift = np.zeros(width) + (0 if scaling.shift is None else scaling.shift)
        out = np.empty((height, width + 2), dtype)
        norms = np.empty(height)
        _lift(X, shift, np.full(width, times) / scaling.units, out, norms)
        return out, norms

    def right_factor(self, values: Any, dtype: DType) -> Any:
        """Sparse points that share many columns stay CSC, and are multiplied by vectors."""
        strip_bytes = values.shape[0] * STRIP_VECTORS * self._n_bytes
        if sparse.issparse(values) and strip_bytes <= _STRIP_BYTES:
            values = values.tocsc()
            # Each column of the data is filled in this share of the points.
            shares = np.bincount(values.indices) / values.shape[1]
            pairs_cost = shares @ shares * self._n_bytes / dtype.itemsize
            if pairs_cost > _STRIP_VECTOR_COST * shares.sum():
                return values.astype(dtype, copy=False)
        return self.array(values, dtype)

    def product(self, A: Any, B: Any, out: Array) -> None:
        if _is_thin(A, B, out):
            _product_loop(self._n_bytes)(A, B, out, False)
        elif self._n_bytes == AVX512_BYTES and _is_deep(A, B, out):
            shape = min(len(B), _PANEL_DEPTH), _PANEL_VECTORS * AVX512_BYTES // out.itemsize
            _deep_loop(out.dtype)(A, B, aligned(shape, out.dtype), out)
        elif sparse.issparse(A) and sparse.issparse(B) and B.format == "csc":
            strip = aligned((B.shape[0], STRIP_VECTORS * self._n_bytes // out.itemsize), out.dtype)
            _strip_loop(self._n_bytes)(_parts(A.tocsr()), _parts(B), strip, out)
        elif sparse.issparse(A) and sparse.issparse(B):
            _sparse_pairs(_parts(A.tocsr()), _parts(B), False, out)
        else:
            super().product(A, B, out)

    def add_product(self, A: Array, B: Array, total: Array) -> None:
        if _is_thin(A, B, total):
            _product_loop(self._n_bytes)(A, B, total, True)
        else:
            super().add_product(A, B, total)

    def distances(self, X: Any, Yt: Any, pairing: str, out: Array) -> None:
        if pairing == "cityblock" and sparse.issparse(X) and _is_near_origin(X, Yt):
            _sparse_pairs(_parts(X), _parts(Yt), True, out)
            out += np.asarray(abs(X).sum(axis=1))
            out += np.asarray(abs(Yt).sum(axis=0))
        elif pairing == "chi2" or sparse.issparse(X):
            super().distances(X, Yt, pairing, out)
        else:
            _distances(X, Yt, pairing == "sqeuclidean", out)

    def apply_profile(self, kernel: ProfileKernel, formula: Formula | None, tile: Array) -> None:
        if _can_emit(formula) and formula.steps:
            spec = ";".join([str(self._n_bytes), *formula.steps])
            _profile_loop(spec)(tile.reshape(-1), np.array(formula.constants, tile.dtype))
        else:
            super().apply_profile(kernel, formula, tile)

    def tanimoto(self, products: Array, left_norms: Array, right_norms: Array) -> None:
        _tanimoto(products, left_norms, right_norms)

    def cos_sin(self, cycles: Array, out: Array) -> None:
        _cos_sin(cycles, out, *_COS_SIN[out.dtype])

    def fused(self, tiles: Any, n_columns: int, n_vectors: int) -> FusedTiles | None:
        if not isinstance(tiles, ProfileTiles):
            return None
        if tiles.scaling.is_sparse or n_vectors > MOST_VECTORS:
            return None
        pairing = "product" if tiles.by_product else tiles.kernel.pairing
        is_too_long = tiles.by_product and n_columns > costs.FUSED_COLUMNS
        if is_too_long or pairing == "chi2" or not _can_emit(tiles.formula):
            return None
        spec = ";".join([str(self._n_bytes), pairing, *tiles.formula.steps])
        return FusedTiles(tiles, _fused_loop(spec), self._n_bytes)
