"""Where block Lanczos starts, and whether that start can have missed a component."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Array
from ...operators.gram import CentredGram
from ...operators.importance import ImportanceSample
from ...parallel import costs
from ...parallel.passes import Passes
from ...parallel.threads import threads_for
from ..base import normalised
from ..krylov import davidson
from ..low_rank.approximation import ROUGH, Approximation
from ..low_rank.nystrom import Nystrom
from ..low_rank.residual import Residual, diagonal_at
from ..problem import Problem

_LANDMARKS_PER_ROOT = 4  # times √N, which costs a small part of one pass,
_MOST_LANDMARKS = 1000  # beside those that many components or wide rows need
_LANDMARKS_PER_VECTOR = 2.5  # with fewer, the last vectors are too rough to help
_ROWS_PER_PART = 12  # drawn for each component's worth of variance that the start leaves out,
_CHECKED_ROWS = 100, 6000  # within these
_CHECKED_SHARE = 1 / 4  # of all rows, beyond which the check costs as much as it saves
_CHECK_COPIES = 4  # of their kernel matrix
_FELT = 0.2  # of ‖E‖, that the residual of a leading vector usually is
_NOISE = 0.1  # in a start that is not trusted


def _residual_norm(
    problem: Problem,
    landmarks: Approximation,
    everyone: ImportanceSample,
    errors: Array,
    last: float,
) -> float:
    """‖K - K̂‖, or infinity if a sample is too dear that would show a part as large as `last`.

    A cluster that no landmark fell in has large reconstruction `errors`, and a large E(x, x).
    """
    fewest, most = _CHECKED_ROWS
    size = problem.n_samples
    if not (landmarks.is_triangular and last > 0):
        return np.inf
    n_drawn = fewest + _ROWS_PER_PART * min(everyone.multiplicities @ errors / last, size)
    drawn, _ = everyone.subsample(errors, int(n_drawn), problem.seed)
    diagonal = diagonal_at(problem, landmarks, drawn.rows)
    count = fewest + _ROWS_PER_PART * (drawn.weights @ abs(diagonal)) / last
    if (
        count > min(most, fewest + _CHECKED_SHARE * size)
        or problem.spare_memory(costs.square_bytes(count, _CHECK_COPIES)) < 0
    ):
        return np.inf
    with threads_for(int(count)):
        residual = Residual.among(problem, landmarks, drawn, diagonal, int(count))
        return float(residual.eigenvalues(np.empty((len(diagonal), 0)))[0])


@dataclass
class Start:
    block: Array
    is_trusted: bool  # whether it is sure enough not to have missed a component outright
    residual: float = np.inf  # a guess at the largest, relative to its eigenvalue
    precondition: Callable[[Array, Array], Array] | None = None


def warm_start(problem: Problem, gram: CentredGram, width: int, n_inner: int) -> Start:
    """A Nyström fit: its first vectors start the iteration, and the next precondition it."""
    size = problem.n_samples
    count = width + n_inner
    points = gram.features.points
    noise = problem.rng("block lanczos").standard_normal((size, width)) / np.sqrt(size)
    runner = problem.matrix.runner.counting_in(Passes())  # these are no passes over the kernel
    runner.fit_values = max(runner.fit_values, gram.n_values)
    matrix = replace(problem.matrix, rows=problem.rows.held_as(points, runner), runner=runner)
    rough = replace(problem, matrix=matrix, n_components=count)
    everyone = matrix.census(points)
    by_size = min(_LANDMARKS_PER_ROOT * size**0.5, _MOST_LANDMARKS)
    wanted = int(max(_LANDMARKS_PER_VECTOR * count, by_size)) + problem.is_wide * problem.n_features
    if not count < (n_landmarks := Nystrom.most_landmarks(rough, wanted)) < size:
        return Start(noise, is_trusted=width == size)
    with threads_for(n_landmarks):
        landmarks = Nystrom(n_landmarks).approximate(rough)
        (moments,) = matrix.reduce(landmarks.scatter(matrix, ROUGH))
        fit = normalised(landmarks.eigenpairs(moments, count), size, count)
    values = fit.eigenvalues
    projection = fit.projection
    scored = projection.error_map("starting vectors").collect(matrix.rows, runner)

    # Small residuals say nothing of a component that the start is orthogonal to. No eigenvalue
    # exceeds the fit's by more than ‖E‖ (Weyl), so the start takes all that could be wanted.
    last = values[problem.n_components - 1]
    reach = _residual_norm(problem, landmarks, everyone, scored[:, -1], last)
    n_rivals = int((values + reach >= last).sum())
    is_trusted = bool(reach < last / 2 and n_rivals < min(count, 2 * width))

    vectors = scored[:, :-1]
    vectors /= np.sqrt(np.where(values > 0, values, 1))
    vectors *= np.sqrt(everyone.multiplicities)[:, None]
    noise *= np.where(values[:width] > 0, 0 if is_trusted else _NOISE, 1)
    noise += vectors[:, :width]
    if not is_trusted:
        return Start(noise, False)
    block = np.hstack([noise, vectors[:, width:n_rivals]])
    residual = _FELT * reach / last
    return Start(
        block, True, residual, davidson(values[width:], vectors[:, width:]) if n_inner else None
    )
