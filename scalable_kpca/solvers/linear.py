"""The linear kernel as ordinary PCA, with each component accurate on its own scale."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..data.arrays import FLOAT32, FLOAT64, TINY, Array, descending_eigh, epsilon, squared_norms
from ..data.moments import Moments
from ..operators.covariance import feature_moments
from ..operators.features import Coordinates, Features
from ..operators.projection import Projection
from ..parallel import costs
from .base import Plan, Solution, StepwiseSolver, fits
from .driver import Steps
from .problem import Problem

_MOST_COLUMNS = 4096
_EPS = epsilon(FLOAT64)
_NULL = 32 * _EPS  # of the largest correlation eigenvalue: what rounding leaves of a zero
_ROUNDING = 4 * _EPS  # of a correlation
_GRADED = 1e-5  # below this ratio of eigenvalues, eigh would leave the last too few digits
_COLLINEAR = 1e-6  # the ratio of correlation eigenvalues that calls for a second pass
_REFINEMENTS = 3  # enough for columns whose scales are 1e48 apart


def _correlation_pairs(scatter: Array) -> tuple[Array, Array, Array]:
    """The columns' lengths, and the eigenpairs of their correlations, which have no units."""
    lengths = np.sqrt(np.maximum(scatter.diagonal(), 0))
    divisors = np.where(lengths > 0, lengths, 1)
    return divisors, *descending_eigh(scatter / divisors / divisors[:, None])


def _root(scatter: Array) -> tuple[Array, float]:
    """R with R Rᵀ = scatter and no null column, and the relative error of its singular values."""
    lengths, values, vectors = _correlation_pairs(scatter)
    real = values > _NULL * max(values[0], 1)
    error = _ROUNDING * values[0] / values[real].min(initial=np.inf)
    return lengths[:, None] * vectors[:, real] * np.sqrt(values[real]), float(error)


def _singular_pairs(root: Array) -> tuple[Array, Array]:
    """Squared singular values and left vectors, whatever the scales of the rows."""
    if not root.size:
        return np.zeros(1), np.zeros((len(root), 1))
    values, vectors = descending_eigh(root @ root.T, root.shape[1])
    if values[-1] > _GRADED * values[0]:
        return values, vectors
    # Jacobi's method, with pivoting on both sides, keeps the small values' relative accuracy.
    sizes, vectors, _, work, _, _ = lapack.dgejsv(root, joba=2, jobu=0, jobv=3, jobr=0, jobp=0)
    # A rounding error in an axis still lets a huge column into a small component's scores. Making
    # the scores orthogonal, largest first, takes out sixteen digits of that each time.
    for _ in range(_REFINEMENTS):
        triangle = np.linalg.qr(root.T @ vectors).R
        vectors = solve_triangular(
            triangle / triangle.diagonal()[:, None], vectors.T, "T", check_finite=False
        ).T
    return (sizes * (work[0] / work[1])) ** 2, vectors


def principal_axes(
    features: Features, moments: Moments, root: tuple[Array, float] | None = None
) -> Solution:
    factor, error = root or _root(moments.scatter)
    values, vectors = _singular_pairs(factor)
    mean = moments.mean
    axes = vectors * np.sqrt(values)
    error += min(_EPS * values[0] / max(values[-1], TINY), _EPS / _GRADED)
    return Solution(
        values,
        Projection(features, axes, mean @ axes, mean, float(mean @ mean)),
        estimated_error=error,
        score_error=error,
        trace=float(np.trace(moments.scatter)),
        rounding_errors=np.full(len(values), error),
    )


class LinearPCA(StepwiseSolver):
    """The d x d covariance, in float64. A Gram matrix would lose columns in small units."""

    name = "pca"
    advice = "Set standardize=True, or drop columns that nearly repeat others."
    is_exact = True

    @classmethod
    def serves(cls, problem: Problem, most_columns: int = _MOST_COLUMNS) -> bool:
        is_narrow = problem.n_features <= min(most_columns, _MOST_COLUMNS)
        return problem.kernel.base.is_linear and is_narrow and fits(cls(), problem)

    def plan(self, problem: Problem) -> Plan:
        width = problem.n_features
        time = costs.scatter_ns(problem.n_samples, width) + 2 * costs.eigh_ns(width, width)
        return Plan(self.name, costs.scatter_bytes(width), 1, time)

    def steps(self, problem: Problem) -> Steps[Solution]:
        features = Coordinates(problem.kernel.in_float64(), problem.n_features)
        matrix = problem.matrix
        (moments,) = matrix.reduce(feature_moments(matrix, features, features.scales()))
        lengths, values, vectors = _correlation_pairs(moments.scatter)
        n_possible = min(int(np.count_nonzero(moments.scatter.diagonal())), problem.n_samples - 1)
        if not n_possible or values[n_possible - 1] > _COLLINEAR * values[0]:
            return replace(principal_axes(features, moments), solver=self.name)
        # Columns that nearly repeat each other cancel in a covariance. In a second pass they are
        # subtracted first, row by row.
        lengths, vectors = yield lengths, vectors
        turn = vectors / lengths[:, None]
        scatter = matrix.reduce(feature_moments(matrix, features, turn))[0].scatter
        shift = features.kernel.scaling.shift
        offsets = (
            moments.mean + (0 if shift is None else shift / features.kernel.scaling.units)
        ) ** 2
        stored = epsilon(FLOAT32) if problem.rows.dtype == FLOAT32 else _NULL
        noise = np.sqrt((stored * lengths) ** 2 + _EPS**2 * moments.n_rows * offsets)
        real = scatter.diagonal() > squared_norms(turn.T * noise)
        factor, error = _root(scatter[np.ix_(real, real)]) if real.any() else (np.empty((0, 0)), 0)
        error += _ROUNDING / np.sqrt(scatter.diagonal()[real].min(initial=1))
        root = lengths[:, None] * vectors[:, real] @ factor
        return replace(principal_axes(features, moments, (root, error)), solver=self.name)
