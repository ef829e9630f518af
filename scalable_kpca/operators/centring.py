"""Centring a Gram matrix that is held whole."""

import numpy as np

from ..data.arrays import Array
from ..parallel.spans import spans

# So many rows are centred at a time, so that no second matrix is ever held.
_STRIP_ROWS = 64


def centre_in_place(K: Array, weights: Array | None = None) -> Array:
    """Overwrite the symmetric K with H K H, and return the row means that K had.

    Where rows have `weights`, whose mean must be 1, H centres on their weighted mean, and rows and
    columns are multiplied by their roots.
    """
    if weights is None:
        row_means = K.mean(axis=1, dtype=np.float64)
    else:
        row_means = np.einsum("ij,j->i", K, weights) / len(K)

    # An entry loses the means of its row and its column, and each gives back half the grand mean.
    offsets = row_means - np.average(row_means, weights=weights) / 2
    for strip in spans(len(K), _STRIP_ROWS):
        K[strip] -= offsets[strip, None] + offsets
        if weights is not None:
            K[strip] *= np.sqrt(np.outer(weights[strip], weights))
    return row_means
