"""`estimate_error` against the true error."""

from itertools import product

import pandas as pd

from scalable_kpca.solvers import Nystrom, RandomFourier

from .cases import cases
from .publish import picture_path, publish, table

SOLVERS = [*map(Nystrom, (30, 120, 480)), *map(RandomFourier, (100, 400, 1600))]


def _runs(options):
    for case in cases(options):
        for solver, seed in product(SOLVERS, range(1 if options.quick else 5)):
            fitted = case.estimator(solver, seed).fit(case.X)
            estimate = fitted.estimate_error(case.X).eigenvalue_error.max()
            yield case.name, case.factor, solver.name, case.error(fitted), estimate
        print(case.name, case.factor, flush=True)


def _summary(label, runs):
    ratio = runs.estimate / runs.true
    spread = " / ".join(f"{value:.2f}" for value in ratio.quantile([0, 0.5, 1]))
    errors = f"{runs.true.min():.0e} to {runs.true.max():.0e}"
    return [*label, len(runs), errors, spread, f"{ratio.between(1 / 3, 3).mean():.1%}"]


def _plot(runs, path):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(6, 5), layout="constrained")
    ends = pd.Series([runs.true.min() / 3, runs.true.max() * 3])
    ax.fill_between(ends, ends / 3, ends * 3, color="0.9", label="within 3x")
    for name, group in runs.groupby("data", sort=False):
        ax.loglog(group.true, group.estimate, ".", ms=5, alpha=0.7, label=name)
    ax.set(xlabel="true largest eigenvalue error", ylabel="estimated")
    ax.legend()
    figure.savefig(path, dpi=100)


def run(folder, options):
    runs = pd.DataFrame(_runs(options), columns=["data", "factor", "solver", "true", "estimate"])
    rows = [_summary(*group) for group in runs.groupby(["data", "solver"], sort=False)]
    header = ["data", "solver", "runs", "true errors", "estimate / true: least / median / most"]
    text = table([*header, "within 3x"], [*rows, _summary(["**all**", ""], runs)])
    publish("accuracy.md", "calibration", text, quick=options.quick)
    _plot(runs, picture_path("calibration.png", folder, quick=options.quick))
    if options.quick and (runs.estimate / runs.true).between(1 / 3, 3).mean() < 0.8:
        raise SystemExit("Wrong answer: the error estimates are off.")
