"""A scatter plot of the scores, with the spectrum beside it."""

import textwrap
from typing import Any, Self

import numpy as np
import pandas as pd

from ..data.arrays import FLOAT64, Array
from ..data.inputs import as_rows
from ..data.names import counted
from ..data.rows import Rows
from ..data.sample import Sample
from ..errors import InputError
from ..estimators.kernel_pca import KernelPCA
from ..estimators.parameters import runner_for
from ..estimators.state import model_of
from ..estimators.validation import check_row_order, checked_input
from ..operators.projection import Projection
from ..parallel.runner import Runner
from .dots import draw_dots
from .figures import LEGEND_BELOW, new_figure, plain, split

_FIGURE_SIZE = (10.5, 5)
_FIGURE_SIZE_WITH_IMPORTANCES = (13, 5)
# The scatter plot is so many times as wide as each panel beside it.
_SCATTER_WIDTH = 2.4
_MOST_DOTS = 50_000
# The spectrum goes up to the component with this index, or to a later one that is plotted.
_LAST_IN_SPECTRUM = 29
_MOST_IMPORTANT_COLUMNS = 10
# The bars of one column fill this share of the space between two columns.
_BARS_HEIGHT = 0.8
_NOTE_STYLE = {"ha": "center", "va": "bottom", "size": 8, "color": "0.35"}
# So many points below each title leave room for that note.
_TITLE_PAD = 16
_LONGEST_NAME = 44
_NAME_WIDTH = 22


def sampled_scores(projection: Projection, rows: Rows, runner: Runner) -> tuple[Array, Array]:
    """The numbers of as many rows as a picture can show, in random order, and their scores."""
    shown = Sample(rows, runner, 0).indices[:_MOST_DOTS]
    return shown, projection.row_map(FLOAT64).apply(rows.take(shown, runner), runner)


def _checked_color(color: Any, X: Any, n_rows: int) -> Any:
    """A value for each row, given those values or the name of a column of `X`."""
    if isinstance(color, str) and color in getattr(X, "columns", ()):
        color = X[color]
    if hasattr(color, "compute"):
        color = color.compute()
    check_row_order(X, color, "color")
    if np.shape(color) != (n_rows,):
        raise InputError(
            f"color must hold a value for each of the {n_rows:,} rows, or name a column of X."
        )
    return color


def display_of(
    estimator: KernelPCA, scores: Array, color: Any, n_samples: int, importances: Any
) -> "ScoresDisplay":
    """The picture of these scores of a fitted estimator, not yet drawn."""
    ratios = estimator.explained_variance_ratio_
    return ScoresDisplay(scores, ratios, color, n_samples, importances, _walk_values(estimator))


def _walk_values(estimator: KernelPCA) -> Array | None:
    """A walk spreads its variance over all its landmarks, so its eigenvalues say more."""
    is_walk = model_of(estimator).projection.kernel.base.is_learned
    return estimator.explained_variance_ if is_walk else None


