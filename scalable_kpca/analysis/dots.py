"""A scatter plot of many rows, coloured by a class or by a quantity."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Array
from ..errors import import_extra
from .figures import plain

# Whole numbers are a quantity if they take more values than this.
_MOST_CLASSES = 20
# More dots than this are drawn as pixels, which keeps an SVG or a PDF small.
_MOST_VECTOR_DOTS = 2000
# The colour scale leaves out this share at each end, or one outlier would take all of it.
_CLIPPED_SHARE = 0.01
_GREY = (0.7, 0.7, 0.7)
_LONGEST_LABEL = 70
_LABEL_WIDTH = 24


def draw_dots(ax: Any, x: Array, y: Array, color: Any = None) -> Any:
    """Draw a dot for each row. The rows must be in random order, or one class hides the others."""
    # The more dots there are, the smaller and the fainter they are drawn.
    style = {
        "s": np.clip(700 / len(x) ** 0.58, 1.3, 30),
        "alpha": np.clip(12 / len(x) ** 0.3, 0.3, 0.9),
        "linewidths": 0,
        "rasterized": len(x) > _MOST_VECTOR_DOTS,
    }
    if color is None:
        return ax.scatter(x, y, **style)
    color = pd.Series(color)
    if _is_quantity(color):
        return _draw_quantity(ax, x, y, color, style)
    return _draw_classes(ax, x, y, color, style)


def _is_quantity(color: pd.Series) -> bool:
    if color.dtype.kind not in "iuf":
        return False
    values = color.dropna()
    return (values % 1 != 0).any() or values.nunique() > _MOST_CLASSES


def _title(color: pd.Series) -> str:
    return "" if color.name is None else plain(color.name)


def _draw_quantity(ax: Any, x: Array, y: Array, color: pd.Series, style: dict[str, Any]) -> Any:
    values = color.dropna()
    low, high = values.quantile([_CLIPPED_SHARE, 1 - _CLIPPED_SHARE])
    colours = import_extra("matplotlib", "plot").colormaps["viridis"].with_extremes(bad=_GREY)
    numbers = color.to_numpy(float, na_value=np.nan)
    dots = ax.scatter(
        x, y, c=numbers, cmap=colours, vmin=low, vmax=high, plotnonfinite=True, **style
    )

    extend = _clipped_ends(values.min() < low, values.max() > high)
    bar = ax.figure.colorbar(dots, ax=ax, label=_title(color), extend=extend)
    bar.solids.set_alpha(1)
    return dots


def _clipped_ends(has_lower: bool, has_higher: bool) -> str:
    """matplotlib's word for the ends of a colour bar beyond which there are values."""
    if has_lower:
        return "both" if has_higher else "min"
    return "max" if has_higher else "neither"


def _palette() -> list[tuple[float, float, float]]:
    """The strong colours of tab20 and then the pale ones, without its greys."""
    pairs = import_extra("matplotlib", "plot").colormaps["tab20"].colors
    return [rgb for rgb in pairs[::2] + pairs[1::2] if len(set(rgb)) > 1]


def _draw_classes(ax: Any, x: Array, y: Array, color: pd.Series, style: dict[str, Any]) -> Any:
    """Each of the commonest classes has a colour. The others, and missing labels, are grey."""
    palette = _palette()
    counts = color.value_counts()
    commonest = counts[counts > 0].index[: len(palette)]
    classes = sorted(commonest, key=lambda each: (isinstance(each, str), each))
    # A row of no such class has the code -1, which picks the last colour.
    codes = pd.Index(classes).get_indexer(color.astype(object))
    colours = np.array([*palette[: len(classes)], _GREY])
    dots = ax.scatter(x, y, c=colours[codes], **style)

    labels = [f"{each:.12g}" if isinstance(each, float) else plain(each) for each in classes]
    if (codes < 0).any():
        labels.append("other" if color.nunique() > len(classes) else "missing")
    line = import_extra("matplotlib.lines", "plot").Line2D
    ax.legend(
        [line([], [], marker="o", ls="", color=each) for each in colours[: len(labels)]],
        [textwrap.fill(label[:_LONGEST_LABEL], _LABEL_WIDTH) for label in labels],
        title=_title(color),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8,
    )
    return dots
