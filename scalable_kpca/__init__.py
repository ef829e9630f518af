"""Kernel PCA beyond the size of its Gram matrix: fast, in bounded memory, with a known error."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import (
    AccuracyWarning,
    CheckpointError,
    InputError,
    KernelPCAWarning,
    KernelWarning,
    MemoryLimitError,
    ModelFileError,
)

if TYPE_CHECKING:
    from .accuracy import ErrorEstimate
    from .comparison import Comparison, ComparisonDisplay, compare
    from .estimator import KernelPCA
    from .loading import load
    from .model import Report
    from .novelty import NoveltyDetector

__version__ = "0.1.0"

__all__ = [
    "AccuracyWarning",
    "CheckpointError",
    "Comparison",
    "ComparisonDisplay",
    "ErrorEstimate",
    "InputError",
    "KernelPCA",
    "KernelPCAWarning",
    "KernelWarning",
    "MemoryLimitError",
    "ModelFileError",
    "NoveltyDetector",
    "Report",
    "compare",
    "load",
]

# Imported on first use, so that `kpca --help` loads no numerical library.
_HOMES = {
    "Comparison": "comparison",
    "ComparisonDisplay": "comparison",
    "ErrorEstimate": "accuracy",
    "KernelPCA": "estimator",
    "NoveltyDetector": "novelty",
    "Report": "model",
    "compare": "comparison",
    "load": "loading",
}


def __getattr__(name: str) -> Any:
    if name in ("kernels", "solvers"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "kernels", "solvers"]
