"""Running a solver's steps, and saving their states if there is a checkpoint.

A saved pass serves only the very same inputs, and another processor rounds differently or flips
an eigenvector. So a solver yields each choice that its next pass depends on, and goes on with
what it is sent back: its own choice or, on resuming, the earlier run's. What is saved of a state
is its arrays and flags, alone or in tuples, lists, dicts and this package's dataclasses.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from dask.tokenize import tokenize
from scipy import sparse

from .problem import Problem

T = TypeVar("T")
Steps: TypeAlias = Generator[Any, Any, T]


def _mapped(state: Any, change: Callable[[Any], Any]) -> Any:
    """A state with `change` of each array and flag in it."""
    if isinstance(state, np.ndarray | bool | np.bool_) or sparse.issparse(state):
        return change(state)
    if isinstance(state, tuple | list):
        # A named tuple is made from a list by `_make`.
        make = getattr(state, "_make", type(state))
        return make([_mapped(part, change) for part in state])
    if isinstance(state, dict):
        return {name: _mapped(part, change) for name, part in state.items()}
    # A user's dataclass may do anything when it is made, so it is never made again.
    is_ours = type(state).__module__.partition(".")[0] == __name__.partition(".")[0]
    if is_ours and is_dataclass(state) and not isinstance(state, type):
        parts = {each.name: _mapped(getattr(state, each.name), change) for each in fields(state)}
        return replace(state, **parts)
    return state


def _arrays_in(state: Any) -> list[Any]:
    arrays = []

    def note(array: Any) -> Any:
        arrays.append(array)
        return array

    _mapped(state, note)
    return arrays


def _with_arrays(state: Any, arrays: Iterator[Any]) -> Any:
    def change(old: Any) -> Any:
        new = next(arrays)
        # An array without dimensions comes back from a checkpoint as a number.
        return np.asarray(new) if isinstance(new, np.floating) else new

    return _mapped(state, change)


def drive(steps: Steps[T], problem: Problem) -> T:
    # Each state is filed under all those before it, so none is taken from another course of events.
    history = tokenize(problem.n_components, problem.kernel.dtype.name)
    state = None
    while True:
        try:
            state = steps.send(state)
        except StopIteration as end:
            return end.value
        if problem.passes.checkpoint:
            arrays = _arrays_in(state)
            name = f"state {tokenize(history, type(state).__name__, len(arrays))}"
            saved = problem.passes.pin(name, arrays)
            history = tokenize(name, saved)
            state = _with_arrays(state, iter(saved))
