"""A fence round each column's normal range. A value outside it is always an alarm.

The statistics alone miss some gross faults. A kernel cannot tell far from very far, nor see small
units. The Mahalanobis distance leaves out constant columns, and one column with heavy tails raises
its limit for all the others.
"""

import numpy as np

from ...data.arrays import FLOAT32, Array, epsilon
from ...data.moments import Moments

# Ratios are capped here, so that their squares and sums stay finite.
FARTHEST = 1e100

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


def constant_columns(columns: Moments) -> Array:
    return np.sqrt(columns.variance) <= _CONSTANT_ROUNDINGS * np.spacing(abs(columns.mean))


def _least_ranges(normal: Array, distances: Array, columns: Moments, seen: Array) -> Array:
    """The least distance from its mean that each column is taken to have shown."""
    deviation = np.sqrt(columns.variance)
    is_constant = constant_columns(columns)
    # A constant that has been through float32 has not moved.
    rounding = np.where(is_constant, epsilon(FLOAT32) * abs(columns.mean), 0)
    rounding = np.maximum(rounding, 1 / FARTHEST)

    # Where these rows hardly ever differ they show no range, but no training row exceeded this.
    is_rare = (normal != np.median(normal, axis=0)).sum(axis=0) < _LEAST_VALUES
    least = np.where(is_rare, np.sqrt(columns.scatter), deviation)

    # If one column that was constant in training moves here, it is normal for any such to move.
    is_seen_constant = seen & is_constant
    if (distances > rounding)[:, is_seen_constant].any():
        least[is_seen_constant] = distances[:, seen].max()
    return np.maximum(least, rounding)


def fences_around(normal: Array, columns: Moments, seen: Array, rate: float) -> Array:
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
