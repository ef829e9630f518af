"""A fitted model as an ONNX graph. The onnx package is imported only when one is made."""

import json
from collections.abc import Sequence
from typing import Any

from .. import __version__
from ..errors import import_extra
from ..model.fitted import Model
from ..model.monitoring.limits import Monitor

# onnxruntime reads these versions of the operators and of the file from its release 1.14 on.
_OPSET = 18
_IR_VERSION = 8


def exported(model: Model, names: Sequence[str], monitor: Monitor | None = None) -> Any:
    """An ONNX model from the input X to the scores and, with a monitor, its errors and alarms."""
    onnx = import_extra("onnx", "onnx")
    from .checking import check_graph
    from .graph import Graph
    from .models import outputs_of

    graph = Graph()
    X = graph.given("X").cast(onnx.TensorProto.DOUBLE)
    number_type = onnx.helper.np_dtype_to_tensor_dtype(model.dtype)
    describe = onnx.helper.make_tensor_value_info
    inputs = [describe("X", number_type, ["rows", len(names)])]
    outputs = []
    for name, value in outputs_of(model, X, monitor).items():
        output_type = onnx.TensorProto.BOOL if name == "alarms" else number_type
        shape = ["rows", len(model.eigenvalues)] if name == "scores" else ["rows"]
        value.cast(output_type, name)
        outputs.append(describe(name, output_type, shape))

    made = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, "kernel PCA", inputs, outputs),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="scalable_kpca",
        producer_version=__version__,
    )
    onnx.helper.set_model_props(made, {"columns": json.dumps([str(name) for name in names])})
    check_graph(made, model, monitor)
    return made
