"""`kpca transform`, `kpca score` and `kpca calibrate`."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...analysis.chart import bin_width, control_chart, merge_ranges, ranges_of
from ...analysis.figures import save_picture
from ...data.arrays import FLOAT64, Array
from ...errors import InputError
from ...estimators.kernel_pca import KernelPCA
from ...estimators.loading import load
from ...estimators.novelty import NoveltyDetector, alarm_map, detector_around
from ...estimators.state import model_of
from ...io.dataset import Dataset
from ...io.writing.scores import Columns
from ...io.writing.spool import Summary
from ...operators.mapping import RowMap
from ...storage.locations import locate
from ...storage.redaction import without_secrets
from ..invocation import Invocation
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


def _written(invocation: Invocation, dataset: Dataset) -> dict[str, Any]:
    return {
        "output": without_secrets(invocation.args.output),
        "n_samples": dataset.rows.n_rows,
        "dropped_rows": dataset.n_dropped,
    }


def loaded(invocation: Invocation) -> KernelPCA | NoveltyDetector:
    """The command's model, set to run as the flags say."""
    fitted = load(invocation.args.model)
    inner(fitted).set_params(**invocation.options)
    return fitted


def run_transform(invocation: Invocation) -> dict[str, Any]:
    assert invocation.writer
    estimator = inner(loaded(invocation))
    dataset = invocation.read(invocation.args.data, estimator)
    invocation.writer.write_scores(estimator, dataset)
    return _written(invocation, dataset) | {"n_components": estimator.n_components_}


def calibrated(
    invocation: Invocation, fitted: KernelPCA | NoveltyDetector, location: str
) -> NoveltyDetector:
    detector = fitted if isinstance(fitted, NoveltyDetector) else detector_around(fitted)
    detector.set_params(
        false_alarm_rate=invocation.args.false_alarm_rate or detector.false_alarm_rate
    )
    # Nothing is written of these rows, so they need not have the others' ids.
    normal = invocation.read(location, inner(fitted), labels_are_optional=True, weight_column=None)
    return detector.calibrate(normal.on(invocation.runner))


def run_calibrate(invocation: Invocation) -> dict[str, Any]:
    detector = calibrated(invocation, loaded(invocation), invocation.args.data)
    detector.save(invocation.args.output)
    return {
        "output": without_secrets(invocation.args.output),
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


def run_score(invocation: Invocation) -> dict[str, Any]:
    assert invocation.writer
    args = invocation.args
    fitted = loaded(invocation)
    if args.false_alarm_rate and not args.calibrate:
        raise InputError("--false-alarm-rate needs normal rows for the limit: --calibrate FILE.")
    estimator = inner(fitted)
    if args.calibrate:
        fitted = calibrated(invocation, fitted, args.calibrate)

    if isinstance(fitted, NoveltyDetector):
        novelty = _with_alarms(fitted, n_blamed=min(args.top or 1, estimator.n_features_in_))
    elif args.top:
        raise InputError(f"--top explains alarms. {_NO_LIMIT}")
    else:
        novelty = _without_alarms(estimator)
        note(_NO_LIMIT)
    limit = novelty.limit

    dataset = invocation.read(args.data, estimator, is_monitored=True)
    n_rows = dataset.rows.n_rows
    ranges_of_block = partial(ranges_of, bin_width(n_rows), novelty.charted_column, limit)
    summary = Summary(ranges_of_block, merge_ranges)
    ranges = invocation.writer.compute(novelty.row_map, dataset, invocation.runner, summary).summary
    invocation.writer.write(_output_columns(novelty, dataset), invocation.runner)
    if args.plot:
        save_picture(control_chart(ranges, n_rows, novelty.title, limit), locate(args.plot))

    _, _, _, alarms_in_bin = ranges.T
    n_alarms = None if limit is None else int(alarms_in_bin.sum())
    return _written(invocation, dataset) | {"alarm_threshold": limit, "alarms": n_alarms}
