"""A sum over all the rows, stated apart from the read that computes it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from ..backends.base import Backend
from ..data.arrays import Array, Matrix
from ..parallel.jobs import add


class Reduction(NamedTuple):
    """finish(*combine(task(block, start, *args) for each block)), where a task gives a few arrays.

    Where rows differ in weight, the task also gets `weights`. With no task, nothing is read.
    """

    label: str
    task: Callable[..., Sequence[Any]] | None
    args: Sequence[Any]
    row_ns: float
    finish: Callable[..., Any]
    combine: Callable[..., Sequence[Any]] = add
    row_bytes: float = 0  # of working memory, for each row of a block
    task_bytes: float = 0  # and for a task, whatever its rows
    key: object = None  # what its result depends on, if that is less than all of `args`

    @property
    def inputs(self) -> object:
        """A back end changes only how a result is rounded."""
        return self.key or [arg for arg in self.args if not isinstance(arg, Backend)]


def _packed(results: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    return [len(each) for each in results], *(value for each in results for value in each)


def _unpacked(lengths: Sequence[int], *values: Any) -> list[Sequence[Any]]:
    return [values[low:high] for low, high in pairwise(accumulate(lengths, initial=0))]


def _run_all(
    block: Matrix, start: int, tasks: Sequence[Any], *args: Any, **weighted: Array
) -> tuple[Any, ...]:
    calls = zip(tasks, _unpacked(*args), strict=True)
    return _packed([task(block, start, *own, **weighted) for task, own in calls])


def _combine_all(combines: Sequence[Any], *parts: Sequence[Any]) -> tuple[Any, ...]:
    by_reduction = zip(combines, *(_unpacked(*part) for part in parts), strict=True)
    return _packed([combine(*own) for combine, *own in by_reduction])


def in_one_read(*reductions: Reduction) -> Reduction:
    """The reduction whose result is the list of theirs."""
    read = [each for each in reductions if each.task]

    def finish(*values: Any) -> list[Any]:
        sums = iter(_unpacked(*values) if read else ())
        return [each.finish(*next(sums)) if each.task else each.finish() for each in reductions]

    return Reduction(
        reductions[0].label,
        _run_all if read else None,
        ([each.task for each in read], *_packed([each.args for each in read])),
        sum(each.row_ns for each in read),
        finish,
        partial(_combine_all, [each.combine for each in read]),
        sum(each.row_bytes for each in read),
        sum(each.task_bytes for each in read),
        [each.inputs for each in read],
    )
