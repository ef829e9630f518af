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
from ...estimators.novelty import NoveltyDetector, default_size
from ...estimators.parameters import settings_of
from ...estimators.state import keep_encoding, model_of
from ...estimators.validation import recorded_names
from ...io.dataset import Dataset
from ...kernels.names import kernel_name
from ...model.fitting.finishing.training_scores import ScoreRequest
from ...model.fitting.fit import plan_fit
from ...parallel import costs
from ...parallel.memory import format_size, limit_for
from ...parallel.runner import Runner
from ...solvers.registry import make_solver, sized_solver
from ..invocation import Invocation
from ..printing import note, outputs_line
from .estimators import inner, make_estimator, suggest_scaling
from .explaining import (
    check_explanations,
    draw_scores,
    leading_columns,
    loadings_of,
    write_importances,
)
from .findings import accuracy_line, component_table, headline
from .monitoring import limit_line
from .tuning import tuned

# A fit reads the data so many times, and each read takes as long as the one for its plan.
_READS_OF_A_FIT = 3
_NS_PER_SECOND = 1e9
# These flags go to the estimator as parameters of the same names.
_FIT_PARAMETERS = ("tol", "score_tol", "variance_tol", "whiten", "max_iter", "checkpoint")


def _solver(name: str, landmarks: int | None, features: int | None) -> Any:
    """The solver's name or, if a size is given, a solver of that size."""
    sizes = {"n_landmarks": landmarks, "n_features": features}
    sized = [sized_solver(name, size, option) for option, size in sizes.items() if size]
    if not sized:
        return make_solver(name).name
    if len(sized) > 1 or sized[0] is None:
        raise InputError("--landmarks goes with --solver nystrom, and --features with fourier.")
    return sized[0]


def summary(fitted: KernelPCA | NoveltyDetector) -> dict[str, Any]:
    estimator = inner(fitted)
    report = estimator.report_
    kernel = model_of(estimator).projection.kernel.base
    return {
        "n_samples": estimator.n_samples_,
        "n_features": estimator.n_features_in_,
        "columns": recorded_names(estimator),
        "standardize": bool(estimator.standardize),
        "whiten": model_of(estimator).whiten,
        "kernel": kernel_name(kernel),
        "distance": kernel.distance_name,
        "gamma": estimator.gamma_ if hasattr(kernel, "gamma") else None,
        "n_neighbors": getattr(kernel, "n_neighbors", None),
        "groups": list(report.groups) or None,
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
        "statistic": getattr(fitted, "statistic", None),
    }


def _planned_cores(args: Namespace, runner: Runner) -> int:
    """The cores that the fit would have. A dry run starts no cluster, so the flags must tell."""
    n_workers = args.jobs if args.cluster else args.workers
    if not n_workers:
        return runner.n_slots
    return n_workers * (args.worker_cores or 1)


