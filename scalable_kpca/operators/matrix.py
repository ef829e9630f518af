"""The kernel matrix of some rows, which is never formed, and what runs passes over it."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..backends.choice import choose_backend, cpu_backend
from ..data.arrays import Array, Matrix
from ..data.rows import Rows
from ..data.sample import Sample
from ..errors import InputError
from ..parallel import costs
from ..parallel.runner import Runner
from .importance import ImportanceSample, PrioritySample, threshold_for
from .leverage import N_ANCHORS, Leverage, Masses
from .reduction import Reduction, in_one_read
from .scaled_kernel import ScaledKernel


def _block_diagonal_sum(
    block: Matrix, start: int, kernel: ScaledKernel, weights: Array | float = 1
) -> tuple[float]:
    return (float((weights * kernel.diagonal(block)).sum(dtype=np.float64)),)


@dataclass
class KernelMatrix:
    """Like its `sample`, it keeps the leverage of the sampled rows once that has been needed."""

    rows: Rows
    kernel: ScaledKernel
    runner: Runner
    sample: Sample

    @classmethod
    def of(cls, rows: Rows, kernel: ScaledKernel, runner: Runner, seed: int = 0) -> "KernelMatrix":
        return cls(rows, kernel, runner, Sample(rows, runner, seed))

    @property
    def size(self) -> int:
        return self.rows.n_rows

    @property
    def value_ns(self) -> float:
        """Rough nanoseconds for one kernel value on one core."""
        return self.kernel.base.value_ns(self.rows.row_values)

    def backend(self, n_values: float, row_bytes: float = 0) -> Backend:
        """For a pass of this many kernel values, with this much working memory for each row."""
        return choose_backend(self.runner, n_values, self.rows.row_bytes + row_bytes)

    def host_backend(self, n_points: int) -> Backend:
        """For work in this process, beside a pass that compares each row with so many points."""
        return cpu_backend(self.runner.compiles, self.size * n_points)

    def uncounted(self) -> "KernelMatrix":
        """This matrix, for work that is checkpointed but is not one of the solver's passes."""
        return replace(self, runner=self.runner.counting_in(self.runner.passes.uncounted()))

    def on_sample(self, count: int) -> "KernelMatrix":
        """The matrix of the first `count` sampled rows."""
        return self.on_rows(self.sample.first(count))

    def on_rows(self, X: Matrix) -> "KernelMatrix":
        """The matrix of some rows in memory. Its passes are silent, and not counted or kept."""
        runner = self.runner.on_driver()
        return KernelMatrix.of(Rows.in_memory(X, runner), self.kernel, runner, self.sample.seed)

    @cached_property
    def _pool(self) -> tuple[Masses, Array]:
        """The rule that weighs rows, and the masses of the first sampled ones."""
        pool = self.sample.first(self.sample.pool_size)
        leverage = Leverage.from_anchors(self.kernel, pool[:N_ANCHORS])
        small = self.on_rows(pool)
        scored = leverage.row_map().collect(small.rows, small.runner)
        masses = Masses.scaled_to(leverage, scored)
        return masses, masses.of(scored)

    def pool_sample(self, count: int, purpose: str, turn: int = 0) -> ImportanceSample:
        """About `count` rows of the sample, in random order, with its far rows favoured.

        Where there are too few to choose from, each `turn` takes other rows as far as it can.
        """
        sample = self.sample
        size = self.sample.pool_size
        if size <= count:
            size = sample.capped(count, least=count)
            held = sample.capped(4 * count, least=count) if turn else size
            return self._uniform_sample(held, (turn * size + np.arange(size)) % held)
        pool = self._uniform_sample(size, slice(size))
        return pool.subsample(self._pool[1], count, sample.seed_for(purpose))[0]

    def _uniform_sample(self, n_held: int, places: Array | slice) -> ImportanceSample:
        # Numbered by their places in the sample, which holds a heavy row many times over.
        rows = self.sample.first(n_held)[places]
        indices = np.arange(n_held)[places]
        own = np.ones(len(indices))
        return ImportanceSample(rows, own * self.size / len(own), indices, own)

    def census(self, gathered: Matrix) -> ImportanceSample:
        own = self.rows.relative_weights(self.runner)
        return ImportanceSample(gathered, own, np.arange(self.size), own)

    def numbered(self, numbers: Array) -> Matrix:
        """Rows of a precomputed kernel, by the numbers that they carry."""
        found = self.rows.take(np.minimum(numbers, self.size - 1), self.runner)
        if (found[:, -1] != numbers).any():
            raise InputError(
                "This solver cannot take weights of 0 with a precomputed kernel. Remove those rows "
                "and columns from the matrix instead."
            )
        return found

    def importance_sample(self, count: int, draw: int = 0, n_components: int = 0) -> Reduction:
        """About `count` of all the rows, by their leverage, and the uncentred trace.

        Each number of `draw` gives another sample. A checkpoint's sample will do, whatever its
        size, if it was drawn for as many components.
        """

        def all_rows() -> tuple[ImportanceSample, float]:
            sample = self.census(self.sample.everything())
            return sample, float(
                self.kernel.checked(sample.multiplicities @ self.kernel.diagonal(sample.rows))
            )

        def finish(*kept: Any) -> tuple[ImportanceSample, float]:
            indices, masses, own, threshold, trace, rows = kept
            rows = self.rows.take(indices, self.runner) if rows is None else rows
            weights = own * np.maximum(1, threshold / masses)
            return ImportanceSample(rows, weights, indices, own), float(trace)

        is_held = self.rows.whole is not None or self.sample.capped(self.size) == self.size
        if count >= self.size and is_held:
            return Reduction("weighing rows", None, (), 0, all_rows)
        weigh, masses = self._pool
        seed = self.sample.seed_for(f"importance sample {draw}")
        keeps_rows = self.rows.whole is None
        threshold = threshold_for(masses, count * len(masses) / self.size)
        rule = PrioritySample(threshold, count + count // 2, seed, keeps_rows)
        args = weigh, self.backend(self.size * N_ANCHORS)
        row_ns = weigh.leverage.rough.features.row_ns(self.rows, costs.USUAL_WIDTH)
        key = seed, keeps_rows, n_components
        return Reduction("weighing rows", rule.of_block, args, row_ns, finish, rule.merge, key=key)

    def reduce(self, *reductions: Reduction) -> list[Any]:
        """Their results, from one pass over the rows."""
        whole = in_one_read(*reductions)
        rows = self.rows
        if (task := whole.task) is None:
            return whole.finish()
        runner = self.runner.with_room_for(whole.task_bytes)
        shared = cache(lambda: [runner.broadcast(arg) for arg in whole.args])
        options: dict[str, Any] = {"combine": whole.combine, "weighted": True}
        options["name"] = getattr(reductions[0].task, "__name__", "")
        steps = rows.steps(
            runner,
            whole.label,
            lambda block: rows.job(task, block, *shared(), **options),
            whole.combine,
            whole.row_ns / runner.speed_up,
            whole.row_bytes + costs.vector_bytes(4, costs.USUAL_WIDTH),
        )
        return whole.finish(*runner.passes.total(whole.label, whole.inputs, steps, whole.combine))

    def trace(self) -> float:
        """Of the uncentred matrix."""
        if self.kernel.base.is_radial:
            return self.size * float(self.kernel.diagonal(self.sample.first(1))[0])
        row_ns = costs.NUMPY_VALUE_NS * self.value_ns * self.runner.speed_up
        diagonal = Reduction("total variance", _block_diagonal_sum, [self.kernel], row_ns, float)
        return float(self.kernel.checked(*self.uncounted().reduce(diagonal)))
