"""Samples that do not miss the few rows that matter.

Three rows in 300,000 can carry a leading component, and a uniform sample of bounded size holds
none of them. So each row has a mass, and is kept with chance min(1, mass / τ). Dividing by that
chance makes every sum over the sample unbiased (Horvitz and Thompson).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..data.arrays import TINY, Array, Matrix, on_host, stack
from ..data.fingerprint import mix_bits
from .leverage import Masses


def hashed_uniform(numbers: Array, seed: int) -> Array:
    """A uniform number in (0, 1] for each row number, whatever block the row is in."""
    salt = mix_bits(np.array([seed % 2**63], np.uint64))
    return ((mix_bits(mix_bits(numbers.astype(np.uint64)) ^ salt) >> 11) + 1) * 2.0**-53


def threshold_for(masses: Array, count: float) -> float:
    """The τ at which chances of min(1, mass / τ) choose about `count` rows."""
    if count >= len(masses):
        return 0.0
    ascending = np.sort(masses)
    n_uncertain = count - np.arange(len(masses))[::-1]
    candidates = np.cumsum(ascending) / np.maximum(n_uncertain, 1e-100)
    return float(candidates[(candidates >= ascending) & (n_uncertain > 0)][-1])


class ImportanceSample(NamedTuple):
    """Rows that stand for all rows: Σ weightᵢ f(rowᵢ) estimates the sum of f over them all."""

    rows: Matrix
    weights: Array
    indices: Array  # numbers that tell them apart, whatever the order
    multiplicities: Array  # How often each row itself counts. The rest of its weight is others'.

    @property
    def variance_factors(self) -> Array:
        """The sampling variance of such a sum is about Σ factorᵢ f(rowᵢ)²."""
        return np.maximum(self.weights * (self.weights - self.multiplicities), 0)

    def subsample(self, masses: Array, count: int, seed: int) -> tuple["ImportanceSample", Array]:
        """A Poisson subsample of about `count` rows, by these masses, and where they are."""
        masses = self.weights * (masses + TINY)
        threshold = threshold_for(masses, count)
        places = np.flatnonzero(masses >= threshold * hashed_uniform(self.indices, seed))
        weights = self.weights[places] * np.maximum(1, threshold / masses[places])
        rows, _, indices, own = self
        return ImportanceSample(rows[places], weights, indices[places], own[places]), places

    def weighted(self, gram: Array) -> Array:
        """A matrix among these rows, rescaled in place to have about the spectrum among all."""
        roots = np.sqrt(self.weights)
        gram *= np.outer(roots, roots)
        gram[np.diag_indices_from(gram)] *= (
            self.multiplicities / self.weights
        )  # a row meets itself only once
        return gram

    def norm(self, gram: Array) -> float:
        """The largest eigenvalue, in size, among all rows, of a matrix given among these."""
        return float(abs(np.linalg.eigvalsh(self.weighted(gram))).max(initial=0))


class _Kept(NamedTuple):
    indices: Array
    masses: Array
    own: Array
    threshold: float
    trace: float  # of all the rows that were looked at
    rows: Matrix | None


@dataclass(frozen=True)
class PrioritySample:
    """Keeps the rows whose priority, mass / uniform, is above τ (Duffield, Lund and Thorup).

    The samples of blocks merge, so it can ride on any pass.
    """

    threshold: float
    most: int  # τ rises beyond this many, as it must if the rows are unlike those that set it
    seed: int
    keeps_rows: bool

    def of_block(
        self,
        block: Matrix,
        start: int,
        weigh: Masses,
        backend: Backend,
        weights: Array | None = None,
    ) -> _Kept:
        masses, diagonal = weigh(block, backend)
        own = np.ones(len(masses)) if weights is None else weights
        masses, numbers = own * masses, start + np.arange(len(masses))
        kept = np.flatnonzero(masses > self.threshold * hashed_uniform(numbers, self.seed))
        rows = on_host(block[kept]) if self.keeps_rows else None
        trace = float(own @ diagonal)
        return self.merge((numbers[kept], masses[kept], own[kept], self.threshold, trace, rows))

    def merge(self, *parts: Any) -> _Kept:
        samples = [_Kept(*part) for part in parts]
        indices, masses, own = (np.concatenate([each[n] for each in parts]) for n in range(3))
        priorities = masses / hashed_uniform(indices, self.seed)
        threshold = max(each.threshold for each in samples)
        if len(indices) > self.most:
            threshold = max(threshold, -np.partition(-priorities, self.most)[self.most])
        kept = np.flatnonzero(priorities > threshold)
        rows = stack([each.rows for each in samples])[kept] if self.keeps_rows else None
        trace = sum(each.trace for each in samples)
        return _Kept(indices[kept], masses[kept], own[kept], threshold, trace, rows)
