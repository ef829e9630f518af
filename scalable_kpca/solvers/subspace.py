"""The leading eigenpairs of a scatter matrix S that is too dear to form: N m k, not N m².

A pilot sample gives a guess G at S. Each pass replaces G's rows and columns along the leading
axes by true ones, so that the sampling error which is left is of second order.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..data.arrays import Array, descending_eigh
from ..data.moments import Moments
from ..operators.covariance import scatter_product
from ..operators.importance import ImportanceSample
from ..operators.matrix import KernelMatrix
from ..operators.reduction import Reduction
from ..parallel import costs
from .approximation import Approximation
from .base import Solution
from .driver import Steps
from .krylov import Ritz, block_krylov, block_size, orthonormal
from .problem import Problem

_MOST_PASSES = 5  # by then the covariance route would have been cheaper
_GUESSED_FEATURES = 384  # of nested ones, the first few hundred hold nearly all the scatter
_PILOT_ROWS = 8000  # which give the axes to a few per cent
_PILOT_SHARE = 1 / 25  # of a pass's work, that a larger pilot may take
_LEAST_CARRIERS = 8  # pilot rows that the last component must lie on, to be guessed at all
_INNER_STEPS = 8  # of block Krylov on the small matrix, which converges well before
_CHECKED_ROWS = 100  # that the fit represents worst, among which a missed axis is sought
_OVERSTATED = 1.5  # the factor by which so few rows overstate an eigenvalue
_SHARE_OF_TOL = 0.3  # that iteration may take, leaving the rest to the approximation
_SHARE_OF_ERROR = 1 / 15  # of the approximation's own error, where there is no tol,
_TOLERANCES = 1e-12, 3e-4  # within these


def guessed_rank(problem: Problem, rank: int, is_nested: bool) -> int:
    wanted = max(_GUESSED_FEATURES, 8 * block_size(problem.n_components))
    return min(rank, wanted) if is_nested else rank


def pilot_size(problem: Problem, rank: int, n_guessed: int) -> int:
    affordable = _PILOT_SHARE * problem.n_samples * rank / max(n_guessed, 1)
    wanted = np.clip(affordable, _PILOT_ROWS, _PILOT_ROWS + problem.n_samples // 5)
    return problem.matrix.sample.capped(int(wanted), least=2 * n_guessed)


def subspace_ns(problem: Problem, rank: int, is_nested: bool) -> float:
    guessed, width = guessed_rank(problem, rank, is_nested), block_size(problem.n_components)
    # Later eigenvalues lie closer together, and more often need a second pass.
    n_passes = 1.3 + problem.n_components / 50
    products = n_passes * problem.pass_cost(problem.n_samples * rank, 2 * width + 2)
    return products + covariance_ns(problem, guessed, pilot_size(problem, rank, guessed))


def covariance_ns(problem: Problem, rank: int, n_rows: int) -> float:
    scatter = costs.scatter_ns(n_rows, rank) / problem.matrix.runner.speed_up
    return problem.pass_cost(n_rows * rank) + scatter + costs.eigh_ns(rank, rank)


class Axes(NamedTuple):
    """The inputs of one pass."""

    block: Array  # orthonormal, in the coordinates of f
    weights: Array  # the same, for the features before whitening
    centre: Array  # about their mean scores


def _product(
    matrix: KernelMatrix, approximation: Approximation, axes: Axes, *riders: Reduction
) -> list[Any]:
    """S @ block, the mean of f, and the results of whatever rides on that pass."""
    reduction = scatter_product(matrix, approximation.features, axes.weights, axes.centre)
    sums, *others = matrix.reduce(reduction, *riders)
    return [*map(approximation.from_features, sums), *others]


def corrected_guess(guess: Array, basis: Array, images: Array, start: Array) -> Ritz:
    """The leading pairs of G + D Bᵀ + B Dᵀ, which equals S on the basis B, given S B.

    G may be only the first corner of its matrix.
    """

    def guessed(block: Array) -> Array:
        return np.pad(guess @ block[: len(guess)], [(0, len(block) - len(guess)), (0, 0)])

    gap = images - guessed(basis)
    gap -= basis @ (basis.T @ gap) / 2

    def corrected(block: Array) -> Array:
        return guessed(block) + gap @ (basis.T @ block) + basis @ (gap.T @ block)

    steps = block_krylov(corrected, start, _INNER_STEPS * start.shape[1])
    return [*islice(steps, _INNER_STEPS)][-1]


def _tolerance(pilot: Problem, approximation: Approximation, sampled: Moments) -> float:
    if pilot.has_tolerance:
        return _SHARE_OF_TOL / pilot.error_over_tolerance(1, 1)
    rank, n_guessed = len(approximation.signs), len(sampled.mean)
    error = rank**-0.5  # of random features
    if approximation.features.landmarks is not None:
        captured = np.trace(sampled.scatter) / sampled.n_rows
        missed = pilot.kernel.diagonal(pilot.rows.whole).mean() - sampled.mean @ sampled.mean
        # Leading eigenvalues lose about a tenth of the share that the trace does; it falls as m⁻².
        error = (missed / captured - 1) / 10 * (n_guessed / rank) ** 2
    return float(np.clip(_SHARE_OF_ERROR * error, *_TOLERANCES))


def _largest_unseen(
    matrix: KernelMatrix,
    approximation: Approximation,
    solution: Solution,
    sample: ImportanceSample,
    axes: Array,
    mean: Array,
) -> float:
    """The largest variance, outside these axes, that rows too rare for the pilot carry."""
    unit = solution.projection.times(abs(solution.eigenvalues) ** -0.5)
    small = matrix.on_rows(sample.rows)
    errors = unit.error_map("").collect(small.rows, small.runner)[:, -1]
    worst, _ = sample.subsample(errors, _CHECKED_ROWS, matrix.sample.seed_for("unseen axes"))
    outside = approximation.at(worst.rows) - mean
    outside -= outside @ axes @ axes.T
    return float(np.linalg.eigvalsh(worst.weighted(outside @ outside.T))[-1]) / _OVERSTATED


def subspace_iteration(
    problem: Problem, approximation: Approximation, width: int, sampling: Reduction
) -> Steps[tuple[Solution, float, tuple[ImportanceSample, float]] | None]:
    """`width` eigenpairs, the relative error of the wanted ones, and the result of `sampling`.

    None where the pilot proves a poor guide, so that the covariance route is safer.
    """
    count, rank, matrix = problem.n_components, len(approximation.signs), problem.matrix
    head = approximation.leading(guessed_rank(problem, rank, is_nested=True))
    pilot = problem.on_sample(pilot_size(problem, rank, head.features.rank))
    (sampled,) = pilot.matrix.reduce(head.scatter(pilot.matrix, is_rough=True))
    values, vectors = descending_eigh(sampled.scatter)
    per_row, last = values.sum() / sampled.n_rows, values[:count][-1]
    if len(values) < 2 * width or last <= _LEAST_CARRIERS * per_row:
        return None

    def axes_of(block: Array, mean: Array) -> Axes:
        return Axes(block, approximation.to_features(block), mean @ block[: len(mean)])

    vectors, mean = np.pad(vectors[:, :width], [(0, rank - len(values)), (0, 0)]), sampled.mean
    if len(values) < rank:  # the pilot also gives the axes' parts along the other features
        images, mean = _product(pilot.matrix, approximation, axes_of(vectors, mean))
        vectors = corrected_guess(sampled.scatter, vectors, images, vectors).vectors
    guess = sampled.scatter * (problem.n_samples / sampled.n_rows)
    lacking = values[len(values) // 2] / last * (len(values) < rank)
    tolerance, basis, images = _tolerance(pilot, approximation, sampled), *[vectors[:, :0]] * 2
    for n_done in range(_MOST_PASSES):
        axes = yield axes_of(orthonormal(vectors, basis), mean)
        image, mean, *drawn = _product(matrix, approximation, axes, *[sampling] * (not n_done))
        basis, images = np.hstack([basis, axes.block]), np.hstack([images, image])
        if not n_done:
            # How far off the guess has proved on these axes, it is taken to be on the others.
            seen, known = drawn[0], axes.block[: len(guess)]
            ratios = np.linalg.eigvalsh(known.T @ guess @ known) / np.linalg.eigvalsh(
                basis.T @ image
            )
            guess_error = np.sqrt(np.mean((ratios - 1) ** 2)) + lacking
        ritz = corrected_guess(guess, basis, images, vectors)
        guessed = abs(1 - descending_eigh(basis.T @ images, width)[0] / ritz.values)
        vectors, error = ritz.vectors, float(guess_error * guessed[:count].max())
        if error <= tolerance:
            solution = approximation.solution(ritz.values, vectors * abs(ritz.values) ** 0.5, mean)
            unseen = _largest_unseen(matrix, approximation, solution, seen[0], vectors, mean)
            return (solution, error, seen) if unseen < ritz.values[count - 1] else None
    return None
