"""Where block Lanczos starts, and whether that start can have missed a component."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends.base import Backend
from ..data.arrays import Array, Matrix
from ..operators.importance import ImportanceSample, poisson_subsample, weighted_gram
from ..operators.projection import Projection
from ..parallel.threads import threads_for
from .base import normalised, pinned
from .krylov import davidson
from .nystrom import Nystrom
from .problem import Problem


def _largest_left_out(
    problem: Problem, fit: Projection, everyone: ImportanceSample, scored: Array, count: int
) -> float:
    """The largest eigenvalue that a fit leaves, from `count` rows drawn by reconstruction error."""
    chosen, weights = poisson_subsample(everyone, scored[:, -1] + 1e-300, count, problem.seed)
    rows, scores = everyone.rows[chosen], scored[chosen, :-1]
    means = fit.features.times(rows, fit.mean_weights[:, None], Backend()) - fit.mean_norm / 2
    left = fit.kernel.in_float64().matrix(rows, rows) - means - means.T - scores @ scores.T
    return float(
        abs(np.linalg.eigvalsh(weighted_gram(left, weights, everyone.own[chosen]))).max(initial=0)
    )


class Start(NamedTuple):
    block: Array
    trusted: bool  # whether it is sure enough not to have missed a component outright
    precondition: Callable[[Array, Array], Array] | None = None


def warm_start(problem: Problem, points: Matrix, width: int, n_inner: int) -> Start:
    """A Nyström fit: its first vectors start the iteration, and the next precondition it."""
    size, runner, rows = problem.n_samples, problem.matrix.runner, problem.rows
    noise = problem.rng("block lanczos").standard_normal((size, width)) / np.sqrt(size)
    rows, everyone = rows.held_as(points, runner), problem.matrix.everyone(points)
    count = width + n_inner
    rough = replace(
        problem, matrix=replace(problem.matrix.uncounted(), rows=rows), n_components=count
    )
    n_landmarks = Nystrom.most_landmarks(rough, max(2 * count, min(int(4 * size**0.5), 1000)))
    if not count < n_landmarks < size:
        return Start(noise, trusted=width == size)
    solver = Nystrom(n_landmarks, method="covariance")
    with threads_for(n_landmarks):
        landmarks = solver.approximate(rough).pinned(runner.passes)
        fit = normalised(solver.components(rough, landmarks)[0], size, count)
    fit = pinned(fit, runner.passes)
    values, projection = fit.eigenvalues, fit.projection
    scoring = projection.error_map("starting vectors")
    (scored,) = runner.passes.uncounted().run(
        scoring.label, projection.weights, lambda: [scoring.collect(rows, runner)]
    )
    # Small residuals say nothing about an isolated cluster that no landmark fell in. Its rows have
    # large reconstruction errors, so a draw by those holds some. Where in doubt, noise must search.
    last = values[problem.n_components - 1]
    n_parts = everyone.own @ scored[:, -1] / last if last > 0 else np.inf
    trusted = landmarks.is_nested and 12 * n_parts < min(size / 4, 1000)
    if trusted:
        with threads_for(count_drawn := int(12 * n_parts) + 100):
            left_out = _largest_left_out(problem, projection, everyone, scored, count_drawn)
        is_apart = n_landmarks > 15 * n_parts or values[width - 1] + left_out < last
        trusted = bool(left_out < last / 2 and is_apart)
    vectors = scored[:, :-1]
    vectors /= np.sqrt(np.where(values > 0, values, 1))
    vectors *= np.sqrt(everyone.own)[:, None]
    noise *= np.where(values[:width] > 0, 0 if trusted else 0.1, 1)
    noise += vectors[:, :width]
    if not (trusted and n_inner):
        return Start(noise, trusted)
    return Start(noise, trusted, davidson(values[width:], vectors[:, width:]))
