"""Products with a kernel whose tiles never leave the first-level cache.

One loop makes a small tile's distances, applies the profile, and multiplies by the vectors on both
sides. The profile and the processor's vector width are parameters of its code.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..data.arrays import FLOAT64, Array, DType, Matrix
from ..parallel import costs
from ..parallel.spans import ceil_div, extent, round_up, spans
from .base import BLOCK_ROWS
from .microkernel import Blocks, Value, are_contiguous, arrays_of
from .tiles import ProfileTiles

# A tile of this size takes 12 kB, and so stays in the first-level cache.
_TILE_HEIGHT = 48
_TILE_ROW_BYTES = 256
# So many values are summed in working precision before they join the float64 total.
_STRIP = 576
# No more than so many strips of points are prepared at once.
_MOST_STRIPS = 16
# The product with a tile's transpose takes so many columns of U at a time.
_U_COLUMNS_AT_ONCE = 4
# The product with a tile keeps so many sums in registers.
_SUMS_IN_REGISTERS = 12
# The profile is applied to so many of the processor's vectors at a time, to hide its latency.
_PROFILES_AT_ONCE = 4
_CACHE_LINE_BYTES = 64
# The loop has room for the sums of so many columns of U.
MOST_VECTORS = 64


def _sweep(
    _: Any,
    A: Any,
    B: Any,
    U: Any,
    V: Any,
    partial: Any,
    direct: Any,
    mirrored: Any,
    constants: Any,
    spec: Any,
) -> Any:
    """direct += K V and mirrored += (Kᵀ U)ᵀ, for K = profile(pairing(A, B)).

    A has at most a strip's rows. B, V and `mirrored` have a slab for each tile's columns. U or V
    may be empty. `partial` is zeros like `direct`, in working precision. `spec` is the bytes in
    a vector, the pairing and the formula's steps, joined by semicolons.
    """
    kinds = A, B, U, V, partial, direct, mirrored, constants
    if not (isinstance(spec, types.StringLiteral) and are_contiguous(*kinds)):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        n_bytes, pairing, *steps = spec.literal_value.split(";")
        code = Blocks(builder, A.dtype.bitwidth, int(n_bytes))
        arrays = arrays_of(context, builder, kinds, args)
        a, b, u, v, direct_sums, direct_total, mirrored_total, numbers = arrays
        n_rows, depth = a.shape
        n_slabs, _, _ = b.shape
        _, u_width = u.shape
        _, _, v_width = v.shape
        width = 8 * _TILE_ROW_BYTES // code.bits
        lanes = code.lanes
        across = code.n_across
        at = code.at

        def scratch(size: int) -> Value:
            # The alloca of numba would zero the memory entry by entry.
            with builder.goto_entry_block():
                memory = builder.alloca(code.element, size)
            memory.align = _CACHE_LINE_BYTES
            return memory

        def flush(sums: Value, total: Value, size: Any) -> None:
            """Add sums in working precision to their float64 total, and set them to zero."""
            with code.loop(0, size, lanes) as i:
                code.store(code.load(at(sums, i)), at(total, i), add=True)
                code.store(code.type(None), at(sums, i))

        def add_difference(x: Value, y: Value, total: Value) -> Value:
            gap = code.subtract(x, y)
            if pairing == "cityblock":
                return code.add(total, code.absolute(gap))
            return code.multiply_add(gap, gap, total)

        tile = scratch(_TILE_HEIGHT * width)
        mirrored_sums = scratch(MOST_VECTORS * width)
        term = None if pairing == "product" else add_difference
        profile = code.profile(steps, numbers.data)
        with code.loop(0, (u_width, width), lanes) as i:
            code.store(code.type(None), at(mirrored_sums, i))

        def pair(left: Value, right: Value) -> None:
            """tile = pairing(left, right)."""
            with (
                code.loop(0, _TILE_HEIGHT, BLOCK_ROWS) as i,
                code.loop(0, width, across * lanes) as j,
            ):
                rows = [at(left, (i, depth), (r, depth)) for r in range(BLOCK_ROWS)]
                for r, q, total in code.block(rows, 1, at(right, j), width, across, depth, term):
                    code.store(total, at(tile, (i, width), r * width, j, q))

        def apply_profile() -> None:
            """tile = profile(tile)."""
            n_values = _TILE_HEIGHT * width if steps else 0
            with code.loop(0, n_values, _PROFILES_AT_ONCE * lanes) as i:
                places = [at(tile, i, q * lanes) for q in range(_PROFILES_AT_ONCE)]
                values = [profile(code.load(place)) for place in places]
                for place, value in zip(places, values, strict=True):
                    code.store(value, place)

        def multiply_transposed(vectors: Value) -> None:
            """mirrored_sums += vectorsᵀ tile."""
            with (
                code.loop(0, u_width, _U_COLUMNS_AT_ONCE) as w,
                code.loop(0, width, across * lanes) as j,
            ):
                rows = [at(vectors, w, r) for r in range(_U_COLUMNS_AT_ONCE)]
                block = code.block(rows, u_width, at(tile, j), width, across, _TILE_HEIGHT)
                for r, q, total in block:
                    code.store(total, at(mirrored_sums, (w, width), r * width, j, q), add=True)

        def multiply(vectors: Value, sums: Value) -> None:
            """sums += tile vectors, two of the processor's vectors at a time and then one."""
            paired = code.round_down(v_width, 2 * lanes)
            for first, last, n_vectors in ((0, paired, 2), (paired, v_width, 1)):
                height = _SUMS_IN_REGISTERS // n_vectors
                with (
                    code.loop(first, last, n_vectors * lanes) as w,
                    code.loop(0, _TILE_HEIGHT, height) as i,
                ):
                    rows = [at(tile, (i, width), r * width) for r in range(height)]
                    block = code.block(rows, 1, at(vectors, w), v_width, n_vectors, width)
                    for r, q, total in block:
                        code.store(total, at(sums, (i, v_width), (r, v_width), w, q), add=True)

        slabs_per_strip = _STRIP // width
        with code.loop(0, n_slabs, slabs_per_strip) as first:
            last = code.least(code.offset(first, slabs_per_strip), n_slabs)
            with code.loop(first, last) as slab:
                column = code.offset((slab, width))
                with code.loop(0, n_rows, _TILE_HEIGHT) as row:
                    pair(at(a.data, (row, depth)), at(b.data, (column, depth)))
                    apply_profile()
                    multiply_transposed(at(u.data, (row, u_width)))
                    multiply(at(v.data, (column, v_width)), at(direct_sums.data, (row, v_width)))
                flush(mirrored_sums, at(mirrored_total.data, (column, u_width)), (u_width, width))
            flush(direct_sums.data, direct_total.data, (n_rows, v_width))

    return types.void(*kinds, spec), generate


