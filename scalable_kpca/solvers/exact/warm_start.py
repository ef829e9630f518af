"""Where block Lanczos starts, and whether that start can have missed a component."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import FLOAT64, Array
from ...parallel.passes import Passes
from ...parallel.threads import threads_for
from ..krylov import davidson
from ..low_rank.approximation import GUESS_TOLERANCE, Approximation
from ..low_rank.correction.products import diagonal_at
from ..low_rank.correction.residual import Residual
from ..low_rank.first_landmarks import chosen_landmarks, rule_named
from ..low_rank.fit import LowRankFit
from ..planning.schedule import StartSchedule
from ..problem import Problem
from ..solution import normalised

# The check draws so many rows for each component's worth of variance that the start leaves out.
_ROWS_PER_COMPONENT = 12
_LEAST_CHECKED_ROWS = 100
# The residual of a leading vector is usually this share of ‖K - K̂‖.
_USUAL_RESIDUAL = 0.2
# A start that may have missed a component gets so much noise, which holds a little of every one.
_NOISE = 0.1


@dataclass(frozen=True)
class Start:
    """The first block of an iteration, and what the Nyström fit behind it has shown.

    Attributes
    ----------
    block : ndarray
    is_complete : bool
        Whether it is sure to hold a good part of every wanted component.
    values, mean_norm
        The fit's eigenvalues and the squared norm of its mean, if there was a fit.
    residual : float
        A guess at the largest residual, relative to its eigenvalue.
    precondition : callable or None
    """

    block: Array
    is_complete: bool
    values: Array | None = None
    mean_norm: float = 0
    residual: float = np.inf
    precondition: Callable[[Array, Array], Array] | None = None


def warm_start(
    problem: Problem, width: int, sizes: StartSchedule, earlier: LowRankFit | None = None
) -> Start:
    """A start for rows in memory, from a Nyström fit that has missed its tolerance or a new one."""
    problem = _uncounted(problem)
    matrix = problem.matrix
    count = width + sizes.preconditioner_vectors
    if earlier is not None:
        landmarks = earlier.approximation
        moments = earlier.moments
    elif sizes.start_landmarks:
        with threads_for(sizes.start_landmarks):
            rule = rule_named(sizes.landmark_rule)
            landmarks = chosen_landmarks(problem, rule, sizes.start_landmarks)
            (moments,) = matrix.reduce(landmarks.scatter(matrix, GUESS_TOLERANCE))
    else:
        return Start(_noise(problem, width), is_complete=width == problem.n_samples)
    with threads_for(landmarks.features.rank):
        fit = normalised(landmarks.eigenpairs(moments, count), problem.n_samples, count)

    values = fit.eigenvalues
    scored = fit.projection.error_map("starting vectors").collect(matrix.rows, matrix.runner)
    vectors = scored[:, :-1]
    vectors /= np.sqrt(np.where(values > 0, values, 1))
    if earlier is not None:
        # The true kernel has already rotated the leading ones nearer to the answer.
        ritz = earlier.ritz.unit_projection().times(1, slice(count)).row_map(FLOAT64)
        vectors[:, : ritz.width] = ritz.collect(matrix.rows, matrix.runner)
    vectors *= np.sqrt(matrix.rows.relative_weights(matrix.runner))[:, None]
    reach = _residual_norm(problem, landmarks, scored[:, -1], values, sizes.checked_rows)
    return _start(problem, width, values, vectors, fit.projection.mean_norm, reach)


def _uncounted(problem: Problem) -> Problem:
    """The work of a start is no pass over the Gram matrix, and is too short to save."""
    runner = problem.matrix.runner.counting_in(Passes())
    return replace(problem, matrix=replace(problem.matrix, runner=runner))


def _noise(problem: Problem, width: int) -> Array:
    size = problem.n_samples
    return problem.rng("block lanczos").standard_normal((size, width)) / np.sqrt(size)


def _start(
    problem: Problem, width: int, values: Array, vectors: Array, mean_norm: float, reach: float
) -> Start:
    """The first vectors start the iteration, and the next ones precondition it.

    Small residuals say nothing of a component that the start is orthogonal to. But no eigenvalue
    exceeds the fit's by more than `reach` (Weyl), so the start takes all that could be wanted.
    """
    last = values[problem.n_components - 1]
    n_rivals = int((values + reach >= last).sum())
    is_complete = bool(reach < last / 2 and n_rivals < min(len(values), 2 * width))

    # Noise also stands in for the vectors that the fit lacks.
    block = _noise(problem, width)
    block *= np.where(values[:width] > 0, 0 if is_complete else _NOISE, 1)
    block += vectors[:, :width]
    if not is_complete:
        return Start(block, False, values, mean_norm)
    block = np.hstack([block, vectors[:, width:n_rivals]])
    precondition = davidson(values[width:], vectors[:, width:]) if len(values) > width else None
    return Start(block, True, values, mean_norm, _USUAL_RESIDUAL * reach / last, precondition)


def _residual_norm(
    problem: Problem, landmarks: Approximation, errors: Array, values: Array, most_rows: int
) -> float:
    """‖K - K̂‖, or infinity if too many rows are needed to show a part that would matter.

    A cluster that no landmark fell in has large reconstruction `errors`, and a large E(x, x).
    """
    last = values[problem.n_components - 1]
    if not landmarks.is_triangular or last <= 0:
        return np.inf

    def rows_to_show(variance: Array) -> int:
        return int(_LEAST_CHECKED_ROWS + _ROWS_PER_COMPONENT * min(variance / last, len(errors)))

    census = problem.matrix.census(problem.rows.whole)
    drawn, _ = census.subsample(errors, rows_to_show(census.weights @ errors), problem.seed)
    diagonal = diagonal_at(problem, landmarks, drawn.rows)
    count = rows_to_show(drawn.weights @ abs(diagonal))
    if count > most_rows:
        return np.inf
    with threads_for(count):
        residual = Residual.among(problem, landmarks, drawn, diagonal, count)
        return float(residual.eigenvalues(np.empty((len(diagonal), 0)))[0])
