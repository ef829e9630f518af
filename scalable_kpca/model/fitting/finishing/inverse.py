"""Learning a map from scores back to rows, for `fit_inverse_transform`."""

import numpy as np

from ....backends.base import Backend
from ....data.arrays import TINY, Array, Matrix, dense, distinct_rows, squared_norms
from ....data.moments import Moments, merge
from ....errors import InputError, MemoryLimitError
from ....kernels import RBF
from ....operators.covariance import panel_moments
from ....operators.features import KernelFeatures
from ....operators.matrix import KernelMatrix
from ....operators.projection import AffineMap, Projection
from ....operators.reduction import Reduction
from ....operators.scaled_kernel import ScaledKernel
from ....parallel import costs
from ....parallel.devices import naming_a_full_device
from ....parallel.memory import format_size, limit_for
from ....solvers.low_rank.approximation import Approximation
from ....solvers.low_rank.normalization import by_pseudo_inverse

# Up to so many rows are all landmarks. Of more rows, the smaller number is sampled.
_MOST_LANDMARKS = 2000
_LANDMARKS_WHEN_LARGE = 1000
# The kernel among the scores has this gamma, in units of one over their total variance.
_RELATIVE_GAMMA = 0.25
# A direction of the features with less than this share of the largest scatter is rounding error.
_LEAST_SCATTER = 1e-13

# The ridges that are tried reach so many decades below the largest scatter.
_RIDGE_DECADES = 10
_RIDGES_PER_DECADE = 4
# Plain GCV undersmooths. Kim and Gu's remedy is to count each degree of freedom so many times.
_FREEDOM_COST = 1.4
# These keep rounding from making the residual's share, or its degrees of freedom, vanish.
_LEAST_RESIDUAL = 1e-12
_LEAST_FREEDOM = 1e-9


def _block_regression_moments(
    block: Matrix,
    start: int,
    projection: AffineMap,
    basis: Approximation,
    backend: Backend,
    weights: Array | None = None,
) -> Moments:
    """Joint moments of the features of the rows' scores, and of the rows."""
    panels = basis.features.panels(projection(block, backend), backend, 2 * costs.TILE_EDGE)
    joined = (
        np.column_stack([backend.host(panel) @ basis.normalization, dense(block[rows])])
        for rows, panel in panels
    )
    return panel_moments(joined, Backend(), weights)


def _ridge_by_cross_validation(sizes: Array, explained: Array, total: float, size: float) -> float:
    """The ridge with the least generalised cross-validation error."""
    shares = np.logspace(-_RIDGE_DECADES, 0, _RIDGE_DECADES * _RIDGES_PER_DECADE + 1)
    ridges = sizes.max(initial=TINY) * shares
    shrunk = sizes / (sizes + ridges[:, None])
    residual = np.maximum(total - (shrunk * (2 - shrunk)) @ explained, _LEAST_RESIDUAL * total)
    freedom = size - 1 - _FREEDOM_COST * shrunk.sum(axis=1)
    errors = np.where(freedom > 0, residual / np.maximum(freedom, _LEAST_FREEDOM) ** 2, np.inf)
    if not np.isfinite(errors).any():
        return float(ridges[-1])
    return float(ridges[np.argmin(errors)])


def _n_distinct(matrix: KernelMatrix) -> float:
    """Copies of a row, or its weight, are no further evidence against overfitting."""
    rows = matrix.rows
    size = matrix.size
    count = matrix.sample.capped(costs.COUNTED_ROWS)
    if rows.weights:  # A weighted sample would repeat the heavy rows.
        indices = matrix.sample.rng("copies").choice(size, count, replace=False)
        sample = rows.take(indices, matrix.runner)
    else:
        sample = matrix.sample.first(count)
    _, n_distinct = distinct_rows(sample, size)
    return n_distinct


