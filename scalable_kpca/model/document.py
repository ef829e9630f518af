"""A fitted model as a document of plain values and arrays: the content of a file or a pickle.

The format, given in docs/model-file.md, must stay readable in every release.
"""

from dataclasses import asdict
from typing import Any

from .. import __version__
from ..data.arrays import FLOAT32, FLOAT64, Array
from ..data.moments import Moments
from ..data.scaling import Scaling
from ..errors import ModelFileError
from ..kernels.names import kernel_entry, kernel_from
from ..operators.features import (
    Features,
    FourierFeatures,
    KernelFeatures,
    MappedFeatures,
    exact_features,
)
from ..operators.projection import AffineMap, Projection
from ..operators.scaled_kernel import ScaledKernel
from ..operators.walk.features import WalkFeatures
from ..solvers.low_rank.approximation import Approximation
from .fitted import Model, Origin, Report, total_spread
from .sums import Stream
from .witnesses import Witnesses

VERSION = 4
_SUMS = "diagonal_sum", "missed", "overshoot", "known", "unknown", "n_fitted", "fitted_trace_error"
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
    """Return `array`, if it is None or has this shape."""
    if array is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return array


def _features_from(entry: dict[str, Any], n_inputs: int) -> Features:
    shift = _expect("shift", entry["shift"], n_inputs)
    scale = _expect("scale", entry["scale"], n_inputs)
    base = kernel_from(entry["kernel"])
    rank = len(entry["weights"])
    kernel = ScaledKernel(base, _DTYPES[entry["precision"]], Scaling(shift, scale, entry["sparse"]))
    if "object" in entry:
        return MappedFeatures(kernel, entry["object"], rank)

    points = entry["points"]
    if base.is_learned:
        if points is None or rank <= base.n_neighbors:
            raise ValueError("the diffusion kernel has too few landmarks")
        return WalkFeatures(kernel, _expect("points", points, rank, n_inputs))
    if points is not None:
        width = n_inputs if base.has_coordinates else points.shape[1]
        return KernelFeatures(kernel, _expect("points", points, rank, width))

    frequencies = entry["frequencies"]
    if frequencies is not None:
        return FourierFeatures(kernel, _expect("frequencies", frequencies, n_inputs, rank // 2))
    return exact_features(kernel, n_inputs)


def _map_from(entry: dict[str, Any], n_inputs: int, n_outputs: int) -> AffineMap:
    features = _features_from(entry, n_inputs)
    weights = _expect("weights", entry["weights"], features.rank, n_outputs)
    offset = _expect("offset", entry["offset"], n_outputs)
    return AffineMap(features, weights, offset)


def _projection_entry(projection: Projection) -> dict[str, Any]:
    return _map_entry(projection) | {
        "mean_weights": projection.mean_weights,
        "mean_norm": projection.mean_norm,
        "frame": projection.frame,
    }


def _projection_from(entry: dict[str, Any], n_columns: int, count: int) -> Projection:
    affine = _map_from(entry, n_columns, count)
    mean_weights = _expect("mean_weights", entry["mean_weights"], affine.features.rank)
    mean_norm = float(entry["mean_norm"])
    frame = entry.get("frame")
    if frame is not None:
        _expect("frame", frame, len(frame), count)
    return Projection(
        affine.features, affine.weights, affine.offset, mean_weights, mean_norm, frame
    )


def _inverse_entry(inverse: AffineMap | None, alpha: float | None) -> dict[str, Any] | None:
    if inverse is None:
        return None
    return _map_entry(inverse) | {"alpha": alpha}


def _witnesses_entry(witnesses: Witnesses | None) -> dict[str, Any] | None:
    if witnesses is None:
        return None
    return {
        "rows": witnesses.rows,
        "weights": witnesses.weights,
        "own": witnesses.multiplicities,
        "features": witnesses.features,
    }


def _witnesses_from(
    entry: dict[str, Any] | None, features: Features, size: int
) -> Witnesses | None:
    if not entry:
        return None
    count = len(entry["weights"])
    width = features.entry()["points"].shape[1]
    return Witnesses(
        rows=_expect("witnesses", entry["rows"], count, width),
        weights=entry["weights"],
        multiplicities=_expect("witnesses' own weights", entry["own"], count),
        features=_expect("witnesses' features", entry["features"], count, size),
    )


def _stream_entry(stream: Stream | None) -> dict[str, Any] | None:
    if stream is None:
        return None
    return {
        "whitener": stream.approximation.normalization,
        "signs": stream.approximation.signs,
        "mean": stream.moments.mean,
        "scatter": stream.moments.scatter,
        **{name: getattr(stream, name) for name in _SUMS},
        "witnesses": _witnesses_entry(stream.witnesses),
    }


def _stream_from(entry: dict[str, Any] | None, features: Features, n_rows: int) -> Stream | None:
    if not entry:
        return None
    size = len(entry["signs"])
    mean = _expect("mean", entry["mean"], size)
    scatter = _expect("scatter", entry["scatter"], size, size)
    approximation = Approximation(features, entry["whitener"], entry["signs"])
    known = entry.get("known")
    if known is not None:
        _expect("known", known, size, known.shape[-1])

    sums = {name: entry[name] for name in _SUMS if name in entry}
    if approximation.can_overshoot:
        # A file before version 4 has one sum for both directions.
        sums.setdefault("overshoot", sums.get("missed", 0))
    witnesses = _witnesses_from(entry.get("witnesses"), features, size)
    return Stream(approximation, Moments(n_rows, mean, scatter), witnesses=witnesses, **sums)


def _origin_from(document: dict[str, Any], columns: Moments, kernel: ScaledKernel) -> Origin:
    if "origin" in document:
        return Origin(**document["origin"])
    # Before version 4, a stream shows that it began with a fit only in these two ways.
    stream = document["stream"] or {}
    is_fit = not stream or stream.get("known") is not None or bool(document.get("encoding"))
    spread = stream.get("spread") or total_spread(columns, kernel)
    return Origin(is_fit, spread, choices={})


def _spare_entry(spare: tuple[Array, Array] | None) -> dict[str, Any] | None:
    if spare is None:
        return None
    eigenvalues, weights = spare
    return {"eigenvalues": eigenvalues, "weights": weights}


def _spare_from(entry: dict[str, Any] | None, rank: int) -> tuple[Array, Array] | None:
    if not entry:
        return None
    values = entry["eigenvalues"]
    return values, _expect("spare weights", entry["weights"], rank, len(values))


def _core_entry(core: tuple[Array, Array] | None) -> dict[str, Any] | None:
    if core is None:
        return None
    normalization, signs = core
    return {"whitener": normalization, "signs": signs}


def _core_from(entry: dict[str, Any] | None, rank: int) -> tuple[Array, Array] | None:
    if not entry:
        return None
    signs = entry["signs"]
    return _expect("whitener", entry["whitener"], rank, len(signs)), signs


def _report_from(entry: dict[str, Any]) -> Report:
    ties = tuple(tuple(group) for group in entry.get("ties", ()))
    fields: dict[str, Any] = entry | {"ties": ties, "groups": tuple(entry.get("groups", ()))}
    return Report(**fields)


def model_document(model: Model) -> dict[str, Any]:
    """Any code of the user's that the model needs stands in it under the key "object"."""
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
        "spare": _spare_entry(model.spare),
        "core": _core_entry(model.core),
        "report": asdict(model.report),
        "projection": _projection_entry(model.projection),
        "inverse": _inverse_entry(model.inverse, model.alpha),
        "stream": _stream_entry(model.stream),
    }


def check_version(document: dict[str, Any], source: object) -> None:
    if document["version"] > VERSION:
        raise ModelFileError(
            f"{source} has format version {document['version']}, from a newer scalable_kpca. "
            f"This one ({__version__}) reads up to version {VERSION}: upgrade it."
        )


def _as_before_version_4(kernel: dict[str, Any]) -> dict[str, Any]:
    """A kernel's entry, changed so that it means what it meant before version 4.

    Russell-Rao was then not 0 from a row to itself, and Bray-Curtis took negative values.
    """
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
    projection = _projection_from(entry, n_columns, count)
    features = projection.features

    inverse = None
    alpha = None
    if document["inverse"]:
        inverse = _map_from(document["inverse"], count, n_columns)
        alpha = document["inverse"]["alpha"]

    scatter = _expect("column_scatter", document["column_scatter"], n_columns)
    columns = Moments(n_rows, document["column_means"], scatter)
    return Model(
        projection=projection,
        eigenvalues=_expect("eigenvalues", document["eigenvalues"], count),
        trace=float(document["trace"]),
        columns=columns,
        gamma=float(document["gamma"]),
        dtype=_DTYPES[document["dtype"]],
        report=_report_from(document["report"]),
        origin=_origin_from(document, columns, features.kernel),
        rotation=_expect("rotation", document.get("rotation"), count, count),
        row_weights=_expect("row_weights", document.get("row_weights"), n_rows),
        eigenvectors=_expect("eigenvectors", document["eigenvectors"], n_rows, count),
        inverse=inverse,
        alpha=alpha,
        stream=_stream_from(document["stream"], features, n_rows),
        rows=_expect("rows", document.get("rows"), n_rows, n_columns),
        mean_weight=float(document.get("mean_weight", 1)),
        encoding=document.get("encoding"),
        core=_core_from(document.get("core"), features.rank),
        whiten=bool(document.get("whiten")),
        spare=_spare_from(document.get("spare"), features.rank),
    )
