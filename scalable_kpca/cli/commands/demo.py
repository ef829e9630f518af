"""`kpca demo`: a picture of what kernel PCA does, and a table of what its solvers cost."""

from argparse import Namespace
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.datasets import load_sample_image, make_swiss_roll
from sklearn.feature_extraction.image import extract_patches_2d

from ...analysis.comparing.comparison import compare
from ...analysis.comparing.result import Comparison
from ...analysis.figures import check_picture, new_figure, save_picture
from ...data.arrays import Array
from ...errors import InputError
from ...estimators.kernel_pca import KernelPCA
from ...solvers import BlockLanczos, Nystrom, RandomFourier
from ...storage.locations import Location, locate
from ..cluster import computing
from ..invocation import Invocation
from ..printing import aligned, files_line, note
from .comparing import as_json

_N_ROLL_ROWS = 20_000
# The sheet is made so many times as wide, so that its second component runs across it.
_ROLL_WIDENING = 2.7
_N_PATCHES = 8000
_APPROXIMATE_RANK = 300
_PATCHES = "the 2 x 2 patches of a photograph"

# The picture in the terminal shows so many rows, on a grid of so many characters.
_N_PLOTTED_ROWS = 600
_WIDTH = 35
_HEIGHT = 14
_FIGURE_INCHES = (10, 4.4)
# This goes in the picture's metadata, so that only a picture of the demo is replaced unasked.
_MAKER = "kpca demo"
_NEXT = """\
Next, on a table of your own:

    kpca fit data.csv -o model.kpca --standardize --plot scores.png"""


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


def _in_unit_range(values: Array) -> Array:
    return (values - values.min(axis=0)) / np.ptp(values, axis=0)


def _as_text(points: Array, positions: Array) -> list[str]:
    """A scatter plot as lines of text, in which a digit gives each point's position."""
    x, y = np.round(_in_unit_range(points) * [_WIDTH - 1, _HEIGHT - 1]).astype(int).T
    cells = np.full((_HEIGHT, _WIDTH), " ")
    cells[_HEIGHT - 1 - y, x] = np.round(9 * _in_unit_range(positions)).astype(int)
    return ["".join(line) for line in cells]


def _draw_roll(X: Array, scores: Array, positions: Array, picture: Location) -> None:
    figure = new_figure(_FIGURE_INCHES, in_pyplot=False)
    style = {"c": positions, "s": 3, "linewidths": 0, "rasterized": True}
    rolled = figure.add_subplot(1, 2, 1, projection="3d", elev=12, azim=-75)
    rolled.scatter(*X.T, depthshade=False, **style)
    rolled.set(title=f"{len(X):,} rows on a swiss roll", xticks=[], yticks=[], zticks=[])

    flat = figure.add_subplot(1, 2, 2)
    figure.colorbar(flat.scatter(*scores.T, **style), label="position along the roll", ticks=[])
    flat.set(title="Unrolled by the diffusion kernel", xlabel="component 1", ylabel="component 2")
    metadata = {"Creator": _MAKER} if picture.suffix == ".png" else None
    save_picture(figure, picture, metadata=metadata)


def _unrolled(invocation: Invocation, picture: Location | None) -> str:
    """Unroll a swiss roll, draw it in any file, and return the same picture as text."""
    X, positions = make_swiss_roll(_N_ROLL_ROWS, noise=0.05, random_state=0)
    X[:, 1] *= _ROLL_WIDENING
    # The diffusion kernel runs only on the CPU.
    options: dict[str, Any] = invocation.options | {"device": None}
    scores = KernelPCA(2, kernel="diffusion", random_state=0, **options).fit_transform(X)
    if picture is not None:
        _draw_roll(X, scores, positions, picture)

    panels = {
        "a swiss roll, seen from its side": X[:, [0, 2]],
        "its two diffusion components": scores,
    }
    shown = slice(_N_PLOTTED_ROWS)
    texts = [_as_text(points[shown], positions[shown]) for points in panels.values()]
    lines = [
        f"Kernel PCA unrolls {_N_ROLL_ROWS:,} rows. A digit is a row's place along the roll.\n",
        "     ".join(title.center(_WIDTH) for title in panels),
        *("  |  ".join(pair) for pair in zip(*texts, strict=True)),
    ]
    return "\n".join(line.rstrip(" ") for line in lines)


def _comparison(invocation: Invocation) -> Comparison:
    image = load_sample_image("china.jpg")
    patches = extract_patches_2d(image, (2, 2), max_patches=_N_PATCHES, random_state=0)
    estimator = KernelPCA(10, kernel="rbf", gamma="scale", random_state=0, **invocation.options)
    solvers = [BlockLanczos(), Nystrom(_APPROXIMATE_RANK), RandomFourier(_APPROXIMATE_RANK)]
    comparison = compare(estimator, patches.reshape(_N_PATCHES, -1) / 255, solvers)
    return replace(comparison, title=f"{_PATCHES.capitalize()}: {comparison.title}")


def _costs(comparison: Comparison) -> str:
    table = [["solver", "kind", "seconds", "eigenvalue error"]]
    for run in comparison.runs:
        if run.ran:
            kind = "exact" if run.solver_object.is_exact else "approximate"
            table.append([run.setting, kind, f"{run.seconds:.2f}", f"{run.eigenvalue_error:.0e}"])
    lines = aligned(table, right=("seconds", "eigenvalue error"))
    return "\n".join(
        [
            f"Ten RBF components of {_N_PATCHES:,} patches of a photograph, by three solvers:\n",
            *lines,
        ]
    )


def run_demo(invocation: Invocation) -> dict[str, Any] | str:
    args = invocation.args
    picture = _picture_path(args)
    invocation.held.enter_context(computing(args))
    roll = _unrolled(invocation, picture) if picture or not args.json else ""
    comparison = _comparison(invocation)
    if args.report:
        comparison.to_html(args.report)
    if args.json:
        return {_PATCHES: as_json(comparison)}

    files = [str(each) for each in (picture, args.report) if each]
    written = [files_line(files)] if files else []
    return "\n\n".join([roll, _costs(comparison), *written, _NEXT])
