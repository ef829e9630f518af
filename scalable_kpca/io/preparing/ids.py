"""Columns of whole numbers that number or name the rows, and so are not measurements."""

import math
import re
import shlex
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from ...data.arrays import Array
from ...data.names import find
from ...errors import InputError
from ..dataset import Dataset
from ..options import ReadOptions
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
_EARLIEST_YEAR = 1001
_LATEST_YEAR = 2499

# These are the odds against any column of measurements in a table looking like a row number.
_ODDS = 10_000
# Fewer rows than this show no pattern.
LEAST_ROWS_FOR_PATTERN = 5
# A counter may skip, repeat or start again, so only this share of its steps must be regular.
_REGULAR_SHARE = 0.9
# This share is enough where the column's name says that it counts.
_REGULAR_SHARE_IF_NAMED = 0.5
# A table holds running totals if this share of its columns never fall.
_RUNNING_TOTALS_SHARE = 0.9


class _Verdict(Enum):
    ID = auto()
    MEASUREMENT = auto()
    UNCLEAR = auto()


def _is_distinct(values: Array) -> bool:
    return len(np.unique(values)) == len(values)


def _counts_rows(values: Array, width: int) -> bool:
    """Whether whole numbers rise, or never repeat, where chance would hardly do that."""
    log_odds = math.log(_ODDS * width)

    # By chance, n distinct values are in rising order once in n! times.
    steps = np.diff(values)
    n_rising = (steps > 0).sum()
    rises = steps.min() >= 0 and n_rising >= _REGULAR_SHARE * len(steps)
    if rises and math.lgamma(n_rising + 2) > log_odds:
        return True

    # By chance, there is no repeat once in exp(expected_repeats) times.
    expected_repeats = len(values) ** 2 / 2 / (np.ptp(values) + 1)
    return bool(_is_distinct(values) and expected_repeats > log_odds)


def _verdict_on_row_name(name: str, values: Array, width: int, is_counter: bool) -> _Verdict:
    """Judge a column named like ID, No or index, which may also be a diameter, a gas or a price."""
    is_distinct = _is_distinct(values)
    is_named_id = name.lower() == "id"
    if is_counter or _counts_rows(values, width) or (is_distinct and is_named_id):
        return _Verdict.ID
    if is_distinct or is_named_id:
        return _Verdict.UNCLEAR
    return _Verdict.MEASUREMENT


def _verdict(name: str, values: Array, place: int, width: int, among_totals: bool) -> _Verdict:
    """Judge a column of whole numbers, which may stand in a table of running totals."""
    steps = np.diff(values)
    share_by_one = np.mean(steps == 1)
    is_counter = len(values) > 2 and bool(share_by_one >= _REGULAR_SHARE)

    if _ROW_NAME.fullmatch(name):
        return _verdict_on_row_name(name, values, width, is_counter)
    if ID_NAME.search(name):
        return _Verdict.ID
    if _YEAR_NAME.search(name) and values.min() >= _EARLIEST_YEAR and values.max() <= _LATEST_YEAR:
        return _Verdict.MEASUREMENT
    may_count = share_by_one > _REGULAR_SHARE_IF_NAMED and len(values) >= LEAST_ROWS_FOR_PATTERN
    if may_count and _COUNTER_NAME.fullmatch(name):
        return _Verdict.ID

    # Hours and months start again too, but they say where in a day or a year a row lies.
    is_cycle = _CYCLE_NAME.fullmatch(name) and steps.min() < 0 and values.max() <= _LONGEST_CYCLE
    # Row numbers usually come first, so a later column needs more evidence.
    least_rows = LEAST_ROWS_FOR_PATTERN if place == 0 else 2 * LEAST_ROWS_FOR_PATTERN
    if is_counter and len(values) >= least_rows and not is_cycle:
        return _Verdict.UNCLEAR
    is_running_total = among_totals and np.ptp(steps) > 0
    if _counts_rows(values, width) and not is_running_total:
        return _Verdict.UNCLEAR
    return _Verdict.MEASUREMENT


def without_ids(dataset: Dataset, options: ReadOptions, head: Array) -> Dataset:
    """Leave out the columns that are ids in the first rows, and refuse those that only may be."""
    names = dataset.names
    width = len(names)
    is_whole = ((head % 1 == 0) | np.isnan(head)).all(axis=0)
    is_candidate = is_whole & (np.isfinite(head).sum(axis=0) > 1)
    is_candidate[find(options.measured, names, "--measured names")] = False
    n_never_falling = (np.diff(head, axis=0) >= 0).all(axis=0).sum()
    among_totals = n_never_falling > max(2, _RUNNING_TOTALS_SHARE * width - 1)

    ids = []
    unclear = []
    for place in np.flatnonzero(is_candidate).tolist():
        column = head[:, place]
        verdict = _verdict(names[place], column[np.isfinite(column)], place, width, among_totals)
        if verdict is _Verdict.ID:
            ids.append(place)
        elif verdict is _Verdict.UNCLEAR:
            unclear.append(names[place])

    if unclear or len(ids) == width:
        name = unclear[0] if unclear else names[0]
        typed = shlex.quote(name)
        flag = "--exclude" if options.transpose else "--id-column"
        raise InputError(
            f"Column {name!r} could be an id, such as a row number. If it is, pass {flag} "
            f"{typed}; if it is a measurement, --measured {typed}."
        )
    if ids and not dataset.encoding.id_columns:
        dataset = replace(dataset, encoding=dataset.encoding._replace(id_columns=[names[ids[0]]]))
    return dataset.without(ids, "an id; --id-column copies it, and --measured fits it")
