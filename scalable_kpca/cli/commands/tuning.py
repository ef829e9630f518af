"""`kpca tune`, and the first step of `kpca fit --tune`."""

import shlex
from argparse import ArgumentParser, Namespace
from typing import Any

from ...analysis.evidence import SIZE
from ...analysis.figures import new_figure, save_picture
from ...analysis.tuning import Tuning, tune
from ...data.moments import column_moments
from ...estimators.kernel_pca import KernelPCA
from ...io.dataset import Dataset
from ...storage.locations import locate
from ..job import Job
from .estimators import make_estimator, suggest_scaling, target_options


def tuned(job: Job, estimator: KernelPCA, dataset: Dataset) -> Tuning:
    args = job.args
    rows = dataset.on(job.runner)
    return tune(estimator, rows, args.gammas, purpose=args.purpose, **target_options(job, dataset))


def _fit_command(args: Namespace, tuning: Tuning) -> str:
    own = ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--plot", "--gammas", "--purpose", "--target", "--scoring"):
        own.add_argument(flag)
    words = ["kpca", "fit", *own.parse_known_args(args.words[1:])[1]]
    words += ["--keep", args.target] if args.target else []  # or it would become a feature
    words += ["-o", "model.kpca", "-k", str(tuning.n_components)]
    words += [] if tuning.gamma is None else ["--gamma", f"{tuning.gamma:.3g}"]
    if tuning.estimator.whiten:
        words.append("--whiten")
    if tuning.estimator.variance_tol:
        words += ["--variance-tol", f"{tuning.estimator.variance_tol:g}"]
    return shlex.join(words)


def run_tune(job: Job) -> dict[str, Any] | str:
    args = job.args
    estimator = make_estimator(job)
    dataset = job.read(args.data)
    if not args.standardize:
        suggest_scaling(args, column_moments(dataset.on(job.runner), job.runner), dataset)
    tuning = tuned(job, estimator, dataset)
    if args.plot:
        axes = new_figure(SIZE, in_pyplot=False).add_subplot()
        save_picture(tuning.plot(ax=axes).figure_, locate(args.plot))
    if args.json:
        chosen = {
            name: getattr(tuning, name) for name in ("gamma", "n_components", "metric", "score")
        }
        return chosen | {"evidence": tuning.to_frame().to_dict("records")}
    if tuning.n_components:
        job.next_step = f"Next: {_fit_command(args, tuning)}"
    return str(tuning)
