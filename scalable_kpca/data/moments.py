"""The first look at the data: column means and variances, and a check of every value."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from ..errors import InputError
from ..parallel import costs
from ..parallel.runner import Runner
from ..parallel.spans import spans
from .arrays import Array, Matrix, stack
from .inputs import check_finite
from .rows import Rows


class Moments(NamedTuple):
    """A mean, and the sum of squared deviations from it: by column, or as a full matrix."""

    n_rows: int
    mean: Array
    scatter: Array

    @property
    def variance(self) -> Array:
        return self.scatter / self.n_rows


def _merge_two(a: Moments, b: Moments) -> Moments:
    n_rows, gap = a.n_rows + b.n_rows, b.mean - a.mean
    weighted = gap * (a.n_rows * b.n_rows / n_rows)
    scatter = np.outer(weighted, gap) if a.scatter.ndim == 2 else weighted * gap
    scatter += a.scatter
    scatter += b.scatter
    return Moments(n_rows, a.mean + gap * (b.n_rows / n_rows), scatter)


def merge(*parts: Moments) -> Moments:
    """Pool moments without forming raw sums of squares, which cancel (Chan's formula)."""
    return reduce(_merge_two, parts)


def _dense_moments(X: Array) -> Moments:
    # Measured from the first row, a constant column has a variance of exactly zero.
    centred = np.subtract(X, X[0], dtype=np.float64)
    mean = np.einsum("ij->j", centred) / len(X)
    centred -= mean
    return Moments(len(X), X[0] + mean, np.einsum("ij,ij->j", centred, centred))


def _block_moments(block: Matrix, start: int) -> Moments:
    check_finite(block, start)
    n_rows, n_columns = block.shape
    if sparse.issparse(block):
        mean, variance = mean_variance_axis(block.astype(np.float64), axis=0)
        return Moments(n_rows, mean, n_rows * np.where(variance > 1e-28 * mean**2, variance, 0))
    pieces = spans(n_rows, max(8, costs.CACHED_VALUES // n_columns))
    return reduce(_merge_two, (_dense_moments(block[piece]) for piece in pieces))


def _block_moments_and_rows(
    block: Matrix, start: int, wanted: Array
) -> tuple[Moments, list[Matrix]]:
    return _block_moments(block, start), [block[wanted - start]] if len(wanted) else []


def _merge_with_rows(*parts: tuple[Moments, list[Matrix]]) -> tuple[Moments, list[Matrix]]:
    return merge(*(part[0] for part in parts)), [rows for part in parts for rows in part[1]]


def moments_and_rows(rows: Rows, runner: Runner, indices: Array) -> tuple[Moments, Matrix | None]:
    """The column moments and, from the same read, the rows with these numbers."""
    order = np.argsort(indices)
    ascending = indices[order]
    jobs = [
        rows.job(
            _block_moments_and_rows,
            block,
            ascending[slice(*ascending.searchsorted([block.start, block.stop]))],
        )
        for block in rows.blocks(runner, rows.read_ns)
    ]
    moments, picked = runner.total(jobs, "checking the data", _merge_with_rows)
    if not np.isfinite(moments.scatter).all():
        column = np.argmin(np.isfinite(moments.scatter))
        raise InputError(f"Values in column {column} overflow when squared. Rescale the column.")
    return moments, stack(picked)[np.argsort(order)] if picked else None


def column_moments(rows: Rows, runner: Runner) -> Moments:
    return moments_and_rows(rows, runner, np.empty(0, int))[0]
