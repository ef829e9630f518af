"""Register-blocked matrix products, as LLVM vector code for numba.

BLAS copies both operands into its own layout before it multiplies. When one side has only a
few columns, that copy costs as much as the arithmetic. These blocks read operands in place.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .vectors import Vectors

Value = Any  # of LLVM
STRIP_VECTORS = 4  # sums in flight, which hide the latency of one


class Blocks(Vectors):
    """Emits loops and blocks of products, on vectors of `n_bytes`."""

    def __init__(self, builder: Any, bits: int, n_bytes: int) -> None:
        self.width = 8 * n_bytes // bits
        super().__init__(builder, bits, self.width)
        # Sums may fill 24 of AVX-512's 32 registers, and 12 of 16 otherwise.
        self.n_across = 4 if n_bytes == 64 else 2

    def offset(self, *terms: Any) -> Value:
        """A sum of integers, and of tuples that stand for products."""

        def value(term: Any) -> Value:
            if isinstance(term, tuple):
                return self.builder.mul(*map(value, term))
            return cgutils.intp_t(term) if isinstance(term, int) else term

        total = value(0)
        for term in terms:
            total = self.builder.add(total, value(term))
        return total

    def at(self, pointer: Value, *terms: Any) -> Value:
        return self.builder.gep(pointer, [self.offset(*terms)], inbounds=True)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Value]:
        bounds = map(self.offset, (start, stop, step))
        with cgutils.for_range_slice(self.builder, *bounds) as (index, _):
            yield index

    def least(self, a: Any, b: Any) -> Value:
        a = self.offset(a)
        b = self.offset(b)
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    def mask(self, count: Value) -> Value:
        """Of the first `count` lanes."""
        word = ir.IntType(32)
        kind = ir.VectorType(word, self.width)
        count = self.builder.trunc(self.least(count, self.width), word)
        first = self.builder.insert_element(kind(ir.Undefined), count, word(0))
        counts = self.builder.shuffle_vector(first, first, kind(None))
        return self.builder.icmp_signed("<", kind([*range(self.width)]), counts)

    def _masked(self, name: str, kind: Any, result: Any, *args: Value) -> Value:
        name = f"llvm.masked.{name}.v{self.width}{kind.element.intrinsic_name}.p0"
        signature = ir.FunctionType(result, [each.type for each in args])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), args
        )

    def load(self, pointer: Value, mask: Value = None) -> Value:
        kind = ir.VectorType(pointer.type.pointee, self.width)
        pointer = self.builder.bitcast(pointer, kind.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=1)
        return self._masked("load", kind, kind, pointer, ir.IntType(32)(1), mask, kind(None))

    def store(self, value: Value, pointer: Value, add: bool = False, mask: Value = None) -> None:
        """Write a vector, or add it. The memory may hold float64 where the vector is float32."""
        kind = ir.VectorType(pointer.type.pointee, self.width)
        value = value if value.type == kind else self.builder.fpext(value, kind)
        value = self.builder.fadd(value, self.load(pointer, mask)) if add else value
        pointer = self.builder.bitcast(pointer, kind.as_pointer())
        if mask is None:
            self.builder.store(value, pointer, align=1)
        else:
            self._masked("store", kind, ir.VoidType(), value, pointer, ir.IntType(32)(1), mask)

    def block(
        self,
        rows: Sequence[Value],
        row_step: Any,
        columns: Value,
        column_step: Any,
        n_vectors: int,
        depth: Any,
        term: Callable[[Value, Value, Value], Value] | None = None,
        mask: Value = None,
        place: Callable[[Value], Value] = lambda k: k,
    ) -> Iterator[tuple[int, int, Value]]:
        """Yield (row, first column, Σ row[k] * columns[place(k)]), summed in registers."""
        builder = self.builder
        firsts = range(0, n_vectors * self.width, self.width)
        sums = [[cgutils.alloca_once_value(builder, self.type(None)) for _ in firsts] for _ in rows]
        with self.loop(0, depth) as k:
            line = self.at(columns, (place(k), column_step))
            right = [self.load(self.at(line, j), mask) for j in firsts]
            for row, row_sums in zip(rows, sums, strict=True):
                left = self.broadcast(builder.load(self.at(row, (k, row_step))))
                for factor, total in zip(right, row_sums, strict=True):
                    builder.store(
                        (term or self.multiply_add)(left, factor, builder.load(total)), total
                    )
        for i, row_sums in enumerate(sums):
            for j, total in zip(firsts, row_sums, strict=True):
                yield i, j, builder.load(total)


def are_contiguous(*kinds: Any) -> bool:
    """Vectors are loaded along rows, so code for any other layout must not compile."""
    return all(kind.layout == "C" for kind in kinds)


def arrays_of(context: Any, builder: Any, kinds: Sequence[Any], args: Sequence[Value]) -> list[Any]:
    """Of each numba array: its data, its shape, and its strides in items."""
    arrays = [
        context.make_array(kind)(context, builder, arg)
        for kind, arg in zip(kinds, args, strict=False)
    ]
    return [
        (
            each.data,
            cgutils.unpack_tuple(builder, each.shape),
            [
                builder.sdiv(step, each.itemsize)
                for step in cgutils.unpack_tuple(builder, each.strides)
            ],
        )
        for each in arrays
    ]


def _thin_product(_: Any, A: Any, B: Any, C: Any, add: Any, n_bytes: Any) -> Any:
    """C = A @ B or, with `add`, C += A @ B."""
    if not (isinstance(n_bytes, types.IntegerLiteral) and are_contiguous(B, C)):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Blocks(builder, A.dtype.bitwidth, n_bytes.literal_value)
        (a, (n_rows, depth), a_steps), (b, (_, width), b_steps), (c, _, c_steps) = arrays_of(
            context, builder, (A, B, C), args
        )
        pair = code.offset(2 * code.width)
        paired = builder.sub(width, builder.srem(width, pair))

        def columns(first: Any, last: Any, height: int, n_vectors: int, adds: bool) -> None:
            with (
                code.loop(0, n_rows, height) as i,
                code.loop(first, last, n_vectors * code.width) as j,
            ):
                # Past the edge the last row is repeated, and its sums are dropped.
                numbers = [
                    code.least(code.offset(i, r), code.offset(n_rows, -1)) for r in range(height)
                ]
                rows = [code.at(a, (number, a_steps[0])) for number in numbers]
                mask = code.mask(builder.sub(width, j)) if n_vectors == 1 else None
                for r, q, total in code.block(
                    rows, a_steps[1], code.at(b, j), b_steps[0], n_vectors, depth, mask=mask
                ):
                    with builder.if_then(
                        builder.icmp_signed("<", code.offset(i, r), n_rows), likely=True
                    ):
                        code.store(total, code.at(c, (numbers[r], c_steps[0]), j, q), adds, mask)

        with builder.if_else(args[3]) as branches:
            for branch, adds in zip(branches, (True, False), strict=True):
                with branch:
                    columns(0, paired, 6, 2, adds)
                    columns(paired, width, 8, 1, adds)

    return types.void(A, B, C, types.boolean, n_bytes), generate


thin_product: Any = intrinsic(prefer_literal=True)(_thin_product)


def _strip_product(_: Any, A: Any, strip: Any, C: Any, n_bytes: Any) -> Any:
    """C = A @ strip, for a CSR matrix as (values, columns, starts). C may be the narrower."""
    if not (isinstance(n_bytes, types.IntegerLiteral) and are_contiguous(strip)):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Blocks(builder, strip.dtype.bitwidth, n_bytes.literal_value)
        parts = arrays_of(context, builder, A.types, cgutils.unpack_tuple(builder, args[0]))
        values, columns, starts = (data for data, _, _ in parts)
        (b, _, b_steps), (c, (n_rows, width), c_steps) = arrays_of(
            context, builder, (strip, C), args[1:]
        )

        def integer(pointer: Value, *terms: Any) -> Value:
            return builder.sext(builder.load(code.at(pointer, *terms)), cgutils.intp_t)

        with code.loop(0, n_rows) as i:
            first = integer(starts, i)
            row = code.at(values, first)
            depth = builder.sub(integer(starts, i, 1), first)
            place = partial(integer, columns, first)
            for _, q, total in code.block(
                [row], 1, b, b_steps[0], STRIP_VECTORS, depth, place=place
            ):
                mask = code.mask(code.offset(width, -q))
                code.store(total, code.at(c, (i, c_steps[0]), q), mask=mask)

    return types.void(A, strip, C, n_bytes), generate


strip_product: Any = intrinsic(prefer_literal=True)(_strip_product)


def _apply_profile(_: Any, values: Any, constants: Any, spec: Any) -> Any:
    """In place. `spec` is the bytes in a vector and then the formula's steps, joined by ";"."""
    if not isinstance(spec, types.StringLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        n_bytes, *steps = spec.literal_value.split(";")
        code = Blocks(builder, values.dtype.bitwidth, int(n_bytes))
        (data, (size,), _), (numbers, _, _) = arrays_of(context, builder, (values, constants), args)
        profile = code.profile(steps, numbers)
        whole = builder.sub(size, builder.srem(size, code.offset(code.width)))
        for first, last, mask in (
            (0, whole, None),
            (whole, size, code.mask(builder.sub(size, whole))),
        ):
            with code.loop(first, last, code.width) as i:
                code.store(profile(code.load(code.at(data, i), mask)), code.at(data, i), mask=mask)

    return types.void(values, constants, spec), generate


apply_profile: Any = intrinsic(prefer_literal=True)(_apply_profile)
