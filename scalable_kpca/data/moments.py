"""The first look at the data: column means and variances, and a check of every value."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from ..errors import InputError
from ..parallel.jobs import Job
from ..parallel.passes import Passes
from ..parallel.runner import Runner
from ..parallel.spans import spans
from .arrays import Array, Matrix, among, stack
from .fingerprint import DIGEST_MODULUS, block_digest
from .inputs import check_finite
from .markers import ranges_of
from .rows import Block, Rows, pick

# A variance below this share of the squared mean is the rounding error of a constant column.
_ROUNDING_VARIANCE = 1e-28
# A piece of so many values stays in the second-level cache between its sweeps.
_PIECE_VALUES = 65_536
_LEAST_PIECE_ROWS = 8
# A read that also hashes the values takes this many times as long.
_HASHING_SLOWNESS = 3


class Moments(NamedTuple):
    """A mean, and the sum of squared deviations from it: by column, or as a full matrix."""

    # If the rows have weights, this is their sum.
    n_rows: float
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
    # Measured from one of the rows, a constant column has a variance of exactly zero. No row is
    # far from the mean unless it is light or adds much to the variance, so little cancels.
    origin = X[0 if weights is None else weights.argmax()]
    shifted = np.subtract(X, origin, dtype=np.float64)
    weighted = shifted if weights is None else weights[:, None] * shifted
    total = len(X) if weights is None else weights.sum()
    sums = np.ones(len(X)) @ weighted
    mean = sums / total
    scatter = np.einsum("ij,ij->j", weighted, shifted) - sums * mean
    return Moments(total, origin + mean, scatter)


def block_moments(block: Matrix, weights: Array | None = None) -> Moments:
    n_rows, n_columns = block.shape
    if sparse.issparse(block):
        total = n_rows if weights is None else weights.sum()
        mean, variance = mean_variance_axis(block.astype(np.float64), axis=0, weights=weights)
        variance = np.where(variance > _ROUNDING_VARIANCE * mean**2, variance, 0)
        return Moments(total, mean, total * variance)

    def of_piece(piece: slice) -> Moments:
        return _dense_moments(block[piece], None if weights is None else weights[piece])

    pieces = spans(n_rows, max(_LEAST_PIECE_ROWS, _PIECE_VALUES // n_columns))
    return reduce(_merge_two, map(of_piece, pieces))


class _Look(NamedTuple):
    """What the first read finds in some rows. It is flat, so that a checkpoint can save it."""

    n_rows: float
    mean: Array
    scatter: Array
    digest: int
    picked: Matrix
    # These are the `ranges_of` the rows, or 0 if nobody checks them.
    ranges: Any


def _first_look(
    block: Matrix,
    start: int,
    wanted: Array,
    hashed: bool,
    with_ranges: bool,
    weights: Array | None = None,
) -> _Look:
    moments = block_moments(block, weights)
    # Any value that is not finite spoils its column's mean, so most blocks need no search.
    if sparse.issparse(block) or not np.isfinite(moments.mean).all():
        check_finite(block, start)
    digest = block_digest(block, start) if hashed else 0
    ranges = ranges_of(block) if with_ranges else 0
    return _Look(*moments, digest, pick(block, start, wanted), ranges)


def _merge_looks(*parts: Sequence[Any]) -> _Look:
    looks = [_Look(*part) for part in parts]
    moments = reduce(_merge_two, (Moments(look.n_rows, look.mean, look.scatter) for look in looks))
    digest = sum(int(look.digest) for look in looks) % DIGEST_MODULUS
    picked = stack([look.picked for look in looks])
    ranges = np.min([look.ranges for look in looks], axis=0)
    return _Look(*moments, digest, picked, ranges)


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
    row_ns = _HASHING_SLOWNESS * rows.read_ns if hashed else rows.read_ns
    steps = rows.steps(runner, label, job_for, _merge_looks, row_ns)
    look = _Look(*passes.total(label, (rows.signature, len(indices)), steps, _merge_looks))

    if rows.check_ranges:
        rows.check_ranges(look.ranges, look.mean * rows.n_rows)
    if not np.isfinite(look.scatter).all():
        column = int(np.argmin(np.isfinite(look.scatter)))
        name = column if rows.column_names is None else repr(rows.column_names[column])
        raise InputError(f"Values in column {name} overflow when squared. Rescale the column.")

    moments = Moments(rows.n_rows, look.mean, look.scatter)
    fingerprint = f"{rows.n_rows} x {rows.n_columns} {rows.dtype} {look.digest:016x}"
    return moments, look.picked[np.argsort(order)], fingerprint


def column_moments(rows: Rows, runner: Runner) -> Moments:
    moments, _, _ = first_look(rows, runner.counting_in(Passes()), np.empty(0, int))
    return moments
