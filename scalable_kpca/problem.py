"""Everything a solver is given."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .arrays import FLOAT32, Array, Matrix, epsilon, stack
from .engine.checkpoint import Passes
from .engine.features import KernelFeatures, Tiling
from .engine.gram import CentredGram
from .engine.rows import Rows
from .engine.runner import Runner
from .engine.space import Space

_MOST_SAMPLED_ROWS = 100_000
# Fixed, not a share of memory_limit, so that the answer does not depend on the limit.
_SAMPLE_BYTES = 48_000_000


def seeded(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


class Sample:
    """Rows in one random order, which depends on the seed and the number of rows alone."""

    def __init__(self, rows: Rows, runner: Runner, seed: int) -> None:
        self._rows, self._runner, self._seed = rows, runner, seed
        self._fetched: Matrix | None = None

    @cached_property
    def indices(self) -> Array:
        n_rows = self._rows.n_rows
        rng = seeded(self._seed, "sample")
        return rng.choice(n_rows, min(n_rows, _MOST_SAMPLED_ROWS), replace=False)

    @cached_property
    def independent(self) -> "Sample":
        """Another order, for judging a fit on rows other than those that shaped it."""
        return Sample(self._rows, self._runner, self._seed + 2**31)

    def affordable(self, wanted: int, least: int = 1) -> int:
        """`wanted`, cut to what exists and, down to `least`, to what a sample may weigh."""
        by_size = max(least, int(_SAMPLE_BYTES / self._rows.row_bytes))
        return min(wanted, by_size, self._rows.n_rows, _MOST_SAMPLED_ROWS)

    def first(self, count: int) -> Matrix:
        if self._rows.whole is not None:
            return self._rows.whole[self.indices[:count]]
        held = 0 if self._fetched is None else self._fetched.shape[0]
        if held < min(count, len(self.indices)):
            # Each fetch reads the whole source, so take what later steps will want as well.
            room = int(self._runner.budget.limit / 16 / self._rows.row_bytes)
            stop = max(count, self.affordable(room))
            more = self._rows.take(self.indices[held:stop], self._runner)
            self._fetched = stack([self._fetched, more]) if held else more
        assert self._fetched is not None
        return self._fetched[:count]


@dataclass(frozen=True)
class Problem:
    """One kernel PCA to solve.

    Attributes
    ----------
    n_samples : int
        The number of training rows.
    n_components : int
        How many of the largest eigenpairs are wanted. At most `n_samples`.
    tol : float or None
        The largest relative eigenvalue error wanted; 0 for working precision.
    max_iter : int or None
        The user's limit on iterations.
    """

    rows: Rows
    space: Space
    n_components: int
    tol: float | None
    max_iter: int | None
    seed: int
    runner: Runner
    passes: Passes
    sample: Sample
    wants_all: bool = False  # the user named no count, so `n_components` is only a ceiling
    is_narrow: bool = False  # the kernel links hardly any two rows

    @classmethod
    def for_fitted(cls, rows: Rows, space: Space, runner: Runner, seed: int = 0) -> "Problem":
        """The setting for a further pass over `rows` with a model that already exists."""
        return cls(rows, space, 1, None, None, seed, runner, Passes(), Sample(rows, runner, seed))

    @property
    def n_samples(self) -> int:
        return self.rows.n_rows

    @property
    def value_cost(self) -> float:
        """Rough nanoseconds for one kernel value in float64."""
        return self.space.kernel._cost(self.rows.row_values)

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend only on `random_state` and `purpose`."""
        return seeded(self.seed, purpose)

    def gram(self, n_passes: int = 10) -> CentredGram:
        """The centred Gram matrix as a scipy `LinearOperator`. This gathers the training rows.

        `n_passes` is a guess at how often it will be applied.
        """
        features = KernelFeatures(self.space, self.rows.gather(self.runner))
        # Tiles that are made once and kept do not repay the compiler's start-up.
        kept = self.n_samples**2 * self.space.dtype.itemsize < self.runner.budget.limit
        n_values = self.n_samples**2 / 2 * (1 if kept else n_passes)
        tiling = Tiling.choose(self.runner, n_values, self.rows.row_bytes)
        return CentredGram(features, self.runner, self.passes, tiling, self.value_cost)

    def on_sample(self, count: int) -> "Problem":
        """The same problem on the first `count` sampled rows. Its passes are not counted."""
        rows = Rows.in_memory(self.sample.first(count), self.runner)
        return replace(
            self, rows=rows, passes=Passes(), sample=Sample(rows, self.runner, self.seed)
        )


def rounding_floor(space: Space, n_samples: int, largest: float, mean_norm: float) -> float:
    """The size below which an eigenvalue or a residual cannot be told from rounding error.

    It is relative to the uncentred Gram matrix, since that is what was rounded.
    """
    margin = 4 if space.dtype == FLOAT32 else 32
    return margin * epsilon(space.dtype) * (max(largest, 0) + n_samples * abs(mean_norm))
