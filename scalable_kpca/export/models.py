"""A model's scores and a monitor's alarms in ONNX. All is float64 inside, whatever the rows are."""

import numpy as np

from ..data.arrays import Array, dense
from ..errors import InputError
from ..model.fitted import Model
from ..model.limits import Monitor
from ..operators.features import Features
from ..parallel.memory import format_size
from .graph import Value
from .kernels import cosine, takes_differences, values_of

_GROUP_VALUES = 1024  # that a runtime holds for each row, since it tiles nothing by itself
_MOST_BYTES = 2_000_000_000  # of one protobuf


def _in_groups(array: Array, size: int, mode: str) -> Array:
    padded = np.pad(array, [(0, -len(array) % size), (0, 0)], mode)  # type: ignore[call-overload]
    return padded.reshape(-1, size, array.shape[1])


def _times(features: Features, X: Value, weights: Array) -> Value:
    """features(x) @ weights, for scaled rows."""
    entry, kernel = features.entry(), features.kernel
    if "object" in entry:
        raise InputError(
            "A feature map of your own is Python code, which ONNX cannot hold. Fit with a built-in "
            "solver to export the model."
        )
    if (frequencies := entry["frequencies"]) is not None:
        angles, (first, second) = X @ frequencies, np.vsplit(weights, 2)
        return cosine(angles) @ first + angles.apply("Sin") @ second
    if (points := entry["points"]) is None:
        return X @ weights
    if not kernel.base.has_coordinates:
        return (
            X.apply("Gather", dense(points[:, -1]).ravel().astype(int).tolist(), axis=1) @ weights
        )
    count, width = points.shape
    if (n_bytes := 8 * count * (width + weights.shape[1])) > _MOST_BYTES:
        raise InputError(
            f"The model's {count:,} points take {format_size(n_bytes)}, but an ONNX file holds at "
            "most 2 GB. Fit it with solver='nystrom', or with fewer landmarks."
        )
    each = width if any(map(takes_differences, kernel.base.leaf_kernels())) else 1
    size = -(-count // -(-count // max(1, _GROUP_VALUES // each)))
    groups = (
        _in_groups(dense(kernel.scaling(points)), size, "edge"),
        _in_groups(weights, size, "constant"),
    )
    start = (X * 0).sums() + np.zeros(weights.shape[1])
    return X.graph.summed(lambda Y, W: values_of(kernel.base, width, X, Y) @ W, start, groups)


def _statistic(model: Model, monitor: Monitor, scaled: Value, scores: Value, mean: Value) -> Value:
    projection, values = model.projection, model.eigenvalues
    if monitor.column:
        return (scores * scores * (model.n_samples / np.where(values > 0, values, np.inf))).sums()
    own = values_of(projection.kernel.base, len(monitor.means), scaled)
    inside = (scores * (scores @ projection.coefficients(np.eye(len(values))))).sums()
    return (own - mean * 2 + projection.mean_norm - inside).where("Less", 0, 0)


def outputs_of(model: Model, X: Value, monitor: Monitor | None) -> dict[str, Value]:
    projection, count, scaling = (
        model.projection,
        len(model.eigenvalues),
        model.projection.kernel.scaling,
    )
    scaled = X if scaling.shift is None else X - scaling.shift
    scaled = scaled if scaling.scale is None else scaled / scaling.scale
    weights = np.column_stack([projection.weights, projection.mean_weights])
    products = _times(projection.features, scaled, weights.astype(float))
    scores, mean = (
        products.apply("Slice", [n], [m], [1]) for n, m in ((0, count), (count, count + 1))
    )
    scores = scores - projection.offset
    columns = scores * model.scales
    found = {"scores": columns if model.rotation is None else columns @ model.rotation}
    if monitor is None:
        return found
    errors = _statistic(model, monitor, scaled, scores, mean)
    if monitor.fences is not None:
        ratios = (X - monitor.means).apply("Abs") * (monitor.seen / monitor.fences)
        farthest = ratios.apply("TopK", [1]).where("LessOrEqual", 1, 0)
        errors = errors.where("Less", least := farthest * farthest * monitor.threshold, least)
    errors = errors.sums(keeps=False)
    # So that a row with a NaN is an alarm.
    return found | {
        "errors": errors,
        "alarms": errors.apply("LessOrEqual", monitor.threshold).apply("Not"),
    }
