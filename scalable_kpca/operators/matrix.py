"""The kernel matrix of some rows, which is never formed, and what runs passes over it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..backends.choice import choose_backend
from ..data.arrays import Matrix
from ..data.rows import Rows
from ..data.sample import Sample
from ..parallel.checkpoint import Passes
from ..parallel.jobs import add
from ..parallel.runner import Runner
from .scaled_kernel import ScaledKernel


def _block_diagonal_sum(block: Matrix, start: int, kernel: ScaledKernel) -> tuple[float]:
    return (float(kernel.diagonal(block).sum(dtype=np.float64)),)


@dataclass(frozen=True)
class KernelMatrix:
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

    def with_room_for(self, bytes_per_task: float) -> "KernelMatrix":
        return replace(self, runner=self.runner.with_room_for(bytes_per_task))

    def uncounted(self) -> "KernelMatrix":
        """This matrix, for work that is checkpointed but is not one of the solver's passes."""
        return replace(self, runner=self.runner.counting_in(self.runner.passes.uncounted()))

    def on_sample(self, count: int) -> "KernelMatrix":
        """The matrix of the first `count` sampled rows. Its passes are not counted or kept."""
        runner = self.runner.counting_in(Passes())
        rows = Rows.in_memory(self.sample.first(count), runner)
        return KernelMatrix.of(rows, self.kernel, runner, self.sample.seed)

    def total(
        self,
        label: str,
        task: Callable[..., Any],
        args: Sequence[Any],
        row_ns: float,
        combine: Callable[..., Any] = add,
        row_bytes: float = 0,
    ) -> Sequence[Any]:
        """One pass: `task(block, start, *args)` for every block, combined into a few arrays."""

        def compute() -> Any:
            rows, runner = self.rows, self.runner
            shared = [runner.broadcast(arg) for arg in args]
            blocks = rows.blocks(runner, row_ns / runner.speed_up, row_bytes)
            return runner.total(
                [rows.job(task, block, *shared) for block in blocks], label, combine
            )

        # A back end changes only how a result is rounded.
        inputs = task.__name__, [arg for arg in args if not isinstance(arg, Backend)]
        return self.runner.passes.run(inputs, compute)

    def trace(self) -> float:
        """Of the uncentred matrix."""
        if self.kernel.base.is_radial:
            return self.size * float(self.kernel.diagonal(self.sample.first(1))[0])
        args, row_ns = [self.kernel], 20 * self.value_ns * self.runner.speed_up
        (total,) = self.uncounted().total("total variance", _block_diagonal_sum, args, row_ns)
        return float(self.kernel.checked(total))
