"""The picture of a tuning."""

from dataclasses import dataclass
from typing import Any, Self

from ..figures import LEGEND_BELOW, new_figure, split
from .parallel_analysis import Structure
from .trials import Trials

FIGURE_SIZE = (10, 4.2)


def at_gamma(gamma: float | None) -> str:
    """Words to end a sentence with. There are none for a kernel without a gamma."""
    return "" if gamma is None else f" at gamma = {gamma:.3g}"


@dataclass(eq=False)
class TuningDisplay:
    """The evidence for each gamma, and for each number of components at `gammas[best]`."""

    gammas: list[float | None]
    best: int
    evidence: Structure | Trials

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
        ax.semilogx(gammas, merits, "o-", label="each gamma, with its number of components")
        ax.plot(gammas[best], merits[best], "o", ms=13, mfc="none", c="C3", label="chosen")
        label_style = {"xytext": (0, 9), "textcoords": "offset points", "ha": "center", "size": 8}
        for count, gamma, merit in zip(self.evidence.counts, gammas, merits, strict=True):
            ax.annotate(count, (gamma, merit), **label_style)
        ax.set(title="Evidence for each gamma", xlabel="gamma", ylabel=self.evidence.meaning)
        ax.margins(0.06, 0.12)

    def _draw_sizes(self, ax: Any) -> None:
        self.evidence.draw(ax, self.best, at_gamma(self.gammas[self.best]))
