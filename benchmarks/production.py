"""The latency of one row, and the accuracy of a model that is updated batch by batch."""

import time

import numpy as np
import onnxruntime

from scalable_kpca import KernelPCA, NoveltyDetector
from scalable_kpca.solvers import Nystrom

from . import datasets
from .publish import machine, publish, table
from .trial import seconds_of


def _bare(fitted):
    """The arithmetic of one row's scores, on numbers that were prepared beforehand."""
    entry = fitted.__getstate__()["_model"]["projection"]
    points, weights, offset = entry["points"], entry["weights"], entry["offset"]
    return lambda row: np.exp(-fitted.gamma_ * ((points - row) ** 2).sum(axis=1)) @ weights - offset


def latency(X, repeats):
    fitted = KernelPCA(10, kernel="rbf", solver=Nystrom(200), random_state=0).fit(X[::2])
    detector, row = NoveltyDetector(fitted).calibrate(X[1::2]), X[1:2]
    session = onnxruntime.InferenceSession(fitted.to_onnx().SerializeToString())
    calls = {
        "bare numpy": _bare(fitted),
        "`transform`": fitted.transform,
        "the ONNX file, in onnxruntime": lambda row: session.run(None, {"X": row})[0],
    }
    if not all(
        np.allclose(call(row), fitted.transform(X)[1], atol=1e-7) for call in calls.values()
    ):
        raise SystemExit("Wrong answer: the scores of one row.")
    calls["a detector's `predict`"] = detector.predict
    times = {name: seconds_of(lambda call=call: call(row), repeats) for name, call in calls.items()}
    rows = [
        [name, f"{1e6 * t:.0f} µs", f"{t / times['bare numpy']:.0f}x"] for name, t in times.items()
    ]
    return table(["call", "time", "over bare numpy"], rows)


def _streamed(X, truth, solver, n_batches):
    model, started = KernelPCA(10, kernel="rbf", solver=solver, random_state=0), time.perf_counter()
    for batch in np.array_split(X, n_batches):
        model.partial_fit(batch)
    error, stated = abs(model.eigenvalues_ / truth - 1).max(), model.report_.estimated_error
    if error > (0.3 if solver == "fourier" else 5e-3):
        raise SystemExit(f"Wrong answer: a stream of {solver} is off by {error}.")
    return f"{error:.0e} (stated {stated:.0e}), in {time.perf_counter() - started:.0f} s"


def streaming(X, truth, n_batches):
    orders = {"shuffled": X, "sorted by month and day": X[np.lexsort((X[:, 1], X[:, 0]))]}
    rows = [
        [label, *(_streamed(ordered, truth, name, n_batches) for name in ("nystrom", "fourier"))]
        for label, ordered in orders.items()
    ]
    return table(["order of the rows", "`nystrom`", "`fourier`"], rows)


def run(folder, options):
    if quick := options.quick:
        truth = KernelPCA(10, kernel="rbf").fit(X := datasets.mixture(3000, 9)).eigenvalues_
    else:
        X, truth = datasets.flights(), datasets.FLIGHTS_EIGENVALUES
    publish("production.md", "latency", latency(X[:40_000], 5 if quick else 5000), quick=quick)
    streams = streaming(X, truth, 2 if quick else 32)
    text = f"{streams}\n\n{machine()}"
    publish("production.md", "streaming", text, quick=quick)
    return "one row's scores by every route, and the eigenvalues of each stream"
