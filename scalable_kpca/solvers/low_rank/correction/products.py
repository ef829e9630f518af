"""Products with the residual E = K - K̂ of an approximation, among rows that are in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ....backends.base import Backend
from ....data.arrays import FLOAT64, Array, Matrix
from ....operators.covariance import normalized
from ....operators.gram import CentredGram
from ....operators.importance import ImportanceSample, hashed_uniform
from ....operators.mapping import RowMap
from ....operators.matrix import KernelMatrix
from ....operators.projection import Projection
from ....operators.reduction import Reduction
from ...problem import Problem
from ..approximation import Approximation

# Normalizing a kernel value against so many others takes as long as making it.
_FEATURES_PER_VALUE = 200


def _panels(
    approximation: Approximation, X: Matrix, backend: Backend
) -> Iterator[tuple[slice, Any]]:
    """Yield rows with their raw features, which are rounded as in the pass but held in float64."""
    for rows, panel in approximation.features.panels(X, backend, backend.edge):
        yield rows, backend.array(panel)


@dataclass(frozen=True)
class RowValues:
    """For each row, some linear functions of its features and then, if wanted, E(x, x)."""

    approximation: Approximation
    weights: Array
    with_diagonal: bool = True

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        approximation = self.approximation
        normalization = backend.array(approximation.normalization)
        signs = backend.array(approximation.signs)
        weights = backend.array(self.weights)
        out = np.zeros((X.shape[0], self.weights.shape[1] + 1))
        for rows, panel in _panels(approximation, X, backend):
            out[rows, :-1] = backend.host(panel @ weights)
            if self.with_diagonal:
                features = normalized(panel, normalization, backend, approximation.is_triangular)
                out[rows, -1] = -backend.host(features**2 @ signs)
        if self.with_diagonal:
            out[:, -1] += approximation.features.kernel.diagonal(X)
        return out

    def at(self, matrix: KernelMatrix) -> Array:
        features = self.approximation.features
        repeats = 1 + features.rank / _FEATURES_PER_VALUE if self.with_diagonal else 1
        row_map = RowMap(self, features, self.weights.shape[1] + 1, FLOAT64, "", repeats)
        return row_map.collect(matrix.rows, matrix.runner)


def diagonal_at(problem: Problem, approximation: Approximation, X: Matrix) -> Array:
    """E(x, x) for each row."""
    values = RowValues(approximation, np.zeros((approximation.features.rank, 0)))
    return values.at(problem.matrix.on_rows(X))[:, 0]


def _block_sums(
    block: Matrix, start: int, approximation: Approximation, vectors: Array, backend: Backend
) -> tuple[Array]:
    vectors = backend.array(vectors[start : start + block.shape[0]])
    total = backend.zeros((approximation.features.rank, vectors.shape[1]))
    for rows, panel in _panels(approximation, block, backend):
        backend.add_product(panel.T, vectors[rows], total)
    return (backend.host(total),)


def residual_product(matrix: KernelMatrix, approximation: Approximation, vectors: Array) -> Array:
    """E @ vectors, among the matrix's rows. It is K V - F (Fᵀ V), so E is never formed."""
    features = approximation.features
    args = approximation, vectors, matrix.backend(matrix.size * features.rank)
    row_ns = features.row_ns(matrix.rows, vectors.shape[1])
    (sums,) = matrix.reduce(Reduction("", _block_sums, args, row_ns, np.asarray))
    signed_sums = approximation.from_features(sums) * approximation.signs[:, None]
    weights = approximation.to_features(signed_sums)
    product = CentredGram(matrix, n_vectors=vectors.shape[1]).uncentred_product(vectors)
    product -= RowValues(approximation, weights, with_diagonal=False).at(matrix)[:, :-1]
    return product


class SampledProducts(NamedTuple):
    """E V at the rows of a sample, as an estimate of the sum over all the rows.

    The two kinds of noise are the same sums with random signs (Rademacher's symmetrisation), for
    the first few columns of V.

    Attributes
    ----------
    basis : ndarray
        V at those rows. Its columns are the fit's unit vectors, and then the constant vector.
    diagonal : ndarray
        E(x, x) for each row.
    product : ndarray
    row_noise : ndarray
        Vectors of the size of the product's error from which rows were drawn.
    group_noise : ndarray
        Vectors of the size of its error from which of those rows were grouped together.
    """

    basis: Array
    diagonal: Array
    product: Array
    row_noise: Array
    group_noise: Array


def random_signs(problem: Problem, sample: ImportanceSample) -> Array:
    return np.sign(hashed_uniform(sample.indices, problem.matrix.sample.seed_for("signs")) - 0.5)


def probed_columns(problem: Problem, unit: Projection) -> int:
    """The noise is probed for the wanted vectors, and for two more."""
    return min(len(unit.offset) + 1, problem.n_components + 2)


def products_among_all(
    problem: Problem,
    matrix: KernelMatrix,
    approximation: Approximation,
    unit: Projection,
    sample: ImportanceSample,
) -> SampledProducts:
    """From every pair of the sample's rows. `matrix` is theirs, and `unit` gives the vectors."""
    at_rows = RowValues(approximation, unit.weights).at(matrix)
    diagonal = at_rows[:, -1].copy()
    constant = np.full(len(diagonal), problem.n_samples**-0.5)
    basis = np.column_stack([at_rows[:, :-1] - unit.offset, constant])
    width = basis.shape[1]

    factors = sample.variance_factors
    n_probed = probed_columns(problem, unit) if factors.any() else 1
    noise = (np.sqrt(factors) * random_signs(problem, sample))[:, None] * basis[:, :n_probed]
    terms = np.column_stack([sample.weights[:, None] * basis, noise])
    product = residual_product(matrix, approximation, terms)
    # A row meets itself only as often as it counts itself, however many others it stands for.
    product -= diagonal[:, None] * terms
    product[:, :width] += (sample.multiplicities * diagonal)[:, None] * basis
    no_noise = np.zeros((len(basis), 1))
    return SampledProducts(basis, diagonal, product[:, :width], product[:, width:], no_noise)
