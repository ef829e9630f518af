"""Rayleigh-Ritz with the true kernel: the eigenpairs of Θ + UᵀE U, where E = K - K̂.

The approximation gives its own pairs (Θ, U) exactly. E is small, so an importance sample gives
UᵀE U well enough. The same product gives the residuals, and so the error that remains.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...accuracy.verdict import ErrorEstimate, Reference, entry_variances, judge, norm_stds
from ...data.arrays import TINY, Array, Matrix, descending_eigh, stack
from ...operators.importance import ImportanceSample, hashed_uniform
from ...operators.matrix import KernelMatrix
from ...operators.projection import Projection
from ..base import Solution, null_threshold
from ..problem import Problem
from .approximation import Approximation
from .residual import Residual, RowValues, residual_product, rows_to_show

SPARE_COMPONENTS = 9  # the true vectors draw most on the next few approximate ones,
_CLOSE = 0.6  # and on any whose eigenvalue is this share of the last one's
_LEAST_OVERLAP = 0.7  # dividing by less would blow up what few rows say
_UNSEEN_OVERLAP = 0.2  # below it, a component lies on rows that the sample lacks
_LEAST_SIGNAL = 0.1  # of the noise, that a squared residual norm is taken to be
_NOISE_STD = 0.05  # the relative standard error of that noise's estimate
_MOST_STD = 0.5  # of a norm, relative to it; beyond that a standard error means little
_ROUNDING_SHARE = 1 / 30  # of the tolerance, that the rounding floor of the sample may be
_ABOVE_ROUNDING = 10  # times the rounding floor, for a pivot


class RayleighRitz(NamedTuple):
    uncorrected: Solution  # its leading nonzero components, largest first
    rotation: Array  # from their unit vectors to the Ritz vectors
    values: Array
    reference: Reference  # the Ritz pairs, and then what the approximation misses outright
    mean_residual: float  # the mean of E: what the true ‖μ‖² has over the approximation's
    sample: ImportanceSample
    diagonal: Array  # E(x, x) for each of its rows
    residual: Residual
    floor: float
    pair_shares: Array  # of each value's variance: from which pairs of rows meet, not which rows
    terms: Array  # (u(x) r(x))², for each row and value: what that row adds to its variance

    def with_rows(self, count: float) -> "RayleighRitz":
        """A forecast of the noise in a larger sample, as Hoeffding's two terms of it fall."""
        sample = self.sample
        reference = self.reference
        n_missed = len(self.reference.values) - len(self.values)
        weights = sample.weights * min(1, len(sample.weights) / count)
        later = sample.weights * np.maximum(weights - sample.multiplicities, 0) @ self.terms
        factors = np.pad(
            later / (sample.variance_factors @ self.terms + TINY), (0, n_missed), constant_values=1
        )
        by_pairs = np.pad(self.pair_shares, (0, n_missed))
        falls = np.sqrt(factors * (1 - by_pairs * (1 - factors)))
        variances = reference.variances * np.outer(falls, falls)
        stds = reference.residual_stds * factors**0.5
        return self._replace(reference=reference._replace(variances=variances, residual_stds=stds))

    def solution(self) -> Solution:
        """Scores along the Ritz vectors, with the Ritz values as their sums of squares."""
        projection = self.uncorrected.projection
        theta = self.uncorrected.eigenvalues
        turn = self.rotation * self.values / theta[:, None]
        weights = projection.weights @ turn
        offset = projection.offset @ turn
        frame = np.sqrt(theta)[:, None] * turn
        projection = replace(projection, weights=weights, offset=offset, frame=frame)
        return Solution(self.values, projection)

    def unit_projection(self) -> Projection:
        return self.solution().projection.times(1 / self.values)

    def errors(self, count: int, corrected: bool, margin: float) -> ErrorEstimate:
        """Of the first `count` Ritz pairs, or of the approximation's own."""
        values = self.values if corrected else self.uncorrected.eigenvalues
        coordinates = np.eye(len(values)) if corrected else self.rotation.T
        n_nonzero = int((values[:count] > self.floor).sum())
        values = np.pad(values[:n_nonzero], (0, count - n_nonzero))
        return self.errors_of(values, coordinates[:, :n_nonzero], margin)

    def errors_of(self, eigenvalues: Array, coordinates: Array, margin: float = 0) -> ErrorEstimate:
        """Of any components, given the coordinates of the nonzero ones along the Ritz vectors."""
        n_missed = len(self.reference.values) - len(coordinates)
        coordinates = np.pad(coordinates, [(0, n_missed), (0, 0)])
        return judge(self.reference, eigenvalues, coordinates, self.floor, margin)

    def overlooked(self, count: int, share: float) -> Matrix:
        """Rows without a landmark that carry at least this share of eigenvalue number `count`."""
        last = self.values[:count][-1:].sum()
        rank = self.uncorrected.projection.features.rank
        usual = 2 * self.residual.trace / rank  # what any landmark would gain, twice over
        return self.residual.pivots(max(share * last, usual, _ABOVE_ROUNDING * self.floor))

    def worst_rows(self, problem: Problem, count: int) -> Matrix:
        """About so many, in random order, drawn by their distance √E(x, x) from the span."""
        purpose = f"{count} more than {self.uncorrected.projection.features.rank}"
        seed = problem.matrix.sample.seed_for(purpose)
        rows = self.sample.subsample(abs(self.diagonal) ** 0.5, count, seed)[0].rows
        if (lacking := count - len(self.diagonal)) > 0:
            rows = stack([rows, problem.matrix.pool_sample(lacking, purpose).rows])
        return rows[problem.rng(purpose).permutation(rows.shape[0])]


