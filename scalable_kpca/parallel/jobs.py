"""Dask tasks that remember what they depend on, so that any set of them makes a graph."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef
from dask.utils import funcname

from .devices import naming_a_full_device
from .spans import spans
from .threads import blas_threads, one_torch_thread

# A tree of sums combines so many results in each task.
_FAN_IN = 4


@dataclass(frozen=True, eq=False)
class Job:
    """A key, and the part of a dask graph that computes it from its parents."""

    key: Any
    graph: Mapping[Any, Any] = field(repr=False)
    parents: tuple["Job", ...] = ()


@contextmanager
def task_settings() -> Iterator[None]:
    """Limit the threads of each task, since the driver's limit does not reach a cluster."""
    # Overflow is reported by whoever checks the result, with its cause.
    unwarned = np.errstate(over="ignore", invalid="ignore")
    with blas_threads(1), one_torch_thread(), naming_a_full_device(), unwarned:
        yield


def _call(function: Callable[..., Any], *args: Any) -> Any:
    with task_settings():
        return function(*args)


def job(function: Callable[..., Any], *args: Any, name: str = "") -> Job:
    """A call to make later. Arguments that are jobs or futures are replaced by their results."""
    prefix = (name or funcname(function)).strip("_")
    key = f"{prefix}-{uuid.uuid4().hex}"
    inputs = [TaskRef(arg.key) if isinstance(arg, Job) else arg for arg in args]
    parents = tuple(arg for arg in args if isinstance(arg, Job))
    return Job(key, {key: Task(key, _call, function, *inputs)}, parents)


def graph_of(jobs: Iterable[Job]) -> dict[Any, Any]:
    graph: dict[Any, Any] = {}
    pending = list(jobs)
    while pending:
        current = pending.pop()
        if current.key not in graph:
            graph.update(current.graph)
            pending.extend(current.parents)
    return graph


def add(*terms: Sequence[Any]) -> tuple[Any, ...]:
    """Add tuples of arrays, field by field."""
    return tuple(sum(parts[1:], start=parts[0]) for parts in zip(*terms, strict=True))


def reduce_tree(jobs: list[Job], combine: Callable[..., Any]) -> Job:
    """Combine results in a fixed order, a few at a time, so that no process holds them all."""
    while len(jobs) > 1:
        jobs = [job(combine, *jobs[group]) for group in spans(len(jobs), _FAN_IN)]
    return jobs[0]