def _dry_run(invocation: Invocation, estimator: KernelPCA, dataset: Dataset) -> dict[str, Any]:
    args = invocation.args
    runner = invocation.runner
    rows = dataset.rows
    started = time.perf_counter()
    plan, data = plan_fit(settings_of(estimator), rows, dataset.weights(runner), runner)
    reading_seconds = (time.perf_counter() - started) * runner.n_slots
    suggest_scaling(args, data.columns, dataset)

    cores = _planned_cores(args, runner)
    core_seconds = plan.nanoseconds / _NS_PER_SECOND + _READS_OF_A_FIT * reading_seconds
    seconds = costs.COMPILED_CODE_LOAD_NS / _NS_PER_SECOND + core_seconds / cores
    memory = int(limit_for(plan.memory))
    if plan.caveat:
        note(plan.caveat)
    return {
        "n_samples": rows.n_rows,
        "n_features": rows.n_columns,
        "gamma": None if args.kernel == "diffusion" else data.gamma,
        "solver": plan.solver,
        "memory": memory if args.json else format_size(memory),
        "passes": plan.passes,
        "cores": cores,
        "expected_seconds": float(f"{seconds:.2g}"),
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


def _statistic(args: Namespace) -> str:
    return args.statistic or NoveltyDetector().statistic


def _unfitted(invocation: Invocation) -> KernelPCA:
    args = invocation.args
    # The diffusion kernel has taken any --landmarks for itself.
    landmarks = None if args.kernel == "diffusion" else args.landmarks
    solver = _solver(args.solver, landmarks, args.features)
    parameters = {name: getattr(args, name) for name in _FIT_PARAMETERS}
    estimator = make_estimator(invocation, solver=solver, **parameters)

    # A detector's default size is that of its default kernel, and another may have too few axes.
    is_default = args.kernel == "rbf" and solver == "auto" and not args.distance
    if args.false_alarm_rate and is_default and not (args.components or args.tune):
        given = {name: value for name, value in parameters.items() if value is not None}
        estimator.set_params(**default_size(_statistic(args)) | given)
    return estimator


def _tuned_estimator(invocation: Invocation, estimator: KernelPCA, dataset: Dataset) -> KernelPCA:
    tuning = tuned(invocation, estimator, dataset)
    if not tuning.n_components:
        raise InputError(
            "No component stands above noise, so --tune cannot choose -k. Add --purpose picture or "
            "--target, or leave --tune out."
        )
    verdict = str(tuning).splitlines()[-1]
    note(verdict)
    return tuning.estimator


def _fit(
    invocation: Invocation, estimator: KernelPCA, dataset: Dataset
) -> tuple[KernelPCA | NoveltyDetector, Array | None, Sample]:
    """The fitted model, the scores if they came with it, and a sample of the rows."""
    args = invocation.args
    writer = invocation.writer
    runner = invocation.runner
    rows = dataset.on(runner)
    if args.false_alarm_rate:
        fitted = NoveltyDetector(estimator, args.false_alarm_rate, statistic=_statistic(args))
        fitted.set_params(random_state=args.seed).fit(rows)
        n_held_out = rows.n_rows - fitted.estimator_.n_samples_
        if n_held_out > 0:
            note(f"Held out {n_held_out:,} rows to set the alarm limit.")
        else:
            note("The rows form a time series, so blocks were held out in turn to set the limit.")
        return fitted, None, Sample(rows, runner, args.seed)

    with_scores: ScoreRequest = False
    if writer:
        with_scores = partial(writer.signs_from_scores, dataset=dataset, runner=runner)
    fit, _ = fit_estimator(estimator, rows, dataset.weights(runner), with_scores=with_scores)
    return estimator, fit.scores, fit.sample


def _explain(
    args: Namespace, estimator: KernelPCA, dataset: Dataset, sample: Sample
) -> list[dict[str, float]]:
    """Write any loadings, importances and picture. Returns the components' leading columns."""
    columns = leading_columns(loadings_of(args, estimator, dataset, sample), dataset.names)
    importances = write_importances(args, estimator, dataset) if args.importances else None
    if args.plot:
        draw_scores(args, estimator, dataset, importances)
    return columns


def in_words(args: Namespace, fitted: KernelPCA | NoveltyDetector, table: list[str]) -> str:
    """What was found, with any table of the components; how exact that is; what was written."""
    lines = [headline(inner(fitted))]
    if table:
        lines += ["", *table, ""]
    if isinstance(fitted, NoveltyDetector):
        lines.append(limit_line(fitted))
    return "\n".join([*lines, accuracy_line(inner(fitted)), outputs_line(args)])


def run_fit(invocation: Invocation) -> dict[str, Any] | str:
    args = invocation.args
    estimator = _unfitted(invocation)
    _check_flags(args)

    dataset = invocation.read(args.data)
    if args.tune:
        estimator = _tuned_estimator(invocation, estimator, dataset)
    if args.dry_run:
        return _dry_run(invocation, estimator, dataset)

    fitted, scores, sample = _fit(invocation, estimator, dataset)
    estimator = inner(fitted)
    keep_encoding(estimator, dataset.encoding.entry())
    fitted.save(args.output)
    suggest_scaling(args, model_of(estimator).columns, dataset)
    if invocation.writer:
        invocation.writer.write_scores(estimator, dataset, scores)
    columns = _explain(args, estimator, dataset, sample)
    if args.json:
        return summary(fitted) | {"dropped_rows": dataset.n_dropped, "leading_columns": columns}
    return in_words(args, fitted, component_table(estimator, columns))


def run_info(invocation: Invocation) -> dict[str, Any]:
    fitted = load(invocation.args.model)
    if invocation.args.json:
        return summary(fitted)
    # Plots count components from 1 and the report from 0, so only their names are beyond doubt.
    names = inner(fitted).get_feature_names_out()
    ties = [list(names[list(group)]) for group in inner(fitted).report_.ties]
    return summary(fitted) | {"tied_components": ties or None}
