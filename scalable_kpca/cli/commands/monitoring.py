"""`kpca score` and `kpca calibrate`."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...analysis.chart import ControlChart
from ...analysis.episodes import Episode, Episodes
from ...analysis.figures import save_picture
from ...data.arrays import FLOAT64, Array
from ...data.moments import Moments, column_moments
from ...data.names import counted, listed
from ...errors import InputError
from ...estimators.kernel_pca import KernelPCA
from ...estimators.novelty import NoveltyDetector, alarm_map, detector_around
from ...estimators.state import model_of
from ...io.dataset import Dataset
from ...io.writing.scores import Columns
from ...io.writing.spool import Spool, Summary
from ...io.writing.tables import as_text
from ...model.monitoring.limits import ERROR_COLUMN, STATISTIC_COLUMN
from ...storage.locations import locate
from ...storage.redaction import without_secrets
from ..invocation import Invocation
from ..printing import aligned, note, outputs_line
from .applying import loaded, written
from .estimators import inner

_NO_LIMIT = "No alarm limit is set. Run kpca calibrate, or pass --calibrate FILE."
_TITLE_OF_STATISTIC = {
    "combined": "combined statistic",
    "reconstruction": "reconstruction error",
    "t2": "T²",
}
# The blame for an episode is summed from at least so many leading columns of each alarm.
_LEAST_BLAMED = 8
_MOST_PRINTED_EPISODES = 10
_USUAL_NAMED_COLUMNS = 3
# A column is named if it has this share of an episode's blame, or if no other has more.
_LEAST_NAMED_SHARE = 0.01
# Two sets of rows are the same if every column's scatter agrees to this share.
_SAME_SCATTER = 1e-9


def _warn_of_training_rows(invocation: Invocation, normal: Dataset, trained: list[Moments]) -> None:
    as_many = [each for each in trained if each.n_rows == normal.rows.n_rows]
    if not as_many:
        return
    found = column_moments(normal.on(invocation.runner), invocation.runner)
    if any(np.allclose(found.scatter, each.scatter, _SAME_SCATTER, atol=0) for each in as_many):
        note(
            "warning: These are the model's own training rows, so the limit will be too low. Use "
            "other normal rows, or let kpca fit --false-alarm-rate hold some out."
        )


def calibrated(
    invocation: Invocation,
    fitted: KernelPCA | NoveltyDetector,
    location: str,
    parts: Sequence[Moments] = (),
) -> NoveltyDetector:
    """With a limit set on these rows. `parts` describes the batches that the model is made of."""
    args = invocation.args
    detector = fitted if isinstance(fitted, NoveltyDetector) else detector_around(fitted)
    detector.set_params(
        false_alarm_rate=args.false_alarm_rate or detector.false_alarm_rate,
        statistic=args.statistic or detector.statistic,
    )
    # Nothing is written of these rows, so they need not have the others' ids.
    normal = invocation.read(location, inner(fitted), labels_are_optional=True, weight_column=None)
    _warn_of_training_rows(invocation, normal, [model_of(inner(fitted)).columns, *parts])
    return detector.calibrate(normal.on(invocation.runner))


def limit_line(detector: NoveltyDetector) -> str:
    return (
        f"The alarm limit on the {_TITLE_OF_STATISTIC[detector.statistic]} is "
        f"{detector.threshold_:.6g}, for {100 * detector.false_alarm_rate:g}% false alarms."
    )


def run_calibrate(invocation: Invocation) -> dict[str, Any] | str:
    args = invocation.args
    detector = calibrated(invocation, loaded(invocation), args.data)
    detector.save(args.output)
    if not args.json:
        return f"{limit_line(detector)}\n{outputs_line(args)}"
    return {
        "output": without_secrets(args.output),
        "alarm_threshold": detector.threshold_,
        "false_alarm_rate": detector.false_alarm_rate,
        "statistic": detector.statistic,
    }


def _statistic_and_alarm(limit: float, statistic: Array) -> dict[str, Array]:
    return {"statistic": np.ascontiguousarray(statistic), "alarm": statistic > limit}


def _named(header: str, names: Array, places: Array) -> dict[str, Array]:
    return {header: names[places.astype(int)]}


def _output_columns(limit: float | None, n_named: int, dataset: Dataset) -> Columns:
    if limit is None:
        return Columns(["reconstruction_error", "t2"], FLOAT64)
    # The place -1 stands for no column, and so gets the empty name.
    names = np.array([*dataset.names, ""], dtype=object)
    headers = ["top_column"] + [f"top_column_{rank}" for rank in range(2, n_named + 1)]
    formats: dict[str, Any] = {"statistic": partial(_statistic_and_alarm, limit)}
    formats |= {header: partial(_named, header, names) for header in headers}
    return Columns(["reconstruction_error", "t2", *formats], FLOAT64, formats=formats)


def _id_of(ids: list[Any], start: int, row: int) -> str:
    """A row's ids as one text, given the columns of a block whose first row is `start`."""
    return " ".join(as_text(column[row - start].as_py()) or "" for column in ids)


def _follow(spool: Spool, id_names: list[str], chart: ControlChart) -> Episodes:
    """Go through the results in order, to fill the chart and to find the episodes."""
    episodes = Episodes()
    start = 0
    for piece in spool.pieces:
        for labels, values in piece.batches(slice(0, spool.n_rows)):
            rows = start + np.arange(len(values))
            id_of = partial(_id_of, [labels[name] for name in id_names], start)
            start += len(values)
            if chart.limit is None:
                chart.add_rows(rows, values[:, ERROR_COLUMN], id_of)
                continue

            statistic = values[:, STATISTIC_COLUMN]
            chart.add_rows(rows, statistic, id_of)
            is_alarm = statistic > chart.limit
            blamed, shares = np.hsplit(values[is_alarm, STATISTIC_COLUMN + 1 :], 2)
            chart.add_alarms(rows[is_alarm], blamed.astype(int), shares)
            episodes.add(rows[is_alarm], statistic[is_alarm], blamed.astype(int), shares, id_of)
    return episodes


