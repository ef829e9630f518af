"""A model's scores in ONNX. All is float64 inside, whatever the rows are."""

import numpy as np

from ..data.arrays import FLOAT64, Array, Matrix, dense
from ..errors import InputError
from ..model.encoding import Encoding, as_numbers
from ..model.fitted import Model
from ..model.monitoring.limits import Monitor
from ..operators.features import Features
from ..operators.scaled_kernel import ScaledKernel
from ..parallel.memory import format_size
from ..parallel.spans import even_spans, extent
from .alarms import alarms_of
from .graph import Value
from .kernels import check_exportable, cosine, takes_differences, unit_rows, values_of
from .walk import walk_times

# An ONNX file is one protobuf message, which holds at most so many bytes.
MOST_BYTES = 2_000_000_000
# A runtime tiles nothing by itself, so the points go in groups that take so many values a row.
_GROUP_VALUES = 1024


def _in_groups(array: Array, size: int, mode: str) -> Array:
    """The rows in a stack of groups of this size. The last is filled up by `np.pad` in `mode`."""
    padded = np.pad(array, [(0, -len(array) % size), (0, 0)], mode)  # type: ignore[call-overload]
    return padded.reshape(-1, size, array.shape[1])


def _check_size(points: Matrix, weights: Array) -> None:
    count, width = points.shape
    n_bytes = FLOAT64.itemsize * count * (width + weights.shape[1])
    if n_bytes > MOST_BYTES:
        raise InputError(
            f"The model's {count:,} points take {format_size(n_bytes)}, but an ONNX file holds at "
            "most 2 GB. Fit it with solver='nystrom', or with fewer landmarks."
        )


def _features_times(features: Features, X: Value, weights: Array) -> Value:
    """features(x) @ weights, for scaled rows."""
    entry = features.entry()
    if "object" in entry:
        raise InputError(
            "A feature map of your own is Python code, which ONNX cannot hold. Fit with a built-in "
            "solver to export the model."
        )
    if entry["frequencies"] is not None:
        angles = X @ entry["frequencies"]
        cosine_weights, sine_weights = np.vsplit(weights, 2)
        return cosine(angles) @ cosine_weights + angles.apply("Sin") @ sine_weights
    if features.kernel.base.is_learned:
        _check_size(entry["points"], weights)
        return walk_times(features.kernel, entry["points"], X, weights)
    if entry["points"] is not None:
        return _kernel_times(features.kernel, entry["points"], X, weights)
    if features.kernel.base.is_cosine:
        return unit_rows(X) @ weights
    return X @ weights


def _kernel_times(kernel: ScaledKernel, points: Matrix, X: Value, weights: Array) -> Value:
    """k(x, points) @ weights, for scaled rows."""
    check_exportable(kernel.base)
    if not kernel.base.has_coordinates:
        # The points of a precomputed matrix carry their numbers in a last column.
        numbers = dense(points[:, -1]).ravel().astype(int).tolist()
        return kernel.base.of_entries(X.apply("Gather", numbers, axis=1)) @ weights

    count, width = points.shape
    _check_size(points, weights)
    scaled = dense(kernel.scaling(points))
    by_differences = any(takes_differences(leaf, scaled) for leaf in kernel.base.leaf_kernels())
    values_of_a_pair = width if by_differences else 1
    most_in_group = max(1, _GROUP_VALUES // values_of_a_pair)
    size = extent(even_spans(count, most_in_group)[0])
    # The last group is filled up with copies of a point, whose weights are 0.
    groups = [_in_groups(scaled, size, "edge"), _in_groups(weights, size, "constant")]

    def term(Y: Value, W: Value) -> Value:
        return values_of(kernel.base, width, X, Y, by_differences) @ W

    start = X.zero_column() + np.zeros(weights.shape[1])
    return X.graph.summed(term, start, groups)


def _with_gaps_filled(model: Model, X: Value) -> Value:
    """As `Encoding.filled`: a marker such as -999 becomes NaN, and a NaN the fill value."""
    encoding = Encoding.of(model.encoding)
    width = len(model.columns.mean)
    is_numeric = np.arange(width) < width - len(encoding.level_names)
    for marker in as_numbers(encoding.na_values):
        # Nothing equals NaN, so the 0/1 columns of the categories are left alone.
        X = X.replaced_where(
            "Equal", np.where(is_numeric, model.dtype.type(marker), np.nan), np.nan
        )
    if encoding.fills is None:
        return X
    fills = np.full(width, np.nan, model.dtype)
    fills[is_numeric] = encoding.fills
    is_not_nan = X.apply("Equal", X)
    return X.graph.node("Where", is_not_nan, X, fills)


def _scaled(model: Model, X: Value) -> Value:
    scaling = model.projection.kernel.scaling
    if scaling.shift is not None:
        X = X - scaling.shift
    if scaling.scale is not None:
        X = X / scaling.scale
    return X


def _columns(matrix: Value, start: int, stop: int) -> Value:
    axes = [1]
    return matrix.apply("Slice", [start], [stop], axes)


def outputs_of(model: Model, X: Value, monitor: Monitor | None) -> dict[str, Value]:
    """The "scores" of the rows and, with a monitor, their "errors" and "alarms"."""
    projection = model.projection
    count = len(model.eigenvalues)
    X = _with_gaps_filled(model, X)
    scaled = _scaled(model, X)

    # One product gives the scores and, in a last column, each row's product with the mean.
    weights = np.column_stack([projection.weights, projection.mean_weights])
    products = _features_times(projection.features, scaled, weights.astype(float))
    scores = _columns(products, 0, count) - projection.offset
    mean = _columns(products, count, count + 1)
    output_scores = scores * model.scales
    if model.rotation is not None:
        output_scores = output_scores @ model.rotation
    if monitor is None:
        return {"scores": output_scores}
    return {"scores": output_scores} | alarms_of(model, monitor, X, scaled, scores, mean)
