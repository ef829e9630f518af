"""The model file. Its format, given in docs/files.md, must stay readable in every release."""

import zipfile
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from scipy import sparse

from .. import __version__
from ..arrays import FLOAT32, FLOAT64
from ..engine.features import Features, FourierFeatures, KernelFeatures
from ..engine.moments import Moments
from ..engine.space import Space
from ..errors import ModelFileError
from ..kernels import Kernel
from ..kernels.external import Pairwise, Precomputed
from ..kernels.names import KERNELS, PAIRWISE_NAMES, kernel_name
from ..model import Model, Report, Stream
from ..projection import AffineMap, Projection
from ..solvers.base import Solver
from ..solvers.low_rank import Approximation
from ..solvers.table import SOLVERS
from .archive import DAMAGE, read_document, with_arrays, write_archive

_FORMAT = "scalable_kpca model"
_VERSION = 1
_DTYPES = {"float32": FLOAT32, "float64": FLOAT64}
# These describe the machine of one run, so a loaded model takes their defaults.
_NOT_SAVED = ("n_jobs", "memory_limit", "checkpoint", "verbose")


@dataclass(frozen=True)
class Saved:
    model: Model
    parameters: dict[str, Any]
    column_names: list[str] | None
    detector: dict[str, Any] | None = None


def _kernel_entry(kernel: Any) -> dict[str, Any]:
    name = kernel_name(kernel) if isinstance(kernel, Kernel) else None
    if name is None:
        raise ModelFileError(
            "A model with a callable or custom kernel cannot be saved: the file holds numbers, "
            "never code. Use a built-in kernel, or pickle the estimator if you trust its readers."
        )
    options = kernel.options if isinstance(kernel, Pairwise) else kernel.get_params()
    return {"name": name, "options": options}


def _kernel_from(entry: dict[str, Any]) -> Kernel:
    if entry["name"] in PAIRWISE_NAMES:
        return Pairwise(entry["name"], entry["options"])
    kernel = KERNELS[entry["name"]](**entry["options"])
    kernel._check()
    return kernel


def plain_seed(random_state: Any) -> int | None:
    return int(random_state) if isinstance(random_state, Integral) else None


def _parameters_entry(parameters: dict[str, Any]) -> dict[str, Any]:
    entry = {name: value for name, value in parameters.items() if name not in _NOT_SAVED}
    entry["random_state"] = plain_seed(entry["random_state"])
    if not isinstance(entry["kernel"], str):
        entry["kernel"] = _kernel_entry(entry["kernel"])
    if isinstance(solver := entry["solver"], Solver):
        entry["solver"] = solver.name  # of a user's own solver, only this can be kept
        if type(solver) in SOLVERS.values():
            options = {
                name: value if np.isscalar(value) or value is None else _as_array(value)
                for name, value in solver.get_params().items()
            }
            entry["solver"] = {"name": solver.name, "options": options}
    return entry


def _as_array(value: Any) -> Any:
    return value if sparse.issparse(value) else np.asarray(value)


def _parameters_from(entry: dict[str, Any]) -> dict[str, Any]:
    parameters = dict(entry)
    if isinstance(kernel := entry["kernel"], dict):
        parameters["kernel"] = _kernel_from(kernel)
    if isinstance(solver := entry["solver"], dict):
        parameters["solver"] = SOLVERS[solver["name"]](**solver["options"])
    return parameters


def _map_entry(affine: AffineMap) -> dict[str, Any]:
    space, features = affine.space, affine.features
    return {
        "kernel": _kernel_entry(space.kernel),
        "precision": space.dtype.name,
        "sparse": space.is_sparse,
        "shift": space.shift,
        "scale": space.scale,
        "points": getattr(features, "points", None),
        "frequencies": getattr(features, "frequencies", None),
        "weights": affine.weights,
        "offset": affine.offset,
    }


def _expect(name: str, array: Any, *shape: int) -> Any:
    if array is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return array


