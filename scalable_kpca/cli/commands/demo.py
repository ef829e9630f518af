"""`kpca demo`: why kernel PCA, what each solver costs, and what to try next."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, load_sample_image, make_circles
from sklearn.feature_extraction.image import extract_patches_2d

from ...analysis.comparing.comparison import compare
from ...analysis.comparing.result import GLOSSARY, Comparison, summary_of
from ...analysis.figures import check_picture, new_figure, save_picture
from ...analysis.scores import ScoresDisplay
from ...data.arrays import Array
from ...errors import InputError
from ...estimators.kernel_pca import KernelPCA
from ...storage.locations import Location, locate
from ..cluster import computing
from ..invocation import Invocation
from ..printing import as_flags, note
from .comparing import as_json

_N_RING_ROWS = 100_000
# The plots in the terminal show so many rows, on a grid of so many characters.
_N_PLOTTED_ROWS = 700
_WIDTH = 36
_HEIGHT = 15
_FIGURE_INCHES = (10, 4.4)
# This goes in the picture's metadata, so that only a picture of the demo is replaced unasked.
_MAKER = "kpca demo"
_NEXT = """\
3. Next, on a table of your own (CSV, Parquet, .npy and more):

    kpca tune data.csv --standardize
    kpca fit data.csv -o model.kpca --standardize --scores scores.csv --plot scores.png"""


def _as_text(scores: Array, is_inner: Array) -> list[str]:
    """A scatter plot of two components, as lines of text."""
    in_unit_square = (scores - scores.min(axis=0)) / np.ptp(scores, axis=0)
    x, y = np.round(in_unit_square * [_WIDTH - 1, _HEIGHT - 1]).astype(int).T
    cells = np.full((_HEIGHT, _WIDTH), " ")
    cells[_HEIGHT - 1 - y, x] = np.where(is_inner, "#", ".")
    return ["".join(line) for line in cells]


def _picture_path(args: Namespace) -> Location | None:
    """The path that was asked for, or else the usual one if a picture can be written there."""
    if args.plot:
        return locate(args.plot)
    if args.json or not find_spec("matplotlib"):
        return None

    path = locate("kpca-demo.png")
    try:
        check_picture(path)
    except InputError:
        return None
    if path.exists() and _MAKER.encode() not in path.read_bytes():
        note(
            f"{path} exists and was not made by this demo, so no picture is saved. --plot names "
            "another file."
        )
        return None
    return path


def _draw_rings(fits: dict[str, KernelPCA], X: Array, is_inner: Array, picture: Location) -> None:
    figure = new_figure(_FIGURE_INCHES, in_pyplot=False)
    labels = np.where(is_inner, "inner ring", "outer ring")
    for ax, (name, fit) in zip(figure.subplots(1, 2), fits.items(), strict=True):
        ScoresDisplay.from_estimator(fit, X, labels, ax=ax).ax_.set_title(name)
    figure.axes[0].get_legend().remove()
    metadata = {"Creator": _MAKER} if picture.suffix == ".png" else None
    save_picture(figure, picture, metadata=metadata)


def _rings(invocation: Invocation, picture: Location | None) -> str:
    X, is_inner = make_circles(_N_RING_ROWS, factor=0.3, noise=0.05, random_state=0)
    fits = {
        "linear PCA": KernelPCA(2, **invocation.options).fit(X),
        "kernel PCA": KernelPCA(2, kernel="rbf", gamma=4, random_state=0, **invocation.options).fit(
            X
        ),
    }
    plotted = slice(_N_PLOTTED_ROWS)
    panels = [_as_text(fit.transform(X[plotted]), is_inner[plotted]) for fit in fits.values()]
    report = fits["kernel PCA"].report_
    matrix_gigabytes = X.itemsize * _N_RING_ROWS**2 / 1e9

    lines = [
        "1. Why kernel PCA? The first two components of two rings, one (#) inside the other (.):\n",
        "      ".join(name.center(_WIDTH) for name in fits).rstrip(),
        *("  |   ".join(pair).rstrip() for pair in zip(*panels, strict=True)),
        "\nNo straight line parts them on the left. On the right, the first component alone does.",
        f"These are {_N_RING_ROWS:,} rows, whose kernel matrix would take "
        f"{matrix_gigabytes:.0f} GB. The fit took {report.seconds:.1f} s,",
        f"and estimates its own eigenvalue error: {report.estimated_error:.0e}.",
    ]
    if picture is not None:
        _draw_rings(fits, X, is_inner, picture)
        lines.append(f"The picture is also in {picture}.")
    return "\n".join(lines)


def _comparisons(invocation: Invocation) -> Iterator[tuple[str, Comparison]]:
    patches = extract_patches_2d(load_sample_image("china.jpg"), (2, 2))
    cases = {
        "handwritten digits": load_digits().data,
        "the 2 x 2 patches of a photograph": patches.reshape(len(patches), -1) / np.float32(255),
    }
    for name, X in cases.items():
        estimator = KernelPCA(10, kernel="rbf", gamma="scale", random_state=0, **invocation.options)
        comparison = compare(estimator, X)
        yield name, replace(comparison, title=f"{name.capitalize()}: {comparison.title}")


def run_demo(invocation: Invocation) -> dict[str, Any] | str:
    args = invocation.args
    picture = _picture_path(args)
    results = {}

    def say(text: str) -> None:
        if not args.json:
            print(f"{text}\n", flush=True)

    invocation.held.enter_context(computing(args))
    if picture or not args.json:
        say(_rings(invocation, picture))
    say(f"2. Which solver? Each is fitted in turn, and measured.\n\n{GLOSSARY}")
    for name, comparison in _comparisons(invocation):
        results[name] = as_json(comparison)
        say(as_flags(summary_of(comparison)))
    if args.report:
        comparison.to_html(args.report)
        note(f"Wrote {args.report}.")
    return results if args.json else _NEXT
