"""`kpca fit` and `kpca info`."""

import time
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from ..data.sample import Sample
from ..errors import InputError
from ..estimators.kernel_pca import (
    KernelPCA,
    fit_for_scores,
    keep_encoding,
    model_of,
    runner_for,
    settings_of,
)
from ..estimators.loading import load
from ..estimators.novelty import NoveltyDetector
from ..io.reading import SUFFIXES
from ..kernels.names import kernel_name
from ..model.fit import plan_fit
from ..parallel import costs
from ..parallel.atomic import check_writable
from ..parallel.memory import format_size, limit_for
from ..solvers.table import make_solver, sized_solver
from .cluster import computing
from .data import check_distinct, reading
from .estimators import inner, make_estimator, suggest_scaling
from .explaining import check_explanations, draw_scores, leading_columns, loadings_of
from .printing import note, show
from .writing import writing

_OTHER_READS = 3  # planning reads the data once, and a fit three times
_NO_MODELS = ("csv", "parquet", "npy", "zarr", "xlsx")


def _solver(name: str, landmarks: int | None, features: int | None) -> Any:
    sizes = {"n_landmarks": landmarks, "n_features": features}
    given = [sized_solver(name, size, option) for option, size in sizes.items() if size]
    if len(given) > 1 or None in given:
        raise InputError("--landmarks goes with --solver nystrom, and --features with fourier.")
    return given[0] if given else make_solver(name).name


def _summary(fitted: KernelPCA | NoveltyDetector) -> dict[str, Any]:
    estimator = inner(fitted)
    report, kernel = estimator.report_, model_of(estimator).projection.kernel.base
    names = getattr(estimator, "feature_names_in_", None)
    return {
        "n_samples": estimator.n_samples_,
        "n_features": estimator.n_features_in_,
        "columns": None if names is None else list(names),
        "standardize": bool(estimator.standardize),
        "kernel": kernel_name(kernel),
        "gamma": estimator.gamma_ if hasattr(kernel, "gamma") else None,
        "solver": report.solver,
        "rank": report.rank,
        "passes": report.passes,
        "data_passes": report.data_passes,
        "converged": report.converged,
        "estimated_error": report.estimated_error,
        "score_error": report.score_error,
        "tied_components": [list(group) for group in report.ties] or None,
        "seconds": round(report.seconds, 3),
        "n_components": estimator.n_components_,
        "eigenvalues": estimator.eigenvalues_.tolist(),
        "explained_variance_ratio": estimator.explained_variance_ratio_.tolist(),
        "alarm_threshold": getattr(fitted, "threshold_", None),
    }


def _dry_run(args: Namespace, estimator: KernelPCA) -> None:
    with reading(args, args.data) as dataset:  # no cluster is started just to plan
        runner, rows = (
            runner_for(estimator.set_params(device=None) if args.cluster else estimator),
            dataset.rows,
        )
        started = time.perf_counter()
        plan, data = plan_fit(settings_of(estimator), rows, dataset.weights(runner), runner)
        reading_seconds = (time.perf_counter() - started) * runner.n_slots
        suggest_scaling(args, data.columns, dataset)
    n_workers = args.jobs if args.cluster else args.workers
    cores = n_workers * (args.worker_cores or 1) if n_workers else runner.n_slots
    seconds = (plan.nanoseconds / 1e9 + _OTHER_READS * reading_seconds) / cores
    memory = int(limit_for(plan.memory))
    result = {
        "n_samples": rows.n_rows,
        "n_features": rows.n_columns,
        "gamma": data.gamma,
        "solver": plan.solver,
        "memory": memory if args.json else format_size(memory),
        "passes": plan.passes,
        "cores": cores,
        "expected_seconds": float(f"{costs.COMPILED_CODE_LOAD_NS / 1e9 + seconds:.2g}"),
    }
    if plan.caveat:
        note(plan.caveat)
    show(result, args.json)


def run_fit(args: Namespace) -> None:
    solver = _solver(args.solver, args.landmarks, args.features)
    estimator = make_estimator(
        args,
        solver=solver,
        tol=args.tol,
        score_tol=args.score_tol,
        max_iter=args.max_iter,
        checkpoint=args.checkpoint,
    )
    if not (args.output or args.dry_run):
        raise InputError("Name the model file with -o MODEL.")
    check_distinct([args.data], [args.output, args.scores, args.loadings, args.plot])
    check_explanations(args)
    if args.false_alarm_rate and args.weight_column:
        raise InputError(
            "--false-alarm-rate holds out rows without regard to weights. Fit without it, and then "
            "run kpca calibrate."
        )
    if args.output and SUFFIXES.get(Path(args.output).suffix.lower()) in _NO_MODELS:
        raise InputError(
            f"-o names the model file, such as model.kpca. Use --scores {args.output}."
        )
    if args.output:
        check_writable(Path(args.output))
    fitted: KernelPCA | NoveltyDetector = estimator
    with writing(args, args.scores) as writer:
        if args.dry_run:
            _dry_run(args, estimator)
            return
        with computing(args), reading(args, args.data) as dataset:
            runner, scores = runner_for(estimator), None
            if args.false_alarm_rate:
                fitted = NoveltyDetector(estimator, args.false_alarm_rate, random_state=args.seed)
                estimator = fitted.fit(rows := dataset.on(runner)).estimator_
                sample = Sample(rows, runner, args.seed)
            else:
                scoring = writer and partial(
                    writer.signs_from_scores, dataset=dataset, runner=runner
                )
                (_, scores, sample), _ = fit_for_scores(
                    estimator, dataset.on(runner), scoring or False, dataset.weights(runner)
                )
            keep_encoding(estimator, dataset.encoding.entry())
            fitted.save(args.output)
            suggest_scaling(args, model_of(estimator).columns, dataset)
            if args.false_alarm_rate:
                held_out = dataset.rows.n_rows - estimator.n_samples_
                note(f"Held out {held_out:,} rows to set the alarm limit.")
            if estimator.report_.estimated_error is None:
                note("The error of this approximation was not checked. --tol checks it.")
            if writer:
                writer.write_scores(estimator, dataset, scores)
            columns = leading_columns(loadings_of(args, estimator, dataset, sample), dataset.names)
            if args.plot:
                draw_scores(args, estimator, dataset)
    result = _summary(fitted) | {"dropped_rows": dataset.n_dropped}
    if args.json:
        show(result | {"leading_columns": columns}, as_json=True)
        return
    for number, (found, share) in enumerate(
        zip(columns, estimator.explained_variance_ratio_, strict=False)
    ):
        named = ", ".join(f"{name} {value:+.2f}" for name, value in found.items())
        result[f"component {number + 1} ({share:.1%})"] = (
            f"correlates with {named}" if named else None
        )
    show(result, as_json=False)


def run_info(args: Namespace) -> None:
    show(_summary(load(args.model)), args.json)
