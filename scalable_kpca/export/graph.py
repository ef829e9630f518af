"""ONNX nodes, recorded by doing arithmetic on their values.

Only operators that mean the same from opset 13 on are used, so the nodes fit into any pipeline.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, partialmethod
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..data.arrays import Array


@dataclass
class Graph:
    prefix: str = "kpca"
    nodes: list[Any] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=count)

    def _name(self) -> str:
        return f"{self.prefix}_{next(self.numbers)}"

    def given(self, name: str) -> "Value":
        return Value(self, name)

    def node(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> "Value":
        """An input that is no `Value` becomes a constant: of indices if a list, else float64."""
        names = [
            (each if isinstance(each, Value) else self._constant(each)).name for each in inputs
        ]
        outputs = [output or self._name(), *[self._name()] * (operator == "TopK")]
        self.nodes.append(helper.make_node(operator, names, outputs, self._name(), **attributes))
        return Value(self, outputs[0])

    def _constant(self, value: Any) -> "Value":
        array = np.asarray(value, np.int64 if isinstance(value, list) else float, order="C")
        return self.node("Constant", value=numpy_helper.from_array(array))

    def summed(
        self, term: Callable[..., "Value"], start: "Value", groups: Sequence[Array]
    ) -> "Value":
        """start + Σ term(a, b, ...) along the first axis of the groups, one term held at a time."""
        outer = self.nodes
        self.nodes = []
        total, *parts = inputs = [self.given(self._name()) for _ in range(1 + len(groups))]
        result = total + term(*parts)
        describe = partial(
            helper.make_tensor_value_info, elem_type=TensorProto.DOUBLE, shape=[None] * 2
        )
        ends = [describe(each.name) for each in inputs], [describe(result.name)]
        body = helper.make_graph(self.nodes, self._name(), *ends)
        self.nodes = outer
        return self.node("Scan", start, *groups, body=body, num_scan_inputs=len(groups))


@dataclass(frozen=True)
class Value:
    graph: Graph
    name: str

    __array_ufunc__ = None  # so that an array on the left leaves the arithmetic to this class

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.node(operator, self, *others, **attributes)

    __add__ = partialmethod(apply, "Add")
    __sub__ = partialmethod(apply, "Sub")
    __mul__ = partialmethod(apply, "Mul")
    __truediv__ = partialmethod(apply, "Div")
    __matmul__ = partialmethod(apply, "MatMul")

    def cast(self, kind: int, output: str = "") -> "Value":
        return self.graph.node("Cast", self, output=output, to=kind)

    def sums(self, keeps: bool = True) -> "Value":
        """Along the last axis."""
        return self.apply("ReduceSum", [-1], keepdims=int(keeps))

    def where(self, operator: str, bound: Any, instead: Any) -> "Value":
        """With `instead` where the comparison holds. Unlike Max, it lets NaN through everywhere."""
        return self.graph.node("Where", self.apply(operator, bound), instead, self)
