"""Pictures of a comparison."""

import textwrap
from io import BytesIO
from itertools import cycle
from typing import Any, Self

import numpy as np

from ...data.arrays import Array
from ...errors import InputError, import_extra
from ..figures import DOTS_PER_INCH, LEGEND_BELOW, new_figure, plain
from .runs import Run, by_setting, median, worst

_FIGURE_SIZES = {"all": (10, 8), "error": (6, 4.2), "spectra": (6, 4.2), "embeddings": (10, 3)}
_PAGE_CHART_SIZE = (4.2, 4.2)
# Each variant has another marker, so that they can be told apart when printed in grey.
_MARKERS = "os^vD<>pxh+"
# The labels of neighbouring lines go on opposite sides of their points.
_LABEL_SIDES: list[dict[str, Any]] = [{"xytext": (4, 4)}, {"xytext": (-4, -11), "ha": "right"}]
# A legend has room for so many characters across, and each column takes at least so many.
_LEGEND_WIDTH = 54
_LEAST_LEGEND_COLUMN_WIDTH = 18
_SMALLEST_ERROR = 1e-7

_MOST_EMBEDDINGS = 5
# A fit with a smaller subspace error than this looks just like the reference.
_VISIBLE_ERROR = 1e-6
# More dots than this would hide each other, so their density is drawn instead.
_MOST_DOTS = 5000
_N_DENSITY_BINS = 110
# The axes of an embedding leave out this share of the rows at each end, and then add a margin.
_CLIPPED_SHARE = 0.001
_MARGIN_SHARE = 0.1
# A constant component gets this margin, so that its axis has some length.
_LEAST_MARGIN = 1e-9
# A title of this length is set smaller, and its lines are at most so wide.
_LONG_TITLE = 20
_TITLE_WIDTH = 22

_DENSITY_COLOURS = (
    "Colour shows the number of rows in a cell, from yellow for one to black for the most."
)
_DOT_COLOURS = (
    "A row has the same colour everywhere: that of its first component in the first fit, from "
    "purple (low) to yellow (high)."
)


