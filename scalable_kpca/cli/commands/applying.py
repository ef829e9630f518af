"""`kpca transform`, `kpca score` and `kpca calibrate`."""

from functools import partial
from typing import Any

import numpy as np

from ...analysis.chart import bin_width, control_chart, merge_ranges, ranges_of
from ...analysis.figures import save_picture
from ...data.arrays import FLOAT64, Array
from ...errors import InputError
from ...estimators.kernel_pca import KernelPCA, model_of
from ...estimators.loading import load
from ...estimators.novelty import NoveltyDetector, alarm_map, detector_around
from ...io.dataset import Dataset
from ...io.writing.scores import Columns
from ...io.writing.spool import Summary
from ...model.monitoring.limits import STATISTICS
from ...storage.locations import locate
from ...storage.redaction import without_secrets
from ..job import Job
from ..printing import note
from .estimators import inner

_NO_LIMIT = "No alarm limit is set. Run kpca calibrate, or pass --calibrate FILE."


def _written(job: Job, dataset: Dataset) -> dict[str, Any]:
    n_rows = dataset.rows.n_rows
    n_dropped = dataset.n_dropped
    return {
        "output": without_secrets(job.args.output),
        "n_samples": n_rows,
        "dropped_rows": n_dropped,
    }


def loaded(job: Job) -> KernelPCA | NoveltyDetector:
    inner(fitted := load(job.args.model)).set_params(**job.options)
    return fitted


def run_transform(job: Job) -> dict[str, Any]:
    assert job.writer
    estimator = inner(loaded(job))
    job.writer.write_scores(estimator, dataset := job.read(job.args.data, estimator))
    return _written(job, dataset) | {"n_components": estimator.n_components_}


def _named(names: list[str], places: Array) -> Array:
    return np.array([*names, ""], dtype=object)[places.astype(int)]


def calibrated(job: Job, fitted: KernelPCA | NoveltyDetector, location: str) -> NoveltyDetector:
    detector = fitted if isinstance(fitted, NoveltyDetector) else detector_around(fitted)
    detector.set_params(false_alarm_rate=job.args.false_alarm_rate or detector.false_alarm_rate)
    # Nothing is written of these rows, so they need not have the others' ids.
    normal = job.read(location, inner(fitted), labels_are_optional=True, weight_column=None)
    return detector.calibrate(normal.on(job.runner))


def run_calibrate(job: Job) -> dict[str, Any]:
    (detector := calibrated(job, loaded(job), job.args.data)).save(job.args.output)
    limit = {"alarm_threshold": detector.threshold_, "false_alarm_rate": detector.false_alarm_rate}
    return {"output": without_secrets(job.args.output)} | limit


def run_score(job: Job) -> dict[str, Any]:
    assert job.writer
    args = job.args
    fitted = loaded(job)
    names = ["reconstruction_error", "t2"]
    if args.false_alarm_rate and not args.calibrate:
        raise InputError("--false-alarm-rate needs normal rows for the limit: --calibrate FILE.")
    estimator = inner(fitted)
    fitted = calibrated(job, fitted, args.calibrate) if args.calibrate else fitted
    if isinstance(fitted, NoveltyDetector):
        n_blamed = min(args.top or 1, estimator.n_features_in_)
        column = 2
        title = ("reconstruction error", "T²")[STATISTICS.index(fitted.statistic)]
        row_map = alarm_map(fitted, n_blamed)
        limit = fitted.threshold_
        names += ["alarm", "top_column", *(f"top_column_{n + 2}" for n in range(n_blamed - 1))]
    elif args.top:
        raise InputError(f"--top explains alarms. {_NO_LIMIT}")
    else:
        row_map = model_of(estimator).statistics_map(FLOAT64)
        limit = None
        column = 0
        title = "reconstruction error"
        note(_NO_LIMIT)
    dataset = job.read(args.data, estimator, is_monitored=True)
    n_rows = dataset.rows.n_rows
    summary = Summary(partial(ranges_of, bin_width(n_rows), column, limit), merge_ranges)
    ranges = job.writer.compute(row_map, dataset, job.runner, summary).summary
    formats: dict[str, Any] = dict.fromkeys(names[3:], partial(_named, dataset.names))
    formats["alarm"] = partial(np.less, limit or 0)
    job.writer.write(Columns(names, FLOAT64, formats=formats), job.runner)
    if args.plot:
        save_picture(control_chart(ranges, n_rows, title, limit), locate(args.plot))
    n_alarms = None if limit is None else int(ranges[:, 3].sum())
    return _written(job, dataset) | {"alarm_threshold": limit, "alarms": n_alarms}
