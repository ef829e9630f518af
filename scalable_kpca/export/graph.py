"""ONNX nodes, recorded by doing arithmetic on their values.

Only operators that mean the same from opset 13 on are used, so the nodes fit into any pipeline.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..data.arrays import Array


@dataclass
class Graph:
    """The nodes that have been recorded. Each name is the `prefix` and one of the `numbers`."""

    prefix: str = "kpca"
    nodes: list[Any] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=count)

    def _name(self) -> str:
        return f"{self.prefix}_{next(self.numbers)}"

    def given(self, name: str) -> "Value":
        """A value that comes from outside, such as the graph's input."""
        return Value(self, name)

    def node(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> "Value":
        """Record a node, and give its first output. An input may be a `Value` or a constant."""
        names = [self._as_value(each).name for each in inputs]
        outputs = [output or self._name()]
        if operator == "TopK":
            # This operator also gives the indices of its values, which must have a name.
            outputs.append(self._name())
        self.nodes.append(helper.make_node(operator, names, outputs, self._name(), **attributes))
        return Value(self, outputs[0])

    def _as_value(self, value: Any) -> "Value":
        """A list becomes a constant of indices, and a number or an array one of float64."""
        if isinstance(value, Value):
            return value
        array = np.asarray(value, np.int64 if isinstance(value, list) else float, order="C")
        return self.node("Constant", value=numpy_helper.from_array(array))

    def summed(
        self, term: Callable[..., "Value"], start: "Value", groups: Sequence[Array]
    ) -> "Value":
        """start + Σ term(a, b, ...) along the first axis of the groups, one term held at a time."""
        # The body of the loop is recorded apart from the nodes around it.
        outer_nodes = self.nodes
        self.nodes = []
        total = self.given(self._name())
        parts = [self.given(self._name()) for _ in groups]
        new_total = total + term(*parts)
        inputs = [_described_as_matrix(each) for each in [total, *parts]]
        outputs = [_described_as_matrix(new_total)]
        body = helper.make_graph(self.nodes, self._name(), inputs, outputs)

        self.nodes = outer_nodes
        return self.node("Scan", start, *groups, body=body, num_scan_inputs=len(groups))


def _described_as_matrix(value: "Value") -> Any:
    return helper.make_tensor_value_info(value.name, TensorProto.DOUBLE, [None, None])


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. Arithmetic on it records a node, and gives that node's output."""

    graph: Graph
    name: str

    # This makes an array on the left of an operator leave the arithmetic to this class.
    __array_ufunc__ = None

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.node(operator, self, *others, **attributes)

    __add__ = partialmethod(apply, "Add")
    __sub__ = partialmethod(apply, "Sub")
    __mul__ = partialmethod(apply, "Mul")
    __truediv__ = partialmethod(apply, "Div")
    __matmul__ = partialmethod(apply, "MatMul")

    def cast(self, kind: int, output: str = "") -> "Value":
        return self.graph.node("Cast", self, output=output, to=kind)

    def sums(self, keepdims: bool = True) -> "Value":
        """The sums along the last axis."""
        return self.apply("ReduceSum", [-1], keepdims=int(keepdims))

    def replaced_where(self, operator: str, bound: Any, instead: Any) -> "Value":
        """A copy with `instead` where the comparison to `bound` holds.

        Unlike Max, it lets NaN through in every runtime.
        """
        return self.graph.node("Where", self.apply(operator, bound), instead, self)

    def zero_column(self) -> "Value":
        """A column with a 0 for each row, however many rows there will be."""
        return (self * 0).sums()
