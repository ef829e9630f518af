"""Rows in a random order that depends on the seed and the number of rows alone."""

import zlib
from functools import cached_property

import numpy as np

from ..parallel import costs
from ..parallel.runner import Runner
from .arrays import Array, Matrix, distinct_rows, stack
from .moments import Moments, first_look
from .rows import Rows
from .weights import rows_at

_LEAST_POOL_ROWS = 200
_SEED_LIMIT = 2**62


def capped_sample(wanted: int, least: int, n_rows: int, row_bytes: float) -> int:
    """`wanted` rows, cut to what exists and, down to `least`, to what a sample may weigh."""
    by_size = max(least, int(costs.SAMPLE_BYTES / row_bytes))
    return min(wanted, by_size, n_rows, costs.SAMPLE_ROWS)


class Sample:
    """A random sample of the rows, which is fetched as far as it is needed."""

    def __init__(self, rows: Rows, runner: Runner, seed: int) -> None:
        self._rows = rows
        self._runner = runner
        self.seed = seed
        self._fetched: Matrix | None = None

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend only on the seed and `purpose`."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def seed_for(self, purpose: str) -> int:
        return int(self.rng(purpose).integers(_SEED_LIMIT))

    @cached_property
    def indices(self) -> Array:
        """The numbers of the sampled rows. They are drawn by weight, and so need no weights."""
        rows = self._rows
        rng = self.rng("sample")
        if rows.weights is None:
            return rng.choice(rows.n_rows, min(rows.n_rows, costs.SAMPLE_ROWS), replace=False)

        places: Array
        if rows.n_copies:
            places = rng.choice(rows.n_copies, min(rows.n_copies, costs.SAMPLE_ROWS), replace=False)
        else:
            places = rng.random(costs.SAMPLE_ROWS) * rows.mean_weight * rows.n_rows
        return rows_at(rows.weights, places, self._runner)

    def capped(self, wanted: int, least: int = 1) -> int:
        return capped_sample(wanted, least, self._rows.n_rows, self._rows.row_bytes)

    @property
    def pool_size(self) -> int:
        n_fitting = costs.POOL_BYTES / self._rows.row_bytes
        return self.capped(int(np.clip(n_fitting, _LEAST_POOL_ROWS, costs.POOL_ROWS)))

    def first(self, count: int) -> Matrix:
        if self._rows.whole is not None:
            return self._rows.whole[self.indices[:count]]
        held = 0 if self._fetched is None else self._fetched.shape[0]
        if held < min(count, len(self.indices)):
            more = self._rows.take(self.indices[held : max(count, self._usual_count)], self._runner)
            self._fetched = stack([self._fetched, more]) if held else more
        assert self._fetched is not None
        return self._fetched[:count]

    @cached_property
    def distinct(self) -> tuple[Matrix, float]:
        """The distinct rows of the sample, and how many the data may have."""
        return distinct_rows(self.first(self.capped(costs.COUNTED_ROWS)), self._rows.n_rows)

    def everything(self) -> Matrix:
        """All the rows, in the order of the data. There must be no more than a sample may have."""
        if self._rows.whole is not None or self._rows.weights:
            return self._rows.gather(self._runner)
        return self.first(self._rows.n_rows)[np.argsort(self.indices)]

    @property
    def _usual_count(self) -> int:
        """The rows to fetch at once. A fetch reads the whole source, so it looks ahead."""
        room = int(costs.HELD_FRACTION * self._runner.budget.limit / self._rows.row_bytes)
        return self.capped(max(room, self.pool_size))

    def with_first_look(self) -> tuple[Moments, str]:
        """The moments and the fingerprint of all rows, from a read that fetches the sample too."""
        count = 0
        if self._rows.whole is None:
            (count,) = self._runner.passes.pin("sample size", [self._usual_count])
        wanted = self.indices[:count] if count else np.empty(0, int)
        moments, fetched, fingerprint = first_look(self._rows, self._runner, wanted)
        self._fetched = fetched if count else None
        return moments, fingerprint

    def of(self, rows: Rows) -> "Sample":
        """This sample, of the same rows held elsewhere. Of other rows, a new one."""
        other = Sample(rows, self._runner, self.seed)
        if rows.n_columns == self._rows.n_columns:
            other._fetched = self._fetched
            other.indices = self.indices
        return other
