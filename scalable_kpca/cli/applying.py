"""`kpca transform` and `kpca score`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..data.arrays import FLOAT64, Array
from ..errors import InputError
from ..estimators.kernel_pca import KernelPCA, model_of, runner_for
from ..estimators.loading import load
from ..estimators.novelty import NoveltyDetector, alarm_map, detector_around
from ..io.dataset import Dataset
from ..io.scores import Output, check_output, write_output
from ..model.setup import output_dtype
from ..parallel import costs
from ..parallel.spans import spans
from .cluster import computing
from .data import check_distinct, reading, run_options
from .estimators import inner
from .printing import note, show


def _write(path: str, output: Output, dataset: Dataset) -> dict[str, Any]:
    if labels := write_output(Path(path), output, dataset):
        note(f"Wrote each row's id or place in the input to {labels}.")
    dropped = None if dataset.dropped is None else len(dataset.dropped)
    return {"output": path, "n_samples": dataset.rows.n_rows, "dropped_rows": dropped}


def write_scores(
    path: str, estimator: KernelPCA, dataset: Dataset, known: Array | None = None
) -> dict[str, Any]:
    dtype, projection = output_dtype(dataset.rows.dtype), model_of(estimator).projection
    if known is None:
        blocks = projection.row_map(dtype).stream(dataset.rows, runner_for(estimator))
    else:
        blocks = (known[piece] for piece in spans(len(known), costs.SAMPLE_ROWS))
    return _write(path, Output(list(estimator.get_feature_names_out()), dtype, blocks), dataset)


def _load_for(args: Namespace, *inputs: str | None) -> KernelPCA | NoveltyDetector:
    fitted = load(args.model)
    inner(fitted).set_params(**run_options(args))
    check_distinct([args.model, args.data, *inputs], [args.output])
    check_output(Path(args.output))
    return fitted


def run_transform(args: Namespace) -> None:
    estimator = inner(_load_for(args))
    with computing(args), reading(args, args.data, estimator) as dataset:
        result = write_scores(args.output, estimator, dataset)
    show(result | {"n_components": estimator.n_components_}, args.json)


def run_score(args: Namespace) -> None:
    fitted = _load_for(args, args.calibrate)
    estimator, n_alarms = inner(fitted), 0
    if args.false_alarm_rate and not args.calibrate:
        raise InputError(
            "--false-alarm-rate needs normal rows to set the limit on: --calibrate FILE."
        )

    def counted(blocks: Iterator[Array]) -> Iterator[Array]:
        nonlocal n_alarms
        for block in blocks:
            n_alarms += int(block[:, 2:3].sum())
            yield block

    with computing(args):
        if args.calibrate:
            fitted = fitted if isinstance(fitted, NoveltyDetector) else detector_around(estimator)
            fitted.set_params(false_alarm_rate=args.false_alarm_rate or fitted.false_alarm_rate)
            with reading(args, args.calibrate, estimator) as normal:
                fitted.calibrate(normal.rows)
        if isinstance(fitted, NoveltyDetector):
            row_map, limit = alarm_map(fitted), fitted.threshold_
        else:
            row_map, limit = model_of(estimator).statistics_map(FLOAT64), None
            note("No alarm limit is set. Pass --calibrate FILE, or fit with --false-alarm-rate.")
        with reading(args, args.data, estimator) as dataset:
            labels = np.array([*dataset.labels, ""], dtype=object)
            output = Output(
                ["reconstruction_error", "t2", "alarm", "top_column"][: row_map.width],
                FLOAT64,
                counted(row_map.stream(dataset.rows, runner_for(estimator))),
                {"alarm": lambda flags: flags > 0, "top_column": lambda at: labels[at.astype(int)]},
            )
            result = _write(args.output, output, dataset)
    show(
        result | {"alarm_threshold": limit, "alarms": None if limit is None else n_alarms},
        args.json,
    )
