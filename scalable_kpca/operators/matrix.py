"""The kernel matrix of some rows, which is never formed, and what runs passes over it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..backends.choice import choose_backend
from ..data.arrays import Array, Matrix
from ..data.rows import Rows
from ..data.sample import Sample
from ..errors import InputError
from ..parallel import costs
from ..parallel.jobs import add
from ..parallel.runner import Runner
from .importance import (
    N_ANCHORS,
    Draw,
    ImportanceSample,
    Leverage,
    Lottery,
    Masses,
    Selection,
    poisson_subsample,
    threshold_for,
)
from .scaled_kernel import ScaledKernel


def _block_diagonal_sum(
    block: Matrix, start: int, kernel: ScaledKernel, weights: Array | float = 1
) -> tuple[float]:
    return (float((weights * kernel.diagonal(block)).sum(dtype=np.float64)),)


def _nothing(block: Matrix, start: int, **weighted: Array) -> tuple[()]:
    return ()


def _with_draw(
    block: Matrix,
    start: int,
    task: Callable[..., Any],
    lottery: Lottery,
    backend: Backend,
    *args: Any,
    **weighted: Array,
) -> tuple[Any, ...]:
    drawn = lottery.draw(block, start, backend, weighted.get("weights"))
    return *task(block, start, *args, **weighted), *drawn


def _merge_with_draws(combine: Callable[..., Any], rule: Selection, *parts: Any) -> tuple[Any, ...]:
    cut = -len(Draw._fields)
    draws = (Draw(*part[cut:]) for part in parts)
    return *combine(*(part[:cut] for part in parts)), *rule.merge(*draws)


@dataclass
class Survey:
    """Asks the next pass to draw about `count` witnesses as well, which costs no further read."""

    count: int
    pool: tuple[Masses, Array] | None  # None where every row is a witness
    draw: Draw | None = None


@dataclass(frozen=True)
class KernelMatrix:
    rows: Rows
    kernel: ScaledKernel
    runner: Runner
    sample: Sample
    survey: Survey | None = None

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

    def with_room_for(self, bytes_per_task: float) -> "KernelMatrix":
        return replace(self, runner=self.runner.with_room_for(bytes_per_task))

    def uncounted(self) -> "KernelMatrix":
        """This matrix, for work that is checkpointed but is not one of the solver's passes."""
        return replace(self, runner=self.runner.counting_in(self.runner.passes.uncounted()))

    def on_sample(self, count: int) -> "KernelMatrix":
        """The matrix of the first `count` sampled rows."""
        return self.on_rows(self.sample.first(count))

    def on_rows(self, X: Matrix) -> "KernelMatrix":
        """The matrix of some rows in memory. Its passes are silent, and not counted or kept."""
        runner = self.runner.aside()
        return KernelMatrix.of(Rows.in_memory(X, runner), self.kernel, runner, self.sample.seed)

    def sampled_spectrum(self, count: int) -> tuple[Array, float]:
        """The eigenvalues of `count` sampled rows, descending, and their rounding floor."""
        X = self.sample.first(count)
        gram = self.kernel.in_float64().matrix(X, X)
        means = gram.mean(axis=0)
        values = np.linalg.eigvalsh(gram - means - means[:, None] + means.mean())[::-1]
        return values, self.kernel.rounding_floor(len(gram), values[0], abs(gram).max())

    @cached_property
    def _pool(self) -> tuple[Masses, Array]:
        """The rule that weighs rows, and the masses of the first sampled ones."""
        pool = self.sample.first(self.sample.pool_size)
        leverage, small = Leverage.from_anchors(self.kernel, pool[:N_ANCHORS]), self.on_rows(pool)
        scored = leverage.row_map().collect(small.rows, small.runner)
        masses = Masses.scaled_to(leverage, scored)
        return masses, masses.of(scored)

    def pool_sample(self, count: int, purpose: str, turn: int = 0) -> ImportanceSample:
        """About `count` rows of the sample, in random order, with its far rows favoured.

        Where there are too few to choose from, each `turn` takes other rows as far as it can.
        """
        sample, size = self.sample, self.sample.pool_size
        if size <= count:
            size = sample.capped(count, least=count)
            held = sample.capped(4 * count, least=count) if turn else size
            places = (turn * size + np.arange(size)) % held
            return ImportanceSample(
                sample.first(held)[places],
                np.full(size, self.size / size),
                sample.indices[places],
                np.ones(size),
            )
        pool = ImportanceSample(
            sample.first(size),
            np.full(size, self.size / size),
            sample.indices[:size],
            np.ones(size),
        )
        chosen, weights = poisson_subsample(
            pool, self._pool[1], count, int(sample.rng(purpose).integers(2**62))
        )
        return ImportanceSample(pool.rows[chosen], weights, pool.indices[chosen], pool.own[chosen])

    def surveyed(self, count: int) -> "KernelMatrix":
        """This matrix, set to draw about `count` witnesses from all rows during its next pass."""
        return replace(self, survey=Survey(count, self._pool if count < self.size else None))

    def everyone(self, gathered: Matrix) -> ImportanceSample:
        own = self.rows.relative_weights(self.runner)
        return ImportanceSample(gathered, own, np.arange(self.size), own)

    def numbered(self, numbers: Array) -> Matrix:
        """Rows of a precomputed kernel, by the numbers that they carry."""
        found = self.rows.take(np.minimum(numbers, self.size - 1), self.runner)
        if (found[:, -1] != numbers).any():
            raise InputError(
                "With a precomputed kernel, rows of weight 0 shift the landmarks' numbers. Remove "
                "those rows and columns from the matrix instead."
            )
        return found

    def witnesses(self) -> tuple[ImportanceSample, float]:
        """Those of the survey, and the trace. If no pass has drawn them yet, one does now."""
        assert self.survey
        if not self.survey.pool:
            everyone = self.everyone(self.sample.everything())
            return everyone, float(
                self.kernel.checked(everyone.own @ self.kernel.diagonal(everyone.rows))
            )
        if self.survey.draw is None:
            self.uncounted().total("weighing rows", _nothing, (), 0)
        assert self.survey.draw
        indices, masses, own, threshold, diagonal_sum, rows = self.survey.draw
        rows = self.rows.take(indices, self.runner) if rows is None else rows
        return ImportanceSample(rows, own * np.maximum(1, threshold / masses), indices, own), float(
            diagonal_sum
        )

    def _lottery(self, count: int, masses: Masses, sampled: Array) -> Lottery:
        threshold = threshold_for(sampled, count * len(sampled) / self.size)
        # Each pass draws anew: earlier witnesses may have become landmarks, and would flatter them.
        seed = int(self.sample.rng(f"witnesses {self.runner.passes.count}").integers(2**62))
        selection = Selection(count + count // 2, seed)
        return Lottery(masses, threshold, selection, self.rows.whole is None)

    def total(
        self,
        label: str,
        task: Callable[..., Any],
        args: Sequence[Any],
        row_ns: float,
        combine: Callable[..., Any] = add,
        row_bytes: float = 0,
    ) -> Sequence[Any]:
        """One pass: `task(block, start, *args)` for every block, combined into a few arrays.

        Where rows differ in weight, the task also gets `weights`.
        """
        rows, runner, survey, name = self.rows, self.runner, self.survey, task.__name__
        # A back end changes only how a result is rounded.
        inputs: list[Any] = [arg for arg in args if not isinstance(arg, Backend)]
        survey = survey if survey and not survey.draw else None
        if survey and survey.pool:
            lottery = self._lottery(survey.count, *survey.pool)
            task, args = _with_draw, (task, lottery, self.backend(self.size * N_ANCHORS), *args)
            combine = partial(_merge_with_draws, combine, lottery.selection)
            row_ns += lottery.masses.leverage.rough.features.row_ns(rows, 16)
            inputs += [lottery.selection.seed, lottery.keeps_rows]
        shared = cache(lambda: [runner.broadcast(arg) for arg in args])
        steps = rows.steps(
            runner,
            label,
            lambda block: rows.job(
                task, block, *shared(), combine=combine, name=name, weighted=True
            ),
            combine,
            row_ns / runner.speed_up,
            row_bytes + costs.vector_bytes(4, 16),
        )
        result = runner.passes.total(label, inputs, steps, combine)
        if survey and survey.pool:
            cut = -len(Draw._fields)
            result, survey.draw = result[:cut], Draw(*result[cut:])
        return result

    def trace(self) -> float:
        """Of the uncentred matrix."""
        if self.kernel.base.is_radial:
            return self.size * float(self.kernel.diagonal(self.sample.first(1))[0])
        args, row_ns = [self.kernel], 20 * self.value_ns * self.runner.speed_up
        (total,) = self.uncounted().total("total variance", _block_diagonal_sum, args, row_ns)
        return float(self.kernel.checked(total))
