"""Kernels whose values come from elsewhere: a callable, or a given matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from ..data.arrays import Array, Matrix, dense
from ..data.rows import Rows
from ..errors import InputError
from ..parallel import costs
from .base import Kernel


class Pairwise(Kernel):
    """A function of two rows, or a kernel of scikit-learn's Gaussian processes."""

    def __init__(self, metric: Callable[..., Any], options: dict[str, Any]) -> None:
        self.metric = metric
        self.options = options

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        return pairwise_kernels(X, Y, metric=self.metric, **self.options)

    def diagonal(self, X: Matrix) -> Array:
        if self._takes_matrices():
            return super().diagonal(X)
        return np.array([self.metric(x, x, **self.options) for x in X], dtype=float)

    def _takes_matrices(self) -> bool:
        return hasattr(self.metric, "diag")

    def value_ns(self, n_features: float) -> float:
        return super().value_ns(n_features) if self._takes_matrices() else costs.PYTHON_VALUE_NS


class Precomputed(Kernel):
    """Rows already hold kernel values. A training row carries its own number as a last column."""

    has_coordinates = False
    pairing = "lookup"

    def __init__(self) -> None:
        pass

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        return dense(X)[:, Y[:, -1].astype(np.intp)]

    def diagonal(self, X: Matrix) -> Array:
        return X[np.arange(len(X)), X[:, -1].astype(np.intp)]

    def value_ns(self, n_features: float) -> float:
        return costs.LOOKUP_NS

    def training_rows(self, rows: Rows) -> Rows:
        if rows.n_rows != rows.n_columns:
            raise InputError(
                "A precomputed kernel must be a square matrix, got "
                f"{rows.n_rows} x {rows.n_columns}."
            )
        return rows.numbered()

    def as_points(self, X: Matrix) -> Array:
        return X[:, -1:].copy()
