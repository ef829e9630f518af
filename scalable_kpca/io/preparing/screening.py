"""Numbers in a file that are not measurements: totals, row numbers and markers of missing values.

Where only one reading fits, it is taken, with a note. Otherwise the error names a flag for each.
"""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.arrays import Array
from ...data.markers import find_markers, ranges_of
from ...data.names import folded, listed
from ...data.rows import Rows
from ...errors import InputError
from ...parallel.runner import Runner
from ..dataset import Dataset
from ..options import Expected, ReadOptions
from . import totals
from .ids import LEAST_ROWS_FOR_PATTERN, without_ids

# A constant column does not change these distances.
_BLIND_TO_CONSTANTS = (
    "canberra",
    "chebyshev",
    "cityblock",
    "euclidean",
    "mahalanobis",
    "minkowski",
    "seuclidean",
    "sqeuclidean",
)
# The samples of the first and the last rows each hold about this many values.
_SAMPLE_VALUES = 200_000
_LEAST_SAMPLE_ROWS = 20
_MOST_SAMPLE_ROWS = 2000
# Among fewer rows than this, one can be half of the sum by chance.
_LEAST_ROWS_FOR_TOTAL = 8
# The end of a row group with more rows than this is too costly to read first.
_LONGEST_SAMPLED_GROUP = 20_000


def _sample_size(rows: Rows) -> int:
    return max(_LEAST_SAMPLE_ROWS, min(_MOST_SAMPLE_ROWS, _SAMPLE_VALUES // rows.n_columns))


def _first_rows(rows: Rows) -> Array:
    part = rows.parts[0]
    return part.source[0 : min(part.n_rows, _sample_size(rows))].astype(float)


def _last_rows(rows: Rows) -> Array:
    part = rows.parts[-1]
    return part.source[max(0, part.n_rows - _sample_size(rows)) : part.n_rows].astype(float)


def screened(
    dataset: Dataset, options: ReadOptions, runner: Runner, kind: str, *, format_has_ids: bool
) -> Dataset:
    """The dataset without a total or ids, as far as its first and its last rows show them."""
    is_text = kind in ("csv", "xlsx")
    # The readers of these formats skip the footer of each part by themselves.
    is_footer_skipped = is_text or kind in ("parquet", "arff")
    if options.skip_footer and not (is_footer_skipped or options.transpose):
        dataset = totals.without_last_rows(dataset, options.skip_footer)
    is_empty = not (dataset.rows.n_rows and dataset.names)
    if is_empty or dataset.rows.is_sparse or options.is_monitored:
        return dataset

    # Once transposed, its rows are not those that the flags for a header and a footer count.
    may_have_total = options.skip_footer is None and not options.transpose
    with np.errstate(invalid="ignore", over="ignore"):
        if may_have_total and dataset.rows.parts[-1].row_group <= _LONGEST_SAMPLED_GROUP:
            dataset = totals.without_total(dataset, _last_rows(dataset.rows), runner)

        head = _first_rows(dataset.rows)
        if may_have_total:
            totals.check_subtotals(dataset, head)
            is_header_guessed = is_text and dataset.rows.column_names and not options.header_rows
            if is_header_guessed and len(head) >= LEAST_ROWS_FOR_PATTERN:
                totals.check_first_row(dataset, head)

        if options.model or options.columns or format_has_ids:
            return dataset
        return without_ids(dataset, options, head)


def check_for_markers(names: Sequence[str], model: Expected | None, ranges: Array) -> None:
    """Refuse numbers such as -999 that lie far from the others. `ranges_of` gives the `ranges`."""
    if model:
        # A few new rows show little of what is usual, so the model's ranges are added.
        width = len(model.means)
        ranges = np.minimum(ranges[:, :width], ranges_of(model.usual_range()))
    if markers := find_markers(ranges):
        marker, columns = next(iter(markers.items()))
        spelled = ",".join(repr(each).removesuffix(".0") for each in markers)
        marked = [names[place] for place in columns]
        raise InputError(
            f"{marker:g} lies far from all other values of {listed(marked)}. "
            f"If it stands for a missing value, pass --na-values={spelled} and choose --missing; "
            "if it is a measurement, pass --no-markers."
        )


def _check_for_constants(names: Sequence[str], lowest: Array, highest: Array, metric: str) -> None:
    is_constant = (lowest == highest) & (lowest != 0)
    # In a table of presence and absence, a species may be present everywhere.
    if ((lowest >= 0) & (highest <= 1)).all():
        is_constant &= lowest != 1
    if constants := [names[place] for place in np.flatnonzero(is_constant).tolist()]:
        typed = shlex.quote(",".join(constants))
        raise InputError(
            f"All rows have the same value in {listed(constants)}, and that changes every {metric} "
            f"distance. If it is bookkeeping, pass --exclude {typed}; if it is a measurement, "
            f"--measured {typed}."
        )


def watched(dataset: Dataset, options: ReadOptions) -> Dataset:
    """The dataset with a check for markers, constants and a total, on the first read of all rows.

    A sample would not do, since a marker or a total can be in any row.
    """
    if dataset.rows.is_sparse or options.is_monitored or options.holds_distances:
        return dataset

    n_rows = dataset.rows.n_rows
    are_rows_chosen = options.skip_footer is not None or options.header_rows is not None
    seeks_total = n_rows >= _LEAST_ROWS_FOR_TOTAL and not (are_rows_chosen or options.model)
    constants_matter = options.distance is not None and options.distance not in _BLIND_TO_CONSTANTS
    are_columns_chosen = bool(options.model or options.columns)
    seeks_constants = (
        constants_matter and n_rows >= LEAST_ROWS_FOR_PATTERN and not are_columns_chosen
    )
    if options.no_markers and not (seeks_total or seeks_constants):
        return dataset

    names = dataset.names
    n_numeric = len(names) - len(dataset.encoding.level_names)
    measured = {folded(name) for name in options.measured}

    def check(ranges: Array, sums: Array) -> None:
        lowest = ranges[0, :n_numeric]
        highest = -ranges[1, :n_numeric]
        if not options.no_markers:
            check_for_markers(names, options.model, ranges)
        if seeks_constants:
            places = [place for place in range(n_numeric) if folded(names[place]) not in measured]
            suspects = [names[place] for place in places]
            _check_for_constants(suspects, lowest[places], highest[places], str(options.distance))
        if seeks_total:
            totals.check_for_total(lowest, highest, sums[:n_numeric])

    return replace(dataset, rows=replace(dataset.rows, check_ranges=check))
