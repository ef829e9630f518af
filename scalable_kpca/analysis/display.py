"""Pictures of a comparison."""

import textwrap
from io import BytesIO
from itertools import cycle
from typing import Any, Self

import numpy as np

from ..data.arrays import Array
from ..errors import InputError, import_extra
from .figures import BELOW, new_figure, plain
from .runs import Run, by_setting, median, worst

_SIZE = (10, 8)
_LABEL_SIDES: list[dict[str, Any]] = [{"xytext": (4, 4)}, {"xytext": (-4, -11), "ha": "right"}]
_MOST_DOTS = 5000  # beyond this, dots hide each other and a density is drawn
_SMALLEST_ERROR = 1e-7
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
        self._styles = {  # each has its own marker, for print in grey
            name: {"color": f"C{n}", "marker": marker, "mfc": "none"}
            for n, (name, marker) in enumerate(zip(variants, cycle("os^vD<>pxh+")))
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
            size = {"all": _SIZE, "embeddings": (10, 3)}.get(kind, (6, 4.2))
            ax = new_figure(size).add_subplot()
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
        return _as_png(self.plot(ax=new_figure(_SIZE, in_pyplot=False).add_subplot()).figure_)

    def _add_axes(self, place: Any) -> Any:
        self.axes_.append(self.figure_.add_subplot(place))
        return self.axes_[-1]

    def _of(self, variant: str) -> list[list[Run]]:
        settings = (runs for runs in self._settings if runs[0].variant == variant)
        return sorted(settings, key=lambda runs: runs[0].size or 0)

    def _best_runs(self) -> list[Run]:
        """Of each variant's most accurate size, the worst seed."""
        best = (
            min(self._of(variant), key=lambda runs: worst(runs, "eigenvalue_error"))
            for variant in self._styles
        )
        return [max(runs, key=lambda run: run.eigenvalue_error) for runs in best]

    def _draw_errors(self, ax: Any) -> None:
        for (variant, style), side in zip(self._styles.items(), cycle(_LABEL_SIDES)):
            places = []
            words = {"textcoords": "offset points", "size": 8, "color": style["color"]}
            for runs in self._of(variant):
                errors = np.maximum([run.eigenvalue_error for run in runs], _SMALLEST_ERROR)
                places.append(place := (median(runs, "seconds"), np.median(errors)))
                ax.vlines(place[0], errors.min(), errors.max(), style["color"], lw=1)
                size = f"{runs[0].size:,}" if runs[0].size else ""
                ax.annotate(size, place, **side | words)
            ax.loglog(*zip(*places, strict=True), label=plain(variant), **style)
        kind = "estimated" if self._eigenvalues is None else "largest"
        ax.set(title="Error against time", xlabel="seconds")
        ax.set_ylabel(f"{kind} eigenvalue error (floor 1e-7)")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_major_locator(
            import_extra("matplotlib.ticker", "plot").LogLocator(subs=(1, 2, 5))
        )
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        ax.margins(0.12)
        _legend(ax)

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
        runs = sorted((runs[0] for runs in self._settings), key=lambda run: run.subspace_error)
        visible = [
            run for run in runs if self._embedding is None or run.subspace_error > 1e-6
        ] or runs
        picks = [
            of[end]
            for end in (0, -1)
            for variant in self._styles
            if (of := [run for run in visible if run.variant == variant])
        ]
        panels = {} if self._embedding is None else {"exact reference": self._embedding}
        panels |= {run.setting: run.embedding for run in picks if run.embedding is not None}
        return list(panels.items())[:5]

    def _draw_embeddings(self, place: Any) -> None:
        if not (shown := self._embeddings()):
            return
        first = shown[0][1]
        axes = [self._add_axes(cell) for cell in place.subgridspec(1, len(shown))]
        for ax, (title, embedding) in zip(axes, shown, strict=True):
            drawn = _draw_pair(ax, embedding, first, 0)
            ax.set_title(_folded(title), size=10 if len(title) < 20 else 8)
        label = (
            "rows in a cell" if len(first) > _MOST_DOTS else f"component 1 in {plain(shown[0][0])}"
        )
        self.figure_.colorbar(drawn, cax=axes[-1].inset_axes((1.06, 0, 0.05, 1))).set_label(
            label, size=8
        )


def _legend(ax: Any) -> None:
    if labels := ax.get_legend_handles_labels()[1]:
        ax.legend(ncols=max(1, 54 // max(18, *map(len, labels))), columnspacing=1, **BELOW)


def _folded(title: str) -> str:
    return textwrap.fill(plain(title), 22)


def _draw_pair(ax: Any, embedding: Array, first: Array, column: int) -> Any:
    """Two components, within the limits of the `first` fit's."""
    (x, y), reference = (
        np.pad(each, [(0, 0), (0, 2)]).T[column : column + 2] for each in (embedding, first)
    )
    limits = [
        (low - 0.1 * (high - low) - 1e-9, high + 0.1 * (high - low) + 1e-9)
        for low, high in np.quantile(reference, [0.001, 0.999], axis=1).T
    ]
    if len(x) <= _MOST_DOTS:
        drawn = ax.scatter(x, y, c=first[:, 0], s=5, linewidths=0, rasterized=True)
    else:
        *_, drawn = ax.hist2d(
            x, y, bins=110, range=limits, norm="log", cmap="magma_r", rasterized=True
        )
    ax.set(xlim=limits[0], ylim=limits[1], xticks=[], yticks=[], box_aspect=1)
    ax.set_xlabel(f"component {column + 1}", size=9)
    ax.set_ylabel(f"component {column + 2}" if column + 1 < first.shape[1] else "", size=9)
    return drawn


def _as_png(figure: Any) -> bytes:
    figure.savefig(buffer := BytesIO(), format="png", dpi=130)
    return buffer.getvalue()


def pictures_of(display: ComparisonDisplay) -> tuple[list[Any], list[Any], str]:
    """For a page: named charts, each fit's named scores, and what the colours of those mean."""
    charts = []
    scores = []
    shown = display._embeddings()
    for draw in (display._draw_errors, display._draw_score_errors, display._draw_spectra):
        draw(ax := new_figure((4.2, 4.2), in_pyplot=False).add_subplot())
        charts.append((ax.get_title(), _as_png(ax.figure)))
    for title, embedding in shown:
        columns = range(0, shown[0][1].shape[1], 2)
        n_lines = 1 + _folded(title).count("\n")
        figure = new_figure((2.4, 0.15 + 0.17 * n_lines + 2.3 * len(columns)), in_pyplot=False)
        for ax, column in zip(
            figure.subplots(len(columns), squeeze=False)[:, 0], columns, strict=True
        ):
            _draw_pair(ax, embedding, shown[0][1], column)
        figure.suptitle(_folded(title), size=10)
        scores.append((f"Scores of {title}", _as_png(figure)))
    is_dense = shown and len(shown[0][1]) > _MOST_DOTS
    return charts, scores, _DENSITY_COLOURS if is_dense else _DOT_COLOURS
