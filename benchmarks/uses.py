"""De-noising, novelty detection and process monitoring, on public data."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from scalable_kpca import KernelPCA, NoveltyDetector
from scalable_kpca.solvers import Nystrom, RandomFourier

from . import datasets
from .publish import publish, table

PAGE = "denoising-and-novelty.md"
TEP_COLUMNS = np.r_[0:22, 41:52]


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


def novelty(usps):
    X, test = usps["X_train"][usps["y_train"] == 0].astype(float), usps["X_test"].astype(float)
    rows, novel = [], usps["y_test"] != 0
    solvers = {"exact": "exact", "nystrom, 300": Nystrom(300), "fourier, 300": RandomFourier(300)}
    for label, solver in solvers.items():
        model = KernelPCA(100, kernel="rbf", gamma=1 / 128, solver=solver, random_state=0)
        detector = NoveltyDetector(model, calibration_fraction=0).fit(X)
        statistics = -detector.score_samples(test), detector.hotelling_t2(test)
        rows.append([label, *(f"{roc_auc_score(novel, each):.3f}" for each in statistics)])
    return table(["solver", "AUC of the reconstruction error", "AUC of T²"], rows)


def monitoring(tep):
    X, runs = (tep[name][..., TEP_COLUMNS].astype(float) for name in ("train", "test"))
    model = KernelPCA(0.9, kernel="rbf", gamma=1 / 330, standardize=True, random_state=0).fit(X)
    own_limit = np.quantile(model.reconstruction_error(X), 0.99)
    held_out = NoveltyDetector(model, random_state=0).fit(X)
    # The first 160 rows of each faulty run come before its fault.
    later = NoveltyDetector(model, calibration_fraction=0).fit(X)
    later.calibrate(np.vstack(runs[1:, :160]))
    alarms = {
        "the training rows themselves": lambda Y: model.reconstruction_error(Y) > own_limit,
        "held-out blocks of the training run (the default)": lambda Y: held_out.predict(Y) < 0,
        "normal rows of other runs (`calibrate`)": lambda Y: later.predict(Y) < 0,
    }
    rows = [
        [label, *(f"{alarm(Y).mean():.1%}" for Y in (runs[0], np.vstack(runs[1:, 160:])))]
        for label, alarm in alarms.items()
    ]
    return (
        f"{table(['1% limit set on', 'false alarms', 'faulty rows flagged'], rows)}\n\nThe model "
        f"has {model.n_components_} components."
    )


def run(folder, options):
    usps, tep = (datasets.stored(options.data, name) for name in ("usps", "tep"))
    publish(PAGE, "denoising", denoising(usps), quick=options.quick)
    publish(PAGE, "novelty", novelty(usps), quick=options.quick)
    publish(PAGE, "monitoring", monitoring(tep), quick=options.quick)
