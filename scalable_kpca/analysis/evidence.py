"""The picture of a tuning."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..data.arrays import Array
from .figures import BELOW, new_figure, split

SIZE = (10, 4.2)


@dataclass(eq=False)
class TuningDisplay:
    frame: Any
    best: int
    spectrum: Array
    noise: Array

    def plot(self, *, ax: Any = None) -> Self:
        has_choice = len(self.frame) > 1
        self.axes_ = split(ax or new_figure(SIZE).add_subplot(), (1, 1) if has_choice else (1,))
        self.ax_, self.figure_ = self.axes_[0], self.axes_[0].figure
        if has_choice:
            self._draw_excess(self.ax_)
        self._draw_spectra(self.axes_[-1])
        return self

    def _draw_excess(self, ax: Any) -> None:
        gamma, _, excess = self.frame.to_numpy(float).T
        ax.semilogx(gamma, excess, "o-", label="numbers are components above noise")
        ax.plot(gamma[self.best], excess[self.best], "o", ms=13, mfc="none", c="C3", label="chosen")
        for count, *place in zip(self.frame.n_components, gamma, excess, strict=True):
            ax.annotate(
                count, place, xytext=(0, 9), textcoords="offset points", ha="center", size=8
            )
        ax.set(title="Evidence for each gamma", xlabel="gamma", ylabel="variance above noise")
        ax.margins(0.06, 0.12)
        ax.legend(ncols=2, **BELOW)

    def _draw_spectra(self, ax: Any) -> None:
        gamma, count = self.frame.gamma[self.best], self.frame.n_components[self.best]
        shown = slice(min(max(15, 2 * count), max(2, np.count_nonzero(self.noise))))
        numbers = 1 + np.arange(len(self.noise))[shown]
        ax.plot(numbers, self.spectrum[shown], "o-", ms=4, label="the data")
        ax.plot(numbers, self.noise[shown], c="0.4", ls="--", label="shuffled: 95th percentile")
        ax.axvspan(0.5, count + 0.5, color="C0", alpha=0.1, lw=0)
        at = "" if gamma is None else f" at gamma = {gamma:.3g}"
        ax.set(title=f"{count} above noise{at}", xlabel="component", ylabel="variance")
        ax.set_ylim(bottom=0)
        ax.locator_params(axis="x", integer=True)
        ax.legend(ncols=2, **BELOW)