class ComparisonDisplay:
    """Error against time, spectra and aligned embeddings. Get one from `Comparison.plot`.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : matplotlib Axes
        The first of `axes_`.
    axes_ : list of matplotlib Axes
    """

    def __init__(self, runs: list[Run], eigenvalues: Array | None, embedding: Array | None):
        self._settings = by_setting([run for run in runs if run.ran])
        self._eigenvalues = eigenvalues
        self._embedding = embedding
        variants = dict.fromkeys(runs[0].variant for runs in self._settings)
        self._styles = {
            variant: {"color": f"C{n}", "marker": marker, "mfc": "none"}
            for n, (variant, marker) in enumerate(zip(variants, cycle(_MARKERS)))
        }

    def plot(self, kind: str = "all", *, ax: Any = None) -> Self:
        """Draw "error", "spectra", "embeddings" or "all", in place of `ax` if it is given.

        Returns
        -------
        self

        Examples
        --------
        >>> comparison.plot("spectra").plot("error").ax_.get_xlabel()
        'seconds'
        """
        if kind not in ("all", "error", "spectra", "embeddings"):
            raise InputError(f"kind must be 'all', 'error', 'spectra' or 'embeddings': {kind!r}.")
        if ax is None:
            ax = new_figure(_FIGURE_SIZES[kind]).add_subplot()

        self.figure_ = ax.figure
        self.axes_ = [ax]
        if kind == "error":
            self._draw_errors(ax)
        elif kind == "spectra":
            self._draw_spectra(ax)
        else:
            self.axes_ = []
            place = ax.get_subplotspec()
            ax.remove()
            if kind == "all":
                grid = place.subgridspec(2, 2, height_ratios=(3, 2))
                self._draw_errors(self._add_axes(grid[0, 0]))
                self._draw_spectra(self._add_axes(grid[0, 1]))
                place = grid[1, :]
            self._draw_embeddings(place)
        self.ax_ = self.axes_[0] if self.axes_ else ax
        return self

    def png(self) -> bytes:
        """All three pictures as a PNG, made without pyplot, so that no window opens.

        Returns
        -------
        bytes

        Examples
        --------
        >>> comparison.plot().png()[1:4]
        b'PNG'
        """
        figure = new_figure(_FIGURE_SIZES["all"], in_pyplot=False)
        self.plot(ax=figure.add_subplot())
        return _as_png(figure)

    def _add_axes(self, place: Any) -> Any:
        self.axes_.append(self.figure_.add_subplot(place))
        return self.axes_[-1]

    def _settings_of(self, variant: str) -> list[list[Run]]:
        """The runs of each size of this variant, from the smallest size up."""
        settings = (runs for runs in self._settings if runs[0].variant == variant)
        return sorted(settings, key=lambda runs: runs[0].size or 0)

    def _best_runs(self) -> list[Run]:
        """For each variant, the run with the worst seed at the most accurate size."""
        chosen = []
        for variant in self._styles:
            best = min(self._settings_of(variant), key=lambda runs: worst(runs, "eigenvalue_error"))
            chosen.append(max(best, key=lambda run: run.eigenvalue_error))
        return chosen

    def _draw_errors(self, ax: Any) -> None:
        for variant, label_side in zip(self._styles, cycle(_LABEL_SIDES)):
            self._draw_error_line(ax, variant, label_side)

        kind = "estimated" if self._eigenvalues is None else "largest"
        ax.set(title="Error against time", xlabel="seconds")
        ax.set_ylabel(f"{kind} eigenvalue error (floor 1e-7)")
        ticker = import_extra("matplotlib.ticker", "plot")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        ax.margins(0.12)
        _legend(ax)

    def _draw_error_line(self, ax: Any, variant: str, label_side: dict[str, Any]) -> None:
        """A point for each size at the median over its seeds, with a bar for their range."""
        style = self._styles[variant]
        label_style = {"textcoords": "offset points", "size": 8, "color": style["color"]}
        times = []
        median_errors = []
        for runs in self._settings_of(variant):
            seconds = median(runs, "seconds")
            errors = np.maximum([run.eigenvalue_error for run in runs], _SMALLEST_ERROR)
            error = np.median(errors)
            ax.vlines(seconds, errors.min(), errors.max(), style["color"], lw=1)
            size = f"{runs[0].size:,}" if runs[0].size else ""
            ax.annotate(size, (seconds, error), **label_side, **label_style)
            times.append(seconds)
            median_errors.append(error)
        ax.loglog(times, median_errors, label=plain(variant), **style)

    def _draw_spectra(self, ax: Any) -> None:
        if self._eigenvalues is not None:
            numbers = 1 + np.arange(len(self._eigenvalues))
            ax.plot(numbers, self._eigenvalues, color="0.8", lw=6, label="exact reference")
        for run in self._best_runs():
            assert run.eigenvalues is not None
            numbers = 1 + np.arange(len(run.eigenvalues))
            style = self._styles[run.variant]
            ax.plot(numbers, run.eigenvalues, label=plain(run.setting), lw=0.8, **style)
        ax.set(title="Spectra", xlabel="component", ylabel="eigenvalue")
        ax.locator_params(axis="x", integer=True)
        if any(line.get_ydata().max() > 0 for line in ax.lines):
            ax.set_yscale("log", nonpositive="mask")
            _legend(ax)

    def _draw_score_errors(self, ax: Any) -> None:
        for run in self._best_runs():
            assert run.score_errors is not None
            errors = np.maximum(run.score_errors, _SMALLEST_ERROR)
            style = self._styles[run.variant]
            ax.semilogy(1 + np.arange(len(errors)), errors, ms=4, label=plain(run.setting), **style)
        ax.set(
            title="Score error of each component",
            xlabel="component",
            ylabel="relative error (floor 1e-7)",
        )
        ax.locator_params(axis="x", integer=True)
        _legend(ax)

    def _embeddings(self) -> list[tuple[str, Array]]:
        """The reference, then the best and the worst fit of each variant that differs from it."""
        first_seeds = [runs[0] for runs in self._settings]
        runs = sorted(first_seeds, key=lambda run: run.subspace_error)
        panels = {}
        if self._embedding is not None:
            panels["exact reference"] = self._embedding
            different = [run for run in runs if run.subspace_error > _VISIBLE_ERROR]
            if different:
                runs = different

        best_runs = []
        worst_runs = []
        for variant in self._styles:
            of_variant = [run for run in runs if run.variant == variant]
            if of_variant:
                best_runs.append(of_variant[0])
                worst_runs.append(of_variant[-1])
        for run in best_runs + worst_runs:
            if run.embedding is not None:
                panels[run.setting] = run.embedding
        return list(panels.items())[:_MOST_EMBEDDINGS]

    def _draw_embeddings(self, place: Any) -> None:
        shown = self._embeddings()
        if not shown:
            return
        first_title, first = shown[0]
        axes = [self._add_axes(cell) for cell in place.subgridspec(1, len(shown))]
        for ax, (title, embedding) in zip(axes, shown, strict=True):
            drawn = _draw_pair(ax, embedding, first, 0)
            ax.set_title(_folded(title), size=10 if len(title) < _LONG_TITLE else 8)

        label = "rows in a cell" if _is_dense(first) else f"component 1 in {plain(first_title)}"
        bar = self.figure_.colorbar(drawn, cax=axes[-1].inset_axes((1.06, 0, 0.05, 1)))
        bar.set_label(label, size=8)


