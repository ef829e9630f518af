"""Rayleigh-Ritz with the true kernel, in the span of an approximation's leading components.

The approximation gives UᵀK̂U exactly. What it leaves out, E = K - K̂, is small, so a sample of rows
gives UᵀEU well enough. The same product gives the residuals, and so the error that remains.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..accuracy.verdict import ErrorEstimate, Reference, entry_variances, judge, norm_stds
from ..data.arrays import Array, Matrix, descending_eigh
from ..operators.importance import ImportanceSample, hashed_uniform
from ..operators.projection import Projection
from ..parallel import costs
from .base import Solution, null_threshold
from .low_rank import Approximation
from .problem import Problem
from .residual import Residual, RowValues, residual_product

SPARE_COMPONENTS = 9  # the true vectors draw most on the next few approximate ones
_LEAST_OVERLAP = 0.7  # dividing by less would blow up what few witnesses say


def witness_count(problem: Problem, rank: int, effort: float = 1) -> int:
    """As many as make the correction cost about `effort` passes of the approximation."""
    width = 2 * problem.n_components + SPARE_COMPONENTS
    budget = effort * max(
        problem.pass_cost(problem.n_samples * rank, width / 2), costs.LEAST_IMPORTANCE_NS
    )
    by_pairs = np.sqrt(2 * budget / problem.pass_cost(1, 2 * width))
    by_whitening = max(budget / costs.product_ns(1, rank, rank), 2000)
    spare = problem.spare_memory(costs.square_bytes(rank, 10)) / 2
    by_memory = spare / (3 * problem.rows.row_bytes + costs.vector_bytes(5, width))
    # Later components lie on ever fewer rows, and each must be seen.
    count = max(min(by_pairs, by_whitening), min(25, 50 * effort) * width)
    count = max(min(count, by_memory, costs.IMPORTANCE_ROWS), min(10 * width, 1000))
    return problem.matrix.sample.capped(int(count), least=1000)


class Correction(NamedTuple):
    plain: Solution  # its leading live components, largest first
    rotation: Array  # from their unit vectors to the Ritz vectors
    ritz_values: Array
    reference: Reference  # the Ritz pairs, and then what the approximation misses outright
    mean_excess: float  # of the true ‖μ‖² over the approximation's
    witnesses: ImportanceSample
    diagonal: Array  # E(x, x) for each of them
    leftover: Residual
    floor: float

    def solution(self) -> Solution:
        """Scores along the Ritz vectors, with the Ritz values as their sums of squares."""
        projection, values = self.plain.projection, self.ritz_values
        turn = self.rotation * values / self.plain.eigenvalues[:, None]
        weights, offset = projection.weights @ turn, projection.offset @ turn
        frame = np.sqrt(self.plain.eigenvalues)[:, None] * turn
        return Solution(values, replace(projection, weights=weights, offset=offset, frame=frame))

    def errors(self, count: int, *, of_plain: bool = False, margin: float = 1) -> ErrorEstimate:
        values = self.plain.eigenvalues if of_plain else self.ritz_values
        n_nonzero = int((values[:count] > self.floor).sum())
        coordinates = self.rotation.T if of_plain else np.eye(len(values))
        return self.errors_of(
            np.pad(values[:n_nonzero], (0, count - n_nonzero)), coordinates[:, :n_nonzero], margin
        )

    def errors_of(self, eigenvalues: Array, coordinates: Array, margin: float = 0) -> ErrorEstimate:
        """Of any components, given the coordinates of the live ones along the Ritz vectors."""
        missing = len(self.reference.values) - len(coordinates)
        return judge(
            self.reference,
            eigenvalues,
            np.pad(coordinates, [(0, missing), (0, 0)]),
            self.floor,
            margin,
        )

    def overlooked(self, count: int, part: float = 0.3) -> Matrix:
        """Rows without a landmark that carry at least this `part` of the last eigenvalue."""
        last, rank = self.ritz_values[:count][-1:].sum(), self.plain.projection.features.rank
        return self.leftover.pivots(
            max(part * last, 2 * self.leftover.trace / rank, 10 * self.floor)
        )

    def unit_projection(self) -> Projection:
        return self.solution().projection.times(1 / self.ritz_values)


def _leading(solution: Solution, n_samples: int, count: int) -> Solution:
    """The components that are wanted, and those close enough to mix with them."""
    order = np.argsort(-solution.eigenvalues, kind="stable")
    values = solution.eigenvalues[order]
    n_close = max(count + SPARE_COMPONENTS, int((values > 0.6 * values[:count][-1]).sum()))
    order = order[: min(n_close, int((values > null_threshold(solution, n_samples)).sum()))]
    return Solution(values[: len(order)], solution.projection.times(np.ones(len(order)), order))


def correct(
    problem: Problem, approximation: Approximation, solution: Solution, drawn: ImportanceSample
) -> Correction:
    size, count, weights = problem.n_samples, problem.n_components, drawn.weights
    plain, matrix = _leading(solution, size, count), problem.matrix.on_rows(drawn.rows)
    theta, width = plain.eigenvalues, len(plain.eigenvalues)
    unit = plain.projection.times(1 / theta)
    both = RowValues(approximation, unit.weights).at(matrix)
    both[:, :-1] -= unit.offset
    diagonal = both[:, -1].copy()
    both[:, -1] = size**-0.5  # the constant vector, which corrects the mean

    # With random signs, the same sum has the size of the true one's sampling error.
    n_probed = min(width, count + 2) if drawn.spread.any() else 0
    noise = np.sqrt(drawn.spread) * np.sign(hashed_uniform(drawn.indices, problem.seed + 2) - 0.5)
    vectors = np.column_stack([weights[:, None] * both, noise[:, None] * both[:, :n_probed]])
    product = residual_product(matrix, approximation, vectors) - diagonal[:, None] * vectors
    product[:, : width + 1] += (drawn.own * diagonal)[
        :, None
    ] * both  # a row meets itself only once
    # Over all rows the vectors are orthonormal. Dividing by their overlap on the witnesses removes
    # the part of the sampling error that lies in their own span.
    overlap = vectors[:, : width + 1].T @ both
    sizes, directions = np.linalg.eigh(overlap)
    inverse = directions / np.maximum(sizes, _LEAST_OVERLAP) @ directions.T
    inside = inverse @ (vectors[:, : width + 1].T @ product)
    coupling = inside[:, : width + 1] @ inverse
    values, rotation = descending_eigh(np.diag(theta) + coupling[:width, :width])
    if problem.kernel.base.positive_definite:  # then only noise could lower a value
        values = np.maximum(values, theta)

    outside = product - both @ inside
    noise_squared = weights @ outside[:, width + 1 :] ** 2
    noise_squared = (
        np.pad(noise_squared, (0, width - n_probed), "mean" if n_probed else "constant")
        @ rotation**2
    )
    outside = outside[:, :width] @ rotation
    leaks_squared = np.maximum(weights @ outside**2 - noise_squared, noise_squared / 10)
    residual_stds = np.hypot(
        norm_stds(weights, drawn.spread, outside), 0.05 * noise_squared / (leaks_squared + 1e-300)
    )
    variances = entry_variances(drawn.spread, both[:, :width] @ rotation, outside)
    # Nothing is known of a component that lies on rows which are not among the witnesses.
    variances += np.diag((theta * (overlap.diagonal()[:width] < 0.2)) ** 2 @ rotation**2)

    leftover = Residual.among(problem, approximation, drawn, diagonal, values[:count][-1:].sum())
    missed = leftover.eigenvalues(both)
    extra = (0, len(missed))
    reference = Reference(
        np.concatenate([values, missed]),
        np.pad(np.sqrt(leaks_squared), extra),
        max(missed[0], theta[-1:].sum()) / 2,
        np.pad(variances, extra),
        np.pad(np.minimum(residual_stds, 0.5), extra),
    )
    floor = null_threshold(solution, size)
    return Correction(
        plain,
        rotation,
        values,
        reference,
        coupling[width, width] / size,
        drawn,
        diagonal,
        leftover,
        floor,
    )