def _blame_of(episode: Episode, count: int, names: list[str]) -> dict[str, float]:
    shares = episode.most_to_blame(count)
    least = min(_LEAST_NAMED_SHARE, max(shares.values()))
    return {names[place]: round(share, 3) for place, share in shares.items() if share >= least}


def _episode_entry(episode: Episode, n_named: int, names: list[str]) -> dict[str, Any]:
    return {
        "first_row": episode.first_row,
        "last_row": episode.last_row,
        "first_id": episode.first_id or None,
        "last_id": episode.last_id or None,
        "rows": episode.n_rows,
        "alarms": episode.n_alarms,
        # JSON has no infinity, which is the statistic of a row on which the kernel overflows.
        "peak": min(episode.peak, sys.float_info.max),
        "columns": _blame_of(episode, n_named, names),
    }


def _episode_lines(entries: list[dict[str, Any]], id_name: str) -> list[str]:
    id_headers = [f"from {listed([id_name])}", "to"] if id_name else []
    table = [[*id_headers, "first row", "rows", "alarms", "peak", "most to blame"]]
    for entry in entries:
        ids = [listed([entry[key] or ""]) for key in ("first_id", "last_id")] if id_name else []
        counts = [f"{entry[key]:,}" for key in ("first_row", "rows", "alarms")]
        blame = (f"{listed([name])} {share:.0%}" for name, share in entry["columns"].items())
        table.append([*ids, *counts, f"{entry['peak']:.3g}", ", ".join(blame)])
    return aligned(table, right=("first row", "rows", "alarms", "peak"))


def _alarms_in_words(
    args: Namespace,
    detector: NoveltyDetector,
    chart: ControlChart,
    episodes: Episodes,
    id_name: str,
) -> str:
    n_alarms = int(chart.n_alarms.sum())
    grouped = f", in {counted(episodes.count, 'episode')}" if n_alarms else ""
    lines = [f"{counted(n_alarms, 'alarm')} in {counted(chart.n_rows, 'row')}{grouped}."]
    printed = episodes.largest(_MOST_PRINTED_EPISODES)
    if printed:
        n_named = args.top or _USUAL_NAMED_COLUMNS
        entries = [_episode_entry(each, n_named, chart.names) for each in printed]
        lines += ["", *_episode_lines(entries, id_name), ""]
    if episodes.count > len(printed):
        n_others = n_alarms - sum(each.n_alarms for each in printed)
        others = counted(episodes.count - len(printed), "smaller episode")
        lines.append(f"The table leaves out {others}, with {counted(n_others, 'alarm')}.")
    return "\n".join([*lines, limit_line(detector), outputs_line(args)])


def _fitted_for_score(invocation: Invocation) -> KernelPCA | NoveltyDetector:
    args = invocation.args
    fitted = loaded(invocation)
    if args.calibrate:
        return calibrated(invocation, fitted, args.calibrate)
    for flag, value in (
        ("--false-alarm-rate", args.false_alarm_rate),
        ("--statistic", args.statistic),
    ):
        if value:
            raise InputError(f"{flag} needs normal rows for the limit: --calibrate FILE.")
    if not isinstance(fitted, NoveltyDetector):
        if args.top:
            raise InputError(f"--top explains alarms. {_NO_LIMIT}")
        note(_NO_LIMIT)
    return fitted


def run_score(invocation: Invocation) -> dict[str, Any] | str:
    assert invocation.writer
    args = invocation.args
    fitted = _fitted_for_score(invocation)
    estimator = inner(fitted)
    n_named = min(args.top or 1, estimator.n_features_in_)
    if isinstance(fitted, NoveltyDetector):
        row_map = alarm_map(fitted, min(max(n_named, _LEAST_BLAMED), estimator.n_features_in_))
        limit = fitted.threshold_
        title = _TITLE_OF_STATISTIC[fitted.statistic]
    else:
        row_map = model_of(estimator).statistics_map(FLOAT64)
        limit = None
        title = _TITLE_OF_STATISTIC["reconstruction"]

    dataset = invocation.read(args.data, estimator, is_monitored=True)
    spool = invocation.writer.compute(row_map, dataset, invocation.runner, Summary.of_nothing())
    id_names = list(dataset.roles.ids) or spool.numbering
    id_name = " ".join(id_names)
    chart = ControlChart(dataset.rows.n_rows, dataset.names, limit)
    episodes = _follow(spool, id_names, chart)
    invocation.writer.write(_output_columns(limit, n_named, dataset), invocation.runner)
    if args.plot:
        printed = episodes.largest(_MOST_PRINTED_EPISODES)
        # A lone alarm is most often a false one, so it claims no line of the blame panel.
        named = [place for each in printed if each.n_alarms > 1 for place in each.most_to_blame(1)]
        save_picture(chart.figure(title, id_name, named), locate(args.plot))

    result = written(invocation, dataset) | {"alarm_threshold": limit, "alarms": None}
    if not isinstance(fitted, NoveltyDetector):
        return result
    if not args.json:
        return _alarms_in_words(args, fitted, chart, episodes, id_name)
    n_named = args.top or _USUAL_NAMED_COLUMNS
    return result | {
        "alarms": int(chart.n_alarms.sum()),
        "statistic": fitted.statistic,
        "n_episodes": episodes.count,
        "episodes": [_episode_entry(each, n_named, dataset.names) for each in episodes.largest()],
    }