def _legend(ax: Any) -> None:
    _, labels = ax.get_legend_handles_labels()
    if not labels:
        return
    column_width = max(_LEAST_LEGEND_COLUMN_WIDTH, max(len(label) for label in labels))
    ax.legend(ncols=max(1, _LEGEND_WIDTH // column_width), columnspacing=1, **LEGEND_BELOW)


def _folded(title: str) -> str:
    return textwrap.fill(plain(title), _TITLE_WIDTH)


def _is_dense(embedding: Array) -> bool:
    return len(embedding) > _MOST_DOTS


def _pair(embedding: Array, column: int) -> Array:
    """This column and the next, as two rows. A column that the embedding lacks is all zeros."""
    padded = np.pad(embedding, [(0, 0), (0, 2)])
    return padded.T[column : column + 2]


def _axis_limits(values: Array) -> tuple[float, float]:
    low, high = np.quantile(values, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE])
    margin = _MARGIN_SHARE * (high - low)
    return low - margin - _LEAST_MARGIN, high + margin + _LEAST_MARGIN


def _draw_pair(ax: Any, embedding: Array, first: Array, column: int) -> Any:
    """Draw two components, with the axis limits and the colours of the `first` embedding."""
    x, y = _pair(embedding, column)
    x_limits, y_limits = (_axis_limits(values) for values in _pair(first, column))
    if _is_dense(embedding):
        style = {"norm": "log", "cmap": "magma_r", "rasterized": True}
        _, _, _, drawn = ax.hist2d(x, y, _N_DENSITY_BINS, [x_limits, y_limits], **style)
    else:
        drawn = ax.scatter(x, y, c=first[:, 0], s=5, linewidths=0, rasterized=True)
    ax.set(xlim=x_limits, ylim=y_limits, xticks=[], yticks=[], box_aspect=1)
    ax.set_xlabel(f"component {column + 1}", size=9)
    ax.set_ylabel(f"component {column + 2}" if column + 1 < first.shape[1] else "", size=9)
    return drawn


def _as_png(figure: Any) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH)
    return buffer.getvalue()


def _figure_of_pairs(title: str, embedding: Array, first: Array) -> Any:
    """A narrow figure with each pair of components below the pair before it."""
    columns = range(0, first.shape[1], 2)
    title = _folded(title)
    # These sizes are in inches.
    title_height = 0.15 + 0.17 * (1 + title.count("\n"))
    figure = new_figure((2.4, title_height + 2.3 * len(columns)), in_pyplot=False)
    axes = figure.subplots(len(columns), squeeze=False)[:, 0]
    for ax, column in zip(axes, columns, strict=True):
        _draw_pair(ax, embedding, first, column)
    figure.suptitle(title, size=10)
    return figure


def pictures_of(display: ComparisonDisplay) -> tuple[list[Any], list[Any], str]:
    """What the HTML page shows: the charts, each fit's scores, and what their colours mean.

    Each picture is a pair of a name and a PNG.
    """
    charts = []
    for draw in (display._draw_errors, display._draw_score_errors, display._draw_spectra):
        ax = new_figure(_PAGE_CHART_SIZE, in_pyplot=False).add_subplot()
        draw(ax)
        charts.append((ax.get_title(), _as_png(ax.figure)))

    shown = display._embeddings()
    if not shown:
        return charts, [], _DOT_COLOURS
    _, first = shown[0]
    scores = []
    for title, embedding in shown:
        figure = _figure_of_pairs(title, embedding, first)
        scores.append((f"Scores of {title}", _as_png(figure)))
    return charts, scores, _DENSITY_COLOURS if _is_dense(first) else _DOT_COLOURS