def _leading(solution: Solution, count: int, floor: float) -> Solution:
    """The components that are wanted, and those close enough to mix with them."""
    order = np.argsort(-solution.eigenvalues, kind="stable")
    values = solution.eigenvalues[order]
    n_close = max(count + SPARE_COMPONENTS, int((values > _CLOSE * values[:count][-1]).sum()))
    order = order[: min(n_close, int((values > floor).sum()))]
    return Solution(values[: len(order)], solution.projection.times(np.ones(len(order)), order))


def _sample_matrix(problem: Problem, leading: Solution, rows: Matrix) -> KernelMatrix:
    """In float32 where its rounding is far below the tolerance."""
    matrix = problem.matrix.on_rows(rows)
    values = leading.eigenvalues[: problem.n_components]
    rough = matrix.kernel.in_float32(rows)
    mean_norm = leading.projection.mean_norm
    floor = rough.rounding_floor(problem.n_samples, values.max(initial=0), mean_norm)
    is_harmless = floor < _ROUNDING_SHARE * problem.tolerance * values[-1:].sum()
    return replace(matrix, kernel=rough) if is_harmless else matrix


def _sampled_products(
    problem: Problem,
    matrix: KernelMatrix,
    approximation: Approximation,
    sample: ImportanceSample,
    vectors: Array,
    diagonal: Array,
) -> tuple[Array, Array]:
    """E V at the sample's rows, and vectors of the size of its first columns' sampling error.

    Those are the same sums with random signs (Rademacher's symmetrisation).
    """
    factors = sample.variance_factors
    width = vectors.shape[1]
    n_probed = min(width, problem.n_components + 2) if factors.any() else 1
    signs = np.sign(hashed_uniform(sample.indices, problem.matrix.sample.seed_for("signs")) - 0.5)
    noise = (np.sqrt(factors) * signs)[:, None] * vectors[:, :n_probed]
    terms = np.column_stack([sample.weights[:, None] * vectors, noise])
    product = residual_product(matrix, approximation, terms)
    product -= diagonal[:, None] * terms
    own = (sample.multiplicities * diagonal)[:, None] * vectors  # a row meets itself only once
    return product[:, :width] + own, product[:, width:]


