"""`kpca tune`."""

import shlex
from argparse import ArgumentParser
from typing import Any

from ..analysis.evidence import SIZE
from ..analysis.figures import new_figure, save_picture
from ..analysis.tuning import tune
from ..data.moments import column_moments
from ..storage.locations import locate
from .estimators import make_estimator, suggest_scaling
from .job import Job


def run_tune(job: Job) -> dict[str, Any] | str:
    args, estimator = job.args, make_estimator(job)
    rows = (dataset := job.read(args.data)).on(job.runner)
    if not args.standardize:
        suggest_scaling(args, column_moments(rows, job.runner), dataset)
    tuning = tune(estimator, rows, args.gammas)
    if args.plot:
        axes = new_figure(SIZE, in_pyplot=False).add_subplot()
        save_picture(tuning.plot(ax=axes).figure_, locate(args.plot))
    if args.json:
        evidence = tuning.to_frame().to_dict("records")
        return {"gamma": tuning.gamma, "n_components": tuning.n_components, "evidence": evidence}
    if tuning.n_components:
        gamma = "" if tuning.gamma is None else f" --gamma {tuning.gamma:.3g}"
        own = ArgumentParser(add_help=False, allow_abbrev=False)
        for flag in ("--plot", "--gammas"):
            own.add_argument(flag)
        shared = shlex.join(own.parse_known_args(args.words[1:])[1])
        command = f"kpca fit {shared} -o model.kpca -k {tuning.n_components}{gamma}"
        job.next_step = f"Next: {command}"
    return str(tuning)
