"""A fitted model as a document of plain values and arrays: the content of a file or a pickle.

The format, given in docs/model-file.md, must stay readable in every release.
"""

from dataclasses import asdict
from typing import Any

from .. import __version__
from ..data.arrays import FLOAT32, FLOAT64
from ..data.moments import Moments
from ..data.scaling import Scaling
from ..errors import ModelFileError
from ..kernels.names import kernel_entry, kernel_from
from ..operators.features import (
    Coordinates,
    Features,
    FourierFeatures,
    KernelFeatures,
    MappedFeatures,
)
from ..operators.projection import AffineMap, Projection
from ..operators.scaled_kernel import ScaledKernel
from ..solvers.approximation import Approximation
from .fitted import Model, Report
from .sums import Stream

VERSION = 3
_OPTIONAL_SUMS = "missed", "known", "unknown", "spread"  # which older versions lack
_DTYPES = {"float32": FLOAT32, "float64": FLOAT64}


def _map_entry(affine: AffineMap) -> dict[str, Any]:
    kernel, features = affine.kernel, affine.features
    return {
        "kernel": kernel_entry(kernel.base),
        "precision": kernel.dtype.name,
        "sparse": kernel.scaling.is_sparse,
        "shift": kernel.scaling.shift,
        "scale": kernel.scaling.scale,
        **features.entry(),
        "weights": affine.weights,
        "offset": affine.offset,
    }


def _expect(name: str, array: Any, *shape: int) -> Any:
    if array is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return array


def _map_from(entry: dict[str, Any], n_inputs: int, n_outputs: int) -> tuple[Features, Any, Any]:
    shift, scale = (_expect(name, entry[name], n_inputs) for name in ("shift", "scale"))
    base, rank = kernel_from(entry["kernel"]), len(entry["weights"])
    kernel = ScaledKernel(base, _DTYPES[entry["precision"]], Scaling(shift, scale, entry["sparse"]))
    features: Features
    if "object" in entry:
        features = MappedFeatures(kernel, entry["object"], rank)
    elif entry["points"] is None and entry["frequencies"] is None:
        features = Coordinates(kernel, n_inputs)
    elif (points := entry["points"]) is None:
        frequencies = _expect("frequencies", entry["frequencies"], n_inputs, rank // 2)
        features = FourierFeatures(kernel, frequencies)
    else:
        width = n_inputs if base.has_coordinates else points.shape[1]
        features = KernelFeatures(kernel, _expect("points", points, rank, width))
    weights = _expect("weights", entry["weights"], features.rank, n_outputs)
    return features, weights, _expect("offset", entry["offset"], n_outputs)


def _stream_entry(stream: Stream) -> dict[str, Any]:
    return {
        "whitener": stream.approximation.whitener,
        "signs": stream.approximation.signs,
        "mean": stream.moments.mean,
        "scatter": stream.moments.scatter,
        "diagonal_sum": stream.diagonal_sum,
        **{name: getattr(stream, name) for name in _OPTIONAL_SUMS},
    }


def _stream_from(entry: dict[str, Any], features: Features, n_rows: int) -> Stream:
    size = len(entry["signs"])
    mean, scatter = _expect("mean", entry["mean"], size), entry["scatter"]
    moments = Moments(n_rows, mean, _expect("scatter", scatter, size, size))
    approximation = Approximation(features, entry["whitener"], entry["signs"])
    if (known := entry.get("known")) is not None:
        _expect("known", known, size, known.shape[-1])
    optional = {name: entry[name] for name in _OPTIONAL_SUMS if name in entry}
    return Stream(approximation, moments, entry["diagonal_sum"], **optional)


def _spare_from(entry: dict[str, Any], rank: int) -> tuple[Any, Any]:
    values = entry["eigenvalues"]
    return values, _expect("spare weights", entry["weights"], rank, len(values))


def model_document(model: Model) -> dict[str, Any]:
    """Any code of the user's that the model needs stands in it under the key "object"."""
    own = {name: getattr(model.projection, name) for name in ("mean_weights", "mean_norm", "frame")}
    return {
        "version": VERSION,
        "written_by": __version__,
        "n_samples": model.n_samples,
        "column_means": model.columns.mean,
        "column_scatter": model.columns.scatter,
        "dtype": model.dtype.name,
        "gamma": model.gamma,
        "trace": model.trace,
        "eigenvalues": model.eigenvalues,
        "eigenvectors": model.eigenvectors,
        "rows": model.rows,
        "mean_weight": model.mean_weight,
        "encoding": model.encoding,
        "whiten": model.whiten,
        "spare": model.spare and {"eigenvalues": model.spare[0], "weights": model.spare[1]},
        "report": asdict(model.report),
        "projection": _map_entry(model.projection) | own,
        "inverse": model.inverse and _map_entry(model.inverse) | {"alpha": model.alpha},
        "stream": model.stream and _stream_entry(model.stream),
    }


def check_version(document: dict[str, Any], source: object) -> None:
    if document["version"] > VERSION:
        raise ModelFileError(
            f"{source} has format version {document['version']}, from a newer scalable_kpca. "
            f"This one ({__version__}) reads up to version {VERSION}: upgrade it."
        )


def model_from(document: dict[str, Any]) -> Model:
    n_rows, count = int(document["n_samples"]), len(document["eigenvalues"])
    n_columns = len(document["column_means"])
    entry = document["projection"]
    inverse = document["inverse"]
    features, weights, offset = _map_from(entry, n_columns, count)
    mean = _expect("mean_weights", entry["mean_weights"], features.rank), float(entry["mean_norm"])
    if (frame := entry.get("frame")) is not None:
        _expect("frame", frame, len(frame), count)
    scatter = _expect("column_scatter", document["column_scatter"], n_columns)
    report = document["report"]
    return Model(
        projection=Projection(features, weights, offset, *mean, frame),
        eigenvalues=_expect("eigenvalues", document["eigenvalues"], count),
        trace=float(document["trace"]),
        columns=Moments(n_rows, document["column_means"], scatter),
        gamma=float(document["gamma"]),
        dtype=_DTYPES[document["dtype"]],
        report=Report(**report | {"ties": tuple(map(tuple, report.get("ties", ())))}),
        eigenvectors=_expect("eigenvectors", document["eigenvectors"], n_rows, count),
        inverse=inverse and AffineMap(*_map_from(inverse, count, n_columns)),
        alpha=inverse and inverse["alpha"],
        stream=document["stream"] and _stream_from(document["stream"], features, n_rows),
        rows=_expect("rows", document.get("rows"), n_rows, n_columns),
        mean_weight=float(document.get("mean_weight", 1)),
        encoding=document.get("encoding"),
        whiten=bool(document.get("whiten")),
        spare=_spare_from(document["spare"], features.rank) if document.get("spare") else None,
    )
