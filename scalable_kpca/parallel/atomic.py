"""Outputs that appear whole or not at all, and those of one command together."""

import errno
import glob
import os
import re
import shutil
import socket
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import psutil

from ..errors import InputError

_waiting: ContextVar[dict[Path, Path] | None] = ContextVar("drafts", default=None)


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def hidden_sibling(path: Path) -> Path:
    return path.with_name(f".{path.name}.{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def clear_stale(folder: Path, name: str | None = None) -> None:
    """Remove the drafts of `name`, or of anything, that killed runs left in `folder`."""
    pattern = rf"\.{re.escape(name) if name else '.+'}\.([0-9a-f]+)(?:-(\d+)-\w+)?\.partial"
    for path in folder.glob(f".{glob.escape(name or '')}*.partial"):
        if found := re.fullmatch(pattern, path.name):
            is_in_use = found[1] == _host() and psutil.pid_exists(int(found[2]))
            if not is_in_use:
                remove(path)


def flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            f"No room to write {path} ({os.strerror(error.errno)}). Free some space, or write "
            "elsewhere. Nothing older was changed."
        ) from error


def _publish(drafts: dict[Path, Path]) -> None:
    """Rename each draft to its path, or none. A draft that does not exist removes its path."""
    olds = []
    with ExitStack() as undo:
        for path, draft in drafts.items():
            if len(drafts) == 1 and draft.is_file():
                draft.replace(path)
                continue
            # No portable call swaps two folders or renames several files, so old ones step aside.
            with suppress(FileNotFoundError):
                olds.append(old := path.rename(hidden_sibling(path).with_suffix(".old")))
                undo.callback(old.rename, path)
            if draft.exists():
                draft.rename(path)
                undo.callback(path.rename, draft)
        undo.pop_all()
    for old in olds:
        remove(old)


@contextmanager
def together() -> Iterator[dict[Path, Path]]:
    """Hold back the outputs that are written inside, and publish all of them at the end."""
    if (drafts := _waiting.get()) is not None:
        yield drafts
        return
    token = _waiting.set(drafts := {})
    try:
        yield drafts
        _publish(drafts)
    finally:
        _waiting.reset(token)
        for draft in drafts.values():
            remove(draft)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path for an output file or folder, which takes the place of `path`."""
    path = path.resolve()
    with together() as drafts, naming_a_full_disk(path):
        draft = drafts[path] = hidden_sibling(path)
        yield draft
        flush(draft)


@contextmanager
def saving(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """The same for a file of work in progress, which waits for no other."""
    draft = hidden_sibling(path)
    try:
        yield draft
        if durable:
            flush(draft)
        draft.replace(path)
    finally:
        remove(draft)


def check_writable(path: Path, *, folder_allowed: bool = False) -> None:
    if path.is_dir() and not folder_allowed:
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    probe = hidden_sibling(path.resolve())
    try:
        clear_stale(probe.parent, path.resolve().name)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is writable."
        ) from error
