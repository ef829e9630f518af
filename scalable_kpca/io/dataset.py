"""A data file, opened: its rows, and what is needed to speak of them as the user knows them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..data.arrays import Array, Matrix
from ..data.inputs import non_finite_entries
from ..data.rows import Rows, Source
from ..errors import InputError
from ..parallel.runner import Runner


@dataclass(frozen=True)
class Selected:
    """Some columns of a source."""

    source: Source
    columns: list[int]

    def __getitem__(self, rows: slice) -> Matrix:
        return self.source[rows][:, self.columns]


def _block_gaps(block: Matrix, start: int) -> tuple[Array, Array]:
    """Rows with a missing value; and the count, first row and first column of missing, infinite."""
    rows, columns, values = non_finite_entries(block)
    kinds = np.isnan(values), np.isinf(values)
    summary = [
        [kind.sum(), start + rows[kind][0], columns[kind][0]] if kind.any() else [0, 0, 0]
        for kind in kinds
    ]
    return start + np.unique(rows[kinds[0]]), np.array(summary)


@dataclass(frozen=True)
class Dataset:
    rows: Rows
    labels: list[str]  # of the columns, even where the file names none
    locate: Callable[[int], str]  # where a row is in the file
    notes: list[str] = field(default_factory=list)
    id_name: str | None = None
    ids: Callable[[], Iterator[Any]] | None = None  # arrow arrays, over all rows of the file
    dropped: Array | None = None

    def _place(self, row: int, column: int) -> str:
        return f"{self.locate(int(row))}, column {self.labels[column]!r}"

    def without_missing(self, runner: Runner, allowed: bool) -> "Dataset":
        """Leave out rows with missing values or, unless that is allowed, say where they are."""
        rows = self.rows
        jobs = [rows.job(_block_gaps, block) for block in rows.blocks(runner, rows.read_ns)]
        found = runner.run(jobs, "looking for missing values")
        gaps = np.concatenate([block_gaps for block_gaps, _ in found])
        missing, infinite = np.stack([summary for _, summary in found], axis=1)
        if infinite[:, 0].any():
            _, row, column = infinite[np.argmax(infinite[:, 0] > 0)]
            raise InputError(
                f"There is an infinite value at {self._place(row, column)}. Correct or remove it."
            )
        if len(gaps) and (not allowed or len(gaps) == rows.n_rows):
            _, row, column = missing[np.argmax(missing[:, 0] > 0)]
            remedy = "Every row has one: choose fuller columns with --columns."
            if len(gaps) < rows.n_rows:
                remedy = "Fill them in, or leave those rows out with --missing drop."
            raise InputError(
                f"{missing[:, 0].sum():,} value(s) are missing, in {len(gaps):,} of "
                f"{rows.n_rows:,} rows. The first is at {self._place(row, column)}. {remedy}"
            )
        note = f"Dropped {len(gaps):,} of {rows.n_rows:,} rows for missing values."
        kept = rows.without(gaps) if len(gaps) else rows
        return replace(self, rows=kept, dropped=gaps, notes=[*self.notes, note])
