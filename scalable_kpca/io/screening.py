"""Numbers in a file that are not measurements: totals, row numbers and markers of missing values.

Where only one reading fits, it is taken, with a note. Otherwise the error names a flag for each.
"""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..data.arrays import Array
from ..data.markers import find_markers, ranges_of
from ..data.rows import Rows
from ..errors import InputError
from ..parallel.runner import Runner
from .census import take_census
from .columns import ID_NAME, find, listed
from .dataset import Dataset
from .options import Expected, ReadOptions

_ROW_NAME = re.compile(
    r"(?i)index|idx|#|n[or°]\.?|(row|obs|record|serial)[ _.]?(n[or]\.?|num(ber)?)?"
    r"|unnamed: \d+(\.\d+)?|__index_level_\d+__|level_0"
)
_YEAR_NAME = re.compile(r"(?i)year|^yr$")
_ODDS = 10_000  # against any column of measurements in a table looking like a row number
_LEAST_ROWS = 5  # fewer show no pattern
_MOST_FOOTER_ROWS = 3  # a total may have a mean and a count below it
_LONGEST_TOTALLED = 20_000  # no one adds a total to a longer row group, which is dear to read


def _sample_size(rows: Rows) -> int:
    return max(20, min(2000, 200_000 // rows.n_columns))


def _first_rows(rows: Rows) -> Array:
    part = rows.parts[0]
    return part.source[0 : min(part.n_rows, _sample_size(rows))].astype(float)


def _last_rows(rows: Rows) -> Array:
    part = rows.parts[-1]
    return part.source[max(0, part.n_rows - _sample_size(rows)) : part.n_rows].astype(float)


def _without_last(dataset: Dataset, count: int) -> Dataset:
    parts = list(dataset.rows.parts)
    while count and parts:
        last = parts.pop()
        parts += [replace(last, n_rows=last.n_rows - count)] * (last.n_rows > count)
        count = max(0, count - last.n_rows)
    return replace(dataset, rows=replace(dataset.rows, parts=tuple(parts), whole=None))


def _in_half(holds: Array, row: Array) -> bool:
    """Of the columns in which the row has a value. The others may hold means, or an id."""
    return bool(holds.sum() >= max(min(2, len(row)), np.isfinite(row).sum() / 2))


def _stands_out(row: Array, others: Array) -> Array:
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    return (row < low - (high - low) / 4) | (row > high + (high - low) / 4)


def _is_sum(row: Array, others: Array, sums: Array) -> bool:
    return _in_half(_stands_out(row, others) & np.isclose(row, sums, rtol=1e-3, atol=0), row)


def _may_be_total(row: Array, others: Array) -> bool:
    """Of these rows, or of more rows than these, as when some were deleted."""
    sums, sizes = np.nansum(others, axis=0), np.nansum(abs(others), axis=0)
    towers = (abs(row) > 2 * np.fmax.reduce(abs(others))) & (abs(row) >= 0.9 * sizes)
    return _is_sum(row, others, sums) or _in_half(towers & (abs(sums) == sizes), row)


def _without_total(dataset: Dataset, options: ReadOptions, runner: Runner) -> Dataset:
    rows = dataset.rows
    if rows.parts[-1].granule > _LONGEST_TOTALLED or len(tail := _last_rows(rows)) < 4:
        return dataset
    last, above = tail[-1], tail[:-1]
    if _in_half(_stands_out(last, above), last):
        sums = take_census(dataset, runner, "mean").sums - np.nan_to_num(last)
        if _is_sum(last, above, sums):
            dataset.notes.append(
                "The last row is the sum of the others, and is left out. --skip-footer 0 keeps it."
            )
            return _without_last(dataset, 1)
    # Among new rows for a model, one that towers over the rest is what a monitor is there to find.
    for count in range(1, 1 + min(_MOST_FOOTER_ROWS, len(tail) - 3) * (options.model is None)):
        if _may_be_total(tail[-count], tail[:-count]):
            raise InputError(
                f"The row at {dataset.locate(rows.n_rows - count)} could be a total. If it is, "
                f"pass --skip-footer {count}; if it is a measurement, --skip-footer 0."
            )
    return dataset


def _check_first_row(dataset: Dataset, head: Array) -> None:
    if len(head) >= _LEAST_ROWS and _may_be_total(head[0], head[1:]):
        raise InputError(
            f"The row at {dataset.locate(0)} could be a total. If it is, pass --header-rows 2; if "
            "it is a measurement, --header-rows 1."
        )


def _are_distinct(head: Array) -> Array:
    return np.all(np.diff(np.sort(head, axis=0), axis=0) > 0, axis=0)


def _count_rows(head: Array) -> Array:
    """Which columns of whole numbers rise, or never repeat, where chance would hardly do that."""
    n_rows, width = head.shape
    steps, unlikely = np.diff(head, axis=0), math.log(_ODDS * width)
    rises = (steps > 0).all(axis=0)
    if rises.sum() > max(2, width / 2):  # a table of running totals
        return np.zeros(width, bool)
    expected_repeats = n_rows**2 / 2 / (np.ptp(head, axis=0) + 1)
    counts = rises & (math.lgamma(n_rows + 1) > unlikely)
    counts |= _are_distinct(head) & (expected_repeats > unlikely)
    counts[0] |= n_rows >= _LEAST_ROWS and (steps[:, 0] == 1).all()
    return counts


def _without_ids(dataset: Dataset, options: ReadOptions, head: Array) -> Dataset:
    names, is_whole = dataset.names, (head % 1 == 0).all(axis=0)
    is_whole[find(options.measured, names, "--measured names")] = False
    counts, are_distinct = _count_rows(head), _are_distinct(head)
    ids, unclear = [], []
    for place in np.flatnonzero(is_whole).tolist():
        name, values = names[place], head[:, place]
        is_year = _YEAR_NAME.search(name) and values.min() > 1000 and values.max() < 2500
        if ID_NAME.search(name) or (_ROW_NAME.fullmatch(name) and are_distinct[place]):
            ids.append(place)
        elif counts[place] and not is_year:
            unclear.append(name)
    if unclear or len(ids) == len(names):
        name = (unclear or names)[0]
        typed = shlex.quote(name)
        flag = "--id-column" if dataset.has_label_columns else "--exclude"
        raise InputError(
            f"Column {name!r} could number the rows. If it does, pass {flag} {typed}; if it is a "
            f"measurement, --measured {typed}."
        )
    if not ids:
        return dataset
    dataset.notes.append(
        f"Left out (an id; --id-column copies it, and --measured fits it): "
        f"{listed([names[place] for place in ids], 30)}."
    )
    return dataset.with_columns([place for place in range(len(names)) if place not in ids])


def screened(dataset: Dataset, options: ReadOptions, runner: Runner, *, is_text: bool) -> Dataset:
    """Without a total or ids, as the first and the last rows show them."""
    if options.skip_footer and not is_text:  # whose reader has seen to that
        dataset = _without_last(dataset, options.skip_footer)
    if dataset.rows.is_sparse or not (dataset.rows.n_rows and dataset.names):
        return dataset
    with np.errstate(invalid="ignore", over="ignore"):
        if options.skip_footer is None:
            dataset = _without_total(dataset, options, runner)
        if options.model:
            return dataset
        head = _first_rows(dataset.rows)
        if is_text and dataset.rows.column_names and options.header_rows is None:
            _check_first_row(dataset, head)
        return dataset if options.columns else _without_ids(dataset, options, head)


def _refuse_markers(names: Sequence[str], model: Expected | None, ranges: Array) -> None:
    if model:  # a few new rows show little of what is usual
        usual, width = model.usual_range(), len(model.means)
        ranges = np.minimum(ranges[:, :width], ranges_of(usual))
    if markers := find_markers(ranges):
        marker, columns = next(iter(markers.items()))
        spelled = ",".join(repr(each).removesuffix(".0") for each in markers)
        raise InputError(
            f"{marker:g} lies far from all other values of {listed([names[n] for n in columns])}. "
            f"If it stands for a missing value, pass --na-values={spelled} and choose --missing; "
            "if it is a measurement, pass --no-markers."
        )


def watching_for_markers(dataset: Dataset, options: ReadOptions) -> Dataset:
    """A marker can be in any row, so the first read of all the rows looks for it."""
    if options.no_markers or dataset.rows.is_sparse:
        return dataset
    check = partial(_refuse_markers, dataset.names, options.model)
    return replace(dataset, rows=replace(dataset.rows, check_ranges=check))
