"""Whether a first row of numbers names the columns, as years or wavelengths do."""

import re
from contextlib import suppress

import numpy as np

from ...data.arrays import Array
from ...parallel.spans import extent
from .numbers import undecorated

# A value is far from a column if it lies so many of the column's ranges outside it.
_FAR = 3
_VERY_FAR = 20
# Few rows show little of the range, so a value must lie further out by this over their number.
_RANGES_FOR_ONE_ROW = 10
# A row lies outside the data if this share of its values does.
_MOST_VALUES = 0.75
# A column holds fractions if more than this share of its values are not whole.
_MOSTLY_FRACTIONS = 0.85

# A run is a stretch of values that only rises or only falls.
_LONG_RUN = 4
# So many values in a row are sorted by chance once in 360 times.
_UNLIKELY_RUN = 6
# The steps of an even run differ by no more than this share of the largest.
_STEP_TOLERANCE = 0.15
# A run stands out if less than this share of the rows below have it too.
_RARELY_SORTED = 0.1

# A row with fewer different values than these is seldom a header.
_LEAST_NAMES = 4
_LEAST_SORTED_NAMES = 3
# It takes so many rows to show that codes are unlike them, and more for any weaker sign.
_LEAST_ROWS_FOR_CODES = 4
_ENOUGH_ROWS = 8

_YEAR = re.compile(r"(1[6-9]|2[01])\d\d")
_FIRST_YEAR = 1600
_LAST_YEAR = 2199


def _value(cell: str) -> float:
    with suppress(ValueError):
        return float(undecorated(cell).replace(",", ".").replace("\u2212", "-"))
    return np.nan


def _longest_run(values: Array) -> tuple[slice, int]:
    """The longest stretch that only rises or only falls, and the sign of its steps."""
    # With NaN at both ends, the first and the last step break every run.
    steps = np.diff(values, prepend=np.nan, append=np.nan)
    runs = {}
    for sign in (1, -1):
        breaks = np.flatnonzero(~(sign * steps > 0))
        longest = int(np.diff(breaks).argmax())
        runs[sign] = slice(breaks[longest], breaks[longest + 1])
    sign = max(runs, key=lambda sign: extent(runs[sign]))
    return runs[sign], sign


