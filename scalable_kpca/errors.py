"""Exceptions and warnings. Each holds only a message, so it crosses process boundaries whole."""

import sys
import warnings
from importlib import import_module
from pathlib import Path
from types import FrameType, ModuleType


class InputError(ValueError):
    """The data or a setting cannot be used. The message gives the cause and the remedy."""


class NotFiniteError(InputError):
    """The data holds a NaN or an infinity."""


class MemoryLimitError(InputError, MemoryError):
    """The work needs more than `memory_limit`. Raised before the memory is allocated."""


class ModelFileError(InputError):
    """A model cannot be saved, or a file is not a model that this release can open."""


class CheckpointError(InputError):
    """A checkpoint folder belongs to other data or other settings."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class KernelPCAWarning(UserWarning):
    """Base class of this package's warnings."""


class AccuracyWarning(KernelPCAWarning):
    """A result is less accurate than was asked for."""


class KernelWarning(KernelPCAWarning):
    """The kernel suits the data badly: too narrow, too wide, or indefinite."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first caller outside this package."""
    package = str(Path(__file__).parent)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which is not installed. "
            f'In the scalable_kpca folder, run: pip install ".[{extra}]"'
        ) from error
