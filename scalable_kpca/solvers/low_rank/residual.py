"""The residual E = K - K̂ of an approximation, among the rows of an importance sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...backends.base import Backend
from ...data.arrays import FLOAT64, TINY, Array, Matrix, squared_norms
from ...operators.covariance import normalized
from ...operators.gram import CentredGram
from ...operators.importance import ImportanceSample
from ...operators.mapping import RowMap
from ...operators.matrix import KernelMatrix
from ...operators.reduction import Reduction
from ...parallel import costs
from ..krylov import block_krylov
from ..problem import Problem
from .approximation import Approximation

MOST_PIVOTS = 32  # that one search gives
BOUNDING_ROWS = 400  # of a sample, for `residual_range`
_N_MISSED = 6  # eigenvalues of E that are estimated,
_N_STEPS = 4  # in so many steps of block Krylov
_START_STRIDE = 4  # among the longest columns, whose neighbours are often of one cluster
_ROWS_PER_EIGENVALUE = 20  # that show one, among those drawn by E(x, x)
_SUBSAMPLE_ROWS = 64, 200, 1000  # for a slow kernel; the least otherwise; the most
_ROW_BYTES = 100  # of memory for each pair of those rows
_FEATURES_PER_VALUE = 200  # whitening a value against so many costs as much as making it
_WHOLE = 0.7  # the length among sampled rows from which a unit vector is taken to lie on them
_START_NOISE = 1e-2  # so that the start is orthogonal to no eigenvector
_SPENT = 1e-9  # of its diagonal entry, that rounding leaves of a row once it is explained


def _features(
    approximation: Approximation, X: Matrix, backend: Backend
) -> Iterator[tuple[slice, Any]]:
    """Yield (rows, unwhitened features). They are rounded as in the pass, then held in float64."""
    for rows, panel in approximation.features.panels(X, backend, backend.edge):
        yield rows, backend.array(panel)


@dataclass(frozen=True)
class RowValues:
    """For each row, some linear functions of its features and then, if wanted, E(x, x)."""

    approximation: Approximation
    weights: Array
    with_diagonal: bool = True

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        factors = self.approximation.normalization, self.approximation.signs, self.weights
        normalization, signs, weights = map(backend.array, factors)
        out = np.zeros((X.shape[0], self.weights.shape[1] + 1))
        for rows, panel in _features(self.approximation, X, backend):
            out[rows, :-1] = backend.host(panel @ weights)
            if self.with_diagonal:
                own = normalized(panel, normalization, backend, self.approximation.is_triangular)
                out[rows, -1] = -backend.host(own**2 @ signs)
        if self.with_diagonal:
            out[:, -1] += self.approximation.features.kernel.diagonal(X)
        return out

    def at(self, matrix: KernelMatrix) -> Array:
        features = self.approximation.features
        repeats = 1 + self.with_diagonal * features.rank / _FEATURES_PER_VALUE
        return RowMap(self, features, self.weights.shape[1] + 1, FLOAT64, "", repeats).collect(
            matrix.rows, matrix.runner
        )


def _block_sums(
    block: Matrix, start: int, approximation: Approximation, vectors: Array, backend: Backend
) -> tuple[Array]:
    own = backend.array(vectors[start : start + block.shape[0]])
    total = backend.zeros((approximation.features.rank, vectors.shape[1]))
    for rows, panel in _features(approximation, block, backend):
        backend.add_product(panel.T, own[rows], total)
    return (backend.host(total),)


def residual_product(matrix: KernelMatrix, approximation: Approximation, vectors: Array) -> Array:
    """E @ vectors, among the matrix's own rows."""
    features = approximation.features
    args = approximation, vectors, matrix.backend(matrix.size * features.rank)
    row_ns = features.row_ns(matrix.rows, vectors.shape[1])
    (sums,) = matrix.reduce(Reduction("", _block_sums, args, row_ns, np.asarray))
    weights = approximation.to_features(
        approximation.from_features(sums) * approximation.signs[:, None]
    )
    product = CentredGram(matrix, 1).uncentred_product(vectors)
    product -= RowValues(approximation, weights, with_diagonal=False).at(matrix)[:, :-1]
    return product


