"""The shift and the scale that a fit gives each column."""

import numpy as np

from ...data.arrays import Array, dense
from ...data.moments import Moments
from ...data.rows import Rows
from ...data.sample import Sample
from ...data.scaling import Scaling
from ...errors import SettingError
from ...parallel import costs
from .settings import Settings

# A column is constant if its deviation is within so many rounding errors of its mean.
_CONSTANT_ULPS = 4
# A sparse column whose mean is so many deviations from 0 has few zeros to lose by a shift.
_FILLED_DEVIATIONS = 4
# A shift that is so many times a column's smallest value would round that value away.
_MOST_SHIFT = 1e6


def choose_scaling(settings: Settings, rows: Rows, columns: Moments, sample: Sample) -> Scaling:
    kernel = settings.kernel
    deviation = np.sqrt(columns.variance)
    shift = None
    scale = None
    if settings.standardize:
        _check_can_standardize(settings, rows)
        varies = deviation > _CONSTANT_ULPS * np.spacing(np.abs(columns.mean))
        scale = np.where(varies, deviation, 1)
        shift = columns.mean
    if kernel.ignores_shifts:
        # Removing the mean changes nothing then, but keeps large offsets from eating the digits.
        is_shifted = np.ones(rows.n_columns, bool)
        if rows.is_sparse:
            is_shifted = abs(columns.mean) > _FILLED_DEVIATIONS * deviation
        wanted = np.where(is_shifted, columns.mean, 0)
        shift = _safe_shift(wanted, sample) if is_shifted.any() else None
    return Scaling(shift, scale, rows.is_sparse and kernel.has_coordinates)


def _check_can_standardize(settings: Settings, rows: Rows) -> None:
    if any(leaf.takes_amounts for leaf in settings.kernel.leaf_kernels()):
        raise SettingError(
            "This distance compares amounts, in which 0 means absent, and standardize=True would "
            "centre them. Leave it out."
        )
    if rows.is_sparse and not settings.kernel.ignores_shifts:
        raise SettingError(
            "standardize=True would make sparse data dense for this kernel. Scale it first with "
            "StandardScaler(with_mean=False), or pass a dense array."
        )


def _safe_shift(mean: Array, sample: Sample) -> Array:
    """The mean, unless a fill value has dragged it so far that it would round other values away."""
    far = np.flatnonzero(mean)
    values = dense(sample.first(sample.capped(costs.PROBE_ROWS))[:, far]).astype(float)
    reach = _MOST_SHIFT * np.min(abs(values), axis=0, where=values != 0, initial=np.inf)
    is_dragged = abs(mean[far]) > reach
    if not is_dragged.any():
        return mean
    shift = mean.copy()
    middle = np.median(values[:, is_dragged], axis=0)
    shift[far[is_dragged]] = np.where(abs(middle) > reach[is_dragged], 0, middle)
    return shift
