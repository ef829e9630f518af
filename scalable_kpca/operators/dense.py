"""The leading eigenpairs of a Gram matrix that is held whole."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import eigh

from ..data.arrays import Array, DType
from .centring import centre_in_place


def _restore_upper_triangle(K: Array, diagonal: Array) -> None:
    for row in range(len(K)):
        K[row, row] = diagonal[row]
        K[row, row + 1 :] = K[row + 1 :, row]


def centred_eigenpairs(
    blocks: Iterable[tuple[slice, slice, Array]],
    size: int,
    dtype: DType,
    count: int,
    weights: Array | None,
) -> tuple[Array, Array, Array]:
    """Assemble K from its upper blocks; give `count` eigenpairs of HKH and the row means of K."""
    K = np.empty((size, size), dtype)
    for rows, columns, block in blocks:
        K[rows, columns] = block
        K[columns, rows] = block.T
    row_means = centre_in_place(K, weights)
    diagonal = K.diagonal().copy()

    # K.T is in Fortran order, which lets LAPACK work in place.
    options = {"overwrite_a": True, "check_finite": False, "driver": "evr"}
    values, vectors = eigh(K.T, subset_by_index=(size - count, size - 1), **options)
    if len(values) < count:
        # Bisection loses pairs in a tight cluster, and the full solver does not.
        _restore_upper_triangle(K, diagonal)
        values, vectors = eigh(K.T, **options)
    return values[-count:], vectors[:, -count:], row_means
