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
    reduction = Reduction(
        row_map.label,
        task,
        args=(row_map.function, backend),
        row_ns=row_ns * runner.speed_up,  # A reduction states its time on one core.
        finish=lambda *sums: sums,
        combine=combine,
        row_bytes=map_bytes + row_bytes,
    )
    matrix = KernelMatrix.of(rows, row_map.features.kernel, runner).uncounted()
    return matrix.reduce(reduction)[0]
