"""`kpca transform`, `kpca score` and `kpca calibrate`."""

from functools import partial
from typing import Any, NamedTuple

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
from ...operators.mapping import RowMap
from ...storage.locations import locate
from ...storage.redaction import without_secrets
from ..job import Job
from ..printing import note
from .estimators import inner

_NO_LIMIT = "No alarm limit is set. Run kpca calibrate, or pass --calibrate FILE."
_TITLE_OF_STATISTIC = {"reconstruction": "reconstruction error", "t2": "T²"}
_ERROR_COLUMN = 0
# This column holds the monitored statistic, which is written as whether it is over the limit.
_ALARM_COLUMN = 2


class _Novelty(NamedTuple):
    """What `kpca score` computes for each row, and how it is written and drawn.

    Attributes
    ----------
    row_map
        The map from rows to their statistics.
    blamed_columns
        The names of the output's columns that say which features are most to blame for an alarm.
    charted_column, title
        The column that the control chart shows, and its name there.
    limit
        The alarm limit, if one is set.
    """

    row_map: RowMap
    blamed_columns: list[str]
    charted_column: int
    title: str
    limit: float | None


def _written(job: Job, dataset: Dataset) -> dict[str, Any]:
    return {
        "output": without_secrets(job.args.output),
        "n_samples": dataset.rows.n_rows,
        "dropped_rows": dataset.n_dropped,
    }


def loaded(job: Job) -> KernelPCA | NoveltyDetector:
    """The command's model, set to run as the flags say."""
    fitted = load(job.args.model)
    inner(fitted).set_params(**job.options)
    return fitted


def run_transform(job: Job) -> dict[str, Any]:
    assert job.writer
    estimator = inner(loaded(job))
    dataset = job.read(job.args.data, estimator)
    job.writer.write_scores(estimator, dataset)
    return _written(job, dataset) | {"n_components": estimator.n_components_}


def calibrated(job: Job, fitted: KernelPCA | NoveltyDetector, location: str) -> NoveltyDetector:
    detector = fitted if isinstance(fitted, NoveltyDetector) else detector_around(fitted)
    detector.set_params(false_alarm_rate=job.args.false_alarm_rate or detector.false_alarm_rate)
    # Nothing is written of these rows, so they need not have the others' ids.
    normal = job.read(location, inner(fitted), labels_are_optional=True, weight_column=None)
    return detector.calibrate(normal.on(job.runner))


def run_calibrate(job: Job) -> dict[str, Any]:
    detector = calibrated(job, loaded(job), job.args.data)
    detector.save(job.args.output)
    return {
        "output": without_secrets(job.args.output),
        "alarm_threshold": detector.threshold_,
        "false_alarm_rate": detector.false_alarm_rate,
    }


def _named(names: list[str], places: Array) -> Array:
    """The name at each place. The place -1 stands for no column, and gets an empty name."""
    return np.array([*names, ""], dtype=object)[places.astype(int)]


def _with_alarms(detector: NoveltyDetector, n_blamed: int) -> _Novelty:
    blamed = ["top_column"] + [f"top_column_{rank}" for rank in range(2, n_blamed + 1)]
    return _Novelty(
        alarm_map(detector, n_blamed),
        blamed_columns=blamed,
        charted_column=_ALARM_COLUMN,
        title=_TITLE_OF_STATISTIC[detector.statistic],
        limit=detector.threshold_,
    )


def _without_alarms(estimator: KernelPCA) -> _Novelty:
    return _Novelty(
        model_of(estimator).statistics_map(FLOAT64),
        blamed_columns=[],
        charted_column=_ERROR_COLUMN,
        title=_TITLE_OF_STATISTIC["reconstruction"],
        limit=None,
    )


def _output_columns(novelty: _Novelty, dataset: Dataset) -> Columns:
    names = ["reconstruction_error", "t2"]
    formats: dict[str, Any] = {}
    if novelty.limit is not None:
        names += ["alarm", *novelty.blamed_columns]
        formats["alarm"] = partial(np.less, novelty.limit)
        for name in novelty.blamed_columns:
            formats[name] = partial(_named, dataset.names)
    return Columns(names, FLOAT64, formats=formats)


def run_score(job: Job) -> dict[str, Any]:
    assert job.writer
    args = job.args
    fitted = loaded(job)
    if args.false_alarm_rate and not args.calibrate:
        raise InputError("--false-alarm-rate needs normal rows for the limit: --calibrate FILE.")
    estimator = inner(fitted)
    if args.calibrate:
        fitted = calibrated(job, fitted, args.calibrate)

    if isinstance(fitted, NoveltyDetector):
        novelty = _with_alarms(fitted, n_blamed=min(args.top or 1, estimator.n_features_in_))
    elif args.top:
        raise InputError(f"--top explains alarms. {_NO_LIMIT}")
    else:
        novelty = _without_alarms(estimator)
        note(_NO_LIMIT)
    limit = novelty.limit

    dataset = job.read(args.data, estimator, is_monitored=True)
    n_rows = dataset.rows.n_rows
    ranges_of_block = partial(ranges_of, bin_width(n_rows), novelty.charted_column, limit)
    summary = Summary(ranges_of_block, merge_ranges)
    ranges = job.writer.compute(novelty.row_map, dataset, job.runner, summary).summary
    job.writer.write(_output_columns(novelty, dataset), job.runner)
    if args.plot:
        save_picture(control_chart(ranges, n_rows, novelty.title, limit), locate(args.plot))

    _, _, _, alarms_in_bin = ranges.T
    n_alarms = None if limit is None else int(alarms_in_bin.sum())
    return _written(job, dataset) | {"alarm_threshold": limit, "alarms": n_alarms}
