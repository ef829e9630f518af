"""Weights of rows, which count as so many copies of them.

Passes see each weight over the mean weight. Those add up to the number of rows, so every size and
rounding floor keeps its meaning, and only the eigenvalues are scaled at the end.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.tokenize import tokenize

from ..errors import InputError
from ..parallel.jobs import job
from ..parallel.runner import Runner
from .arrays import Array, among
from .fingerprint import block_digest
from .inputs import as_rows, check_unmasked, is_dask
from .rows import Rows, flat


def as_weights(weights: Any, n_rows: int, runner: Runner) -> Rows | None:
    """`sample_weight` as a column."""
    if weights is None:
        return None
    if not (isinstance(weights, Rows) or is_dask(weights)):
        check_unmasked(weights, "sample_weight")
        try:
            weights = np.asarray(weights, float)
        except (TypeError, ValueError) as error:
            raise InputError(f"sample_weight must be numbers: {error}.") from error
        if weights.ndim == 0:  # one number for all the rows takes no memory, however many they are
            weights = np.broadcast_to(weights, n_rows)
    if not isinstance(weights, Rows) and weights.ndim == 1:
        weights = as_rows(
            weights.to_frame() if hasattr(weights, "to_frame") else weights[:, None], runner
        )
    if not isinstance(weights, Rows) or weights.n_rows != n_rows:
        shape = (weights.n_rows,) if isinstance(weights, Rows) else weights.shape
        raise InputError(
            f"sample_weight has shape {shape}. Give one weight for each of the {n_rows:,} rows."
        )
    return weights


class WeightlessError(InputError):
    """Every row has the weight 0."""


def _survey(block: Array, start: int) -> tuple[Any, ...]:
    weights = block[:, 0].astype(float)
    if len(bad := np.flatnonzero(~((weights >= 0) & np.isfinite(weights)))):
        raise InputError(
            f"The weight of row {start + bad[0]} (counting from 0) is {weights[bad[0]]:g}. Weights "
            "must be finite and not negative; 0 leaves a row out."
        )
    least = weights.min(where=weights > 0, initial=np.inf)
    zeros = start + np.flatnonzero(weights == 0)
    return (
        weights.sum(),
        least,
        weights.max(),
        (weights % 1 == 0).all(),
        block_digest(block, start),
        zeros,
    )


def _merge_surveys(*parts: tuple[Any, ...]) -> tuple[Any, ...]:
    sums, least, most, whole, digests, zeros = zip(*parts, strict=True)
    return sum(sums), min(least), max(most), all(whole), sum(digests) % 2**63, np.concatenate(zeros)


@dataclass(frozen=True)
class Weighing:
    """What a read of the weights alone has found."""

    column: Rows | None  # without the zeros; None if the rest are all equal
    zeros: Array
    mean: float
    n_copies: int | None  # their sum, if they are whole numbers
    digest: int

    @classmethod
    def of(cls, column: Rows | None, runner: Runner) -> "Weighing":
        if column is None:
            return cls(None, np.empty(0, int), 1.0, None, 0)
        blocks = column.blocks(runner, column.read_ns)
        jobs = [column.job(_survey, block, combine=_merge_surveys) for block in blocks]
        total, least, most, is_whole, digest, zeros = runner.total(
            jobs, "checking the weights", _merge_surveys
        )
        if not total:
            raise WeightlessError("The weights are all zero. Give some rows a positive weight.")
        if total == np.inf:
            raise InputError("The weights overflow when they are added. Divide them by one number.")
        kept = None if least == most else column.without(zeros)
        n_copies = int(total) if is_whole and total < 2**53 else None
        return cls(kept, zeros, float(total) / (column.n_rows - len(zeros)), n_copies, digest)

    def applied_to(self, rows: Rows, runner: Runner) -> Rows:
        signature = rows.signature and tokenize(rows.signature, self.digest)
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
    return start + np.minimum(np.cumsum(column).searchsorted(places, side="right"), len(column) - 1)


def rows_at(weights: Rows, places: Array, runner: Runner) -> Array:
    """The row that holds each place, when rows are laid end to end, each as long as its weight."""
    blocks = weights.blocks(runner, weights.read_ns)
    order = np.argsort(places)
    totals = runner.run(
        [job(_total, weights.job(flat, block)) for block in blocks], "adding weights"
    )
    ends = np.cumsum([0, *totals])
    ascending = places[order]
    ends[-1] = np.inf
    jobs = [
        job(_holders, weights.job(flat, block), block.start, among(ascending, low, high) - low)
        for block, low, high in zip(blocks, ends, ends[1:], strict=False)
    ]
    return np.concatenate(runner.run(jobs, "drawing rows by weight"))[np.argsort(order)]
