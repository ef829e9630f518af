"""Opens the pickles of release 0.1.0, which name private classes and modules that have moved.

Those classes load as plain records, from which the model's document in format version 1 is read.
"""

import sys
from collections import namedtuple
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

_MODULES = (
    *("estimator", "novelty", "projection"),
    *("engine", "engine.features", "engine.moments", "engine.space"),
    *("solvers.lanczos", "solvers.block_lanczos", "solvers.nystrom", "solvers.fourier"),
)
_PUBLIC = ("KernelPCA", "NoveltyDetector", "Report")
_SOLVERS = ("Exact", "Lanczos", "BlockLanczos", "Nystrom", "RandomFourier")
_RECORDS = (
    "Approximation",
    "Model",
    "Stream",
    "Projection",
    "AffineMap",
    "KernelFeatures",
    "FourierFeatures",
    "Space",
)
_Moments = namedtuple("_Moments", "n_rows mean scatter")


def old_class(name: str) -> Any:
    if name in _PUBLIC:
        return getattr(import_module(__package__), name)
    if name in _SOLVERS:
        return getattr(import_module(".solvers", __package__), name)
    if name in _RECORDS:
        return SimpleNamespace
    if name == "Moments":
        return _Moments
    raise AttributeError(name)


def install() -> None:
    for name in _MODULES:
        module = sys.modules[f"{__package__}.{name}"] = ModuleType(f"{__package__}.{name}")
        vars(module).update(__path__=[], __getattr__=old_class)


def _map_entry(affine: Any, kernel_entry: Any) -> dict[str, Any]:
    features = vars(affine.features)
    space = affine.features.space
    entry = {"points": None, "frequencies": None, **features, **vars(space), **vars(affine)}
    kernel = kernel_entry(space.kernel)
    if isinstance(kernel.get("object"), str):  # the chi-squared kernels were held by name
        kernel["name"] = kernel.pop("object")
    return entry | {"kernel": kernel, "precision": space.dtype.name, "sparse": space.is_sparse}


def old_document(model: Any, kernel_entry: Any) -> dict[str, Any]:
    inverse = model.inverse
    stream = model.stream
    return vars(model) | {
        "version": 1,
        "n_samples": model.columns.n_rows,
        "column_means": model.columns.mean,
        "column_scatter": model.columns.scatter,
        "dtype": model.dtype.name,
        "report": vars(model.report),
        "projection": _map_entry(model.projection, kernel_entry),
        "inverse": inverse and _map_entry(inverse, kernel_entry) | {"alpha": model.alpha},
        "stream": stream and vars(stream) | vars(stream.approximation) | stream.moments._asdict(),
    }
