"""The model file: a model's document, with the estimator's parameters, and never any code."""

import io
import zipfile
from dataclasses import dataclass
from numbers import Integral
from tokenize import TokenError
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import ModelFileError, StoreError
from ..kernels.names import kernel_entry, kernel_from
from ..solvers.registry import solver_entry, solver_from
from ..storage.checksums import DAMAGE
from ..storage.locations import Location
from .archive import read_document, with_arrays, write_archive
from .document import check_version, model_document, model_from
from .fitted import Model

_FORMAT = "scalable_kpca model"
_ZIP_MAGIC = b"PK"
# These describe the machine of one run, so a loaded model takes their defaults.
RUN_OPTIONS = ("n_jobs", "memory_limit", "checkpoint", "verbose", "device")


@dataclass(frozen=True)
class Saved:
    model: Model
    parameters: dict[str, Any]
    column_names: list[str] | None
    detector: dict[str, Any] | None = None


def plain_seed(random_state: Any) -> int | None:
    return int(random_state) if isinstance(random_state, Integral) else None


def _plain_option(value: Any) -> Any:
    if value is None or np.isscalar(value) or sparse.issparse(value):
        return value
    array = np.asarray(value)
    if array.dtype == object:  # It may be code, of which a file holds only the name.
        return type(value).__name__
    return array


def _parameters_entry(parameters: dict[str, Any]) -> dict[str, Any]:
    entry = {name: value for name, value in parameters.items() if name not in RUN_OPTIONS}
    entry["random_state"] = plain_seed(entry["random_state"])
    if not isinstance(entry["kernel"], str):
        entry["kernel"] = kernel_entry(entry["kernel"])
    if not isinstance(entry["solver"], str):
        solver = solver_entry(entry["solver"])
        if isinstance(solver, dict):
            solver["options"] = {
                name: _plain_option(each) for name, each in solver["options"].items()
            }
        entry["solver"] = solver
    return entry


def _holds_code(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    return "object" in entry or any(_holds_code(value) for value in entry.values())


def write_model(path: Location, saved: Saved) -> None:
    document = {
        "format": _FORMAT,
        **model_document(saved.model),
        "parameters": _parameters_entry(saved.parameters),
        "column_names": saved.column_names,
        "detector": saved.detector,
    }
    if _holds_code(document):
        raise ModelFileError(
            "A model with a callable or custom kernel, or a feature map of your own, cannot be "
            "saved: the file holds numbers, never code. Use built-in ones, or pickle the estimator "
            "if you trust its readers."
        )
    write_archive(path, document)


def _saved_from(document: dict[str, Any]) -> Saved:
    if _holds_code(document):
        raise ValueError("it refers to code")
    model = model_from(document)
    names = document["column_names"]
    parameters = document["parameters"]
    if names is not None and len(names) != len(model.columns.mean):
        raise ValueError(f"{len(names)} column names for {len(model.columns.mean)} columns")
    if isinstance(parameters["kernel"], dict):
        parameters["kernel"] = kernel_from(parameters["kernel"])
    parameters["solver"] = solver_from(parameters["solver"])
    return Saved(model, parameters, names, document["detector"])


def damaged(path: Location, cause: Exception) -> ModelFileError:
    return ModelFileError(f"{path} is damaged ({cause!r}). Restore it from a copy, or fit again.")


def _open_seekable(path: Location) -> Any:
    """A zip is read from its end, so a file that cannot be read in ranges is fetched whole."""
    if path.has_ranges():
        return path.open("rb")
    return io.BytesIO(path.read_bytes())


def read_model(path: Location) -> Saved:
    foreign = ModelFileError(
        f"{path} is not a scalable_kpca model. Give a file written by save() or `kpca fit`."
    )
    with _open_seekable(path) as file:
        if file.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
            raise foreign
        n_bytes = file.seek(0, io.SEEK_END)
        try:
            archive = zipfile.ZipFile(file)
            document = read_document(path, archive, n_bytes)
            if not isinstance(document, dict) or document.get("format") != _FORMAT:
                raise foreign
            check_version(document, path)
            return _saved_from(with_arrays(document, archive))
        except (ModelFileError, StoreError):
            raise
        except (*DAMAGE, ValueError, LookupError, TypeError, AttributeError, TokenError) as error:
            raise damaged(path, error) from error
