"""Arithmetic on the processor's vectors as LLVM code, and a profile's formula in it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ..kernels.formula import evaluate
from .base import SMALLEST_EXPONENT

OPERATIONS = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "negative",
    "absolute",
    "maximum",
    "minimum",
    "sqrt",
    "exp",
)
# Only fused multiply-add is allowed: reassociation would undo the range reduction.
_FLAGS = ("contract",)
# These add up to ln 2. The first has so few digits that a whole number times it is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.42860682030941723212e-6
# For floats of so many bits, the Taylor series of exp is cut at this degree.
_EXP_DEGREE = {32: 7, 64: 12}


class Vectors:
    """Emits operations on `lanes` floats of `bits` bits each."""

    def __init__(self, builder: Any, bits: int, lanes: int) -> None:
        self.builder = builder
        self.bits = bits
        self.lanes = lanes
        self.element = ir.FloatType() if bits == 32 else ir.DoubleType()
        self.type = self._of(self.element)
        self._integers = self._of(ir.IntType(bits))

    def _of(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes)

    def constant(self, value: float, kind: Any = None) -> Any:
        return (kind or self.type)([value] * self.lanes)

    def broadcast(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.type(ir.Undefined), scalar, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, first, self._of(ir.IntType(32))(None))

    def _intrinsic(self, name: str, *args: Any) -> Any:
        suffix = f"v{self.lanes}f{self.bits}"
        kind = ir.FunctionType(self.type, [self.type] * len(args))
        function = cgutils.get_or_insert_function(
            self.builder.module, kind, f"llvm.{name}.{suffix}"
        )
        return self.builder.call(function, args)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self._intrinsic("fmuladd", a, b, c)

    def add(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b, flags=_FLAGS)

    def subtract(self, a: Any, b: Any) -> Any:
        return self.builder.fsub(a, b, flags=_FLAGS)

    def multiply(self, a: Any, b: Any) -> Any:
        return self.builder.fmul(a, b, flags=_FLAGS)

    def divide(self, a: Any, b: Any) -> Any:
        return self.builder.fdiv(a, b)

    def negative(self, a: Any) -> Any:
        return self.builder.fneg(a)

    def absolute(self, a: Any) -> Any:
        return self._intrinsic("fabs", a)

    def sqrt(self, a: Any) -> Any:
        return self._intrinsic("sqrt", a)

    def maximum(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", b, a), b, a)

    def minimum(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", b, a), b, a)

    def exp(self, x: Any) -> Any:
        """exp(x) = 2ⁿ exp(r) with |r| ≤ ln(2) / 2."""
        builder = self.builder
        constant = self.constant
        info = np.finfo(f"float{self.bits}")
        # At this bound the result is already infinite.
        x = self.minimum(x, constant(info.maxexp * math.log(2)))

        # Adding this leaves n, with the exponent's bias, in the lowest bits.
        rounder = constant(1.5 * 2.0**info.nmant + info.maxexp - 1)
        shifted = self.multiply_add(x, constant(1 / math.log(2)), rounder)
        n = builder.fsub(shifted, rounder)
        r = self.multiply_add(n, constant(-_LN2_HIGH), x)
        r = self.multiply_add(n, constant(-_LN2_LOW), r)

        value = constant(1 / math.factorial(_EXP_DEGREE[self.bits]))
        for degree in reversed(range(_EXP_DEGREE[self.bits])):
            value = self.multiply_add(value, r, constant(1 / math.factorial(degree)))

        # Shifting n into the bits of the exponent gives 2ⁿ.
        biased_n = builder.bitcast(shifted, self._integers)
        power = builder.shl(biased_n, constant(info.nmant, self._integers))
        value = builder.fmul(value, builder.bitcast(power, self.type))
        is_tiny = builder.fcmp_ordered("<", x, constant(SMALLEST_EXPONENT[info.dtype]))
        return builder.select(is_tiny, constant(0.0), value)

    def profile(self, steps: Sequence[str], constants: Any) -> Callable[[Any], Any]:
        """A function that emits the formula. `constants` points to its numbers."""
        n_constants = len([word for step in steps for word in step.split()[1:] if word[0] == "c"])
        places = (self.builder.gep(constants, [cgutils.intp_t(n)]) for n in range(n_constants))
        numbers = [self.broadcast(self.builder.load(place)) for place in places]
        operations = {name: getattr(self, name) for name in OPERATIONS}
        return lambda argument: evaluate(steps, argument, numbers, operations)
