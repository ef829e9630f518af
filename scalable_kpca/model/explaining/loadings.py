"""What components mean: the correlation of each column with each component's scores."""

from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from ...backends.base import Backend
from ...data.arrays import FLOAT64, Array, Matrix, dense
from ...data.inputs import check_finite
from ...data.moments import Moments, block_moments, merge
from ...data.rows import Rows
from ...operators.projection import AffineMap
from ...parallel.runner import Runner
from ..totals import total_of


def _block_sums(
    block: Matrix, start: int, scoring: AffineMap, backend: Backend, weights: Array | None = None
) -> tuple[Any, ...]:
    """The moments of the columns and then the scores, and the scatter between the two."""
    check_finite(block, start)
    scores = scoring(block, backend)
    block = block if sparse.issparse(block) else dense(block)
    columns = block_moments(block, weights)
    components = block_moments(scores, weights)
    scores = (scores - components.mean) * (1 if weights is None else weights[:, None])
    cross = block.T @ scores if sparse.issparse(block) else (block - columns.mean).T @ scores
    return columns.n_rows, *(np.append(columns[n], components[n]) for n in (1, 2)), cross


def _merge_two(a: Any, b: Any) -> tuple[Any, ...]:
    gap = b[1] - a[1]
    width = len(a[3])
    between = np.outer(gap[:width], gap[width:]) * (a[0] * b[0] / (a[0] + b[0]))
    return *merge(a[:3], b[:3]), a[3] + b[3] + between


def _merge(*parts: Any) -> tuple[Any, ...]:
    return reduce(_merge_two, parts)


def correlations(scoring: AffineMap, rows: Rows, runner: Runner) -> Array:
    """A row for each column, in one pass. NaN where a column or a component is constant."""
    row_map = scoring.row_map(FLOAT64, "loadings")
    *moments, cross = total_of(_block_sums, row_map, rows, runner, _merge, rows.row_bytes)
    lengths = np.sqrt(Moments(*moments).scatter)
    lengths[lengths == 0] = np.nan
    return np.clip(cross / lengths[: len(cross), None] / lengths[len(cross) :], -1, 1)
