"""Rows in a random order that depends on the seed and the number of rows alone."""

import zlib
from functools import cached_property

import numpy as np

from ..parallel import costs
from ..parallel.runner import Runner
from .arrays import Array, Matrix, stack
from .rows import Rows


class Sample:
    def __init__(self, rows: Rows, runner: Runner, seed: int) -> None:
        self._rows, self._runner, self.seed = rows, runner, seed
        self._fetched: Matrix | None = None

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend only on the seed and `purpose`."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    @cached_property
    def indices(self) -> Array:
        n_rows = self._rows.n_rows
        return self.rng("sample").choice(n_rows, min(n_rows, costs.SAMPLE_ROWS), replace=False)

    @cached_property
    def independent(self) -> "Sample":
        """Another order, for judging a fit on rows other than those that shaped it."""
        return Sample(self._rows, self._runner, self.seed + 2**31)

    def capped(self, wanted: int, least: int = 1) -> int:
        """`wanted`, cut to what exists and, down to `least`, to what a sample may weigh."""
        by_size = max(least, int(costs.SAMPLE_BYTES / self._rows.row_bytes))
        return min(wanted, by_size, self._rows.n_rows, costs.SAMPLE_ROWS)

    def first(self, count: int) -> Matrix:
        if self._rows.whole is not None:
            return self._rows.whole[self.indices[:count]]
        held = 0 if self._fetched is None else self._fetched.shape[0]
        if held < min(count, len(self.indices)):
            # Each fetch reads the whole source, so take what later steps will want as well.
            room = int(costs.HELD_FRACTION * self._runner.budget.limit / self._rows.row_bytes)
            stop = max(count, self.capped(room))
            more = self._rows.take(self.indices[held:stop], self._runner)
            self._fetched = stack([self._fetched, more]) if held else more
        assert self._fetched is not None
        return self._fetched[:count]
