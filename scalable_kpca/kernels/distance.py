"""The kernel -d²/2 of a distance d, whose components are principal coordinates (Gower, 1966)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import pinvh
from scipy.spatial.distance import cdist

from ..data.arrays import Array, Matrix, dense
from ..data.rows import Rows
from ..errors import InputError, check_choice
from ..parallel import costs
from .base import Kernel
from .external import Precomputed

_OF_VALUES = (
    "braycurtis",
    "canberra",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "euclidean",
    "jensenshannon",
    "mahalanobis",
    "minkowski",
    "seuclidean",
    "sqeuclidean",
)
_OF_PRESENCES = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_OF_MATCHES = (*_OF_PRESENCES, "hamming")
_METRIC_OF_OPTION = {"p": "minkowski", "V": "seuclidean", "VI": "mahalanobis"}

# An eigenvalue of the correlation matrix below this share of the largest counts as zero.
_SINGULAR_SHARE = 1e-12
# A given distance may be off by this share of the largest, as rounding in a file would leave it.
_ROUNDING_SHARE = 1e-3


class Distance(Kernel):
    """k(x, y) = -d(x, y)² / 2, which gives principal coordinates (PCoA, or classical scaling).

    Parameters
    ----------
    metric : str or callable, default="euclidean"
        A metric of `scipy.spatial.distance`, such as "braycurtis" or "jaccard", or a function of
        two rows. With "precomputed", each row of X holds its distances to the training rows.
    columns : list of names or positions, or slice, optional
    p, w, V, VI : optional
        The metric's options, as in scipy. The variances `V` of "seuclidean" and the inverse
        covariance `VI` of "mahalanobis" are by default those of all the training rows.
    """

    adapted = ("V", "VI")
    # With these metrics scipy's cdist puts a row at some distance from itself.
    not_zero_for_equal_rows: tuple[str, ...] = ("russellrao",)
    undefined_below_zero: tuple[str, ...] = ("braycurtis", "jensenshannon")

    def __init__(
        self,
        metric: str | Callable[..., float] = "euclidean",
        *,
        columns: Any = None,
        p: float | None = None,
        w: Any = None,
        V: Any = None,
        VI: Any = None,
    ) -> None:
        super().__init__(columns)
        self.metric = metric
        self.p = p
        self.w = w
        self.V = V
        self.VI = VI

    @property
    def has_coordinates(self) -> bool:  # type: ignore[override]
        return self.metric != "precomputed"

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return self.metric in _OF_MATCHES

    @property
    def takes_amounts(self) -> bool:  # type: ignore[override]
        return self.metric in ("braycurtis", "jensenshannon", *_OF_PRESENCES)

    @property
    def pairing(self) -> str | None:  # type: ignore[override]
        is_known = self.metric in ("braycurtis", "jaccard") and self.w is None
        return str(self.metric) if is_known else None

    @property
    def distance_name(self) -> str | None:
        return None if callable(self.metric) else self.metric

    def check_parameters(self) -> None:
        if not callable(self.metric):
            check_choice("metric", self.metric, (*sorted(_OF_VALUES + _OF_MATCHES), "precomputed"))
        for name, metric in _METRIC_OF_OPTION.items():
            if getattr(self, name) is not None and self.metric != metric:
                raise InputError(f"{name} applies only to the metric {metric!r}. Leave it unset.")
        if not self.has_coordinates and (self.columns is not None or self.w is not None):
            raise InputError("Precomputed distances take neither columns nor w. Leave them unset.")

    def adapt(self, variances: Array, covariance: Callable[[], Array]) -> None:
        # scipy would take these anew from each tile's rows.
        if self.metric == "seuclidean" and self.V is None:
            self.V = np.where(variances > 0, variances, 1)
        if self.metric == "mahalanobis" and self.VI is None:
            deviations = np.sqrt(np.where(variances > 0, variances, 1))
            units = np.outer(deviations, deviations)
            self.VI = pinvh(covariance() / units, rtol=_SINGULAR_SHARE) / units

    def check_amounts(self, X: Matrix) -> None:
        if self.metric in self.undefined_below_zero and X.size and X.min() < 0:
            raise InputError(
                f"The {self.metric} distance compares amounts, such as counts, but X holds "
                f"{X.min():.3g}. Pass the amounts themselves. For log ratios or other values that "
                "can be negative, use the euclidean distance."
            )

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        X = dense(self.view_of(X)).astype(float)
        Y = dense(self.view_of(Y)).astype(float)
        self.check_amounts(X)
        self.check_amounts(Y)

        given = {name: getattr(self, name) for name in (*_METRIC_OF_OPTION, "w")}
        options = {name: value for name, value in given.items() if value is not None}
        if self.metric in _OF_PRESENCES:
            X = X != 0
            Y = Y != 0
        try:
            distances = cdist(X, Y, self.metric, **options)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self!r} does not suit X: {error}. Check its options.") from error

        # scipy leaves 0/0, or the root of a rounding error, between some rows that are alike.
        left, right = np.nonzero(~np.isfinite(distances))
        if not np.allclose(_proportions(X[left]), _proportions(Y[right])):
            raise InputError(
                f"The {self.metric} distance is undefined for some rows of X, such as those that "
                "are empty or constant. Leave them out, or choose another metric."
            )
        distances[left, right] = 0
        if self.metric in self.not_zero_for_equal_rows:
            distances[cdist(X, Y, "hamming") == 0] = 0
        return -0.5 * distances**2

    def value_ns(self, n_features: float) -> float:
        if callable(self.metric):
            return costs.PYTHON_VALUE_NS
        by_pairing = {"braycurtis": costs.DIFFERENCE_NS, "jaccard": costs.MULTIPLY_ADD_NS}
        column_ns = by_pairing.get(str(self.pairing), costs.SCIPY_TERM_NS)
        return costs.NUMPY_VALUE_NS + column_ns * self.view_width(n_features)


def _proportions(X: Array) -> Array:
    sums = abs(X).sum(axis=1, keepdims=True)
    return X / np.where(sums > 0, sums, 1)


class CdistDistance(Distance):
    """The distance that models before format version 4 were fitted with, and still score with."""

    not_zero_for_equal_rows = ()
    undefined_below_zero = ()

    @property
    def requested_class(self) -> type[Kernel]:
        return Distance


class PrecomputedDistance(Precomputed):
    """The kernel that `Distance("precomputed")` is fitted as."""

    @property
    def distance_name(self) -> str:
        return "precomputed"

    def of_entries(self, entries: Any) -> Any:
        # This uses only operators that ONNX values have too.
        return entries * entries * -0.5

    def training_rows(self, rows: Rows) -> Rows:
        if rows.is_sparse:
            raise InputError(
                "A sparse matrix leaves most distances out. Pass all of them, as a dense array."
            )
        return super().training_rows(rows)

    def diagonal(self, X: Matrix) -> Array:
        values = super().diagonal(X)
        allowance = _ROUNDING_SHARE * X[:, :-1].max(initial=0)
        squared_self_distances = -2 * values
        if X.min() < -allowance or (squared_self_distances > allowance**2).any():
            raise InputError(
                "Distances are never negative, and are 0 from a row to itself. If X holds "
                "similarities, convert them to distances, or in Python use kernel='precomputed'."
            )
        return values
