"""Samples that do not miss the few rows that matter.

Three rows in 300,000 can carry a leading component, and a uniform sample of bounded size holds
none of them. So a pass scores every row, and keeps each with a chance in proportion to its score.
This is priority sampling (Duffield, Lund and Thorup): it is unbiased, and blocks merge.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, descending_eigh, on_host, stack
from ..data.fingerprint import mix_bits
from .features import KernelFeatures
from .mapping import RowMap
from .projection import Projection
from .scaled_kernel import ScaledKernel

N_ANCHORS = 48
_N_COMPONENTS = 15


class ImportanceSample(NamedTuple):
    """Rows that stand for all rows: a weighted sum over them estimates the whole sum."""

    rows: Matrix
    weights: Array
    indices: Array  # their numbers in the data
    own: Array  # the part of each weight that is the row's own, and stands for no other

    @property
    def spread(self) -> Array:
        """What each squared term adds to the sampling variance of such a sum."""
        return np.maximum(self.weights * (self.weights - self.own), 0)


@dataclass(frozen=True)
class Leverage:
    """How much a row can matter to a leading component, judged by a kernel PCA of a few rows.

    A row matters if it lies far out along those components, or far from their span.
    """

    rough: Projection  # gives scores of unit variance
    variances: Array

    @classmethod
    def from_anchors(cls, kernel: ScaledKernel, anchors: Matrix) -> "Leverage":
        size, gram = anchors.shape[0], kernel.in_float64().matrix(anchors, anchors)
        means = gram.mean(axis=0)
        centred = gram - means - means[:, None] + means.mean()
        values, vectors = descending_eigh(centred, _N_COMPONENTS)
        is_nonzero = values > 100 * kernel.rounding_floor(size, values[0], means.mean())
        weights = vectors[:, is_nonzero] / np.sqrt(values[is_nonzero])
        features = KernelFeatures.of_rows(kernel, anchors)
        rough = Projection(
            features, weights, means @ weights, np.full(size, 1 / size), means.mean()
        )
        return cls(rough, values[is_nonzero] / size)

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        """Three columns: T², the reconstruction error and k(x, x)."""
        rough, diagonal = self.rough, self.rough.kernel.diagonal(X)
        weights = np.column_stack([rough.weights, rough.mean_weights])
        products = rough.features.times(X, weights, backend)
        squares = (products[:, :-1] - rough.offset) ** 2
        from_mean = diagonal - 2 * products[:, -1] + rough.mean_norm
        inside, explained = (squares @ np.column_stack([1 / self.variances, self.variances**0])).T
        return np.column_stack([inside, np.abs(from_mean - explained), diagonal])

    def row_map(self) -> RowMap:
        return RowMap(self, self.rough.features, 3, FLOAT64, "weighing rows")


@dataclass(frozen=True)
class Masses:
    """Leverage as one number for each row, near 1 for a usual row."""

    leverage: Leverage
    usual: Array

    @classmethod
    def scaled_to(cls, leverage: Leverage, scored: Array) -> "Masses":
        # Clipped, or one huge row would hide those that are only large.
        inside, outside, diagonal = np.minimum(
            abs(scored), np.quantile(abs(scored), 0.95, axis=0)
        ).mean(axis=0)
        noise = 100 * leverage.rough.kernel.rounding_floor(1, diagonal, diagonal)
        return cls(leverage, np.array([inside, max(outside, noise)]).clip(1e-100))

    def of(self, scored: Array) -> Array:
        return 0.35 + np.minimum(scored[:, :2] / self.usual, 1e100) @ [0.15, 0.5]


def threshold_for(masses: Array, count: float) -> float:
    """The τ at which chances of min(1, mass / τ) choose about `count` rows."""
    if count >= len(masses):
        return 0.0
    ascending = np.sort(masses)
    n_uncertain = count - np.arange(len(masses))[::-1]
    candidates = np.cumsum(ascending) / np.maximum(n_uncertain, 1e-100)
    return float(candidates[(candidates >= ascending) & (n_uncertain > 0)][-1])


def hashed_uniform(numbers: Array, seed: int) -> Array:
    """A uniform number in (0, 1] for each row number, whatever block the row is in."""
    salt = mix_bits(np.array([seed % 2**63], np.uint64))
    return ((mix_bits(mix_bits(numbers.astype(np.uint64)) ^ salt) >> 11) + 1) * 2.0**-53


def poisson_subsample(
    drawn: ImportanceSample, masses: Array, count: int, seed: int
) -> tuple[Array, Array]:
    """About `count` of the witnesses, by mass: their places, and their new weights."""
    masses = drawn.weights * masses
    threshold = threshold_for(masses, count)
    chosen = np.flatnonzero(masses >= threshold * hashed_uniform(drawn.indices, seed))
    return chosen, drawn.weights[chosen] * np.maximum(1, threshold / masses[chosen])


def weighted_gram(gram: Array, weights: Array, own: Array) -> Array:
    """A matrix among witnesses, rescaled in place to estimate the spectrum among all rows."""
    roots = np.sqrt(weights)
    gram *= np.outer(roots, roots)
    gram[np.diag_indices_from(gram)] *= own / weights  # each row meets itself only once
    return gram


class Draw(NamedTuple):
    """The rows of some blocks whose priority, mass over luck, is above a threshold."""

    indices: Array
    masses: Array
    own: Array  # weights
    threshold: float
    diagonal_sum: float  # of all the blocks' rows
    rows: Matrix | None


class Selection(NamedTuple):
    """How the draws of blocks become one."""

    most: int  # reached only if the rows are unlike the sample that set the threshold
    seed: int

    def merge(self, *draws: Draw) -> Draw:
        indices, masses, own = (np.concatenate([each[n] for each in draws]) for n in range(3))
        priorities = masses / hashed_uniform(indices, self.seed)
        threshold = max(each.threshold for each in draws)
        if len(indices) > self.most:
            threshold = max(threshold, -np.partition(-priorities, self.most)[self.most])
        won = np.flatnonzero(priorities > threshold)
        rows = None if draws[0].rows is None else stack([each.rows for each in draws])[won]
        diagonal_sum = sum(each.diagonal_sum for each in draws)
        return Draw(indices[won], masses[won], own[won], threshold, diagonal_sum, rows)


@dataclass(frozen=True)
class Lottery:
    """The rule by which a pass draws its witnesses."""

    masses: Masses
    threshold: float
    selection: Selection
    keeps_rows: bool

    def draw(self, block: Matrix, start: int, backend: Backend, weights: Array | None) -> Draw:
        scored = self.masses.leverage(block, backend)
        own = np.ones(len(scored)) if weights is None else weights
        masses, numbers = own * self.masses.of(scored), start + np.arange(len(scored))
        won = np.flatnonzero(masses > self.threshold * hashed_uniform(numbers, self.selection.seed))
        rows = on_host(block[won]) if self.keeps_rows else None
        drawn = Draw(
            numbers[won], masses[won], own[won], self.threshold, float(own @ scored[:, 2]), rows
        )
        return self.selection.merge(drawn)
