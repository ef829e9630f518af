"""Numbers, such as -999, that instruments and surveys write where a value is missing."""

import numpy as np

from .arrays import Array

# The rows of `ranges_of` have these signs, which make all four minima.
_RANGE_SIGNS = [[1], [-1], [1], [-1]]
# One row can stand out only in a block with at least so many rows and columns.
_LEAST_SIDE = 5
# A marker as low as this is suspect even if the other values are widely spread, so long as they
# reach no further than this share of the way down to it.
_LOW_MARKER = -99
_SHARE_OF_LOW_MARKER = 1 / 4


def _customary_markers() -> Array:
    """Every known marker, as it is written and as float32 rounds it."""
    repeated_digits = [float(digit * length) for digit in "6789" for length in range(3, 11)]
    nines = [10.0**n - gap for n in range(2, 8) for gap in (1, 2, 3)]
    nines += [10.0**n - gap for n in range(2, 6) for gap in (0.75, 0.1, 0.01)]
    integer_limits = [2.0**bits - gap for bits in (15, 16, 31, 32, 63) for gap in (0, 1)]
    fills = [1e20, 1e30, 1e35, 1e36, 1e37, 1e38, 9.99e8, 9.99e20, 9.99e33, 9.999e20, 3.4028235e38]
    netcdf_fills = [9.96921e36, 9.969209968386869e36]
    of_either_sign = np.array(repeated_digits + nines + integer_limits + fills + netcdf_fills)

    round_numbers = [digit * 10.0**n for digit in range(1, 10) for n in range(2, 7)]
    repeated_low_digits = [float(digit * length) for digit in "12345" for length in range(3, 7)]
    others = [9, 9.9, 9.99, 77, 88, 127, 128, 999.999]
    only_negative = np.array(round_numbers + repeated_low_digits + others)

    written = np.concatenate([of_either_sign, -of_either_sign, -only_negative])
    return np.union1d(written, written.astype(np.float32))


_CUSTOMARY = _customary_markers()


def _bright_row(block: Array) -> int | None:
    """The row, if there is one, that lies far above all others in most columns.

    Its values are measurements, even if some look like markers.
    """
    if min(block.shape) < _LEAST_SIDE:
        return None
    number = int(np.bincount(block.argmax(axis=0)).argmax())
    row = block[number]
    others = np.delete(block, number, axis=0)
    low = others.min(axis=0).astype(float)
    high = others.max(axis=0).astype(float)

    is_plain = ~np.isin(row, _CUSTOMARY)
    is_far = (row - high > high - low) & is_plain
    if is_far.mean() <= 0.5:
        return None
    is_of_one_size = abs(row).max() < 2 * row[is_plain].max()
    return number if is_of_one_size and row.min() >= low.min() else None


def ranges_of(block: Array) -> Array:
    """Each column's lowest value and its highest, negated; then the same without any marker.

    All four are minima, so blocks merge by `np.minimum`.
    """
    ends = np.stack([block.min(axis=0), block.max(axis=0)]).astype(float)
    plain_ends = ends.copy()
    is_marked = np.isin(ends, _CUSTOMARY).any(axis=0)
    if is_marked.any():
        values = block[:, is_marked].astype(float)
        is_plain = ~np.isin(values, _CUSTOMARY)
        bright_row = _bright_row(block)
        if bright_row is not None:
            is_plain[bright_row] = True
        plain_ends[0, is_marked] = values.min(axis=0, where=is_plain, initial=np.inf)
        plain_ends[1, is_marked] = values.max(axis=0, where=is_plain, initial=-np.inf)
    return np.concatenate([ends, plain_ends]) * _RANGE_SIGNS


def find_markers(ranges: Array) -> dict[float, list[int]]:
    """The customary numbers that lie far from all other values, with their columns."""
    lowest, highest, plain_lowest, plain_highest = ranges * _RANGE_SIGNS
    spread = plain_highest - plain_lowest
    # Ends such as -100 and 100 are the levels of an experiment.
    is_symmetric = (lowest == -highest) & (lowest % 10 == 0)
    is_deep = (lowest <= _LOW_MARKER) & (plain_lowest > _SHARE_OF_LOW_MARKER * lowest)
    is_below = (plain_lowest - lowest > spread) | is_deep
    is_above = highest - plain_highest > spread

    n_columns = len(spread)
    found: dict[float, list[int]] = {}
    for ends, is_far in ((lowest, is_below), (highest, is_above)):
        for column in np.flatnonzero(is_far & np.isfinite(spread) & ~is_symmetric):
            # Among thousands of columns of counts, the largest of some is 99 by chance.
            if not 0 < ends[column] < n_columns:
                found.setdefault(float(ends[column]), []).append(int(column))
    return found
