"""Our estimators as steps of a pipeline that skl2onnx converts."""

from typing import Any

from ..errors import import_extra
from .kernel_pca import KernelPCA
from .novelty import NoveltyDetector, monitor_of
from .state import model_of

_OPSET = 13


def _set_output_types(operator: Any) -> None:
    """Tell skl2onnx the type and the shape of each output."""
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, Int64TensorType

    estimator = operator.raw_operator
    is_double = any(isinstance(each.type, DoubleTensorType) for each in operator.inputs)
    tensor_type = DoubleTensorType if is_double else FloatTensorType
    n_rows = operator.inputs[0].get_first_dimension()
    if isinstance(estimator, NoveltyDetector):
        operator.outputs[0].type = Int64TensorType([n_rows, 1])
        operator.outputs[-1].type = tensor_type([n_rows, 1])
    else:
        operator.outputs[-1].type = tensor_type([n_rows, getattr(estimator, "n_components_", 1)])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    """Add the estimator's nodes to the pipeline's graph.

    A detector gives `predict` and `decision_function`, as scikit-learn's detectors do in skl2onnx.
    """
    from onnx import TensorProto, helper
    from skl2onnx.common.data_types import guess_proto_type

    from ..export.graph import Graph
    from ..export.models import outputs_of

    graph = Graph(scope.get_unique_variable_name("kpca"))
    estimator = operator.raw_operator
    # This export is thrown away, but it checks the same nodes against the model.
    estimator.to_onnx()

    # A data frame arrives as one input for each column.
    columns = (graph.given(each.full_name).cast(TensorProto.DOUBLE) for each in operator.inputs)
    X = graph.node("Concat", *columns, axis=1)
    last = operator.outputs[-1]
    if isinstance(estimator, NoveltyDetector):
        found = outputs_of(model_of(estimator.estimator_), X, monitor_of(estimator))
        labels = graph.node("Where", found["alarms"].apply("Unsqueeze", [1]), -1, 1)
        labels.cast(TensorProto.INT64, operator.outputs[0].full_name)
        result = graph.node("Sub", estimator.threshold_, found["errors"].apply("Unsqueeze", [1]))
    else:
        result = outputs_of(model_of(estimator), X, None)["scores"]
    result.cast(guess_proto_type(last.type), last.full_name)

    for node in graph.nodes:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_version=_OPSET,
            name=node.name,
            **attributes,
        )


def register_skl2onnx() -> None:
    """Let `skl2onnx.to_onnx` convert a pipeline that holds a `KernelPCA` or a `NoveltyDetector`.

    Returns
    -------
    None

    Examples
    --------
    >>> import skl2onnx
    >>> from scalable_kpca import register_skl2onnx
    >>> register_skl2onnx()
    >>> len(skl2onnx.to_onnx(kpca, X.to_numpy()[:1]).graph.output)
    1
    """
    register = import_extra("skl2onnx", "onnx").update_registered_converter
    for kind in (KernelPCA, NoveltyDetector):
        register(kind, f"Scalable{kind.__name__}", _set_output_types, _convert)