def _map_from(entry: dict[str, Any], n_inputs: int, n_outputs: int) -> tuple[Features, Any, Any]:
    shift, scale = (_expect(name, entry[name], n_inputs) for name in ("shift", "scale"))
    kernel, rank = _kernel_from(entry["kernel"]), len(entry["weights"])
    space = Space(kernel, _DTYPES[entry["precision"]], shift, scale, entry["sparse"])
    features: Features
    if (points := entry["points"]) is None:
        frequencies = _expect("frequencies", entry["frequencies"], n_inputs, rank // 2)
        features = FourierFeatures(space, frequencies)
    else:
        width = points.shape[1] if isinstance(kernel, Precomputed) else n_inputs
        features = KernelFeatures(space, _expect("points", points, rank, width))
    weights = _expect("weights", entry["weights"], features.rank, n_outputs)
    return features, weights, _expect("offset", entry["offset"], n_outputs)


def _stream_entry(stream: Stream) -> dict[str, Any]:
    return {
        "whitener": stream.approximation.whitener,
        "signs": stream.approximation.signs,
        "mean": stream.moments.mean,
        "scatter": stream.moments.scatter,
        "diagonal_sum": stream.diagonal_sum,
    }


def _stream_from(entry: dict[str, Any], features: Features, n_rows: int) -> Stream:
    size = len(entry["signs"])
    mean, scatter = _expect("mean", entry["mean"], size), entry["scatter"]
    moments = Moments(n_rows, mean, _expect("scatter", scatter, size, size))
    approximation = Approximation(features, entry["whitener"], entry["signs"])
    return Stream(approximation, moments, entry["diagonal_sum"])


def write_model(path: Path, saved: Saved) -> None:
    model = saved.model
    mean = {"mean_weights": model.projection.mean_weights, "mean_norm": model.projection.mean_norm}
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "written_by": __version__,
        "parameters": _parameters_entry(saved.parameters),
        "n_samples": model.n_samples,
        "column_names": saved.column_names,
        "column_means": model.columns.mean,
        "column_scatter": model.columns.scatter,
        "dtype": model.dtype.name,
        "gamma": model.gamma,
        "trace": model.trace,
        "eigenvalues": model.eigenvalues,
        "eigenvectors": model.eigenvectors,
        "report": asdict(model.report),
        "projection": _map_entry(model.projection) | mean,
        "inverse": model.inverse and _map_entry(model.inverse) | {"alpha": model.alpha},
        "stream": model.stream and _stream_entry(model.stream),
        "detector": saved.detector,
    }
    write_archive(path, document)


def _saved_from(document: dict[str, Any]) -> Saved:
    n_rows, count = int(document["n_samples"]), len(document["eigenvalues"])
    n_columns, entry, inverse = (
        len(document["column_means"]),
        document["projection"],
        document["inverse"],
    )
    features, weights, offset = _map_from(entry, n_columns, count)
    mean_weights = _expect("mean_weights", entry["mean_weights"], features.rank)
    scatter = _expect("column_scatter", document["column_scatter"], n_columns)
    names = document["column_names"]
    if names is not None and len(names) != n_columns:
        raise ValueError(f"{len(names)} column names for {n_columns} columns")
    model = Model(
        projection=Projection(features, weights, offset, mean_weights, float(entry["mean_norm"])),
        eigenvalues=_expect("eigenvalues", document["eigenvalues"], count),
        trace=float(document["trace"]),
        columns=Moments(n_rows, document["column_means"], scatter),
        gamma=float(document["gamma"]),
        dtype=_DTYPES[document["dtype"]],
        report=Report(**document["report"]),
        eigenvectors=_expect("eigenvectors", document["eigenvectors"], n_rows, count),
        inverse=inverse and AffineMap(*_map_from(inverse, count, n_columns)),
        alpha=inverse and inverse["alpha"],
        stream=document["stream"] and _stream_from(document["stream"], features, n_rows),
    )
    return Saved(model, _parameters_from(document["parameters"]), names, document["detector"])


def damaged(path: Path, cause: Exception) -> ModelFileError:
    return ModelFileError(f"{path} is damaged ({cause!r}). Restore it from a copy, or fit again.")


def read_model(path: Path) -> Saved:
    foreign = ModelFileError(
        f"{path} is not a scalable_kpca model. Give a file written by save() or `kpca fit`."
    )
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise foreign
        try:
            archive = zipfile.ZipFile(file)
            document = read_document(path, archive)
            if not isinstance(document, dict) or document.get("format") != _FORMAT:
                raise foreign
            if document["version"] > _VERSION:
                raise ModelFileError(
                    f"{path} has format version {document['version']}, from a newer scalable_kpca. "
                    f"This one ({__version__}) reads up to version {_VERSION}: upgrade it."
                )
            return _saved_from(with_arrays(document, archive))
        except ModelFileError:
            raise
        except (*DAMAGE, ValueError, LookupError, TypeError, AttributeError, TokenError) as error:
            raise damaged(path, error) from error
