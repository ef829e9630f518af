"""A kernel's profile as a list of arithmetic steps, which every back end can translate.

The profile is called once with a symbol in place of an array, and numpy's ufuncs record themselves.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_OPERATORS = ("add", "subtract", "multiply", "divide", "negative")
_UNDEFINED_BELOW_ZERO = ("sqrt", "log", "log1p", "power")
FUNCTIONS = ("absolute", "maximum", "minimum", "exp", "tanh", "cos", "sin", *_UNDEFINED_BELOW_ZERO)
OPERATIONS = (*_OPERATORS, *FUNCTIONS)
# These ufuncs are recorded as powers.
_EXPONENTS = {"square": 2, "reciprocal": -1}
# A whole power up to this is recorded as a product.
_LONGEST_UNROLLED_POWER = 16
# Each of these gives an operation's derivatives by its operands, from those and its result.
_PARTIALS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda a, b, result: (1, 1),
    "subtract": lambda a, b, result: (1, -1),
    "multiply": lambda a, b, result: (b, a),
    "divide": lambda a, b, result: (1 / b, -result / b),
    "power": lambda a, b, result: (b * a ** (b - 1), result * np.log(a)),
    "maximum": lambda a, b, result: (np.where(a >= b, 1, 0), np.where(a < b, 1, 0)),
    "minimum": lambda a, b, result: (np.where(a <= b, 1, 0), np.where(a > b, 1, 0)),
    "negative": lambda a, result: (-1,),
    "absolute": lambda a, result: (np.sign(a),),
    "exp": lambda a, result: (result,),
    "tanh": lambda a, result: (1 - result**2,),
    "cos": lambda a, result: (-np.sin(a),),
    "sin": lambda a, result: (np.cos(a),),
    "sqrt": lambda a, result: (0.5 / result,),
    "log": lambda a, result: (1 / a,),
    "log1p": lambda a, result: (1 / (1 + a),),
}


class Formula(NamedTuple):
    """Steps such as "multiply v0 c1": a ufunc, of earlier values and of constants.

    v0 is the argument, and v1 the result of the first step. Constants stand apart, so that code
    compiled for the steps serves any parameters.
    """

    steps: tuple[str, ...]
    constants: tuple[float, ...]

    @property
    def operations(self) -> set[str]:
        return {step.split()[0] for step in self.steps}

    @property
    def is_chain(self) -> bool:
        """Whether each step takes only the result of the one before it, and constants."""
        return all(
            operand.startswith("c") or operand == f"v{number}"
            for number, step in enumerate(self.steps)
            for operand in step.split()[1:]
        )

    def slopes(self, argument: Any) -> Any:
        """The profile's derivative at each entry."""
        constants = [(np.float64(each), None) for each in self.constants]
        operations = {name: partial(_by_chain_rule, name) for name in OPERATIONS}
        with np.errstate(all="ignore"):
            _, slopes = evaluate(self.steps, (argument, 1.0), constants, operations)
        return slopes


def _by_chain_rule(name: str, *operands: tuple[Any, Any]) -> tuple[Any, Any]:
    """Apply an operation to pairs of a value and its derivative, which for a constant is None."""
    values, slopes = zip(*operands, strict=True)
    result = getattr(np, name)(*values)
    slope: Any = 0
    for outer, inner in zip(_PARTIALS[name](*values, result), slopes, strict=True):
        if inner is not None:
            # A term that is clipped flat stays flat, even under a root.
            slope = slope + np.where(inner == 0, 0, outer * inner)
    return result, slope


def evaluate(
    steps: Sequence[str], argument: Any, constants: Sequence[Any], operations: Mapping[str, Any]
) -> Any:
    """Follow the steps, with values of any kind that `operations` takes."""
    values = [argument]

    def value_of(operand: str) -> Any:
        number = int(operand[1:])
        return values[number] if operand.startswith("v") else constants[number]

    for step in steps:
        name, *operands = step.split()
        inputs = [value_of(operand) for operand in operands]
        values.append(operations[name](*inputs))
    return values[-1]


class _Symbol(NDArrayOperatorsMixin):
    """Stands for the result of the last step so far, and records what is done with it."""

    def __init__(self, steps: list[str], constants: list[float]) -> None:
        self.steps = steps
        self.constants = constants
        self.name = f"v{len(steps)}"

    def __array__(self, *args: object, **options: object) -> Any:
        raise TypeError("a symbol has no values")

    def _operand(self, value: Any) -> str:
        if isinstance(value, _Symbol):
            return value.name
        self.constants.append(float(value))
        return f"c{len(self.constants) - 1}"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if name in _EXPONENTS:
            inputs = (*inputs, _EXPONENTS[name])
            name = "power"
        if name == "power" and isinstance(inputs[1], Real):
            power = float(inputs[1])
            if power.is_integer() and 1 <= abs(power) <= _LONGEST_UNROLLED_POWER:
                product: Any = reduce(operator.mul, [self] * int(abs(power)))
                return 1 / product if power < 0 else product
            if power == 0.5:
                return np.sqrt(self)
        if name not in OPERATIONS or method != "__call__" or options:
            return NotImplemented
        self.steps.append(" ".join([name, *map(self._operand, inputs)]))
        return _Symbol(self.steps, self.constants)


def trace(profile: Callable[[Any], Any], of_distance: bool) -> Formula | None:
    """The formula of `profile`, or None if it is more than arithmetic on its argument."""
    symbol = _Symbol([], [])
    try:
        result = profile(symbol)
    except (TypeError, AttributeError, ValueError):
        return None
    if not (isinstance(result, _Symbol) and result.name == f"v{len(symbol.steps)}"):
        return None
    formula = Formula(tuple(symbol.steps), tuple(symbol.constants))
    if of_distance and formula.operations.intersection(_UNDEFINED_BELOW_ZERO):
        # Rounding can leave a distance just below zero.
        return trace(lambda t: profile(np.maximum(t, 0)), of_distance=False)
    return formula