class _Candidate:
    """A row of numbers that may be a header, and how it compares with the data below it."""

    def __init__(self, cells: list[str], row: Array, data: Array, has_words: bool) -> None:
        self.cells = cells
        self.row = row
        self.data = data
        self.has_words = has_words
        self.is_whole = all(map(str.isdecimal, cells))
        self.is_positions = cells == [str(number) for number in range(len(cells))]

        run, sign = _longest_run(row)
        self.run_length = extent(run)
        self.has_long_run = self.run_length >= _LONG_RUN
        is_one_run = self.run_length == len(row)
        is_half_a_run = 2 * self.run_length >= len(row)
        self.is_sorted = is_one_run or (self.has_long_run and (has_words or is_half_a_run))

        steps = np.diff(row[run])
        self.is_even = (
            self.is_sorted
            and self.has_long_run
            and np.ptp(steps) <= _STEP_TOLERANCE * abs(steps).max()
        )
        self.is_counting = (
            is_one_run and len(row) >= _LEAST_SORTED_NAMES and self.is_whole and np.ptp(steps) == 0
        )

        self.is_sorted_below = (sign * np.diff(data[:, run]) > 0).all(axis=1)
        self.order_stands_out = (
            self.is_sorted and len(data) > 0 and self.is_sorted_below.mean() < _RARELY_SORTED
        )

    def _values_outside(self, n_ranges: float) -> Array:
        """Which values lie this many ranges beyond the others in their column."""
        low = np.fmin.reduce(self.data)
        high = np.fmax.reduce(self.data)
        reach = (high - low) * (n_ranges + _RANGES_FOR_ONE_ROW / len(self.data))
        return (self.row > high + reach) | (self.row < low - reach)

    def _is_outside(self, n_ranges: float) -> bool:
        return len(self.data) >= 2 and bool(self._values_outside(n_ranges).mean() >= _MOST_VALUES)

    def years_name_columns(self) -> bool | None:
        """The verdict on a row of sorted years, which is a header unless the data is years too."""
        data = self.data
        if len(data) == 0:
            return True
        is_year = (data >= _FIRST_YEAR) & (data <= _LAST_YEAR) & (data % 1 == 0)
        if not is_year.all():
            return True
        if self.is_counting or not self.is_sorted_below.all():
            return None
        return False

    def is_surely_a_header(self) -> bool:
        is_far = self._is_outside(_FAR)
        if self.has_words and (self.order_stands_out or is_far):
            return True
        if is_far and self.has_long_run and (self.order_stands_out or self.is_even):
            return True
        # pandas names columns 0, 1, 2 and so on, which could be data only above other whole rows.
        return self.is_positions and self.is_counting and not (self.data % 1 == 0).all(axis=1).any()

    def could_be_a_header(self) -> bool:
        return (
            self._has_unusual_order()
            or self._is_whole_above_fractions()
            or self._holds_codes()
            or self._has_unusual_values()
        )

    def _has_unusual_order(self) -> bool:
        is_all_data_sorted = len(self.data) > 0 and self.is_sorted_below.all()
        if self.is_counting and not is_all_data_sorted:
            return True
        if not self.order_stands_out:
            return False
        if self.run_length >= _UNLIKELY_RUN or self.is_even:
            return True
        return self.has_long_run and self._is_outside(0)

    def _is_whole_above_fractions(self) -> bool:
        if not self.is_whole or len(self.data) < _ENOUGH_ROWS:
            return False
        could_be_names = len(set(self.cells)) >= _LEAST_NAMES or self.is_positions
        return could_be_names and bool(np.mean(self.data % 1 > 0) > _MOSTLY_FRACTIONS)

    def _holds_codes(self) -> bool:
        """Whether these are distinct whole numbers, most of which are unlike their columns."""
        are_distinct = len(set(self.cells)) == len(self.cells)
        if not (self.is_whole and are_distinct) or len(self.data) < _LEAST_ROWS_FOR_CODES:
            return False
        is_above_fractions = np.mean(self.data % 1 > 0, axis=0) > _MOSTLY_FRACTIONS
        is_unlike_column = self._values_outside(0) | is_above_fractions
        is_half_far = self._values_outside(_FAR).mean() >= 1 / 2
        return bool(is_unlike_column.mean() >= _MOST_VALUES or is_half_far)

    def _has_unusual_values(self) -> bool:
        n_distinct = len(set(self.cells))
        least_names = _LEAST_SORTED_NAMES if self.is_sorted else _LEAST_NAMES
        if n_distinct >= least_names and self._is_outside(_FAR):
            return True
        return n_distinct > 1 and len(self.data) >= _ENOUGH_ROWS and self._is_outside(_VERY_FAR)


def names_columns(cells: list[str], below: list[list[str]], has_words: bool) -> bool | None:
    """Whether a row is a header, or None if it could be either a header or data.

    `cells` are the numbers of the row, and `below` has the cells under them for each later row.
    `has_words` says whether the row also has words, in columns that hold numbers further down.
    """
    are_years = all(map(_YEAR.fullmatch, cells))
    if are_years and has_words:
        return True
    row = np.array([_value(cell) for cell in cells])
    if len(row) < 2 or not np.isfinite(row).any():
        return False

    data = np.array([[_value(cell) for cell in each] for each in below]).reshape(-1, len(row))
    candidate = _Candidate(cells, row, data, has_words)
    if are_years and candidate.is_sorted:
        return candidate.years_name_columns()
    if candidate.is_surely_a_header():
        return True
    if candidate.could_be_a_header():
        return None
    return False
