"""Kernels of the form profile(gamma * pairing(x, y)), and the pairings that back ends know."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise

from ..data.arrays import Array, Matrix, dense, squared_norms
from ..errors import InputError, check_choice
from ..parallel import costs
from ..parallel.spans import spans
from .base import Kernel
from .formula import Formula, trace

# ‖x‖² + ‖y‖² - 2x·y has lost digits where it is below this share of ‖x‖² + ‖y‖².
_CANCELLED_SHARE = 1e-2
# A profile has a cusp if so small a step from zero changes it by more than this share.
_CUSP_STEP = 1e-14
_CUSP_CHANGE = 1e-10
# `costs.PROFILE_NS` pays for so many steps of a formula, as exp(-t) has.
_STEPS_OF_SIMPLE_PROFILE = 2
# A term of the chi-squared distance has a division, and takes as long as so many differences.
_DIFFERENCES_PER_CHI2_TERM = 8


def _squared_distances(X: Matrix, Y: Matrix) -> Array:
    sizes = squared_norms(X)[:, None] + squared_norms(Y)
    distances = sizes - 2 * dense(X @ Y.T)
    # Where that cancels, the difference is formed after all.
    left, right = np.nonzero(~(distances > _CANCELLED_SHARE * sizes))
    width = X.nnz / X.shape[0] + 1 if sparse.issparse(X) else X.shape[1]
    for piece in spans(len(left), int(costs.BATCH_VALUES / width) + 1):
        i = left[piece]
        j = right[piece]
        distances[i, j] = squared_norms(X[i] - Y[j])
    return distances


def _dot_products(X: Matrix, Y: Matrix) -> Array:
    return dense(X @ Y.T)


def _cosine_diagonal(X: Matrix) -> Array:
    return np.where(squared_norms(X) > 0, 1.0, 0.0)


def _zeros(X: Matrix) -> Array:
    return np.zeros(X.shape[0])


def check_histograms(X: Matrix) -> None:
    if sparse.issparse(X) or X.min() < 0:
        raise InputError(
            "The chi-squared kernels need dense rows with no negative values, such as counts. "
            "Leave standardize off, or choose another kernel."
        )


def _chi_squared(X: Matrix, Y: Matrix) -> Array:
    check_histograms(X)
    check_histograms(Y)
    return -pairwise.additive_chi2_kernel(X, Y)


class Pairing(NamedTuple):
    matrix: Callable[[Matrix, Matrix], Array]
    diagonal: Callable[[Matrix], Array]
    # Scaling both rows by c scales the pairing by c ** degree.
    degree: int
    column_ns: float
    is_distance: bool


PAIRINGS = {
    "dot": Pairing(
        _dot_products, squared_norms, degree=2, column_ns=costs.MULTIPLY_ADD_NS, is_distance=False
    ),
    "cosine": Pairing(
        pairwise.cosine_similarity,
        _cosine_diagonal,
        degree=2,
        column_ns=costs.MULTIPLY_ADD_NS,
        is_distance=False,
    ),
    "sqeuclidean": Pairing(
        _squared_distances, _zeros, degree=2, column_ns=costs.MULTIPLY_ADD_NS, is_distance=True
    ),
    "cityblock": Pairing(
        pairwise.manhattan_distances,
        _zeros,
        degree=1,
        column_ns=costs.DIFFERENCE_NS,
        is_distance=True,
    ),
    "chi2": Pairing(
        _chi_squared,
        _zeros,
        degree=1,
        column_ns=_DIFFERENCES_PER_CHI2_TERM * costs.DIFFERENCE_NS,
        is_distance=True,
    ),
}


class ProfileKernel(Kernel):
    """k(x, y) = profile(gamma * pairing(x, y)).

    gamma is a number, or a rule that `KernelPCA` turns into one. Without the attribute it is 1.
    """

    metric = "dot"

    @property
    def pairing(self) -> str:  # type: ignore[override]
        check_choice("metric", self.metric, tuple(PAIRINGS))
        return self.metric

    @abstractmethod
    def profile(self, t: Any) -> Any:
        """The kernel's value for each entry of `t`, written with operators and numpy's ufuncs."""
        raise NotImplementedError(f"{type(self).__name__} must define profile(t).")

    def coefficient(self, n_features: int) -> float:
        """The value of gamma."""
        gamma = getattr(self, "gamma", 1)
        return 1 / n_features if gamma is None else float(gamma)

    def formula(self) -> Formula | None:
        return trace(self.profile, PAIRINGS[self.metric].is_distance)

    def has_cusp(self) -> bool:
        """Whether an error of eps in a squared distance would become one of √eps in k."""
        at_zero, beside = self.profile(np.array([0, _CUSP_STEP]))
        if self.metric != "sqeuclidean":
            return False
        return bool(abs(beside - at_zero) > _CUSP_CHANGE * abs(at_zero))

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        X, Y = pairwise.check_pairwise_arrays(self.view_of(X), self.view_of(Y), dtype=np.float64)
        if sparse.issparse(X) != sparse.issparse(Y):
            X = dense(X)
            Y = dense(Y)
        self.check_parameters()
        return self._of_pairing(PAIRINGS[self.metric].matrix(X, Y), X)

    def diagonal(self, X: Matrix) -> Array:
        X = self.view_of(X)
        return self._of_pairing(PAIRINGS[self.metric].diagonal(X), X)

    def _of_pairing(self, values: Array, X: Matrix) -> Array:
        # Whoever uses the values checks their sums, and names the cause.
        with np.errstate(over="ignore", invalid="ignore"):
            return self.profile(self.coefficient(X.shape[1]) * values)

    def value_ns(self, n_features: float) -> float:
        n_features = self.view_width(n_features)
        column_ns = costs.DIFFERENCE_NS if self.has_cusp() else PAIRINGS[self.metric].column_ns
        formula = self.formula()
        if formula is None:
            return costs.NUMPY_VALUE_NS + column_ns * n_features
        further_steps = max(0, len(formula.steps) - _STEPS_OF_SIMPLE_PROFILE)
        return costs.PROFILE_NS + costs.PROFILE_STEP_NS * further_steps + column_ns * n_features
