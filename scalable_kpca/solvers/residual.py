"""What an approximation leaves out of the kernel, E = K - K̂, among some rows in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, squared_norms
from ..operators.gram import CentredGram
from ..operators.importance import ImportanceSample, poisson_subsample, weighted_gram
from ..operators.mapping import RowMap
from ..operators.matrix import KernelMatrix
from ..parallel import costs
from ..parallel.spans import spans
from .krylov import block_krylov
from .low_rank import Approximation
from .problem import Problem

_MOST_PIVOTS = 32
_N_MISSED = 6
_WHITENED_AT_ONCE = 256  # features; the zeros of a triangular whitener are skipped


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
        factors = self.approximation.whitener, self.approximation.signs, self.weights
        whitener, signs, weights = map(backend.array, factors)
        out = np.zeros((X.shape[0], self.weights.shape[1] + 1))
        groups = spans(len(signs), _WHITENED_AT_ONCE) if self.with_diagonal else []
        for rows, panel in _features(self.approximation, X, backend):
            out[rows, :-1] = backend.host(panel @ weights)
            for group in groups:
                if whitener.ndim < 2:
                    own = panel[:, group] * whitener
                else:
                    used = slice(group.stop if self.approximation.is_nested else None)
                    own = panel[:, used] @ whitener[used, group]
                out[rows, -1] -= backend.host(own**2 @ signs[group])
        if self.with_diagonal:
            out[:, -1] += self.approximation.features.kernel.diagonal(X)
        return out

    def at(self, matrix: KernelMatrix) -> Array:
        features = self.approximation.features
        repeats = 1 + self.with_diagonal * features.rank / 200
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
    (sums,) = matrix.total("", _block_sums, args, features.row_ns(matrix.rows, vectors.shape[1]))
    weights = approximation.to_features(
        approximation.from_features(sums) * approximation.signs[:, None]
    )
    product = CentredGram(matrix, 1).uncentred_product(vectors)
    product -= RowValues(approximation, weights, with_diagonal=False).at(matrix)[:, :-1]
    return product


class Residual(NamedTuple):
    """E among the witnesses where it is largest, weighted so that it has the spectrum of all E."""

    rows: Matrix
    places: Array  # among the witnesses
    weights: Array
    own: Array
    matrix: Array
    trace: float

    @classmethod
    def among(
        cls,
        problem: Problem,
        approximation: Approximation,
        drawn: ImportanceSample,
        diagonal: Array,
        scale: float,
    ) -> "Residual":
        """With enough rows to show any eigenvalue near `scale`, given E(x, x) for the witnesses."""
        sizes = abs(diagonal) + 1e-300
        trace = float(drawn.weights @ sizes)
        by_cost = np.sqrt(
            min(2 * costs.LEAST_IMPORTANCE_NS / problem.value_cost, problem.spare_memory(0) / 100)
        )
        count = int(
            min(np.clip(20 * trace / max(scale, 1e-6 * trace), 200, 1000), max(by_cost, 64))
        )
        places, weights = poisson_subsample(drawn, sizes, count, problem.seed + 1)
        rows = drawn.rows[places]
        features = approximation.at(rows)
        matrix = (
            problem.kernel.in_float64().matrix(rows, rows)
            - (features * approximation.signs) @ features.T
        )
        own = drawn.own[places]
        return cls(rows, places, weights, own, weighted_gram(matrix, weights, own), trace)

    def eigenvalues(self, known: Array) -> Array:
        """The largest few, apart from some vectors, given at all the witnesses."""
        roots = np.sqrt(self.weights)[:, None]
        # Those vectors have unit length over all rows, of which these may be a small corner.
        known = known[self.places] * roots
        known /= max(float(np.linalg.norm(known, 2)), 1)

        def apply(block: Array) -> Array:
            block = self.matrix @ (block - known @ (known.T @ block))
            return block - known @ (known.T @ block)

        start = self.matrix[:, np.argsort(-squared_norms(self.matrix))[: 4 * _N_MISSED : 4]]
        noise = np.random.default_rng(0).standard_normal(start.shape)
        start += 1e-2 * abs(start).max(initial=1e-100) * noise
        *_, ritz = islice(block_krylov(apply, start, 4 * _N_MISSED), 4)
        return np.maximum(ritz.values, 0)

    def pivots(self, least_gain: float) -> Matrix:
        """Rows that as landmarks would each explain more than `least_gain`, best first."""
        matrix = self.matrix.copy()
        chosen: list[int] = []
        matrix[np.diag_indices_from(matrix)] *= self.weights / self.own
        negligible = 1e-9 * abs(matrix.diagonal()) + 1e-300
        while len(chosen) < _MOST_PIVOTS:
            diagonal = matrix.diagonal()
            gains = (
                squared_norms(matrix) - diagonal**2 * (1 - self.own / self.weights)
            ) / np.maximum(diagonal, negligible)
            gains[diagonal <= negligible] = 0
            if gains[best := int(gains.argmax())] <= least_gain:
                break
            chosen.append(best)
            matrix -= np.outer(matrix[best], matrix[best] / matrix[best, best])
        return self.rows[np.array(chosen, int)]


def largest_missed(
    problem: Problem, approximation: Approximation, drawn: ImportanceSample
) -> float:
    """The largest eigenvalue of E."""
    found = RowValues(approximation, np.zeros((approximation.features.rank, 0))).at(
        problem.matrix.on_rows(drawn.rows)
    )
    leftover = Residual.among(problem, approximation, drawn, found[:, 0], np.inf)
    return float(abs(np.linalg.eigvalsh(leftover.matrix)).max(initial=0))
