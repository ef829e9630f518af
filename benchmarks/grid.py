"""Exact fits of many shapes, each against scikit-learn's `KernelPCA` at its best setting."""

import subprocess
import sys
import time
import warnings
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

from scalable_kpca import KernelPCA

from . import datasets
from .peers import their_settings
from .publish import machine, picture_path, publish, table
from .trial import seconds_of

PAGE = "performance.md"
# A short fit is repeated for about so long, and its least time counts, on both sides.
_REPEATING_SECONDS = 1.0
_MOST_REPEATS = 15
# One run can be late by so much, so every setting as near as this to the quickest is repeated.
_NOISE_SECONDS = 0.12
# Both sides are exact, so they agree to this share of the largest eigenvalue.
_AGREEMENT = 1e-8
_QUICK_ROWS = 150


class Cell(NamedTuple):
    data: str
    n_rows: int
    n_components: int | None
    kernel: str = "rbf"
    gamma: float | None = None

    def __str__(self):
        gamma = "" if self.gamma is None else f", gamma {self.gamma:g}"
        count = self.n_components or "all"
        return f"{self.n_rows:,} rows of {self.data}, {self.kernel}{gamma}, k = {count}"


CELLS = [
    *(Cell("flights", n_rows, 2) for n_rows in (200, 500, 1000, 2000, 5000, 10_000, 30_000)),
    *(Cell("clusters", n_rows, 50) for n_rows in (500, 1000, 2000, 5000, 10_000)),
    Cell("clusters", 5000, 200),
    Cell("clusters", 2000, 500),
    Cell("clusters", 5000, 500),
    *(Cell("clusters", n_rows, None) for n_rows in (200, 1000, 3000)),
    Cell("flights", 20_000, 10),
    *(Cell("flights", 5000, 10, gamma=gamma) for gamma in (0.01, 1, 15)),
    Cell("clusters", 2000, 2, gamma=15),
    Cell("flights", 15_000, 10, gamma=5),
    *(
        Cell("clusters", 5000, 10, kernel)
        for kernel in ("linear", "cosine", "poly", "sigmoid", "laplacian", "matern")
    ),
    Cell("clusters", 1000, 2, "sigmoid"),
    Cell("clusters", 15_000, 10, "poly"),
    Cell("counts", 3000, 10, "chi2", 0.01),
    Cell("fingerprints", 5000, 10, "tanimoto"),
    *(Cell("Fashion-MNIST", n_rows, 2) for n_rows in (1000, 5000, 15_000)),
    Cell("Fashion-MNIST", 5000, 100),
    Cell("Fashion-MNIST", 1000, 10, "linear"),
    Cell("Fashion-MNIST", 5000, 10, "poly"),
    Cell("GPT-2", 2000, 10, "cosine"),
    Cell("GPT-2", 3000, 10),
    Cell("GPT-2", 10_000, 50),
    Cell("sparse text", 2000, 2, "cosine"),
    Cell("sparse text", 8000, 50, "linear"),
    Cell("sparse text", 5000, 10, gamma=0.5),
]
FRESH_CELLS = [Cell("flights", 1000, 2), Cell("clusters", 5000, 50), Cell("flights", 20_000, 10)]

_MOST_ROWS = max(cell.n_rows for cell in CELLS)
_MADE_UP = {
    "clusters": lambda: datasets.mixture(_MOST_ROWS, 16),
    "counts": lambda: datasets.abundances(5000),
    "fingerprints": lambda: datasets.fingerprints(5000),
    "sparse text": lambda: datasets.documents(8000),
}
_REAL = {
    "flights": datasets.flights,
    "Fashion-MNIST": datasets.fashion,
    "GPT-2": lambda: datasets.token_embeddings("GPT-2").astype(float),
}


@cache
def _data(name, quick):
    if quick and name in _REAL:
        name = "clusters"
    return (_MADE_UP | _REAL)[name]()[:_MOST_ROWS].copy()


def _timed(estimator, X):
    """The seconds of one `fit_transform`, and the eigenvalues."""
    fitted = clone(estimator)
    started = time.perf_counter()
    fitted.fit_transform(X)
    seconds = time.perf_counter() - started
    return seconds, (fitted[-1] if hasattr(fitted, "steps") else fitted).eigenvalues_


def _disagreement(values, truth):
    count = min(len(values), len(truth))
    return abs(values[:count] - truth[:count]).max() / truth[0]


class Outcome(NamedTuple):
    cell: Cell
    ours: float
    theirs: float
    setting: str

    @property
    def speed_up(self):
        return self.theirs / self.ours


