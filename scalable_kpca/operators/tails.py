"""Samples that do not miss the tails.

A few dozen far rows among 100,000 can carry most of a fit's error, and a uniform sample of
bounded size often holds none of them.
"""

from typing import NamedTuple

import numpy as np

from ..data.arrays import Array, Matrix
from ..data.sample import Sample
from ..parallel import costs
from ..parallel.spans import spans
from .matrix import KernelMatrix
from .scaled_kernel import ScaledKernel

_ANCHORS = 8


class Drawn(NamedTuple):
    rows: Matrix
    indices: Array  # their numbers in the data
    weights: Array  # how many rows of the data each stands for


def chances(count: int, *masses: Array) -> Array:
    """Chances that choose about `count` rows, an equal number in proportion to each mass."""
    size = len(masses[0])
    parts = [mass / mass.sum() for mass in masses if mass.any()]
    return np.minimum(1, count * np.mean(parts, axis=0)) if count < size else np.ones(size)


def _remoteness(kernel: ScaledKernel, pool: Matrix) -> Array:
    """The fourth power of each row's feature-space distance from the mean of a few rows."""
    anchors = pool[:_ANCHORS]
    squared = [
        kernel.diagonal(pool[piece]) - 2 * kernel.matrix(pool[piece], anchors).mean(axis=1)
        for piece in spans(pool.shape[0], 8192)
    ]
    distances = np.abs(np.concatenate(squared) + kernel.matrix(anchors, anchors).mean())
    return (distances / (distances.max() or 1)) ** 2


def pool_size(matrix: KernelMatrix, count: int) -> int:
    """How many rows are looked at to draw `count`."""
    return matrix.sample.capped(max(count, int(costs.POOL_BYTES / matrix.rows.row_bytes)), count)


def draw_with_tails(matrix: KernelMatrix, sample: Sample, count: int) -> Drawn:
    """About `count` rows in random order, half of them chosen by how remote they are."""
    pool = sample.first(size := pool_size(matrix, count))
    if size <= count:
        return Drawn(pool, sample.indices[:size], np.full(size, matrix.size / size))
    chance = chances(count, np.ones(size), _remoteness(matrix.kernel.in_float64(), pool))
    chosen = np.flatnonzero(matrix.sample.rng("tails").random(size) < chance)
    return Drawn(pool[chosen], sample.indices[chosen], matrix.size / size / chance[chosen])
