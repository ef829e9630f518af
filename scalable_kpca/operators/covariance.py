"""Passes over the rows that gather the covariance of their features, or apply it."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, precision_of
from ..data.moments import Moments, merge
from ..parallel import costs
from ..parallel.spans import spans
from .features import Features
from .matrix import KernelMatrix
from .projection import AffineMap
from .reduction import Reduction

# A triangular normalization is applied to so many columns at a time.
_NORMALIZED_COLUMNS = 192


def panel_moments(panels: Iterable[Any], backend: Backend, weights: Array | None = None) -> Moments:
    """The moments of row panels, which are overwritten. The panels are summed in float64."""
    panels = iter(panels)
    first = next(panels)
    # Summing about the first panel's mean avoids both cancellation and a merge for each panel.
    origin = first.mean(0)
    n_rows = 0
    width = first.shape[1]
    total = backend.zeros(width)
    scatter = backend.zeros((width, width))
    square = backend.empty((width, width), precision_of(first))

    for panel in chain([first], panels):
        panel -= origin
        if weights is None:
            total += backend.array(panel).sum(0)
        else:
            panel_weights = backend.array(weights[n_rows : n_rows + len(panel)])
            total += panel_weights @ backend.array(panel)
            panel *= panel_weights[:, None] ** 0.5
        n_rows += len(panel)
        backend.product(panel.T, panel, square)
        scatter += square

    weight = n_rows if weights is None else float(weights.sum())
    scatter -= total[:, None] * (total / weight)
    return Moments(weight, backend.host(origin + total / weight), backend.host(scatter))


def normalized(panel: Any, normalization: Any, backend: Backend, is_triangular: bool) -> Any:
    """panel @ normalization, without the zeros of an upper triangle."""
    if normalization.ndim < 2:
        return panel * normalization
    depth, width = normalization.shape
    out = backend.empty((len(panel), width), precision_of(panel))
    for group in spans(width, _NORMALIZED_COLUMNS if is_triangular else width):
        used = slice(group.stop if is_triangular else depth)
        backend.product(panel[:, used], normalization[used, group], out[:, group])
    return out


def _block_covariance(
    block: Matrix,
    start: int,
    features: Features,
    normalization: Array | None,
    backend: Backend,
    weights: Array | None = None,
) -> Moments:
    height = max(4 * min(backend.edge, costs.TILE_EDGE), backend.panel_height(features.rank))
    # Normalizing the sums afterwards magnifies their rounding, and exact features need none.
    dtype = features.kernel.dtype if features.is_exact else FLOAT64
    panels = (backend.array(panel, dtype) for _, panel in features.panels(block, backend, height))
    if normalization is not None:
        factor = backend.array(normalization, dtype)
        is_triangular = not np.tril(normalization, -1).any()
        panels = (normalized(panel, factor, backend, is_triangular) for panel in panels)
    return panel_moments(panels, backend, weights)


def feature_moments(matrix: KernelMatrix, features: Features, normalization: Array) -> Reduction:
    """The mean and scatter matrix of `features(rows) @ normalization`."""
    rank = features.rank
    # A matrix is applied to each panel. A number is cheaper to apply once, to the result.
    is_number = normalization.ndim == 0
    panel_normalization = None if is_number else normalization
    factor = normalization if is_number else 1

    def finish(_: float, mean: Array, scatter: Array) -> Moments:
        return Moments(matrix.size, factor * mean, factor**2 * features.kernel.checked(scatter))

    backend = matrix.backend(matrix.size * rank, row_bytes=16 * rank)
    # Each task's result is a rank x rank matrix, so tasks are made longer than usual.
    row_ns = features.row_ns(matrix.rows, rank / 4)
    task_bytes = costs.square_bytes(rank, 3)
    args = features, panel_normalization, backend
    label = "feature covariance"
    return Reduction(label, _block_covariance, args, row_ns, finish, merge, task_bytes=task_bytes)


def _block_score_moments(
    block: Matrix, start: int, scores: AffineMap, backend: Backend, weights: Array | None = None
) -> Moments:
    return panel_moments([scores(block, backend)], Backend(), weights)


def score_moments(matrix: KernelMatrix, scores: AffineMap) -> Moments:
    features = scores.features
    width = len(scores.offset)
    args = scores, matrix.backend(matrix.size * features.rank)
    row_ns = features.row_ns(matrix.rows, width)
    row_bytes = costs.vector_bytes(3, width)
    reduction = Reduction("scoring", _block_score_moments, args, row_ns, Moments, merge, row_bytes)
    return matrix.reduce(reduction)[0]


def _block_scatter_product(
    block: Matrix,
    start: int,
    features: Features,
    axes: Array,
    centre: Array,
    backend: Backend,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    dtype = features.kernel.dtype
    width = axes.shape[1]
    # The scores get a further column of ones, whose product with the features is their sum.
    padded = backend.array(np.column_stack([axes, np.zeros(len(axes))]), dtype)
    offsets = backend.array(np.append(-centre, 1))
    total = backend.zeros(padded.shape)
    score_sums = backend.zeros(padded.shape[1])

    for rows, panel in features.panels(block, backend):
        scores = backend.empty((len(panel), len(offsets)), FLOAT64)
        scores[...] = offsets
        backend.add_product(panel, padded, scores)
        if weights is not None:
            scores *= backend.array(weights[rows, None])
        scores = backend.array(scores, dtype)
        score_sums += backend.array(scores).sum(0)
        backend.add_product(panel.T, scores, total)
    return backend.host(total), backend.host(score_sums[:width])


def scatter_product(
    matrix: KernelMatrix, features: Features, weights: Array, centre: Array
) -> Reduction:
    """(S @ weights, mean feature), where S is the scatter matrix, which is never formed.

    `centre` is roughly the mean score. It keeps the sums small and does not affect the result.
    """
    backend = matrix.backend(3 * matrix.size * features.rank, row_bytes=features.rank)
    row_ns = features.row_ns(matrix.rows, 2 * weights.shape[1])
    label = f"pass {matrix.runner.passes.count + 1}"
    args = (features, weights, centre, backend)

    def finish(total: Array, score_sums: Array) -> tuple[Array, Array]:
        mean = features.kernel.checked(total)[:, -1] / matrix.size
        return total[:, :-1] - np.outer(mean, score_sums), mean

    return Reduction(label, _block_scatter_product, args, row_ns, finish)
