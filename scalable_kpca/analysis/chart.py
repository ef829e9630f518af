"""A control chart of any number of rows: neighbours are merged into their range."""

import math
from typing import Any

import numpy as np

from ..data.arrays import Array
from ..data.names import counted
from .figures import LEGEND_BELOW, new_figure

_FIGURE_SIZE = (10, 4)
_MOST_BINS = 2000
# Fewer rows than this each get a marker.
_FEW_ROWS = 100
# Values are cut off at so many times the limit, or a gross fault would take the whole scale.
_HIGHEST_OVER_LIMIT = 1e4
# The scale is logarithmic if the peak is so many times the limit or, without one, the median.
_LOG_SCALE_RATIO = 10


def bin_width(n_rows: int) -> int:
    """How many neighbouring rows are merged into one point of the chart."""
    return math.ceil(n_rows / _MOST_BINS)


def merge_ranges(*parts: Array) -> Array:
    """Join tables of (bin, least, most, alarms) that are in order, so that each bin comes once."""
    bins, least, most, alarms = np.concatenate(parts).T
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    return np.column_stack(
        [
            bins[starts],
            np.minimum.reduceat(least, starts),
            np.maximum.reduceat(most, starts),
            np.add.reduceat(alarms, starts),
        ]
    )


def ranges_of(width: int, column: int, limit: float | None, statistics: Array, start: int) -> Array:
    """The table of (bin, least, most, alarms) for a block whose first row has number `start`."""
    values = statistics[:, column]
    bins = (start + np.arange(len(statistics))) // width
    is_alarm = values > (np.inf if limit is None else limit)
    return merge_ranges(np.column_stack([bins, values, values, is_alarm]))


def control_chart(ranges: Array, n_rows: int, name: str, limit: float | None) -> Any:
    """A figure of the statistic called `name`, from the merged ranges of all the rows."""
    ax = new_figure(_FIGURE_SIZE, in_pyplot=False).add_subplot()
    width = bin_width(n_rows)
    bins, least, most, alarms = ranges.T
    if limit:
        least = np.minimum(least, _HIGHEST_OVER_LIMIT * limit)
        most = np.minimum(most, _HIGHEST_OVER_LIMIT * limit)

    if width == 1:
        ax.plot(bins, most, lw=0.8, marker="." if n_rows < _FEW_ROWS else "", label=name)
    else:
        label = f"range of each {width:,} rows"
        style = {"lw": 0.5, "step": "post", "color": "lightsteelblue"}
        ax.fill_between(bins * width, least, most, label=label, **style)

    if limit is None:
        title = f"{n_rows:,} rows; no limit is set"
    else:
        title = f"{counted(int(alarms.sum()), 'alarm')} in {n_rows:,} rows"
        label = "alarm" if width == 1 else "at least one alarm"
        ax.plot(bins[alarms > 0] * width, most[alarms > 0], ".", c="C3", ms=4, label=label)
        ax.axhline(limit, c="0.1", ls="--", lw=1, label=f"limit, {limit:.3g}")

    usual = limit or np.median(most)
    if usual > 0 and most.max() > _LOG_SCALE_RATIO * usual:
        ax.set_yscale("log", nonpositive="clip")
    ax.set(title=title, xlabel="row of the output", ylabel=name)
    ax.ticklabel_format(axis="x", style="plain")
    ax.legend(ncols=3, **LEGEND_BELOW)
    return ax.figure
