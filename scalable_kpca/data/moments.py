"""The first look at the data: column means and variances, and a check of every value."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from ..errors import InputError
from ..parallel import costs
from ..parallel.jobs import Job
from ..parallel.passes import Passes
from ..parallel.runner import Runner
from ..parallel.spans import spans
from .arrays import Array, Matrix, among, stack
from .fingerprint import block_digest
from .inputs import check_finite
from .markers import ranges_of
from .rows import Block, Rows, pick


class Moments(NamedTuple):
    """A mean, and the sum of squared deviations from it: by column, or as a full matrix."""

    n_rows: float  # or their weight
    mean: Array
    scatter: Array

    @property
    def variance(self) -> Array:
        return self.scatter / self.n_rows

    def weighted(self, weight: float) -> "Moments":
        return Moments(weight * self.n_rows, self.mean, weight * self.scatter)


def _merge_two(a: Moments, b: Moments) -> Moments:
    n_rows = a.n_rows + b.n_rows
    gap = b.mean - a.mean
    weighted = gap * (a.n_rows * b.n_rows / n_rows)
    scatter = np.outer(weighted, gap) if a.scatter.ndim == 2 else weighted * gap
    scatter += a.scatter
    scatter += b.scatter
    return Moments(n_rows, a.mean + gap * (b.n_rows / n_rows), scatter)


def merge(*parts: Sequence[Any]) -> Moments:
    """Pool moments without forming raw sums of squares, which cancel (Chan's formula)."""
    return reduce(_merge_two, (Moments(*part) for part in parts))


def _dense_moments(X: Array, weights: Array | None) -> Moments:
    # Measured from the first row, a constant column has a variance of exactly zero.
    centred = np.subtract(X, X[0], dtype=np.float64)
    total = len(X) if weights is None else weights.sum()
    mean = (np.einsum("ij->j", centred) if weights is None else weights @ centred) / total
    centred -= mean
    weighted = centred if weights is None else weights[:, None] * centred
    return Moments(total, X[0] + mean, np.einsum("ij,ij->j", weighted, centred))


def block_moments(block: Matrix, weights: Array | None = None) -> Moments:
    n_rows, n_columns = block.shape
    if sparse.issparse(block):
        total = n_rows if weights is None else weights.sum()
        mean, variance = mean_variance_axis(block.astype(np.float64), axis=0, weights=weights)
        return Moments(total, mean, total * np.where(variance > 1e-28 * mean**2, variance, 0))
    pieces = spans(n_rows, max(8, costs.CACHED_VALUES // n_columns))
    parts = (_dense_moments(block[s], None if weights is None else weights[s]) for s in pieces)
    return reduce(_merge_two, parts)


def _first_look(
    block: Matrix,
    start: int,
    wanted: Array,
    hashed: bool,
    with_ranges: bool,
    weights: Array | None = None,
) -> tuple[Any, ...]:
    check_finite(block, start)
    digest = block_digest(block, start) if hashed else 0
    ranges = ranges_of(block) if with_ranges else 0
    return *block_moments(block, weights), digest, pick(block, start, wanted), ranges


def _merge_looks(*parts: Sequence[Any]) -> tuple[Any, ...]:
    digest = sum(int(part[3]) for part in parts) % 2**63
    picked = stack([part[4] for part in parts])
    ranges = np.min([part[5] for part in parts], axis=0)
    return *merge(*(part[:3] for part in parts)), digest, picked, ranges


def first_look(rows: Rows, runner: Runner, indices: Array) -> tuple[Moments, Matrix, str]:
    """From one read: the column moments, the rows with these numbers, and a fingerprint.

    The values are hashed only for a checkpoint.
    """
    order = np.argsort(indices)
    hashed = runner.passes.checkpoint is not None
    ascending = indices[order]
    label = "checking the data"

    def job_for(block: Block) -> Job:
        wanted = among(ascending, block.start, block.stop)
        args = wanted, hashed, bool(rows.check_ranges)
        return rows.job(_first_look, block, *args, combine=_merge_looks, weighted=True)

    # Only a signature can show, without a read, that the rows are still those that were saved.
    passes = runner.passes.uncounted() if rows.signature else Passes()
    steps = rows.steps(runner, label, job_for, _merge_looks, (1 + 2 * hashed) * rows.read_ns)
    _, mean, scatter, digest, picked, ranges = passes.total(
        label, (rows.signature, len(indices)), steps, _merge_looks
    )
    if rows.check_ranges:
        rows.check_ranges(ranges, mean * rows.n_rows)
    if not np.isfinite(scatter).all():
        column = np.argmin(np.isfinite(scatter))
        raise InputError(f"Values in column {column} overflow when squared. Rescale the column.")
    fingerprint = f"{rows.n_rows} x {rows.n_columns} {rows.dtype} {digest:016x}"
    return Moments(rows.n_rows, mean, scatter), picked[np.argsort(order)], fingerprint


def column_moments(rows: Rows, runner: Runner) -> Moments:
    return first_look(rows, runner.counting_in(Passes()), np.empty(0, int))[0]
