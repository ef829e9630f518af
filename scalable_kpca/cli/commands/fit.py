"""`kpca fit` and `kpca info`."""

import time
from argparse import Namespace
from functools import partial
from typing import Any

from ...data.arrays import Array
from ...data.sample import Sample
from ...errors import InputError
from ...estimators.fitting import fit_estimator
from ...estimators.kernel_pca import KernelPCA
from ...estimators.loading import load
from ...estimators.novelty import NoveltyDetector
from ...estimators.parameters import settings_of
from ...estimators.state import keep_encoding, model_of
from ...io.dataset import Dataset
from ...kernels.names import kernel_name
from ...model.fitting.finishing.signs import Scoring
from ...model.fitting.fit import plan_fit
from ...parallel import costs
from ...parallel.memory import format_size, limit_for
from ...solvers.registry import make_solver, sized_solver
from ..invocation import Invocation
from ..printing import note
from .estimators import inner, make_estimator, suggest_scaling
from .explaining import (
    check_explanations,
    draw_scores,
    in_words,
    leading_columns,
    loadings_of,
    write_importances,
)
from .tuning import tuned

_OTHER_READS = 3  # planning reads the data once, and a fit three times


def _solver(name: str, landmarks: int | None, features: int | None) -> Any:
    sizes = {"n_landmarks": landmarks, "n_features": features}
    given = [sized_solver(name, size, option) for option, size in sizes.items() if size]
    if len(given) > 1 or None in given:
        raise InputError("--landmarks goes with --solver nystrom, and --features with fourier.")
    return given[0] if given else make_solver(name).name


def summary(fitted: KernelPCA | NoveltyDetector) -> dict[str, Any]:
    estimator = inner(fitted)
    report = estimator.report_
    kernel = model_of(estimator).projection.kernel.base
    names = getattr(estimator, "feature_names_in_", None)
    return {
        "n_samples": estimator.n_samples_,
        "n_features": estimator.n_features_in_,
        "columns": None if names is None else list(names),
        "standardize": bool(estimator.standardize),
        "whiten": model_of(estimator).whiten,
        "kernel": kernel_name(kernel),
        "distance": kernel.distance_name,
        "gamma": estimator.gamma_ if hasattr(kernel, "gamma") else None,
        "solver": report.solver,
        "rank": report.rank,
        "passes": report.passes,
        "data_passes": report.data_passes,
        "converged": report.converged,
        "estimated_error": report.estimated_error,
        "score_error": report.score_error,
        "variance_error": report.variance_error,
        "total_variance_error": report.total_variance_error or None,
        "tied_components": [list(group) for group in report.ties] or None,
        "seconds": round(report.seconds, 3),
        "n_components": estimator.n_components_,
        "eigenvalues": estimator.eigenvalues_.tolist(),
        "explained_variance_ratio": estimator.explained_variance_ratio_.tolist(),
        "alarm_threshold": getattr(fitted, "threshold_", None),
    }


def _dry_run(invocation: Invocation, estimator: KernelPCA, dataset: Dataset) -> dict[str, Any]:
    args = invocation.args
    runner = invocation.runner
    rows = dataset.rows
    started = time.perf_counter()
    plan, data = plan_fit(settings_of(estimator), rows, dataset.weights(runner), runner)
    reading_seconds = (time.perf_counter() - started) * runner.n_slots
    suggest_scaling(args, data.columns, dataset)
    n_workers = args.jobs if args.cluster else args.workers
    cores = n_workers * (args.worker_cores or 1) if n_workers else runner.n_slots
    seconds = (plan.nanoseconds / 1e9 + _OTHER_READS * reading_seconds) / cores
    memory = int(limit_for(plan.memory))
    if plan.caveat:
        note(plan.caveat)
    return {
        "n_samples": rows.n_rows,
        "n_features": rows.n_columns,
        "gamma": data.gamma,
        "solver": plan.solver,
        "memory": memory if args.json else format_size(memory),
        "passes": plan.passes,
        "cores": cores,
        "expected_seconds": float(f"{costs.COMPILED_CODE_LOAD_NS / 1e9 + seconds:.2g}"),
        "schedule": plan.schedule.summary() if plan.schedule else None,
    }


def _check_flags(args: Namespace) -> None:
    if not (args.output or args.dry_run):
        raise InputError("Name the model file with -o MODEL.")
    check_explanations(args)
    if args.tune and args.weight_column:
        raise InputError(
            "--tune takes no account of weights. Run kpca tune, and then fit with them."
        )
    if args.false_alarm_rate and args.weight_column:
        raise InputError(
            "--false-alarm-rate holds out rows without regard to weights. Fit without it, and then "
            "run kpca calibrate."
        )


def _tuned_estimator(invocation: Invocation, estimator: KernelPCA, dataset: Dataset) -> KernelPCA:
    tuning = tuned(invocation, estimator, dataset)
    if not tuning.n_components:
        raise InputError(
            "No component stands above noise, so --tune cannot choose -k. Add --purpose picture or "
            "--target, or leave --tune out."
        )
    note(str(tuning).splitlines()[-1])
    return tuning.estimator


def _fit(
    invocation: Invocation, estimator: KernelPCA, dataset: Dataset
) -> tuple[KernelPCA | NoveltyDetector, Array | None, Sample]:
    """The fitted model, the scores if they came with it, and a sample of the rows."""
    args = invocation.args
    writer = invocation.writer
    rows = dataset.on(runner := invocation.runner)
    if args.false_alarm_rate:
        fitted = NoveltyDetector(estimator, args.false_alarm_rate, random_state=args.seed).fit(rows)
        if held_out := rows.n_rows - fitted.estimator_.n_samples_:
            note(f"Held out {held_out:,} rows to set the alarm limit.")
        else:
            note("The rows form a time series, so blocks were held out in turn to set the limit.")
        return fitted, None, Sample(rows, runner, args.seed)

    with_scores: Scoring = False
    if writer:
        with_scores = partial(writer.signs_from_scores, dataset=dataset, runner=runner)
    fit, _ = fit_estimator(estimator, rows, dataset.weights(runner), with_scores=with_scores)
    return estimator, fit.scores, fit.sample


def run_fit(invocation: Invocation) -> dict[str, Any]:
    args = invocation.args
    names = ("tol", "score_tol", "variance_tol", "whiten", "max_iter", "checkpoint")
    solver = _solver(args.solver, args.landmarks, args.features)
    estimator = make_estimator(
        invocation, solver=solver, **{name: getattr(args, name) for name in names}
    )
    _check_flags(args)
    dataset = invocation.read(args.data)
    if args.tune:
        estimator = _tuned_estimator(invocation, estimator, dataset)
    if args.dry_run:
        return _dry_run(invocation, estimator, dataset)
    fitted, scores, sample = _fit(invocation, estimator, dataset)
    keep_encoding(estimator := inner(fitted), dataset.encoding.entry())
    fitted.save(args.output)
    suggest_scaling(args, model_of(estimator).columns, dataset)
    if invocation.writer:
        invocation.writer.write_scores(estimator, dataset, scores)
    columns = leading_columns(loadings_of(args, estimator, dataset, sample), dataset.names)
    importances = write_importances(args, estimator, dataset) if args.importances else None
    if args.plot:
        draw_scores(args, estimator, dataset, importances)
    shares = estimator.explained_variance_ratio_
    meanings = {"leading_columns": columns} if args.json else in_words(columns, shares)
    return summary(fitted) | {"dropped_rows": dataset.n_dropped} | meanings


def run_info(invocation: Invocation) -> dict[str, Any]:
    return summary(load(invocation.args.model))
