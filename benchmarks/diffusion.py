"""The diffusion kernel beside scikit-learn's SpectralEmbedding, and on ten million rows."""

import time
import warnings
from importlib.util import find_spec

import numpy as np
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.manifold import SpectralEmbedding
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from scalable_kpca import KernelPCA

from . import datasets
from .publish import machine, publish, table
from .trial import isolated, peak_memory

PAGE = "diffusion.md"
NEIGHBOR_COUNTS = (5, 10, 15, 30)
SEEDS = (0, 1, 2)
# With more values than these, the search for neighbours is made once for all settings.
LARGE_VALUES = 10_000_000
PART_ROWS = 500_000
DISK_COLUMNS = 16


def fashion_with_labels():
    """The 60,000 training images, with pixels from 0 to 1, and the kind of each."""
    return datasets.fashion_pixels() / 255, datasets.fashion_labels()


def timed(function, *args):
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        found = function(*args)
    return time.perf_counter() - started, found


def rank_correlation(scores, position):
    return abs(spearmanr(scores[:, 0], position).statistic)


def neighbor_accuracy(scores, labels):
    return cross_val_score(KNeighborsClassifier(10), scores, labels, cv=3).mean()


def peer_runs(X, counts):
    """Yield (setting, seconds, scores) for each setting of SpectralEmbedding."""
    iterative = "amg" if find_spec("pyamg") else "lobpcg"
    if X.size <= LARGE_VALUES:
        for count in counts:
            for solver in ("arpack", iterative):
                peer = SpectralEmbedding(2, n_neighbors=count, eigen_solver=solver, random_state=0)
                yield f"{count}, {solver}", *timed(peer.set_params(n_jobs=-1).fit_transform, X)
        return

    # The search compares all pairs, so it takes as long for any count. ARPACK is left out, since
    # it would first factor the matrix of this graph.
    search = NearestNeighbors(n_neighbors=max(counts), n_jobs=-1).fit(X)
    search_seconds, (_, nearest) = timed(search.kneighbors, X)
    for count in counts:
        columns = nearest[:, :count].ravel()
        graph = sparse.csr_matrix((np.ones(len(columns)), columns, np.arange(len(X) + 1) * count))
        peer = SpectralEmbedding(2, affinity="precomputed", eigen_solver=iterative, random_state=0)
        seconds, scores = timed(peer.fit_transform, (graph + graph.T) / 2)
        yield f"{count}, {iterative}", search_seconds + seconds, scores


def contest(name, X, truth, measure, quick):
    """A row of the table, and our median quality."""
    digits = 4 if measure is rank_correlation else 3
    peers = [
        (round(measure(scores, truth), digits), seconds, setting)
        for setting, seconds, scores in peer_runs(
            X, NEIGHBOR_COUNTS[1:2] if quick else NEIGHBOR_COUNTS
        )
    ]
    print(name, [(quality.item(), round(seconds, 1), each) for quality, seconds, each in peers])
    best, peer_seconds, setting = min(peers, key=lambda run: (-run[0], run[1]))

    fits = [KernelPCA(2, kernel="diffusion", random_state=seed) for seed in SEEDS]
    times, pictures = zip(*(timed(fit.fit_transform, X) for fit in fits), strict=True)
    low, middle, high = sorted(measure(scores, truth) for scores in pictures)
    seconds = np.median(times)
    row = [
        f"{name}, {X.shape[0]:,} x {X.shape[1]}",
        f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})",
        f"{best:.{digits}f} ({setting})",
        f"{seconds:.1f} s",
        f"{peer_seconds:.1f} s",
        f"{peer_seconds / seconds:.1f}x",
    ]
    return row, middle


def write_roll(path, n_rows):
    """A swiss roll turned into more columns. Returns the positions of its first rows."""
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((DISK_COLUMNS, 3))).Q.T
    stored = np.lib.format.open_memmap(path, "w+", float, (n_rows, DISK_COLUMNS))
    for start in reversed(range(0, n_rows, PART_ROWS)):
        X, position = make_swiss_roll(min(PART_ROWS, n_rows - start), noise=0.1, random_state=start)
        stored[start : start + len(X)] = X @ turn
    stored.flush()
    return position


def fit_from_disk(path, position):
    X = np.load(path, mmap_mode="r")
    seconds, fitted = timed(KernelPCA(2, kernel="diffusion", random_state=0).fit, X)
    peak = peak_memory()
    return seconds, peak, rank_correlation(fitted.transform(X[: len(position)]), position)


def run(folder, options):
    quick = options.quick
    roll = make_swiss_roll(3000 if quick else 50_000, noise=0.1, random_state=0)
    row, correlation = contest("swiss roll", *roll, rank_correlation, quick)
    rows = [row]
    if quick:
        images = {"digits": load_digits(return_X_y=True)}
    else:
        usps = datasets.stored(options.data, "usps")
        images = {
            "USPS": (usps["X_train"].astype(float), usps["y_train"].ravel()),
            "Fashion-MNIST": fashion_with_labels(),
        }
    for name, (X, labels) in images.items():
        rows.append(contest(name, X, labels, neighbor_accuracy, quick)[0])
    header = ["data", "quality: ours", "theirs (setting)", "time: ours", "theirs", "speed-up"]
    publish(PAGE, "peers", f"{table(header, rows)}\n\n{machine()}", quick=quick)

    n_rows = 40_000 if quick else 10_000_000
    path = folder / "roll.npy"
    seconds, peak, from_disk = isolated(fit_from_disk, path, write_roll(path, n_rows))
    if min(correlation, from_disk) < 0.995:
        raise SystemExit("Wrong answer: the swiss roll is not unrolled.")
    text = (
        f"A swiss roll of {n_rows:,} rows and {DISK_COLUMNS} columns, in a `.npy` file of "
        f"{path.stat().st_size / 1e6:,.0f} MB, was fitted in {seconds:.0f} s. The whole process "
        f"took at most {peak / 1e6:,.0f} MB, and the rank correlation was {from_disk:.4f}."
    )
    publish(PAGE, "disk", text, quick=quick)
    return "the first component of two swiss rolls, against the position along them"
