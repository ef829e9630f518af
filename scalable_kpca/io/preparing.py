"""Missing values and categories: what one read finds of them, and the features that result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from dask.utils import natural_sort_key
from scipy import sparse

from ..data.arrays import Array
from ..data.inputs import non_finite_entries
from ..data.rows import Part
from ..errors import InputError
from ..parallel import costs
from ..parallel.runner import Runner
from .columns import listed
from .dataset import Dataset, Stretch
from .encoding import Category, Encoding, levels_of
from .options import ReadOptions

_MOST_LEVELS = 1000


@dataclass
class _Census:
    sums: Array
    n_missing: Array  # in each numeric column, and then in each category
    levels: list[Counter[str]]
    first_missing: list[tuple[int, int]] = field(default_factory=list)  # none, or row and column
    first_infinite: list[tuple[int, int]] = field(default_factory=list)
    complete: list[tuple[int, slice, int]] = field(default_factory=list)  # stretch, rows, count

    def __add__(self, other: "_Census") -> "_Census":
        return _Census(
            self.sums + other.sums,
            self.n_missing + other.n_missing,
            [mine + theirs for mine, theirs in zip(self.levels, other.levels, strict=True)],
            self.first_missing or other.first_missing,
            self.first_infinite or other.first_infinite,
            self.complete + other.complete,
        )


def _merged(*parts: _Census) -> _Census:
    return reduce(_Census.__add__, parts)


def _count(
    categorical: Sequence[str], drops: bool, step: int, pieces: Sequence[slice], *stretches: Stretch
) -> _Census:
    parts = []
    for stretch, piece in zip(stretches, pieces, strict=True):
        n_complete = 0
        for values, labels, numbers in stretch.batches(piece, step, categorical):
            (rows, columns, found), width = non_finite_entries(values), values.shape[1]
            coded = [levels_of(labels[name]) for name in categorical]
            infinite = np.column_stack([numbers[rows], columns])[np.isinf(found)]
            for number, (_, codes) in enumerate(coded):
                blank = np.flatnonzero(codes < 0)
                rows, columns = (
                    np.append(rows, blank),
                    np.append(columns, 0 * blank + width + number),
                )
            is_complete = np.bincount(rows, minlength=len(numbers)) == 0
            n_complete += int(is_complete.sum())
            levels: list[Counter[str]] = [Counter() for _ in coded]
            for counter, name, (texts, codes) in zip(levels, categorical, coded, strict=True):
                counted = codes[is_complete if drops else codes >= 0]
                for text, count in zip(texts, np.bincount(counted).tolist(), strict=False):
                    counter[text] += count
                _check_levels(name, counter)
            parts.append(
                _Census(
                    np.zeros(1) if sparse.issparse(values) else np.nansum(values, 0, float),
                    np.bincount(columns, minlength=width + len(coded)),
                    [+counter for counter in levels],
                    [(numbers[rows.min()], columns[rows.argmin()])] if len(rows) else [],
                    list(infinite[:1]),
                )
            )
            parts = [_merged(*parts)]
        parts[0].complete.append((stretch.first_row, piece, n_complete))
    return parts[0]


def _check_levels(name: str, levels: Counter[str]) -> None:
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"{name!r} has more than {_MOST_LEVELS:,} levels, so it is more like an id. Take it "
            "out of --categorical, or group its levels."
        )


def _census(dataset: Dataset, runner: Runner, missing: str) -> _Census:
    """Raises, with their place, for infinities, and for missing values unless `missing` serves."""
    rows, categorical = dataset.on(runner), dataset.roles.categorical
    jobs = [
        rows.job_on_sources(_count, block, categorical, missing == "drop")
        for block in rows.blocks(runner, rows.read_ns)
    ]
    census, names = (
        runner.total(jobs, "looking for missing values", _merged),
        [*dataset.names, *categorical],
    )

    def place(row: int, column: int) -> str:
        return f"{dataset.locate(int(row))}, column {names[column]!r}"

    if census.first_infinite:
        where = place(*census.first_infinite[0])
        raise InputError(f"There is an infinite value at {where}. Correct or remove it.")
    n_gaps = rows.n_rows - sum(count for *_, count in census.complete)
    if n_gaps and (missing == "error" or (missing == "drop" and n_gaps == rows.n_rows)):
        remedy = (
            "Leave those rows out with --missing drop, or a column with --exclude, or fill them "
            "with --missing mean."
        )
        if n_gaps == rows.n_rows:
            remedy = "Every row has one: leave columns out with --exclude or --columns."
        raise InputError(
            f"{census.n_missing.sum():,} value(s) are missing, in {n_gaps:,} of {rows.n_rows:,} "
            f"rows. The first is at {place(*census.first_missing[0])}. {remedy}"
        )
    return census


def explain_gaps(dataset: Dataset, runner: Runner) -> None:
    """Raise an error that counts the values that are not finite, and finds the first."""
    _census(replace(dataset, roles=dataset.roles._replace(categorical=())), runner, "error")


def _fills(dataset: Dataset, census: _Census, rule: str, runner: Runner) -> list[float]:
    rows, width = dataset.on(runner), len(dataset.names)
    n_present = rows.n_rows - census.n_missing
    names = [*dataset.names, *dataset.roles.categorical]
    if empty := [name for name, count in zip(names, n_present, strict=True) if not count]:
        raise InputError(f"{listed(empty)} has no value to fill with. Leave it out with --exclude.")
    means = census.sums / n_present[:width]
    if rule == "mean" or not width:
        return means.tolist()
    count = min(rows.n_rows, max(1001, int(costs.SAMPLE_BYTES / rows.row_bytes)))
    if count < rows.n_rows:
        dataset.notes.append(f"The medians are those of {count:,} rows, drawn at random.")
    drawn = rows.take(np.random.default_rng(0).choice(rows.n_rows, count, replace=False), runner)
    return [
        float(np.median(seen) if len(seen := column[~np.isnan(column)]) else mean)
        for column, mean in zip(drawn.T, means, strict=True)
    ]


def _learned(dataset: Dataset, runner: Runner, missing: str) -> tuple[Encoding, _Census]:
    census, categories = _census(dataset, runner, missing), []
    fills = _fills(dataset, census, missing, runner) if missing in ("mean", "median") else None
    for name, counts in zip(dataset.roles.categorical, census.levels, strict=True):
        _check_levels(name, counts)
        levels = sorted(counts, key=lambda level: (natural_sort_key(level), level))
        categories.append(Category(name, levels, max(levels, key=counts.__getitem__)))
        dataset.notes.append(f"One column for each level of {name}: {listed(levels)}.")
    return dataset.encoding._replace(fills=fills, categories=categories), census


def _repeated(
    dataset: Dataset, runner: Runner, missing: str, encoding: Encoding
) -> tuple[Encoding, _Census]:
    census, categories = _census(dataset, runner, missing), []
    for name, counts, known in zip(
        dataset.roles.categorical, census.levels, encoding.categories, strict=True
    ):
        categories.append(known._replace(name=name))
        if new := sorted(counts.keys() - set(known.levels)):
            rows = f"{sum(counts[level] for level in new):,} row(s)"
            dataset.notes.append(f"warning: {known.of_new_levels(new, rows)}")
    return encoding._replace(categories=categories), census


def prepared(dataset: Dataset, options: ReadOptions, runner: Runner) -> Dataset:
    """With categories one-hot, and with missing values filled or their rows left out."""
    model = options.model
    missing = options.missing or ("mean" if model and model.encoding.fills is not None else "error")
    fills = missing in ("mean", "median")
    if options.missing_numbers:
        dataset = dataset.with_stretches(marks=options.missing_numbers)
    if missing == "error" and not dataset.roles.categorical:
        return dataset
    if dataset.rows.is_sparse and (fills or dataset.roles.categorical):
        raise InputError("Sparse data takes neither --categorical nor a fill. Use --missing drop.")
    if model is None:
        encoding, census = _learned(dataset, runner, missing)
    else:
        values = model.encoding.fills
        if values is None and missing == "median":
            raise InputError("The model holds no medians. Fit it with --missing median.")
        values = (model.means if values is None else values) if fills else None
        encoding, census = _repeated(
            dataset, runner, missing, model.encoding._replace(fills=values)
        )
    dataset, names = dataset.with_stretches(encoding=encoding), dataset.names + encoding.level_names
    rows = dataset.rows
    if encoding.categories or fills:
        dtype = np.result_type(rows.dtype, np.float32)
        rows = replace(rows, n_columns=len(names), row_values=len(names), dtype=dtype)
        rows = replace(rows, column_names=None if rows.column_names is None else names)
    dataset = replace(dataset, rows=rows, names=names, encoding=encoding)
    if fills:
        dataset.notes.append(f"Filled {census.n_missing.sum():,} missing value(s).")
    return _complete(dataset, census) if missing == "drop" else dataset


def _complete(dataset: Dataset, census: _Census) -> Dataset:
    rows = dataset.rows
    stretches = {part.source.first_row: part.source for part in rows.parts}
    parts = tuple(
        Part(replace(stretches[first_row], complete_among=piece), count, count, streams=True)
        for first_row, piece, count in census.complete
        if count
    )
    n_dropped = rows.n_rows - (kept := replace(rows, parts=parts)).n_rows
    dataset.notes.append(f"Dropped {n_dropped:,} of {rows.n_rows:,} rows for missing values.")
    return replace(dataset, rows=kept, n_dropped=n_dropped)
