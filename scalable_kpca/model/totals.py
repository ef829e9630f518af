"""A pass that sums up what a model gives for each row, and keeps none of it."""

from collections.abc import Callable, Sequence
from typing import Any

from ..data.rows import Rows
from ..operators.mapping import RowMap
from ..operators.matrix import KernelMatrix
from ..operators.reduction import Reduction
from ..parallel.jobs import add
from ..parallel.runner import Runner


def total_of(
    task: Callable[..., Any],
    row_map: RowMap,
    rows: Rows,
    runner: Runner,
    combine: Callable[..., Any] = add,
    row_bytes: float = 0,
) -> Sequence[Any]:
    """`task(block, start, row_map.function, backend)` for every block, combined.

    `row_bytes` is what the task needs beyond the map. This is not one of the solver's passes.
    """
    backend, row_ns, map_bytes = row_map.needs(rows, runner)
    core_ns = row_ns * runner.speed_up  # a matrix takes the time on one core
    matrix = KernelMatrix.of(rows, row_map.features.kernel, runner).uncounted()
    args = row_map.function, backend
    label = row_map.label
    row_bytes = map_bytes + row_bytes
    reduction = Reduction(label, task, args, core_ns, lambda *sums: sums, combine, row_bytes)
    return matrix.reduce(reduction)[0]
