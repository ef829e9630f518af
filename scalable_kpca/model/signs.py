"""The sign of each component: as in scikit-learn, its score of largest size is positive."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT32, FLOAT64, Array, DType, Matrix
from ..data.moments import Moments
from ..operators.features import KernelFeatures
from ..operators.mapping import RowMap
from ..operators.matrix import KernelMatrix
from ..operators.projection import Projection
from ..parallel import costs
from ..parallel.spans import spans
from ..solvers.base import Solution

# Entries this close to the largest are ties, as in symmetric data: the first one decides.
_TIE = {FLOAT32: 1e-4, FLOAT64: 1e-6}
_N_STAND_INS = 128


def _extremes(scores: Array, start: int) -> Array:
    """For each column: the largest value and its row, then the same for the negated column."""
    high, low, columns = scores.argmax(axis=0), scores.argmin(axis=0), np.arange(scores.shape[1])
    return np.array([[scores[high, columns], start + high], [-scores[low, columns], start + low]])


def _block_extremes(block: Matrix, start: int, row_map: RowMap, backend: Backend) -> Array:
    return _extremes(row_map.function(block, backend), start)


def _merge_extremes(*parts: Array) -> Array:
    return reduce(lambda a, b: np.where((b[:, 0] > a[:, 0])[:, None], b, a), parts)


def _signs(extremes: Array, dtype: DType) -> Array:
    (high, high_row), (low, low_row) = extremes
    tied = np.abs(high - low) <= _TIE[dtype] * np.maximum(high, low)
    return np.where(np.where(tied, high_row <= low_row, high > low), 1.0, -1.0)


def _signs_of(scores: Array, dtype: DType) -> Array:
    pieces = spans(len(scores), costs.CACHED_VALUES // max(1, scores.shape[1]) + 1)
    return _signs(reduce(_merge_extremes, (_extremes(scores[s], s.start) for s in pieces)), dtype)


def signed_without_rows(projection: Projection, columns: Moments) -> Projection:
    """Fix the signs on stand-ins for the training rows, which a stream cannot look at again.

    They are the landmarks or, failing those, fixed draws with the columns' means and variances.
    """
    if isinstance(projection.features, KernelFeatures):
        stand_ins = projection.features.points
    else:
        draws = np.random.default_rng(0).standard_normal((_N_STAND_INS, len(columns.mean)))
        stand_ins = columns.mean + draws * np.sqrt(columns.variance)
    scores = projection(stand_ins, Backend())
    return projection.times(_signs_of(scores, projection.kernel.dtype))


def with_signs(
    solution: Solution, matrix: KernelMatrix, score_dtype: DType, with_scores: bool
) -> tuple[Solution, Array | None]:
    """Fix the signs. Also gives the training scores, if they are asked for or already known."""
    rows, runner, dtype = matrix.rows, matrix.runner, matrix.kernel.dtype
    vectors, scores = solution.eigenvectors, None
    if vectors is not None:
        signs = _signs_of(vectors, dtype)
        roots, products = np.sqrt(solution.eigenvalues), solution.products
        # K̃v / √λ is what `transform` gives, even where v has not fully converged.
        scores = (
            vectors * roots if products is None else products / np.where(roots > 0, roots, np.inf)
        )
        scores = scores.astype(score_dtype, copy=False)
        vectors = vectors * signs
    elif with_scores:
        scores = solution.projection.row_map(score_dtype).collect(rows, runner)
        signs = _signs_of(scores, dtype)
    else:
        jobs, _ = solution.projection.row_map(FLOAT64).jobs(_block_extremes, rows, runner)
        (extremes,) = matrix.runner.passes.remember(
            ("signs", solution.projection.weights),
            lambda: [runner.total(jobs, "fixing signs", _merge_extremes)],
        )
        signs = _signs(extremes, dtype)
    if scores is not None:
        scores *= signs.astype(scores.dtype)
    projection = solution.projection.times(signs)
    return replace(solution, projection=projection, eigenvectors=vectors, products=None), scores
