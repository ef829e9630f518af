"""The sample that a walk's landmarks come from. Copies of a row and a weight give the same one."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...data.arrays import Array, Matrix, dense
from ...operators.matrix import KernelMatrix


class DistinctRows(NamedTuple):
    """Rows that all differ, each with its share of the weight."""

    rows: Matrix
    shares: Array

    def thinned(self, least: int) -> "DistinctRows":
        """Evenly spaced rows: at least so many, unless there are fewer."""
        step = max(1, len(self.shares) // least)
        return DistinctRows(self.rows[::step], self.shares[::step])


def _digests(X: Matrix) -> list[bytes]:
    """A hash of each row, which is the same for equal rows however they are stored."""
    if not sparse.issparse(X):
        # Adding 0 turns -0.0 into 0.0.
        return [blake2b((row + 0).tobytes()).digest() for row in dense(X)]
    X = X.copy()
    X.sum_duplicates()
    X.eliminate_zeros()
    entries = zip(
        np.split(X.indices, X.indptr[1:-1]), np.split(X.data, X.indptr[1:-1]), strict=True
    )
    return [blake2b(columns.tobytes() + values.tobytes()).digest() for columns, values in entries]


def distinct_sample(matrix: KernelMatrix, count: int) -> DistinctRows:
    if count >= matrix.size:
        rows = matrix.sample.everything()
        weights = matrix.rows.relative_weights(matrix.runner)
    else:
        rows = matrix.sample.first(count)
        weights = np.ones(rows.shape[0])

    firsts: dict[bytes, int] = {}
    digests = _digests(matrix.kernel.base.view_of(rows))
    originals = [firsts.setdefault(digest, place) for place, digest in enumerate(digests)]
    places = list(firsts.values())
    if len(places) < len(digests):
        rows = rows[places]
    return DistinctRows(rows, np.bincount(originals, weights)[places] / weights.sum())
