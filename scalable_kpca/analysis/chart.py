"""A control chart of any number of rows, with the columns to blame in a panel below it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Array
from ..data.names import counted
from .figures import new_figure, plain

_FIGURE_SIZE = (10, 4)
_FIGURE_SIZE_WITH_BLAME = (10, 6.4)
_PANEL_HEIGHTS = (3, 2)
_MOST_BINS = 1000
# Fewer rows than this each get a marker.
_FEW_ROWS = 100
# Values are cut off at so many times the limit, or a gross fault would take the whole scale.
_HIGHEST_OVER_LIMIT = 1e6
# The scale is logarithmic if the peak is so many times the limit or, without one, the median.
_LOG_SCALE_RATIO = 10
# A logarithmic scale reaches down to this share of the limit.
_LOWEST_UNDER_LIMIT = 1e-3
_MOST_BLAMED_COLUMNS = 10
_N_TICKS = 6
_LONGEST_LABEL = 24


def _label(text: str) -> str:
    return plain(text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…")


class ControlChart:
    """Takes blocks of rows in their order, and merges neighbouring rows into bins.

    Attributes
    ----------
    width
        The number of rows in a bin.
    least, most, n_alarms, ids
        For each bin: the statistic's range, the number of alarms, and the id of its first row.
    blame
        For each column and bin, the sum of the column's shares in those alarms.
    """

    def __init__(self, n_rows: int, names: list[str], limit: float | None) -> None:
        self.n_rows = n_rows
        self.names = names
        self.limit = limit
        self.width = math.ceil(n_rows / _MOST_BINS)
        n_bins = math.ceil(n_rows / self.width)
        self.least = np.full(n_bins, np.inf)
        self.most = np.zeros(n_bins)
        self.n_alarms = np.zeros(n_bins, int)
        self.ids: list[str] = []
        self.blame = sparse.csc_array((len(names), n_bins))

    def add_rows(self, rows: Array, statistic: Array, id_of: Callable[[int], str]) -> None:
        np.minimum.at(self.least, rows // self.width, statistic)
        np.maximum.at(self.most, rows // self.width, statistic)
        self.ids += map(id_of, rows[rows % self.width == 0].tolist())

    def add_alarms(self, rows: Array, blamed: Array, shares: Array) -> None:
        bins = rows // self.width
        np.add.at(self.n_alarms, bins, 1)
        alarms, ranks = np.nonzero(shares)
        places = (blamed[alarms, ranks], bins[alarms])
        self.blame += sparse.csc_array((shares[alarms, ranks], places), self.blame.shape)

    def figure(self, statistic_name: str, id_name: str, named: Sequence[int] = ()) -> Any:
        """The chart. Its blame panel shows the `named` columns, and then those most to blame."""
        if self.n_alarms.any():
            figure = new_figure(_FIGURE_SIZE_WITH_BLAME, in_pyplot=False)
            top, bottom = figure.subplots(2, sharex=True, height_ratios=_PANEL_HEIGHTS)
            self._draw_blame(bottom, named)
        else:
            figure = new_figure(_FIGURE_SIZE, in_pyplot=False)
            top = bottom = figure.add_subplot()
        self._draw_statistic(top, statistic_name)

        bottom.set_xlim(-0.5, self.n_rows - 0.5)
        if id_name:
            bins = np.unique(np.linspace(0, len(self.ids) - 1, _N_TICKS).round().astype(int))
            bottom.set_xticks(bins * self.width, [_label(self.ids[n]) for n in bins], size=8)
        else:
            bottom.ticklabel_format(axis="x", style="plain")
            bottom.locator_params(axis="x", integer=True)
        bottom.set_xlabel(plain(id_name or "row"))
        return figure

    def _draw_statistic(self, ax: Any, name: str) -> None:
        limit = self.limit
        highest = _HIGHEST_OVER_LIMIT * limit if limit else np.inf
        least = np.minimum(self.least, highest)
        most = np.minimum(self.most, highest)
        starts = np.arange(len(most)) * self.width
        if self.width == 1:
            ax.plot(starts, most, lw=0.8, marker="." if self.n_rows < _FEW_ROWS else "")
        else:
            label = f"range of each {self.width:,} rows"
            ax.fill_between(starts, least, most, label=label, lw=0.5, step="post", color="C0")

        if limit is None:
            title = f"{counted(self.n_rows, 'row')}; no limit is set"
        else:
            title = f"{counted(int(self.n_alarms.sum()), 'alarm')} in {counted(self.n_rows, 'row')}"
            is_cut = self.most > highest
            is_alarm = (self.n_alarms > 0) & ~is_cut
            label = "alarm" if self.width == 1 else "at least one alarm"
            ax.plot(starts[is_alarm], most[is_alarm], ".", c="C3", ms=4, label=label)
            if is_cut.any():
                ax.plot(starts[is_cut], most[is_cut], "^", c="C3", ms=4, label="above the scale")
            ax.axhline(limit, c="0.1", ls="--", lw=1, label=f"limit, {limit:.3g}")

        usual = limit or np.median(most)
        if usual > 0 and most.max() > _LOG_SCALE_RATIO * usual:
            ax.set_yscale("log", nonpositive="clip")
            ax.set_ylim(bottom=max(ax.get_ylim()[0], _LOWEST_UNDER_LIMIT * usual))
        ax.set_title(title, loc="left")
        ax.set_ylabel(name)
        if ax.get_legend_handles_labels()[0]:
            ax.legend(ncols=4, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)

    def _draw_blame(self, ax: Any, named: Sequence[int]) -> None:
        totals = self.blame.sum(axis=1)
        largest = np.argsort(-totals, kind="stable")[:_MOST_BLAMED_COLUMNS]
        shown = list(dict.fromkeys([*named, *largest[totals[largest] > 0].tolist()]))
        shown = sorted(shown[:_MOST_BLAMED_COLUMNS], key=lambda place: -totals[place])

        percents = 100 * self.blame[shown].toarray() / self.n_alarms.clip(1)
        extent = (-0.5, len(self.n_alarms) * self.width - 0.5, len(shown) - 0.5, -0.5)
        style = {"cmap": "Reds", "aspect": "auto", "interpolation": "nearest", "extent": extent}
        image = ax.imshow(np.ma.masked_equal(percents, 0), vmin=0, **style)
        ax.figure.colorbar(image, ax=ax, label="% of an alarm's blame", pad=0.01)
        ax.set_yticks(range(len(shown)), [_label(self.names[place]) for place in shown], size=8)
        ax.set_title("Columns most to blame", loc="left")
