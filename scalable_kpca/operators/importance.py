"""Samples that do not miss the few rows that matter.

Three rows in 300,000 can carry a leading component, and a uniform sample of bounded size holds
none of them. So each row has an importance, and is kept with chance min(1, importance / τ).
Dividing by that chance makes every sum over the sample unbiased (Horvitz and Thompson).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..data.arrays import TINY, Array, Matrix, on_host, stack
from ..data.fingerprint import mix_bits
from .leverage import ImportanceRule

# Of a hash of 64 bits, a float64 can hold so many.
_MANTISSA_BITS = 53
# This divisor stands in for zero. `TINY` would make a large importance overflow.
_LEAST_COUNT = 1e-100


def hashed_uniform(numbers: Array, seed: int) -> Array:
    """A uniform number in (0, 1] for each row number, whatever block the row is in."""
    salt = mix_bits(np.array([seed % 2**63], np.uint64))
    hashes = mix_bits(mix_bits(numbers.astype(np.uint64)) ^ salt)
    mantissas = hashes >> (64 - _MANTISSA_BITS)
    return (mantissas + 1) * 2.0**-_MANTISSA_BITS


def threshold_for(importances: Array, count: float) -> float:
    """The τ at which chances of min(1, importance / τ) choose about `count` rows."""
    if count >= len(importances):
        return 0.0
    # Each candidate is the τ at which the rows after it are certain, and the others fill the count.
    ascending = np.sort(importances)
    n_certain = np.arange(len(importances))[::-1]
    n_uncertain = count - n_certain
    candidates = np.cumsum(ascending) / np.maximum(n_uncertain, _LEAST_COUNT)
    is_consistent = (candidates >= ascending) & (n_uncertain > 0)
    return float(candidates[is_consistent][-1])


class ImportanceSample(NamedTuple):
    """Rows that stand for all rows: Σ weightᵢ f(rowᵢ) estimates the sum of f over them all.

    Attributes
    ----------
    rows : matrix
    weights : ndarray
    indices : ndarray
        Numbers that tell the rows apart, whatever their order.
    multiplicities : ndarray
        How often each row itself counts. The rest of its weight is that of other rows.
    """

    rows: Matrix
    weights: Array
    indices: Array
    multiplicities: Array

    @property
    def variance_factors(self) -> Array:
        """The sampling variance of such a sum is about Σ factorᵢ f(rowᵢ)²."""
        return np.maximum(self.weights * (self.weights - self.multiplicities), 0)

    def subsample(
        self, importances: Array, count: int, seed: int
    ) -> tuple["ImportanceSample", Array]:
        """A Poisson subsample of about `count` rows, and their places in this sample."""
        importances = self.weights * (importances + TINY)
        threshold = threshold_for(importances, count)
        places = np.flatnonzero(importances >= threshold * hashed_uniform(self.indices, seed))
        weights = self.weights[places] * np.maximum(1, threshold / importances[places])
        chosen = ImportanceSample(
            self.rows[places], weights, self.indices[places], self.multiplicities[places]
        )
        return chosen, places

    def weighted(self, gram: Array) -> Array:
        """A matrix among these rows, rescaled in place to have about the spectrum among all."""
        roots = np.sqrt(self.weights)
        gram *= np.outer(roots, roots)
        # A row meets only itself on the diagonal, and not the rows that it stands for.
        gram[np.diag_indices_from(gram)] *= self.multiplicities / self.weights
        return gram

    def norm(self, gram: Array) -> float:
        """The largest eigenvalue, in size, among all rows, of a matrix given among these."""
        return float(abs(np.linalg.eigvalsh(self.weighted(gram))).max(initial=0))


class _Kept(NamedTuple):
    """The rows that are kept of some blocks, and the trace over all the rows of those blocks."""

    indices: Array
    importances: Array
    multiplicities: Array
    threshold: float
    trace: float
    rows: Matrix | None


@dataclass(frozen=True)
class PrioritySample:
    """Keeps the rows whose priority, importance / uniform, is above τ (Duffield, Lund and Thorup).

    The samples of blocks merge, so it can ride on any pass. τ starts at `threshold`, and rises so
    that no more than `most` rows are kept, as it must if the rows are unlike those that set it.
    """

    threshold: float
    most: int
    seed: int
    keeps_rows: bool

    def of_block(
        self,
        block: Matrix,
        start: int,
        rule: ImportanceRule,
        backend: Backend,
        weights: Array | None = None,
    ) -> _Kept:
        importances, diagonal = rule(block, backend)
        if weights is None:
            weights = np.ones(len(importances))
        importances = weights * importances
        trace = float(weights @ diagonal)

        indices = start + np.arange(len(importances))
        kept = np.flatnonzero(importances > self.threshold * hashed_uniform(indices, self.seed))
        rows = on_host(block[kept]) if self.keeps_rows else None
        sample = _Kept(indices[kept], importances[kept], weights[kept], self.threshold, trace, rows)
        return self.merge(sample)  # One block may already hold too many.

    def merge(self, *parts: Any) -> _Kept:
        samples = [_Kept(*part) for part in parts]
        indices = np.concatenate([each.indices for each in samples])
        importances = np.concatenate([each.importances for each in samples])
        multiplicities = np.concatenate([each.multiplicities for each in samples])
        trace = sum(each.trace for each in samples)

        priorities = importances / hashed_uniform(indices, self.seed)
        threshold = max(each.threshold for each in samples)
        if len(indices) > self.most:
            first_left_out = -np.partition(-priorities, self.most)[self.most]
            threshold = max(threshold, first_left_out)

        kept = np.flatnonzero(priorities > threshold)
        rows = None
        if self.keeps_rows:
            rows = stack([each.rows for each in samples])[kept]
        return _Kept(indices[kept], importances[kept], multiplicities[kept], threshold, trace, rows)
