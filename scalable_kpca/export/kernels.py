"""A kernel in ONNX: one translation for each pairing, and one more of the profile's formula."""

from functools import partial
from typing import Any

import numpy as np

from ..backends.tiles import SAFE_SQUARED_NORM
from ..data.arrays import FLOAT64, Array, squared_norms
from ..errors import InputError
from ..kernels.columns import checked_scales
from ..kernels.formula import evaluate
from ..kernels.pairings import PAIRINGS
from .graph import Graph, Value

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "exp": "Exp",
    "tanh": "Tanh",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "log": "Log",
}


def cosine(angles: Value) -> Value:
    # Older runtimes have no Cos in float64.
    return (angles + np.pi / 2).apply("Sin")


def _operations(graph: Graph) -> dict[str, Any]:
    direct = {name: partial(graph.node, operator) for name, operator in _OPERATORS.items()}
    return direct | {"cos": cosine, "log1p": lambda value: (value + 1).apply("Log")}


def check_exportable(kernel: Any) -> None:
    """Only the kernels that are known here are translated. Any other is refused."""
    for leaf in kernel.leaf_kernels():
        has_formula = leaf.pairing in PAIRINGS and leaf.formula() is not None
        if not (has_formula or leaf.pairing in ("constant", "tanimoto", "lookup")):
            raise InputError(
                f"The kernel {leaf!r} is Python code, which ONNX cannot hold. Use a named kernel, "
                "or a RadialKernel or InnerProductKernel whose profile is numpy arithmetic."
            )


def takes_differences(leaf: Any, points: Array) -> bool:
    """Whether each pair of rows needs a value for each column, given the model's scaled points."""
    if leaf.pairing != "sqeuclidean":
        return leaf.pairing in ("cityblock", "chi2")
    # ‖x‖² + ‖y‖² - 2x·y loses the digits of two rows that are both far from the origin.
    seen = leaf.view_of(points)
    farthest = leaf.coefficient(seen.shape[1]) * squared_norms(seen).max()
    return leaf.has_cusp() or farthest > SAFE_SQUARED_NORM[FLOAT64]


def _squared_norms(X: Value) -> Value:
    return (X * X).sums()


def unit_rows(X: Value) -> Value:
    return X / _squared_norms(X).apply("Sqrt").replaced_where("Equal", 0, 1)


def _pairing_by_differences(pairing: str, X: Value, Y: Value) -> Value:
    """A distance between all pairs of rows, as a sum of one term for each column."""
    X = X.apply("Unsqueeze", [1])
    differences = X - Y
    if pairing == "cityblock":
        terms = differences.apply("Abs")
    elif pairing == "chi2":
        terms = differences * differences / (X + Y).replaced_where("Equal", 0, 1)
    else:
        terms = differences * differences
    return terms.sums(keepdims=False)


def _pairing_by_products(pairing: str, X: Value, Y: Value) -> Value:
    """A pairing of all pairs of rows, from one matrix product."""
    if pairing == "cosine":
        X = unit_rows(X)
        Y = unit_rows(Y)
    products = X @ Y.apply("Transpose")
    if pairing in ("dot", "cosine"):
        return products

    union = _squared_norms(X) + _squared_norms(Y).apply("Transpose") - products
    if pairing == "tanimoto":
        return X.graph.node("Where", union.apply("Equal", 0), 1, products / union)
    # What remains is the squared distance, which rounding must not make negative.
    return (union - products).replaced_where("Less", 0, 0)


def _pairing_with_itself(pairing: str, X: Value) -> Value:
    """The pairing of each row with itself, as a column."""
    if pairing == "dot":
        return _squared_norms(X)
    if pairing == "cosine":
        return _squared_norms(X).replaced_where("Greater", 0, 1)
    if pairing == "tanimoto":
        return X.zero_column() + 1
    return X.zero_column()


def values_of(
    kernel: Any, width: int, X: Value, Y: Value | None = None, by_differences: bool = False
) -> Value:
    """k(X, Y) for scaled rows of this width or, with no Y, k(x, x) as a column."""
    pairing = kernel.pairing
    if pairing == "combination":
        first = values_of(kernel.k1, width, X, Y, by_differences)
        second = values_of(kernel.k2, width, X, Y, by_differences)
        return type(kernel).combine(first, second)
    if pairing == "constant":
        column = X.zero_column() + float(kernel.value)
        return column if Y is None else column + Y.zero_column().apply("Transpose")

    columns, length_scale = kernel.own_view
    view_width = int(kernel.view_width(width))

    def viewed(rows: Value) -> Value:
        if columns is not None:
            rows = rows.apply("Gather", list(columns), axis=1)
        if length_scale is not None:
            rows = rows / checked_scales(length_scale, view_width)
        return rows

    if Y is None:
        paired = _pairing_with_itself(pairing, viewed(X))
    elif by_differences and pairing in ("sqeuclidean", "cityblock", "chi2"):
        paired = _pairing_by_differences(pairing, viewed(X), viewed(Y))
    else:
        paired = _pairing_by_products(pairing, viewed(X), viewed(Y))

    formula = kernel.formula() if pairing in PAIRINGS else None
    if formula is None:
        return paired
    argument = paired * kernel.coefficient(view_width)
    return evaluate(formula.steps, argument, formula.constants, _operations(X.graph))
