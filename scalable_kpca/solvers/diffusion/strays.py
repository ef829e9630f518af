"""Landmarks on stray rows. The walk seldom leaves one, so it would take a leading component.

Once such a landmark is dropped, its rows step to the nearest landmarks of the other rows.
"""

import numpy as np

from ...data.arrays import Array
from ...operators.walk.features import WalkFeatures
from .spectrum import Spectrum

# Among n sampled rows, fewer than so many times √n are strays: 5 of 100, and 50 of 10,000.
_STRAYS_PER_ROOT = 0.5
# Scattered rows are strays up to this share of all the rows, if that is more.
_SCATTERED_SHARE = 0.01
# Their landmarks are so many times farther from the next one than is usual.
_SCATTERED_SPACING = 5
# A landmark adds no more than so many usual ones to the total. Otherwise, beside many copies of one
# row, all the other rows would be few.
_HEAVIEST = 10
# Strays have taken a component if they hold this share of its variance.
_TAKEN_SHARE = 0.5
# With fewer landmarks than these for each component, any data has components on a few rows.
_LANDMARKS_PER_GUARDED = 16
_LEAST_GUARDED = 2


def _holders(vector: Array, shares: Array) -> Array:
    """The landmarks with the largest scores, as far as is needed to take the component."""
    order = np.argsort(-(vector**2) / shares)
    return order[: np.searchsorted(np.cumsum(vector[order] ** 2), _TAKEN_SHARE) + 1]


def kept_landmarks(
    features: WalkFeatures, spectrum: Spectrum, n_sampled: int, most_guarded: int
) -> Array:
    """A mask of the landmarks, without those whose strays are among the leading components."""
    shares = spectrum.shares
    total = np.minimum(shares, _HEAVIEST * np.median(shares)).sum()
    few = total * _STRAYS_PER_ROOT / np.sqrt(n_sampled)
    is_kept = spectrum.group_shares[spectrum.groups] >= few
    spacings = features.spacings()
    is_scattered = spacings > _SCATTERED_SPACING * np.median(spacings)

    n_guarded = np.clip(len(shares) // _LANDMARKS_PER_GUARDED, _LEAST_GUARDED, most_guarded)
    n_free = 0
    # The first vectors only tell the groups apart.
    for vector in spectrum.vectors.T[spectrum.groups.max() :]:
        holders = _holders(vector, shares)
        are_scattered = is_scattered[holders].all()
        if shares[holders].sum() < (max(few, total * _SCATTERED_SHARE) if are_scattered else few):
            is_kept[holders] = False
        else:
            n_free += 1
        if n_free == n_guarded:
            break

    # A row needs its neighbours and one more, so those with the most rows stay if they must.
    order = np.lexsort((-shares, ~is_kept))
    is_kept[order[: features.kernel.base.n_neighbors + 1]] = True
    return is_kept
