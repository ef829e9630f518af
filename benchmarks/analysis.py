"""Tuning beside a grid search, and principal coordinates beside scikit-bio's."""

import time
import warnings
from functools import partial

import numpy as np
from joblib import parallel_config
from scipy.spatial.distance import pdist
from sklearn import decomposition
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scalable_kpca import KernelPCA, tune
from scalable_kpca.kernels import Distance

from . import datasets
from .publish import machine, publish, table
from .trial import isolated, peak_memory

PAGE = "performance.md"


def _timed(function, *args):
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        found = function(*args)
    return time.perf_counter() - started, peak_memory(), found


def _tuned(X, y):
    choice = tune(KernelPCA(kernel="rbf", random_state=0), X, y=y)
    return choice.gamma, choice.n_components


def _pipeline(ridge, **settings):
    # Dense LAPACK is scikit-learn's fastest solver for so many components of so few rows.
    kpca = decomposition.KernelPCA(kernel="rbf", eigen_solver="dense", **settings)
    return make_pipeline(kpca, StandardScaler(), ridge)


def _searched(X, y, ridge, counts):
    gammas = 4.0 ** np.arange(-1, 4) / np.median(pdist(X[:1000], "sqeuclidean"))
    grid = {"kernelpca__gamma": gammas, "kernelpca__n_components": counts}
    with parallel_config("loky", idle_worker_timeout=5):  # or its process would linger for them
        search = GridSearchCV(_pipeline(ridge), grid, n_jobs=-1, refit=False).fit(X, y)
    return [search.best_params_[name] for name in grid]


def _tasks(options):
    if options.quick:
        X = datasets.mixture(600, 4)
        return {"made up": (X, np.sin(X).sum(axis=1), Ridge())}, 300, [8, 32]
    usps, casp = (datasets.stored(options.data, name) for name in ("usps", "casp"))
    order = np.random.default_rng(0).permutation(len(casp["y"]))  # as `standardised` has it
    tasks = {
        "USPS digits, accuracy": (
            usps["X_train"].astype(float),
            usps["y_train"],
            RidgeClassifier(),
        ),
        "CASP proteins, R²": (datasets.standardised(casp["X"]), casp["y"][order], Ridge()),
    }
    return tasks, 2500, [32, 128, 256, 512]


def tuning(options):
    (tasks, size, counts), rows = _tasks(options), []
    for label, (X, y, ridge) in tasks.items():
        seen, unseen = (X[:size], y[:size]), (X[size : 2 * size], y[size : 2 * size])
        ours, peer = (
            isolated(_timed, _tuned, *seen),
            isolated(_timed, _searched, *seen, ridge, counts),
        )
        scores = [
            _pipeline(ridge, gamma=gamma, n_components=count).fit(*seen).score(*unseen)
            for *_, (gamma, count) in (ours, peer)
        ]
        assert scores[0] > scores[1] - 0.03, scores
        times = [f"{ours[0]:.3g} s", f"{peer[0]:.0f} s", f"{peer[0] / ours[0]:.0f}x"]
        rows.append([label, *times, *(f"{score:.3f}" for score in scores)])
    header = ["data", "`tune`", "`GridSearchCV`", "ratio", "score of `tune`", "score of the grid"]
    publish(PAGE, "tuning", f"{table(header, rows)}\n\n{machine()}", quick=options.quick)


def _our_coordinates(X, with_report=True):
    model = KernelPCA(3, kernel=Distance("braycurtis"), random_state=0)
    model.fit_transform(X)
    # Reading the report of an exact fit sums the positive eigenvalues, which the peer does not.
    return model.eigenvalues_, model.report_.estimated_error if with_report else None


def _their_coordinates(X):
    from skbio.diversity import beta_diversity
    from skbio.stats.ordination import pcoa

    # Ten dimensions, because fsvd is rough in its last ones.
    found = pcoa(beta_diversity("braycurtis", X), "fsvd", dimensions=10, inplace=True, seed=0)
    return found.eigvals.to_numpy()[:3]


def coordinates(options):
    small, large = (300, 600) if options.quick else (20_000, 200_000)
    X = datasets.abundances(large)
    *ours, (exact, _) = isolated(_timed, partial(_our_coordinates, with_report=False), X[:small])
    *with_shares, _ = isolated(_timed, _our_coordinates, X[:small])
    *peer, theirs = isolated(_timed, _their_coordinates, X[:small])
    *alone, (_, stated) = isolated(_timed, _our_coordinates, X)
    gap = abs(theirs / exact - 1).max()
    assert gap < 1e-3, gap
    rows = [
        [f"{size:,}", label, f"{seconds:.3g} s", f"{peak / 1e6:,.0f} MB", error]
        for size, label, (seconds, peak), error in (
            (small, "scikit-bio, `fsvd`", peer, f"{max(gap, 1e-12):.0e}"),
            (small, "`Distance`", ours, "exact"),
            (small, "the same, with the shares", with_shares, "exact"),
            (large, "`Distance`", alone, f"{stated:.0e}, as stated"),
        )
    ]
    header = ["rows", "method", "time", "peak memory", "eigenvalue error"]
    publish(
        PAGE,
        "coordinates",
        f"{table(header, rows)}\n\n{machine()}",
        quick=options.quick,
    )


def run(folder, options):
    coordinates(options)
    tuning(options)
    return "the principal coordinates against scikit-bio's, and the tuning against a grid search"
