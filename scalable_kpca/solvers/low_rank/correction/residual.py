"""The spectrum of the residual E = K - K̂, from its matrix among the rows where it is largest."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ....data.arrays import TINY, Array, Matrix, squared_norms
from ....operators.importance import ImportanceSample
from ...krylov import block_krylov
from ...problem import Problem
from ..approximation import Approximation
from .products import diagonal_at

# One search gives at most so many pivots.
MOST_PIVOTS = 32
# `residual_range` should be given a sample of so many rows.
BOUNDING_ROWS = 400

# So many eigenvalues of E are estimated, in so many steps of block Krylov.
_N_MISSED = 6
_N_STEPS = 4
# Those start from every fourth of the longest columns, since neighbours are often of one cluster.
_START_STRIDE = 4
# With a little noise, that start is orthogonal to no eigenvector.
_START_NOISE = 1e-2
# So many rows, drawn by E(x, x), show one eigenvalue of E.
_ROWS_PER_EIGENVALUE = 20
_LEAST_ROWS = 200
# A unit vector with this length among the sampled rows is taken to lie on them.
_WHOLE_LENGTH = 0.7
# Once a row is explained, rounding leaves this share of its diagonal entry.
_LEFT_BY_ROUNDING = 1e-9


def rows_to_show(trace: float, scale: float, most: int) -> int:
    """Enough rows, up to `most`, to show any eigenvalue near `scale` of an E with this trace."""
    if scale <= 0:
        return most
    return int(min(max(_ROWS_PER_EIGENVALUE * trace / scale, _LEAST_ROWS), most))


def _largest_outside(matrix: Array, known: Array) -> Array:
    """The largest few eigenvalues of a symmetric matrix, outside the span of `known`."""

    def apply(block: Array) -> Array:
        block = matrix @ (block - known @ (known.T @ block))
        return block - known @ (known.T @ block)

    start = matrix[:, np.argsort(-squared_norms(matrix))[::_START_STRIDE][:_N_MISSED]]
    noise = np.random.default_rng(0).standard_normal(start.shape)
    start += _START_NOISE * abs(start).max(initial=TINY**0.5) * noise
    *_, ritz = islice(block_krylov(apply, start, _N_STEPS * _N_MISSED), _N_STEPS)
    return np.maximum(ritz.values, 0)


def _gains(matrix: Array, shares: Array, negligible: Array) -> Array:
    """The variance that each row would explain as a landmark: Σ E(x, y)² / E(x, x)."""
    diagonal = matrix.diagonal()
    explained = squared_norms(matrix) - diagonal**2 * (1 - shares)
    return np.where(diagonal > negligible, explained / np.maximum(diagonal, negligible), 0)


class Residual(NamedTuple):
    """E among the rows where it is largest, weighted so that it has the spectrum of all of E.

    Attributes
    ----------
    sample : ImportanceSample
    places : ndarray
        These say where its rows stand in the larger sample that they were drawn from.
    matrix : ndarray
    trace : float
    is_noisy : bool
        Whether E is noise of both signs, as the error of random features is.
    """

    sample: ImportanceSample
    places: Array
    matrix: Array
    trace: float
    is_noisy: bool

    @classmethod
    def among(
        cls,
        problem: Problem,
        approximation: Approximation,
        sample: ImportanceSample,
        diagonal: Array,
        count: int,
        importances: Array | None = None,
    ) -> "Residual":
        """Among about `count` of the sample's rows, drawn by default by E(x, x)."""
        if importances is None:
            importances = abs(diagonal)
        trace = float(sample.weights @ abs(diagonal))
        seed = problem.matrix.sample.seed_for("E")
        worst, places = sample.subsample(importances, count, seed)
        backend = problem.matrix.host_backend(approximation.features.rank)
        features = approximation.at(worst.rows, backend)
        matrix = problem.kernel.in_float64().matrix(worst.rows, worst.rows, backend)
        matrix -= features * approximation.signs @ features.T
        is_definite = problem.kernel.base.positive_definite
        is_noisy = is_definite and not approximation.features.is_projection
        return cls(worst, places, worst.weighted(matrix), trace, is_noisy)

    def eigenvalues(self, known: Array) -> Array:
        """The largest few, apart from some vectors, given at all of the larger sample.

        A sample magnifies noise into eigenvalues of both signs, so the negative ones show its size.
        """
        roots = np.sqrt(self.sample.weights)[:, None]
        # Those vectors have unit length over all rows, of which these may be a small corner.
        known, lengths, _ = np.linalg.svd(known[self.places] * roots, full_matrices=False)
        known *= np.minimum(lengths / _WHOLE_LENGTH, 1)
        noise_level = _largest_outside(-self.matrix, known)[0] if self.is_noisy else 0
        return np.maximum(_largest_outside(self.matrix, known) - noise_level, 0)

    def _as_pivots(self) -> tuple[Array, Array]:
        """A copy of the matrix in which each row stands for others on the diagonal too.

        It comes with the share of each row's weight that is its own.
        """
        shares = self.sample.multiplicities / self.sample.weights
        matrix = self.matrix.copy()
        matrix[np.diag_indices_from(matrix)] /= shares
        return matrix, shares

    def usual_gain(self) -> float:
        """The variance that a landmark on one of these rows would usually explain."""
        matrix, shares = self._as_pivots()
        negligible = _LEFT_BY_ROUNDING * abs(matrix).max(axis=1) + TINY
        return float(np.median(_gains(matrix, shares, negligible)))

    def pivots(self, least_gain: float) -> Matrix:
        """Pivoted Cholesky of E: rows that each explain more than `least_gain`, best first."""
        matrix, shares = self._as_pivots()
        negligible = _LEFT_BY_ROUNDING * abs(matrix.diagonal()) + TINY
        chosen: list[int] = []
        while len(chosen) < MOST_PIVOTS:
            gains = _gains(matrix, shares, negligible)
            best = int(gains.argmax())
            if gains[best] <= least_gain:
                break
            chosen.append(best)
            matrix -= np.outer(matrix[best], matrix[best] / matrix[best, best])
        return self.sample.rows[np.array(chosen, int)]


def residual_range(
    problem: Problem, approximation: Approximation, sample: ImportanceSample, most_rows: int
) -> tuple[float, float]:
    """By how much an eigenvalue may be too low, and too high: the extremes of E's own (Weyl)."""
    diagonal = diagonal_at(problem, approximation, sample.rows)
    residual = Residual.among(problem, approximation, sample, diagonal, min(_LEAST_ROWS, most_rows))
    values = np.linalg.eigvalsh(residual.matrix)
    overshoot = -values.min(initial=0) if approximation.can_overshoot else 0
    return float(abs(values).max(initial=0)), float(overshoot)


def relative_errors(eigenvalues: Array, shortfall: Any, overshoot: Any) -> Array:
    """Of eigenvalues that may be so much too low or too high. Infinite where the truth may be 0."""
    too_low = shortfall / (eigenvalues + shortfall)
    least = eigenvalues - overshoot
    too_high = np.where(least > 0, overshoot / np.where(least > 0, least, 1), np.inf)
    return np.maximum(too_low, too_high)
