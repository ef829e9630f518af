"""Numbers in a file that are not measurements: totals, row numbers and markers of missing values.

Where only one reading fits, it is taken, with a note. Otherwise the error names a flag for each.
"""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.arrays import Array
from ...data.markers import find_markers, ranges_of
from ...data.names import find, folded, listed
from ...data.rows import Rows
from ...errors import InputError
from ...parallel.runner import Runner
from ..dataset import Dataset
from ..options import Expected, ReadOptions
from .column_statistics import gather_statistics
from .columns import ID_NAME

_ROW_NAME = re.compile(
    r"(?i)id|index|idx|#|n[or°]\.?|(row|obs|record|serial)[ _.]?(n[or]\.?|num(ber)?)?"
    r"|unnamed: \d+(\.\d+)?|__index_level_\d+__|level_0"
)
_COUNTER_NAME = re.compile(r"(?i)#?(frame|step|iter(ation)?)|.+[ _.](n[or]\.?|num(ber)?|index)")
_CYCLE_NAME = re.compile(
    r"(?i)(.*[ _.])?(second|minute|h(ou)?r|(week)?day|week|mo(n|nth)?|mnth|doy)"
)
_LONGEST_CYCLE = 366
_YEAR_NAME = re.compile(r"(?i)year|^yr$")
_BLIND_TO_CONSTANTS = (  # None stands for a kernel, which is not asked about them.
    *(None, "canberra", "chebyshev", "cityblock", "euclidean", "mahalanobis", "minkowski"),
    *("seuclidean", "sqeuclidean"),
)
_ODDS = 10_000  # against any column of measurements in a table looking like a row number
_LEAST_ROWS = 5  # fewer show no pattern
_MOSTLY = 0.9  # a counter may skip, repeat or start again
_MOST_FOOTER_ROWS = 3  # a total may have a mean and a count below it
_LEAST_TOTALLED = 8  # among fewer rows, one is half of the sum by chance
_LONGEST_PEEK = 20_000  # rows in a row group; the end of a longer one is too dear to read first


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
    return bool(holds.sum() >= max(1 + (len(row) > 1), np.isfinite(row).sum() / 2))


def _stands_out(row: Array, others: Array) -> Array:
    low = np.fmin.reduce(others)
    high = np.fmax.reduce(others)
    return (row < low - (high - low) / 4) | (row > high + (high - low) / 4)


def _is_sum(row: Array, others: Array, sums: Array) -> bool:
    return _in_half(_stands_out(row, others) & np.isclose(row, sums, rtol=1e-3, atol=0), row)


def _may_be_total(row: Array, others: Array) -> bool:
    """Of these rows, or of more rows than these, as when some were deleted."""
    sums = np.nansum(others, axis=0)
    sizes = np.nansum(abs(others), axis=0)
    towers = (abs(row) > 2 * np.fmax.reduce(abs(others))) & (abs(row) >= 0.9 * sizes)
    return _is_sum(row, others, sums) or _in_half(towers & (abs(sums) == sizes), row)


def _without_total(dataset: Dataset, runner: Runner) -> Dataset:
    rows = dataset.rows
    if rows.parts[-1].row_group > _LONGEST_PEEK or len(tail := _last_rows(rows)) < 4:
        return dataset
    last = tail[-1]
    above = tail[:-1]
    if _in_half(_stands_out(last, above), last):
        sums = gather_statistics(dataset, runner, "mean").sums - np.nan_to_num(last)
        if _is_sum(last, above, sums):
            dataset.notes.append(
                "The last row is the sum of the others, and is left out. --skip-footer 0 keeps it."
            )
            return _without_last(dataset, 1)
    for count in range(1, 1 + min(_MOST_FOOTER_ROWS, len(tail) - 3)):
        if _may_be_total(tail[-count], tail[:-count]):
            raise InputError(
                f"There may be a total at {dataset.locate(rows.n_rows - count)}. If so, "
                f"pass --skip-footer {count}; if it is a measurement, --skip-footer 0."
            )
    return dataset


def _check_first_row(dataset: Dataset, head: Array) -> None:
    if len(head) >= _LEAST_ROWS and _may_be_total(head[0], head[1:]):
        raise InputError(
            f"There may be a total at {dataset.locate(0)}. If so, pass --header-rows 2; if "
            "it is a measurement, --header-rows 1."
        )


