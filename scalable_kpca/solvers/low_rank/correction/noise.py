"""The statistics of a sampled Rayleigh-Ritz step: how much of what it has found is noise."""

from typing import NamedTuple

import numpy as np

from ....accuracy.verdict import entry_variances, norm_stds
from ....data.arrays import TINY, Array
from ....operators.importance import ImportanceSample
from .rayleigh_ritz import RitzPairs, SampledRows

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
        weights = seen.sample.weights
        factors = seen.sample.variance_factors
        unrotated = seen.basis[:, :-1]
        vectors = unrotated @ pairs.rotation
        residuals = seen.residuals @ pairs.rotation
        row_noise = _rotated(seen.row_noise, pairs.rotation)
        group_noise = _rotated(seen.group_noise, pairs.rotation)

        # Noise lengthens a measured residual, so its squared length is taken off.
        level = weights @ (row_noise + group_noise)
        squares = np.maximum(weights @ residuals**2 - level, _LEAST_SIGNAL * level)
        level_stds = _NOISE_STD * level / (squares + TINY)
        stds = np.minimum(np.hypot(norm_stds(weights, factors, residuals), level_stds), _MOST_STD)

        # This formula takes the noise of the groups for part of the residuals, and counts the noise
        # of each pair of rows at both of its ends.
        variances = entry_variances(factors, vectors, residuals)
        variances = np.maximum(variances - 2 * _pair_variances(factors, vectors, group_noise), 0)
        of_pairs = np.minimum(4 * factors @ (vectors**2 * row_noise), variances.diagonal()) / 2
        variances -= np.diag(of_pairs)
        pair_shares = of_pairs / (variances.diagonal() + TINY)
        group_variances = _pair_variances(weights**2, vectors, group_noise)
        variances += group_variances

        # Nothing is known of a component that the sample lacks, so it may be wholly wrong.
        is_unseen = weights @ unrotated**2 < _UNSEEN_LENGTH
        unseen_values = np.where(is_unseen, pairs.uncorrected.eigenvalues, 0)
        variances += np.diag(unseen_values**2 @ pairs.rotation**2)
        row_terms = (vectors * residuals) ** 2
        return cls(np.sqrt(squares), stds, variances, group_variances, pair_shares, row_terms)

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


def _rotated(squared_noise: Array, rotation: Array) -> Array:
    """The squared noise of each Ritz vector's residual, given that of the first unrotated ones.

    The later vectors' noise was not probed, and is taken to be like the last that was.
    """
    probe_of_vector = np.minimum(np.arange(len(rotation)), squared_noise.shape[1] - 1)
    shares = np.zeros((squared_noise.shape[1], len(rotation)))
    np.add.at(shares, probe_of_vector, rotation**2)
    return squared_noise @ shares


def _pair_variances(factors: Array, vectors: Array, squared_noise: Array) -> Array:
    """The variance of each entry of Vᵀ E V, where each pair of rows meets only by chance."""
    one_way = (factors[:, None] * vectors**2).T @ squared_noise
    return (one_way + one_way.T) / 2 + np.diag(one_way.diagonal())
