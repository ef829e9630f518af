"""Kernel PCA beyond the size of its Gram matrix: fast, in bounded memory, with a known error."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import aliases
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
    from .accuracy.verdict import ErrorEstimate
    from .analysis.comparing.comparison import compare
    from .analysis.comparing.display import ComparisonDisplay
    from .analysis.comparing.result import Comparison
    from .analysis.scores import ScoresDisplay
    from .analysis.tuning.result import Tuning
    from .analysis.tuning.search import tune
    from .estimators.kernel_pca import KernelPCA
    from .estimators.loading import load
    from .estimators.novelty import NoveltyDetector
    from .estimators.pipelines import register_skl2onnx
    from .model.fitted import Report

__version__ = "0.4.0"

aliases.install()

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
    "ScoresDisplay",
    "Tuning",
    "compare",
    "load",
    "register_skl2onnx",
    "tune",
]

# Each name is imported from its module on first use, so that `kpca --help` stays quick.
_MODULE_OF_NAME = {
    "Comparison": "analysis.comparing.result",
    "ComparisonDisplay": "analysis.comparing.display",
    "ErrorEstimate": "accuracy.verdict",
    "KernelPCA": "estimators.kernel_pca",
    "NoveltyDetector": "estimators.novelty",
    "Report": "model.fitted",
    "ScoresDisplay": "analysis.scores",
    "Tuning": "analysis.tuning.result",
    "compare": "analysis.comparing.comparison",
    "tune": "analysis.tuning.search",
    "load": "estimators.loading",
    "register_skl2onnx": "estimators.pipelines",
}


def __getattr__(name: str) -> Any:
    if name in ("kernels", "solvers"):
        return import_module(f".{name}", __name__)
    if name not in _MODULE_OF_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF_NAME[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "kernels", "solvers"]
