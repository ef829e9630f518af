"""The problems on which accuracy is judged: four data sets, each at three gammas."""

import warnings
from typing import NamedTuple

import numpy as np

from scalable_kpca import KernelPCA, KernelWarning

from . import datasets

_TRUTHS = {}  # kept for the next suite


class Case(NamedTuple):
    name: str
    factor: float  # gamma is this over the number of columns
    X: np.ndarray
    truth: np.ndarray

    def estimator(self, solver, seed=0, **options):
        gamma = self.factor / self.X.shape[1]
        return KernelPCA(10, kernel="rbf", gamma=gamma, solver=solver, random_state=seed, **options)

    def error(self, fitted):
        return abs(fitted.eigenvalues_ / self.truth - 1).max()


def _data_sets(options):
    if options.quick:
        yield "mixture", datasets.mixture(2500, 6)
        return
    usps = datasets.stored(options.data, "usps")
    yield "flights", datasets.flights()[:50_000]
    yield "CASP", datasets.standardised(datasets.stored(options.data, "casp")["X"])
    yield "USPS", datasets.standardised(np.vstack([usps["X_train"], usps["X_test"]]))
    yield "Fashion-MNIST", datasets.fashion()[:20_000]


def cases(options):
    # At the largest gamma the wide data sets get this warning, and are here for that reason.
    warnings.simplefilter("ignore", KernelWarning)
    for name, X in _data_sets(options):
        for factor in [1] if options.quick else [0.1, 1, 10]:
            case = Case(name, factor, X, None)
            if (name, factor) not in _TRUTHS:
                exact = case.estimator("block_lanczos", tol=1e-8).fit(X)
                _TRUTHS[name, factor] = exact.eigenvalues_
            yield case._replace(truth=_TRUTHS[name, factor])
