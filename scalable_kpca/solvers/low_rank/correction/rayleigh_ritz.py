"""Rayleigh-Ritz with the true kernel: the eigenpairs of Θ + UᵀE U, where E = K - K̂.

The approximation gives its pairs (Θ, U) exactly. E is small, so an importance sample gives UᵀE U
well enough. The same product gives the residuals, from which `noise.py` takes the error.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....data.arrays import Array, Matrix, descending_eigh
from ....operators.importance import ImportanceSample
from ....operators.matrix import KernelMatrix
from ....operators.projection import Projection
from ....parallel.spans import spans
from ...krylov import SPARE_COMPONENTS
from ...problem import Problem
from ...solution import Solution, null_threshold
from ..approximation import Approximation
from .groups import products_in_groups
from .products import products_among_all

# The vectors' values at so many sampled rows stay in the cache together.
CACHED_ROWS = 512

# A wanted vector may also draw on any whose eigenvalue is this share of the last wanted one.
_CLOSE_SHARE = 0.6
# Dividing by a smaller overlap would blow up what a few rows say.
_LEAST_OVERLAP = 0.7
# The sample is computed in float32 if its rounding floor is below this share of the tolerance.
_ROUNDING_SHARE = 1 / 4


class RitzPairs(NamedTuple):
    """The corrected eigenpairs.

    Attributes
    ----------
    uncorrected : Solution
        The approximation's leading nonzero components, largest first.
    rotation : ndarray
        It takes their unit vectors to the Ritz vectors.
    values : ndarray
    mean_residual : float
        The mean of E, which is what the true ‖μ‖² has over the approximation's.
    floor : float
        An eigenvalue up to this size counts as zero.
    vectors : ndarray or None
        The approximation's unit vectors, if the sample had every row.
    """

    uncorrected: Solution
    rotation: Array
    values: Array
    mean_residual: float
    floor: float
    vectors: Array | None

    def value_number(self, number: int) -> float:
        """That Ritz value, counting from 1, or the last if there are fewer. With none it is 0."""
        return float(self.values[:number][-1]) if len(self.values) else 0.0

    def solution(self, eigenvalues: Array) -> Solution:
        """Scores along the Ritz vectors, with these eigenvalues as their sums of squares."""
        projection = self.uncorrected.projection
        theta = self.uncorrected.eigenvalues[:, None]
        mixing = self.rotation * eigenvalues / theta
        projection = replace(
            projection,
            weights=projection.weights @ mixing,
            offset=projection.offset @ mixing,
            frame=np.sqrt(theta) * mixing,
        )
        products = None
        if self.vectors is not None:
            products = self.vectors @ (self.rotation * eigenvalues)
        return Solution(eigenvalues, projection, products=products)

    def unit_projection(self) -> Projection:
        """The map from a row to its entries in the unit Ritz vectors."""
        return self._replace(vectors=None).solution(np.ones(len(self.values))).projection


class SampledRows(NamedTuple):
    """What Rayleigh-Ritz has seen at the rows of its sample.

    Attributes
    ----------
    sample : ImportanceSample
    diagonal : ndarray
        E(x, x) for each row.
    basis : ndarray
        The columns are the approximation's unit vectors U, and then the constant vector.
    residuals : ndarray
        For each of U, the part of E u outside that basis.
    row_noise, group_noise : ndarray
        A draw of each of the two sampling errors in the first few residuals.
    """

    sample: ImportanceSample
    diagonal: Array
    basis: Array
    residuals: Array
    row_noise: Array
    group_noise: Array


def rayleigh_ritz(
    problem: Problem,
    approximation: Approximation,
    solution: Solution,
    sample: ImportanceSample,
    n_groups: int | None,
    kept: Array | None = None,
) -> tuple[RitzPairs, SampledRows]:
    """The rows of the sample meet within so many groups or, with None, all together.

    `kept` holds f(x) for those rows, if the pass has kept it.
    """
    size = problem.n_samples
    floor = null_threshold(solution, size)
    leading = _leading(solution, problem.n_components, floor)
    theta = leading.eigenvalues
    width = len(theta)

    matrix = _sample_matrix(problem, leading, sample.rows)
    unit = leading.projection.times(1 / theta)
    if n_groups is None:
        sampled = products_among_all(problem, matrix, approximation, unit, sample)
    else:
        sampled = products_in_groups(problem, matrix, approximation, unit, sample, n_groups, kept)
    basis = sampled.basis
    product = sampled.product

    # Over all rows the basis is orthonormal. Dividing by its overlap on the sample removes the
    # part of the sampling error that lies in its own span.
    weighted = basis.T * sample.weights
    overlaps, directions = np.linalg.eigh(weighted @ basis)
    inverse = directions / np.maximum(overlaps, _LEAST_OVERLAP) @ directions.T
    coupling = inverse @ (weighted @ product) @ inverse
    values, rotation = descending_eigh(np.diag(theta) + coupling[:width, :width])
    if problem.kernel.base.positive_definite and approximation.features.is_projection:
        values = np.maximum(values, theta)  # E is then positive, so only noise can lower a value.
    vectors = basis[:, :width] if np.array_equal(sample.indices, np.arange(size)) else None
    pairs = RitzPairs(leading, rotation, values, coupling[width, width] / size, floor, vectors)

    def outside(vectors: Array) -> Array:
        """They are overwritten piece by piece, since a sample may have very many rows."""
        coefficients = inverse @ (weighted @ vectors)
        for rows in spans(len(vectors), CACHED_ROWS):
            vectors[rows] -= basis[rows] @ coefficients
        return vectors

    residuals = outside(product[:, :width])
    noises = outside(sampled.row_noise), outside(sampled.group_noise)
    return pairs, SampledRows(sample, sampled.diagonal, basis, residuals, *noises)


def _leading(solution: Solution, count: int, floor: float) -> Solution:
    """The components that are wanted, and those close enough to mix with them."""
    order = np.argsort(-solution.eigenvalues, kind="stable")
    values = solution.eigenvalues[order]
    n_close = int((values > _CLOSE_SHARE * values[:count][-1]).sum())
    n_nonzero = int((values > floor).sum())
    order = order[: min(max(count + SPARE_COMPONENTS, n_close), n_nonzero)]
    return Solution(values[: len(order)], solution.projection.times(1, order))


def _sample_matrix(problem: Problem, leading: Solution, rows: Matrix) -> KernelMatrix:
    """The sample's kernel matrix, in float32 if that rounds far below the tolerance."""
    matrix = problem.matrix.on_rows(rows)
    values = leading.eigenvalues[: problem.n_components]
    if len(values) == 0:
        return matrix
    single = matrix.kernel.in_float32(rows)
    floor = single.rounding_floor(problem.n_samples, values[0], leading.projection.mean_norm)
    if floor < _ROUNDING_SHARE * problem.tolerances.eigenvalue_error * values[-1]:
        return replace(matrix, kernel=single)
    return matrix
