"""A scatter plot of the scores, with the spectrum beside it."""

import textwrap
from typing import Any, Self

import numpy as np
import pandas as pd

from ..data.arrays import FLOAT64, Array
from ..data.inputs import as_rows
from ..data.rows import Rows
from ..data.sample import Sample
from ..errors import InputError, import_extra
from ..estimators.kernel_pca import KernelPCA
from ..estimators.parameters import runner_for
from ..estimators.state import model_of
from ..estimators.validation import check_row_order, checked_input
from ..operators.projection import Projection
from ..parallel.runner import Runner
from .figures import BELOW, new_figure, plain, split

_SIZE = (10.5, 5)
_SIZE_WITH_IMPORTANCES = (13, 5)
_N_IMPORTANT = 10
_MOST_DOTS = 50_000
_MOST_CLASSES = 20  # more whole numbers than this are a quantity, and more labels share a colour


def draw_dots(ax: Any, x: Array, y: Array, color: Any = None, *, explained: bool = True) -> Any:
    """Smaller and fainter the more there are. Unless in random order, one class hides others."""
    size = np.clip(700 / len(x) ** 0.58, 1.3, 30)
    alpha = np.clip(12 / len(x) ** 0.3, 0.3, 0.9)
    style = {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": len(x) > 2000}
    if color is None:
        return ax.scatter(x, y, **style)
    color = pd.Series(color)
    name = "" if color.name is None else plain(color.name)
    values = color.dropna()
    if color.dtype.kind in "iuf" and ((values % 1 != 0).any() or values.nunique() > _MOST_CLASSES):
        low, high = values.quantile([0.01, 0.99])  # or one outlier would take the whole scale
        ends = {(True, True): "both", (True, False): "min", (False, True): "max"}
        colours = import_extra("matplotlib", "plot").colormaps["viridis"].with_extremes(bad="0.7")
        numbers = color.to_numpy(float, na_value=np.nan)
        dots = ax.scatter(
            x, y, c=numbers, cmap=colours, vmin=low, vmax=high, plotnonfinite=True, **style
        )
        if explained:
            extend = ends.get((values.min() < low, values.max() > high), "neither")
            ax.figure.colorbar(dots, ax=ax, label=name, extend=extend).solids.set_alpha(1)
        return dots
    return _draw_classes(ax, x, y, color, name if explained else None, style)


def _draw_classes(
    ax: Any, x: Array, y: Array, color: Any, title: str | None, style: dict[str, Any]
) -> Any:
    pairs = import_extra("matplotlib", "plot").colormaps["tab20"].colors
    # Without the greys, since grey is for the rest.
    palette = [each for each in pairs[::2] + pairs[1::2] if len(set(each)) > 1]
    commonest = color.value_counts()[lambda counts: counts > 0].index[: len(palette)]
    classes = sorted(commonest, key=lambda each: (isinstance(each, str), each))
    codes = pd.Index(classes).get_indexer(color.astype(object))
    colours = np.array([*palette[: len(classes)], (0.7, 0.7, 0.7)])
    dots = ax.scatter(x, y, c=colours[codes], **style)
    labels = [f"{each:.12g}" if isinstance(each, float) else plain(each) for each in classes]
    labels += ["other" if color.nunique() > len(classes) else "missing"] * bool((codes < 0).any())
    line = import_extra("matplotlib.lines", "plot").Line2D
    if title is not None:
        ax.legend(
            [line([], [], marker="o", ls="", color=each) for each in colours[: len(labels)]],
            [textwrap.fill(label[:70], 24) for label in labels],
            title=title,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize=8,
        )
    return dots


def sampled_scores(projection: Projection, rows: Rows, runner: Runner) -> tuple[Array, Array]:
    """The numbers of as many rows as a picture can show, in random order, and their scores."""
    shown = Sample(rows, runner, 0).indices[:_MOST_DOTS]
    return shown, projection.row_map(FLOAT64).apply(rows.take(shown, runner), runner)


class ScoresDisplay:
    """Two components of the scores, and each component's share of the variance. Needs matplotlib.

    Make one with `from_estimator`.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_, spectrum_ax_, importances_ax_ : matplotlib Axes, or None for one that was not drawn
    scatter_ : matplotlib PathCollection
    """

    def __init__(
        self,
        scores: Array,
        explained_variance_ratio: Array,
        color: Any = None,
        n_samples: int | None = None,
        importances: Any = None,
    ) -> None:
        self.scores = scores
        self.explained_variance_ratio = explained_variance_ratio
        self.color = color
        self.n_samples = n_samples
        self.importances = importances

    @property
    def figure_size(self) -> tuple[float, float]:
        return _SIZE if self.importances is None else _SIZE_WITH_IMPORTANCES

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
        if isinstance(color, str) and color in getattr(X, "columns", ()):
            color = X[color]
        if color is not None:
            color = color.compute() if hasattr(color, "compute") else color
            check_row_order(X, color, "color")
            if np.shape(color) != (rows.n_rows,):
                raise InputError(
                    f"color must hold a value for each of the {rows.n_rows:,} rows, or name a "
                    "column of X."
                )
        shown, scores = sampled_scores(projection, rows, runner)
        if color is not None:
            color = pd.Series(color, name=getattr(color, "name", None)).iloc[shown]
        shares = estimator.importances(X) if importances else None
        display = cls(scores, estimator.explained_variance_ratio_, color, rows.n_rows, shares)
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
        self.spectrum_ax_ = self.importances_ax_ = None
        if ax is None:
            widths = (2.4, 1) if self.importances is None else (2.4, 1, 1)
            whole = (figure or new_figure(self.figure_size)).add_subplot()
            ax, self.spectrum_ax_, *more = split(whole, widths)
            self._draw_spectrum(self.spectrum_ax_, shares, chosen)
            if more:
                self.importances_ax_ = more[0]
                self._draw_importances(more[0], chosen)
        self.ax_, self.figure_, n_shown = ax, ax.figure, len(self.scores)
        names = [
            f"component {n + 1} ({100 * shares[n]:.2g}% of the variance)".replace("1e+02", "100")
            for n in chosen
        ]
        spread = np.random.default_rng(0).random(n_shown)
        x, y, *_ = *self.scores[:, chosen].T, spread
        self.scatter_ = draw_dots(ax, x, y, self.color)
        ax.set(xlabel=names[0], ylabel=names[1] if names[1:] else "spread at random")
        is_sample = n_shown < (self.n_samples or 0)
        ax.set_title(
            f"Scores of {n_shown:,} rows"
            + (f", drawn from {self.n_samples:,}" if is_sample else "")
        )
        return self

    def _draw_importances(self, ax: Any, chosen: list[int]) -> None:
        shares = self.importances.iloc[:, chosen].fillna(0)
        shares = shares.iloc[np.argsort(-shares.max(axis=1).to_numpy())[:_N_IMPORTANT]]
        places = np.arange(len(shares))
        height = 0.8 / len(chosen)
        for n, (number, shade) in enumerate(zip(chosen, ("0.2", "0.65"), strict=False)):
            style = {"color": shade, "align": "edge", "label": f"component {number + 1}"}
            ax.barh(places - 0.4 + n * height, 100 * shares.iloc[:, n], height, **style)
        ax.set_yticks(places, [plain(textwrap.fill(str(n)[:44], 22)) for n in shares.index], size=8)
        ax.set(title="Importances", xlabel="% of the component's total")
        ax.invert_yaxis()
        ax.legend(ncols=2, **BELOW)

    @staticmethod
    def _draw_spectrum(ax: Any, shares: Array, chosen: list[int]) -> None:
        numbers = np.arange(min(len(shares), max(30, *chosen) + 1))
        ax.bar(
            numbers + 1,
            100 * shares[numbers],
            color=np.where(np.isin(numbers, chosen), "0.2", "0.7"),
        )
        ax.set(
            title=f"Spectrum: {shares.sum():.0%} in all",
            xlabel="component",
            ylabel="% of the variance",
        )
        ax.locator_params(axis="x", integer=True)
