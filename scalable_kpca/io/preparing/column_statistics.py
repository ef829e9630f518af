"""What one read finds of missing values, infinities and the levels of categories."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ...data.arrays import Array
from ...data.inputs import non_finite_entries
from ...data.names import counted
from ...errors import InputError
from ...model.encoding import Category
from ...parallel.runner import Runner
from ..dataset import Dataset, Fragment

_MOST_LEVELS = 1000


@dataclass
class ColumnStatistics:
    sums: Array
    n_missing: Array  # in each numeric column, and then in each category
    levels: list[Counter[str]]
    first_missing: list[tuple[int, int]] = field(default_factory=list)  # none, or row and column
    first_infinite: list[tuple[int, int]] = field(default_factory=list)
    complete: list[tuple[int, slice, int]] = field(default_factory=list)  # fragment, rows, count


def _merged(*parts: ColumnStatistics) -> ColumnStatistics:
    return ColumnStatistics(
        np.sum([part.sums for part in parts], axis=0),
        np.sum([part.n_missing for part in parts], axis=0),
        [sum(own, Counter()) for own in zip(*(part.levels for part in parts), strict=True)],
        [first for part in parts for first in part.first_missing][:1],
        [first for part in parts for first in part.first_infinite][:1],
        [run for part in parts for run in part.complete],
    )


def _count(
    categories: Sequence[Category],
    blanks: Sequence[str],
    drops: bool,
    step: int,
    pieces: Sequence[slice],
    *fragments: Fragment,
) -> ColumnStatistics:
    parts = []
    categorical = [each.name for each in categories]
    for fragment, piece in zip(fragments, pieces, strict=True):
        n_complete = 0
        for values, labels, numbers in fragment.batches(piece, step, categorical):
            rows, columns, found = non_finite_entries(values)
            width = values.shape[1]
            coded = [each.found_in(labels[each.name], blanks) for each in categories]
            infinite = np.column_stack([numbers[rows], columns])[np.isinf(found)]
            for number, (_, codes) in enumerate(coded):
                blank = np.flatnonzero(codes < 0)
                rows = np.append(rows, blank)
                columns = np.append(columns, 0 * blank + width + number)
            is_complete = np.bincount(rows, minlength=len(numbers)) == 0
            n_complete += int(is_complete.sum())
            levels: list[Counter[str]] = [Counter() for _ in coded]
            for counter, name, (texts, codes) in zip(levels, categorical, coded, strict=True):
                counts = np.bincount(codes[is_complete if drops else codes >= 0]).tolist()
                for text, count in zip(texts, counts, strict=False):
                    counter[text] += count
                check_levels(name, counter)
            parts.append(
                ColumnStatistics(
                    np.zeros(1) if sparse.issparse(values) else np.nansum(values, 0, float),
                    np.bincount(columns, minlength=width + len(coded)),
                    [+counter for counter in levels],
                    [(numbers[rows.min()], columns[rows.argmin()])] if len(rows) else [],
                    list(infinite[:1]),
                )
            )
            parts = [_merged(*parts)]
        parts[0].complete.append((fragment.first_row, piece, n_complete))
    return parts[0]


def check_levels(name: str, levels: Counter[str]) -> None:
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"{name!r} has more than {_MOST_LEVELS:,} levels, so it is more like an id. Take it "
            "out of --categorical, or group its levels."
        )


def gather_statistics(
    dataset: Dataset, runner: Runner, missing: str, categories: Sequence[Category] = ()
) -> ColumnStatistics:
    """Raises, with their place, for infinities, and for missing values unless `missing` serves."""
    rows = dataset.on(runner)
    blanks = dataset.missing_levels
    jobs = [
        rows.job_on_sources(_count, block, categories, blanks, missing == "drop")
        for block in rows.blocks(runner, rows.read_ns)
    ]
    statistics = runner.total(jobs, "looking for missing values", _merged)
    names = [*dataset.names, *(each.name for each in categories)]

    def place(row: int, column: int) -> str:
        return f"{dataset.locate(int(row))}, column {names[column]!r}"

    if statistics.first_infinite:
        where = place(*statistics.first_infinite[0])
        raise InputError(f"There is an infinite value at {where}. Correct or remove it.")
    n_gaps = rows.n_rows - sum(count for *_, count in statistics.complete)
    if n_gaps and (missing == "error" or (missing == "drop" and n_gaps == rows.n_rows)):
        remedy = (
            "Leave those rows out with --missing drop, or a column with --exclude, or fill them "
            "with --missing mean."
        )
        if n_gaps == rows.n_rows:
            remedy = "Every row has one: leave columns out with --exclude or --columns."
        if dataset.holds_distances:
            remedy = "Leave samples out, until no distance is missing, with --missing drop."
        raise InputError(
            f"The data lacks {counted(statistics.n_missing.sum(), 'value')}, in {n_gaps:,} of its "
            f"{rows.n_rows:,} rows. The first gap is at {place(*statistics.first_missing[0])}. "
            + remedy
        )
    return statistics
