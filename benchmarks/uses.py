"""De-noising and process monitoring, on public data."""

import numpy as np
from sklearn.decomposition import PCA

from scalable_kpca import KernelPCA
from scalable_kpca.solvers import Nystrom, RandomFourier

from . import datasets, detection
from .publish import publish, table


def _first_of_each_digit(X, y, count):
    return np.vstack([X[y == digit][:count] for digit in range(10)]).astype(float)


def denoising(usps):
    X = _first_of_each_digit(usps["X_train"], usps["y_train"], 100)
    clean = _first_of_each_digit(usps["X_test"], usps["y_test"], 50)
    noisy = clean + np.random.RandomState(0).normal(0, 0.5, clean.shape)

    def error(images):
        return ((images - clean) ** 2).mean()

    def mapped_back(model):
        return model.inverse_transform(model.transform(noisy))

    rows = []
    solvers = {
        "exact": "exact",
        "nystrom, 500": Nystrom(500),
        "fourier, 2,000": RandomFourier(2000),
    }
    for label, solver in solvers.items():
        model = KernelPCA(256, kernel="rbf", solver=solver, fit_inverse_transform=True)
        model.set_params(random_state=0).fit(X)
        rows.append(
            [label, *(f"{error(x):.4f}" for x in (model.denoise(noisy), mapped_back(model)))]
        )
    linear = min(error(mapped_back(PCA(count).fit(X))) for count in range(10, 130, 2))
    return (
        f"{table(['solver', '`denoise`', '`inverse_transform`'], rows)}\n\nThe noisy images have "
        f"{error(noisy):.3f}, and linear PCA at its best size reaches {linear:.3f}."
    )


def run(folder, options):
    usps, tep, cancer = (
        datasets.stored(options.data, name) for name in ("usps", "tep", "breast_cancer_wisconsin")
    )
    publish("denoising.md", "denoising", denoising(usps), quick=options.quick)
    publish("monitoring.md", "faults", detection.faults(tep), quick=options.quick)
    publish("monitoring.md", "limits", detection.limits(tep), quick=options.quick)
    publish("monitoring.md", "novelty", detection.novelty(usps, cancer), quick=options.quick)
