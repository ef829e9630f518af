"""Samples that do not miss the tails.

A few dozen far rows among 100,000 can carry most of a fit's error, and a uniform sample of
affordable size often holds none of them.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Array, Matrix, spans
from .problem import Problem, Sample

_POOL_BYTES = 8_000_000
_ANCHORS = 8


class Drawn(NamedTuple):
    rows: Matrix
    indices: Array  # their numbers in the data
    weights: Array  # how many rows of the data each stands for


def chances(count: int, *masses: Array) -> Array:
    """Chances that choose about `count` rows, an equal number in proportion to each mass."""
    size = len(masses[0])
    shares = [mass / mass.sum() for mass in masses if mass.any()]
    return np.minimum(1, count * np.mean(shares, axis=0)) if count < size else np.ones(size)


def _remoteness(problem: Problem, pool: Matrix) -> Array:
    """The fourth power of each row's feature-space distance from the mean of a few rows."""
    space, anchors = problem.space.in_float64(), pool[:_ANCHORS]
    squared = [
        space.diagonal(pool[piece]) - 2 * space.matrix(pool[piece], anchors).mean(axis=1)
        for piece in spans(pool.shape[0], 8192)
    ]
    distances = np.abs(np.concatenate(squared) + space.matrix(anchors, anchors).mean())
    return (distances / (distances.max() or 1)) ** 2


def pool_size(problem: Problem, count: int) -> int:
    """How many rows are looked at to draw `count`."""
    return problem.sample.affordable(max(count, int(_POOL_BYTES / problem.rows.row_bytes)), count)


def draw_with_tails(problem: Problem, sample: Sample, count: int) -> Drawn:
    """About `count` rows in random order, half of them chosen by how remote they are."""
    pool = sample.first(size := pool_size(problem, count))
    if size <= count:
        return Drawn(pool, sample.indices[:size], np.full(size, problem.n_samples / size))
    chance = chances(count, np.ones(size), _remoteness(problem, pool))
    chosen = np.flatnonzero(problem.rng("tails").random(size) < chance)
    return Drawn(pool[chosen], sample.indices[chosen], problem.n_samples / size / chance[chosen])
