"""Setting a monitor's limits on normal rows, for a given rate of false alarms."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.arrays import Array, dense, epsilon
from ...data.moments import column_moments
from ...data.rows import Rows
from ...errors import AccuracyWarning, warn
from ...parallel import costs
from ...parallel.runner import Runner
from ..fitted import Model
from .fences import FARTHEST, fences_around
from .holdout import partition
from .limits import Limit, Monitor, seen_columns
from .mahalanobis import Covariance, covariance_of

# This share of the normal rows shows how the statistic's tail falls.
_TAIL_SHARE = 0.1
_LEAST_TAIL_ROWS = 4
# A shorter tail than this cannot show whether its rows come in runs.
_LEAST_TAIL_FOR_RUNS = 10
# A limit on the reconstruction error is raised by so many times a row's rounding floor.
_ABOVE_ROUNDING = 10

_MOST_NORMAL_ROWS = 500


class Trial(NamedTuple):
    """Normal rows, with a model and any covariance that were learned without them."""

    model: Model
    covariance: Covariance | None
    rows: Rows


def training_covariance(model: Model, rows: Rows, runner: Runner) -> Covariance:
    """The covariance of the rows that the model was fitted on."""
    return covariance_of(rows, model.columns, seen_columns(model), runner)


def trials_with_covariance(
    model: Model, known: Covariance | None, normal: Rows, runner: Runner
) -> tuple[Covariance, list[Trial]]:
    """A covariance for a model that is already fitted, and trials of both on the normal rows.

    It is that of the training rows, if it is `known` or the model holds them. Otherwise it is that
    of the normal rows, and each part of those is tried under the covariance of the other parts.
    """
    # Only a covariance of this model's training rows has exactly their mean.
    if known is not None and np.array_equal(known.mean, model.columns.mean):
        return known, [Trial(model, known, normal)]

    stored = model.stored_rows(runner) if model.rows is None else Rows.in_memory(model.rows, runner)
    if stored is None and normal.n_rows == 1:
        # A single row shows no correlation, so the columns' variances alone are used.
        stored = normal
    if stored is not None:
        covariance = training_covariance(model, stored, runner)
        return covariance, [Trial(model, covariance, normal)]

    def learned_from(rows: Rows) -> Covariance:
        columns = model.columns._replace(mean=column_moments(rows, runner).mean)
        return covariance_of(rows, columns, seen_columns(model), runner)

    whole = learned_from(normal)
    parts = partition(normal, runner)
    return whole, [Trial(model, learned_from(normal.without(p)), normal.only(p)) for p in parts]


def _n_independent(tail: Array) -> int:
    """How many of the rows with these numbers count. If most come in runs, a run counts once."""
    gaps = np.diff(np.sort(tail))
    n_runs = 1 + int((gaps > 1).sum())
    if len(tail) >= _LEAST_TAIL_FOR_RUNS and 2 * n_runs <= len(tail):
        return n_runs
    return len(tail)


def _threshold(values: Array, rate: float) -> float:
    """What a fresh row exceeds with chance `rate`, given the values of normal rows in their order.

    It exceeds the i-th smallest of n with chance 1 - i / (n + 1), by Weibull's rule. Where there
    are too few for that, or they come in runs, the tail is taken to fall exponentially.
    """
    size = len(values)
    quantile = float(np.quantile(values, 1 - rate, method="weibull"))
    n_tail = min(size - 1, max(_LEAST_TAIL_ROWS, int(_TAIL_SHARE * size)))
    order = np.argsort(-values, kind="stable")
    tail = order[:n_tail]
    n_independent = _n_independent(tail)
    if not n_tail or (size + 1) * rate * n_independent >= n_tail:
        return quantile

    start = values[order[n_tail]]
    fall = (n_tail + 1) / (size + 1) / rate
    mean_excess = (values[tail] - start).mean()
    return max(quantile, start + mean_excess * n_independent * (fall ** (1 / n_independent) - 1))


def _spaced(items: Array, most: int) -> Array:
    """No more than `most` of these items, evenly spaced."""
    spacing = math.ceil(len(items) / max(1, most))
    return items[::spacing]


def _trial_values(trials: list[Trial], statistic: str, runner: Runner) -> Array:
    """The parts of the statistic for every trial's rows, with a column for each part."""
    blocks: list[Array] = []
    for model, covariance, rows in trials:
        blocks += Monitor.of(model, statistic, covariance).parts_map().stream(rows, runner)
    return np.concatenate(blocks)


def _above_rounding(limits: Array, model: Model, statistic: str) -> Array:
    """Rows like one that sits on a limit must be no alarms, however their batch is rounded."""
    limits = limits * (1 + epsilon(model.projection.kernel.dtype) ** 0.5)
    if statistic != "t2":
        # The first part is then the reconstruction error.
        limits[0] += _ABOVE_ROUNDING * model.rounding_floor / model.n_samples
    return np.maximum(limits, 1 / FARTHEST)


def _part_limits(values: Array, model: Model, statistic: str, rate: float) -> Array:
    """A limit for each column of `values`, such that a fresh row passes any with chance `rate`.

    Each part first gets an equal share of the rate. The parts often pass their limits in the same
    rows, so those limits are then moved by a common factor until the rate is right.
    """
    n_parts = values.shape[1]
    if n_parts == 1:
        return _above_rounding(np.array([_threshold(values[:, 0], rate)]), model, statistic)

    # These are not extrapolated, which could take one above all that a bounded kernel can reach.
    limits = np.quantile(values, 1 - rate / n_parts, axis=0, method="weibull")
    limits = _above_rounding(limits, model, statistic)
    factor = _threshold((values / limits).max(axis=1), rate)
    return _above_rounding(factor * limits, model, statistic)


def set_limit(
    model: Model, trials: list[Trial], runner: Runner, statistic: str, rate: float
) -> Limit:
    """The limits for `model`, from trials of it or of fits of the same kind."""
    size = sum(trial.rows.n_rows for trial in trials)
    if (size + 1) * rate < 1:
        warn(
            f"{size} calibration rows cannot show a false-alarm rate of {rate:g}, so the limit is "
            f"extrapolated. To measure it, calibrate on at least {1 / rate:.0f} rows.",
            AccuracyWarning,
        )
    values = _trial_values(trials, statistic, runner)
    limits = _part_limits(values, model, statistic, rate)

    # The fences need rows that are all new to one fit.
    first_fit = trials[0].model
    parts = (part for trial in trials if trial.model is first_fit for part in trial.rows.parts)
    new_rows = replace(trials[0].rows, parts=tuple(parts))
    most_values = min(costs.NORMAL_ROW_VALUES, runner.budget.limit // 100)
    sampled = _spaced(np.arange(new_rows.n_rows), most_values // new_rows.n_columns)
    normal = dense(new_rows.take(sampled, runner)).astype(float)
    fences = fences_around(normal, first_fit.columns, seen_columns(model), rate)

    is_within_limit = (values[sampled] <= limits).all(axis=1)
    if is_within_limit.any():
        normal = normal[is_within_limit]
    kept_rows = _spaced(normal, _MOST_NORMAL_ROWS).copy()
    if statistic == "combined":
        return Limit(statistic, rate, model.eigenvalues, 1.0, fences, kept_rows, limits)
    return Limit(statistic, rate, model.eigenvalues, float(limits[0]), fences, kept_rows)
