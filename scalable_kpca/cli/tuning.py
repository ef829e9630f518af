"""`kpca tune`."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..analysis.evidence import SIZE
from ..analysis.figures import check_picture, new_figure, save_picture
from ..analysis.tuning import tune
from ..data.moments import column_moments
from ..estimators.kernel_pca import runner_for
from .cluster import computing
from .data import check_distinct, reading
from .estimators import make_estimator, suggest_scaling
from .printing import note, show


def run_tune(args: Namespace) -> None:
    check_distinct([args.data], [args.plot])
    if args.plot:
        check_picture(Path(args.plot))
    estimator = make_estimator(args)
    with computing(args), reading(args, args.data) as dataset:
        rows = dataset.on(runner := runner_for(estimator))
        if not args.standardize:
            suggest_scaling(args, column_moments(rows, runner), dataset)
        tuning = tune(estimator, rows, args.gammas)
    if args.plot:
        save_picture(
            tuning.plot(ax=new_figure(SIZE, in_pyplot=False).add_subplot()).figure_, Path(args.plot)
        )
    if args.json:
        evidence = tuning.to_frame().to_dict("records")
        show(
            {"gamma": tuning.gamma, "n_components": tuning.n_components, "evidence": evidence}, True
        )
        return
    print(tuning, flush=True)
    if tuning.n_components:
        gamma = "" if tuning.gamma is None else f" --gamma {tuning.gamma:.3g}"
        own = ArgumentParser(add_help=False, allow_abbrev=False)
        for flag in ("--plot", "--gammas"):
            own.add_argument(flag)
        shared = shlex.join(own.parse_known_args(args.words[1:])[1])
        note(f"Next: kpca fit {shared} -o model.kpca -k {tuning.n_components}{gamma}")
