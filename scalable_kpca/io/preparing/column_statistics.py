"""What one read finds of missing values, infinities and the levels of categories."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...data.arrays import Array
from ...data.inputs import non_finite_entries
from ...data.names import counted
from ...data.sources import Batch
from ...errors import InputError
from ...model.encoding import Category
from ...parallel.runner import Runner
from ..dataset import Dataset, Fragment

_MOST_LEVELS = 1000


class Cell(NamedTuple):
    row: int
    column: int


class CompleteRows(NamedTuple):
    """Among these `rows` of the fragment that starts at `first_row`, `n_rows` lack no value."""

    first_row: int
    rows: slice
    n_rows: int


@dataclass
class ColumnStatistics:
    """The counts of some rows. Columns are numbered with the categories after the numeric ones.

    Attributes
    ----------
    sums
        The sum of each numeric column.
    n_missing
        The number of missing values in each column.
    levels
        For each category, the number of rows at each of its levels.
    """

    sums: Array
    n_missing: Array
    levels: list[Counter[str]]
    first_missing: Cell | None = None
    first_infinite: Cell | None = None
    complete: list[CompleteRows] = field(default_factory=list)


def _merged(*parts: ColumnStatistics) -> ColumnStatistics:
    by_category = zip(*(part.levels for part in parts), strict=True)
    return ColumnStatistics(
        sums=np.sum([part.sums for part in parts], axis=0),
        n_missing=np.sum([part.n_missing for part in parts], axis=0),
        levels=[sum(counters, Counter()) for counters in by_category],
        first_missing=next((part.first_missing for part in parts if part.first_missing), None),
        first_infinite=next((part.first_infinite for part in parts if part.first_infinite), None),
        complete=[run for part in parts for run in part.complete],
    )


def _count_levels(name: str, texts: Sequence[str], codes: Array) -> Counter[str]:
    levels: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=False):
        levels[text] += count
    check_levels(name, levels)
    return Counter({text: count for text, count in levels.items() if count})


def _count_batch(
    batch: Batch, categories: Sequence[Category], blanks: Sequence[str], drops: bool
) -> tuple[ColumnStatistics, int]:
    """The statistics of one batch, and the number of its rows that lack no value."""
    values, labels, numbers = batch
    width = values.shape[1]
    rows, columns, non_finite = non_finite_entries(values)
    first_infinite = None
    infinite = np.flatnonzero(np.isinf(non_finite))
    if len(infinite):
        first_infinite = Cell(numbers[rows[infinite[0]]], columns[infinite[0]])

    # A blank level of a category is a missing value too, and has a negative code.
    coded = [category.found_in(labels[category.name], blanks) for category in categories]
    for column, (_, codes) in enumerate(coded, start=width):
        blank_rows = np.flatnonzero(codes < 0)
        rows = np.append(rows, blank_rows)
        columns = np.append(columns, np.full_like(blank_rows, column))
    first_missing = Cell(numbers[rows.min()], columns[rows.argmin()]) if len(rows) else None
    is_complete = np.bincount(rows, minlength=len(numbers)) == 0

    levels = []
    for category, (texts, codes) in zip(categories, coded, strict=True):
        is_counted = is_complete if drops else codes >= 0
        levels.append(_count_levels(category.name, texts, codes[is_counted]))

    # Sparse data is never filled, so its sums are not needed.
    sums = np.zeros(1) if sparse.issparse(values) else np.nansum(values, axis=0, dtype=float)
    n_missing = np.bincount(columns, minlength=width + len(categories))
    statistics = ColumnStatistics(sums, n_missing, levels, first_missing, first_infinite)
    return statistics, int(is_complete.sum())


def _count(
    categories: Sequence[Category],
    blanks: Sequence[str],
    drops: bool,
    step: int,
    pieces: Sequence[slice],
    *fragments: Fragment,
) -> ColumnStatistics:
    total = None
    categorical = [category.name for category in categories]
    for fragment, piece in zip(fragments, pieces, strict=True):
        n_complete = 0
        for batch in fragment.batches(piece, step, categorical):
            statistics, n_complete_in_batch = _count_batch(batch, categories, blanks, drops)
            total = statistics if total is None else _merged(total, statistics)
            n_complete += n_complete_in_batch
        assert total is not None
        total.complete.append(CompleteRows(fragment.first_row, piece, n_complete))
    assert total is not None
    return total


def check_levels(name: str, levels: Counter[str]) -> None:
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"{name!r} has more than {_MOST_LEVELS:,} levels, so it is more like an id. Take it "
            "out of --categorical, or group its levels."
        )


def gather_statistics(
    dataset: Dataset, runner: Runner, missing: str, categories: Sequence[Category] = ()
) -> ColumnStatistics:
    """Read all rows. Refuse infinities, and missing values that the rule `missing` cannot mend."""
    rows = dataset.on(runner)
    blanks = dataset.missing_levels
    jobs = [
        rows.job_on_sources(_count, block, categories, blanks, missing == "drop")
        for block in rows.blocks(runner, rows.read_ns)
    ]
    statistics = runner.total(jobs, "looking for missing values", _merged)
    names = [*dataset.names, *(each.name for each in categories)]

    def place(cell: Cell) -> str:
        return f"{dataset.locate(int(cell.row))}, column {names[cell.column]!r}"

    if statistics.first_infinite:
        where = place(statistics.first_infinite)
        raise InputError(f"There is an infinite value at {where}. Correct or remove it.")

    n_incomplete = rows.n_rows - sum(run.n_rows for run in statistics.complete)
    is_every_row = n_incomplete == rows.n_rows
    is_refused = missing == "error" or (missing == "drop" and is_every_row)
    if statistics.first_missing and is_refused:
        raise InputError(
            f"The data lacks {counted(statistics.n_missing.sum(), 'value')}, in {n_incomplete:,} "
            f"of its {rows.n_rows:,} rows. The first gap is at {place(statistics.first_missing)}. "
            + _remedy(dataset, is_every_row)
        )
    return statistics


def _remedy(dataset: Dataset, is_every_row: bool) -> str:
    """What the user can do about missing values."""
    if dataset.holds_distances:
        return "Leave samples out, until no distance is missing, with --missing drop."
    if is_every_row:
        return "Every row has one: leave columns out with --exclude or --columns."
    return (
        "Leave those rows out with --missing drop, or fill them with --missing mean. A fit can "
        "also leave a column out with --exclude."
    )
