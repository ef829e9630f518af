"""The leading eigenpairs of a Gram matrix that is held whole."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import eigh

from ..data.arrays import Array, DType
from ..parallel.spans import spans
from .centring import centre_in_place

# A triangle is mirrored in strips of so many rows, which stay in the cache.
_STRIP_ROWS = 128
# From this share of the eigenpairs on, divide and conquer finds them all sooner than a few.
_ALL_AT_ONCE_SHARE = 1 / 2
# Its work space is counted in 32 bits, which overflow from this order on.
_MOST_DIVIDED_ROWS = 32_000


def _mirror(K: Array) -> None:
    """Copy the upper triangle into the lower one."""
    for strip in spans(len(K), _STRIP_ROWS):
        corner = K[strip, strip]
        corner[...] = np.triu(corner) + np.triu(corner, 1).T
        K[strip.stop :, strip] = K[strip, strip.stop :].T


def eigenpairs_of_blocks(
    blocks: Iterable[tuple[slice, slice, Array]],
    size: int,
    dtype: DType,
    count: int,
    weights: Array | None,
) -> tuple[Array, Array, Array]:
    """`centred_eigenpairs`, for a process that is sent the blocks of the upper triangle."""
    K = np.empty((size, size), dtype)
    for rows, columns, block in blocks:
        K[rows, columns] = block
    return centred_eigenpairs(K, count, weights)


def centred_eigenpairs(K: Array, count: int, weights: Array | None) -> tuple[Array, Array, Array]:
    """`count` eigenpairs of H K H, and the row means of K. It overwrites the given triangle."""
    size = len(K)
    _mirror(K)
    row_means = centre_in_place(K, weights)
    diagonal = K.diagonal().copy()

    # K.T is in Fortran order, which lets LAPACK work in place.
    options = {"overwrite_a": True, "check_finite": False}
    if count >= _ALL_AT_ONCE_SHARE * size and size <= _MOST_DIVIDED_ROWS:
        values, vectors = eigh(K.T, driver="evd", **options)
    else:
        values, vectors = eigh(K.T, subset_by_index=(size - count, size - 1), **options)
    if len(values) < count:
        # Bisection loses pairs in a tight cluster, and the full solver does not. LAPACK has left
        # the other triangle as it was.
        np.fill_diagonal(K, diagonal)
        values, vectors = eigh(K.T, lower=False, **options)
    return values[-count:], vectors[:, -count:], row_means
