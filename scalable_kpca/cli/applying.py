"""`kpca transform`, `kpca score` and `kpca calibrate`."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.chart import bin_width, control_chart, merge_ranges, ranges_of
from ..analysis.figures import check_picture, save_picture
from ..data.arrays import FLOAT64, Array
from ..errors import InputError
from ..estimators.kernel_pca import KernelPCA, model_of, runner_for
from ..estimators.loading import load
from ..estimators.novelty import NoveltyDetector, alarm_map, detector_around
from ..io.dataset import Dataset
from ..io.scores import Columns
from ..io.spool import Summary
from ..model.limits import STATISTICS
from .cluster import computing
from .data import check_distinct, check_model_output, reading, run_options
from .estimators import inner
from .printing import note, show
from .writing import writing

_NO_LIMIT = "No alarm limit is set. Run kpca calibrate, or pass --calibrate FILE."


def _written(args: Namespace, dataset: Dataset) -> dict[str, Any]:
    return {
        "output": args.output,
        "n_samples": dataset.rows.n_rows,
        "dropped_rows": dataset.n_dropped,
    }


def _load_for(args: Namespace, *inputs: str | None) -> KernelPCA | NoveltyDetector:
    fitted = load(args.model)
    inner(fitted).set_params(**run_options(args))
    check_distinct([args.model, args.data, *inputs], [args.output])
    return fitted


def run_transform(args: Namespace) -> None:
    estimator = inner(_load_for(args))
    with (
        writing(args, args.output) as writer,
        computing(args),
        reading(args, args.data, estimator) as dataset,
    ):
        assert writer
        writer.check_room_for(dataset)
        writer.write_scores(estimator, dataset)
    show(_written(args, dataset) | {"n_components": estimator.n_components_}, args.json)


def _named(names: list[str], places: Array) -> Array:
    return np.array([*names, ""], dtype=object)[places.astype(int)]


def _calibrated(
    args: Namespace, fitted: KernelPCA | NoveltyDetector, location: str
) -> NoveltyDetector:
    estimator = inner(fitted)
    detector = fitted if isinstance(fitted, NoveltyDetector) else detector_around(estimator)
    detector.set_params(false_alarm_rate=args.false_alarm_rate or detector.false_alarm_rate)
    # Nothing is written of these rows, so they need not have the others' ids.
    args = Namespace(**vars(args), labels_are_optional=True)
    with reading(args, location, estimator) as normal:
        return detector.calibrate(normal.on(runner_for(estimator)))


def run_calibrate(args: Namespace) -> None:
    inner(fitted := load(args.model)).set_params(**run_options(args))
    check_distinct([args.data], [args.output])
    check_model_output(args.output)
    with computing(args):
        detector = _calibrated(args, fitted, args.data)
    detector.save(args.output)
    result = {"alarm_threshold": detector.threshold_, "false_alarm_rate": detector.false_alarm_rate}
    show({"output": args.output} | result, args.json)


def _check_score_flags(args: Namespace, fitted: KernelPCA | NoveltyDetector) -> None:
    if args.false_alarm_rate and not args.calibrate:
        raise InputError(
            "--false-alarm-rate needs normal rows to set the limit on: --calibrate FILE."
        )
    if args.top and not (args.calibrate or isinstance(fitted, NoveltyDetector)):
        raise InputError(f"--top explains alarms. {_NO_LIMIT}")
    if args.plot:
        check_distinct([args.model, args.data, args.calibrate], [args.output, args.plot])
        check_picture(Path(args.plot))


def run_score(args: Namespace) -> None:
    fitted = _load_for(args, args.calibrate)
    _check_score_flags(args, fitted)
    estimator, names = inner(fitted), ["reconstruction_error", "t2"]
    with writing(args, args.output) as writer, computing(args):
        assert writer
        fitted = _calibrated(args, fitted, args.calibrate) if args.calibrate else fitted
        if isinstance(fitted, NoveltyDetector):
            n_blamed = min(args.top or 1, estimator.n_features_in_)
            column, title = 2, ("reconstruction error", "T²")[STATISTICS.index(fitted.statistic)]
            row_map, limit = alarm_map(fitted, n_blamed), fitted.threshold_
            names += ["alarm", "top_column", *(f"top_column_{n + 2}" for n in range(n_blamed - 1))]
        else:
            row_map, limit = model_of(estimator).statistics_map(FLOAT64), None
            column, title = 0, "reconstruction error"
            note(_NO_LIMIT)
        watching = Namespace(**vars(args), is_monitored=True)
        with reading(watching, args.data, estimator) as dataset:
            writer.check_room_for(dataset)
            runner, n_rows = runner_for(estimator), dataset.rows.n_rows
            summary = Summary(partial(ranges_of, bin_width(n_rows), column, limit), merge_ranges)
            ranges = writer.compute(row_map, dataset, runner, summary).summary
            formats: dict[str, Any] = dict.fromkeys(names[3:], partial(_named, dataset.names))
            writer.write(
                Columns(names, FLOAT64, formats=formats | {"alarm": partial(np.less, limit or 0)}),
                runner,
            )
        if args.plot:
            chart = control_chart(ranges, n_rows, title, limit)
            save_picture(chart, Path(args.plot))
    n_alarms = None if limit is None else int(ranges[:, 3].sum())
    show(_written(args, dataset) | {"alarm_threshold": limit, "alarms": n_alarms}, args.json)
