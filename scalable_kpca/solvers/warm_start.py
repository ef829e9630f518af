"""Where block Lanczos starts, and whether that start can have missed a component."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends.base import Backend
from ..data.arrays import Array
from ..operators.gram import CentredGram
from ..operators.importance import ImportanceSample
from ..operators.projection import Projection
from ..parallel.passes import Passes
from ..parallel.threads import threads_for
from .base import normalised
from .krylov import davidson
from .nystrom import Nystrom
from .problem import Problem

_LANDMARKS_PER_ROOT = 4  # times √N, which costs a small part of one pass,
_MOST_LANDMARKS = 1000
_ROWS_PER_PART = 12  # drawn for each component's worth of variance that the start leaves out,
_CHECKED_ROWS = 100, 1000  # within these
_LANDMARKS_PER_PART = 15  # with so many, no such part can have been left without one
_NOISE = 0.1  # in a start that is not trusted


def _largest_left_out(
    problem: Problem, fit: Projection, everyone: ImportanceSample, scored: Array, count: int
) -> float:
    """The largest eigenvalue that a fit leaves, from `count` rows drawn by reconstruction error."""
    worst, places = everyone.subsample(scored[:, -1], count, problem.seed)
    rows, scores = worst.rows, scored[places, :-1]
    means = fit.features.times(rows, fit.mean_weights[:, None], Backend()) - fit.mean_norm / 2
    left = fit.kernel.in_float64().matrix(rows, rows) - means - means.T - scores @ scores.T
    return worst.norm(left)


def unchanged(residuals: Array, values: Array) -> Array:
    return residuals


class Start(NamedTuple):
    block: Array
    is_trusted: bool  # whether it is sure enough not to have missed a component outright
    precondition: Callable[[Array, Array], Array] = unchanged


def warm_start(problem: Problem, gram: CentredGram, width: int, n_inner: int) -> Start:
    """A Nyström fit: its first vectors start the iteration, and the next precondition it."""
    size, count, points = problem.n_samples, width + n_inner, gram.features.points
    noise = problem.rng("block lanczos").standard_normal((size, width)) / np.sqrt(size)
    runner = problem.matrix.runner.counting_in(Passes())  # these are no passes over the kernel
    matrix = replace(problem.matrix, rows=problem.rows.held_as(points, runner), runner=runner)
    rough, everyone = replace(problem, matrix=matrix, n_components=count), matrix.everyone(points)
    wanted = max(2 * count, min(int(_LANDMARKS_PER_ROOT * size**0.5), _MOST_LANDMARKS))
    if not count < (n_landmarks := Nystrom.most_landmarks(rough, wanted)) < size:
        return Start(noise, is_trusted=width == size)
    with threads_for(n_landmarks):
        landmarks = Nystrom(n_landmarks).approximate(rough)
        (moments,) = matrix.reduce(landmarks.scatter(matrix, is_rough=True))
        fit = normalised(landmarks.eigenpairs(moments, count), size, count)
    values, projection = fit.eigenvalues, fit.projection
    scored = projection.error_map("starting vectors").collect(matrix.rows, runner)

    # Small residuals say nothing about an isolated cluster that no landmark fell in. Its rows have
    # large reconstruction errors, so a draw by those holds some. Where in doubt, noise must search.
    last, (fewest, most) = values[problem.n_components - 1], _CHECKED_ROWS
    n_parts = everyone.own @ scored[:, -1] / last if last > 0 else np.inf
    is_trusted = landmarks.is_nested and _ROWS_PER_PART * n_parts < min(size / 4, most)
    if is_trusted:
        with threads_for(n_drawn := int(_ROWS_PER_PART * n_parts) + fewest):
            left_out = _largest_left_out(problem, projection, everyone, scored, n_drawn)
        is_apart = (
            n_landmarks > _LANDMARKS_PER_PART * n_parts or values[width - 1] + left_out < last
        )
        is_trusted = bool(left_out < last / 2 and is_apart)

    vectors = scored[:, :-1]
    vectors /= np.sqrt(np.where(values > 0, values, 1))
    vectors *= np.sqrt(everyone.own)[:, None]
    noise *= np.where(values[:width] > 0, 0 if is_trusted else _NOISE, 1)
    noise += vectors[:, :width]
    if not (is_trusted and n_inner):
        return Start(noise, is_trusted)
    return Start(noise, is_trusted, davidson(values[width:], vectors[:, width:]))
