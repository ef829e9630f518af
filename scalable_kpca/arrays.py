"""Array types and helpers that every layer uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a 2-D numpy array or a scipy CSR matrix
DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


def spans(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into slices of `step`, the last one shorter."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def epsilon(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def stack(blocks: list[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if sparse.issparse(blocks[0]):
        return sparse.vstack(blocks, format="csr")
    return np.concatenate(blocks)


def squared_norms(X: Matrix) -> Array:
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


def nbytes(X: Matrix) -> int:
    if sparse.issparse(X):
        return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    return X.nbytes


def descending_eigh(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """The `count` largest eigenpairs of a small symmetric matrix, largest first."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])
