"""Register-blocked pieces of a matrix product, as LLVM vector code for numba.

BLAS copies both operands into its own layout before it multiplies. When one side has only a
few columns, that copy costs as much as the arithmetic. These blocks read operands in place.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .vectors import Vectors

# 6 rows of 2 vectors fill 12 of AVX2's 16 registers. LLVM splits vectors for narrower machines.
BLOCK_ROWS = 6
VECTOR_BYTES = 32


def _product_block(n_rows: int, vectorised: bool) -> Any:
    """Make `block(A, B, C, i, j, add)`, which sets or adds to the piece of `A @ B` at (i, j)."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kinds = signature.args
        A, B, C = (context.make_array(kinds[n])(context, builder, args[n]) for n in range(3))
        row, column, add = args[3:]
        bits = kinds[0].dtype.bitwidth
        lanes, n_vectors = (8 * VECTOR_BYTES // bits, 2) if vectorised else (1, 1)
        maths = Vectors(builder, bits, lanes)
        vector, stored = maths.type, ir.VectorType(context.get_value_type(kinds[2].dtype), lanes)
        rows = [builder.add(row, row.type(r)) for r in range(n_rows)]
        columns = [builder.add(column, column.type(v * lanes)) for v in range(n_vectors)]
        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in columns] for _ in rows]

        def address(which: int, array: Any, i: Any, j: Any, kind: Any) -> Any:
            pointer = cgutils.get_item_pointer(context, builder, kinds[which], array, [i, j])
            return builder.bitcast(pointer, kind.as_pointer())

        with cgutils.for_range(builder, builder.extract_value(A.shape, 1)) as loop:
            right = [builder.load(address(1, B, loop.index, j, vector), align=1) for j in columns]
            for i, row_sums in zip(rows, sums, strict=True):
                left = maths.broadcast(builder.load(address(0, A, i, loop.index, vector.element)))
                for factor, total in zip(right, row_sums, strict=True):
                    builder.store(maths.multiply_add(left, factor, builder.load(total)), total)

        with builder.if_else(add) as branches:
            for branch, adding in zip(branches, (True, False), strict=True):
                with branch:
                    for i, row_sums in zip(rows, sums, strict=True):
                        for j, total in zip(columns, row_sums, strict=True):
                            target, value = address(2, C, i, j, stored), builder.load(total)
                            if stored != vector:
                                value = builder.fpext(value, stored)
                            if adding:
                                value = builder.fadd(value, builder.load(target, align=1))
                            builder.store(value, target, align=1)

    def block(_: Any, A: Any, B: Any, C: Any, i: Any, j: Any, add: Any) -> Any:
        if B.layout != "C" or C.layout != "C" or A.dtype != B.dtype:
            return None
        return types.void(A, B, C, types.intp, types.intp, types.boolean), generate

    return intrinsic(block)


full_block = _product_block(BLOCK_ROWS, vectorised=True)
row_block = _product_block(1, vectorised=True)
column_block = _product_block(BLOCK_ROWS, vectorised=False)
single_entry = _product_block(1, vectorised=False)


def _profile_of(_: Any, x: Any, constants: Any, steps: Any) -> Any:
    """A formula's value. Its `steps`, joined by semicolons, must be known at compile time."""
    if not isinstance(steps, types.StringLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        return Vectors(builder, x.bitwidth).profile(steps.literal_value.split(";"), args[0], values)

    return x(x, constants, steps), generate


profile_of: Any = intrinsic(prefer_literal=True)(_profile_of)
