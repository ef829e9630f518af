"""A pass that keeps f(x) for every row, so that the correction need not make it again."""

import numpy as np

from ...backends.base import Backend
from ...data.arrays import SUMMED_ROWS, Array, Matrix
from ...data.moments import Moments, merge
from ...operators.covariance import panel_moments
from ...operators.matrix import KernelMatrix
from ...operators.reduction import Reduction
from ...parallel.spans import spans
from .approximation import Approximation


def keeping_scatter(matrix: KernelMatrix, approximation: Approximation) -> tuple[Array, Reduction]:
    """An array for all the rows' features, and the `Approximation.scatter` that fills it.

    Its tasks write into that array, so they must run in this process.
    """
    kept = np.empty((matrix.size, len(approximation.signs)), matrix.kernel.dtype)
    backend = matrix.backend(kept.size)

    def task(block: Matrix, start: int, weights: Array | None = None) -> Moments:
        values = kept[start : start + block.shape[0]]
        pieces = spans(len(values), SUMMED_ROWS)
        for piece in pieces:
            values[piece] = approximation.values(block[piece], backend)
        return panel_moments((values[piece].copy() for piece in pieces), Backend(), weights)

    def finish(_: float, mean: Array, scatter: Array) -> Moments:
        return Moments(matrix.size, mean, matrix.kernel.checked(scatter))

    plain = approximation.scatter(matrix)
    return kept, plain._replace(task=task, args=(), finish=finish, combine=merge)
