"""What a solver is asked."""

from dataclasses import dataclass, replace

import numpy as np

from ..accuracy.tolerances import Tolerances
from ..data.arrays import Matrix
from ..data.rows import Rows
from ..operators.gram import CentredGram
from ..operators.matrix import KernelMatrix
from ..operators.scaled_kernel import ScaledKernel
from ..parallel.passes import Passes
from .planning.arithmetic import basic_schedule
from .planning.forecasts import pass_ns
from .planning.schedule import Plan, Schedule
from .planning.workload import Workload


@dataclass(frozen=True)
class Problem:
    """A kernel matrix, and what is wanted of it. Passes are run by the matrix, not by the problem.

    Attributes
    ----------
    n_samples, n_features : int
        The numbers of training rows and columns.
    kernel : ScaledKernel
        `kernel.matrix(X, Y)` and `kernel.diagonal(X)` take rows in the input's units.
        `kernel.base` is the `Kernel` itself, with gamma settled.
    n_components : int
        How many of the largest eigenpairs are wanted. At most `n_samples`.
    tol : float or None
        The largest relative eigenvalue error wanted; 0 for working precision.
    score_tol : float or None
        The largest relative error wanted in a component's training scores.
    variance_tol : float or None
        The largest share of the exact components' variance that may be missed.
    max_iter : int or None
        The user's limit on iterations.
    wants_all : bool
        The user named no count, so `n_components` is only a ceiling.
    is_narrow : bool
        The kernel links hardly any two rows.
    is_wide : bool
        The rows are one cloud that spreads over hundreds of dimensions, as embeddings do.
    centring_cancels : bool
        The kernel is so nearly constant that float32 would leave few digits after centring.
    schedule, planned_by
        The planner's choices for this fit, and the solver that they were made for.
    """

    matrix: KernelMatrix
    n_components: int
    tol: float | None = None
    max_iter: int | None = None
    wants_all: bool = False
    is_narrow: bool = False
    score_tol: float | None = None
    variance_tol: float | None = None
    is_wide: bool = False
    centring_cancels: bool = False
    schedule: Schedule | None = None
    planned_by: object = None

    @property
    def rows(self) -> Rows:
        return self.matrix.rows

    @property
    def kernel(self) -> ScaledKernel:
        return self.matrix.kernel

    @property
    def n_samples(self) -> int:
        return self.matrix.size

    @property
    def n_features(self) -> int:
        return self.rows.n_columns

    @property
    def seed(self) -> int:
        return self.matrix.sample.seed

    @property
    def passes(self) -> Passes:
        return self.matrix.runner.passes

    @property
    def value_cost(self) -> float:
        """Rough nanoseconds for one kernel value on one core."""
        return self.matrix.value_ns

    @property
    def tolerances(self) -> Tolerances:
        return Tolerances(self.tol, self.score_tol, self.variance_tol)

    @property
    def workload(self) -> Workload:
        """The numbers that the planner goes by."""
        rows = self.rows
        runner = self.matrix.runner
        return Workload(
            n_rows=rows.n_rows,
            n_columns=rows.n_columns,
            n_components=self.n_components,
            kernel=self.kernel.base,
            tolerances=self.tolerances,
            wants_all=self.wants_all,
            max_iter=self.max_iter,
            dtype=self.kernel.dtype,
            sparse_row_values=rows.row_values if rows.is_sparse else None,
            is_in_memory=rows.whole is not None,
            is_on_cluster=runner.client is not None,
            has_checkpoint=runner.passes.checkpoint is not None,
            spare_bytes=runner.budget.spare(0),
            has_device=runner.device is not None,
            speed_up=runner.speed_up,
            is_narrow=self.is_narrow,
            is_wide=self.is_wide,
            centring_cancels=self.centring_cancels,
            is_tol_default=bool(self.schedule and self.schedule.is_tol_default),
        )

    def with_plan(self, plan: Plan, planned_by: object = None) -> "Problem":
        """This problem with a plan's schedule in force: its precision, back end and tolerances."""
        schedule = plan.schedule or basic_schedule(self.workload, plan.solver, None)
        compiles = None if schedule.back_end is None else schedule.back_end == "compiled"
        kernel = replace(self.kernel, dtype=np.dtype(schedule.precision))
        matrix = replace(self.matrix, kernel=kernel, runner=self.matrix.runner.compiling(compiles))
        return replace(
            self,
            matrix=matrix,
            tol=schedule.tolerances.tol,
            schedule=schedule,
            planned_by=planned_by,
        )

    def pass_cost(self, n_values: float, n_vectors: float = 0) -> float:
        """Rough nanoseconds to make this many kernel values and multiply them by some vectors."""
        return pass_ns(self.workload, n_values, n_vectors)

    def spare_memory(self, needed: float) -> float:
        """The bytes of `memory_limit` left beside `needed`. Negative if it does not fit."""
        return self.matrix.runner.budget.spare(needed)

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend only on `random_state` and `purpose`."""
        return self.matrix.sample.rng(purpose)

    def sample(self, count: int) -> Matrix:
        """Up to `count` training rows, at most 100,000, in one random order."""
        return self.matrix.sample.first(count)

    def gram(self, n_passes: int = 10) -> CentredGram:
        """The centred Gram matrix as a scipy `LinearOperator`. This gathers the training rows.

        `n_passes` is a guess at how often it will be applied.
        """
        return CentredGram(self.matrix, n_passes)

    def on_sample(self, count: int) -> "Problem":
        """The same problem on `sample(count)`. Its passes are not counted."""
        return replace(self, matrix=self.matrix.on_sample(count))
