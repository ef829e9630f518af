"""Exceptions and warnings. Each holds only a message, so it crosses process boundaries whole."""

import contextlib
import errno
import math
import sys
import warnings
from importlib import import_module
from numbers import Integral
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any


class InputError(ValueError):
    """The data or a setting cannot be used. The message gives the cause and the remedy."""


class NotFiniteError(InputError):
    """The data holds a NaN or an infinity."""


class SettingError(InputError):
    """Its message names parameters and never quotes the user, so it can be reworded in flags."""


class MemoryLimitError(SettingError, MemoryError):
    """The work needs more than `memory_limit`. Raised before the memory is allocated."""


class KernelOverflowError(SettingError):
    """A kernel value is not finite."""


class RoundingError(SettingError):
    """Components that were asked for are lost in rounding error."""


class ModelFileError(InputError):
    """A model cannot be saved, or a file is not a model that this release can open."""


class CheckpointError(InputError):
    """A checkpoint folder belongs to other data or other settings."""


class NoRoomError(OSError):
    """A disk or a quota is full."""


class StoreError(OSError):
    """A request to an object store or a web server has failed, after any retries."""

    # This code says that the fault is the system's, and not the file's.
    errno = errno.EIO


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
    # A context manager that decorates one of our functions puts its own frame among ours.
    ours = str(Path(__file__).parent), contextlib.__file__
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(ours):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def check_number(name: str, value: Any, kind: type, least: float = -math.inf) -> Any:
    """Return `value`, if it is a finite number of this kind and at least `least`."""
    is_of_kind = isinstance(value, kind) and not isinstance(value, bool)
    if is_of_kind and least <= value < math.inf:
        return value
    wanted = "an integer" if kind is Integral else "a finite number"
    bound = f" of at least {least:g}" if least > -math.inf else ""
    raise InputError(f"{name} must be {wanted}{bound}, got {value!r}.")


def check_count(name: str, value: object) -> int:
    return int(check_number(name, value, Integral, least=1))


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which is not installed. "
            f'In the scalable_kpca folder, run: pip install ".[{extra}]"'
        ) from error
