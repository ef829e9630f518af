"""Notes on numbers that may not be measurements."""

import re
from collections.abc import Sequence

import numpy as np

from ...data.arrays import Array
from ...data.rows import Rows
from ..columns import listed

ID_NAME = re.compile(r"(?i:(^|[ _.])id|^(index|row|row_?number))$|[a-z]I[dD]$")


def _id_notes(first_rows: Array, names: Sequence[str]) -> list[str]:
    """Features that look like labels: by their name, or as whole numbers that only rise."""
    steps, is_whole = np.diff(first_rows, axis=0), (first_rows % 1 == 0).all(axis=0)
    counting = (steps == 1).all(axis=0) & (len(steps) >= 2)
    counting |= is_whole & ((steps > 0).all(axis=0) | (steps < 0).all(axis=0)) & (len(steps) >= 7)
    pairs = zip(names, counting, strict=True)
    if not (suspects := [name for name, counts in pairs if counts or ID_NAME.search(name)]):
        return []
    return [
        f"This looks like a row number or an id, but is used as a feature: {listed(suspects)}. "
        "Set it aside with --id-column or --exclude."
    ]


def _marker_notes(first_rows: Array, names: Sequence[str]) -> list[str]:
    """A round negative number that recurs far below all other values, such as -999."""
    lowest = np.fmin.reduce(first_rows, axis=0)
    is_lowest = first_rows == lowest
    others = np.where(is_lowest, np.nan, first_rows)
    isolated = (lowest <= -9) & (lowest % 1 == 0) & (np.fmin.reduce(others, axis=0) > lowest / 4)
    if not (places := np.flatnonzero(isolated & (is_lowest.sum(axis=0) >= 3))).size:
        return []
    marker = lowest[places[0]]
    suspects = [names[place] for place in places.tolist() if lowest[place] == marker]
    return [
        f"{marker:g} recurs far below the other values of {listed(suspects)}. If it stands for "
        f"a missing value, pass --na-values={marker:g}."
    ]


def _header_notes(first_rows: Array) -> list[str]:
    """A first row of distinct whole numbers that, in most columns, is unlike the rest."""
    first, below = first_rows[0], first_rows[1:]
    if len(below) < 4 or len(np.unique(first[first % 1 == 0])) < max(2, len(first)):
        return []
    is_outside = (first < np.fmin.reduce(below)) | (first > np.fmax.reduce(below))
    if np.mean(is_outside | (np.mean(below % 1 > 0, axis=0) > 0.85)) < 0.75:
        return []
    return [
        "warning: The first row could name the columns, but is used as data. "
        "Pass --header or --no-header."
    ]


def _total_notes(last_rows: Array) -> list[str]:
    """A last row that, in most columns, is at least the sum of those just above it."""
    above, last = np.nan_to_num(last_rows[:-1]), np.abs(last_rows[-1])
    towers = last > 2 * np.abs(above).max(axis=0, initial=0)
    if len(above) < 3 or np.mean(towers & (last >= 0.99 * np.abs(above.sum(axis=0)))) < 0.5:
        return []
    return [
        "warning: The last row looks like a total, but is used as data. "
        "If it is one, pass --skip-footer 1."
    ]


def suspicions(
    rows: Rows, names: Sequence[str], *, may_have_header: bool = False, may_have_total: bool = False
) -> list[str]:
    """Judged from the first and last rows."""
    if not ((parts := rows.parts) and names):
        return []
    count, first, last = max(20, min(2000, 200_000 // len(names))), parts[0], parts[-1]
    first_rows = first.source[0 : min(first.n_rows, count)]
    with np.errstate(invalid="ignore", over="ignore"):
        notes = _id_notes(first_rows[:200], names) + _marker_notes(first_rows, names)
        if may_have_header:
            notes += _header_notes(first_rows)
        if may_have_total:
            notes += _total_notes(last.source[max(0, last.n_rows - count) : last.n_rows])
    return notes
