"""The leading eigenpairs of a scatter matrix S that is too dear to form: N m k, not N m².

A sample gives a guess G at S. Each pass replaces G's rows and columns along the leading axes by
true ones, so that the sampling error which is left is of second order.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...accuracy.tolerances import Errors
from ...data.arrays import Array, descending_eigh, epsilon
from ...data.moments import Moments
from ...operators.covariance import scatter_product
from ...operators.matrix import KernelMatrix
from ...operators.reduction import Reduction
from ..driver import Steps
from ..krylov import SPARE_COMPONENTS, Ritz, block_krylov, block_size, orthonormal
from ..planning.schedule import LowRankSchedule
from ..problem import Problem
from .approximation import GUESS_TOLERANCE, Approximation
from .correction.sampling import TwoPhaseSample

# After so many passes, the covariance method would have been cheaper.
_MOST_PASSES = 5
# The last component can be guessed only if it has the variance of so many sampled rows.
_LEAST_CARRIERS = 8
# Block Krylov on the m x m guess converges well within so many steps.
_INNER_STEPS = 8
# A missed axis is sought among so many of the rows that the fit represents worst. So few rows
# overstate those that they stand for, by a factor. The larger check spares a false alarm a pass.
_OVERSTATEMENT_BY_ROWS = {100: 1.5, 600: 1.2}
# The iteration may take this share of the tolerance. A pass costs less than a sample to make it up.
_SHARE_OF_TOL = 0.1
# Without a tolerance it may take this share of the approximation's own error, within limits.
_SHARE_OF_ERROR = 1 / 15
_LEAST_TOLERANCE = 1e-12
_MOST_TOLERANCE = 3e-4
# The leading eigenvalues lose about this share of what the trace loses, relatively.
_SHARE_OF_TRACE_ERROR = 1 / 10


class Eigenpairs(NamedTuple):
    """What the passes over an approximation give.

    Attributes
    ----------
    sample : TwoPhaseSample
        It holds the eigenpairs, and the rows that were drawn during the first pass.
    moments : Moments
        The mean and the scatter matrix of f. After iteration, that is the corrected guess.
    trace : float
        The trace of the uncentred Gram matrix.
    error : float
        The relative error that iteration has left in the wanted eigenvalues.
    kept : ndarray or None
        f(x) for every row, if the pass has kept it.
    """

    sample: TwoPhaseSample
    moments: Moments
    trace: float
    error: float
    kept: Array | None = None


class _Axes(NamedTuple):
    """The inputs of one pass."""

    block: Array  # These are orthonormal vectors in the coordinates of f.
    weights: Array  # These are the same vectors, for features that have not been normalized.
    centre: Array  # The rows' mean scores on them are about these.


class _Guess(NamedTuple):
    scatter: Array
    vectors: Array  # These are its leading eigenvectors.
    mean: Array
    lacking: float  # The features that it leaves out cause this relative error.
    tolerance: float  # The iteration stops at this relative error.


def subspace_iteration(
    problem: Problem, approximation: Approximation, sizes: LowRankSchedule, sampling: Reduction
) -> Steps[Eigenpairs | None]:
    """The wanted eigenpairs and some more. `sampling` rides on the first pass.

    It is None where the guess proves a poor guide, so that the covariance method is safer.
    """
    guess = _guess(problem, approximation, sizes)
    if guess is None:
        return None
    count = problem.n_components
    matrix = problem.matrix
    vectors = guess.vectors
    axes = yield _axes(approximation, orthonormal(vectors, vectors[:, :0]), guess.mean)
    images, mean, (drawn, trace) = _product(matrix, approximation, axes, sampling)
    basis = axes.block
    guess_error = _guess_error(problem, guess, basis, images) + guess.lacking
    for n_passes in range(1, 1 + _MOST_PASSES):
        scatter = corrected_guess(guess.scatter, basis, images)
        ritz = _leading_pairs(scatter, vectors)
        vectors = ritz.vectors
        # Only the part of each eigenvalue that lies outside the basis is still guessed.
        seen, _ = descending_eigh(basis.T @ images, count)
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
    if _misses_an_axis(approximation, sample, vectors, mean, ritz.values[count - 1]):
        return None
    return Eigenpairs(sample, Moments(problem.n_samples, mean, scatter), trace, float(error))


def corrected_guess(guess: Array, basis: Array, images: Array) -> Array:
    """G + D Bᵀ + B Dᵀ, which equals S on the basis B, given S B."""
    gap = images - guess @ basis
    gap -= basis @ (basis.T @ gap) / 2
    return guess + np.hstack([gap, basis]) @ np.hstack([basis, gap]).T


def _leading_pairs(matrix: Array, start: Array) -> Ritz:
    steps = block_krylov(matrix.dot, start, _INNER_STEPS * start.shape[1])
    *_, last = islice(steps, _INNER_STEPS)
    return last


def _axes(approximation: Approximation, block: Array, mean: Array) -> _Axes:
    return _Axes(block, approximation.to_features(block), mean @ block)


def _product(
    matrix: KernelMatrix, approximation: Approximation, axes: _Axes, *riders: Reduction
) -> list[Any]:
    """S @ block, the mean of f, and the results of whatever rides on that pass."""
    reduction = scatter_product(matrix, approximation.features, axes.weights, axes.centre)
    (images, mean), *others = matrix.reduce(reduction, *riders)
    return [approximation.from_features(images), approximation.from_features(mean), *others]


def _guess(problem: Problem, approximation: Approximation, sizes: LowRankSchedule) -> _Guess | None:
    """G = (N / n) S of n sampled rows. It is None if too few of them carry the last component."""
    small = problem.on_sample(sizes.guess_rows)
    head = approximation.leading(sizes.guess_rank)
    n_guessed = len(head.signs)
    width = block_size(problem.n_components + SPARE_COMPONENTS // 2 + 1)
    if n_guessed < 2 * width:
        return None
    (sampled,) = small.matrix.reduce(head.scatter(small.matrix, GUESS_TOLERANCE))
    ritz = _leading_pairs(sampled.scatter, small.rng("guess").standard_normal((n_guessed, width)))
    last = ritz.values[problem.n_components - 1]
    if last <= _LEAST_CARRIERS * np.trace(sampled.scatter) / sampled.n_rows:
        return None

    n_left_out = len(approximation.signs) - n_guessed
    scatter = np.pad(sampled.scatter, (0, n_left_out))
    vectors = np.pad(ritz.vectors, [(0, n_left_out), (0, 0)])
    mean = np.pad(sampled.mean, (0, n_left_out))
    lacking = 0.0
    if n_left_out:
        # The other features have little variance, so the sample's product along the axes will do.
        images, mean = _product(small.matrix, approximation, _axes(approximation, vectors, mean))
        scatter = corrected_guess(scatter, vectors, images)
        vectors = _leading_pairs(scatter, vectors).vectors
        lacking = float(np.median(np.linalg.eigvalsh(sampled.scatter)) / last)
    scatter *= problem.n_samples / sampled.n_rows
    return _Guess(scatter, vectors, mean, lacking, _tolerance(small, approximation, sampled))


def _tolerance(small: Problem, approximation: Approximation, sampled: Moments) -> float:
    if small.tolerances.has_limit:
        return _SHARE_OF_TOL / small.tolerances.excess(Errors(1, 1, 1))
    rank = len(approximation.signs)
    if approximation.features.is_projection:
        captured = np.trace(sampled.scatter) / sampled.n_rows
        total = small.kernel.diagonal(small.rows.whole).mean() - sampled.mean @ sampled.mean
        # That is the error of the guessed features alone, and it falls as their number squared.
        error = _SHARE_OF_TRACE_ERROR * (total / captured - 1) * (len(sampled.mean) / rank) ** 2
    else:
        error = rank**-0.5  # Random features converge at this rate.
    return float(np.clip(_SHARE_OF_ERROR * error, _LEAST_TOLERANCE, _MOST_TOLERANCE))


def _guess_error(problem: Problem, guess: _Guess, block: Array, image: Array) -> float:
    """How far off G has proved on these axes, which it is taken to be on the others too."""
    true = np.linalg.eigvalsh(block.T @ image)
    guessed = np.linalg.eigvalsh(block.T @ guess.scatter @ block)
    is_signal = true > len(block) * epsilon(problem.kernel.dtype) * true[-1]
    return float(np.sqrt(np.mean((guessed[is_signal] / true[is_signal] - 1) ** 2)))


def _misses_an_axis(
    approximation: Approximation, sample: TwoPhaseSample, axes: Array, mean: Array, least: float
) -> bool:
    """Whether rows too rare for the guess carry a variance of `least` outside these axes."""
    backend = sample.problem.matrix.host_backend(approximation.features.rank)
    for count, overstatement in _OVERSTATEMENT_BY_ROWS.items():
        worst = sample.worst(count)
        outside = approximation.at(worst.rows, backend) - mean
        outside -= outside @ axes @ axes.T
        weights = worst.multiplicities + (worst.weights - worst.multiplicities) / overstatement
        if worst._replace(weights=weights).norm(outside @ outside.T) < least:
            return False
    return True
