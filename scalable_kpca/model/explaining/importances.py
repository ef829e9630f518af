"""Which columns make a component: the mean squared derivative of its scores along each."""

from dataclasses import replace

import numpy as np

from ...backends.base import Backend
from ...data.arrays import FLOAT64, Array, Matrix
from ...data.inputs import check_finite
from ...data.rows import Rows
from ...errors import InputError
from ...kernels import Kernel
from ...kernels.derivatives import length_scales
from ...operators.projection import AffineMap
from ...parallel import costs
from ...parallel.runner import Runner
from ...parallel.spans import spans
from ..totals import total_of

_DERIVATIVES_AT_ONCE = 500_000


def check_differentiable(kernel: Kernel) -> None:
    if not kernel.has_coordinates or any(leaf.is_discrete for leaf in kernel.leaf_kernels()):
        raise InputError(
            "Importances need the kernel's derivatives. A precomputed matrix has none, and nor has "
            "a distance on 0/1 data, such as jaccard. Use loadings."
        )


def _block_squares(
    block: Matrix, start: int, scoring: AffineMap, backend: Backend, weights: Array | None = None
) -> tuple[Array]:
    check_finite(block, start)
    total = np.zeros((block.shape[1], len(scoring.offset)))
    weights = np.ones(block.shape[0]) if weights is None else weights
    step = min(costs.TILE_EDGE, 1 + _DERIVATIVES_AT_ONCE // max(1, total.size))
    for rows in spans(len(weights), step):
        found = scoring.features.derivatives(block[rows], scoring.weights)
        total += np.tensordot(weights[rows], found**2, 1)
    return (total,)


def importances(scoring: AffineMap, rows: Rows, runner: Runner) -> Array:
    """The importance of each column for each component, as columns x components, in one pass.

    The importances of a component sum to 1. Those of a null component are NaN.
    """
    check_differentiable(scoring.kernel.base)
    # The derivatives take a product with the points for each component.
    repeats = len(scoring.offset) + 3
    row_map = replace(scoring.row_map(FLOAT64, "importances"), repeats=repeats)
    (squares,) = total_of(_block_squares, row_map, rows, runner)
    squares = scoring.kernel.checked(squares)
    squares = squares * length_scales(scoring.kernel.base, rows.n_columns)[:, None] ** 2
    return squares / np.where(squares.any(axis=0), squares.sum(axis=0), np.nan)
