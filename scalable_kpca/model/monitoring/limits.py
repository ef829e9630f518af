"""A monitor's control limits: one on a statistic, and a fence round each column's normal range."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...data.arrays import FLOAT32, FLOAT64, Array, Matrix, dense, epsilon
from ...data.moments import Moments
from ...data.rows import Rows
from ...errors import AccuracyWarning, KernelOverflowError, warn
from ...operators.mapping import RowMap
from ...parallel import costs
from ...parallel.runner import Runner
from ...parallel.spans import spans
from ..fitted import Model

STATISTICS = ("reconstruction", "t2")
RECONSTRUCTION = STATISTICS.index("reconstruction")

# A fence is at least so many standard deviations out. A Gaussian column passes it once in 5e8 rows.
_NEAREST_FENCE = 6
# It is also at least so many times as far out as the farthest normal value.
_FENCE_MARGIN = 1.5
# The fences may give no more than this share of the false alarms.
_FENCE_SHARE = 0.25
# A column shows its range only if so many of its values differ from its median.
_LEAST_VALUES = 3
# A column is constant if its deviation is within so many roundings of its mean.
_CONSTANT_ROUNDINGS = 4

# This share of the normal rows shows how the statistic's tail falls.
_TAIL_SHARE = 0.1
_LEAST_TAIL_ROWS = 4
# A shorter tail than this cannot show whether its rows come in runs.
_LEAST_TAIL_FOR_RUNS = 10
# A limit on the reconstruction error is raised by so many times a row's rounding floor.
_ABOVE_ROUNDING = 10

# Ratios are capped here, so that their squares and sums stay finite.
_LARGEST = 1e100
_MOST_NORMAL_ROWS = 500


class Limit(NamedTuple):
    """The control limits that calibration has set.

    Attributes
    ----------
    eigenvalues : ndarray
        Those of the model that the limits were set for.
    fences : ndarray or None
        How far each column may lie from its mean. It is None in files before version 3.
    """

    statistic: str
    false_alarm_rate: float
    eigenvalues: Array
    threshold: float
    fences: Array | None
    normal_rows: Array


@dataclass(frozen=True)
class Monitor:
    """A row's alarm statistic. Outside a fence it is at least threshold · (distance / fence)².

    A kernel alone misses gross faults: it cannot tell far from very far, nor see small units.

    Attributes
    ----------
    column : int
        The place in `STATISTICS` of the one that is watched.
    seen : ndarray of bool
        Whether the kernel sees each column of the data.
    """

    statistics: RowMap
    column: int
    means: Array
    seen: Array
    threshold: float = 0
    fences: Array | None = None

    @classmethod
    def of(cls, model: Model, statistic: str, limit: Limit | None = None) -> "Monitor":
        means = model.columns.mean
        column = STATISTICS.index(statistic)
        seen = model.projection.kernel.base.seen_columns(len(means))
        monitor = cls(model.statistics_map(FLOAT64), column, means, seen)
        if limit is None:
            return monitor
        return replace(monitor, threshold=limit.threshold, fences=limit.fences)

    def both_statistics(self, X: Matrix, backend: Backend) -> Array:
        """The reconstruction error and T². They are infinite where the kernel overflows."""
        try:
            return self.statistics.function(X, backend)
        except KernelOverflowError:
            if X.shape[0] <= 1:
                return np.full((1, 2), np.inf)
            half = X.shape[0] // 2
            return np.vstack([self.both_statistics(part, backend) for part in (X[:half], X[half:])])

    def beyond_fences(self, X: Matrix) -> Array:
        """Each value's distance over its fence where that is above 1, and otherwise 0."""
        if self.fences is None:
            return np.zeros(X.shape)
        ratios = np.minimum(abs(dense(X) - self.means) / self.fences, _LARGEST)
        return np.where((ratios > 1) & self.seen, ratios, 0)

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        """Three columns: the reconstruction error, T², and the alarm statistic."""
        both = self.both_statistics(X, backend)
        pieces = spans(len(both), max(1, costs.CACHED_VALUES // X.shape[1]))
        farthest = np.concatenate([self.beyond_fences(X[piece]).max(axis=1) for piece in pieces])
        watched = np.maximum(both[:, self.column], self.threshold * farthest**2)
        return np.column_stack([both, watched])

    def row_map(self) -> RowMap:
        return replace(self.statistics, function=self, width=3)


def _least_ranges(normal: Array, distances: Array, columns: Moments, seen: Array) -> Array:
    """The least distance from its mean that each column is taken to have shown."""
    deviation = np.sqrt(columns.variance)
    is_constant = deviation <= _CONSTANT_ROUNDINGS * np.spacing(abs(columns.mean))
    # A constant that has been through float32 has not moved.
    rounding = np.where(is_constant, epsilon(FLOAT32) * abs(columns.mean), 0)
    rounding = np.maximum(rounding, 1 / _LARGEST)

    # Where these rows hardly ever differ they show no range, but no training row exceeded this.
    is_rare = (normal != np.median(normal, axis=0)).sum(axis=0) < _LEAST_VALUES
    least = np.where(is_rare, np.sqrt(columns.scatter), deviation)

    # If one column that was constant in training moves here, it is normal for any such to move.
    is_seen_constant = seen & is_constant
    if (distances > rounding)[:, is_seen_constant].any():
        least[is_seen_constant] = distances[:, seen].max()
    return np.maximum(least, rounding)


def _fences(normal: Array, columns: Moments, seen: Array, rate: float) -> Array:
    """Fences beyond each column's farthest normal value, by the factor that new rows need.

    That factor comes from leaving out each of the normal rows in turn.
    """
    distances = abs(normal - columns.mean)
    least = _least_ranges(normal, distances, columns, seen)
    ascending = np.sort(np.vstack([least, distances]), axis=0)
    farthest = np.maximum(ascending[-1], least)
    second = np.maximum(ascending[-2], least)

    farthest_of_others = np.where(distances == farthest, second, farthest)
    needed = (distances / farthest_of_others)[:, seen].max(axis=1)
    factor = np.quantile(needed, 1 - _FENCE_SHARE * rate, method="weibull")

    # One column's outliers are no reason to widen the fence of another that has none.
    leaps = np.sort((farthest / second)[seen])
    second_leap = leaps[-2] if len(leaps) > 1 else leaps[0]
    has_no_outlier = farthest <= _FENCE_MARGIN * second
    factors = np.where(has_no_outlier, min(factor, second_leap), factor).clip(1)

    nearest = _NEAREST_FENCE * np.sqrt(columns.variance)
    return np.maximum(nearest, _FENCE_MARGIN * factors * farthest)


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


def _trial_values(trials: list[tuple[Model, Rows]], column: int, runner: Runner) -> Array:
    """One statistic of every trial's rows, under that trial's fit."""
    parts = []
    for fit, rows in trials:
        for block in fit.statistics_map(FLOAT64).stream(rows, runner):
            parts.append(block[:, column].copy())
    return np.concatenate(parts)


def _above_rounding(threshold: float, model: Model, column: int) -> float:
    """Rows like one that sits on the limit must be no alarms, however their batch is rounded."""
    threshold *= 1 + epsilon(model.projection.kernel.dtype) ** 0.5
    if column == RECONSTRUCTION:
        threshold += _ABOVE_ROUNDING * model.rounding_floor / model.n_samples
    return max(threshold, 1 / _LARGEST)


def set_limit(
    model: Model, trials: list[tuple[Model, Rows]], runner: Runner, statistic: str, rate: float
) -> Limit:
    """The limits for `model`. A trial is a fit of the same kind, and normal rows new to it."""
    monitor = Monitor.of(model, statistic)
    size = sum(rows.n_rows for _, rows in trials)
    if (size + 1) * rate < 1:
        warn(
            f"{size} calibration rows cannot show a false-alarm rate of {rate:g}, so the limit is "
            f"extrapolated. To measure it, calibrate on at least {1 / rate:.0f} rows.",
            AccuracyWarning,
        )
    values = _trial_values(trials, monitor.column, runner)
    threshold = _above_rounding(_threshold(values, rate), model, monitor.column)

    first_fit, first_rows = trials[0]
    most_values = min(costs.NORMAL_ROW_VALUES, runner.budget.limit // 100)
    sampled = _spaced(np.arange(first_rows.n_rows), most_values // first_rows.n_columns)
    normal = dense(first_rows.take(sampled, runner)).astype(float)
    fences = _fences(normal, first_fit.columns, monitor.seen, rate)

    is_within_limit = values[sampled] <= threshold
    if is_within_limit.any():
        normal = normal[is_within_limit]
    kept_rows = _spaced(normal, _MOST_NORMAL_ROWS).copy()
    return Limit(statistic, rate, model.eigenvalues, threshold, fences, kept_rows)
