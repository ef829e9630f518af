"""A model's scores and a monitor's alarms in ONNX. All is float64 inside, whatever the rows are."""

import numpy as np

from ..data.arrays import Array, dense
from ..errors import InputError
from ..model.encoding import Encoding, as_numbers
from ..model.fitted import Model
from ..model.monitoring.limits import Monitor
from ..operators.features import Features
from ..parallel.memory import format_size
from ..parallel.spans import even_spans, extent
from .graph import Value
from .kernels import check_exportable, cosine, takes_differences, values_of

_GROUP_VALUES = 1024  # that a runtime holds for each row, since it tiles nothing by itself
_MOST_BYTES = 2_000_000_000  # of one protobuf


def _in_groups(array: Array, size: int, mode: str) -> Array:
    padded = np.pad(array, [(0, -len(array) % size), (0, 0)], mode)  # type: ignore[call-overload]
    return padded.reshape(-1, size, array.shape[1])


def _times(features: Features, X: Value, weights: Array) -> Value:
    """features(x) @ weights, for scaled rows."""
    entry = features.entry()
    kernel = features.kernel
    if "object" in entry:
        raise InputError(
            "A feature map of your own is Python code, which ONNX cannot hold. Fit with a built-in "
            "solver to export the model."
        )
    if (frequencies := entry["frequencies"]) is not None:
        angles = X @ frequencies
        first, second = np.vsplit(weights, 2)
        return cosine(angles) @ first + angles.apply("Sin") @ second
    if (points := entry["points"]) is None:
        return X @ weights
    check_exportable(kernel.base)
    if not kernel.base.has_coordinates:
        numbers = dense(points[:, -1]).ravel().astype(int).tolist()
        return kernel.base.of_entries(X.apply("Gather", numbers, axis=1)) @ weights
    count, width = points.shape
    if (n_bytes := 8 * count * (width + weights.shape[1])) > _MOST_BYTES:
        raise InputError(
            f"The model's {count:,} points take {format_size(n_bytes)}, but an ONNX file holds at "
            "most 2 GB. Fit it with solver='nystrom', or with fewer landmarks."
        )
    scaled = dense(kernel.scaling(points))
    by_differences = any(takes_differences(leaf, scaled) for leaf in kernel.base.leaf_kernels())
    values_of_a_pair = width if by_differences else 1
    size = extent(even_spans(count, max(1, _GROUP_VALUES // values_of_a_pair))[0])
    groups = _in_groups(scaled, size, "edge"), _in_groups(weights, size, "constant")

    def term(Y: Value, W: Value) -> Value:
        return values_of(kernel.base, width, X, Y, by_differences) @ W

    start = (X * 0).sums() + np.zeros(weights.shape[1])
    return X.graph.summed(term, start, groups)


def _with_gaps_filled(model: Model, X: Value) -> Value:
    """As `Encoding.filled`: a marker such as -999 becomes NaN, and a NaN the fill value."""
    encoding = Encoding.of(model.encoding)
    width = len(model.columns.mean)
    is_numeric = np.arange(width) < width - len(encoding.level_names)
    for marker in as_numbers(encoding.na_values):
        # Nothing equals NaN, so the 0/1 columns of the categories are left alone.
        X = X.where("Equal", np.where(is_numeric, model.dtype.type(marker), np.nan), np.nan)
    if encoding.fills is None:
        return X
    fills = np.full(width, np.nan, model.dtype)
    fills[is_numeric] = encoding.fills
    return X.graph.node("Where", X.apply("Equal", X), X, fills)


def _statistic(model: Model, monitor: Monitor, scaled: Value, scores: Value, mean: Value) -> Value:
    projection = model.projection
    values = model.eigenvalues
    if monitor.column:
        return (scores * scores * (model.n_samples / np.where(values > 0, values, np.inf))).sums()
    own = values_of(projection.kernel.base, len(monitor.means), scaled)
    inside = (scores * (scores @ projection.coefficients(np.eye(len(values))))).sums()
    return (own - mean * 2 + projection.mean_norm - inside).where("Less", 0, 0)


def outputs_of(model: Model, X: Value, monitor: Monitor | None) -> dict[str, Value]:
    projection = model.projection
    count = len(model.eigenvalues)
    scaling = model.projection.kernel.scaling
    X = _with_gaps_filled(model, X)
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
