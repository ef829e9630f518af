"""Running a new graph on a few rows, so that one which differs from the model is not written."""

from dataclasses import replace
from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, dense, epsilon
from ..errors import InputError
from ..model.encoding import Encoding
from ..model.fitted import Model
from ..model.monitoring.limits import Monitor

_N_ROWS = 8
# The graph may differ by this share of an output's size, since both it and the check use float64.
_ALLOWED_SHARE = 1e-6
# It may also differ by so many times the rounding of its output, or of a sum that cancels.
_ABOVE_ROUNDING = 100
# A row near a point lies this share of the way to another point.
_NEAR_SHARE = 0.1


def _trial_rows(model: Model) -> Array:
    """Some of the model's points and rows near them, or else draws with the columns' spread."""
    rng = np.random.default_rng(0)
    columns = model.columns
    features = model.projection.features
    if features.landmarks is None or not features.kernel.base.has_coordinates:
        draws = rng.standard_normal((_N_ROWS, len(columns.mean)))
        rows = columns.mean + draws * np.sqrt(columns.variance)
    else:
        points = dense(features.landmarks[rng.integers(features.rank, size=_N_ROWS)]).astype(float)
        rows = np.vstack([points, (1 - _NEAR_SHARE) * points + _NEAR_SHARE * points[::-1]])
    encoded = Encoding.of(model.encoding).filled(rows.astype(model.dtype))
    return encoded[np.isfinite(encoded).all(axis=1)]


def _in_float64(model: Model) -> Model:
    features = model.projection.features
    features = replace(features, kernel=features.kernel.in_float64())
    return replace(model, projection=replace(model.projection, features=features))


def _absolute_tolerances(
    model: Model, monitor: Monitor | None, rows: Array, relative: float
) -> dict[str, Any]:
    """How far each output may be off on these rows, even where it is near 0."""
    # A score is a sum of terms that may be far larger than itself, and is rounded as they are.
    _, features = next(model.projection.features.panels(rows, Backend()))
    terms = abs(features).max() * abs(model.scoring.weights).sum(axis=0)
    spread = np.sqrt(model.eigenvalues / model.n_samples @ model.mixing**2)
    tolerances = {"scores": relative * spread + _ABOVE_ROUNDING * epsilon(FLOAT64) * terms}
    if monitor is not None:
        rounding = _ABOVE_ROUNDING * model.rounding_floor / model.n_samples
        tolerances["errors"] = relative * monitor.threshold + rounding / monitor.units[0]
    return tolerances


def check_graph(graph: Any, model: Model, monitor: Monitor | None) -> None:
    rows = _trial_rows(model)
    model = _in_float64(model)
    with np.errstate(all="ignore"):
        runtime = ReferenceEvaluator(graph)
        found = dict(zip(runtime.output_names, runtime.run(None, {"X": rows}), strict=True))
        expected = {"scores": model.scoring(rows, Backend())}
        if monitor is not None:
            monitor = replace(monitor, statistics=model.statistics_map(FLOAT64))
            expected["errors"] = monitor(rows, Backend())[:, -1]

    relative = max(_ALLOWED_SHARE, _ABOVE_ROUNDING * epsilon(model.dtype))
    absolute = _absolute_tolerances(model, monitor, rows, relative)
    for name, values in expected.items():
        if not np.allclose(found[name], values, rtol=relative, atol=absolute[name]):
            raise InputError(
                f"The ONNX graph would give other {name} than the model does, so it is not "
                f"written. If the kernel {model.projection.kernel.base!r} is your own, define it "
                "by its profile alone. Otherwise serve the model from Python."
            )
