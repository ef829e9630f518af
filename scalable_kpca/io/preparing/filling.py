"""Features from a file's columns: categories one-hot, and missing values filled or dropped."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from dask.utils import natural_sort_key

from ...data.names import counted, listed
from ...data.rows import Part
from ...errors import InputError
from ...model.encoding import Category, Encoding
from ...parallel import costs
from ...parallel.runner import Runner
from ..dataset import Dataset
from ..options import ReadOptions
from .column_statistics import ColumnStatistics, check_levels, gather_statistics

_LEAST_ROWS_FOR_MEDIANS = 1001


def _fill_values(
    dataset: Dataset, statistics: ColumnStatistics, rule: str, runner: Runner
) -> list[float]:
    """The mean or the median of each numeric column, as the `rule` says."""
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

    n_affordable = int(costs.SAMPLE_BYTES / rows.row_bytes)
    n_drawn = min(rows.n_rows, max(_LEAST_ROWS_FOR_MEDIANS, n_affordable))
    if n_drawn < rows.n_rows:
        dataset.notes.append(f"The medians are those of {n_drawn:,} rows, drawn at random.")
    indices = np.random.default_rng(0).choice(rows.n_rows, n_drawn, replace=False)
    medians = []
    for column, mean in zip(rows.take(indices, runner).T, means, strict=True):
        present = column[~np.isnan(column)]
        medians.append(float(np.median(present) if len(present) else mean))
    return medians


def _fitted_category(name: str, counts: Counter[str]) -> Category:
    check_levels(name, counts)
    levels = sorted(counts, key=lambda level: (natural_sort_key(level), level))
    most_common = max(levels, key=lambda level: counts[level])
    return Category(name, levels, most_common)


def _warnings_of_new_levels(
    categories: Sequence[Category], statistics: ColumnStatistics
) -> list[str]:
    warnings = []
    for category, counts in zip(categories, statistics.levels, strict=True):
        if new := sorted(counts.keys() - set(category.levels)):
            n_rows = sum(counts[level] for level in new)
            warnings.append(f"warning: {category.of_new_levels(new, counted(n_rows, 'row'))}")
    return warnings


def _encoded(dataset: Dataset, encoding: Encoding) -> Dataset:
    """The dataset with its gaps filled and a column for each level, as the encoding says."""
    names = dataset.names + encoding.level_names
    dataset = dataset.encoded_by(encoding)
    rows = dataset.rows
    if encoding.categories or encoding.fills is not None:
        rows = replace(
            rows,
            n_columns=len(names),
            row_values=len(names),
            dtype=np.result_type(rows.dtype, np.float32),
            column_names=None if rows.column_names is None else names,
        )
    return replace(dataset, rows=rows, names=names)


def _only_complete_rows(dataset: Dataset, statistics: ColumnStatistics) -> Dataset:
    rows = dataset.rows
    fragments = {part.source.first_row: part.source for part in rows.parts}
    parts = []
    for run in statistics.complete:
        if run.n_rows:
            fragment = replace(fragments[run.first_row], complete_among=run.rows)
            parts.append(Part(fragment, run.n_rows, run.n_rows, streams=True))

    kept = replace(rows, parts=tuple(parts))
    n_dropped = rows.n_rows - kept.n_rows
    dataset.notes.append(f"Dropped {n_dropped:,} of {rows.n_rows:,} rows for missing values.")
    return replace(dataset, rows=kept, n_dropped=n_dropped)


def prepared(dataset: Dataset, options: ReadOptions, runner: Runner) -> Dataset:
    """The dataset in the model's encoding, or else in one that is fitted to these rows."""
    model = options.model
    categorical = dataset.roles.categorical
    known_fills = model.encoding.fills if model else None
    missing = options.missing or ("error" if known_fills is None else "mean")
    is_filled = missing in ("mean", "median")
    if missing == "error" and not categorical:
        return dataset
    if dataset.rows.is_sparse and (is_filled or categorical):
        raise InputError(
            "Sparse data cannot have --categorical columns, and its missing values cannot be "
            "filled. Leave that flag out, or use --missing drop."
        )
    if model and known_fills is None and missing == "median":
        raise InputError("The model holds no medians. Fit it with --missing median.")

    if model:
        # The file may spell a category's name otherwise than the model does.
        pairs = zip(model.encoding.categories, categorical, strict=True)
        categories = [category._replace(name=name) for category, name in pairs]
    else:
        categories = [Category(name) for name in categorical]
    statistics = gather_statistics(dataset, runner, missing, categories)

    if not is_filled:
        fills = None
    elif model:
        fills = model.means if known_fills is None else known_fills
    else:
        fills = _fill_values(dataset, statistics, missing, runner)

    if model:
        dataset.notes.extend(_warnings_of_new_levels(categories, statistics))
    else:
        categories = list(map(_fitted_category, categorical, statistics.levels))
        for category in categories:
            dataset.notes.append(
                f"One column for each level of {category.name}: {listed(category.levels)}."
            )

    dataset = _encoded(dataset, dataset.encoding._replace(fills=fills, categories=categories))
    if is_filled:
        dataset.notes.append(f"Filled {counted(statistics.n_missing.sum(), 'missing value')}.")
    if missing == "drop":
        return _only_complete_rows(dataset, statistics)
    return dataset