sweep: Any = intrinsic(prefer_literal=True)(_sweep)


def aligned(shape: tuple[int, ...], dtype: DType) -> Array:
    """Zeros that start a cache line, since a vector that straddles two costs double."""
    n_bytes = int(np.prod(shape)) * dtype.itemsize
    memory = np.zeros(n_bytes + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


def _padded(values: Array | None, n_rows: int, multiple: int, dtype: DType) -> Array:
    """An aligned copy with zeros up to `n_rows` and a multiple of columns. None has no columns."""
    if values is None:
        return aligned((n_rows, 0), dtype)
    n_given, width = values.shape
    padded = aligned((n_rows, round_up(width, multiple)), dtype)
    padded[:n_given, :width] = values
    return padded


class FusedTiles:
    """Lays out the operands of `sweep`. Strips that it would round too much go through tiles."""

    def __init__(self, tiles: ProfileTiles, loop: Callable[..., None], vector_bytes: int) -> None:
        assert tiles.formula
        self.tiles = tiles
        self.loop = loop
        self.dtype = tiles.dtype
        self.constants = np.array(tiles.formula.constants, self.dtype)
        self.width = _TILE_ROW_BYTES // self.dtype.itemsize
        self.lanes = vector_bytes // self.dtype.itemsize

    def products(self, X: Matrix, Y: Matrix, V: Any, U: Any, symmetric: bool) -> tuple[Any, Any]:
        """K V and Kᵀ U, as `Tiles.products` gives them."""
        if U is None:
            # The sides are swapped, since the product with the transpose needs less padding.
            _, product = self.products(Y, X, None, V, symmetric=False)
            return product, None

        direct = None if V is None else np.zeros((len(X), V.shape[1]))
        mirrored = np.empty((len(Y), U.shape[1]))
        strips = spans(len(X), _STRIP)
        strip_bytes = costs.vector_bytes(_STRIP, 2 * Y.shape[1] + 2 * U.shape[1])
        n_strips = int(np.clip(self.tiles.backend.room / strip_bytes, 1, _MOST_STRIPS))
        for columns in spans(len(Y), n_strips * _STRIP):
            group = _Group(self, Y[columns], None if V is None else V[columns], U.shape[1])
            for rows in strips:
                if symmetric and rows.start >= columns.stop:
                    break
                on_diagonal = symmetric and rows.start >= columns.start
                diagonal = rows.start - columns.start if on_diagonal else None
                part = group.add(X[rows], U[rows], diagonal)
                if direct is not None:
                    direct[rows] += part[: extent(rows), : direct.shape[1]]
            mirrored[columns] = group.mirrored()
        return direct, mirrored


class _Group:
    """Some columns of K, and the running sum of their product with U."""

    def __init__(self, fused: FusedTiles, Y: Matrix, V: Array | None, n_vectors: int) -> None:
        self.fused = fused
        self.Y = Y
        self.V = V
        self.n_vectors = n_vectors
        self.right = fused.tiles.right(Y)

        width = fused.width
        n_slabs = ceil_div(len(Y), width)
        n_padding = n_slabs * width - len(Y)
        factor = fused.tiles.operand(self.right)
        if n_padding:
            # The padding repeats a real point, at which the profile is known to be finite.
            factor = np.pad(factor, [(0, 0), (0, n_padding)], "edge")
        self.slabs = aligned((n_slabs, len(factor), width), fused.dtype)
        self.slabs[:] = factor.reshape(len(factor), n_slabs, width).transpose(1, 0, 2)

        vectors = _padded(V, n_slabs * width, fused.lanes, fused.dtype)
        self.vectors = vectors.reshape(n_slabs, width, vectors.shape[1])
        self.sums = aligned((n_slabs, round_up(n_vectors, _U_COLUMNS_AT_ONCE), width), FLOAT64)
        # This becomes an array once a strip has had to go through tiles.
        self.unfused: Any = 0

    def add(self, X: Matrix, U: Array, diagonal: int | None) -> Any:
        """Add a strip's Kᵀ U, and return its K V.

        In a symmetric block, `diagonal` is the column where the strip meets itself. Columns before
        it are left out, and those that it shares with the strip count once.
        """
        fused = self.fused
        tiles = fused.tiles
        start = diagonal or 0
        stop = 0 if diagonal is None else diagonal + _STRIP
        left = tiles.left(X)
        if not tiles.is_safe(left, self.right, fused.dtype):
            return self._add_by_tiles(X, U, start, stop)

        factor = tiles.operand(left)
        height = round_up(len(X), _TILE_HEIGHT)
        if height > len(X):
            # The padding repeats the last row.
            factor = factor[np.minimum(np.arange(height), len(X) - 1)]
        U = _padded(U, height, _U_COLUMNS_AT_ONCE, fused.dtype)
        no_vectors = np.empty((height, 0), fused.dtype)
        shape = (height, self.vectors.shape[2])
        partial = aligned(shape, fused.dtype)
        direct = aligned(shape, FLOAT64)

        shared = slice(start // fused.width, stop // fused.width)
        rest = slice(stop // fused.width, None)
        for slabs, vectors in ((shared, no_vectors), (rest, U)):
            fused.loop(
                factor,
                self.slabs[slabs],
                vectors,
                self.vectors[slabs],
                partial,
                direct,
                self.sums[slabs],
                fused.constants,
            )
        return direct

    def _add_by_tiles(self, X: Matrix, U: Array, start: int, stop: int) -> Any:
        """`add` without the loop, where the columns from `start` to `stop` are the strip itself."""
        V = None if self.V is None else self.V[start:]
        direct, mirrored = self.fused.tiles.tiled_products(X, self.Y[start:], V, U)
        mirrored[: stop - start] = 0
        self.unfused += np.pad(mirrored, [(start, 0), (0, 0)])
        return direct

    def mirrored(self) -> Array:
        """The sum of Kᵀ U over the strips so far."""
        by_point = self.sums[:, : self.n_vectors].transpose(0, 2, 1)
        sums = by_point.reshape(-1, self.n_vectors)[: len(self.Y)]
        return sums if np.isscalar(self.unfused) else sums + self.unfused
