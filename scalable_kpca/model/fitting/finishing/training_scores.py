"""The training scores, which fix the signs: as in scikit-learn, the largest score is positive."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ....backends.base import Backend
from ....data.arrays import FLOAT32, FLOAT64, Array, DType, Matrix
from ....data.moments import Moments
from ....operators.matrix import KernelMatrix
from ....operators.projection import AffineMap, Projection
from ....parallel import costs
from ....parallel.spans import spans
from ....solvers.solution import Solution
from ...totals import total_of

# Entries this close to the largest are ties, as in symmetric data: the first one decides.
_TIE = {FLOAT32: 1e-4, FLOAT64: 1e-6}
_N_STAND_INS = 128

# A boolean says whether the training scores are wanted. A function takes the projection, computes
# and keeps those scores itself, and returns the signs.
ScoreRequest = bool | Callable[[Projection], Array]


def extremes_of(scores: Array, start: int) -> Array:
    """For each column: the largest value and its row, then the same for the negated column."""
    high = scores.argmax(axis=0)
    low = scores.argmin(axis=0)
    columns = np.arange(scores.shape[1])
    return np.array([[scores[high, columns], start + high], [-scores[low, columns], start + low]])


def _block_extremes(
    block: Matrix, start: int, projection: AffineMap, backend: Backend, weights: object = None
) -> Array:
    return extremes_of(projection(block, backend), start)


def _merge_two_extremes(earlier: Array, later: Array) -> Array:
    """Of two equal values, that of the earlier row is kept."""
    is_larger = later[:, 0] > earlier[:, 0]
    return np.where(is_larger[:, None], later, earlier)


def merge_extremes(*parts: Any) -> Array:
    return reduce(_merge_two_extremes, (np.array(part) for part in parts))


def signs_from(extremes: Any, dtype: DType) -> Array:
    (high, high_row), (low, low_row) = extremes
    is_tied = np.abs(high - low) <= _TIE[dtype] * np.maximum(high, low)
    is_positive = np.where(is_tied, high_row <= low_row, high > low)
    return np.where(is_positive, 1.0, -1.0)


def _signs_of(scores: Array, dtype: DType) -> Array:
    pieces = spans(len(scores), costs.CACHED_VALUES // max(1, scores.shape[1]) + 1)
    parts = [extremes_of(scores[piece], piece.start) for piece in pieces]
    return signs_from(merge_extremes(*parts), dtype)


def _known_scores(solution: Solution) -> Array:
    roots = np.sqrt(solution.eigenvalues)
    if solution.products is None:
        return solution.eigenvectors * roots
    # K̃v / √λ is what `transform` gives, even where v has not fully converged.
    return solution.products / np.where(roots > 0, roots, np.inf)


def signed_without_rows(projection: Projection, columns: Moments) -> Projection:
    """Fix the signs on stand-ins for the training rows, which a stream cannot look at again.

    They are the landmarks or, failing those, fixed draws with the columns' means and variances.
    """
    stand_ins = projection.features.landmarks
    if stand_ins is None:
        draws = np.random.default_rng(0).standard_normal((_N_STAND_INS, len(columns.mean)))
        stand_ins = columns.mean + draws * np.sqrt(columns.variance)
    scores = projection(stand_ins, Backend())
    return projection.times(_signs_of(scores, projection.kernel.dtype))


def with_signs(
    solution: Solution, matrix: KernelMatrix, score_dtype: DType, with_scores: ScoreRequest
) -> tuple[Solution, Array | None]:
    """Fix the signs. Also gives the training scores, if they are asked for or already known."""
    rows = matrix.rows
    runner = matrix.runner
    dtype = matrix.kernel.dtype
    vectors = solution.eigenvectors
    scores = None
    if vectors is not None:
        signs = _signs_of(vectors, dtype)
        scores = _known_scores(solution).astype(score_dtype, copy=False)
        vectors = vectors * signs
    elif callable(with_scores):
        signs = with_scores(solution.projection)
    elif solution.products is not None:
        scores = _known_scores(solution).astype(score_dtype, copy=False)
        signs = _signs_of(scores, dtype)
    elif with_scores:
        scores = solution.projection.row_map(score_dtype).collect(rows, runner)
        signs = _signs_of(scores, dtype)
    else:
        row_map = solution.projection.scores_alone().row_map(FLOAT64, "fixing signs")
        extremes = total_of(_block_extremes, row_map, rows, runner, merge_extremes)
        signs = signs_from(extremes, dtype)

    if scores is not None:
        scores *= signs.astype(scores.dtype)
    projection = solution.projection.times(signs)
    return replace(solution, projection=projection, eigenvectors=vectors, products=None), scores