class ScoresDisplay:
    """Two components of the scores, and each component's share of the variance. Needs matplotlib.

    Make one with `from_estimator`.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_, spectrum_ax_, importances_ax_ : matplotlib Axes, or None for one that was not drawn
    scatter_ : matplotlib PathCollection
    """

    walk_eigenvalues: Array | None = (
        None  # Pickles that are older than the diffusion kernel get this.
    )

    def __init__(
        self,
        scores: Array,
        explained_variance_ratio: Array,
        color: Any = None,
        n_samples: int | None = None,
        importances: Any = None,
        walk_eigenvalues: Array | None = None,
    ) -> None:
        self.scores = scores
        self.explained_variance_ratio = explained_variance_ratio
        self.color = color
        self.n_samples = n_samples
        self.importances = importances
        self.walk_eigenvalues = walk_eigenvalues

    @property
    def figure_size(self) -> tuple[float, float]:
        return _FIGURE_SIZE if self.importances is None else _FIGURE_SIZE_WITH_IMPORTANCES

    @classmethod
    def from_estimator(
        cls,
        estimator: KernelPCA,
        X: Any,
        color: Any = None,
        *,
        components: tuple[int, int] | None = None,
        importances: bool = False,
        ax: Any = None,
    ) -> Self:
        """Plot the scores of `X`: of all rows, or of 50,000 drawn at random.

        Parameters
        ----------
        estimator : KernelPCA
            Fitted.
        color : array-like or str, optional
            A label or a number for each row, or the name of a column of `X`.
        components : pair of int, optional
            Columns of the scores, counting from 0; the axes count from 1. By default the first two.
        importances : bool, default=False
            Whether to show the columns that these components depend on most, over all of `X`.
        ax : matplotlib Axes, optional
            Where to draw the scores alone, without the spectrum.

        Returns
        -------
        ScoresDisplay

        Examples
        --------
        >>> ScoresDisplay.from_estimator(kpca, X, color=y).ax_.get_xlabel()
        'component 1 (17% of the variance)'
        """
        if not isinstance(estimator, KernelPCA):
            raise InputError(
                f"ScoresDisplay needs a scalable_kpca.KernelPCA, got {type(estimator)}."
            )
        projection = model_of(estimator).scoring
        runner = runner_for(estimator)
        rows = as_rows(checked_input(estimator, X), runner)
        if color is not None:
            color = _checked_color(color, X, rows.n_rows)

        shown, scores = sampled_scores(projection, rows, runner)
        if color is not None:
            color = pd.Series(color, name=getattr(color, "name", None)).iloc[shown]
        shares = estimator.importances(X) if importances else None
        ratios = estimator.explained_variance_ratio_
        display = cls(scores, ratios, color, rows.n_rows, shares, _walk_values(estimator))
        return display.plot(ax=ax, components=components)

    def plot(
        self, ax: Any = None, *, components: tuple[int, int] | None = None, figure: Any = None
    ) -> Self:
        """Draw again: other `components`, or in `ax`, or with the spectrum in an empty `figure`.

        Returns
        -------
        self

        Examples
        --------
        >>> ScoresDisplay.from_estimator(kpca, X).plot(components=(1, 2)).ax_.get_ylabel()
        'component 3 (4.6% of the variance)'
        """
        shares = np.asarray(self.explained_variance_ratio)
        chosen = list(range(min(2, len(shares))) if components is None else components)
        if not (0 < len(chosen) <= 2 and all(each in range(len(shares)) for each in chosen)):
            raise InputError(
                f"components must be two of 0 to {len(shares) - 1}, got {components!r}."
            )

        self.spectrum_ax_ = None
        self.importances_ax_ = None
        if ax is None:
            whole = (figure or new_figure(self.figure_size)).add_subplot()
            if self.importances is None:
                ax, self.spectrum_ax_ = split(whole, (_SCATTER_WIDTH, 1))
            else:
                ax, self.spectrum_ax_, self.importances_ax_ = split(whole, (_SCATTER_WIDTH, 1, 1))
                self._draw_importances(self.importances_ax_, chosen)
            self._draw_spectrum(self.spectrum_ax_, shares, chosen)

        self.ax_ = ax
        self.figure_ = ax.figure
        self._draw_scores(ax, shares, chosen)
        return self

    def _axis_label(self, component: int, shares: Array) -> str:
        if self.walk_eigenvalues is not None:
            return f"component {component + 1} (eigenvalue {self.walk_eigenvalues[component]:.4g})"
        # With two digits, 100 would be written as a power of ten.
        percent = f"{100 * shares[component]:.2g}".replace("1e+02", "100")
        return f"component {component + 1} ({percent}% of the variance)"

    def _draw_scores(self, ax: Any, shares: Array, chosen: list[int]) -> None:
        n_shown = len(self.scores)
        x = self.scores[:, chosen[0]]
        if len(chosen) > 1:
            y = self.scores[:, chosen[1]]
            y_label = self._axis_label(chosen[1], shares)
        else:
            y = np.random.default_rng(0).random(n_shown)
            y_label = "spread at random"
        self.scatter_ = draw_dots(ax, x, y, self.color)

        title = f"Scores of {counted(n_shown, 'row')}"
        if self.n_samples is not None and n_shown < self.n_samples:
            title += f", drawn from {self.n_samples:,}"
        # A reader counts components from 1, and scikit-learn names its columns from 0.
        names = " and ".join(f"component {n + 1} is kernelpca{n}" for n in chosen)
        ax.annotate(f"In tables, {names}.", (0.5, 1.01), xycoords="axes fraction", **_NOTE_STYLE)
        ax.set_title(title, pad=_TITLE_PAD)
        ax.set(xlabel=self._axis_label(chosen[0], shares), ylabel=y_label)

    def _draw_importances(self, ax: Any, chosen: list[int]) -> None:
        shares = self.importances.iloc[:, chosen].fillna(0)
        order = np.argsort(-shares.max(axis=1).to_numpy())
        shares = shares.iloc[order[:_MOST_IMPORTANT_COLUMNS]]

        places = np.arange(len(shares))
        height = _BARS_HEIGHT / len(chosen)
        for n, (component, shade) in enumerate(zip(chosen, ("0.2", "0.65"), strict=False)):
            edges = places - _BARS_HEIGHT / 2 + n * height
            style = {"color": shade, "align": "edge", "label": f"component {component + 1}"}
            ax.barh(edges, 100 * shares.iloc[:, n], height, **style)

        names = [textwrap.fill(str(name)[:_LONGEST_NAME], _NAME_WIDTH) for name in shares.index]
        ax.set_yticks(places, [plain(name) for name in names], size=8)
        n_columns = len(self.importances)
        title = "Importances"
        if len(shares) < n_columns:
            title += f": top {len(shares)} of {n_columns:,}"
        ax.set_title(title, pad=_TITLE_PAD)
        ax.set_xlabel("% of the component's total")
        ax.invert_yaxis()
        ax.legend(ncols=2, **LEGEND_BELOW)

    def _draw_spectrum(self, ax: Any, shares: Array, chosen: list[int]) -> None:
        last = max(_LAST_IN_SPECTRUM, *chosen)
        components = np.arange(min(len(shares), last + 1))
        shades = np.where(np.isin(components, chosen), "0.2", "0.7")
        if self.walk_eigenvalues is None:
            heights, unit = 100 * shares, "% of the variance"
            title = f"Spectrum: {shares.sum():.0%} in all"
        else:
            heights, unit = self.walk_eigenvalues, "eigenvalue of the walk"
            title = "Spectrum"
        ax.bar(components + 1, heights[components], color=shades)
        if len(components) < len(shares):
            title = f"Spectrum: first {len(components)} of {len(shares):,}"
        ax.set_title(title, pad=_TITLE_PAD)
        ax.set(xlabel="component", ylabel=unit)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
