"""Outputs that appear whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError


def hidden_sibling(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path for a file or folder, which takes the place of `path` on success."""
    path = path.resolve()
    draft = hidden_sibling(path)
    try:
        yield draft
        _flush(draft)
        if draft.is_dir() and path.is_dir():
            # No portable call swaps two folders, so the old one steps aside first.
            old = path.rename(hidden_sibling(path).with_suffix(".old"))
            try:
                draft.rename(path)
            except BaseException:
                old.rename(path)
                raise
            _remove(old)
        else:
            draft.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            f"No room to write {path} ({os.strerror(error.errno)}). Free some space, or write "
            "elsewhere. Nothing older was changed."
        ) from error
    finally:
        _remove(draft)


def check_writable(path: Path, *, folder_allowed: bool = False) -> None:
    if path.is_dir() and not folder_allowed:
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    probe = hidden_sibling(path.resolve())
    try:
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is writable."
        ) from error
