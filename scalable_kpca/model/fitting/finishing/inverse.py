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

_MOST_LANDMARKS = 2000
_LANDMARKS_WHEN_LARGE = 1000
_REACH = 0.25  # gamma, in units of one over the scores' total variance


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
    ridges = sizes.max(initial=TINY) * np.logspace(-10, 0, 41)[:, None]
    shrunk = sizes / (sizes + ridges)
    residual = np.maximum(total - (shrunk * (2 - shrunk)) @ explained, 1e-12 * total)
    # Plain GCV undersmooths. Counting each degree of freedom 1.4 times is Kim and Gu's remedy.
    freedom = size - 1 - 1.4 * shrunk.sum(axis=1)
    error = np.where(freedom > 0, residual / np.maximum(freedom, 1e-9) ** 2, np.inf)
    return float(ridges[np.argmin(error) if np.isfinite(error).any() else -1, 0])


def _n_distinct(matrix: KernelMatrix) -> float:
    """Copies of a row, or its weight, are no further evidence against overfitting."""
    rows = matrix.rows
    size = matrix.size
    count = matrix.sample.capped(costs.COUNTED_ROWS)
    if rows.weights:  # its own sample would repeat the heavy rows
        sample = rows.take(matrix.sample.rng("copies").choice(size, count, False), matrix.runner)
    else:
        sample = matrix.sample.first(count)
    return distinct_rows(sample, size)[1]


def learn_inverse(
    matrix: KernelMatrix, projection: Projection, variance: float, alpha: float | None
) -> tuple[AffineMap, float]:
    """Kernel ridge regression from scores to rows, with an intercept, and its alpha.

    `variance` is that of the scores, summed.
    """
    rows = matrix.rows
    runner = matrix.runner
    kernel = matrix.kernel.base
    if not projection.weights.shape[1]:
        raise InputError(
            "The rows are all alike, so there is no component to invert. Check the data, or leave "
            "fit_inverse_transform off."
        )
    count = rows.n_rows if rows.n_rows <= _MOST_LANDMARKS else _LANDMARKS_WHEN_LARGE
    if runner.budget.spare(needed := costs.square_bytes(count + rows.n_columns, 8)) < 0:
        raise MemoryLimitError(
            f"fit_inverse_transform needs a memory_limit of {format_size(limit_for(needed))} for "
            f"{rows.n_columns:,} columns. Raise it, or reduce the columns."
        )
    backend = matrix.backend(rows.n_rows * count, row_bytes=16 * count)
    chosen = rows.gather(runner) if count == rows.n_rows else matrix.sample.first(count)
    with naming_a_full_device():
        points = projection(chosen, backend)
    # Scores have units of their own, so the data's gamma means nothing among them.
    kernel = kernel if kernel.is_linear else RBF(_REACH / (variance or 1))
    own = by_pseudo_inverse(ScaledKernel(kernel), points, rows.n_rows)
    points, *core = runner.passes.pin(
        "inverse",
        [points, own.normalization, own.signs],
        lambda earlier, *_: earlier.shape == points.shape and np.allclose(earlier, points),
    )
    basis = Approximation(KernelFeatures(own.features.kernel, points), *core)

    row_ns = projection.features.row_ns(rows, 16) + 3 * costs.scatter_ns(runner.speed_up, count)
    args = projection.scores_alone(), basis, backend
    row_bytes = costs.vector_bytes(2, projection.weights.shape[1])
    task = _block_regression_moments
    memory = (row_bytes, needed / 2)
    ((_, mean, scatter),) = matrix.uncounted().reduce(
        Reduction("inverse map", task, args, row_ns, Moments, merge, *memory)
    )
    rank = basis.normalization.shape[1]
    scatter = scatter * rows.mean_weight
    sizes, axes = np.linalg.eigh(scatter[:rank, :rank])
    real = sizes > 1e-13 * max(sizes[-1], 0)
    sizes = sizes[real]
    axes = axes[:, real]
    cross = axes.T @ scatter[:rank, rank:]
    if alpha is None:
        units = matrix.kernel.scaling.units
        total = float((scatter.diagonal()[rank:] / units**2).sum())
        explained = squared_norms(cross / units) / sizes
        alpha = _ridge_by_cross_validation(sizes, explained, total, _n_distinct(matrix))
    slopes = axes @ (cross / (sizes + alpha)[:, None])
    offset = mean[:rank] @ slopes - mean[rank:]
    return AffineMap(basis.features, basis.normalization @ slopes, offset), float(alpha)
