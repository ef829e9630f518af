"""From data and settings to a `Problem`: scaling, gamma, precision, and warnings about them."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.tokenize import tokenize

from ...backends.choice import resident
from ...data.arrays import FLOAT32, FLOAT64, Array, DType, Matrix, dense
from ...data.moments import Moments
from ...data.rows import Rows
from ...data.sample import Sample
from ...data.scaling import Scaling
from ...data.weights import Weighing
from ...errors import InputError, KernelWarning, MemoryLimitError, SettingError, warn
from ...kernels import Kernel
from ...kernels.pairings import PAIRINGS
from ...operators.covariance import feature_moments
from ...operators.features import Coordinates
from ...operators.matrix import KernelMatrix
from ...operators.scaled_kernel import ScaledKernel
from ...parallel import costs
from ...parallel.checkpoint import Checkpoint
from ...parallel.memory import format_size
from ...parallel.passes import Passes
from ...parallel.runner import Runner
from ...solvers.problem import Problem
from ...storage.locations import Location
from .settings import Settings, check_gamma, draw_seed

_MEDIAN_ROWS = 1000
_WIDE_COLUMNS = 100, 4096  # with fewer, landmarks soon span them all; with more, eigh is slow
_FLAT_PLACES = 5, 50  # per cent of the way down a spectrum,
_FLAT = 0.1  # between which a flat one falls to no less than this
_ROWS_PER_COLUMN = 8  # with fewer, that many landmarks save little


class Description(NamedTuple):
    """What the first read of the data settles."""

    matrix: KernelMatrix
    columns: Moments
    gamma: float
    dtype: DType  # of the results
    started: float
    n_reads: Callable[[], float]  # of the input, since then
    mean_weight: float  # in a stream, of all batches, while `matrix` holds only the last


def output_dtype(input_dtype: DType) -> DType:
    return FLOAT32 if input_dtype == FLOAT32 else FLOAT64


def _with_room_for_columns(rows: Rows, runner: Runner) -> Runner:
    """Sparse rows may be short and still have millions of columns, each with its statistics."""
    needed = costs.COLUMN_BYTES * rows.n_columns * runner.budget.n_threads * rows.is_sparse
    if 2 * needed > runner.budget.limit:
        raise MemoryLimitError(
            f"{rows.n_columns:,} columns need a memory_limit of {format_size(2 * needed)}. Raise "
            "it, use fewer threads, or drop the columns that are all zero."
        )
    return runner.reserving(needed)


def describe(
    settings: Settings,
    given: Rows,
    runner: Runner,
    checkpoint: Location | None = None,
    weights: Rows | None = None,
) -> Description:
    started = time.perf_counter()
    seed = draw_seed(settings.random_state)
    reads_before = given.reads.count
    runner.fit_values = given.n_rows * costs.LEAST_ROW_VALUES
    runner = _with_room_for_columns(given, runner)
    base = settings.kernel.bound_to(given.column_names, given.n_columns)
    store = checkpoint and Checkpoint(checkpoint, vars(settings), seed, runner.verbose)
    if store:
        runner = runner.counting_in(Passes(store))
        seed = store.seed
    weighing = Weighing.of(weights, runner)
    sample = Sample(rows := weighing.applied_to(given, runner), runner, seed)
    columns, fingerprint = sample.with_first_look()
    if store:
        store.bind(f"{fingerprint} {weighing.digest} {tokenize(base)}")
        columns = Moments(*runner.passes.pin("columns", columns))
    dtype = output_dtype(rows.dtype)
    kernel = ScaledKernel(base, dtype, _scaling(settings, rows, columns, sample))
    # A value of 8 bytes and a flag for each pair. Workers have no such table in common.
    is_small = (table_bytes := 9 * rows.n_rows**2) < runner.budget.limit / 2
    if base.takes_raw_rows and is_small and runner.client is None:
        base.remember(kernel.scaling.raw(rows.gather(runner)))
        runner = runner.reserving(table_bytes)
    training = base.training_rows(given)
    held = resident(rows if training is given else weighing.applied_to(training, runner), runner)
    matrix = KernelMatrix(held, kernel, runner, sample.of(held))
    gamma = _settle_gammas(settings.gamma, kernel, columns, matrix.sample, runner.passes)
    _adapt(matrix, columns)
    return Description(
        matrix,
        columns,
        gamma,
        dtype,
        started,
        lambda: given.reads.count - reads_before,
        rows.mean_weight,
    )


def pose(settings: Settings, data: Description) -> Problem:
    """Look at the kernel on a few rows, settle the precision, and state what is wanted."""
    matrix = data.matrix
    kernel = data.matrix.kernel
    X = matrix.sample.first(costs.PROBE_ROWS if matrix.value_ns < costs.PYTHON_VALUE_NS else 8)
    gram = kernel.in_float64().matrix(X, X)
    size = abs(gram).max()
    if not kernel.base.has_coordinates and abs(gram - gram.T).max() > 1e-4 * size:
        raise InputError(
            "A precomputed matrix must be symmetric. Give both of its triangles, with the rows in "
            "the order of the columns."
        )
    # float32 would leave too few digits where centring cancels nearly all of K, where the last
    # components are wanted, or for a tight tolerance.
    wants_all = settings.n_components is None
    is_demanding = kernel.base.has_coordinates and (wants_all or 0 < (settings.tol or 0) < 1e-6)
    if abs(gram.diagonal().mean() - gram.mean()) < 1e-3 * size or is_demanding:
        matrix = replace(matrix, kernel=kernel.in_float64())
    is_narrow = kernel.base.is_radial and _judge_width(data, X, gram / (size or 1))
    count = settings.count or (matrix.rows.n_columns if kernel.base.is_linear else matrix.size)
    return Problem(
        matrix,
        min(count, matrix.size),
        settings.tol,
        settings.max_iter,
        wants_all,
        is_narrow,
        settings.score_tol,
        settings.variance_tol,
        not is_narrow and _is_wide(matrix, X, gram),
    )


def _is_wide(matrix: KernelMatrix, X: Matrix, gram: Array) -> bool:
    """Whether k(x, y) is near k(x, mean) k(y, mean), and no few directions hold the variance."""
    kernel = matrix.kernel.in_float64()
    width = X.shape[1]
    fewest, most = _WIDE_COLUMNS
    is_euclidean = kernel.base.pairing == "sqeuclidean" and kernel.base.sees_whole_rows
    is_repaid = fewest <= width <= min(most, matrix.size / _ROWS_PER_COLUMN)
    has_room = matrix.runner.budget.spare(2 * costs.scatter_bytes(width)) > 0
    if not (is_euclidean and is_repaid and has_room) or matrix.rows.is_sparse:
        return False
    heights = kernel.matrix(X, kernel.scaling.inverse(np.zeros((1, width))))
    is_one_cloud = 2 * heights.mean() ** 2 > gram[np.triu_indices(len(X), 1)].mean() * gram[0, 0]
    values = np.linalg.eigvalsh((linear := heights * kernel.scaling(X)) @ linear.T)[::-1]
    early, late = values[np.array(_FLAT_PLACES) * min(X.shape) // 100]
    return bool(is_one_cloud and late > _FLAT * early)


def _safe_shift(mean: Array, sample: Sample) -> Array:
    """The mean, unless a fill value has dragged it so far that it would round other values away."""
    far = np.flatnonzero(mean)
    values = dense(sample.first(sample.capped(costs.PROBE_ROWS))[:, far]).astype(float)
    reach = 1e6 * np.min(abs(values), axis=0, where=values != 0, initial=np.inf)
    dragged = abs(mean[far]) > reach
    shift = mean.copy()
    middle = np.median(values[:, dragged], axis=0)
    shift[far[dragged]] = np.where(abs(middle) > reach[dragged], 0, middle)
    return shift


def _scaling(settings: Settings, rows: Rows, columns: Moments, sample: Sample) -> Scaling:
    standardize = settings.standardize
    ignores_shifts = settings.kernel.ignores_shifts
    if standardize and any(leaf.takes_amounts for leaf in settings.kernel.leaf_kernels()):
        raise SettingError(
            "This distance compares amounts, in which 0 means absent, and standardize=True would "
            "centre them. Leave it out."
        )
    if standardize and rows.is_sparse and not ignores_shifts:
        raise SettingError(
            "standardize=True would make sparse data dense for this kernel. Scale it first with "
            "StandardScaler(with_mean=False), or pass a dense array."
        )
    deviation = np.sqrt(columns.variance)
    varies = deviation > 4 * np.spacing(np.abs(columns.mean))
    scale = np.where(varies, deviation, 1) if standardize else None
    shift = None
    if ignores_shifts:  # removing the mean then keeps large offsets from eating the digits
        # A column whose mean is large beside its spread has few zeros to lose.
        offset = abs(columns.mean) > 4 * deviation if rows.is_sparse else True
        shift = _safe_shift(columns.mean * offset, sample) if np.any(offset) else None
    elif standardize:
        shift = columns.mean
    return Scaling(shift, scale, rows.is_sparse and settings.kernel.has_coordinates)


def _settle_gammas(
    rule: Any, kernel: ScaledKernel, columns: Moments, sample: Sample, passes: Passes
) -> float:
    """Give each part of the kernel its gamma, by its own rule or `rule`. Returns the first."""
    gammas = []
    leaves = kernel.base.leaf_kernels()
    for leaf in [each for each in leaves if hasattr(each, "gamma")] or leaves[:1]:
        own = getattr(leaf, "gamma", None)
        check_gamma(own)
        chosen = _choose_gamma(
            rule if own is None else own, replace(kernel, base=leaf), columns, sample
        )
        gammas.append(float(passes.pin("gamma", [chosen])[0]))
        if hasattr(leaf, "gamma"):
            leaf.gamma = gammas[-1]
    return gammas[0]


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


def _choose_gamma(rule: Any, kernel: ScaledKernel, columns: Moments, sample: Sample) -> float:
    deviation = kernel.base.view_of(np.sqrt(columns.variance)[None] / kernel.scaling.units)[0]
    if rule is None:
        return 1 / len(deviation)
    if rule == "scale":  # each column's own variance, so that no offset matters
        return float(1 / (deviation @ deviation)) if deviation.any() else 1.0
    return median_gamma(kernel, sample.first(_MEDIAN_ROWS)) if rule == "median" else float(rule)


def median_gamma(kernel: ScaledKernel, X: Matrix) -> float:
    """One over the median distance between different rows, in the measure that gamma multiplies."""
    X = kernel.base.view_of(kernel.scaling(X))
    metric = getattr(kernel.base, "metric", None)
    pairing = PAIRINGS["cityblock" if metric == "cityblock" else "sqeuclidean"]
    distances = pairing.matrix(X, X)[np.triu_indices(X.shape[0], 1)]
    distances = distances[distances > 0]
    return float(1 / np.median(distances)) if len(distances) else 1.0


def _judge_width(data: Description, X: Matrix, gram: Array) -> bool:
    """Warn of a gamma that is far off. Returns whether the kernel links hardly any two rows."""
    kernel = data.matrix.kernel
    n_rows = data.matrix.size
    # Duplicate rows are alike at any gamma, so they say nothing about it.
    seen = kernel.base.view_of(kernel.scaling(X))
    signature = seen @ np.cos(np.arange(1, seen.shape[1] + 1))
    different = np.abs(signature[:, None] - signature) > 1e-12 * np.abs(signature)
    if np.count_nonzero(different) < 12:
        return False
    similarity = gram[different].mean()
    # Among many rows, it is enough that they together weigh less than a row's own entry.
    isolated = similarity * n_rows < (1 if n_rows >= costs.PROBE_ROWS else 1e-2)
    if isolated or similarity > 1 - 1e-6:
        fault, looks = ("large", "the identity") if isolated else ("small", "constant")
        warn(
            f"gamma={data.gamma:.3g} is too {fault} for this data: the kernel matrix is "
            f"nearly {looks}, so the components mean little. Try "
            f"gamma={median_gamma(kernel, X):.3g} (gamma='median'), or standardize=True.",
            KernelWarning,
        )
    return bool(similarity < 1e-3)
