"""The leading eigenpairs of a scatter matrix S that is too dear to form: N m k, not N m².

A pilot sample gives a guess G at S. Each pass replaces G's rows and columns along the leading
axes by true ones, so that the sampling error which is left is of second order.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import Array, descending_eigh, epsilon
from ...data.moments import Moments
from ...operators.covariance import scatter_product
from ...operators.matrix import KernelMatrix
from ...operators.reduction import Reduction
from ...parallel import costs
from ..driver import Steps
from ..krylov import Ritz, block_krylov, block_size, orthonormal
from ..problem import Problem
from .approximation import ROUGH, Approximation
from .sampling import TwoPhaseSample

_MOST_PASSES = 5  # by then the covariance route would have been cheaper
_GUESSED_FEATURES = 384  # of nested ones, the first few hundred hold nearly all the scatter
_GUESSED_BLOCKS = 8  # and many components need so many features each
_PILOT_ROWS = 8000  # which give the axes to a few per cent
_PILOT_SHARE = 1 / 25  # of a pass's work, that a larger pilot may take
_MOST_PILOT_ROWS = 1 / 5  # of all rows, beyond the first
_LEAST_CARRIERS = 8  # pilot rows that the last component must lie on, to be guessed at all
_INNER_STEPS = 8  # of block Krylov on the small matrix, which converges well before
# Rows that the fit represents worst, among which a missed axis is sought, and the factor by which
# so few overstate the rows that they stand for. The second look spares a false alarm a pass.
_CHECKS = (100, 1.5), (600, 1.2)
_SHARE_OF_TOL = 0.1  # that iteration may take: a pass costs less than a sample to make up for it
_SHARE_OF_ERROR = 1 / 15  # of the approximation's own error, where there is no tol,
_TOLERANCES = 1e-12, 3e-4  # within these
_SHARE_OF_TRACE = 1 / 10  # of the share that the trace loses, that leading eigenvalues lose
_PASSES = 1.3, 1 / 50  # that are usual, and more for each component: late ones lie closer together


def guessed_rank(problem: Problem, rank: int, is_triangular: bool) -> int:
    wanted = max(_GUESSED_FEATURES, _GUESSED_BLOCKS * block_size(problem.n_components))
    return min(rank, wanted) if is_triangular and not problem.is_wide else rank


def pilot_size(problem: Problem, rank: int, n_guessed: int) -> int:
    affordable = _PILOT_SHARE * problem.n_samples * rank / max(n_guessed, 1)
    wanted = np.clip(affordable, _PILOT_ROWS, _PILOT_ROWS + _MOST_PILOT_ROWS * problem.n_samples)
    return problem.matrix.sample.capped(int(wanted), least=2 * n_guessed)


def subspace_ns(problem: Problem, rank: int, is_triangular: bool) -> float:
    guessed = guessed_rank(problem, rank, is_triangular)
    width = block_size(problem.n_components)
    n_passes = _PASSES[0] + _PASSES[1] * problem.n_components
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
    rank = len(approximation.signs)
    n_guessed = len(sampled.mean)
    error = rank**-0.5  # of random features
    if approximation.features.is_projection:
        captured = np.trace(sampled.scatter) / sampled.n_rows
        missed = pilot.kernel.diagonal(pilot.rows.whole).mean() - sampled.mean @ sampled.mean
        error = _SHARE_OF_TRACE * (missed / captured - 1) * (n_guessed / rank) ** 2  # as m⁻²
    return float(np.clip(_SHARE_OF_ERROR * error, *_TOLERANCES))


def _misses_an_axis(
    approximation: Approximation, sample: TwoPhaseSample, axes: Array, mean: Array, least: float
) -> bool:
    """Whether rows too rare for the pilot carry a variance of `least` outside these axes."""
    backend = sample.problem.host_backend(approximation.features.rank)
    for count, overstated in _CHECKS:
        worst = sample.worst(count)
        outside = approximation.at(worst.rows, backend) - mean
        outside -= outside @ axes @ axes.T
        weights = worst.multiplicities + (worst.weights - worst.multiplicities) / overstated
        if worst._replace(weights=weights).norm(outside @ outside.T) < least:
            return False
    return True


class Guess(NamedTuple):
    scatter: Array  # G, which may be only the first corner of S
    vectors: Array  # its leading axes, along all the features
    mean: Array
    lacking: float  # the relative error from the features that it leaves out
    tolerance: float  # for the iteration


def _axes(approximation: Approximation, block: Array, mean: Array) -> Axes:
    return Axes(block, approximation.to_features(block), mean @ block[: len(mean)])


def _guess(problem: Problem, approximation: Approximation, width: int) -> Guess | None:
    """G = (N / n) S of n pilot rows. None if too few of them carry the last component."""
    rank = len(approximation.signs)
    head = approximation.leading(guessed_rank(problem, rank, is_triangular=True))
    pilot = problem.on_sample(pilot_size(problem, rank, head.features.rank))
    (sampled,) = pilot.matrix.reduce(head.scatter(pilot.matrix, ROUGH))
    values, vectors = descending_eigh(sampled.scatter)
    per_row = values.sum() / sampled.n_rows
    last = values[: problem.n_components][-1]
    if len(values) < 2 * width or last <= _LEAST_CARRIERS * per_row:
        return None
    vectors = np.pad(vectors[:, :width], [(0, rank - len(values)), (0, 0)])
    mean = sampled.mean
    lacking = 0.0
    if len(values) < rank:  # the pilot also gives the axes' parts along the other features
        images, mean = _product(pilot.matrix, approximation, _axes(approximation, vectors, mean))
        vectors = corrected_guess(sampled.scatter, vectors, images, vectors).vectors
        lacking = values[len(values) // 2] / last
    scatter = sampled.scatter * (problem.n_samples / sampled.n_rows)
    return Guess(scatter, vectors, mean, lacking, _tolerance(pilot, approximation, sampled))


def _guess_error(problem: Problem, guess: Guess, block: Array, image: Array) -> float:
    """How far off G has proved on these axes, which it is taken to be on the others too."""
    known = block[: len(guess.scatter)]
    true = np.linalg.eigvalsh(block.T @ image)
    guessed = np.linalg.eigvalsh(known.T @ guess.scatter @ known)
    is_signal = true > len(block) * epsilon(problem.kernel.dtype) * true[-1]
    return float(np.sqrt(np.mean((guessed[is_signal] / true[is_signal] - 1) ** 2))) + guess.lacking


def subspace_iteration(
    problem: Problem, approximation: Approximation, width: int, sampling: Reduction
) -> Steps[tuple[TwoPhaseSample, float, float] | None]:
    """The sample with `width` eigenpairs, the trace, and the relative error of the wanted ones.

    None where the pilot proves a poor guide, so that the covariance route is safer.
    """
    if (guess := _guess(problem, approximation, width)) is None:
        return None
    count = problem.n_components
    matrix = problem.matrix
    vectors = guess.vectors
    axes = yield _axes(approximation, orthonormal(vectors, vectors[:, :0]), guess.mean)
    images, mean, (drawn, trace) = _product(matrix, approximation, axes, sampling)
    basis = axes.block
    guess_error = _guess_error(problem, guess, axes.block, images)
    for n_passes in range(1, 1 + _MOST_PASSES):
        ritz = corrected_guess(guess.scatter, basis, images, vectors)
        seen = descending_eigh(basis.T @ images, count)[0]
        vectors = ritz.vectors
        error = guess_error * abs(1 - seen / ritz.values[:count]).max()
        if error <= guess.tolerance:
            break
        if n_passes == _MOST_PASSES:
            return None
        axes = yield _axes(approximation, orthonormal(vectors, basis), mean)
        image, mean = _product(matrix, approximation, axes)
        basis = np.hstack([basis, axes.block])
        images = np.hstack([images, image])
    solution = approximation.solution(ritz.values, vectors * abs(ritz.values) ** 0.5, mean)
    sample = TwoPhaseSample(problem, drawn, solution)
    is_misled = _misses_an_axis(approximation, sample, vectors, mean, ritz.values[count - 1])
    return None if is_misled else (sample, trace, float(error))
