"""Opens the pickles of earlier releases, which name modules and classes that have moved or gone.

Release 0.1.0 pickled the private classes of a model. Those load as plain records, from which the
model's document in format version 1 is read.
"""

import sys
from collections import namedtuple
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

_GONE_MODULES = (
    "estimator",
    "novelty",
    "projection",
    "engine",
    "engine.features",
    "engine.moments",
    "engine.space",
    "solvers.lanczos",
    "solvers.block_lanczos",
    "solvers.nystrom",
    "solvers.fourier",
    "analysis.display",
    "analysis.evidence",
    "analysis.parallel_analysis",
    "analysis.result",
    "analysis.runs",
    "analysis.trials",
)
# Each class that still exists is now found in this module, relative to the package.
_MOVED_CLASSES = {
    "KernelPCA": ".",
    "NoveltyDetector": ".",
    "Report": ".",
    "Comparison": ".",
    "ComparisonDisplay": ".",
    "Tuning": ".",
    "Exact": ".solvers",
    "Lanczos": ".solvers",
    "BlockLanczos": ".solvers",
    "Nystrom": ".solvers",
    "RandomFourier": ".solvers",
    "Run": ".analysis.comparing.runs",
    "Structure": ".analysis.tuning.parallel_analysis",
    "Trials": ".analysis.tuning.trials",
    "TuningDisplay": ".analysis.tuning.display",
}
_RECORD_CLASSES = (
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
    """What an old pickle means by this name. It serves as the `__getattr__` of a module."""
    if name in _MOVED_CLASSES:
        return getattr(import_module(_MOVED_CLASSES[name], __package__), name)
    if name in _RECORD_CLASSES:
        return SimpleNamespace
    if name == "Moments":
        return _Moments
    raise AttributeError(name)


def install() -> None:
    """Put a stand-in for each module that has gone where `pickle` will look for it."""
    for name in _GONE_MODULES:
        module = ModuleType(f"{__package__}.{name}")
        vars(module).update(__path__=[], __getattr__=old_class)
        sys.modules[module.__name__] = module


def _map_entry(affine: Any, kernel_entry: Any) -> dict[str, Any]:
    """The entry in a model's document for the record of a projection or of an inverse map."""
    features = vars(affine.features)
    space = affine.features.space
    entry = {"points": None, "frequencies": None, **features, **vars(space), **vars(affine)}
    kernel = kernel_entry(space.kernel)
    if isinstance(kernel.get("object"), str):
        # The chi-squared kernels were held by name.
        kernel["name"] = kernel.pop("object")
    return entry | {"kernel": kernel, "precision": space.dtype.name, "sparse": space.is_sparse}


def old_document(model: Any, kernel_entry: Any) -> dict[str, Any]:
    """The document of a model that release 0.1.0 pickled.

    The caller passes `kernels.names.kernel_entry`, which this lowest layer may not import.
    """
    document = vars(model) | {
        "version": 1,
        "n_samples": model.columns.n_rows,
        "column_means": model.columns.mean,
        "column_scatter": model.columns.scatter,
        "dtype": model.dtype.name,
        "report": vars(model.report),
        "projection": _map_entry(model.projection, kernel_entry),
        "inverse": None,
        "stream": None,
    }
    if model.inverse is not None:
        document["inverse"] = _map_entry(model.inverse, kernel_entry) | {"alpha": model.alpha}
    stream = model.stream
    if stream is not None:
        document["stream"] = vars(stream) | vars(stream.approximation) | stream.moments._asdict()
    return document