def _sampling_errors(
    sample: ImportanceSample, vectors: Array, residuals: Array, noise: Array
) -> tuple[Array, Array, Array, Array]:
    """The norms ‖r‖² - noise, their relative standard errors, and the variances of UᵀE U.

    Last, the share of each Ritz value's variance that comes from `noise`.
    """
    weights = sample.weights
    factors = sample.variance_factors
    level = weights @ noise**2
    squares = np.maximum(weights @ residuals**2 - level, _LEAST_SIGNAL * level)
    stds = np.hypot(norm_stds(weights, factors, residuals), _NOISE_STD * level / (squares + TINY))
    variances = entry_variances(factors, vectors, residuals)
    # That counts the noise of each pair of rows at both of its ends.
    of_pairs = np.minimum(4 * factors @ (vectors * noise) ** 2, variances.diagonal()) / 2
    variances -= np.diag(of_pairs)
    return squares, np.minimum(stds, _MOST_STD), variances, of_pairs / (variances.diagonal() + TINY)


def rayleigh_ritz(
    problem: Problem, approximation: Approximation, solution: Solution, sample: ImportanceSample
) -> RayleighRitz:
    size = problem.n_samples
    count = problem.n_components
    weights = sample.weights
    floor = null_threshold(solution, size)
    leading = _leading(solution, count, floor)
    theta = leading.eigenvalues
    width = len(leading.eigenvalues)
    unit = leading.projection.times(1 / theta)
    matrix = _sample_matrix(problem, leading, sample.rows)
    at_rows = RowValues(approximation, unit.weights).at(matrix)
    U = at_rows[:, :-1] - unit.offset
    diagonal = at_rows[:, -1].copy()
    V = np.column_stack([U, np.full(len(U), size**-0.5)])  # the constant vector corrects the mean
    product, noise = _sampled_products(problem, matrix, approximation, sample, V, diagonal)

    # Over all rows V is orthonormal. Dividing by its overlap on the sample removes the part of the
    # sampling error that lies in its own span.
    overlap = V.T * weights @ V
    sizes, directions = np.linalg.eigh(overlap)
    inverse = directions / np.maximum(sizes, _LEAST_OVERLAP) @ directions.T
    coefficients = inverse @ (V.T * weights)
    inside = coefficients @ product
    coupling = inside @ inverse
    values, rotation = descending_eigh(np.diag(theta) + coupling[:width, :width])
    if problem.kernel.base.positive_definite and approximation.features.is_projection:
        values = np.maximum(values, theta)  # E is then positive too, so only noise lowers a value

    outside = (product - V @ inside)[:, :width] @ rotation
    noise = (noise - V @ (coefficients @ noise))[
        :, np.minimum(np.arange(width), noise.shape[1] - 1)
    ] ** 2
    noise = np.sqrt(noise @ rotation**2)
    squares, stds, variances, pair_shares = _sampling_errors(sample, U @ rotation, outside, noise)
    is_unseen = overlap.diagonal()[:width] < _UNSEEN_OVERLAP  # so that nothing is known of it
    variances += np.diag((theta * is_unseen) ** 2 @ rotation**2)

    n_shown = rows_to_show(problem, weights @ abs(diagonal), values[:count][-1:].sum())
    residual = Residual.among(problem, approximation, sample, diagonal, n_shown)
    missed = residual.eigenvalues(V)
    reference = Reference(values, squares**0.5, 0, variances, stds)
    reference = reference.with_missed(missed, beyond=max(missed[0], theta[-1:].sum()) / 2)
    mean_residual = coupling[width, width] / size
    return RayleighRitz(
        leading,
        rotation,
        values,
        reference,
        mean_residual,
        sample,
        diagonal,
        residual,
        floor,
        pair_shares,
        (U @ rotation * outside) ** 2,
    )
