"""Replacing a file by a revision of itself, without losing one that another job has made."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from ..errors import InputError
from .atomic import together
from .claims import holding, host
from .locations import Location
from .urls import Url

# Publishing takes less, so another machine's mark that is older belongs to a job that was killed.
_MARK_SECONDS = 600


def _digest(path: Location) -> str | None:
    """Of the content, since two models may well have one size and one second of change."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _is_live(mark: Url) -> bool:
    """This machine's own jobs are kept apart by a lock, so a mark of theirs is a dead one's."""
    with suppress(FileNotFoundError, ValueError):
        owner, made = mark.read_bytes().decode().split()
        return owner != host() and time.time() - float(made) < _MARK_SECONDS
    return False


@contextmanager
def _marked(mark: Url, path: Location) -> Iterator[None]:
    """A store has no locks, but it can refuse to make an object that exists."""
    if mark.exists() and not _is_live(mark):
        mark.unlink()
    if not mark.create(f"{host()} {time.time()}"):
        raise InputError(
            f"Another job is replacing {path}, so nothing was written. Run this command again. "
            f"If that job was killed, wait ten minutes, or delete {mark}."
        )
    try:
        yield
    finally:
        mark.unlink()


@contextmanager
def _unchanged(path: Location, digest: str | None) -> Iterator[None]:
    mark = path.with_name(f".{path.name}.revising")
    with holding(mark), _marked(mark, path) if isinstance(mark, Url) else nullcontext():
        if _digest(path) != digest:
            raise InputError(
                f"Another job has changed {path} since this one read it, so nothing was written. "
                "Run this command again, to build on that job's result."
            )
        yield


def revise(path: Location) -> None:
    """Call this before reading a file that one of the waiting outputs will replace."""
    path = path.resolve()
    with together() as outputs:
        outputs.conditions.append(_unchanged(path, _digest(path)))
