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
_ALLOWED = 1e-6  # of an output's size; the graph and the check both compute in float64
_ABOVE_ROUNDING = 100  # times the rounding of the graph's output, or of a sum that cancels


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
        rows = np.vstack([points, 0.9 * points + 0.1 * points[::-1]])
    encoded = Encoding.of(model.encoding).filled(rows.astype(model.dtype))
    return encoded[np.isfinite(encoded).all(axis=1)]


def _in_float64(model: Model) -> Model:
    features = model.projection.features
    features = replace(features, kernel=features.kernel.in_float64())
    return replace(model, projection=replace(model.projection, features=features))


def check_graph(graph: Any, model: Model, monitor: Monitor | None) -> None:
    rows = _trial_rows(model)
    model = _in_float64(model)
    with np.errstate(all="ignore"):
        runtime = ReferenceEvaluator(graph)
        found = dict(zip(runtime.output_names, runtime.run(None, {"X": rows}), strict=True))
        expected = {"scores": model.scoring(rows, Backend())}
        if monitor:
            monitor = replace(monitor, statistics=model.statistics_map(FLOAT64))
            expected["errors"] = monitor(rows, Backend())[:, -1]
    relative = max(_ALLOWED, _ABOVE_ROUNDING * epsilon(model.dtype))
    # A score is a sum of terms that may be far larger than itself, and is rounded as they are.
    largest_feature = abs(next(model.projection.features.panels(rows, Backend()))[1]).max()
    terms = largest_feature * abs(model.scoring.weights).sum(axis=0)
    spread = np.sqrt(model.eigenvalues / model.n_samples @ model.mixing**2)
    allowed = {"scores": relative * spread + _ABOVE_ROUNDING * epsilon(FLOAT64) * terms}
    if monitor:
        rounding = _ABOVE_ROUNDING * model.rounding_floor / model.n_samples
        allowed["errors"] = relative * monitor.threshold + rounding
    for name, values in expected.items():
        if not np.allclose(found[name], values, relative, allowed[name]):
            raise InputError(
                f"The ONNX graph would give other {name} than the model does, so it is not "
                f"written. If the kernel {model.projection.kernel.base!r} is your own, define it "
                "by its profile alone. Otherwise serve the model from Python."
            )
