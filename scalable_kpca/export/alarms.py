"""A monitor's statistic and its alarms in ONNX."""

import numpy as np

from ..model.fitted import Model
from ..model.monitoring.limits import T2_COLUMN, Monitor
from ..model.monitoring.mahalanobis import Covariance
from .graph import Value
from .kernels import values_of


def _hotelling_t2(model: Model, scores: Value) -> Value:
    # A null component counts for nothing.
    eigenvalues = np.where(model.eigenvalues > 0, model.eigenvalues, np.inf)
    return (scores * scores * (model.n_samples / eigenvalues)).sums()


def _reconstruction_error(model: Model, scaled: Value, scores: Value, mean: Value) -> Value:
    """‖φ(x) - μ‖² less its part inside the subspace, where `mean` is φ(x) · μ."""
    projection = model.projection
    diagonal = values_of(projection.kernel.base, len(model.columns.mean), scaled)
    coefficients = projection.coefficients(np.eye(len(model.eigenvalues)))
    inside = (scores * (scores @ coefficients)).sums()
    return (diagonal - mean * 2 + projection.mean_norm - inside).replaced_where("Less", 0, 0)


def _mahalanobis(covariance: Covariance, X: Value) -> Value:
    Z = (X - covariance.mean) * covariance.factors
    distances = (Z * Z).sums() / covariance.other_variance
    if not len(covariance.variances):
        return distances
    coordinates = Z @ covariance.axes
    return distances + (coordinates * coordinates * covariance.excess_precisions).sums()


def _raised_beyond_fences(monitor: Monitor, X: Value, errors: Value) -> Value:
    """As in `Monitor`, a row outside a fence gets at least threshold · (distance / fence)²."""
    if monitor.fences is None:
        return errors
    per_distance = np.where(monitor.seen, 1 / monitor.fences, 0)
    ratios = (X - monitor.means).apply("Abs") * per_distance
    farthest = ratios.apply("TopK", [1]).replaced_where("LessOrEqual", 1, 0)
    least = farthest * farthest * monitor.threshold
    return errors.replaced_where("Less", least, least)


def alarms_of(
    model: Model, monitor: Monitor, X: Value, scaled: Value, scores: Value, mean: Value
) -> dict[str, Value]:
    """The "errors" and "alarms" of rows, where `mean` is φ(x) · μ."""
    if monitor.column == T2_COLUMN:
        errors = _hotelling_t2(model, scores)
    else:
        errors = _reconstruction_error(model, scaled, scores, mean)
    if monitor.covariance is not None:
        distances = _mahalanobis(monitor.covariance, X) / monitor.units[1]
        errors = (errors / monitor.units[0]).replaced_where("Less", distances, distances)
    errors = _raised_beyond_fences(monitor, X, errors).sums(keepdims=False)
    # The comparison is negated, so that a row with a NaN is an alarm.
    alarms = errors.apply("LessOrEqual", monitor.threshold).apply("Not")
    return {"errors": errors, "alarms": alarms}
