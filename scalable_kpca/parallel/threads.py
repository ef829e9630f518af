"""BLAS thread limits that overlapping fits can share."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import NamedTuple

# The BLAS of scipy must be loaded before the pools are listed.
import scipy.linalg  # noqa: F401
from threadpoolctl import LibController, ThreadpoolController

from . import costs


class _Request(NamedTuple):
    limit: int
    library: str | None  # If it is given, the limit is only for the BLAS that this library bundles.

    def covers(self, pool: LibController) -> bool:
        return self.library is None or _folder_of(pool).startswith(self.library)


@cache
def _folder_of(pool: LibController) -> str:
    return Path(pool.filepath).parent.name


_lock = threading.Lock()
# These are the limits that are in force, of which the least applies.
_requests: list[_Request] = []
# Each pool had so many threads before there was any limit.
_original: list[int] = []


# A child must not inherit the lock while it is held.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _pools() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _apply() -> None:
    for pool, original in zip(_pools(), _original, strict=True):
        wanted = min([original, *(each.limit for each in _requests if each.covers(pool))])
        if pool.num_threads != wanted:
            pool.set_num_threads(wanted)


@contextmanager
def blas_threads(limit: int, library: str | None = None) -> Iterator[None]:
    """Cap BLAS threads. The setting is process-wide, so the last user to leave restores it."""
    request = _Request(limit, library)
    with _lock:
        if not _requests:
            _original[:] = [pool.num_threads for pool in _pools()]
        _requests.append(request)
        _apply()
    try:
        yield
    finally:
        with _lock:
            _requests.remove(request)
            _apply()


def one_torch_thread() -> AbstractContextManager[object]:
    """Limit torch in this thread. It runs on OpenMP, where each thread has a separate limit."""
    torch = sys.modules.get("torch")
    if torch is None:
        return nullcontext()
    # The first call of torch in a thread would undo the limit, so it is made beforehand.
    torch.get_num_threads()
    return _openmp().limit(limits=1)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def threads_for(order: int) -> AbstractContextManager[None]:
    """Keep algebra on small matrices to one thread, since idle ones spin and slow the next pass."""
    return blas_threads(1) if order < costs.THREADED_ORDER else nullcontext()
