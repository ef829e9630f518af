"""Passes over the rows that gather the covariance of their features, or apply it."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from ..arrays import Array, Matrix
from .features import Features, Tiling, pad_columns
from .moments import Moments, merge
from .rows import Rows
from .runner import Runner


def panel_moments(panels: Iterable[Array]) -> Moments:
    """The moments of float64 row panels, which are overwritten."""
    panels = iter(panels)
    first = next(panels)
    # Summing about the first panel's mean avoids both cancellation and a merge for each panel.
    origin, n_rows = first.mean(axis=0), 0
    total, scatter = np.zeros_like(origin), np.zeros((len(origin), len(origin)))
    square = np.empty_like(scatter)
    for panel in chain([first], panels):
        panel -= origin
        n_rows += len(panel)
        total += panel.sum(axis=0)
        scatter += np.matmul(panel.T, panel, out=square)
    scatter -= np.multiply.outer(total, total / n_rows, out=square)
    return Moments(n_rows, origin + total / n_rows, scatter)


def _block_covariance(
    block: Matrix, start: int, features: Features, whitener: Array | None, tiling: Tiling
) -> Moments:
    tiles = features.tiles(block, tiling, height=4 * tiling.edge)
    if whitener is None:
        return panel_moments(tile.astype(np.float64, copy=False) for *_, tile in tiles)
    return panel_moments(tile @ whitener for *_, tile in tiles)


def feature_moments(
    rows: Rows, features: Features, whitener: Array | None, runner: Runner, label: str
) -> Moments:
    """The mean and scatter matrix of `features(rows) @ whitener`, in float64."""
    rank = features.rank
    runner = runner.with_room_for(24 * rank**2)
    tiling = Tiling.choose(runner, rows.n_rows * rank, rows.row_bytes + 16 * rank)
    shared = runner.share(features), runner.share(whitener)
    # Each task's result is a rank x rank matrix, so tasks are made longer than usual.
    blocks = rows.blocks(runner, features.nanoseconds(rows, rank / 4))
    jobs = [rows.job(_block_covariance, block, *shared, tiling) for block in blocks]
    moments: Moments = runner.total(jobs, label, merge)
    features.space.checked(moments.scatter)
    return moments


def _block_scatter_product(
    block: Matrix, start: int, features: Features, weights: Array, centre: Array, tiling: Tiling
) -> tuple[Array, Array]:
    loops, width = tiling.loops, weights.shape[1]
    padded = pad_columns(np.column_stack([weights, np.zeros(len(weights))]), features.space, loops)
    offset = np.zeros(padded.shape[1])
    offset[:width], offset[width] = centre, -1  # a column of ones sums the features
    total, score_sums = np.zeros(padded.shape), np.zeros(padded.shape[1])
    for _, _, tile in features.tiles(block, tiling, height=features.panel_height(tiling)):
        scores = np.repeat(-offset[None], len(tile), axis=0)
        loops.add_product(tile, padded, scores)
        scores = scores.astype(tile.dtype, copy=False)
        score_sums += np.einsum("ij->j", scores, dtype=np.float64)
        loops.add_product(tile.T, scores, total)
    return total[:, : width + 1], score_sums[:width]


def scatter_product(
    rows: Rows, features: Features, weights: Array, centre: Array, runner: Runner, label: str
) -> tuple[Array, Array]:
    """(S @ weights, mean feature), where S is the scatter matrix, which is never formed.

    `centre` is roughly the mean score. It keeps the sums small and does not affect the result.
    """
    tiling = Tiling.choose(runner, 3 * rows.n_rows * features.rank, rows.row_bytes + features.rank)
    shared = [runner.share(value) for value in (features, weights, centre)]
    blocks = rows.blocks(runner, features.nanoseconds(rows, 2 * weights.shape[1]))
    jobs = [rows.job(_block_scatter_product, block, *shared, tiling) for block in blocks]
    total, score_sums = runner.total(jobs, label)
    mean = features.space.checked(total)[:, -1] / rows.n_rows
    return total[:, :-1] - np.outer(mean, score_sums), mean
