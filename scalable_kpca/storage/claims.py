"""Work in progress on disk. A lock beside it shows that it is ours, and whether its job lives."""

import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from ..errors import InputError, StoreError
from .locations import Location, stand_in
from .urls import Url, concurrently

_PATIENCE_SECONDS = 2  # another job holds a lock for a moment to see whether it is free
# Some shared file systems keep locks to one node, so there a free lock alone proves nothing.
_ABANDONED_SECONDS = 7 * 24 * 3600

_L = TypeVar("_L", bound=Location)


def host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _lock_of(path: Location) -> Path:
    if isinstance(path, Url):  # a store has no locks, so only this machine's jobs are kept out
        return stand_in(path).with_name(f"kpca-{sha256(str(path).encode()).hexdigest()[:16]}.lock")
    return path.with_name(f"{path.name}.lock")


def remove(path: Location) -> None:
    if isinstance(path, Url):
        with suppress(StoreError):  # which the work itself has met, or else does no harm
            concurrently(Url.unlink, path.objects())
    elif path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def holding(path: _L) -> Iterator[_L]:
    """Keep other jobs from this file or folder. If it is left in place, its lock file stays too."""
    lock = FileLock(_lock_of(path), _PATIENCE_SECONDS, thread_local=False)
    _lock_of(path).parent.stat()  # the lock would make a folder that is missing
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"Another job is writing the same output, in {path}. Wait for it, or stop it."
        ) from error
    except (NotImplementedError, OSError):
        _lock_of(path).touch()  # where nothing can be locked, no other job can find it free either
    try:
        yield path
    finally:
        lock.release()
        is_left = isinstance(path, Path) and path.exists()
        _lock_of(path).touch() if is_left else _lock_of(path).unlink(missing_ok=True)


def hidden_sibling(path: Any) -> Any:
    return path.with_name(f".{path.name}.{host()}-{uuid.uuid4().hex[:12]}.partial")


@contextmanager
def drafting(path: _L) -> Iterator[_L]:
    """Yield a hidden name beside `path`. Whatever still has that name at the end is removed."""
    with holding(hidden_sibling(path)) as draft:
        try:
            yield draft
        finally:
            remove(draft)


def claims_in(folder: Location, pattern: str) -> list[Location]:
    """What jobs, live or dead, have held here under names that match."""
    held: Iterable[Location] = (
        folder.iterdir()
        if isinstance(folder, Url)
        else (lock.with_suffix("") for lock in folder.glob("*.lock"))
    )
    return [path for path in held if re.fullmatch(pattern, path.name)]


def clear_unless_held(path: Location) -> bool:
    with suppress(NotImplementedError, OSError), FileLock(_lock_of(path), 0):
        remove(path)
        _lock_of(path).unlink()
        return True
    return False


def clear_others(held: Location, pattern: str) -> int:
    """Remove what dead jobs left beside `held` under names that match, and count it."""
    others = (path for path in claims_in(held.parent, pattern) if path != held)
    return sum(map(clear_unless_held, others))


def clear_stale(folder: Location, name: str | None = None) -> None:
    """Remove the drafts of `name`, or of anything, that killed runs left in `folder`."""
    pattern = rf"\.{re.escape(name) if name else '.+'}\.[0-9a-f]{{8}}-[0-9a-f]{{12}}\.partial"
    for draft in claims_in(folder, pattern):
        with suppress(FileNotFoundError):
            is_own = f".{host()}-" in draft.name
            if is_own or time.time() - _lock_of(draft).stat().st_mtime > _ABANDONED_SECONDS:
                clear_unless_held(draft)