def measure(cell, quick=False):
    X = _data(cell.data, quick)[: cell.n_rows]
    ours = KernelPCA(cell.n_components, kernel=cell.kernel, gamma=cell.gamma, random_state=0)
    our_seconds, values = _timed(ours, X)
    settings = their_settings(*X.shape, cell.n_components, cell.kernel, cell.gamma)
    tried = {}
    for name, setting in settings.items():
        with suppress(ValueError):  # Some of their solvers refuse an indefinite kernel.
            tried[name] = _timed(setting, X)
    # Their randomized solver takes part only where it happens to be exact.
    right = [name for name in tried if _disagreement(values, tried[name][1]) < _AGREEMENT]
    if not right:
        raise SystemExit(f"Wrong answer: {cell}.")
    first_times = {name: tried[name][0] for name in right}
    quickest = min(first_times.values())

    # Each side repeats on its own, since BLAS threads spin for a while after the other's fit.
    n_repeats = 0 if quick else int(min(_REPEATING_SECONDS / quickest, _MOST_REPEATS)) + 1
    our_seconds = min([our_seconds, *(_timed(ours, X)[0] for _ in range(n_repeats))])
    times = {
        name: min([first, *(_timed(settings[name], X)[0] for _ in range(n_repeats))])
        for name, first in first_times.items()
        if first <= quickest + _NOISE_SECONDS
    }
    best = min(times, key=times.get)
    return Outcome(cell, our_seconds, times[best], best)


def _fresh_row(cell, folder, quick):
    """A whole script on each side, with its imports."""
    path = folder / "rows.npy"
    np.save(path, _data(cell.data, quick)[: cell.n_rows])
    times = []
    for module, solver in (("scalable_kpca", "auto"), ("sklearn.decomposition", "arpack")):
        script = (
            f"import numpy; from {module} import KernelPCA;"
            f"KernelPCA({cell.n_components}, kernel='rbf', eigen_solver={solver!r})"
            f".fit_transform(numpy.load({str(path)!r}))"
        )
        command = [sys.executable, "-c", script]
        repeats = 1 if quick else 3
        times.append(seconds_of(lambda c=command: subprocess.run(c, check=True), repeats, min))
    return [cell, f"{times[0]:.2f} s", f"{times[1]:.2f} s", f"{times[1] / times[0]:.2g}x"]


def _plot(outcomes, path):
    outcomes = sorted(outcomes, key=lambda each: each.speed_up)
    figure = Figure(figsize=(8.5, 1 + 0.19 * len(outcomes)), layout="constrained")
    axes = figure.subplots()
    ratios = np.array([each.speed_up for each in outcomes])
    colours = np.where(ratios < 1, "tab:red", "tab:blue")
    labels = [str(each.cell) for each in outcomes]
    axes.barh(labels, ratios - 1, left=1, color=colours)
    for place, each in enumerate(outcomes):
        text = f" {each.speed_up:.1f}x ({each.ours:.2g} s against {each.theirs:.2g} s)"
        axes.text(max(each.speed_up, 1), place, text, va="center", fontsize=7)
    axes.set_xscale("log")
    axes.set_xlim(min(0.8, 0.9 * ratios.min()), 12 * ratios.max())
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(y=0.01)
    axes.tick_params(axis="y", labelsize=8)
    axes.set_title("Exact fits: speed against scikit-learn", fontsize=11)
    figure.savefig(path, dpi=100)


def _summary(outcomes):
    mean = np.exp(np.mean([np.log(each.speed_up) for each in outcomes]))
    worst = min(outcomes, key=lambda each: each.speed_up)
    slower = [each for each in outcomes if each.speed_up < 1]
    text = (
        f"Over these {len(outcomes)} fits, the geometric mean of the speed-up is {mean:.1f}x. "
        f"The worst is {worst.speed_up:.2g}x, for {worst.cell}: {1e3 * worst.ours:.1f} ms against "
        f"{1e3 * worst.theirs:.1f} ms."
    )
    if slower:
        loss = max(each.ours - each.theirs for each in slower)
        text += f" We are slower in {len(slower)} of them, by at most {1e3 * loss:.0f} ms."
    return text


def _shrunk(cell):
    return cell._replace(n_rows=_QUICK_ROWS, n_components=cell.n_components and 5)


def run(folder, options):
    quick = options.quick
    cells = list(dict.fromkeys(map(_shrunk, CELLS))) if quick else CELLS
    outcomes = []
    with warnings.catch_warnings(action="ignore"):  # Some of the gammas are far too large.
        for cell in cells:
            outcomes.append(each := measure(cell, quick))
            if not quick:
                print(
                    f"{cell}: {each.ours:.3g} s, {each.theirs:.3g} s ({each.setting})", flush=True
                )
    _plot(outcomes, picture_path("grid.png", folder, quick=quick))
    publish(PAGE, "grid", f"{_summary(outcomes)}\n\n{machine()}", quick=quick)

    fresh_cells = [_shrunk(FRESH_CELLS[0])] if quick else FRESH_CELLS
    rows = [_fresh_row(cell, folder, quick) for cell in fresh_cells]
    header = ["a whole script", "scalable_kpca", "scikit-learn", "speed-up"]
    publish(PAGE, "fresh", table(header, rows), quick=quick)
    return "the eigenvalues of every cell, against scikit-learn's"
