"""Register-blocked matrix products, as LLVM vector code for numba.

BLAS copies both operands into its own layout before it multiplies. When one side has only a
few columns, that copy costs as much as the arithmetic. These blocks read operands in place.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .base import BLOCK_ROWS
from .vectors import Vectors

# This is a value of LLVM: the result of an instruction, or a constant.
Value = Any
AVX512_BYTES = 64
# A strip is so many vectors wide, since so many sums in flight hide the latency of one.
STRIP_VECTORS = 4
# A block of a thin product has this many rows where it is only one vector wide.
_NARROW_BLOCK_ROWS = 8


class Blocks(Vectors):
    """Emits loops and blocks of products, on vectors of `n_bytes`."""

    def __init__(self, builder: Any, bits: int, n_bytes: int) -> None:
        super().__init__(builder, bits, lanes=8 * n_bytes // bits)
        # A block is so many vectors wide. Its sums fill 24 of AVX-512's 32 registers, or 12 of 16.
        self.n_across = 4 if n_bytes == AVX512_BYTES else 2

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
        """The address that lies `offset(*terms)` items after `pointer`."""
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

    def row_numbers(self, first: Value, height: int, n_rows: Value) -> list[Value]:
        """The rows of a block. Past the edge the last is repeated, and its sums are not stored."""
        return [self.least(self.offset(first, r), self.offset(n_rows, -1)) for r in range(height)]

    def round_down(self, number: Value, multiple: int) -> Value:
        return self.builder.sub(number, self.builder.srem(number, self.offset(multiple)))

    def mask(self, count: Value) -> Value:
        """A mask of the first `count` lanes."""
        word = ir.IntType(32)
        kind = ir.VectorType(word, self.lanes)
        count = self.builder.trunc(self.least(count, self.lanes), word)
        first = self.builder.insert_element(kind(ir.Undefined), count, word(0))
        counts = self.builder.shuffle_vector(first, first, kind(None))
        return self.builder.icmp_signed("<", kind(list(range(self.lanes))), counts)

    def _masked(self, name: str, kind: Any, result: Any, *args: Value) -> Value:
        name = f"llvm.masked.{name}.v{self.lanes}{kind.element.intrinsic_name}.p0"
        signature = ir.FunctionType(result, [each.type for each in args])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, args)

    def load(self, pointer: Value, mask: Value = None) -> Value:
        kind = ir.VectorType(pointer.type.pointee, self.lanes)
        pointer = self.builder.bitcast(pointer, kind.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=1)
        return self._masked("load", kind, kind, pointer, ir.IntType(32)(1), mask, kind(None))

    def store(self, value: Value, pointer: Value, add: Any = False, mask: Value = None) -> None:
        """Write a vector, or add it. The memory may hold float64 where the vector is float32.

        `add` is a bool of Python, or of LLVM if it is known only when the code runs.
        """
        kind = ir.VectorType(pointer.type.pointee, self.lanes)
        if value.type != kind:
            value = self.builder.fpext(value, kind)
        if add is not False:
            total = self.builder.fadd(value, self.load(pointer, mask))
            value = total if add is True else self.builder.select(add, total, value)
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
        last_mask: Value = None,
        place: Callable[[Value], Value] = lambda k: k,
    ) -> Iterator[tuple[int, int, Value]]:
        """Yield (row, first column, Σ row[k] * columns[place(k)]), summed in registers.

        `rows` point to the rows of the left factor, whose entries are `row_step` apart. `columns`
        points to the right factor, whose rows are `column_step` apart, and of which `n_vectors`
        vectors are read, the last under its mask. `term(left, right, total)` takes the place of a
        multiply-add.
        """
        builder = self.builder
        add_term = term or self.multiply_add
        firsts = range(0, n_vectors * self.lanes, self.lanes)
        sums = [[cgutils.alloca_once_value(builder, self.type(None)) for _ in firsts] for _ in rows]
        with self.loop(0, depth) as k:
            line = self.at(columns, (place(k), column_step))
            right = [self.load(self.at(line, j)) for j in firsts[:-1]]
            right.append(self.load(self.at(line, firsts[-1]), last_mask))
            for row, row_sums in zip(rows, sums, strict=True):
                left = self.broadcast(builder.load(self.at(row, (k, row_step))))
                for factor, total in zip(right, row_sums, strict=True):
                    builder.store(add_term(left, factor, builder.load(total)), total)
        for i, row_sums in enumerate(sums):
            for j, total in zip(firsts, row_sums, strict=True):
                yield i, j, builder.load(total)


def are_contiguous(*kinds: Any) -> bool:
    """Whether these arrays are stored by rows, as they must be for vectors to be loaded."""
    return all(kind.layout == "C" for kind in kinds)


class ArrayParts(NamedTuple):
    """A numba array as values of LLVM. The strides count items, not bytes."""

    data: Value
    shape: list[Value]
    strides: list[Value]


def arrays_of(
    context: Any, builder: Any, kinds: Sequence[Any], args: Sequence[Value]
) -> list[ArrayParts]:
    """The parts of the first arguments, which are numba arrays of these kinds."""
    arrays = [
        context.make_array(kind)(context, builder, arg)
        for kind, arg in zip(kinds, args, strict=False)
    ]
    found = []
    for array in arrays:
        data = array.data
        shape = cgutils.unpack_tuple(builder, array.shape)
        byte_strides = cgutils.unpack_tuple(builder, array.strides)
        strides = [builder.sdiv(stride, array.itemsize) for stride in byte_strides]
        found.append(ArrayParts(data, shape, strides))
    return found


def _thin_product(_: Any, A: Any, B: Any, C: Any, add: Any, n_bytes: Any) -> Any:
    """C = A @ B or, with `add`, C += A @ B."""
    if not (isinstance(n_bytes, types.IntegerLiteral) and are_contiguous(B, C)):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Blocks(builder, A.dtype.bitwidth, n_bytes.literal_value)
        a, b, c = arrays_of(context, builder, (A, B, C), args)
        _, _, _, should_add, _ = args
        n_rows, depth = a.shape
        _, width = b.shape

        def emit_block(i: Value, j: Value, height: int, n_vectors: int) -> None:
            numbers = code.row_numbers(i, height, n_rows)
            rows = [code.at(a.data, (number, a.strides[0])) for number in numbers]
            last = (n_vectors - 1) * code.lanes
            mask = code.mask(builder.sub(width, code.offset(j, last)))
            columns = code.at(b.data, j)
            sums = code.block(
                rows, a.strides[1], columns, b.strides[0], n_vectors, depth, last_mask=mask
            )
            for r, q, total in sums:
                is_inside = builder.icmp_signed("<", code.offset(i, r), n_rows)
                with builder.if_then(is_inside, likely=True):
                    place = code.at(c.data, (numbers[r], c.strides[0]), j, q)
                    code.store(total, place, should_add, mask if q == last else None)

        # Each block reads A once, so the widest go first, and one narrower block takes the rest.
        padded = code.round_down(code.offset(width, code.lanes - 1), code.lanes)
        first = code.offset(0)
        for n_vectors in range(code.n_across, 0, -1):
            step = n_vectors * code.lanes
            height = BLOCK_ROWS if n_vectors > 1 else _NARROW_BLOCK_ROWS
            stop = code.offset(first, code.round_down(builder.sub(padded, first), step))
            with code.loop(0, n_rows, height) as i, code.loop(first, stop, step) as j:
                emit_block(i, j, height, n_vectors)
            first = stop

    return types.void(A, B, C, types.boolean, n_bytes), generate


thin_product: Any = intrinsic(prefer_literal=True)(_thin_product)


def _panel_product(_: Any, A: Any, panel: Any, C: Any, add: Any) -> Any:
    """C = A @ panel or, with `add`, C += A @ panel, in AVX-512.

    The panel is one block wide, and C may be narrower. The rows of C must each be in one piece.
    """
    if not are_contiguous(panel):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Blocks(builder, A.dtype.bitwidth, AVX512_BYTES)
        a, b, c = arrays_of(context, builder, (A, panel, C), args)
        _, _, _, should_add = args
        n_rows, depth = a.shape
        _, width = c.shape
        with code.loop(0, n_rows, BLOCK_ROWS) as i:
            numbers = code.row_numbers(i, BLOCK_ROWS, n_rows)
            rows = [code.at(a.data, (number, a.strides[0])) for number in numbers]
            sums = list(code.block(rows, a.strides[1], b.data, b.strides[0], code.n_across, depth))
            for r, q, total in sums:
                is_inside = builder.icmp_signed("<", code.offset(i, r), n_rows)
                with builder.if_then(is_inside, likely=True):
                    place = code.at(c.data, (numbers[r], c.strides[0]), q)
                    code.store(total, place, should_add, code.mask(code.offset(width, -q)))

    return types.void(A, panel, C, types.boolean), generate


panel_product: Any = intrinsic(_panel_product)


def _strip_product(_: Any, A: Any, strip: Any, C: Any, n_bytes: Any) -> Any:
    """C = A @ strip, for a CSR matrix as (values, columns, starts). C may be the narrower."""
    if not (isinstance(n_bytes, types.IntegerLiteral) and are_contiguous(strip)):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Blocks(builder, strip.dtype.bitwidth, n_bytes.literal_value)
        parts = arrays_of(context, builder, A.types, cgutils.unpack_tuple(builder, args[0]))
        values, columns, starts = (part.data for part in parts)
        b, c = arrays_of(context, builder, (strip, C), args[1:])
        n_rows, width = c.shape

        def integer(pointer: Value, *terms: Any) -> Value:
            return builder.sext(builder.load(code.at(pointer, *terms)), cgutils.intp_t)

        with code.loop(0, n_rows) as i:
            first = integer(starts, i)
            row = code.at(values, first)
            depth = builder.sub(integer(starts, i, 1), first)
            place = partial(integer, columns, first)
            sums = code.block([row], 1, b.data, b.strides[0], STRIP_VECTORS, depth, place=place)
            for _, q, total in sums:
                mask = code.mask(code.offset(width, -q))
                code.store(total, code.at(c.data, (i, c.strides[0]), q), mask=mask)

    return types.void(A, strip, C, n_bytes), generate


strip_product: Any = intrinsic(prefer_literal=True)(_strip_product)


def _apply_profile(_: Any, values: Any, constants: Any, spec: Any) -> Any:
    """Apply a profile to `values` in place.

    `spec` is the bytes in a vector and then the formula's steps, joined by semicolons.
    """
    if not isinstance(spec, types.StringLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        n_bytes, *steps = spec.literal_value.split(";")
        code = Blocks(builder, values.dtype.bitwidth, int(n_bytes))
        array, numbers = arrays_of(context, builder, (values, constants), args)
        (size,) = array.shape
        profile = code.profile(steps, numbers.data)

        def emit_range(first: Any, last: Any, mask: Value = None) -> None:
            with code.loop(first, last, code.lanes) as i:
                result = profile(code.load(code.at(array.data, i), mask))
                code.store(result, code.at(array.data, i), mask=mask)

        whole = code.round_down(size, code.lanes)
        remainder = code.mask(builder.sub(size, whole))
        emit_range(0, whole)
        emit_range(whole, size, remainder)

    return types.void(values, constants, spec), generate


apply_profile: Any = intrinsic(prefer_literal=True)(_apply_profile)