def rows_to_show(problem: Problem, trace: float, scale: float) -> int:
    """Enough to show any eigenvalue near `scale` of an E with this trace, if that is quick."""
    fewest, least, most = _SUBSAMPLE_ROWS
    wanted = np.clip(_ROWS_PER_EIGENVALUE * trace / max(scale, trace / most, TINY), least, most)
    by_time = 2 * costs.LEAST_IMPORTANCE_NS / problem.value_cost
    affordable = np.sqrt(min(by_time, problem.spare_memory(0) / _ROW_BYTES))
    return int(min(wanted, max(affordable, fewest)))


def diagonal_at(problem: Problem, approximation: Approximation, X: Matrix) -> Array:
    """E(x, x)."""
    values = RowValues(approximation, np.zeros((approximation.features.rank, 0)))
    return values.at(problem.matrix.on_rows(X))[:, 0]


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


class Residual(NamedTuple):
    """E among the rows where it is largest, weighted so that it has the spectrum of all of E."""

    sample: ImportanceSample
    places: Array  # of those rows, in the larger sample
    matrix: Array
    trace: float
    is_noisy: bool  # as the error of random features is, which overshoot as often as fall short

    @classmethod
    def among(
        cls,
        problem: Problem,
        approximation: Approximation,
        sample: ImportanceSample,
        diagonal: Array,
        count: int,
    ) -> "Residual":
        """Among about `count` of the sample's rows, given E(x, x) for all of them."""
        trace = float(sample.weights @ abs(diagonal))
        seed = problem.matrix.sample.seed_for("E")
        worst, places = sample.subsample(abs(diagonal), count, seed)
        backend = problem.host_backend(approximation.features.rank)
        features = approximation.at(worst.rows, backend)
        matrix = problem.kernel.in_float64().matrix(worst.rows, worst.rows, backend)
        matrix -= features * approximation.signs @ features.T
        is_noisy = (
            problem.kernel.base.positive_definite and not approximation.features.is_projection
        )
        return cls(worst, places, worst.weighted(matrix), trace, is_noisy)

    def eigenvalues(self, known: Array) -> Array:
        """The largest few, apart from some vectors, given at all of the larger sample.

        A sample magnifies noise into eigenvalues of both signs, so the negative ones show its size.
        """
        roots = np.sqrt(self.sample.weights)[:, None]
        # Those vectors have unit length over all rows, of which these may be a small corner.
        known, lengths, _ = np.linalg.svd(known[self.places] * roots, full_matrices=False)
        known *= np.minimum(lengths / _WHOLE, 1)
        noise_level = _largest_outside(-self.matrix, known)[0] if self.is_noisy else 0
        return np.maximum(_largest_outside(self.matrix, known) - noise_level, 0)

    def pivots(self, least_gain: float) -> Matrix:
        """Pivoted Cholesky of E: rows that each explain more than `least_gain`, best first."""
        matrix = self.matrix.copy()
        share = self.sample.multiplicities / self.sample.weights
        chosen: list[int] = []
        matrix[np.diag_indices_from(matrix)] /= share
        negligible = _SPENT * abs(matrix.diagonal()) + TINY
        while len(chosen) < MOST_PIVOTS:
            diagonal = matrix.diagonal()
            gains = (squared_norms(matrix) - diagonal**2 * (1 - share)) / np.maximum(
                diagonal, negligible
            )
            gains[diagonal <= negligible] = 0
            if gains[best := int(gains.argmax())] <= least_gain:
                break
            chosen.append(best)
            matrix -= np.outer(matrix[best], matrix[best] / matrix[best, best])
        return self.sample.rows[np.array(chosen, int)]


def residual_range(
    problem: Problem, approximation: Approximation, sample: ImportanceSample
) -> tuple[float, float]:
    """By how much an eigenvalue may be too low, and too high: the extremes of E's own (Weyl)."""
    diagonal = diagonal_at(problem, approximation, sample.rows)
    residual = Residual.among(problem, approximation, sample, diagonal, rows_to_show(problem, 0, 1))
    values = np.linalg.eigvalsh(residual.matrix)
    overshoot = -values.min(initial=0) if approximation.can_overshoot else 0
    return float(abs(values).max(initial=0)), float(overshoot)


def relative_errors(eigenvalues: Array, shortfall: Any, overshoot: Any) -> Array:
    """Of eigenvalues that may be so much too low or too high. Infinite where the truth may be 0."""
    too_low = shortfall / (eigenvalues + shortfall)
    least = eigenvalues - overshoot
    too_high = np.where(least > 0, overshoot / np.where(least > 0, least, 1), np.inf)
    return np.maximum(too_low, too_high)
