"""The pass of a walk over all the rows, which sums their steps or keeps them."""

from ...data.arrays import Array, Matrix, dense, stack
from ...parallel import costs
from ..matrix import KernelMatrix
from ..reduction import Reduction
from .features import WalkFeatures

_LABEL = "the walk"


def _block_flows(
    block: Matrix, start: int, features: WalkFeatures, weights: Array | None = None
) -> tuple[Matrix]:
    return (features.flows(block, weights),)


def all_flows(matrix: KernelMatrix, features: WalkFeatures) -> Array:
    """ZᵀZ, in memory that does not grow with the rows."""
    row_ns = features.row_ns(matrix.rows, 0)
    task_bytes = costs.PREPARED_COPIES * features.rank * matrix.rows.row_bytes
    reduction = Reduction(_LABEL, _block_flows, [features], row_ns, dense, task_bytes=task_bytes)
    return matrix.reduce(reduction)[0]


def _block_steps(block: Matrix, start: int, features: WalkFeatures) -> Matrix:
    return features.steps(block)


def all_steps(matrix: KernelMatrix, features: WalkFeatures) -> Matrix:
    """Z itself, from which the rows' scores then follow without another pass."""
    rows = matrix.rows
    runner = matrix.runner

    def compute() -> list[Matrix]:
        row_bytes = costs.steps_bytes(1, features.kernel.base.n_neighbors)
        blocks = rows.blocks(runner, features.row_ns(rows, 0), row_bytes)
        shared = runner.broadcast(features.prepared())
        return [
            stack(runner.run([rows.job(_block_steps, each, shared) for each in blocks], _LABEL))
        ]

    return runner.passes.run(_LABEL, [features], compute)[0]
