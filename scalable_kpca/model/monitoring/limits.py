"""A monitor's control limits: one on a statistic, and a fence round each column's normal range."""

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
_NEAREST_FENCE = 6  # standard deviations, which a Gaussian column passes once in 5e8 rows
_FENCE_MARGIN = 1.5  # beyond the farthest normal value
_FENCE_SHARE = 0.25  # of the false alarms, at most
_LEAST_VALUES = 3
_TAIL = 0.1  # the part of the normal rows that shows how the statistic's tail falls
_LARGEST = 1e100  # so that squares and sums stay finite
_MOST_NORMAL_ROWS = 500


class Limit(NamedTuple):
    statistic: str
    false_alarm_rate: float
    eigenvalues: Array  # of the model that it was set for
    threshold: float
    fences: Array | None  # each column's distance from its mean; None in files before version 3
    normal_rows: Array


@dataclass(frozen=True)
class Monitor:
    """A row's alarm statistic. Outside a fence it is at least threshold · (distance / fence)².

    A kernel alone misses gross faults: it cannot tell far from very far, nor see small units.
    """

    statistics: RowMap
    column: int  # of the statistic that is watched
    means: Array
    seen: Array  # the columns that the kernel sees
    threshold: float = 0
    fences: Array | None = None

    @classmethod
    def of(cls, model: Model, statistic: str, limit: Limit | None = None) -> "Monitor":
        means = model.columns.mean
        column = STATISTICS.index(statistic)
        seen = model.projection.kernel.base.seen_columns(len(means))
        limits = (limit.threshold, limit.fences) if limit else (0, None)
        return cls(model.statistics_map(FLOAT64), column, means, seen, *limits)

    def both_statistics(self, X: Matrix, backend: Backend) -> Array:
        """Infinite for a row on which the kernel overflows."""
        try:
            return self.statistics.function(X, backend)
        except KernelOverflowError:
            if (half := X.shape[0] // 2) == 0:
                return np.full((1, 2), np.inf)
            return np.vstack([self.both_statistics(part, backend) for part in (X[:half], X[half:])])

    def beyond_fences(self, X: Matrix) -> Array:
        """Each value's distance over its fence where that is above 1, and otherwise 0."""
        if self.fences is None:
            return np.zeros(X.shape)
        ratios = np.minimum(abs(dense(X) - self.means) / self.fences, _LARGEST)
        return ratios * ((ratios > 1) & self.seen)

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        """Three columns: the reconstruction error, T², and the alarm statistic."""
        both = self.both_statistics(X, backend)
        pieces = spans(len(both), max(1, costs.CACHED_VALUES // X.shape[1]))
        farthest = np.concatenate([self.beyond_fences(X[piece]).max(axis=1) for piece in pieces])
        watched = np.maximum(both[:, self.column], self.threshold * farthest**2)
        return np.column_stack([both, watched])

    def row_map(self) -> RowMap:
        return replace(self.statistics, function=self, width=3)


def _fences(normal: Array, columns: Moments, seen: Array, rate: float) -> Array:
    """Beyond each column's farthest normal value, by the factor that new rows need.

    That factor comes from leaving out each of the normal rows in turn.
    """
    deviation = np.sqrt(columns.variance)
    distances = abs(normal - columns.mean)
    # A constant that has been through float32 has not moved.
    is_flat = deviation <= 4 * np.spacing(abs(columns.mean))
    rounding = np.maximum(is_flat * epsilon(FLOAT32) * abs(columns.mean), 1 / _LARGEST)
    # Where these rows hardly ever differ they show no range, but no training row exceeded this.
    is_rare = (normal != np.median(normal, axis=0)).sum(axis=0) < _LEAST_VALUES
    least = np.where(is_rare, np.sqrt(columns.scatter), deviation)
    is_constant = seen & is_flat
    if (distances > rounding)[:, is_constant].any():  # then it is normal for such a one to move
        least[is_constant] = distances[:, seen].max()
    least = np.maximum(least, rounding)
    second, first = np.maximum(np.sort(np.vstack([least, distances]), axis=0)[-2:], least)
    left_out = (distances / np.where(distances == first, second, first))[:, seen].max(axis=1)
    factor = np.quantile(left_out, 1 - _FENCE_SHARE * rate, method="weibull")
    # One column's outliers are no reason to widen the fence of another that has none.
    runner_up = np.sort((first / second)[seen])[-2:][0]
    factors = np.where(first <= _FENCE_MARGIN * second, min(factor, runner_up), factor).clip(1)
    return np.maximum(_NEAREST_FENCE * deviation, _FENCE_MARGIN * factors * first)


def _threshold(values: Array, rate: float) -> float:
    """What a fresh row exceeds with chance `rate`, given the values of normal rows in their order.

    It exceeds the i-th smallest of n with chance 1 - i / (n + 1), by Weibull's rule. Where there
    are too few for that, or they come in runs, the tail is taken to fall exponentially.
    """
    size = len(values)
    quantile = float(np.quantile(values, 1 - rate, method="weibull"))
    n_tail = min(size - 1, max(4, int(_TAIL * size)))
    order = np.argsort(-values, kind="stable")
    n_runs = int((np.diff(np.sort(order[:n_tail]), prepend=-2) > 1).sum())
    n_independent = n_runs if n_tail >= 10 and 2 * n_runs <= n_tail else n_tail
    if not n_tail or (size + 1) * rate * n_independent >= n_tail:
        return quantile
    start = values[order[n_tail]]
    fall = (n_tail + 1) / (size + 1) / rate
    mean_excess = (values[order[:n_tail]] - start).mean()
    return max(quantile, start + mean_excess * n_independent * (fall ** (1 / n_independent) - 1))


def _spaced(indices: Array, most: int) -> Array:
    return indices[:: -(-len(indices) // max(1, most))]


def set_limit(
    model: Model, trials: list[tuple[Model, Rows]], runner: Runner, statistic: str, rate: float
) -> Limit:
    """For `model`, from normal rows, each set with a fit of the same kind that has not seen it."""
    monitor = Monitor.of(model, statistic)
    size = sum(rows.n_rows for _, rows in trials)
    if (size + 1) * rate < 1:
        warn(
            f"{size} calibration rows cannot show a false-alarm rate of {rate:g}, so the limit is "
            f"extrapolated. To measure it, calibrate on at least {1 / rate:.0f} rows.",
            AccuracyWarning,
        )
    streams = (fit.statistics_map(FLOAT64).stream(rows, runner) for fit, rows in trials)
    values = np.concatenate([block[:, monitor.column].copy() for each in streams for block in each])
    first, rows = trials[0]
    most_values = min(costs.NORMAL_ROW_VALUES, runner.budget.limit // 100)
    sampled = _spaced(np.arange(rows.n_rows), most_values // rows.n_columns)
    normal = dense(rows.take(sampled, runner)).astype(float)
    # Rows like one that sits on the limit are no alarms, however their batch is rounded.
    threshold = _threshold(values, rate) * (1 + epsilon(model.projection.kernel.dtype) ** 0.5)
    rounding = 10 * model.rounding_floor / model.n_samples if monitor.column == 0 else 0
    threshold = max(threshold + rounding, 1 / _LARGEST)
    fences = _fences(normal, first.columns, monitor.seen, rate)
    is_calm = values[sampled] <= threshold
    calm = _spaced(normal[is_calm] if is_calm.any() else normal, _MOST_NORMAL_ROWS).copy()
    return Limit(statistic, rate, model.eigenvalues, threshold, fences, calm)
