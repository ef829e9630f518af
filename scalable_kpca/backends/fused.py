"""Products with a kernel whose tiles never leave the first-level cache.

One loop makes a small tile's distances, applies the profile, and multiplies by the vectors on both
sides. The profile and the processor's vector width are parameters of its code.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..data.arrays import Array, DType, Matrix
from ..parallel import costs
from ..parallel.spans import extent, round_up, spans
from .microkernel import Blocks, Value, are_contiguous, arrays_of
from .tiles import ProfileTiles

_HEIGHT, _ROW_BYTES = 48, 256  # of a tile: 12 kB
_STRIP = 576  # values that are summed in working precision before they join the float64 total
_MOST_STRIPS = 16  # of points that are prepared at once
_AT_ONCE = 4  # vectors, in the product with the tile's transpose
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
        data, shapes, _ = zip(*arrays_of(context, builder, kinds, args), strict=True)
        a, b, u, v, direct_sums, direct_total, mirrored_total, numbers = data
        n_rows, depth = shapes[0]
        n_slabs = shapes[1][0]
        u_width = shapes[2][1]
        v_width = shapes[3][2]
        width = 8 * _ROW_BYTES // code.bits
        lanes = code.width
        across = code.n_across
        at = code.at

        def scratch(size: int) -> Value:
            with builder.goto_entry_block():  # numba's own alloca would zero it entry by entry
                memory = builder.alloca(code.element, size)
            memory.align = 64
            return memory

        def flush(sums: Value, total: Value, size: Any) -> None:
            with code.loop(0, size, lanes) as i:
                code.store(code.load(at(sums, i)), at(total, i), add=True)
                code.store(code.type(None), at(sums, i))

        def difference(x: Value, y: Value, total: Value) -> Value:
            gap = code.subtract(x, y)
            return (
                code.add(total, code.absolute(gap))
                if pairing == "cityblock"
                else code.multiply_add(gap, gap, total)
            )

        tile = scratch(_HEIGHT * width)
        mirrored_sums = scratch(MOST_VECTORS * width)
        term = None if pairing == "product" else difference
        profile = code.profile(steps, numbers)
        with code.loop(0, (u_width, width), lanes) as i:
            code.store(code.type(None), at(mirrored_sums, i))

        def make_tile(left: Value, right: Value) -> None:
            with code.loop(0, _HEIGHT, 6) as i, code.loop(0, width, across * lanes) as j:
                rows = [at(left, (i, depth), (r, depth)) for r in range(6)]
                for r, q, total in code.block(rows, 1, at(right, j), width, across, depth, term):
                    code.store(total, at(tile, (i, width), r * width, j, q))
            with code.loop(0, _HEIGHT * width if steps else 0, 4 * lanes) as i:
                places = [at(tile, i, q * lanes) for q in range(4)]
                for place, value in [(each, profile(code.load(each))) for each in places]:
                    code.store(value, place)

        def multiply_transposed(vectors: Value) -> None:
            with code.loop(0, u_width, _AT_ONCE) as w, code.loop(0, width, across * lanes) as j:
                rows = [at(vectors, w, r) for r in range(_AT_ONCE)]
                for r, q, total in code.block(rows, u_width, at(tile, j), width, across, _HEIGHT):
                    code.store(total, at(mirrored_sums, (w, width), r * width, j, q), add=True)

        def multiply(vectors: Value, sums: Value) -> None:
            paired = builder.sub(v_width, builder.srem(v_width, code.offset(2 * lanes)))
            for first, last, n_vectors in ((0, paired, 2), (paired, v_width, 1)):
                height = 12 // n_vectors
                with (
                    code.loop(first, last, n_vectors * lanes) as w,
                    code.loop(0, _HEIGHT, height) as i,
                ):
                    rows = [at(tile, (i, width), r * width) for r in range(height)]
                    for r, q, total in code.block(
                        rows, 1, at(vectors, w), v_width, n_vectors, width
                    ):
                        code.store(total, at(sums, (i, v_width), (r, v_width), w, q), add=True)

        with code.loop(0, n_slabs, _STRIP // width) as first:
            with code.loop(first, code.least(code.offset(first, _STRIP // width), n_slabs)) as slab:
                column = code.offset((slab, width))
                with code.loop(0, n_rows, _HEIGHT) as row:
                    make_tile(at(a, (row, depth)), at(b, (column, depth)))
                    multiply_transposed(at(u, (row, u_width)))
                    multiply(at(v, (column, v_width)), at(direct_sums, (row, v_width)))
                flush(mirrored_sums, at(mirrored_total, (column, u_width)), (u_width, width))
            flush(direct_sums, direct_total, (n_rows, v_width))

    return types.void(*kinds, spec), generate


sweep: Any = intrinsic(prefer_literal=True)(_sweep)


def aligned(shape: tuple[int, ...], dtype: DType) -> Array:
    """Zeros that start a cache line, since a vector that straddles two costs double."""
    memory = np.zeros(int(np.prod(shape)) * dtype.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + len(memory) - 64].view(dtype).reshape(shape)


def _padded(values: Array | None, n_rows: int, multiple: int, dtype: DType) -> Array:
    n_given, width = (0, 0) if values is None else values.shape
    padded = aligned((n_rows, round_up(width, multiple)), dtype)
    padded[:n_given, :width] = values if width else 0
    return padded


class FusedTiles:
    """Lays out the operands of `sweep`. Strips that it would round too much go through tiles."""

    def __init__(self, tiles: ProfileTiles, loop: Callable[..., None], vector_bytes: int) -> None:
        assert tiles.formula
        self.tiles = tiles
        self.loop = loop
        self.dtype = tiles.dtype
        self.constants = np.array(tiles.formula.constants, self.dtype)
        self.width, self.lanes = (
            size // self.dtype.itemsize for size in (_ROW_BYTES, vector_bytes)
        )

    def products(self, X: Matrix, Y: Matrix, V: Any, U: Any, symmetric: bool) -> tuple[Any, Any]:
        if U is None:  # the product with the transpose is the one that needs no padded vectors
            return self.products(Y, X, None, V, False)[::-1]
        direct = None if V is None else np.zeros((len(X), V.shape[1]))
        mirrored = np.empty((len(Y), U.shape[1]))
        strips = spans(len(X), _STRIP)
        fitting = self.tiles.backend.room / costs.vector_bytes(
            _STRIP, 2 * Y.shape[1] + 2 * U.shape[1]
        )
        for columns in spans(len(Y), _STRIP * int(np.clip(fitting, 1, _MOST_STRIPS))):
            group = _Group(self, Y[columns], None if V is None else V[columns], U.shape[1])
            for rows in strips:
                if symmetric and rows.start >= columns.stop:
                    break
                on_diagonal = symmetric and rows.start >= columns.start
                part = group.add(
                    X[rows], U[rows], rows.start - columns.start if on_diagonal else None
                )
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
        factor = fused.tiles.operand(self.right)
        n_slabs = -(-len(Y) // width)
        # The padding repeats a real point, at which the profile is known to be finite.
        factor = (
            np.pad(factor, [(0, 0), (0, -len(Y) % width)], "edge") if len(Y) % width else factor
        )
        self.slabs = aligned((n_slabs, len(factor), width), fused.dtype)
        self.slabs[:] = factor.reshape(len(factor), n_slabs, width).transpose(1, 0, 2)
        vectors = _padded(V, n_slabs * width, fused.lanes, fused.dtype)
        self.vectors = vectors.reshape(n_slabs, width, vectors.shape[1])
        self.sums = aligned((n_slabs, round_up(n_vectors, _AT_ONCE), width), np.dtype(float))
        self.unfused: Any = 0

    def add(self, X: Matrix, U: Array, diagonal: int | None) -> Any:
        """Add a strip's Kᵀ U, and return its K V.

        In a symmetric block, `diagonal` is the column where the strip meets itself. Columns before
        it are left out, and those that it shares with the strip count once.
        """
        fused = self.fused
        tiles = self.fused.tiles
        start, stop = (0, 0) if diagonal is None else (diagonal, diagonal + _STRIP)
        if not tiles.is_safe(left := tiles.left(X), self.right, fused.dtype):
            V = None if self.V is None else self.V[start:]
            direct, mirrored = tiles.tiled_products(X, self.Y[start:], V, U)
            mirrored[: stop - start] = 0
            self.unfused += np.pad(mirrored, [(start, 0), (0, 0)])
            return direct
        factor = tiles.operand(left)
        height = round_up(len(X), _HEIGHT)
        factor = factor[np.minimum(np.arange(height), len(X) - 1)] if height > len(X) else factor
        shape = (height, self.vectors.shape[2])
        U = _padded(U, height, _AT_ONCE, fused.dtype)
        partial = aligned(shape, fused.dtype)
        direct = aligned(shape, np.dtype(float))
        shared = slice(start // fused.width, stop // fused.width)
        rest = slice(stop // fused.width, None)
        for slabs, vectors in ((shared, np.empty((height, 0), fused.dtype)), (rest, U)):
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

    def mirrored(self) -> Array:
        sums = (
            self.sums[:, : self.n_vectors]
            .transpose(0, 2, 1)
            .reshape(-1, self.n_vectors)[: len(self.Y)]
        )
        return sums if np.isscalar(self.unfused) else sums + self.unfused
