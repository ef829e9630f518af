"""Two published experiments, repeated with the exact and the approximate solvers."""

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from scalable_kpca import KernelPCA
from scalable_kpca.solvers import Nystrom, RandomFourier

from . import datasets
from .publish import publish, table

HOFFMANN_AUC = 0.9971
# Per cent test error by (degree, components): Schölkopf, Smola and Müller 1998, table 1.
USPS_ERRORS = {(3, 128): 5.9, (3, 512): 4.6, (5, 128): 5.8, (5, 512): 5.1}
SEEDS = range(5)


def cancer_auc(data, solver, seed):
    X, malignant = data["X"].astype(float), data["y"] > 0
    X = X / X.std(axis=0) + np.random.default_rng(seed).uniform(-0.05, 0.05, X.shape)
    training = np.isin(np.arange(len(X)), np.flatnonzero(~malignant)[:200])
    count = 90 if isinstance(solver, Nystrom) else 190
    model = KernelPCA(count, kernel="rbf", gamma=1 / 8, solver=solver, random_state=seed)
    errors = model.fit(X[training]).reconstruction_error(X[~training])
    return roc_auc_score(malignant[~training], errors)


def digit_error(data, degree, count, solver, seed):
    X, y = data["X_train"].astype(float), data["y_train"]
    kernel = {"kernel": "poly", "degree": degree, "gamma": 1 / 256, "coef0": 0}
    model = KernelPCA(count, solver=solver, random_state=seed, **kernel)
    model.fit(X[np.random.default_rng(seed).choice(len(X), 3000, replace=False)])
    scores = model.transform(X)
    size = np.sqrt((scores**2).sum(axis=1).mean())
    classifier = SVC(kernel="linear", C=10).fit(scores / size, y)
    unseen = model.transform(data["X_test"].astype(float)) / size
    return 100 * (1 - classifier.score(unseen, data["y_test"]))


def _mean(experiment, *args):
    return np.mean([experiment(*args, seed) for seed in SEEDS])


def run(folder, options):
    cancer = datasets.stored(options.data, "breast_cancer_wisconsin")
    solvers = "exact", Nystrom(100), RandomFourier(1000)
    aucs = [f"{_mean(cancer_auc, cancer, solver):.4f}" for solver in solvers]
    rows = [["breast cancer, AUC", HOFFMANN_AUC, *aucs]]
    usps = datasets.stored(options.data, "usps")
    for (degree, count), published in USPS_ERRORS.items():
        errors = [_mean(digit_error, usps, degree, count, each) for each in ("exact", "nystrom")]
        label = f"USPS test error, degree {degree}, {count} components"
        rows.append([label, f"{published}%", *(f"{error:.1f}%" for error in errors), "none"])
    header = ["experiment", "published", "`exact`", "`nystrom`", "`fourier`"]
    publish("performance.md", "published", table(header, rows), quick=options.quick)
