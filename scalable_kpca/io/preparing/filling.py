"""Features from a file's columns: categories one-hot, and missing values filled or dropped."""

from collections import Counter
from dataclasses import replace

import numpy as np
from dask.utils import natural_sort_key

from ...data.names import counted, listed
from ...data.rows import Part
from ...errors import InputError
from ...model.encoding import Category
from ...parallel import costs
from ...parallel.runner import Runner
from ..dataset import Dataset
from ..options import ReadOptions
from .column_statistics import ColumnStatistics, check_levels, gather_statistics


def _fills(
    dataset: Dataset, statistics: ColumnStatistics, rule: str, runner: Runner
) -> list[float]:
    rows = dataset.on(runner)
    width = len(dataset.names)
    n_present = rows.n_rows - statistics.n_missing
    names = [*dataset.names, *dataset.roles.categorical]
    if empty := [name for name, count in zip(names, n_present, strict=True) if not count]:
        raise InputError(
            f"There is no value at all in {listed(empty)}, so its gaps cannot be filled. Leave it "
            "out with --exclude."
        )
    means = statistics.sums / n_present[:width]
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


def _fitted(name: str, counts: Counter[str]) -> Category:
    check_levels(name, counts)
    levels = sorted(counts, key=lambda level: (natural_sort_key(level), level))
    return Category(name, levels, max(levels, key=counts.__getitem__))


def prepared(dataset: Dataset, options: ReadOptions, runner: Runner) -> Dataset:
    """By the encoding of the model, or else by one that is fitted to these rows."""
    model = options.model
    names = dataset.roles.categorical
    notes = dataset.notes
    values = model.encoding.fills if model else None
    missing = options.missing or ("error" if values is None else "mean")
    fills = missing in ("mean", "median")
    if missing == "error" and not names:
        return dataset
    if dataset.rows.is_sparse and (fills or names):
        raise InputError(
            "Sparse data cannot have --categorical columns, and its missing values cannot be "
            "filled. Leave that flag out, or use --missing drop."
        )
    if model and values is None and missing == "median":
        raise InputError("The model holds no medians. Fit it with --missing median.")
    known = model.encoding.categories if model else [*map(Category, names)]
    categories = [each._replace(name=name) for each, name in zip(known, names, strict=True)]
    statistics = gather_statistics(dataset, runner, missing, categories)
    if fills and values is None:
        values = model.means if model else _fills(dataset, statistics, missing, runner)
    if not model:
        categories = [*map(_fitted, names, statistics.levels)]
        notes += [f"One column for each level of {c.name}: {listed(c.levels)}." for c in categories]
    for each, counts in zip(categories, statistics.levels, strict=True):
        if new := sorted(counts.keys() - set(each.levels)):
            n_rows = sum(counts[level] for level in new)
            notes.append(f"warning: {each.of_new_levels(new, counted(n_rows, 'row'))}")
    encoding = dataset.encoding._replace(fills=values if fills else None, categories=categories)
    dataset, names = dataset.encoded_by(encoding), dataset.names + encoding.level_names
    rows = dataset.rows
    if encoding.categories or fills:
        dtype = np.result_type(rows.dtype, np.float32)
        rows = replace(rows, n_columns=len(names), row_values=len(names), dtype=dtype)
        rows = replace(rows, column_names=None if rows.column_names is None else names)
    dataset = replace(dataset, rows=rows, names=names)
    if fills:
        notes.append(f"Filled {counted(statistics.n_missing.sum(), 'missing value')}.")
    return _complete(dataset, statistics) if missing == "drop" else dataset


def _complete(dataset: Dataset, statistics: ColumnStatistics) -> Dataset:
    rows = dataset.rows
    fragments = {part.source.first_row: part.source for part in rows.parts}
    parts = tuple(
        Part(replace(fragments[first_row], complete_among=piece), count, count, streams=True)
        for first_row, piece, count in statistics.complete
        if count
    )
    n_dropped = rows.n_rows - (kept := replace(rows, parts=parts)).n_rows
    dataset.notes.append(f"Dropped {n_dropped:,} of {rows.n_rows:,} rows for missing values.")
    return replace(dataset, rows=kept, n_dropped=n_dropped)
