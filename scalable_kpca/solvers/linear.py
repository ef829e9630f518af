"""The linear and cosine kernels as ordinary PCA.

With the linear kernel, each component is accurate on its own scale.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..data.arrays import FLOAT32, FLOAT64, TINY, Array, descending_eigh, epsilon, squared_norms
from ..data.moments import Moments
from ..operators.covariance import feature_moments
from ..operators.features import Coordinates, Directions, Features
from ..operators.projection import Projection
from ..parallel.threads import threads_for
from .base import StepwiseSolver
from .driver import Steps
from .planning.exact import plan_pca
from .planning.schedule import Plan
from .problem import Problem
from .solution import Solution

_EPS = epsilon(FLOAT64)
# Rounding leaves this share of the correlations' largest eigenvalue where there should be zero.
_NULL = 32 * _EPS
_CORRELATION_ROUNDING = 4 * _EPS
# Below this ratio of eigenvalues, eigh would leave the last one too few digits.
_GRADED = 1e-5
# Below this ratio of the correlations' eigenvalues, a second pass is needed.
_COLLINEAR = 1e-6
# So many refinements are enough for columns whose scales are 1e48 apart.
_N_REFINEMENTS = 3


class Root(NamedTuple):
    """R with R Rᵀ = scatter and no null column, and the relative error of its singular values."""

    factor: Array
    error: float


def _correlation_pairs(scatter: Array) -> tuple[Array, Array, Array]:
    """The columns' lengths, and the eigenpairs of their correlations, which have no units."""
    lengths = np.sqrt(np.maximum(scatter.diagonal(), 0))
    divisors = np.where(lengths > 0, lengths, 1)
    return divisors, *descending_eigh(scatter / divisors / divisors[:, None])


def _root(lengths: Array, values: Array, vectors: Array) -> Root:
    """The root of the scatter matrix that has these `_correlation_pairs`."""
    is_real = values > _NULL * max(values[0], 1)
    error = _CORRELATION_ROUNDING * values[0] / values[is_real].min(initial=np.inf)
    return Root(lengths[:, None] * vectors[:, is_real] * np.sqrt(values[is_real]), float(error))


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
    for _ in range(_N_REFINEMENTS):
        triangle = np.linalg.qr(root.T @ vectors).R
        triangle /= triangle.diagonal()[:, None].copy()
        vectors = solve_triangular(triangle, vectors.T, "T", check_finite=False).T
    return (sizes * (work[0] / work[1])) ** 2, vectors


def principal_axes(features: Features, moments: Moments, root: Root | None = None) -> Solution:
    """The eigenpairs of the moments' scatter matrix, or of the one that has this root."""
    factor, error = root or _root(*_correlation_pairs(moments.scatter))
    values, vectors = _singular_pairs(factor)
    error += min(_EPS * values[0] / max(values[-1], TINY), _EPS / _GRADED)
    return Solution(
        values,
        _on_axes(features, moments.mean, vectors * np.sqrt(values)),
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

    def plan(self, problem: Problem) -> Plan:
        return plan_pca(problem.workload)

    def steps(self, problem: Problem) -> Steps[Solution]:
        solution = yield from principal_components(problem)
        return replace(solution, solver=self.name)


def principal_components(problem: Problem) -> Steps[Solution]:
    if problem.kernel.base.is_cosine:
        return _of_unit_rows(problem)
    features = Coordinates(problem.kernel.in_float64(), problem.n_features)
    matrix = problem.matrix
    (moments,) = matrix.reduce(feature_moments(matrix, features, features.scales()))
    lengths, values, vectors = _correlation_pairs(moments.scatter)
    n_possible = min(int(np.count_nonzero(moments.scatter.diagonal())), problem.n_samples - 1)
    if n_possible == 0 or values[n_possible - 1] > _COLLINEAR * values[0]:
        return principal_axes(features, moments, _root(lengths, values, vectors))

    # Columns that nearly repeat each other cancel in a covariance. In a second pass they are
    # subtracted first, row by row.
    lengths, vectors = yield lengths, vectors
    combinations = vectors / lengths[:, None]
    (combined,) = matrix.reduce(feature_moments(matrix, features, combinations))
    noise = _column_noise(problem, moments, lengths)
    is_real = combined.scatter.diagonal() > squared_norms(combinations.T * noise)
    scatter = combined.scatter[np.ix_(is_real, is_real)]
    factor, error = _root(*_correlation_pairs(scatter)) if is_real.any() else Root(scatter, 0)
    error += _CORRELATION_ROUNDING / np.sqrt(scatter.diagonal().min(initial=1))
    root = Root(lengths[:, None] * vectors[:, is_real] @ factor, error)
    return principal_axes(features, moments, root)


def _of_unit_rows(problem: Problem) -> Solution:
    """Unit rows have one scale, so their covariance rounds no worse than a Gram matrix does."""
    features = Directions(problem.kernel, problem.n_features)
    matrix = problem.matrix
    (moments,) = matrix.reduce(feature_moments(matrix, features, features.scales()))
    with threads_for(features.rank):
        values, vectors = descending_eigh(moments.scatter)
    values = np.maximum(values, 0)
    projection = _on_axes(features, moments.mean, vectors * np.sqrt(values))
    return Solution(values, projection, trace=float(np.trace(moments.scatter))).with_error(0)


def _on_axes(features: Features, mean: Array, axes: Array) -> Projection:
    return Projection(features, axes, mean @ axes, mean, float(mean @ mean))


def _column_noise(problem: Problem, moments: Moments, lengths: Array) -> Array:
    """The length of each column's rounding error: from how it was stored, and from its offset."""
    scaling = problem.kernel.scaling
    offsets = moments.mean
    if scaling.shift is not None:
        offsets = offsets + scaling.shift / scaling.units
    stored = epsilon(FLOAT32) if problem.rows.dtype == FLOAT32 else _NULL
    return np.hypot(stored * lengths, _EPS * np.sqrt(moments.n_rows) * offsets)
