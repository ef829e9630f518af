"""Whether a first row of numbers names the columns, as years, wavelengths or masses do."""

import re
from contextlib import suppress

import numpy as np

from ...data.arrays import Array
from .numbers import undecorated

_FAR, _VERY_FAR = 3, 20  # ranges of the values below
_LEAST_RUN = 4
_UNLIKELY_RUN = 6  # so many values in a row are sorted by chance once in 360 times
_ENOUGH_ROWS = 8


def _value(cell: str) -> float:
    with suppress(ValueError):
        return float(undecorated(cell).replace(",", ".").replace("\u2212", "-"))
    return np.nan


def _longest_run(values: Array) -> tuple[slice, float]:
    """The longest stretch that only rises or only falls, and which of the two."""
    runs = []
    for sign in (1, -1):
        ends = np.flatnonzero(~(sign * np.diff(values, prepend=np.nan, append=np.nan) > 0))
        longest = int(np.diff(ends).argmax())
        runs.append((slice(ends[longest], ends[longest + 1]), sign))
    return max(runs, key=lambda run: run[0].stop - run[0].start)


def _outside(row: Array, data: Array, ranges: float) -> Array:
    """Which values lie this many ranges beyond the others in their column."""
    low = np.fmin.reduce(data)
    high = np.fmax.reduce(data)
    reach = (high - low) * (ranges + 10 / len(data))  # few rows show little of the range
    return (row > high + reach) | (row < low - reach)


def _is_outside(row: Array, data: Array, ranges: float) -> bool:
    return len(data) >= 2 and bool(_outside(row, data, ranges).mean() >= 0.75)


def _are_codes(cells: list[str], row: Array, data: Array) -> bool:
    """Whole numbers, most of which lie outside their column's range or above fractions."""
    if len(data) < _LEAST_RUN or not all(map(str.isdecimal, cells)):
        return False
    is_odd = _outside(row, data, 0) | (np.mean(data % 1 > 0, axis=0) > 0.85)
    return bool(is_odd.mean() >= 0.75 or _outside(row, data, _FAR).mean() >= 0.5)


def names_columns(cells: list[str], below: list[list[str]], has_words: bool) -> bool | None:
    """Given a row's numbers and the cells under them. None where it could be either."""
    is_years = all(re.fullmatch(r"(1[6-9]|2[01])\d\d", cell) for cell in cells)
    row = np.array([_value(cell) for cell in cells])
    if (is_years and has_words) or len(row) < 2 or not np.isfinite(row).any():
        return is_years and has_words
    data = np.array([[_value(cell) for cell in each] for each in below]).reshape(-1, len(row))
    run, sign = _longest_run(row)
    length = run.stop - run.start
    steps = np.diff(row[run])
    is_sorted = length == len(row) or length >= max(_LEAST_RUN, 0 if has_words else len(row) / 2)
    is_count = length == len(row) >= 3 and not np.ptp(steps) and all(map(str.isdecimal, cells))
    others_sorted = (sign * np.diff(data[:, run]) > 0).all(axis=1)
    are_years_below = len(data) > 0 and ((data >= 1600) & (data < 2200) & (data % 1 == 0)).all()
    if is_years and is_sorted:
        return not are_years_below or (None if is_count or not others_sorted.all() else False)
    is_far = _is_outside(row, data, _FAR)
    is_long = length >= _LEAST_RUN
    stands_out = is_sorted and len(data) > 0 and others_sorted.mean() < 0.1
    is_even = is_sorted and is_long and np.ptp(steps) <= 0.15 * abs(steps).max()
    # Whole numbers above values that have fractions are written unlike them.
    is_unlike = all(map(str.isdecimal, cells)) and len(data) > 1 and np.mean(data % 1 > 0) > 0.85
    is_positions = cells == [str(number) for number in range(len(cells))]
    if (has_words and (stands_out or is_far)) or (is_far and is_long and (stands_out or is_even)):
        return True
    if is_positions and is_count and not (data % 1 == 0).all(axis=1).any():
        return True
    n_distinct = len(set(cells))
    is_odd = length >= _UNLIKELY_RUN or is_even or (is_long and _is_outside(row, data, 0))
    in_doubt = (
        (is_count and not (len(data) and others_sorted.all()))
        or (stands_out and is_odd)
        or (is_unlike and len(data) >= _ENOUGH_ROWS and (n_distinct >= _LEAST_RUN or is_positions))
        or (n_distinct == len(cells) and _are_codes(cells, row, data))
        or (is_far and n_distinct >= (3 if is_sorted else _LEAST_RUN))
        or (len(data) >= _ENOUGH_ROWS and n_distinct > 1 and _is_outside(row, data, _VERY_FAR))
    )
    return None if in_doubt else False