def _check_subtotals(dataset: Dataset, head: Array) -> None:
    sums = np.nancumsum(head, axis=0)
    largest = np.fmax.accumulate(abs(head))
    is_sum = np.isclose(head[1:], sums[:-1], rtol=1e-3, atol=0) & (abs(head[1:]) > 2 * largest[:-1])
    for row in 1 + np.flatnonzero(is_sum.any(axis=1)):
        if _in_half(is_sum[row - 1], head[row]):
            raise InputError(
                f"There is a sum of the rows above it at {dataset.locate(int(row))}. If it is a "
                "subtotal, remove those rows; if it is a measurement, pass --skip-footer 0."
            )


def _counts_rows(values: Array, width: int) -> bool:
    """Whether whole numbers rise, or never repeat, where chance would hardly do that."""
    steps = np.diff(values)
    unlikely = math.log(_ODDS * width)
    n_rising = (steps > 0).sum()
    rises = steps.min() >= 0 and n_rising >= _MOSTLY * len(steps)
    is_distinct = len(np.unique(values)) == len(values)
    expected_repeats = len(values) ** 2 / 2 / (np.ptp(values) + 1)
    return bool(
        (rises and math.lgamma(n_rising + 2) > unlikely)
        or (is_distinct and expected_repeats > unlikely)
    )


def _is_id(name: str, values: Array, place: int, width: int, are_totals: bool) -> bool | None:
    """Of a column of whole numbers. None if it could be either."""
    steps = np.diff(values)
    by_one = np.mean(steps == 1)
    is_counter = len(values) > 2 and by_one >= _MOSTLY
    is_distinct = len(np.unique(values)) == len(values)
    if _ROW_NAME.fullmatch(name):  # which could also be a diameter, a gas or a price index
        if is_counter or _counts_rows(values, width) or (is_distinct and name.lower() == "id"):
            return True
        return None if is_distinct or name.lower() == "id" else False
    if ID_NAME.search(name):
        return True
    if _YEAR_NAME.search(name) and values.min() > 1000 and values.max() < 2500:
        return False
    if by_one > 0.5 and len(values) >= _LEAST_ROWS and _COUNTER_NAME.fullmatch(name):
        return True
    # Hours and months start again too, but they say where in a day or a year a row lies.
    is_cycle = _CYCLE_NAME.fullmatch(name) and steps.min() < 0 and values.max() <= _LONGEST_CYCLE
    if (
        is_counter
        and len(values) >= (_LEAST_ROWS if place == 0 else 2 * _LEAST_ROWS)
        and not is_cycle
    ):
        return None
    is_running_total = are_totals and np.ptp(steps) > 0
    return None if _counts_rows(values, width) and not is_running_total else False


def _without_ids(dataset: Dataset, options: ReadOptions, head: Array) -> Dataset:
    names = dataset.names
    width = len(dataset.names)
    is_whole = ((head % 1 == 0) | np.isnan(head)).all(axis=0) & (np.isfinite(head).sum(axis=0) > 1)
    is_whole[find(options.measured, names, "--measured names")] = False
    are_totals = (np.diff(head, axis=0) >= 0).all(axis=0).sum() > max(2, _MOSTLY * width - 1)
    verdicts = {
        n: _is_id(names[n], head[np.isfinite(head[:, n]), n], n, width, are_totals)
        for n in np.flatnonzero(is_whole).tolist()
    }
    ids = [place for place, is_id in verdicts.items() if is_id]
    unclear = [names[place] for place, is_id in verdicts.items() if is_id is None]
    if unclear or len(ids) == len(names):
        name = (unclear or names)[0]
        typed = shlex.quote(name)
        flag = "--exclude" if options.transpose else "--id-column"
        raise InputError(
            f"Column {name!r} could be an id, such as a row number. If it is, pass {flag} "
            f"{typed}; if it is a measurement, --measured {typed}."
        )
    return dataset.without(ids, "an id; --id-column copies it, and --measured fits it")


