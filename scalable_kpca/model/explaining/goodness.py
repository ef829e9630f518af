"""How well a fit describes some rows, in a number that a search over gamma can maximise."""

from dataclasses import replace

import numpy as np

from ...backends.base import Backend
from ...data.arrays import TINY, Array, Matrix
from ...data.inputs import check_finite
from ...data.rows import Rows
from ...errors import InputError
from ...operators.projection import Projection
from ...parallel.runner import Runner
from ..totals import total_of


def _block_sums(
    block: Matrix, start: int, projection: Projection, backend: Backend, weights: Array | float = 1
) -> tuple[float, ...]:
    """The sums of the squared lengths of φ(x) in the subspace, outside it, and in all."""
    check_finite(block, start)
    both = projection.scores_and_error(block, backend)
    scores = both[:, :-1]
    inside = np.einsum("ij,ij->i", scores, projection.coefficients(scores))
    outside = both[:, -1]
    lengths = inside, outside, abs(projection.kernel.diagonal(block))
    return tuple(float((weights * each).sum()) for each in lengths)


def goodness(projection: Projection, rows: Rows, runner: Runner) -> float:
    """The share of k(x, x) that the components explain, or minus the mean reconstruction error.

    Gamma rescales the feature space, so a kernel that has one is judged by the share. That is not
    a share of the variance, which a tiny gamma makes easy to explain.
    """
    if projection.kernel.base.is_learned:
        raise InputError(
            "Each fit learns another diffusion kernel, so score could not compare two of them. "
            "Choose n_neighbors with tune, or score a later step of a pipeline."
        )
    row_map = replace(projection.error_map("scoring"), function=projection)
    inside, outside, whole = total_of(_block_sums, row_map, rows, runner)
    if any(hasattr(leaf, "gamma") for leaf in projection.kernel.base.leaf_kernels()):
        return float(inside / max(whole, TINY))
    return float(-outside / rows.n_rows)
