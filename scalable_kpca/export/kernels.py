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
    **{name: name.capitalize() for name in ("exp", "tanh", "sin", "sqrt", "log")},
}


def cosine(angles: Value) -> Value:
    return (angles + np.pi / 2).apply("Sin")  # older runtimes have no Cos in float64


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


def _norms(X: Value) -> Value:
    return (X * X).sums()


def _pairing(kernel: Any, X: Value, Y: Value, by_differences: bool) -> Value:
    if by_differences and kernel.pairing in ("sqeuclidean", "cityblock", "chi2"):
        gaps = (X := X.apply("Unsqueeze", [1])) - Y
        if kernel.pairing == "chi2":
            return (gaps * gaps / (X + Y).where("Equal", 0, 1)).sums(keeps=False)
        return (gaps.apply("Abs") if kernel.pairing == "cityblock" else gaps * gaps).sums(
            keeps=False
        )
    if kernel.pairing == "cosine":
        X, Y = (each / _norms(each).apply("Sqrt").where("Equal", 0, 1) for each in (X, Y))
    products = X @ Y.apply("Transpose")
    if kernel.pairing in ("dot", "cosine"):
        return products
    union = _norms(X) + _norms(Y).apply("Transpose") - products
    if kernel.pairing == "tanimoto":
        return X.graph.node("Where", union.apply("Equal", 0), 1, products / union)
    return (union - products).where("Less", 0, 0)


def _own_pairing(kernel: Any, X: Value) -> Value:
    norms = _norms(X)
    if kernel.pairing == "cosine":
        return norms.where("Greater", 0, 1)
    return norms if kernel.pairing == "dot" else (X * 0).sums() + int(kernel.pairing == "tanimoto")


def values_of(
    kernel: Any, width: int, X: Value, Y: Value | None = None, by_differences: bool = False
) -> Value:
    """k(X, Y) for scaled rows of this width or, with no Y, k(x, x) as a column."""
    if kernel.pairing == "combination":
        parts = kernel.k1, kernel.k2
        first, second = (values_of(part, width, X, Y, by_differences) for part in parts)
        return type(kernel).combine(first, second)
    if kernel.pairing == "constant":
        rows = (X * 0).sums() + float(kernel.value)
        return rows if Y is None else rows + (Y * 0).sums().apply("Transpose")
    formula = kernel.formula() if kernel.pairing in PAIRINGS else None
    columns, length_scale = kernel.own_view
    width = int(kernel.view_width(width))

    def viewed(rows: Value) -> Value:
        rows = rows if columns is None else rows.apply("Gather", list(columns), axis=1)
        return rows if length_scale is None else rows / checked_scales(length_scale, width)

    if Y is None:
        paired = _own_pairing(kernel, viewed(X))
    else:
        paired = _pairing(kernel, viewed(X), viewed(Y), by_differences)
    if formula is None:
        return paired
    argument = paired * kernel.coefficient(width)
    return evaluate(formula.steps, argument, formula.constants, _operations(X.graph))