def screened(
    dataset: Dataset, options: ReadOptions, runner: Runner, kind: str, *, has_own_ids: bool
) -> Dataset:
    """Without a total or ids, as the first and the last rows show them."""
    is_text = kind in ("csv", "xlsx")
    if options.skip_footer and not (is_text or kind in ("parquet", "arff") or options.transpose):
        dataset = _without_last(dataset, options.skip_footer)  # readers of parts see to each part
    if (
        dataset.rows.is_sparse
        or options.is_monitored
        or not (dataset.rows.n_rows and dataset.names)
    ):
        return dataset
    with np.errstate(invalid="ignore", over="ignore"):
        # Once transposed, its rows are not those that the flags for a header and a footer count.
        may_have_total = options.skip_footer is None and not options.transpose
        dataset = _without_total(dataset, runner) if may_have_total else dataset
        head = _first_rows(dataset.rows)
        if may_have_total:
            _check_subtotals(dataset, head)
        if may_have_total and is_text and dataset.rows.column_names and not options.header_rows:
            _check_first_row(dataset, head)
        if options.model or options.columns or has_own_ids:
            return dataset
        return _without_ids(dataset, options, head)


def _check_for_total(ranges: Array, sums: Array) -> None:
    """Wherever a total stands, it is half of the sum."""
    farthest = np.where(sums > 0, -ranges[1], ranges[0])
    # In a column of a few small counts, one is often half of them.
    is_half = np.isclose(2 * farthest, sums, rtol=1e-3, atol=0) & (sums != 0)
    is_half &= (farthest % 1 != 0) | (abs(farthest) > _LEAST_TOTALLED)
    if _in_half(is_half, sums):
        raise InputError(
            "One row is the sum of all the others. If it is a total, remove it: --skip-footer 1 "
            "leaves out a last row, and --exclude a transposed sample. If it is a measurement, "
            "pass --skip-footer 0."
        )


def check_for_markers(names: Sequence[str], model: Expected | None, ranges: Array) -> None:
    if model:  # a few new rows show little of what is usual
        usual = model.usual_range()
        width = len(model.means)
        ranges = np.minimum(ranges[:, :width], ranges_of(usual))
    if markers := find_markers(ranges):
        marker, columns = next(iter(markers.items()))
        spelled = ",".join(repr(each).removesuffix(".0") for each in markers)
        raise InputError(
            f"{marker:g} lies far from all other values of {listed([names[n] for n in columns])}. "
            f"If it stands for a missing value, pass --na-values={spelled} and choose --missing; "
            "if it is a measurement, pass --no-markers."
        )


def _check_for_constants(names: Sequence[str], ranges: Array, metric: str) -> None:
    lowest = ranges[0]
    highest = -ranges[1]
    is_presence = ((lowest >= 0) & (highest <= 1)).all()  # where a species may be everywhere
    is_constant = (lowest == highest) & (lowest != 0) & ~(is_presence & (lowest == 1))
    if constants := [name for name, flag in zip(names, is_constant, strict=False) if flag]:
        typed = shlex.quote(",".join(constants))
        raise InputError(
            f"All rows have the same value in {listed(constants)}, and that changes every {metric} "
            f"distance. If it is bookkeeping, pass --exclude {typed}; if it is a measurement, "
            f"--measured {typed}."
        )


def watched(dataset: Dataset, options: ReadOptions) -> Dataset:
    """A marker or a total can be in any row, so the first read of all the rows looks for them."""
    seeks_total = options.skip_footer is None and options.header_rows is None and not options.model
    seeks_total = seeks_total and dataset.rows.n_rows >= _LEAST_TOTALLED
    measured = {*map(folded, options.measured)}
    seeks_constants = options.distance not in _BLIND_TO_CONSTANTS and not (
        options.model or options.columns
    )
    seeks_constants = seeks_constants and dataset.rows.n_rows >= _LEAST_ROWS

    def check(ranges: Array, sums: Array) -> None:
        if not options.no_markers:
            check_for_markers(dataset.names, options.model, ranges)
        if seeks_constants:
            places = [n for n in range(width) if folded(dataset.names[n]) not in measured]
            _check_for_constants(
                [dataset.names[n] for n in places], ranges[:, places], str(options.distance)
            )
        if seeks_total:
            _check_for_total(ranges[:, :width], sums[:width])

    width = len(dataset.names) - len(dataset.encoding.level_names)
    if dataset.rows.is_sparse or options.is_monitored or options.holds_distances:
        return dataset
    if options.no_markers and not (seeks_total or seeks_constants):
        return dataset
    return replace(dataset, rows=replace(dataset.rows, check_ranges=check))
