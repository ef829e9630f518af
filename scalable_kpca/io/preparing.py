"""Features from a file's columns: categories one-hot, and missing values filled or dropped."""

from dataclasses import replace

import numpy as np
from dask.utils import natural_sort_key

from ..data.names import listed
from ..data.rows import Part
from ..errors import InputError
from ..model.encoding import Category, Encoding
from ..parallel import costs
from ..parallel.runner import Runner
from .column_statistics import ColumnStatistics, check_levels, gather_statistics
from .dataset import Dataset
from .options import ReadOptions


def _fills(
    dataset: Dataset, statistics: ColumnStatistics, rule: str, runner: Runner
) -> list[float]:
    rows, width = dataset.on(runner), len(dataset.names)
    n_present = rows.n_rows - statistics.n_missing
    names = [*dataset.names, *dataset.roles.categorical]
    if empty := [name for name, count in zip(names, n_present, strict=True) if not count]:
        raise InputError(f"{listed(empty)} has no value to fill with. Leave it out with --exclude.")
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


def _learned(dataset: Dataset, runner: Runner, missing: str) -> tuple[Encoding, ColumnStatistics]:
    statistics, categories = gather_statistics(dataset, runner, missing), []
    fills = _fills(dataset, statistics, missing, runner) if missing in ("mean", "median") else None
    for name, counts in zip(dataset.roles.categorical, statistics.levels, strict=True):
        check_levels(name, counts)
        levels = sorted(counts, key=lambda level: (natural_sort_key(level), level))
        categories.append(Category(name, levels, max(levels, key=counts.__getitem__)))
        dataset.notes.append(f"One column for each level of {name}: {listed(levels)}.")
    return dataset.encoding._replace(fills=fills, categories=categories), statistics


def _repeated(
    dataset: Dataset, runner: Runner, missing: str, encoding: Encoding
) -> tuple[Encoding, ColumnStatistics]:
    statistics, categories = gather_statistics(dataset, runner, missing), []
    for name, counts, known in zip(
        dataset.roles.categorical, statistics.levels, encoding.categories, strict=True
    ):
        categories.append(known._replace(name=name))
        if new := sorted(counts.keys() - set(known.levels)):
            rows = f"{sum(counts[level] for level in new):,} row(s)"
            dataset.notes.append(f"warning: {known.of_new_levels(new, rows)}")
    return encoding._replace(categories=categories), statistics


def prepared(dataset: Dataset, options: ReadOptions, runner: Runner) -> Dataset:
    """With categories one-hot, and with missing values filled or their rows left out."""
    model = options.model
    missing = options.missing or ("mean" if model and model.encoding.fills is not None else "error")
    fills = missing in ("mean", "median")
    if missing == "error" and not dataset.roles.categorical:
        return dataset
    if dataset.rows.is_sparse and (fills or dataset.roles.categorical):
        raise InputError("Sparse data takes neither --categorical nor a fill. Use --missing drop.")
    if model is None:
        encoding, statistics = _learned(dataset, runner, missing)
    else:
        values = model.encoding.fills
        if values is None and missing == "median":
            raise InputError("The model holds no medians. Fit it with --missing median.")
        values = (model.means if values is None else values) if fills else None
        encoding, statistics = _repeated(
            dataset,
            runner,
            missing,
            model.encoding._replace(fills=values, na_values=options.na_values),
        )
    dataset, names = dataset.with_fragments(encoding=encoding), dataset.names + encoding.level_names
    rows = dataset.rows
    if encoding.categories or fills:
        dtype = np.result_type(rows.dtype, np.float32)
        rows = replace(rows, n_columns=len(names), row_values=len(names), dtype=dtype)
        rows = replace(rows, column_names=None if rows.column_names is None else names)
    dataset = replace(dataset, rows=rows, names=names, encoding=encoding)
    if fills:
        dataset.notes.append(f"Filled {statistics.n_missing.sum():,} missing value(s).")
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
