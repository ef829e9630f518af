"""What components mean: the correlation of each column with each component's scores."""

from functools import reduce
from typing import Any, NamedTuple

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


class _Sums(NamedTuple):
    """The moments of the columns followed by the scores, and the scatter between the two."""

    n_rows: float
    mean: Array
    scatter: Array
    cross: Array

    @property
    def moments(self) -> Moments:
        return Moments(self.n_rows, self.mean, self.scatter)


def _block_sums(
    block: Matrix, start: int, scoring: AffineMap, backend: Backend, weights: Array | None = None
) -> _Sums:
    check_finite(block, start)
    scores = scoring(block, backend)
    is_sparse = sparse.issparse(block)
    if not is_sparse:
        block = dense(block)
    columns = block_moments(block, weights)
    components = block_moments(scores, weights)

    scores = scores - components.mean
    if weights is not None:
        scores = scores * weights[:, None]
    # Since the scores are centred, a sparse block need not be. A dense one is, for its rounding.
    if not is_sparse:
        block = block - columns.mean
    mean = np.append(columns.mean, components.mean)
    scatter = np.append(columns.scatter, components.scatter)
    return _Sums(columns.n_rows, mean, scatter, block.T @ scores)


def _merge_two(a: _Sums, b: _Sums) -> _Sums:
    gap = b.mean - a.mean
    n_columns = len(a.cross)
    weight = a.n_rows * b.n_rows / (a.n_rows + b.n_rows)
    between = np.outer(gap[:n_columns], gap[n_columns:]) * weight
    n_rows, mean, scatter = merge(a.moments, b.moments)
    return _Sums(n_rows, mean, scatter, a.cross + b.cross + between)


def _merge(*parts: Any) -> _Sums:
    return reduce(_merge_two, (_Sums(*part) for part in parts))


def correlations(scoring: AffineMap, rows: Rows, runner: Runner) -> Array:
    """The correlations, as columns x components, in one pass. NaN where either is constant."""
    row_map = scoring.row_map(FLOAT64, "loadings")
    sums = _Sums(*total_of(_block_sums, row_map, rows, runner, _merge, rows.row_bytes))
    lengths = np.sqrt(sums.scatter)
    lengths[lengths == 0] = np.nan
    column_lengths, score_lengths = np.split(lengths, [len(sums.cross)])
    return np.clip(sums.cross / column_lengths[:, None] / score_lengths, -1, 1)
