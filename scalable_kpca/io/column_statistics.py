"""What one read finds of missing values, infinities and the levels of categories."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from scipy import sparse

from ..data.arrays import Array
from ..data.inputs import non_finite_entries
from ..errors import InputError
from ..model.encoding import levels_of
from ..parallel.runner import Runner
from .dataset import Dataset, Fragment

_MOST_LEVELS = 1000


@dataclass
class ColumnStatistics:
    sums: Array
    n_missing: Array  # in each numeric column, and then in each category
    levels: list[Counter[str]]
    first_missing: list[tuple[int, int]] = field(default_factory=list)  # none, or row and column
    first_infinite: list[tuple[int, int]] = field(default_factory=list)
    complete: list[tuple[int, slice, int]] = field(default_factory=list)  # fragment, rows, count

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        return ColumnStatistics(
            self.sums + other.sums,
            self.n_missing + other.n_missing,
            [mine + theirs for mine, theirs in zip(self.levels, other.levels, strict=True)],
            self.first_missing or other.first_missing,
            self.first_infinite or other.first_infinite,
            self.complete + other.complete,
        )


def _merged(*parts: ColumnStatistics) -> ColumnStatistics:
    return reduce(ColumnStatistics.__add__, parts)


def _count(
    categorical: Sequence[str],
    drops: bool,
    step: int,
    pieces: Sequence[slice],
    *fragments: Fragment,
) -> ColumnStatistics:
    parts = []
    for fragment, piece in zip(fragments, pieces, strict=True):
        n_complete = 0
        for values, labels, numbers in fragment.batches(piece, step, categorical):
            (rows, columns, found), width = non_finite_entries(values), values.shape[1]
            coded = [levels_of(labels[name], fragment.encoding.na_values) for name in categorical]
            infinite = np.column_stack([numbers[rows], columns])[np.isinf(found)]
            for number, (_, codes) in enumerate(coded):
                blank = np.flatnonzero(codes < 0)
                rows = np.append(rows, blank)
                columns = np.append(columns, 0 * blank + width + number)
            is_complete = np.bincount(rows, minlength=len(numbers)) == 0
            n_complete += int(is_complete.sum())
            levels: list[Counter[str]] = [Counter() for _ in coded]
            for counter, name, (texts, codes) in zip(levels, categorical, coded, strict=True):
                counted = codes[is_complete if drops else codes >= 0]
                for text, count in zip(texts, np.bincount(counted).tolist(), strict=False):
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


def gather_statistics(dataset: Dataset, runner: Runner, missing: str) -> ColumnStatistics:
    """Raises, with their place, for infinities, and for missing values unless `missing` serves."""
    rows, categorical = dataset.on(runner), dataset.roles.categorical
    jobs = [
        rows.job_on_sources(_count, block, categorical, missing == "drop")
        for block in rows.blocks(runner, rows.read_ns)
    ]
    statistics = runner.total(jobs, "looking for missing values", _merged)
    names = [*dataset.names, *categorical]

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
        raise InputError(
            f"{statistics.n_missing.sum():,} value(s) are missing, in {n_gaps:,} of "
            f"{rows.n_rows:,} rows. The first is at {place(*statistics.first_missing[0])}. "
            + remedy
        )
    return statistics


def explain_gaps(dataset: Dataset, runner: Runner) -> None:
    """Raise an error that counts the values that are not finite, and finds the first."""
    gather_statistics(
        replace(dataset, roles=dataset.roles._replace(categorical=())), runner, "error"
    )
