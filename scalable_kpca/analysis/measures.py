"""What is measured of each fit: its memory, and its distance from a reference."""

import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import psutil
from scipy.linalg import orth, orthogonal_procrustes

from ..accuracy.verdict import tie_groups
from ..data.arrays import TINY, Array

_TIE = 1e-4


def _resident(processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def peak_memory_of(work: Callable[[], object]) -> int:
    """Do the work. Returns the most that this process and its children grew meanwhile."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or reused free pages would go uncounted
    me = psutil.Process()
    done = threading.Event()
    family = [me, *me.children(recursive=True)]
    start = peak = _resident(family)

    def watch() -> None:
        nonlocal peak, family
        ticks = 0
        while not done.wait(0.004):
            ticks += 1
            if ticks % 50 == 0:
                family = [me, *me.children(recursive=True)]
            peak = max(peak, _resident(family))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return max(peak, _resident(family)) - start


def eigenvalue_error(values: Array, reference: Array) -> float:
    reference = reference[: len(values)]
    size = np.where(reference > 0, reference, np.maximum(values, TINY))
    return float((np.abs(values - reference) / size).max())


def count_with_ties(reference: Array, count: int) -> int:
    """`count`, and the further components that tie with the last: any of them is as right."""
    last = reference[count - 1]
    return max(count, int((reference >= last * (1 - _TIE)).sum())) if last > 0 else count


def subspace_error(scores: Array, reference: Array) -> float:
    """The sine of the largest principal angle from the span of `scores` to that of `reference`."""
    fitted = orth(scores.astype(float))
    true = orth(reference.astype(float))
    if fitted.shape[1] < min(scores.shape[1], true.shape[1]):
        return 1.0
    return (
        min(1.0, float(np.linalg.norm(fitted - true @ (true.T @ fitted), 2)))
        if fitted.size
        else 0.0
    )


def score_errors(scores: Array, reference: Array, eigenvalues: Array) -> Array:
    """The relative distance from each component's scores to the nearest true ones."""
    groups = tie_groups(eigenvalues)
    errors = np.zeros(scores.shape[1])
    for n, (fitted, true, group) in enumerate(zip(scores.T, reference.T, groups, strict=False)):
        tied = reference[:, groups == group]
        nearest = tied @ np.linalg.lstsq(tied, fitted)[0]
        if size := np.linalg.norm(true):
            nearest = nearest * size / np.linalg.norm(nearest) if nearest.any() else true
            errors[n] = np.linalg.norm(fitted - nearest) / size
    return errors


def alignment(scores: Array, reference: Array) -> Array:
    """The matrix with orthonormal rows that best turns `scores` into `reference`."""
    padded = np.pad(scores, [(0, 0), (0, reference.shape[1] - scores.shape[1])])
    return orthogonal_procrustes(padded.astype(float), reference)[0][: scores.shape[1]]


def embedding_error(scores: Array, reference: Array, rotation: Array) -> float:
    """The relative distance between two embeddings of the same rows, once they are aligned."""
    target = reference @ rotation.T
    return float(np.linalg.norm(scores - target) / (np.linalg.norm(target) or 1))
