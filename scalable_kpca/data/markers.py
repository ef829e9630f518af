"""Numbers, such as -999, that instruments and surveys write where a value is missing."""

import numpy as np

from .arrays import Array

_REPEATS = [float(digit * length) for digit in "6789" for length in range(3, 11)]
_NINES = [10.0**n - gap for n in range(2, 8) for gap in (1, 2, 3)]
_NINES += [10.0**n - gap for n in range(2, 6) for gap in (0.75, 0.1, 0.01)]
_INTEGER_LIMITS = [2.0**bits - gap for bits in (15, 16, 31, 32, 63) for gap in (0, 1)]
_FILLS = [1e20, 1e30, 1e35, 1e36, 1e37, 1e38, 9.99e8, 9.99e20, 9.99e33, 9.999e20, 3.4028235e38]
_NETCDF_FILLS = [9.96921e36, 9.969209968386869e36]
_ROUND = [digit * 10.0**n for digit in range(1, 10) for n in range(2, 7)]
_SIZES = np.array([*_REPEATS, *_NINES, *_INTEGER_LIMITS, *_FILLS, *_NETCDF_FILLS])
_NEGATIVE = [*_ROUND, 9, 9.9, 9.99, 77, 88, 127, 128, 999.999]
_NEGATIVE += [float(digit * length) for digit in "12345" for length in range(3, 7)]
_WRITTEN = np.concatenate([_SIZES, -_SIZES, np.negative(_NEGATIVE)])
_LEAST_SIDE = 5  # rows and columns, among which one row can stand out
_CUSTOMARY = np.union1d(_WRITTEN, _WRITTEN.astype(np.float32))


def _bright_rows(block: Array) -> list[int]:
    """The row, if there is one, that lies far above all others in most columns."""
    if min(block.shape) < _LEAST_SIDE:
        return []
    row = int(np.bincount(block.argmax(axis=0)).argmax())
    others = np.delete(block, row, axis=0)
    low = others.min(axis=0).astype(float)
    high = others.max(axis=0).astype(float)
    is_own = ~np.isin(block[row], _CUSTOMARY)
    is_far = (block[row] - high > high - low) & is_own
    is_alike = is_far.any() and abs(block[row]).max() < 2 * block[row, is_own].max()
    return [row] if is_alike and is_far.mean() > 0.5 and block[row].min() >= low.min() else []


def ranges_of(block: Array) -> Array:
    """Each column's lowest value and its highest, negated; then the same without any marker.

    All four are minima, so blocks merge by `np.minimum`.
    """
    ends = np.stack([block.min(axis=0), block.max(axis=0)]).astype(float)
    others = ends.copy()
    if (marked := np.isin(ends, _CUSTOMARY).any(axis=0)).any():
        values = block[:, marked].astype(float)
        is_plain = ~np.isin(values, _CUSTOMARY)
        is_plain[_bright_rows(block)] = True
        others[0, marked] = values.min(axis=0, where=is_plain, initial=np.inf)
        others[1, marked] = values.max(axis=0, where=is_plain, initial=-np.inf)
    return np.concatenate([ends, others]) * [[1], [-1], [1], [-1]]


def find_markers(ranges: Array) -> dict[float, list[int]]:
    """The customary numbers that lie far from all other values, with their columns."""
    lowest, highest, low, high = ranges * [[1], [-1], [1], [-1]]
    spread = high - low
    is_symmetric = (lowest == -highest) & (lowest % 10 == 0)  # as the levels of an experiment are
    is_below = (low - lowest > spread) | ((lowest <= -99) & (low > lowest / 4))
    is_above = highest - high > spread
    found: dict[float, list[int]] = {}
    for ends, is_far in ((lowest, is_below), (highest, is_above)):
        for column in np.flatnonzero(is_far & np.isfinite(spread) & ~is_symmetric):
            # Among thousands of columns of counts, the largest of some is 99 by chance.
            if not 0 < ends[column] < len(ends):
                found.setdefault(float(ends[column]), []).append(int(column))
    return found
