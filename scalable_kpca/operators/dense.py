"""The leading eigenpairs of a Gram matrix that is held whole."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import eigh, eigh_tridiagonal, get_lapack_funcs

from ..data.arrays import Array, DType
from ..parallel.spans import spans
from .centring import centre_in_place

# A triangle is mirrored in strips of so many rows, which stay in the cache.
_STRIP_ROWS = 128
# LAPACK applies reflections fastest with so much work space for each vector, and a little more.
_WORK_PER_VECTOR = 64
_FIXED_WORK = 65 * 64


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
    divides: bool,
) -> tuple[Array, Array, Array]:
    """`centred_eigenpairs`, for a process that is sent the blocks of the upper triangle."""
    K = np.empty((size, size), dtype)
    for rows, columns, block in blocks:
        K[rows, columns] = block
    return centred_eigenpairs(K, count, weights, divides)


def centred_eigenpairs(
    K: Array, count: int, weights: Array | None, divides: bool
) -> tuple[Array, Array, Array]:
    """`count` eigenpairs of H K H, and the row means of K. It overwrites the given triangle."""
    _mirror(K)
    row_means = centre_in_place(K, weights)
    solve = _by_dividing if divides else _by_bisection
    # K.T is in Fortran order, which lets LAPACK work in place.
    values, vectors = solve(K.T, count)
    return values[-count:], vectors[:, -count:], row_means


def _by_bisection(K: Array, count: int) -> tuple[Array, Array]:
    """It needs no second matrix, but is slow for many vectors."""
    size = len(K)
    diagonal = K.diagonal().copy()
    options = {"overwrite_a": True, "check_finite": False}
    values, vectors = eigh(K, subset_by_index=(size - count, size - 1), **options)
    if len(values) == count:
        return values, vectors
    # Bisection loses pairs in a tight cluster, and the full solver does not. LAPACK has left the
    # other triangle as it was.
    np.fill_diagonal(K, diagonal)
    return eigh(K, lower=False, **options)


def _by_dividing(K: Array, count: int) -> tuple[Array, Array]:
    """Divide and conquer on the tridiagonal form. Only the wanted vectors are transformed back."""
    reduce, work_size, reflect = get_lapack_funcs(("sytrd", "sytrd_lwork", "ormqr"), [K])
    n_work, _ = work_size(len(K), lower=True)
    reflections, diagonal, side, scales, _ = reduce(K, True, int(n_work), overwrite_a=True)
    values, vectors = eigh_tridiagonal(diagonal, side, lapack_driver="stevd", check_finite=False)
    wanted = vectors[:, -count:].copy(order="F")
    del vectors
    # No reflection touches the first row.
    n_work = _WORK_PER_VECTOR * count + _FIXED_WORK
    wanted[1:], *_ = reflect("L", "N", reflections[1:, :-1], scales, wanted[1:], n_work)
    return values, wanted
