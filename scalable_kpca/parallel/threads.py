"""BLAS thread limits that overlapping fits can share."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the pools are listed)
from threadpoolctl import LibController, ThreadpoolController

from . import costs

_lock = threading.Lock()
_requests: list[int] = []
_original: list[int] = []


if hasattr(os, "register_at_fork"):  # a child must not inherit the lock while it is held
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _pools() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _apply() -> None:
    for pool, original in zip(_pools(), _original, strict=True):
        wanted = min([original, *_requests])
        if pool.num_threads != wanted:
            pool.set_num_threads(wanted)


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """Cap BLAS threads. The setting is process-wide, so the last user to leave restores it."""
    with _lock:
        if not _requests:
            _original[:] = [pool.num_threads for pool in _pools()]
        _requests.append(limit)
        _apply()
    try:
        yield
    finally:
        with _lock:
            _requests.remove(limit)
            _apply()


def one_torch_thread() -> AbstractContextManager[object]:
    """torch runs on OpenMP, whose limit is each thread's own, and is not that of BLAS."""
    if not sys.modules.get("torch"):
        return nullcontext()
    sys.modules["torch"].get_num_threads()  # its first call in a thread would undo the limit
    return _openmp().limit(limits=1)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def threads_for(order: int) -> AbstractContextManager[None]:
    """For algebra on matrices of this order. Idle BLAS threads spin, and slow the next pass."""
    return blas_threads(1) if order < costs.THREADED_ORDER else nullcontext()
