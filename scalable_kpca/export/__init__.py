"""A fitted model as an ONNX graph. The onnx package is imported only when one is made."""

import json
from collections.abc import Sequence
from typing import Any

from .. import __version__
from ..errors import import_extra
from ..model.fitted import Model
from ..model.monitoring.limits import Monitor

_OPSET, _IR_VERSION = 18, 8  # which onnxruntime reads from 1.14 on


def exported(model: Model, names: Sequence[str], monitor: Monitor | None = None) -> Any:
    """From the input X to the scores and, with a monitor, its errors and alarms."""
    onnx = import_extra("onnx", "onnx")
    from .checking import check_graph
    from .graph import Graph
    from .models import outputs_of

    graph = Graph()
    kind = onnx.helper.np_dtype_to_tensor_dtype(model.dtype)
    found = outputs_of(model, graph.given("X").cast(onnx.TensorProto.DOUBLE), monitor)
    shapes = {"scores": ["rows", len(model.eigenvalues)]}
    kinds = dict.fromkeys(found, kind) | {"alarms": onnx.TensorProto.BOOL}
    describe = onnx.helper.make_tensor_value_info
    for name, value in found.items():
        value.cast(kinds[name], name)
    outputs = [describe(name, kinds[name], shapes.get(name, ["rows"])) for name in found]
    inputs = [describe("X", kind, ["rows", len(names)])]
    made = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, "kernel PCA", inputs, outputs),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="scalable_kpca",
        producer_version=__version__,
    )
    onnx.helper.set_model_props(made, {"columns": json.dumps([*map(str, names)])})
    check_graph(made, model, monitor)
    return made
