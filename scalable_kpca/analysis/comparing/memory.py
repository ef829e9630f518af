"""Measuring the peak memory of a fit."""

import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress

import psutil

_SECONDS_BETWEEN_READINGS = 0.004
# A search for new child processes is slow, so it is made only once in so many readings.
_READINGS_PER_SEARCH = 50


def _family() -> list[psutil.Process]:
    process = psutil.Process()
    return [process, *process.children(recursive=True)]


def _resident_bytes(processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def peak_memory_of(work: Callable[[], object]) -> int:
    """Do the work. Returns the most bytes by which this process and its children grew meanwhile."""
    # Free pages go back to the system first, or the work could reuse them uncounted.
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    done = threading.Event()
    family = _family()
    start = _resident_bytes(family)
    peak = start

    def watch() -> None:
        nonlocal peak, family
        n_readings = 0
        while not done.wait(_SECONDS_BETWEEN_READINGS):
            n_readings += 1
            if n_readings % _READINGS_PER_SEARCH == 0:
                family = _family()
            peak = max(peak, _resident_bytes(family))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return max(peak, _resident_bytes(family)) - start
