"""The errors that fits report, and those that `estimate_error` gives, against the true ones."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import binom

from scalable_kpca import KernelPCA, KernelPCAWarning
from scalable_kpca.analysis.measures import eigenvalue_error, score_errors
from scalable_kpca.kernels import RBF, Laplacian, Matern, Polynomial
from scalable_kpca.solvers import Nystrom, RandomFourier

from . import datasets
from .publish import picture_path, publish, table
from .variance import variance_missed

TOLERANCES = {"tol": "eigenvalues", "score_tol": "scores", "variance_tol": "variance"}
ERRORS = list(TOLERANCES.values())
_REFERENCE_ERROR = 1e-9  # A smaller error cannot be measured.
_MANY = 60  # components, from which the tightest tolerances are exact fits


def _settings(kernel, k):
    few, many = max(120, 4 * k), max(480, 10 * k)
    named = [Nystrom(few), Nystrom(many), Nystrom(few, correct=False)]
    if kernel.frequencies:
        named.append(RandomFourier(max(400, many)))
    asked = [("tol", 1e-2), ("tol", 1e-3), ("score_tol", 1e-1), ("variance_tol", 1e-3)]
    asked += [("tol", 1e-4), ("score_tol", 1e-2)] if k < _MANY else [("variance_tol", 1e-2)]
    return [*(("solver", each) for each in named), *asked]


def _problems(options):
    """The name, the rows, the kernels to try, and the number of components."""
    if options.quick:
        yield "mixture", datasets.mixture(6000, 6), [RBF(1 / 6)], 10
        return
    usps, casp = datasets.stored(options.data, "usps"), datasets.casp(options.data)
    digits = datasets.standardised(np.vstack([usps["X_train"], usps["X_test"]]))
    flights, tokens = datasets.flights()[:40_000], datasets.token_embeddings("MiniLM")[:12_000]
    fashion = datasets.fashion()[:10_000].astype(np.float32)
    yield "MiniLM, other kernels", tokens, [Matern(), Matern(nu=2.5), Polynomial(degree=2)], 10
    yield "flights", flights, [RBF(0.1 / 9), RBF(1 / 9), RBF(5 / 9)], 10
    yield "CASP", casp[:30_000], [RBF(1 / 9), RBF(5 / 9)], 10
    yield "heavy tails", datasets.heavy_tails(30_000, 8), [RBF(0.1 / 8), RBF(1 / 8)], 10
    yield "tables, other kernels", flights[:20_000], [Laplacian(), Matern(), Polynomial()], 10
    yield "USPS", digits, [RBF(0.1 / 256), RBF(1 / 256)], 10
    yield "Fashion-MNIST", fashion, [RBF()], 10
    yield "sparse documents", datasets.documents(8000), [RBF(0.5)], 10
    yield "GPT-2", datasets.token_embeddings("GPT-2")[:12_000], [RBF()], 10
    yield "MiniLM", tokens, [RBF(0.5 / 384), RBF(1.5 / 384)], 10
    yield "MiniLM, 60 components", tokens, [RBF()], 60
    yield "flights, 60 components", flights[:20_000], [RBF()], 60
    yield "CASP, 100 components", casp[:15_000], [RBF(0.5)], 100


def _runs(options):
    warnings.simplefilter("ignore", KernelPCAWarning)
    for name, X, kernels, k in _problems(options):
        for kernel in kernels:
            for run in _runs_on(X, kernel, k, range(1 if options.quick else 2)):
                yield {"data": name} | run
            print(name, kernel, flush=True)


def _runs_on(X, kernel, k, seeds):
    estimator = partial(KernelPCA, kernel=kernel)
    exact = estimator(
        k + 2, solver="block_lanczos", tol=_REFERENCE_ERROR, score_tol=1e-5, random_state=0
    )
    truth, values = exact.fit_transform(X.astype(float)), exact.eigenvalues_
    for (option, value), seed in product(_settings(kernel, k), seeds):
        scores = (fitted := estimator(k, random_state=seed, **{option: value})).fit_transform(X)
        is_studied = option == "solver" and not seed
        true = {
            "eigenvalues": eigenvalue_error(fitted.eigenvalues_, values),
            "scores": score_errors(scores, truth, values).max(),
        }
        if is_studied or option == "variance_tol":  # which takes an exact pass
            true["variance"] = variance_missed(X, kernel, scores, values)
        if is_studied:
            found = fitted.estimate_error(X)
            said = found.eigenvalue_error.max(), found.score_error.max(), found.variance_error
            yield true | {"source": "`estimate_error`", "said": said}
        if (report := fitted.report_).solver in ("nystrom", "fourier"):
            said = report.estimated_error, report.score_error, report.variance_error
            yield true | {"source": "`report_`", "said": said}
        if option in TOLERANCES:
            is_met = true[TOLERANCES[option]] <= value
            yield {"source": option, "met": is_met, "solver": report.solver}


def _ratios(runs):
    true = runs[ERRORS].where(runs[ERRORS] > _REFERENCE_ERROR)
    return pd.DataFrame([*runs.said], runs.index, ERRORS) / true


def _summary(label, runs):
    cells = []
    for _, ratio in _ratios(runs).items():
        spread = " / ".join(f"{value:.2f}" for value in ratio.quantile([0, 0.5, 1]))
        cells.append(f"{spread}; {ratio.dropna().between(0.5, 2).mean():.0%}")
    return [label, len(runs), *cells]


def _plot(runs, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    for ax in axes:
        ax.set_prop_cycle(color=plt.colormaps["tab20"].colors)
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
    for name, group in reported.groupby("data", sort=False):
        print(*_summary(name, group), sep=" | ")
    rows = [_summary(name, group) for name, group in estimates.groupby("source")][::-1]
    met = [
        f"`{name}` was met in {group.met.astype(int).sum()} of {len(group)} fits of `auto`, of "
        f"which {(group.solver == 'nystrom').sum()} were approximate."
        for name, group in asked.groupby("source", sort=False)
    ]
    text = "\n".join([table(["from", "fits", *ERRORS], rows), "", *met])
    publish("accuracy.md", "calibration", text, quick=options.quick)
    _plot(estimates, picture_path("calibration.png", folder, quick=options.quick))
    # A tolerance is promised 99 times in 100, so a few misses in a long run are no fault.
    n_missed, most_missed = (~asked.met.astype(bool)).sum(), binom.ppf(0.99, len(asked), 0.01)
    if n_missed > (0 if options.quick else most_missed):
        raise SystemExit(f"Wrong answer: {n_missed} of {len(asked)} tolerances were missed.")
    ratios = _ratios(estimates)
    if (is_low := (ratios < 1 / 3).any(axis=1)).any():
        raise SystemExit(f"Wrong answer: these are 3x too low.\n{estimates[is_low].to_string()}")
    if ratios.stack().dropna().between(1 / 4, 4).mean() <= 0.8:
        raise SystemExit("Wrong answer: a fifth of the error estimates are off by more than 4x.")
    return "the error estimates, and that tolerances are met"
