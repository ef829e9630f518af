"""The picture of a tuning."""

from dataclasses import dataclass
from typing import Any, Self

from ..figures import LEGEND_BELOW, new_figure, split
from .parallel_analysis import Structure
from .trials import Trials

FIGURE_SIZE = (10, 4.2)


def at_value(parameter: str, value: float | None) -> str:
    """Words to end a sentence with. There are none for a kernel with nothing to tune."""
    return "" if value is None else f" at {parameter} = {value:.3g}"


@dataclass(eq=False)
class TuningDisplay:
    """The evidence for each gamma, and for each number of components at `gammas[best]`.

    With another `parameter`, `gammas` holds the values of that.
    """

    gammas: list[float | None]
    best: int
    evidence: Structure | Trials
    parameter: str = "gamma"

    def plot(self, *, ax: Any = None) -> Self:
        has_gammas = len(self.gammas) > 1
        has_sizes = isinstance(self.evidence, Structure) or len(self.evidence.sizes) > 1
        panels = []
        if has_gammas:
            panels.append(self._draw_gammas)
        if has_sizes or not has_gammas:
            panels.append(self._draw_sizes)

        self.axes_ = split(ax or new_figure(FIGURE_SIZE).add_subplot(), (1,) * len(panels))
        self.ax_ = self.axes_[0]
        self.figure_ = self.axes_[0].figure
        for draw, ax in zip(panels, self.axes_, strict=True):
            draw(ax)
            ax.legend(ncols=2, **LEGEND_BELOW)
        return self

    def _draw_gammas(self, ax: Any) -> None:
        gammas = self.gammas
        merits = self.evidence.merits
        best = self.best
        ax.semilogx(gammas, merits, "o-", label="each value, with its number of components")
        ax.plot(gammas[best], merits[best], "o", ms=13, mfc="none", c="C3", label="chosen")
        label_style = {"xytext": (0, 9), "textcoords": "offset points", "ha": "center", "size": 8}
        for count, gamma, merit in zip(self.evidence.counts, gammas, merits, strict=True):
            ax.annotate(count, (gamma, merit), **label_style)
        name = self.parameter
        ax.set(title=f"Evidence for each {name}", xlabel=name, ylabel=self.evidence.meaning)
        if name != "gamma":
            ax.set_xticks(gammas, map(str, gammas))
            ax.minorticks_off()
        ax.margins(0.06, 0.12)

    def _draw_sizes(self, ax: Any) -> None:
        self.evidence.draw(ax, self.best, at_value(self.parameter, self.gammas[self.best]))
