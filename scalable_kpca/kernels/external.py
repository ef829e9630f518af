"""Kernels whose values come from elsewhere: scikit-learn, a callable, or a given matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from ..arrays import Array, DType, Matrix, dense
from .base import Kernel
from .loops import Loops


class Pairwise(Kernel):
    """Any metric that `sklearn.metrics.pairwise_kernels` takes."""

    def __init__(self, metric: str | Callable[..., Any], options: dict[str, Any]) -> None:
        self.metric = metric
        self.options = options

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        return pairwise_kernels(X, Y, metric=self.metric, **self.options)

    def diagonal(self, X: Matrix) -> Array:
        if self._is_python_loop():
            return np.array([self.metric(x, x, **self.options) for x in X], dtype=float)  # type: ignore[operator]
        return super().diagonal(X)

    def _is_python_loop(self) -> bool:
        # Gaussian-process kernels, which have `diag`, take whole matrices.
        return callable(self.metric) and not hasattr(self.metric, "diag")

    def _cost(self, n_features: float) -> float:
        return 5000 if self._is_python_loop() else 20 + 2 * n_features


class Precomputed(Kernel):
    """Rows already hold kernel values. A training row carries its own number as a last column."""

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        return self._left(X, X.dtype)[:, self._right(Y, Y.dtype)]

    def diagonal(self, X: Matrix) -> Array:
        return X[np.arange(len(X)), self._right(X, X.dtype)]

    def _cost(self, n_features: float) -> float:
        return 3

    def _left(self, X: Matrix, dtype: DType) -> Array:
        return dense(X)

    def _right(self, Y: Matrix, dtype: DType) -> Array:
        return Y[:, -1].astype(np.intp)

    def _tile(self, left: Array, right: Array, out: Array, loops: Loops) -> None:
        out[...] = left[:, right]
