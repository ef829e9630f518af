"""Weights of rows, which count as so many copies of them.

Passes see each weight over the mean weight. Those add up to the number of rows, so every size and
rounding floor keeps its meaning, and only the eigenvalues are scaled at the end.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from dask.tokenize import tokenize

from ..errors import InputError
from ..parallel.jobs import job
from ..parallel.runner import Runner
from .arrays import Array, among
from .fingerprint import DIGEST_MODULUS, block_digest
from .inputs import as_rows, check_unmasked, is_dask
from .rows import Rows, flat

# A float64 holds every whole number below this.
_EXACT_INTEGER_LIMIT = 2**53


def _as_array(weights: Any, n_rows: int) -> Array:
    check_unmasked(weights, "sample_weight")
    try:
        array = np.asarray(weights, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must be numbers: {error}.") from error
    # One number for all the rows takes no memory, however many they are.
    return np.broadcast_to(array, n_rows) if array.ndim == 0 else array


def _wrong_shape(shape: tuple[int, ...], n_rows: int) -> InputError:
    return InputError(
        f"sample_weight has shape {shape}. Give one weight for each of the {n_rows:,} rows."
    )


def as_weights(weights: Any, n_rows: int, runner: Runner) -> Rows | None:
    """`sample_weight` as a column."""
    if weights is None:
        return None
    if not isinstance(weights, Rows):
        if not is_dask(weights):
            weights = _as_array(weights, n_rows)
        if weights.ndim != 1:
            raise _wrong_shape(weights.shape, n_rows)
        column = weights.to_frame() if hasattr(weights, "to_frame") else weights[:, None]
        weights = as_rows(column, runner)
    if weights.n_rows != n_rows:
        raise _wrong_shape((weights.n_rows,), n_rows)
    return weights


class WeightlessError(InputError):
    """Every row has the weight 0."""


class _Survey(NamedTuple):
    """What the weights of some rows are like."""

    total: float
    least_positive: float
    largest: float
    is_whole: bool
    digest: int
    zero_rows: Array


def _survey(block: Array, start: int) -> _Survey:
    weights = block[:, 0].astype(float)
    bad = np.flatnonzero((weights < 0) | ~np.isfinite(weights))
    if len(bad):
        raise InputError(
            f"The weight of row {start + bad[0]} (counting from 0) is {weights[bad[0]]:g}. Weights "
            "must be finite and not negative; 0 leaves a row out."
        )
    return _Survey(
        total=weights.sum(),
        least_positive=weights.min(where=weights > 0, initial=np.inf),
        largest=weights.max(),
        is_whole=bool((weights % 1 == 0).all()),
        digest=block_digest(block, start),
        zero_rows=start + np.flatnonzero(weights == 0),
    )


def _merge_surveys(*parts: _Survey) -> _Survey:
    return _Survey(
        total=sum(part.total for part in parts),
        least_positive=min(part.least_positive for part in parts),
        largest=max(part.largest for part in parts),
        is_whole=all(part.is_whole for part in parts),
        digest=sum(part.digest for part in parts) % DIGEST_MODULUS,
        zero_rows=np.concatenate([part.zero_rows for part in parts]),
    )


@dataclass(frozen=True)
class Weighing:
    """What a read of the weights alone has found.

    Attributes
    ----------
    column
        The weights without the zeros, or None if those are all equal.
    zeros
        The numbers of the rows that weigh nothing.
    n_copies
        The sum of the weights, if they are whole numbers.
    """

    column: Rows | None
    zeros: Array
    mean: float
    n_copies: int | None
    digest: int

    @classmethod
    def of(cls, column: Rows | None, runner: Runner) -> "Weighing":
        if column is None:
            return cls(None, np.empty(0, int), 1.0, None, 0)
        blocks = column.blocks(runner, column.read_ns)
        jobs = [column.job(_survey, block, combine=_merge_surveys) for block in blocks]
        survey = runner.total(jobs, "checking the weights", _merge_surveys)
        total = survey.total
        if total == 0:
            raise WeightlessError("The weights are all zero. Give some rows a positive weight.")
        if total == np.inf:
            raise InputError("The weights overflow when they are added. Divide them by one number.")

        zeros = survey.zero_rows
        kept = None if survey.least_positive == survey.largest else column.without(zeros)
        mean = float(total) / (column.n_rows - len(zeros))
        n_copies = int(total) if survey.is_whole and total < _EXACT_INTEGER_LIMIT else None
        return cls(kept, zeros, mean, n_copies, survey.digest)

    def applied_to(self, rows: Rows, runner: Runner) -> Rows:
        signature = tokenize(rows.signature, self.digest) if rows.signature else None
        return replace(
            rows.without(self.zeros),
            weights=self.column,
            mean_weight=self.mean,
            n_copies=self.n_copies,
            signature=signature,
        )


def _total(column: Array) -> float:
    return float(column.sum())


def _holders(column: Array, start: int, places: Array) -> Array:
    """The row of a block that holds each place, measured from the block's start."""
    rows = np.cumsum(column).searchsorted(places, side="right")
    # Rounding can leave a place just past the last row.
    return start + np.minimum(rows, len(column) - 1)


def rows_at(weights: Rows, places: Array, runner: Runner) -> Array:
    """The row that holds each place, when rows are laid end to end, each as long as its weight."""
    blocks = weights.blocks(runner, weights.read_ns)
    jobs = [job(_total, weights.job(flat, block)) for block in blocks]
    ends = np.cumsum([0, *runner.run(jobs, "adding weights")])
    ends[-1] = np.inf

    order = np.argsort(places)
    ascending = places[order]
    jobs = [
        job(_holders, weights.job(flat, block), block.start, among(ascending, low, high) - low)
        for block, low, high in zip(blocks, ends, ends[1:], strict=False)
    ]
    return np.concatenate(runner.run(jobs, "drawing rows by weight"))[np.argsort(order)]
