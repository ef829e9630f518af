"""Landmarks that follow a stream: add some where a batch lies, then drop those that hold least."""

import numpy as np

from ...data.arrays import TINY, Array, distinct_rows, squared_norms, stack
from ...data.moments import Moments
from ..problem import Problem
from .approximation import Approximation
from .correction.products import diagonal_at
from .landmarks import LandmarkRule
from .normalization import Landmarks

# One batch may replace this share of the landmarks.
_NEW_SHARE = 1 / 4
# So many rows of a batch are looked at, or two for each new landmark if that is more.
_POOL_ROWS = 4000
# A batch gets landmarks if it is represented worse than earlier ones by this factor.
_WORSE = 1.25
# More landmarks can lessen a residual only if it is so many times the rounding floor.
_ABOVE_ROUNDING = 100
# A landmark's loss hardly ever falls when others go, so a shortlist of this factor is enough.
_SHORTLIST = 2


def widened(
    problem: Problem, approximation: Approximation, rule: LandmarkRule, most: int, usual: float
) -> Approximation:
    """With more landmarks, among rows drawn by E(x, x), if its mean is above the `usual` one."""
    known = approximation.features.landmarks
    matrix = problem.matrix
    count = max(most - approximation.features.rank, int(_NEW_SHARE * most), 1)
    pool = matrix.pool_sample(max(_POOL_ROWS, 2 * count), "following")
    residuals = diagonal_at(problem, approximation, pool.rows).clip(0)
    floor = problem.kernel.rounding_floor(1, 0, problem.kernel.diagonal(pool.rows).mean())
    least = _ABOVE_ROUNDING * floor
    if approximation.features.rank >= most:  # New landmarks would then displace old ones.
        least = max(least, _WORSE * usual)
    if np.average(residuals, weights=pool.weights) <= least:
        return approximation
    n_candidates = min(rule.n_candidates(problem, count), max(len(residuals) // 2, 2 * count))
    rows = pool.subsample(residuals, n_candidates, problem.seed)[0].rows
    if rows.shape[0] > count:
        rows = rule.chosen(problem, rows, count)
    wider = Landmarks.of(problem, distinct_rows(stack([known, rows]))[0])
    return wider if wider.is_triangular else approximation


def _least_useful(normalization: Array, second_moment: Array, count: int) -> Array:
    """Backward elimination. A row w of the normalization is what only its landmark spans.

    So that landmark's loss is wᵀM w / wᵀw, and without it the other rows lose their part along w.
    """
    weighted = normalization @ second_moment
    losses = np.einsum("ij,ij->i", weighted, normalization) / squared_norms(normalization)
    short = np.argsort(losses, kind="stable")[: _SHORTLIST * count]
    A = normalization[short] @ normalization[short].T
    B = weighted[short] @ normalization[short].T
    is_gone = np.zeros(len(short), bool)
    for _ in range(count):
        losses = B.diagonal() / np.maximum(A.diagonal(), TINY)
        j = np.where(is_gone, np.inf, losses).argmin()
        is_gone[j] = True
        parts = A[j] / A[j, j]
        change = B[j] - parts * B[j, j] / 2
        B -= np.column_stack([parts, change]) @ np.vstack([change, parts])
        A -= np.outer(parts, A[j])
    return short[is_gone]


def narrowed(problem: Problem, wide: Approximation, moments: Moments, most: int) -> Approximation:
    """With the `most` landmarks that hold most of these moments."""
    n_rows, mean, scatter = moments
    second_moment = scatter + n_rows * np.outer(mean, mean)
    gone = _least_useful(wide.normalization, second_moment, wide.features.rank - most)
    kept = np.delete(np.arange(wide.features.rank), gone)
    return Landmarks.of(problem, wide.features.landmarks[kept])  # type: ignore[index]
