"""`kpca tune`, and the first step of `kpca fit --tune`."""

import shlex
from argparse import ArgumentParser, Namespace
from typing import Any

from ...analysis.figures import new_figure, save_picture
from ...analysis.tuning.display import FIGURE_SIZE
from ...analysis.tuning.result import Tuning
from ...analysis.tuning.search import tune
from ...data.moments import column_moments
from ...estimators.kernel_pca import KernelPCA
from ...io.dataset import Dataset
from ...storage.locations import locate
from ..invocation import Invocation
from .estimators import make_estimator, suggest_scaling, target_options


def tuned(invocation: Invocation, estimator: KernelPCA, dataset: Dataset) -> Tuning:
    args = invocation.args
    rows = dataset.on(invocation.runner)
    return tune(
        estimator, rows, args.gammas, purpose=args.purpose, **target_options(invocation, dataset)
    )


def _without_tuning_flags(words: list[str]) -> list[str]:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--plot", "--gammas", "--purpose", "--target", "--scoring"):
        parser.add_argument(flag)
    _, other_words = parser.parse_known_args(words)
    return other_words


def _fit_command(args: Namespace, tuning: Tuning) -> str:
    """The `kpca fit` command that reads the data as this one did, and uses what it chose."""
    words = ["kpca", "fit", *_without_tuning_flags(args.words[1:])]
    if args.target:
        # The target would otherwise become a feature.
        words += ["--keep", args.target]
    words += ["-o", "model.kpca", "-k", str(tuning.n_components)]
    if tuning.gamma is not None:
        words += ["--gamma", f"{tuning.gamma:.3g}"]
    if tuning.n_neighbors is not None:
        words += ["--neighbors", str(tuning.n_neighbors)]
    if tuning.estimator.whiten:
        words.append("--whiten")
    if tuning.estimator.variance_tol:
        words += ["--variance-tol", f"{tuning.estimator.variance_tol:g}"]
    return shlex.join(words)


def run_tune(invocation: Invocation) -> dict[str, Any] | str:
    args = invocation.args
    estimator = make_estimator(invocation)
    dataset = invocation.read(args.data)
    if not args.standardize:
        suggest_scaling(
            args, column_moments(dataset.on(invocation.runner), invocation.runner), dataset
        )
    tuning = tuned(invocation, estimator, dataset)

    if args.plot:
        axes = new_figure(FIGURE_SIZE, in_pyplot=False).add_subplot()
        save_picture(tuning.plot(ax=axes).figure_, locate(args.plot))
    if args.json:
        return {
            "gamma": tuning.gamma,
            "n_neighbors": tuning.n_neighbors,
            "n_components": tuning.n_components,
            "metric": tuning.metric,
            "score": tuning.score,
            "evidence": tuning.to_frame().to_dict("records"),
        }
    if tuning.n_components:
        invocation.next_step = f"Next: {_fit_command(args, tuning)}"
    return str(tuning)
