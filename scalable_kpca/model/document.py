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
from ..solvers.low_rank.approximation import Approximation
from .fitted import Model, Origin, Report, total_spread
from .sums import Stream
from .witnesses import Witnesses

VERSION = 4
_SUMS = "diagonal_sum", "missed", "overshoot", "known", "unknown", "n_fitted", "fitted_trace_error"
_WITNESS_KEYS = "rows", "weights", "own", "features"
_DTYPES = {"float32": FLOAT32, "float64": FLOAT64}


def _map_entry(affine: AffineMap) -> dict[str, Any]:
    kernel = affine.kernel
    features = affine.features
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
    base = kernel_from(entry["kernel"])
    rank = len(entry["weights"])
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
        "whitener": stream.approximation.normalization,
        "signs": stream.approximation.signs,
        "mean": stream.moments.mean,
        "scatter": stream.moments.scatter,
        **{name: getattr(stream, name) for name in _SUMS},
        "witnesses": _witnesses_entry(stream.witnesses),
    }


def _witnesses_entry(witnesses: Witnesses | None) -> dict[str, Any] | None:
    return None if witnesses is None else dict(zip(_WITNESS_KEYS, witnesses, strict=True))


def _stream_from(entry: dict[str, Any], features: Features, n_rows: int) -> Stream:
    size = len(entry["signs"])
    mean = _expect("mean", entry["mean"], size)
    scatter = entry["scatter"]
    moments = Moments(n_rows, mean, _expect("scatter", scatter, size, size))
    approximation = Approximation(features, entry["whitener"], entry["signs"])
    if (known := entry.get("known")) is not None:
        _expect("known", known, size, known.shape[-1])
    sums = {name: entry[name] for name in _SUMS if name in entry}
    if approximation.can_overshoot:  # before version 4, one sum served for both directions
        sums.setdefault("overshoot", sums.get("missed", 0))
    witnesses = None
    if entry.get("witnesses"):
        witnesses = Witnesses(*(entry["witnesses"][key] for key in _WITNESS_KEYS))
        count = len(witnesses.weights)
        _expect("witnesses", witnesses.rows, count, features.entry()["points"].shape[1])
        _expect("witnesses' own weights", witnesses.multiplicities, count)
        _expect("witnesses' features", witnesses.features, count, size)
    return Stream(approximation, moments, witnesses=witnesses, **sums)


def _origin_from(document: dict[str, Any], columns: Moments, kernel: ScaledKernel) -> Origin:
    if "origin" in document:
        return Origin(**document["origin"])
    # Before version 4, a stream shows that it began with a fit only in these two ways.
    stream = document["stream"] or {}
    is_fit = not stream or stream.get("known") is not None or bool(document.get("encoding"))
    return Origin(is_fit, stream.get("spread") or total_spread(columns, kernel), {})


def _spare_from(entry: dict[str, Any], rank: int) -> tuple[Any, Any]:
    values = entry["eigenvalues"]
    return values, _expect("spare weights", entry["weights"], rank, len(values))


def _core_from(entry: dict[str, Any], rank: int) -> tuple[Any, Any]:
    signs = entry["signs"]
    return _expect("whitener", entry["whitener"], rank, len(signs)), signs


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
        "rotation": model.rotation,
        "origin": model.origin._asdict(),
        "rows": model.rows,
        "row_weights": model.row_weights,
        "mean_weight": model.mean_weight,
        "encoding": model.encoding,
        "whiten": model.whiten,
        "spare": model.spare and {"eigenvalues": model.spare[0], "weights": model.spare[1]},
        "core": model.core and {"whitener": model.core[0], "signs": model.core[1]},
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


def _as_before_version_4(kernel: dict[str, Any]) -> dict[str, Any]:
    """Russell-Rao was then not 0 from a row to itself, and Bray-Curtis took negative values."""
    name = kernel.get("name")
    options = kernel["options"]
    if name in ("sum", "product"):
        return kernel | {"options": {key: _as_before_version_4(options[key]) for key in options}}
    if name == "distance" and options["metric"] in ("russellrao", "braycurtis"):
        return kernel | {"name": "cdist_distance"}
    return kernel


def model_from(document: dict[str, Any]) -> Model:
    n_rows = int(document["n_samples"])
    count = len(document["eigenvalues"])
    n_columns = len(document["column_means"])
    entry = document["projection"]
    if document["version"] < 4:
        entry = entry | {"kernel": _as_before_version_4(entry["kernel"])}
    inverse = document["inverse"]
    features, weights, offset = _map_from(entry, n_columns, count)
    mean = _expect("mean_weights", entry["mean_weights"], features.rank), float(entry["mean_norm"])
    if (frame := entry.get("frame")) is not None:
        _expect("frame", frame, len(frame), count)
    scatter = _expect("column_scatter", document["column_scatter"], n_columns)
    columns = Moments(n_rows, document["column_means"], scatter)
    report = document["report"]
    return Model(
        projection=Projection(features, weights, offset, *mean, frame),
        eigenvalues=_expect("eigenvalues", document["eigenvalues"], count),
        trace=float(document["trace"]),
        columns=columns,
        gamma=float(document["gamma"]),
        dtype=_DTYPES[document["dtype"]],
        report=Report(**report | {"ties": tuple(map(tuple, report.get("ties", ())))}),
        origin=_origin_from(document, columns, features.kernel),
        rotation=_expect("rotation", document.get("rotation"), count, count),
        row_weights=_expect("row_weights", document.get("row_weights"), n_rows),
        eigenvectors=_expect("eigenvectors", document["eigenvectors"], n_rows, count),
        inverse=inverse and AffineMap(*_map_from(inverse, count, n_columns)),
        alpha=inverse and inverse["alpha"],
        stream=document["stream"] and _stream_from(document["stream"], features, n_rows),
        rows=_expect("rows", document.get("rows"), n_rows, n_columns),
        mean_weight=float(document.get("mean_weight", 1)),
        encoding=document.get("encoding"),
        core=_core_from(document["core"], features.rank) if document.get("core") else None,
        whiten=bool(document.get("whiten")),
        spare=_spare_from(document["spare"], features.rank) if document.get("spare") else None,
    )
