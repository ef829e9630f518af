"""`kpca fit` and `kpca info`."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..atomic import check_writable
from ..engine.memory import format_size, limit_for
from ..errors import InputError
from ..estimator import KernelPCA
from ..files.writing import check_output
from ..fitting import plan_fit
from ..kernels.names import kernel_name
from ..loading import load
from ..novelty import NoveltyDetector
from ..solvers import Nystrom, RandomFourier
from .applying import write_scores
from .cluster import computing
from .data import check_distinct, reading
from .estimators import inner, make_estimator, suggest_scaling
from .printing import note, show

_OTHER_READS = 2  # planning reads the data about twice, and a fit about four times
_START_SECONDS = 1  # to load compiled code
_DATA_SUFFIXES = (".csv", ".tsv", ".parquet", ".npy", ".zarr", ".xlsx")


def _solver(name: str, landmarks: int | None, features: int | None) -> Any:
    if landmarks and not features and name in ("auto", "nystrom"):
        return Nystrom(landmarks)
    if features and not landmarks and name in ("auto", "fourier"):
        return RandomFourier(features)
    if landmarks or features:
        raise InputError("--landmarks goes with --solver nystrom, and --features with fourier.")
    return name


def _summary(fitted: KernelPCA | NoveltyDetector) -> dict[str, Any]:
    estimator = inner(fitted)
    report, kernel = estimator.report_, estimator._model.projection.space.kernel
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
        "converged": report.converged,
        "estimated_error": report.estimated_error,
        "seconds": round(report.seconds, 3),
        "n_components": estimator.n_components_,
        "eigenvalues": estimator.eigenvalues_.tolist(),
        "explained_variance_ratio": estimator.explained_variance_ratio_.tolist(),
        "alarm_threshold": getattr(fitted, "threshold_", None),
    }


def _dry_run(args: Namespace, estimator: KernelPCA) -> None:
    with reading(args, args.data) as dataset:  # no cluster is started just to plan
        runner, rows = estimator._runner(), dataset.rows
        started = time.perf_counter()
        plan, columns, gamma = plan_fit(estimator._settings(), rows, runner)
        reading_seconds = (time.perf_counter() - started) * runner.n_slots
        suggest_scaling(args, columns, dataset)
    n_workers = args.jobs if args.cluster else args.workers
    cores = n_workers * (args.worker_cores or 1) if n_workers else runner.n_slots
    seconds = (plan.nanoseconds / 1e9 + _OTHER_READS * reading_seconds) / cores
    memory = int(limit_for(plan.memory))
    result = {
        "n_samples": rows.n_rows,
        "n_features": rows.n_columns,
        "gamma": gamma,
        "solver": plan.solver,
        "memory": memory if args.json else format_size(memory),
        "passes": plan.passes,
        "cores": cores,
        "expected_seconds": float(f"{_START_SECONDS + seconds:.2g}"),
    }
    if estimator.solver == "auto" and plan.solver == "nystrom":
        note("It takes longer if --tol needs many landmarks. --landmarks fixes the cost.")
    show(result, args.json)


def run_fit(args: Namespace) -> None:
    solver = _solver(args.solver, args.landmarks, args.features)
    estimator = make_estimator(
        args, solver=solver, tol=args.tol, max_iter=args.max_iter, checkpoint=args.checkpoint
    )
    if not (args.output or args.dry_run):
        raise InputError("Name the model file with -o MODEL.")
    check_distinct([args.data], [args.output, args.scores])
    if args.output and Path(args.output).suffix.lower() in _DATA_SUFFIXES:
        raise InputError(
            f"-o names the model file, such as model.kpca. Use --scores {args.output}."
        )
    if args.output:
        check_writable(Path(args.output))
    if args.scores:
        check_output(Path(args.scores))
    if args.dry_run:
        _dry_run(args, estimator)
        return
    fitted: KernelPCA | NoveltyDetector = estimator
    if args.false_alarm_rate:
        fitted = NoveltyDetector(estimator, args.false_alarm_rate, random_state=args.seed)
    with computing(args), reading(args, args.data) as dataset:
        fitted.fit(dataset.rows).save(args.output)
        suggest_scaling(args, inner(fitted)._model.columns, dataset)
        if held_out := dataset.rows.n_rows - inner(fitted).n_samples_:
            note(f"Held out {held_out:,} rows to set the alarm limit.")
        if inner(fitted).report_.estimated_error is None:
            note("The error of this approximation was not checked. --tol checks it.")
        if args.scores:
            write_scores(args.scores, inner(fitted), dataset)
    dropped = None if dataset.dropped is None else len(dataset.dropped)
    show(_summary(fitted) | {"dropped_rows": dropped}, args.json)


def run_info(args: Namespace) -> None:
    show(_summary(load(args.model)), args.json)
