"""The statistics of a sampled Rayleigh-Ritz step: how much of what it has found is noise."""

from typing import NamedTuple

import numpy as np

from ....accuracy.verdict import entry_variances
from ....data.arrays import TINY, Array
from ....operators.importance import ImportanceSample
from ....parallel.jobs import add
from ....parallel.spans import spans
from .rayleigh_ritz import CACHED_ROWS, RitzPairs, SampledRows

# A vector with less of its squared length on the sample lies on rows that the sample lacks.
_UNSEEN_LENGTH = 0.2
# A squared residual norm is taken to be at least this share of its noise.
_LEAST_SIGNAL = 0.1
# The estimate of that noise has about this relative standard error.
_NOISE_STD = 0.05
# Beyond this share of a norm, its standard error means little.
_MOST_STD = 0.5


class SamplingNoise(NamedTuple):
    """The residual norms of some Ritz pairs, and the sampling errors of all that was measured.

    Attributes
    ----------
    residual_norms, residual_stds : ndarray
        The norms without their noise, and their relative standard errors.
    variances : ndarray
        The variance of each entry of the true Gram matrix, in the basis of the Ritz vectors.
    group_variances : ndarray
        The part of those that comes from which rows were grouped together.
    pair_shares : ndarray
        The share of each value's variance that comes from which pairs of rows meet. The rest
        comes from which rows were drawn.
    row_terms : ndarray
        What each row adds to each value's variance: (u(x) r(x))².
    """

    residual_norms: Array
    residual_stds: Array
    variances: Array
    group_variances: Array
    pair_shares: Array
    row_terms: Array

    @classmethod
    def of(cls, pairs: RitzPairs, seen: SampledRows) -> "SamplingNoise":
        sums, row_terms = _summed(pairs, seen)

        # Noise lengthens a measured residual, so its squared length is taken off.
        squares = np.maximum(sums.squares - sums.noise, _LEAST_SIGNAL * sums.noise)
        level_stds = _NOISE_STD * sums.noise / (squares + TINY)
        norm_stds = _unit(pairs) * np.sqrt(sums.square_variances) / (2 * sums.squares + TINY)
        stds = np.minimum(np.hypot(norm_stds, level_stds), _MOST_STD)

        # The formula for the entries takes the noise of the groups for part of the residuals, and
        # counts the noise of each pair of rows at both of its ends.
        variances = np.maximum(sums.entry_variances - 2 * sums.mistaken_variances, 0)
        of_pairs = np.minimum(4 * sums.pair_variances, variances.diagonal()) / 2
        variances -= np.diag(of_pairs)
        pair_shares = of_pairs / (variances.diagonal() + TINY)
        variances += sums.group_variances

        # Nothing is known of a component that the sample lacks, so it may be wholly wrong.
        unseen_values = np.where(sums.lengths < _UNSEEN_LENGTH, pairs.uncorrected.eigenvalues, 0)
        variances += np.diag(unseen_values**2 @ pairs.rotation**2)
        return cls(np.sqrt(squares), stds, variances, sums.group_variances, pair_shares, row_terms)

    def with_rows(self, sample: ImportanceSample, count: float) -> "SamplingNoise":
        """A forecast of the noise, had the sample had `count` rows.

        The variance from the rows falls by some factor, and that from the pairs by its square
        (Hoeffding's decomposition).
        """
        weights = sample.weights * min(1, len(sample.weights) / count)
        later_factors = sample.weights * np.maximum(weights - sample.multiplicities, 0)
        by_rows = later_factors @ self.row_terms / (sample.variance_factors @ self.row_terms + TINY)
        by_both = np.sqrt((1 - self.pair_shares) * by_rows + self.pair_shares * by_rows**2)
        return self._replace(
            residual_stds=self.residual_stds * np.sqrt(by_rows),
            variances=self.variances * np.outer(by_both, by_both),
        )

    def with_larger_groups(self, factor: float) -> "SamplingNoise":
        """A forecast of the noise, had each group had so many times more rows."""
        group_variances = self.group_variances / factor
        return self._replace(
            residual_stds=self.residual_stds / np.sqrt(factor),
            variances=self.variances - self.group_variances + group_variances,
            group_variances=group_variances,
        )


class _Sums(NamedTuple):
    """Weighted sums over the sampled rows, for each Ritz vector or each pair of them."""

    lengths: Array  # These are the squared lengths of the unrotated vectors.
    squares: Array  # These are the squared lengths of the residuals, with their noise.
    noise: Array
    square_variances: Array  # They are in the square of `_unit`, so that they cannot overflow.
    entry_variances: Array
    mistaken_variances: Array
    pair_variances: Array
    group_variances: Array


def _unit(pairs: RitzPairs) -> float:
    return float(abs(pairs.values).max(initial=0) ** 2 + TINY)


def _summed(pairs: RitzPairs, seen: SampledRows) -> tuple[_Sums, Array]:
    """The sums, taken over a few rows at a time, and the row terms."""
    row_shares = _probe_shares(seen.row_noise.shape[1], pairs.rotation)
    group_shares = _probe_shares(seen.group_noise.shape[1], pairs.rotation)
    all_factors = seen.sample.variance_factors
    row_terms = np.empty(seen.residuals.shape)

    def sums_at(rows: slice) -> _Sums:
        weights = seen.sample.weights[rows]
        factors = all_factors[rows]
        unrotated = seen.basis[rows, :-1]
        vectors = unrotated @ pairs.rotation
        residuals = seen.residuals[rows] @ pairs.rotation
        row_noise = seen.row_noise[rows] ** 2 @ row_shares
        group_noise = seen.group_noise[rows] ** 2 @ group_shares
        row_terms[rows] = (vectors * residuals) ** 2
        squares = residuals**2
        return _Sums(
            lengths=weights @ unrotated**2,
            squares=weights @ squares,
            noise=weights @ (row_noise + group_noise),
            square_variances=factors @ (squares / _unit(pairs)) ** 2,
            entry_variances=entry_variances(factors, vectors, residuals),
            mistaken_variances=_pair_variances(factors, vectors, group_noise),
            pair_variances=factors @ (vectors**2 * row_noise),
            group_variances=_pair_variances(weights**2, vectors, group_noise),
        )

    first, *others = spans(len(row_terms), CACHED_ROWS)
    total = sums_at(first)
    for rows in others:
        total = _Sums(*add(total, sums_at(rows)))
    return total, row_terms


def _probe_shares(n_probed: int, rotation: Array) -> Array:
    """The squared noise of the Ritz vectors, as sums of that of the first unrotated ones.

    The later vectors' noise was not probed, and is taken to be like the last that was.
    """
    probe_of_vector = np.minimum(np.arange(len(rotation)), n_probed - 1)
    shares = np.zeros((n_probed, len(rotation)))
    np.add.at(shares, probe_of_vector, rotation**2)
    return shares


def _pair_variances(factors: Array, vectors: Array, squared_noise: Array) -> Array:
    """The variance of each entry of Vᵀ E V, where each pair of rows meets only by chance."""
    one_way = (factors[:, None] * vectors**2).T @ squared_noise
    return (one_way + one_way.T) / 2 + np.diag(one_way.diagonal())
