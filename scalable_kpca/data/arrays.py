"""Array types and helpers that every layer uses."""

import sys
from collections import Counter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

Array: TypeAlias = NDArray[Any]
# A matrix is a 2-D numpy array, a scipy CSR matrix or, on a device, a tensor.
Matrix: TypeAlias = Any
DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
# This is a divisor in place of zero.
TINY = 1e-300
# Outer products are summed over so many rows in working precision, and then in float64.
SUMMED_ROWS = 2048

# A few eigenpairs come faster than all if the order is above this, and so many times their number.
_SUBSET_ORDER = 500
_SUBSET_ORDER_PER_PAIR = 5


def precision_of(array: Any) -> DType:
    """float32 or float64, for an array of any back end."""
    return FLOAT32 if array.dtype.itemsize == FLOAT32.itemsize else FLOAT64


def epsilon(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def is_tensor(X: object) -> bool:
    """Whether `X` is torch's, without importing torch."""
    tensor_class = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor_class is not None and isinstance(X, tensor_class)


def on_host(X: Matrix) -> Matrix:
    return X.numpy(force=True) if is_tensor(X) else X


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else on_host(X)


def stack(blocks: list[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if sparse.issparse(blocks[0]):
        return sparse.vstack(blocks, format="csr")
    if is_tensor(blocks[0]):
        return sys.modules["torch"].cat(blocks)
    return np.concatenate(blocks)


def among(indices: Array, start: int, stop: int) -> Array:
    """Those of some ascending row numbers that lie in a range."""
    first, end = indices.searchsorted([start, stop])
    return indices[first:end]


def each_row(X: Matrix) -> list[Any]:
    if sparse.issparse(X):
        return [X[n : n + 1] for n in range(X.shape[0])]
    return list(X)


def row_key(row: Any) -> tuple[Any, ...]:
    """A hashable value that is the same for rows that are equal, and of one type."""
    if sparse.issparse(row):
        return row.dtype, row.data.tobytes(), row.indices.tobytes()
    return row.dtype, row.tobytes()


def distinct_rows(X: Matrix, n_rows: float = 0) -> tuple[Matrix, float]:
    """The distinct rows of a sample, and how many there may be among all `n_rows`.

    Each row that the sample holds only once stands for others that it lacks (Good and Turing).
    """
    places: dict[Any, list[int]] = {}
    for place, row in enumerate(each_row(X)):
        places.setdefault(row_key(row), []).append(place)

    first_places = [copies[0] for copies in places.values()]
    n_single = Counter(map(len, places.values()))[1]
    n_unseen = n_single * max(n_rows / X.shape[0] - 1, 0)
    return X[first_places], len(places) + n_unseen


def squared_norms(X: Matrix) -> Array:
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return (X * X).sum(1) if is_tensor(X) else np.einsum("ij,ij->i", X, X)


def unit_rows(X: Any) -> Any:
    """Each row over its length. A row of zeros stays as it is, and dense rows are overwritten."""
    norms = squared_norms(X) ** 0.5
    norms[norms == 0] = 1
    factors = 1 / norms[:, None]
    if sparse.issparse(X):
        return X.multiply(factors).tocsr()
    X *= factors
    return X


def descending_eigh(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """The `count` largest eigenpairs of a small symmetric matrix, largest first."""
    size = len(matrix)
    if count and size > max(_SUBSET_ORDER, _SUBSET_ORDER_PER_PAIR * count):
        values, vectors = linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    else:
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])
