"""Counting a fit's passes and, given a checkpoint, never doing one twice.

A saved result serves only a pass with the very same inputs. Another processor, or another number
of threads, rounds differently and may flip an eigenvector. So a fit pins each choice that a pass
depends on, and a resumed one takes it over.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dask

from ..storage.locations import Location
from . import costs
from .checkpoint import Checkpoint

# A checkpoint can save arrays, sparse matrices, numbers and None.
Values = Sequence[Any]
# Given a position, it does the rest of a pass in parts. After each part it yields the position
# and the fraction that it has reached, and the sum of that part.
ResumablePass = Callable[[int], Iterable[tuple[int, float, Values]]]


def _saving_seconds() -> float:
    return dask.config.get("kpca.checkpoint-seconds", costs.CHECKPOINT_SECONDS)


def _saved_progress(
    store: Checkpoint, name: str, whole: Location, begun: Location
) -> tuple[int, Values | None]:
    """The position that an earlier run reached in a pass, and its sum so far."""
    saved = store.load(begun)
    if saved:
        position, fraction, *total = saved
        store.say(f"Resumed from the checkpoint: {fraction:.0%} of {name}.")
        return int(position), total
    if store.has_other(whole) or store.has_other(begun):
        store.say(
            f"Could not resume {name}: it was saved for other input files, another memory "
            "limit, or vectors that this processor rounds differently. It is done again."
        )
    return 0, None


@dataclass
class Passes:
    checkpoint: Checkpoint | None = None
    count: int = 0
    _n_pinned: Counter[str] = field(default_factory=Counter)

    def uncounted(self) -> "Passes":
        return replace(self, count=0)

    def pin(
        self, name: str, values: Values, is_valid: Callable[..., Any] = lambda *_: True
    ) -> Values:
        """`values`, or those that an earlier run chose at this point, if they would do as well."""
        store = self.checkpoint
        if store is None:
            return values
        self._n_pinned[name] += 1
        path = store.path("choice", name, self._n_pinned[name])
        earlier = store.load(path)
        if earlier is not None and is_valid(*earlier):
            return earlier
        store.save(path, values)
        # They are read back, so that they are laid out in memory as a later run will have them.
        return store.load(path) or values

    def run(self, name: str, inputs: object, compute: Callable[[], Values]) -> Values:
        """A pass that cannot be saved halfway."""

        def in_one_part(position: int) -> Iterable[tuple[int, float, Values]]:
            return [(1, 1, compute())]

        return self.total(name, inputs, in_one_part, combine=lambda _, part: part)

    def total(
        self, name: str, inputs: object, steps: ResumablePass, combine: Callable[..., Values]
    ) -> Values:
        """A pass, whose result must depend on `inputs` and the data alone."""
        self.count += 1
        position = 0
        store = self.checkpoint
        total: Values | None = None
        if store:
            whole = store.path("pass", name, inputs)
            begun = store.path("begun", name, inputs)
            finished = store.load(whole)
            if finished is not None:
                store.say(f"Resumed from the checkpoint: {name}.")
                return finished
            position, total = _saved_progress(store, name, whole, begun)

        last_saved = time.monotonic()
        for reached, fraction, part in steps(position):
            total = part if total is None else combine(total, part)
            if store and fraction < 1 and time.monotonic() - last_saved > _saving_seconds():
                store.save(begun, [reached, fraction, *total])
                last_saved = time.monotonic()

        assert total is not None
        if store:
            store.save(whole, total)
            begun.unlink(missing_ok=True)
        return total
