"""The kernel matrix of some rows, and what runs passes over it."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..backends.choice import choose_backend, cpu_backend
from ..data.arrays import Array, Matrix
from ..data.rows import Block, Rows
from ..data.sample import Sample
from ..errors import InputError
from ..parallel import costs
from ..parallel.jobs import Job
from ..parallel.runner import Runner
from .importance import ImportanceSample, PrioritySample, threshold_for
from .leverage import N_ANCHORS, ImportanceRule, Leverage
from .reduction import Reduction, in_one_read
from .scaled_kernel import ScaledKernel

# Later draws take their rows from a sample of up to so many times the size of one draw.
_DISTINCT_DRAWS = 4


def _block_diagonal_sum(
    block: Matrix, start: int, kernel: ScaledKernel, weights: Array | float = 1
) -> tuple[float]:
    return (float((weights * kernel.diagonal(block)).sum(dtype=np.float64)),)


@dataclass
class KernelMatrix:
    """The kernel among some rows, with the runner for passes over them and a sample of them.

    It keeps the importances of the sampled rows once they have been needed.
    """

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
        """The estimated time for one kernel value on one core."""
        return self.kernel.base.value_ns(self.rows.row_values)

    def backend(self, n_values: float, row_bytes: float = 0) -> Backend:
        """The back end for a pass of so many kernel values, with so much memory for each row."""
        return choose_backend(self.runner, n_values, self.rows.row_bytes + row_bytes)

    def host_backend(self, n_points: int) -> Backend:
        """The back end for this process, beside a pass that compares rows with so many points."""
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
    def _pool(self) -> tuple[ImportanceRule, Array]:
        """The rule that gives rows their importances, and those of the first sampled rows."""
        pool = self.sample.first(self.sample.pool_size)
        leverage = Leverage.from_anchors(self.kernel, pool[:N_ANCHORS])
        small = self.on_rows(pool)
        measures = leverage.row_map().collect(small.rows, small.runner)
        rule = ImportanceRule.scaled_to(leverage, measures)
        return rule, rule.of(measures)

    def pool_sample(self, count: int, purpose: str, draw: int = 0) -> ImportanceSample:
        """About `count` rows of the sample, in random order, with its far rows favoured.

        Where there are too few to choose from, each `draw` takes other rows as far as it can.
        """
        sample = self.sample
        if sample.pool_size <= count:
            size = sample.capped(count, least=count)
            n_held = sample.capped(_DISTINCT_DRAWS * count, least=count) if draw else size
            places = (draw * size + np.arange(size)) % n_held
            return self._uniform_sample(n_held, places)

        pool = self._uniform_sample(sample.pool_size, slice(sample.pool_size))
        _, importances = self._pool
        chosen, _ = pool.subsample(importances, count, sample.seed_for(purpose))
        return chosen

    def _uniform_sample(self, n_held: int, places: Array | slice) -> ImportanceSample:
        rows = self.sample.first(n_held)[places]
        # Rows are numbered by their places in the sample, which holds a heavy row many times over.
        indices = np.arange(n_held)[places]
        weights = np.full(len(indices), self.size) / len(indices)
        return ImportanceSample(rows, weights, indices, np.ones(len(indices)))

    def census(self, gathered: Matrix) -> ImportanceSample:
        """All the rows, as a sample in which each stands only for itself."""
        weights = self.rows.relative_weights(self.runner)
        return ImportanceSample(gathered, weights, np.arange(self.size), weights)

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
            trace = sample.multiplicities @ self.kernel.diagonal(sample.rows)
            return sample, float(self.kernel.checked(trace))

        def finish(*kept: Any) -> tuple[ImportanceSample, float]:
            indices, importances, multiplicities, threshold, trace, rows = kept
            if rows is None:
                rows = self.rows.take(indices, self.runner)
            weights = multiplicities * np.maximum(1, threshold / importances)
            return ImportanceSample(rows, weights, indices, multiplicities), float(trace)

        label = "weighing rows"
        is_held = self.rows.whole is not None or self.sample.capped(self.size) == self.size
        if count >= self.size and is_held:
            return Reduction(label, task=None, args=(), row_ns=0, finish=all_rows)

        rule, pool_importances = self._pool
        threshold = threshold_for(pool_importances, count * len(pool_importances) / self.size)
        seed = self.sample.seed_for(f"importance sample {draw}")
        keeps_rows = self.rows.whole is None
        sampler = PrioritySample(threshold, count + count // 2, seed, keeps_rows)
        return Reduction(
            label,
            task=sampler.of_block,
            args=(rule, self.backend(self.size * N_ANCHORS)),
            row_ns=rule.leverage.pilot.features.row_ns(self.rows, costs.USUAL_WIDTH),
            finish=finish,
            combine=sampler.merge,
            key=(seed, keeps_rows, n_components),
        )

    def reduce(self, *reductions: Reduction) -> list[Any]:
        """The results of these reductions, from one pass over the rows."""
        whole = in_one_read(*reductions)
        task = whole.task
        if task is None:
            return whole.finish()
        runner = self.runner.with_room_for(whole.task_bytes)
        name = getattr(reductions[0].task, "__name__", "")

        # The arguments are sent when a job first needs them, which a resumed pass may never do.
        @cache
        def shared_args() -> list[Any]:
            return [runner.broadcast(arg) for arg in whole.args]

        def job_for(block: Block) -> Job:
            return self.rows.job(
                task, block, *shared_args(), combine=whole.combine, name=name, weighted=True
            )

        row_ns = whole.row_ns / runner.speed_up
        row_bytes = whole.row_bytes + costs.vector_bytes(4, costs.USUAL_WIDTH)
        steps = self.rows.steps(runner, whole.label, job_for, whole.combine, row_ns, row_bytes)
        sums = runner.passes.total(whole.label, whole.inputs, steps, whole.combine)
        return whole.finish(*sums)

    def trace(self) -> float:
        """The trace of the uncentred matrix."""
        if self.kernel.base.is_radial:
            return self.size * float(self.kernel.diagonal(self.sample.first(1))[0])
        row_ns = costs.NUMPY_VALUE_NS * self.value_ns * self.runner.speed_up
        diagonal = Reduction("total variance", _block_diagonal_sum, [self.kernel], row_ns, float)
        (trace,) = self.uncounted().reduce(diagonal)
        return float(self.kernel.checked(trace))
