"""Pictures of a comparison."""

from io import BytesIO
from typing import Any, Self

import numpy as np

from ..data.arrays import Array
from ..errors import InputError, import_extra
from .runs import Run, by_setting, median

_MOST_DOTS = 5000  # beyond this, dots hide each other and a density is drawn
_SMALLEST_ERROR = 1e-7


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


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
        self._eigenvalues, self._embedding = eigenvalues, embedding
        solvers = dict.fromkeys(runs[0].solver for runs in self._settings)
        self._colours = {name: f"C{n}" for n, name in enumerate(solvers)}

    def plot(self, kind: str = "all", *, ax: Any = None) -> Self:
        """Draw "error", "spectra", "embeddings" or "all", in place of `ax` if it is given."""
        if kind not in ("all", "error", "spectra", "embeddings"):
            raise InputError(f"kind must be 'all', 'error', 'spectra' or 'embeddings': {kind!r}.")
        if ax is None:
            size = {"all": (10, 7.2), "embeddings": (10, 3)}.get(kind, (6, 4.2))
            pyplot = import_extra("matplotlib.pyplot", "plot")
            ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
        self.figure_, self.axes_ = ax.figure, [ax]
        if kind == "error":
            self._draw_errors(ax)
        elif kind == "spectra":
            self._draw_spectra(ax)
        else:
            self.axes_, place = [], ax.get_subplotspec()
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
        """All three pictures as a PNG, made without pyplot, so that no window opens."""
        figure = import_extra("matplotlib.figure", "plot").Figure((10, 7.2), layout="constrained")
        self.plot(ax=figure.add_subplot())
        figure.savefig(buffer := BytesIO(), format="png", dpi=130)
        return buffer.getvalue()

    def _add_axes(self, place: Any) -> Any:
        self.axes_.append(self.figure_.add_subplot(place))
        return self.axes_[-1]

    def _of(self, solver: str) -> list[list[Run]]:
        return [runs for runs in self._settings if runs[0].solver == solver]

    def _best_runs(self) -> list[Run]:
        """Each solver's most accurate setting."""
        best = (
            min(self._of(s), key=lambda runs: median(runs, "eigenvalue_error"))
            for s in self._colours
        )
        return [runs[0] for runs in best]

    def _draw_errors(self, ax: Any) -> None:
        for solver, colour in self._colours.items():
            places = []
            for runs in self._of(solver):
                errors = np.maximum([run.eigenvalue_error for run in runs], _SMALLEST_ERROR)
                places.append((median(runs, "seconds"), np.median(errors)))
                ax.vlines(places[-1][0], errors.min(), errors.max(), colour)
                size = _plain(runs[0].setting.removeprefix(solver))
                ax.annotate(size, places[-1], xytext=(3, 4), textcoords="offset points", size=8)
            ax.loglog(*zip(*places, strict=True), "o-", color=colour, label=_plain(solver))
        kind = "estimated" if self._eigenvalues is None else "largest"
        ax.set(title="Error against time", xlabel="seconds")
        ax.set_ylabel(f"{kind} eigenvalue error (floor 1e-7)")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_major_locator(
            import_extra("matplotlib.ticker", "plot").LogLocator(subs=(1, 2, 5))
        )
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        ax.margins(0.12)
        if self._colours:
            ax.legend(fontsize=8)

    def _draw_spectra(self, ax: Any) -> None:
        if self._eigenvalues is not None:
            numbers = 1 + np.arange(len(self._eigenvalues))
            ax.plot(numbers, self._eigenvalues, color="0.8", lw=6, label="exact reference")
        for run, marker in zip(self._best_runs(), "ox+s^v" * 9, strict=False):
            assert run.eigenvalues is not None
            style = {"marker": marker, "color": self._colours[run.solver], "mfc": "none", "lw": 0.8}
            numbers = 1 + np.arange(len(run.eigenvalues))
            ax.plot(numbers, run.eigenvalues, label=_plain(run.setting), **style)
        ax.set(title="Spectra", xlabel="component", ylabel="eigenvalue")
        ax.locator_params(axis="x", integer=True)
        if any(line.get_ydata().max() > 0 for line in ax.lines):
            ax.set_yscale("log", nonpositive="mask")
            ax.legend(fontsize=8)

    def _draw_embeddings(self, place: Any) -> None:
        """The reference, then the best and the worst fit of each solver that differs from it."""
        runs = sorted((runs[0] for runs in self._settings), key=lambda run: run.subspace_error)
        visible = [
            run for run in runs if self._embedding is None or run.subspace_error > 1e-6
        ] or runs
        picks = [
            of[end]
            for end in (0, -1)
            for s in self._colours
            if (of := [r for r in visible if r.solver == s])
        ]
        panels = {} if self._embedding is None else {"exact reference": self._embedding}
        panels |= {run.setting: run.embedding for run in picks if run.embedding is not None}
        if not panels:
            return
        shown = list(panels.items())[:5]
        first = np.pad(shown[0][1], [(0, 0), (0, 2)])
        limits = [
            (low - 0.1 * (high - low) - 1e-9, high + 0.1 * (high - low) + 1e-9)
            for low, high in np.quantile(first[:, :2], [0.001, 0.999], axis=0).T
        ]
        for cell, (title, embedding) in zip(place.subgridspec(1, len(shown)), shown, strict=True):
            ax, (x, y) = self._add_axes(cell), np.pad(embedding, [(0, 0), (0, 1)]).T[:2]
            if len(x) <= _MOST_DOTS:  # the same row has the same colour in every panel
                ax.scatter(x, y, c=first[:, 2], s=5, linewidths=0, rasterized=True)
            else:
                ax.hist2d(x, y, bins=110, range=limits, norm="log", cmap="magma_r", rasterized=True)
            ax.set(xlim=limits[0], ylim=limits[1], xticks=[], yticks=[], box_aspect=1)
            ax.set_title(_plain(title), size=10)
            ax.set_xlabel("component 1", size=8)
            ax.set_ylabel("component 2", size=8)