def _basis(
    matrix: KernelMatrix, projection: Projection, variance: float, count: int, backend: Backend
) -> Approximation:
    """Nyström features of scores, whose landmarks are the scores of so many rows."""
    rows = matrix.rows
    chosen = rows.gather(matrix.runner) if count == rows.n_rows else matrix.sample.first(count)
    with naming_a_full_device():
        points = projection(chosen, backend)

    kernel = matrix.kernel.base
    if not kernel.is_linear:
        # Scores have other units than the data, so the data's gamma means nothing among them.
        kernel = RBF(_RELATIVE_GAMMA / (variance or 1))
    found = by_pseudo_inverse(ScaledKernel(kernel), points, rows.n_rows)

    def is_alike(earlier_points: Array, *_: object) -> bool:
        return earlier_points.shape == points.shape and np.allclose(earlier_points, points)

    choices = [points, found.normalization, found.signs]
    pinned_points, normalization, signs = matrix.runner.passes.pin("inverse", choices, is_alike)
    return Approximation(KernelFeatures(found.features.kernel, pinned_points), normalization, signs)


def _regression(
    matrix: KernelMatrix, basis: Approximation, moments: Moments, alpha: float | None
) -> tuple[AffineMap, float]:
    """The ridge regression and its alpha, from the joint moments of the features and the rows."""
    rank = basis.normalization.shape[1]
    scatter = moments.scatter * matrix.rows.mean_weight
    sizes, axes = np.linalg.eigh(scatter[:rank, :rank])
    is_real = sizes > _LEAST_SCATTER * max(sizes[-1], 0)
    sizes = sizes[is_real]
    axes = axes[:, is_real]
    cross = axes.T @ scatter[:rank, rank:]

    if alpha is None:
        units = matrix.kernel.scaling.units
        total = float((scatter.diagonal()[rank:] / units**2).sum())
        explained = squared_norms(cross / units) / sizes
        alpha = _ridge_by_cross_validation(sizes, explained, total, _n_distinct(matrix))

    slopes = axes @ (cross / (sizes + alpha)[:, None])
    offset = moments.mean[:rank] @ slopes - moments.mean[rank:]
    return AffineMap(basis.features, basis.normalization @ slopes, offset), float(alpha)


def learn_inverse(
    matrix: KernelMatrix, projection: Projection, variance: float, alpha: float | None
) -> tuple[AffineMap, float]:
    """Kernel ridge regression from scores to rows, with an intercept, and its alpha.

    `variance` is that of the scores, summed.
    """
    rows = matrix.rows
    runner = matrix.runner
    n_components = projection.weights.shape[1]
    if not n_components:
        raise InputError(
            "The rows are all alike, so there is no component to invert. Check the data, or leave "
            "fit_inverse_transform off."
        )
    count = rows.n_rows if rows.n_rows <= _MOST_LANDMARKS else _LANDMARKS_WHEN_LARGE
    needed = costs.square_bytes(count + rows.n_columns, 8)
    if runner.budget.spare(needed) < 0:
        raise MemoryLimitError(
            f"fit_inverse_transform needs a memory_limit of {format_size(limit_for(needed))} for "
            f"{rows.n_columns:,} columns. Raise it, or reduce the columns."
        )

    backend = matrix.backend(rows.n_rows * count, row_bytes=16 * count)
    basis = _basis(matrix, projection, variance, count, backend)
    scoring_ns = projection.features.row_ns(rows, costs.USUAL_WIDTH)
    joint_moments = Reduction(
        "inverse map",
        task=_block_regression_moments,
        args=(projection.scores_alone(), basis, backend),
        row_ns=scoring_ns + 3 * costs.scatter_ns(runner.speed_up, count),
        finish=Moments,
        combine=merge,
        row_bytes=costs.vector_bytes(2, n_components),
        task_bytes=needed / 2,
    )
    (moments,) = matrix.uncounted().reduce(joint_moments)
    return _regression(matrix, basis, moments, alpha)
