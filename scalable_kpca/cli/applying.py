"""`kpca transform` and `kpca score`."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np

from ..data.arrays import FLOAT64, Array
from ..errors import InputError
from ..estimators.kernel_pca import KernelPCA, model_of, runner_for
from ..estimators.loading import load
from ..estimators.novelty import NoveltyDetector, alarm_map, detector_around
from ..io.dataset import Dataset
from ..io.scores import Columns
from ..io.spool import Summary
from .cluster import computing
from .data import check_distinct, reading, run_options
from .estimators import inner
from .printing import note, show
from .writing import writing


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
        writer.write_scores(estimator, dataset)
    show(_written(args, dataset) | {"n_components": estimator.n_components_}, args.json)


def _count_alarms(values: Array, start: int) -> int:
    return int(values[:, 2:3].sum())


def _add(*counts: int) -> int:
    return int(sum(counts))


def _named(names: list[str], places: Array) -> Array:
    return np.array([*names, ""], dtype=object)[places.astype(int)]


def run_score(args: Namespace) -> None:
    fitted = _load_for(args, args.calibrate)
    estimator = inner(fitted)
    if args.false_alarm_rate and not args.calibrate:
        raise InputError(
            "--false-alarm-rate needs normal rows to set the limit on: --calibrate FILE."
        )
    with writing(args, args.output) as writer, computing(args):
        assert writer
        runner = runner_for(estimator)
        if args.calibrate:
            fitted = fitted if isinstance(fitted, NoveltyDetector) else detector_around(estimator)
            fitted.set_params(false_alarm_rate=args.false_alarm_rate or fitted.false_alarm_rate)
            with reading(args, args.calibrate, estimator) as normal:
                fitted.calibrate(normal.on(runner))
        if isinstance(fitted, NoveltyDetector):
            row_map, limit = alarm_map(fitted), fitted.threshold_
        else:
            row_map, limit = model_of(estimator).statistics_map(FLOAT64), None
            note("No alarm limit is set. Pass --calibrate FILE, or fit with --false-alarm-rate.")
        with reading(args, args.data, estimator) as dataset:
            n_alarms = writer.compute(
                row_map, dataset, runner, Summary(_count_alarms, _add)
            ).summary
            names = ["reconstruction_error", "t2", "alarm", "top_column"][: row_map.width]
            formats = {"alarm": partial(np.less, 0), "top_column": partial(_named, dataset.names)}
            writer.write(Columns(names, FLOAT64, formats=formats), runner)
    show(
        _written(args, dataset)
        | {"alarm_threshold": limit, "alarms": None if limit is None else n_alarms},
        args.json,
    )
