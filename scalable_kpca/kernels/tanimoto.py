"""The kernel of chemical fingerprints."""

from typing import Any

import numpy as np
from sklearn.metrics.pairwise import check_pairwise_arrays

from ..data.arrays import Array, Matrix, dense, squared_norms
from ..parallel import costs
from .base import Kernel


def tanimoto_in_place(products: Any, left_norms: Any, right_norms: Any) -> None:
    """Turn the products x·y into values of the kernel, given the squared norms."""
    union = left_norms[:, None] + right_norms
    union -= products
    if left_norms.min() == 0 and right_norms.min() == 0:
        # Two zero rows are alike.
        is_empty = union == 0
        products[is_empty] = 1
        union[is_empty] = 1
    products /= union


class Tanimoto(Kernel):
    """k(x, y) = x·y / (x·x + y·y - x·y), and 1 for two zero rows. On bits, the Jaccard index."""

    positive_definite = True
    pairing = "tanimoto"

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        X, Y = check_pairwise_arrays(self.view_of(X), self.view_of(Y), dtype=np.float64)
        values = dense(X @ Y.T)
        tanimoto_in_place(values, squared_norms(X), squared_norms(Y))
        return values

    def diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    def value_ns(self, n_features: float) -> float:
        return 2 * costs.PROFILE_NS + costs.MULTIPLY_ADD_NS * self.view_width(n_features)
