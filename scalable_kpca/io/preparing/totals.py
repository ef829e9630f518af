"""Rows that hold the sum of other rows, as spreadsheets often have."""

from dataclasses import replace

import numpy as np

from ...data.arrays import Array
from ...errors import InputError
from ...parallel.runner import Runner
from ..dataset import Dataset
from .column_statistics import gather_statistics

# Totals are often rounded, so they match a sum only to this relative tolerance.
_TOLERANCE = 1e-3
# A value stands out if it is beyond the others by this share of their range.
_MARGIN = 1 / 4
# A total is more than this many times the largest of its terms.
_LEAST_RATIO_TO_TERMS = 2
# A total of more rows than are seen has at least this share of the sum of those that are.
_LEAST_SHARE_OF_SUM = 0.9
# A total may have a mean and a count below it.
_MOST_FOOTER_ROWS = 3
_LEAST_ROWS_ABOVE_TOTAL = 3
# In a column of small counts, whose largest is no more than this, one is often half of the sum.
_LARGEST_SMALL_COUNT = 8


def without_last_rows(dataset: Dataset, count: int) -> Dataset:
    parts = list(dataset.rows.parts)
    while count and parts:
        last = parts.pop()
        if last.n_rows > count:
            parts.append(replace(last, n_rows=last.n_rows - count))
        count = max(0, count - last.n_rows)
    return replace(dataset, rows=replace(dataset.rows, parts=tuple(parts), whole=None))


def _holds_in_half(holds: Array, row: Array) -> bool:
    """Whether something holds in half of the columns in which the row has a value, and in two.

    The other columns of a total may hold means, or an id. A lone column is enough by itself.
    """
    least = 2 if len(row) > 1 else 1
    return bool(holds.sum() >= max(least, np.isfinite(row).sum() / 2))


def _equals_sum(values: Array, sums: Array) -> Array:
    return np.isclose(values, sums, rtol=_TOLERANCE, atol=0)


def _stands_out(row: Array, others: Array) -> Array:
    low = np.fmin.reduce(others)
    high = np.fmax.reduce(others)
    margin = _MARGIN * (high - low)
    return (row < low - margin) | (row > high + margin)


def _is_sum(row: Array, others: Array, sums: Array) -> bool:
    return _holds_in_half(_stands_out(row, others) & _equals_sum(row, sums), row)


def _may_be_total(row: Array, others: Array) -> bool:
    """Whether a row may be the total of the others, or of more rows, as when some were deleted."""
    sums = np.nansum(others, axis=0)
    if _is_sum(row, others, sums):
        return True
    sizes = np.nansum(abs(others), axis=0)
    has_one_sign = abs(sums) == sizes
    exceeds_terms = abs(row) > _LEAST_RATIO_TO_TERMS * np.fmax.reduce(abs(others))
    reaches_sum = abs(row) >= _LEAST_SHARE_OF_SUM * sizes
    return _holds_in_half(has_one_sign & exceeds_terms & reaches_sum, row)


def without_total(dataset: Dataset, tail: Array, runner: Runner) -> Dataset:
    """Leave out a last row that is the sum of the others, and refuse one that only may be.

    `tail` holds the last rows of the dataset.
    """
    most_footer_rows = min(_MOST_FOOTER_ROWS, len(tail) - _LEAST_ROWS_ABOVE_TOTAL)
    if most_footer_rows < 1:
        return dataset

    last = tail[-1]
    above = tail[:-1]
    if _holds_in_half(_stands_out(last, above), last):
        sums = gather_statistics(dataset, runner, "mean").sums - np.nan_to_num(last)
        if _is_sum(last, above, sums):
            dataset.notes.append(
                "The last row is the sum of the others, and is left out. --skip-footer 0 keeps it."
            )
            return without_last_rows(dataset, 1)

    for count in range(1, most_footer_rows + 1):
        if _may_be_total(tail[-count], tail[:-count]):
            raise InputError(
                f"There may be a total at {dataset.locate(dataset.rows.n_rows - count)}. If so, "
                f"pass --skip-footer {count}; if it is a measurement, --skip-footer 0."
            )
    return dataset


def check_first_row(dataset: Dataset, head: Array) -> None:
    if _may_be_total(head[0], head[1:]):
        raise InputError(
            f"There may be a total at {dataset.locate(0)}. If so, pass --header-rows 2; if "
            "it is a measurement, --header-rows 1."
        )


def check_subtotals(dataset: Dataset, head: Array) -> None:
    below_first = head[1:]
    sums_above = np.nancumsum(head, axis=0)[:-1]
    largest_above = np.fmax.accumulate(abs(head))[:-1]
    exceeds_terms = abs(below_first) > _LEAST_RATIO_TO_TERMS * largest_above
    is_sum = _equals_sum(below_first, sums_above) & exceeds_terms
    for place in np.flatnonzero(is_sum.any(axis=1)).tolist():
        if _holds_in_half(is_sum[place], below_first[place]):
            raise InputError(
                f"There is a sum of the rows above it at {dataset.locate(place + 1)}. If it is a "
                "subtotal, remove those rows; if it is a measurement, pass --skip-footer 0."
            )


def check_for_total(lowest: Array, highest: Array, sums: Array) -> None:
    """Refuse a total in any row. Wherever it stands, it is half of its column's sum."""
    farthest = np.where(sums > 0, highest, lowest)
    is_half = _equals_sum(2 * farthest, sums) & (sums != 0)
    is_half &= (farthest % 1 != 0) | (abs(farthest) > _LARGEST_SMALL_COUNT)
    if _holds_in_half(is_half, sums):
        raise InputError(
            "One row is the sum of all the others. If it is a total, remove it: --skip-footer 1 "
            "leaves out a last row, and --exclude a transposed sample. If it is a measurement, "
            "pass --skip-footer 0."
        )
