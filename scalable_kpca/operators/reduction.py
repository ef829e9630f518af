"""A sum over all the rows, stated apart from the read that computes it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

from ..backends.base import Backend
from ..data.arrays import Array, Matrix
from ..parallel.jobs import add


class Reduction(NamedTuple):
    """finish(*combine(task(block, start, *args) for each block)), where a task gives a few arrays.

    Where rows differ in weight, the task also gets `weights`. With no task, nothing is read.

    Attributes
    ----------
    row_ns : float
        The time for one row on one core.
    row_bytes : float
        The working memory for each row of a block.
    task_bytes : float
        The working memory for a task, however many rows it has.
    key : object
        What the result depends on, if that is less than all of `args`.
    """

    label: str
    task: Callable[..., Sequence[Any]] | None
    args: Sequence[Any]
    row_ns: float
    finish: Callable[..., Any]
    combine: Callable[..., Sequence[Any]] = add
    row_bytes: float = 0
    task_bytes: float = 0
    key: object = None

    @property
    def inputs(self) -> object:
        """What tells its result from others in a checkpoint. A back end changes only rounding."""
        return self.key or [arg for arg in self.args if not isinstance(arg, Backend)]


def _packed(groups: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    """Groups of values as one flat tuple, which begins with the list of their lengths."""
    lengths = [len(group) for group in groups]
    return lengths, *chain.from_iterable(groups)


def _unpacked(packed: Sequence[Any]) -> list[Sequence[Any]]:
    """The groups that `_packed` was given."""
    lengths, *values = packed
    return [values[low:high] for low, high in pairwise(accumulate(lengths, initial=0))]


def _run_all(
    block: Matrix, start: int, tasks: Sequence[Any], *packed_args: Any, **weighted: Array
) -> tuple[Any, ...]:
    calls = zip(tasks, _unpacked(packed_args), strict=True)
    return _packed([task(block, start, *args, **weighted) for task, args in calls])


def _combine_all(combines: Sequence[Any], *packed_parts: Sequence[Any]) -> tuple[Any, ...]:
    parts = [_unpacked(part) for part in packed_parts]
    combined = []
    for number, combine in enumerate(combines):
        terms = [part[number] for part in parts]
        combined.append(combine(*terms))
    return _packed(combined)


def in_one_read(*reductions: Reduction) -> Reduction:
    """One reduction that does the work of all these, and gives the list of their results."""
    reading = [each for each in reductions if each.task]

    def finish(*packed_sums: Any) -> list[Any]:
        sums = _unpacked(packed_sums) if reading else []
        results = []
        for each in reductions:
            values = sums.pop(0) if each.task else ()
            results.append(each.finish(*values))
        return results

    tasks = [each.task for each in reading]
    packed_args = _packed([each.args for each in reading])
    return Reduction(
        label=reductions[0].label,
        task=_run_all if reading else None,
        args=(tasks, *packed_args),
        row_ns=sum(each.row_ns for each in reading),
        finish=finish,
        combine=partial(_combine_all, [each.combine for each in reading]),
        row_bytes=sum(each.row_bytes for each in reading),
        task_bytes=sum(each.task_bytes for each in reading),
        key=[each.inputs for each in reading],
    )
