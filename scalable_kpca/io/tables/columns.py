"""Choosing the feature columns of a table, and saying what was chosen."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...data.arrays import Array
from ...data.rows import Rows
from ...errors import InputError
from ..options import ReadOptions

MOST_COLUMNS = 100_000
_ID_NAME = re.compile(r"(?i:(^|[ _.])id|^(index|row|row_?number))$|[a-z]I[dD]$")


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = [
        name if name.isprintable() and len(name) < 60 else repr(name[:57]) for name in names[:most]
    ]
    return ", ".join(shown) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def too_many_columns(count: int) -> InputError:
    return InputError(
        f"The table has {count:,} columns; the limit is {MOST_COLUMNS:,}. "
        "Save such data as .npy, zarr or svmlight."
    )


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def unique_names(names: Sequence[str]) -> list[str]:
    """Names without padding. A blank one becomes its position, and a repeat gets a suffix."""
    seen: Counter[str] = Counter()
    result = []
    for position, raw in enumerate(names):
        name = " ".join(raw.split()) or f"column_{position + 1}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}.{seen[name]}")
    return result


def find(wanted: Sequence[str], names: Sequence[str], whose: str) -> list[int]:
    """Positions of the wanted names: exactly, or else apart from letter case and padding."""
    exact = {name: position for position, name in enumerate(names)}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        loose.setdefault(_folded(name), []).append(position)
    found = [[exact[name]] if name in exact else loose.get(_folded(name), []) for name in wanted]
    if absent := [name for name, places in zip(wanted, found, strict=True) if not places]:
        raise InputError(
            f"The data has no column {listed(absent)}, which {whose}. "
            f"Its columns are: {listed(names, 40)}."
        )
    if unclear := [name for name, places in zip(wanted, found, strict=True) if len(places) > 1]:
        raise InputError(f"Several columns match {listed(unclear)}. Rename all but one.")
    return [places[0] for places in found]


@dataclass
class Selection:
    names: list[str]
    features: list[int]
    id_position: int | None
    left_out: dict[int, str] = field(default_factory=dict)  # position: why

    @property
    def feature_names(self) -> list[str]:
        return [self.names[position] for position in self.features]

    def notes(self) -> list[str]:
        notes = [f"Using {len(self.features):,} columns: {listed(self.feature_names, 30)}."]
        for reason in dict.fromkeys(self.left_out.values()):
            names = [self.names[place] for place, why in self.left_out.items() if why == reason]
            notes.append(f"Left out ({reason}): {listed(names, 30)}.")
        return notes


def select(names: list[str], unfit: dict[int, str], named: bool, options: ReadOptions) -> Selection:
    """`unfit` says why a column is no feature by default; `named`, whether names are the file's."""
    if len(names) > MOST_COLUMNS:
        raise too_many_columns(len(names))
    id_position = None
    if options.id_column is not None:
        (id_position,) = find([options.id_column], names, "--id-column names")
    reasons = dict.fromkeys(range(len(names)), "not asked for") | unfit
    if options.columns is not None:
        features = find(options.columns, names, "--columns names")
    elif options.model_columns is not None and named:
        features = find(options.model_columns, names, "the model was fitted on")
    else:
        features = [
            place for place in range(len(names)) if place not in unfit and place != id_position
        ]
    if not features:
        raise InputError(
            f"No numeric column was found among: {listed(names)}. If the numbers were misread, "
            "set --separator, --decimal or --encoding."
        )
    used = {*features, id_position}
    left_out = {place: why for place, why in reasons.items() if place not in used}
    return Selection(names, features, id_position, left_out)


def _id_notes(first_rows: Array, names: Sequence[str]) -> list[str]:
    """Features that look like labels: by their name, or by counting up in ones."""
    counting = (np.diff(first_rows, axis=0) == 1).all(axis=0) & (len(first_rows) >= 3)
    pairs = zip(names, counting, strict=True)
    if not (suspects := [name for name, counts in pairs if counts or _ID_NAME.search(name)]):
        return []
    return [
        f"This looks like a row number or an id, but is used as a feature: {listed(suspects)}. "
        "Set it aside with --id-column or --columns."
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


def _total_notes(last_rows: Array) -> list[str]:
    """A last row that, in most columns, is at least the sum of those just above it."""
    above, last = np.nan_to_num(last_rows[:-1]), np.abs(last_rows[-1])
    towers = last > 2 * np.abs(above).max(axis=0, initial=0)
    if len(above) < 3 or np.mean(towers & (last >= 0.99 * np.abs(above.sum(axis=0)))) < 0.5:
        return []
    return [
        "warning: The last row looks like a total, but is used as data. If it is one, remove it."
    ]


def suspicions(rows: Rows, names: Sequence[str], *, may_have_total: bool = False) -> list[str]:
    """Notes on numbers that may not be measurements, judged from the first and last rows."""
    if not (parts := [part for part in rows.parts if part.n_rows]):
        return []
    count, first, last = max(20, min(2000, 200_000 // len(names))), parts[0], parts[-1]
    first_rows = first.source[0 : min(first.n_rows, count)]
    with np.errstate(invalid="ignore", over="ignore"):
        notes = _id_notes(first_rows[:200], names) + _marker_notes(first_rows, names)
        if may_have_total:
            notes += _total_notes(last.source[max(0, last.n_rows - count) : last.n_rows])
    return notes
