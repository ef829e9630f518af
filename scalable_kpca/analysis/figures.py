"""What all pictures share."""

from typing import Any

from ..errors import InputError, import_extra
from ..storage.drafts import check_writable, replacing
from ..storage.locations import Location

DOTS_PER_INCH = 130
LEGEND_BELOW: dict[str, Any] = {
    "loc": "upper center",
    "bbox_to_anchor": (0.5, -0.16),
    "frameon": False,
    "fontsize": 8,
}


def plain(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def new_figure(size: tuple[float, float], *, in_pyplot: bool = True) -> Any:
    """An empty figure. One that is made outside pyplot opens no window, and needs no closing."""
    if in_pyplot:
        make = import_extra("matplotlib.pyplot", "plot").figure
    else:
        make = import_extra("matplotlib.figure", "plot").Figure
    return make(figsize=size, layout="constrained")


def split(ax: Any, widths: tuple[float, ...]) -> list[Any]:
    """Replace `ax` by axes side by side, with these relative widths."""
    figure = ax.figure
    cells = ax.get_subplotspec().subgridspec(1, len(widths), width_ratios=widths)
    ax.remove()
    return [figure.add_subplot(cell) for cell in cells]


def check_picture(path: Location) -> None:
    canvas = import_extra("matplotlib.backend_bases", "plot").FigureCanvasBase
    if path.suffix[1:].lower() not in canvas.get_supported_filetypes():
        raise InputError(f"Cannot tell the format of {path}. End it in .png, .svg or .pdf.")
    check_writable(path)


def save_picture(figure: Any, path: Location, **options: Any) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=DOTS_PER_INCH, **options)
