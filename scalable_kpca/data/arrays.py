"""Array types and helpers that every layer uses."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a 2-D numpy array, a scipy CSR matrix or, on a device, a tensor
DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
TINY = 1e-300  # a divisor in place of zero
_SUBSET_ORDER, _SUBSET_SHARE = 500, 5  # beyond both, a few eigenpairs come faster than all


def epsilon(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def is_tensor(X: object) -> bool:
    """Whether `X` is torch's, without importing torch."""
    return isinstance(X, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_host(X: Matrix) -> Matrix:
    return X.numpy(force=True) if is_tensor(X) else X


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else on_host(X)


def stack(blocks: list[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if sparse.issparse(blocks[0]):
        return sparse.vstack(blocks, format="csr")
    return sys.modules["torch"].cat(blocks) if is_tensor(blocks[0]) else np.concatenate(blocks)


def among(indices: Array, start: int, stop: int) -> Array:
    """Those of some ascending row numbers that lie in a range."""
    return indices[slice(*indices.searchsorted([start, stop]))]


def each_row(X: Matrix) -> list[Any]:
    return [X[n : n + 1] for n in range(X.shape[0])] if sparse.issparse(X) else list(X)


def row_key(row: Any) -> tuple[Any, ...]:
    """The same for rows that are equal, and of one type."""
    if sparse.issparse(row):
        return row.dtype, row.data.tobytes(), row.indices.tobytes()
    return row.dtype, row.tobytes()


def distinct_rows(X: Matrix, n_rows: float = 0) -> tuple[Matrix, float]:
    """Those of a sample, and how many there may be among all `n_rows`.

    Each row that the sample holds only once stands for others that it lacks (Good and Turing).
    """
    places: dict[Any, list[int]] = {}
    for place, row in enumerate(each_row(X)):
        places.setdefault(row_key(row), []).append(place)
    n_single = sum(len(each) == 1 for each in places.values())
    n_unseen = n_single * max(n_rows / X.shape[0] - 1, 0)
    return X[[each[0] for each in places.values()]], len(places) + n_unseen


def squared_norms(X: Matrix) -> Array:
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return (X * X).sum(1) if is_tensor(X) else np.einsum("ij,ij->i", X, X)


def descending_eigh(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """The `count` largest eigenpairs of a small symmetric matrix, largest first."""
    if count and (size := len(matrix)) > max(_SUBSET_ORDER, _SUBSET_SHARE * count):
        values, vectors = linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    else:
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])
