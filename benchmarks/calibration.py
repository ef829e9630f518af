"""The errors that fits report, and those that `estimate_error` gives, against the true ones."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import binom

from scalable_kpca import KernelPCA, KernelPCAWarning
from scalable_kpca.analysis.measures import eigenvalue_error, score_errors
from scalable_kpca.solvers import Nystrom, RandomFourier

from . import datasets
from .publish import picture_path, publish, table

NAMED = [Nystrom(120), Nystrom(480), Nystrom(120, correct=False), RandomFourier(400)]
ASKED = [{"tol": 1e-2}, {"tol": 1e-3}, {"tol": 1e-4}, {"score_tol": 1e-1}, {"score_tol": 1e-2}]


def _problems(options):
    """The name, the rows, and the gammas to try."""
    if options.quick:
        yield "mixture", datasets.mixture(6000, 6), [1 / 6]
        return
    usps = datasets.stored(options.data, "usps")
    yield "flights", datasets.flights()[:50_000], np.array([0.1, 1, 5]) / 9
    yield (
        "CASP",
        datasets.standardised(datasets.stored(options.data, "casp")["X"]),
        np.array([0.1, 1, 5]) / 9,
    )
    yield "heavy tails", datasets.heavy_tails(40_000, 8), np.array([0.1, 1]) / 8
    yield (
        "USPS",
        datasets.standardised(np.vstack([usps["X_train"], usps["X_test"]])),
        np.array([0.1, 1]) / 256,
    )
    yield "Fashion-MNIST", datasets.fashion()[:15_000].astype(np.float32), [1 / 784]
    yield "sparse documents", datasets.documents(10_000), [0.5]


def _runs(options):
    warnings.simplefilter("ignore", KernelPCAWarning)
    for name, X, gammas in _problems(options):
        for gamma in gammas:

            def estimator(k=10, gamma=gamma, **settings):
                return KernelPCA(k, kernel="rbf", gamma=gamma, **settings)

            exact = estimator(12, solver="block_lanczos", tol=1e-9, score_tol=1e-5, random_state=0)
            truth = exact.fit_transform(X.astype(float))
            settings = [*({"solver": each} for each in NAMED), *ASKED]
            for setting, seed in product(settings, range(1 if options.quick else 3)):
                scores = (fitted := estimator(random_state=seed, **setting)).fit_transform(X)
                true = {
                    "eigenvalues": eigenvalue_error(fitted.eigenvalues_, exact.eigenvalues_),
                    "scores": score_errors(scores, truth, exact.eigenvalues_).max(),
                }
                report, common = fitted.report_, {"data": name, **true}
                if "solver" in setting and not seed:
                    found = fitted.estimate_error(X)
                    said = found.eigenvalue_error.max(), found.score_error.max()
                    yield common | {"source": "`estimate_error`", "said": said}
                if report.solver == "nystrom":
                    yield common | {
                        "source": "`report_`",
                        "said": (report.estimated_error, report.score_error),
                    }
                for option in setting.keys() - {"solver"}:
                    error = true["eigenvalues" if option == "tol" else "scores"]
                    yield common | {
                        "source": option,
                        "met": error <= setting[option],
                        "solver": report.solver,
                    }
            print(name, f"{gamma:.3g}", flush=True)


def _ratios(runs):
    return (
        pd.DataFrame([*runs.said], runs.index, ["eigenvalues", "scores"])
        / runs[["eigenvalues", "scores"]]
    )


def _summary(label, runs):
    cells = []
    for _, ratio in _ratios(runs).items():
        spread = " / ".join(f"{value:.2f}" for value in ratio.quantile([0, 0.5, 1]))
        cells.append(f"{spread}; {ratio.between(0.5, 2).mean():.0%}")
    return [*label, len(runs), *cells]


def _plot(runs, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    for place, (ax, column) in enumerate(zip(axes, ("eigenvalues", "scores"), strict=True)):
        ends = np.array([runs[column].min() / 2, runs[column].max() * 2])
        ax.fill_between(ends, ends / 2, ends * 2, color="0.9", label="within 2x")
        for name, group in runs.groupby("data", sort=False):
            ax.loglog(group[column], group.said.str[place], ".", ms=5, alpha=0.7, label=name)
        ax.set(title=column.capitalize(), xlabel="true largest error", ylabel="estimated")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=100)


def run(folder, options):
    runs = pd.DataFrame(_runs(options))
    estimates, asked = runs[runs.said.notna()], runs[runs.met.notna()]
    reported = estimates[estimates.source == "`report_`"]
    rows = [
        _summary(["`report_`", name], group) for name, group in reported.groupby("data", sort=False)
    ]
    rows += [_summary([name, "**all**"], group) for name, group in estimates.groupby("source")][
        ::-1
    ]
    met = [
        f"`{name}` was met in {group.met.astype(int).sum()} of {len(group)} fits of `auto`, of "
        f"which {(group.solver == 'nystrom').sum()} were approximate."
        for name, group in asked.groupby("source", sort=False)
    ]
    text = "\n".join([table(["from", "data", "fits", "eigenvalues", "scores"], rows), "", *met])
    publish("accuracy.md", "calibration", text, quick=options.quick)
    _plot(estimates, picture_path("calibration.png", folder, quick=options.quick))
    # A tolerance is promised 99 times in 100, so a few misses in a long run are no fault.
    n_missed, most_missed = (~asked.met.astype(bool)).sum(), binom.ppf(0.99, len(asked), 0.01)
    if n_missed > (0 if options.quick else most_missed):
        raise SystemExit(f"Wrong answer: {n_missed} of {len(asked)} tolerances were missed.")
    if _ratios(estimates).stack().between(1 / 4, 4).mean() <= 0.8:
        raise SystemExit("Wrong answer: a fifth of the error estimates are off by more than 4x.")
    return "the error estimates, and that tolerances are met"
