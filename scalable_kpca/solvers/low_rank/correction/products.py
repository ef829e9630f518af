"""Products with the residual E = K - K̂ of an approximation, among rows that are in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....backends.base import Backend
from ....data.arrays import FLOAT64, Array, Matrix
from ....operators.covariance import normalized
from ....operators.gram import CentredGram
from ....operators.mapping import RowMap
from ....operators.matrix import KernelMatrix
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
