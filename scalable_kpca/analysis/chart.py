"""A control chart of any number of rows: neighbours are merged into their range."""

from typing import Any

import numpy as np

from ..data.arrays import Array
from ..data.names import counted
from .figures import BELOW, new_figure

_MOST_POINTS = 2000
_HIGHEST = 1e4  # times the limit


def bin_width(n_rows: int) -> int:
    return -(-n_rows // _MOST_POINTS)


def merge_ranges(*parts: Array) -> Array:
    """Rows of (bin, least, most, alarms), in order of their bins, with each bin once."""
    bins, least, most, alarms = np.concatenate(parts).T
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    merged = (
        how.reduceat(each, starts)
        for how, each in ((np.minimum, least), (np.maximum, most), (np.add, alarms))
    )
    return np.column_stack([bins[starts], *merged])


def ranges_of(width: int, column: int, limit: float | None, statistics: Array, start: int) -> Array:
    values = statistics[:, column]
    bins = (start + np.arange(len(statistics))) // width
    alarms = values > (np.inf if limit is None else limit)
    return merge_ranges(np.column_stack([bins, values, values, alarms]))


def control_chart(ranges: Array, n_rows: int, name: str, limit: float | None) -> Any:
    ax = new_figure((10, 4), in_pyplot=False).add_subplot()
    width = bin_width(n_rows)
    bins, least, most, alarms = ranges.T
    if limit:  # a gross fault would take the whole scale
        least, most = np.minimum([least, most], _HIGHEST * limit)
    if width == 1:
        ax.plot(bins, most, lw=0.8, marker="." if n_rows < 100 else "", label=name)
    else:
        ax.fill_between(
            bins * width,
            least,
            most,
            lw=0.5,
            step="post",
            color="lightsteelblue",
            label=f"range of each {width:,} rows",
        )
    title = f"{n_rows:,} rows; no limit is set"
    if limit is not None:
        label = "alarm" if width == 1 else "at least one alarm"
        ax.plot(bins[alarms > 0] * width, most[alarms > 0], ".", c="C3", ms=4, label=label)
        ax.axhline(limit, c="0.1", ls="--", lw=1, label=f"limit, {limit:.3g}")
        title = f"{counted(int(alarms.sum()), 'alarm')} in {n_rows:,} rows"
    if most.max() > 10 * (limit or np.median(most)) > 0:
        ax.set_yscale("log", nonpositive="clip")
    ax.set(title=title, xlabel="row of the output", ylabel=name)
    ax.ticklabel_format(axis="x", style="plain")
    ax.legend(ncols=3, **BELOW)
    return ax.figure
