"""The first step of a fit: one read of the data, which settles the scaling and the kernel."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.tokenize import tokenize

from ...backends.choice import resident
from ...data.arrays import FLOAT32, FLOAT64, Array, DType
from ...data.moments import Moments
from ...data.rows import Rows
from ...data.sample import Sample
from ...data.weights import Weighing
from ...errors import MemoryLimitError
from ...kernels import Kernel
from ...operators.covariance import feature_moments
from ...operators.features import Coordinates
from ...operators.matrix import KernelMatrix
from ...operators.scaled_kernel import ScaledKernel
from ...parallel import costs
from ...parallel.checkpoint import Checkpoint
from ...parallel.memory import format_size
from ...parallel.passes import Passes
from ...parallel.runner import Runner
from ...storage.locations import Location
from .gamma import settle_gammas
from .scaling import choose_scaling
from .settings import Settings, draw_seed

# A slow kernel remembers a float64 value and a flag for each pair of rows.
_REMEMBERED_PAIR_BYTES = 9


class Description(NamedTuple):
    """What the first read of the data settles.

    Attributes
    ----------
    matrix : KernelMatrix
    columns : Moments
    gamma : float
    dtype : numpy dtype
        The type of the results.
    started, n_reads
        The clock when the fit began, and a function that counts the reads of the input since then.
    mean_weight : float
        In a stream it is that of all batches, although `matrix` holds only the last.
    """

    matrix: KernelMatrix
    columns: Moments
    gamma: float
    dtype: DType
    started: float
    n_reads: Callable[[], float]
    mean_weight: float


def output_dtype(input_dtype: DType) -> DType:
    return FLOAT32 if input_dtype == FLOAT32 else FLOAT64


def describe(
    settings: Settings,
    given: Rows,
    runner: Runner,
    checkpoint: Location | None = None,
    weights: Rows | None = None,
) -> Description:
    started = time.perf_counter()
    reads_before = given.reads.count
    seed = draw_seed(settings.random_state)
    if given.is_sparse:
        runner = _with_room_for_columns(given, runner)
    base = settings.kernel.bound_to(given.column_names, given.n_columns)
    store = None
    if checkpoint is not None:
        store = Checkpoint(checkpoint, vars(settings), seed, runner.verbose)
        runner = runner.counting_in(Passes(store))
        seed = store.seed

    weighing = Weighing.of(weights, runner)
    rows = weighing.applied_to(given, runner)
    sample = Sample(rows, runner, seed)
    columns, fingerprint = sample.with_first_look()
    if store is not None:
        store.bind(f"{fingerprint} {weighing.digest} {tokenize(base)}")
        columns = Moments(*runner.passes.pin("columns", columns))

    dtype = output_dtype(rows.dtype)
    kernel = ScaledKernel(base, dtype, choose_scaling(settings, rows, columns, sample))
    if base.takes_raw_rows:
        runner = _remember_values(kernel, rows, runner)
    training = base.training_rows(given)
    held = resident(rows if training is given else weighing.applied_to(training, runner), runner)
    matrix = KernelMatrix(held, kernel, runner, sample.of(held))
    gamma = settle_gammas(settings.gamma, matrix, columns)
    _adapt(matrix, columns)

    def n_reads() -> float:
        return given.reads.count - reads_before

    return Description(matrix, columns, gamma, dtype, started, n_reads, rows.mean_weight)


def _with_room_for_columns(rows: Rows, runner: Runner) -> Runner:
    """Sparse rows may be short and still have millions of columns, each with its statistics."""
    needed = costs.COLUMN_BYTES * rows.n_columns * runner.budget.n_threads
    if 2 * needed > runner.budget.limit:
        raise MemoryLimitError(
            f"{rows.n_columns:,} columns need a memory_limit of {format_size(2 * needed)}. Raise "
            "it, use fewer threads, or drop the columns that are all zero."
        )
    return runner.reserving(needed)


def _remember_values(kernel: ScaledKernel, rows: Rows, runner: Runner) -> Runner:
    """Let a kernel that calls Python for each value keep them all, if there is room."""
    table_bytes = _REMEMBERED_PAIR_BYTES * rows.n_rows**2
    # The workers of a cluster have no such table in common.
    if runner.client is not None or table_bytes >= runner.budget.limit / 2:
        return runner
    kernel.base.remember(kernel.scaling.raw(rows.gather(runner)))
    return runner.reserving(table_bytes)


def _adapt(matrix: KernelMatrix, columns: Moments) -> None:
    """Show each part of the kernel the spread of its columns, by scipy's convention of N - 1."""
    kernel = matrix.kernel.in_float64()
    n_copies = columns.n_rows * matrix.rows.mean_weight
    correction = n_copies / (n_copies - 1) if n_copies > 1 else 1

    def covariance(leaf: Kernel) -> Array:
        reduction = feature_moments(matrix, Coordinates(kernel, len(columns.mean)), np.array(1.0))
        (moments,) = matrix.uncounted().reduce(reduction)
        (scatter,) = matrix.runner.passes.pin("covariance", [moments.scatter])
        return leaf.view_of(leaf.view_of(scatter).T) * correction / columns.n_rows

    deviations = np.sqrt(correction * columns.variance)[None] / kernel.scaling.units
    for leaf in kernel.base.leaf_kernels():
        leaf.adapt(leaf.view_of(deviations)[0] ** 2, partial(covariance, leaf))
