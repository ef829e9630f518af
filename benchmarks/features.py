"""Features for a linear model: ours, scikit-learn's `Nystroem`, and plain PCA."""

import time

import numpy as np
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.pipeline import make_pipeline

from scalable_kpca import KernelPCA

from . import datasets
from .publish import machine, publish, table

_N_FEATURES = 100
_N_LANDMARKS = 1000
_ALPHAS = np.geomspace(1e-4, 1e2, 7)
# The model is tested on this share of the rows.
_TEST_SHARE = 1 / 5


def _problems(options):
    """The name, the rows, the target, gamma, and the linear model."""
    if options.quick:
        X = datasets.mixture(1500, 6)
        yield "made up", X, np.sin(2 * X[:, 0]), 1 / 6, RidgeCV(_ALPHAS)
        return
    usps = datasets.stored(options.data, "usps")
    X = np.vstack([usps["X_train"], usps["X_test"]])
    y = np.concatenate([usps["y_train"], usps["y_test"]])
    yield "USPS digits, accuracy", X, y, 1 / X.var(axis=0).sum(), RidgeClassifierCV(_ALPHAS)
    casp = datasets.stored(options.data, "casp")
    X = (casp["X"] - casp["X"].mean(axis=0)) / casp["X"].std(axis=0)
    yield "CASP proteins, R²", X, casp["y"], 0.5, RidgeCV(_ALPHAS)


def _makers(n_columns, gamma):
    def nystroem(count):
        return Nystroem(gamma=gamma, n_components=count, random_state=0)

    ours = KernelPCA(_N_FEATURES, kernel="rbf", gamma=gamma, variance_tol=1e-2, random_state=0)
    reduced = PCA(_N_FEATURES, svd_solver="covariance_eigh", copy=False)
    return {
        f"plain PCA, up to {_N_FEATURES}": PCA(min(_N_FEATURES, n_columns)),
        f"`Nystroem({_N_FEATURES})`": nystroem(_N_FEATURES),
        f"`KernelPCA({_N_FEATURES}, variance_tol=1e-2)`": ours,
        f"`Nystroem({_N_LANDMARKS})`, then `PCA({_N_FEATURES})`": make_pipeline(
            nystroem(_N_LANDMARKS), reduced
        ),
        f"`Nystroem({_N_LANDMARKS})`": nystroem(_N_LANDMARKS),
    }


def _trial(maker, model, X, y):
    """The test score, and the seconds for the features and for the model."""
    order = np.random.default_rng(0).permutation(len(X))
    test, train = np.split(order, [int(_TEST_SHARE * len(X))])
    maker.fit(X[train])  # This loads any compiled code.
    started = time.perf_counter()
    features = maker.fit_transform(X[train])
    made = time.perf_counter()
    model.fit(features, y[train])
    learned = time.perf_counter()
    return model.score(maker.transform(X[test]), y[test]), made - started, learned - made


def run(folder, options):
    columns = {}
    for name, X, y, gamma, model in _problems(options):
        makers = _makers(X.shape[1], gamma)
        columns[name] = [_trial(maker, model, X, y) for maker in makers.values()]
        _, _, (ours, *_), (reduced, *_), _ = columns[name]
        if abs(ours - reduced) > 0.02:
            raise SystemExit(f"Wrong answer: on {name} we score {ours}, and the peer {reduced}.")
    rows = [
        [label, *("{:.3f}, in {:.2g} + {:.2g} s".format(*each[n]) for each in columns.values())]
        for n, label in enumerate(makers)
    ]
    text = f"{table(['features', *columns], rows)}\n\n{machine()}"
    publish("features.md", "features", text, quick=options.quick)
    return "the score of our features, against that of scikit-learn's pipeline"
