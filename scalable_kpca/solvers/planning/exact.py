"""Plans for the routes that find the true eigenpairs."""

from dataclasses import replace

import numpy as np

from ...data.arrays import FLOAT64
from ..krylov import block_size
from . import forecasts
from .arithmetic import back_end, basic_schedule, precision
from .low_rank import has_axis_landmarks, landmark_rule, most_landmarks
from .schedule import BackEnd, Kept, KrylovSchedule, Plan, StartSchedule
from .workload import Workload

DEFAULT_MAX_ITER = 300
MOST_PCA_COLUMNS = 4096

# Beside its matrix, the dense solver holds copies of each eigenvector, and LAPACK's work space.
_EIGENVECTOR_COPIES = 4
_LAPACK_VECTORS = 128
# From this share of the eigenpairs on, divide and conquer is the quicker. It holds three matrices.
_DIVIDING_SHARE = 1 / 12
_DIVIDING_MATRICES = 3
# Its work space is counted in 32 bits, which overflow from this order on.
_MOST_DIVIDED_ROWS = 32_000

# Lanczos multiplies about so many vectors: some for each component and each column of its block.
_LEAST_LANCZOS_VECTORS = 16
_VECTORS_PER_COMPONENT = 2
_VECTORS_PER_BLOCK_COLUMN = 6
# Its basis has room for so many times that number, so that it seldom restarts.
_BASIS_ROOM = 1.5
# Its answer is held so many times: with products and spare vectors, and in the search's basis.
_ANSWER_COPIES = 6
# For so many components, multiplying a block of vectors at once saves more than the block wastes.
_BLOCKED_COMPONENTS = 100
_LANCZOS_BLOCK = 32

# With more rows than these, a cluster keeps the tiles. With fewer, a task is slower than a product.
_LEAST_DISTRIBUTED_ROWS = 1500
# A stored value of a sparse row takes as long to multiply as so many entries of a kept matrix.
_ROWS_PER_STORED_VALUE = 8

# Block Lanczos needs so many blocks of vectors: for its smallest basis, and to work in.
_LEAST_BASIS_BLOCKS = 2
_WORK_BLOCKS = 7
# With more memory its basis grows to so many vectors, or by two blocks.
_BASIS_VECTORS = 96
# A preconditioner gains no pass from more vectors than these, within a range of blocks.
_PRECONDITIONER_VECTORS = 80
_LEAST_PRECONDITIONER_BLOCKS = 2
_MOST_PRECONDITIONER_BLOCKS = 4
# It usually takes so many passes, depending on the tolerance.
_TIGHT_TOL = 1e-9
_USUAL_PASSES = 2
_TIGHT_PASSES = 3
_ALL_DIGITS_PASSES = 6
# After a start that may have missed a component, it takes so many to rule that out.
_POOR_START_PASSES = 10
# Passes over fewer kernel values are too short for float32 to repay its extra steps.
_LEAST_FLOAT32_VALUES = 6e7

# Block Lanczos is given at least so many passes before the dense solver takes over.
_LEAST_PASSES = 20

# The start has 4 √N landmarks, which cost a small part of one pass.
_START_LANDMARKS_PER_ROOT = 4
_MOST_START_LANDMARKS = 1000
# With fewer landmarks for each vector, the last vectors are too poor to help.
_START_LANDMARKS_PER_VECTOR = 2.5
# A check of the start on more than this share of the rows costs as much as it saves.
_CHECKED_SHARE = 1 / 4
_LEAST_CHECKED_ROWS = 100
_MOST_CHECKED_ROWS = 6000
# The check holds four float64 matrices among its rows.
_CHECKED_PAIR_BYTES = 32


def suits_pca(work: Workload, most_columns: int = MOST_PCA_COLUMNS) -> bool:
    """Whether the d x d covariance of the columns gives the answer, and fits in memory."""
    if not work.kernel.gives_pca or work.n_columns > min(most_columns, MOST_PCA_COLUMNS):
        return False
    return plan_pca(work).fits(work.spare_bytes)


def plan_pca(work: Workload) -> Plan:
    schedule = basic_schedule(work, "pca", back_end(work, n_values=0))
    if work.kernel.is_linear:  # Its columns may be in units that are far apart.
        schedule = replace(schedule, precision=FLOAT64.name)
    memory = forecasts.scatter_bytes(work.n_columns)
    return Plan("pca", memory, 1, forecasts.pca_ns(work), schedule=schedule)


def plan_dense(work: Workload) -> Plan:
    n_vectors = _EIGENVECTOR_COPIES * work.n_components + _LAPACK_VECTORS
    memory = forecasts.vector_bytes(work.n_rows, n_vectors) + forecasts.gathered_bytes(work)
    matrix_bytes = work.n_rows**2 * precision(work).itemsize
    memory += matrix_bytes
    eigh_ns = forecasts.eigh_ns(work.n_rows, work.n_components)
    schedule = basic_schedule(work, "exact", back_end(work, work.n_pairs))
    schedule = replace(schedule, in_child_process=forecasts.needs_interrupting(eigh_ns))
    schedule = replace(schedule, dense_method="bisection")
    dividing_bytes: float = work.n_rows * work.n_components * precision(work).itemsize
    dividing_bytes += _DIVIDING_MATRICES * matrix_bytes + forecasts.gathered_bytes(work)
    wants_many = work.n_components >= _DIVIDING_SHARE * work.n_rows
    if wants_many and 1 < work.n_rows <= _MOST_DIVIDED_ROWS and dividing_bytes <= work.spare_bytes:
        schedule = replace(schedule, dense_method="divide and conquer")
        memory = max(memory, dividing_bytes)
    nanoseconds = forecasts.pass_ns(work, work.n_pairs) + eigh_ns
    return Plan("exact", memory, 1, nanoseconds, schedule=schedule)


def has_sparse_factor(work: Workload) -> bool:
    """Whether the Gram matrix is P Pᵀ for sparse rows P, which multiply far faster than it does."""
    is_thin = _ROWS_PER_STORED_VALUE * work.row_values < work.n_rows
    return work.kernel.gives_pca and work.is_sparse and is_thin and not work.has_device


def _lanczos_sizes(work: Workload) -> tuple[KrylovSchedule, int]:
    """The sizes of an iteration that keeps nothing, and its usual number of passes."""
    count = work.n_components
    width = _LANCZOS_BLOCK if count >= _BLOCKED_COMPONENTS else 1
    n_vectors = _LEAST_LANCZOS_VECTORS + _VECTORS_PER_COMPONENT * count
    n_vectors += _VECTORS_PER_BLOCK_COLUMN * width
    n_basis = min(work.n_rows, int(_BASIS_ROOM * n_vectors))
    # This balances the time of the checks against that of the vectors which come too late.
    check_ns = forecasts.ritz_ns(n_vectors)
    vector_ns = forecasts.kept_product_ns(work, width) / width
    per_check = int(np.sqrt(n_vectors * check_ns / vector_ns / 2)) + 1
    most_iterations = work.max_iter or DEFAULT_MAX_ITER
    sizes = KrylovSchedule(width, n_basis, most_iterations, "nothing", 0, per_check)
    return sizes, n_vectors // width


def plan_lanczos(work: Workload) -> Plan:
    sizes, n_passes = _lanczos_sizes(work)
    n_vectors = sizes.basis_vectors + _ANSWER_COPIES * (work.n_components + sizes.block_width)
    memory = forecasts.vector_bytes(work.n_rows, n_vectors) + forecasts.gathered_bytes(work)
    memory += forecasts.scatter_bytes(sizes.basis_vectors) / 2

    factor_bytes = int(forecasts.points_bytes(work.n_rows, work.row_bytes))
    if has_sparse_factor(work) and memory + factor_bytes <= work.spare_bytes:
        sizes = replace(sizes, kept="factor", kept_bytes=factor_bytes)
        schedule = replace(basic_schedule(work, "lanczos", "numpy"), krylov=sizes)
        nanoseconds = n_passes * sizes.block_width * forecasts.sparse_product_ns(work)
        return Plan("lanczos", memory + factor_bytes, n_passes, nanoseconds, schedule=schedule)

    # It takes so many passes that it keeps all that it can.
    kept, kept_bytes = _what_to_keep(work, work.spare_bytes - memory)
    suits_workers = work.is_on_cluster and work.n_rows > _LEAST_DISTRIBUTED_ROWS
    if kept_bytes >= 2 * _triangle_bytes(work) and not suits_workers:
        kept = "matrix"
    n_evaluations = 1 if kept_bytes >= _triangle_bytes(work) else n_passes
    n_values = n_evaluations * work.n_pairs
    nanoseconds = forecasts.pass_ns(work, n_values)
    nanoseconds += n_passes * forecasts.kept_product_ns(work, sizes.block_width)
    sizes = replace(sizes, kept=kept, kept_bytes=kept_bytes)
    schedule = replace(basic_schedule(work, "lanczos", back_end(work, n_values)), krylov=sizes)
    return Plan("lanczos", memory, n_passes, nanoseconds, schedule=schedule)


def plan_block_lanczos(
    work: Workload, asked_width: int | None = None, has_poor_start: bool = False
) -> Plan:
    width = block_size(work.n_components)
    if asked_width is not None:
        width = max(asked_width, work.n_components + 1)
    width = min(width, work.n_rows)
    block_bytes = forecasts.vector_bytes(work.n_rows, width)
    # Each block of the basis is held with its product.
    memory = (2 * _LEAST_BASIS_BLOCKS + _WORK_BLOCKS) * block_bytes + forecasts.gathered_bytes(work)
    n_passes = _POOR_START_PASSES if has_poor_start else _usual_passes(work)

    # Spare memory goes to the preconditioner, then to a longer basis, and then to kernel tiles.
    spare_blocks = max(0, work.spare_bytes - memory) / block_bytes
    useful_blocks = np.clip(
        _PRECONDITIONER_VECTORS / width, _LEAST_PRECONDITIONER_BLOCKS, _MOST_PRECONDITIONER_BLOCKS
    )
    n_preconditioning = int(min(spare_blocks / 2, useful_blocks))
    spare_blocks -= n_preconditioning
    n_more = int(min(spare_blocks / 2, max(2, _BASIS_VECTORS // width - _LEAST_BASIS_BLOCKS)))
    spare_blocks -= 2 * n_more
    chosen, kept, kept_bytes = _block_arithmetic(work, n_passes, spare_blocks * block_bytes)

    sizes = KrylovSchedule(
        block_width=width,
        basis_vectors=(_LEAST_BASIS_BLOCKS + n_more) * width,
        most_iterations=work.max_iter or DEFAULT_MAX_ITER,
        kept=kept,
        kept_bytes=kept_bytes,
        may_use_float32=work.n_pairs > _LEAST_FLOAT32_VALUES,
        start=plan_start(work, width, n_preconditioning * width),
    )
    n_evaluations = 1 if kept_bytes >= _triangle_bytes(work) else n_passes
    n_vectors = 2 * width * n_passes / n_evaluations
    nanoseconds = forecasts.pass_ns(work, n_evaluations * work.n_pairs, n_vectors)
    nanoseconds += forecasts.OVERHEAD_NS
    schedule = replace(basic_schedule(work, "block_lanczos", chosen), krylov=sizes)
    return Plan("block_lanczos", memory, n_passes, nanoseconds, schedule=schedule)


def plan_block_or_dense(work: Workload) -> Plan:
    """Block Lanczos, which gives way to the dense solver once that would have been cheaper."""
    iterative = plan_block_lanczos(work)
    dense = plan_dense(work)
    break_even = int(iterative.passes * dense.nanoseconds / iterative.nanoseconds)
    if work.max_iter or break_even > DEFAULT_MAX_ITER or not dense.fits(work.spare_bytes):
        return iterative
    assert iterative.schedule and iterative.schedule.krylov
    most = max(break_even, _LEAST_PASSES)
    sizes = replace(iterative.schedule.krylov, most_iterations=most, dense_fallback=True)
    return iterative._replace(schedule=replace(iterative.schedule, krylov=sizes))


def plan_start(work: Workload, width: int, n_preconditioning: int) -> StartSchedule:
    """A Nyström fit that gives one block of vectors, and so many more."""
    n_vectors = width + n_preconditioning
    by_rows = min(_START_LANDMARKS_PER_ROOT * work.n_rows**0.5, _MOST_START_LANDMARKS)
    wanted = int(max(_START_LANDMARKS_PER_VECTOR * n_vectors, by_rows))
    if has_axis_landmarks(work):
        wanted += work.n_columns
    n_landmarks = most_landmarks(work, wanted)
    if not n_vectors < n_landmarks < work.n_rows:
        n_landmarks = 0
    by_time = min(_LEAST_CHECKED_ROWS + _CHECKED_SHARE * work.n_rows, _MOST_CHECKED_ROWS)
    n_checked = int(min(by_time, np.sqrt(work.spare_bytes / _CHECKED_PAIR_BYTES)))
    return StartSchedule(n_landmarks, landmark_rule(work), n_preconditioning, n_checked)


def _usual_passes(work: Workload) -> int:
    if work.tolerances.wants_all_digits:
        return _ALL_DIGITS_PASSES
    return _USUAL_PASSES if work.tolerances.eigenvalue_error >= _TIGHT_TOL else _TIGHT_PASSES


def _triangle_bytes(work: Workload) -> float:
    return work.n_pairs * precision(work).itemsize


def _what_to_keep(work: Workload, room: float) -> tuple[Kept, int]:
    """As much of the Gram matrix as has room, and the bytes that it may take."""
    # A device makes a tile about as fast as it reads one.
    if work.has_device or room <= 0:
        return "nothing", 0
    # The tiles on the diagonal are kept whole, so the tiles take more than the triangle does.
    return "tiles", int(min(room, 2 * _triangle_bytes(work)))


def _block_arithmetic(work: Workload, n_passes: int, room: float) -> tuple[BackEnd, Kept, int]:
    """The back end and what is kept. Each depends on the other, so they are chosen together."""
    kept, kept_bytes = _what_to_keep(work, room)
    n_evaluations = 1 if kept_bytes >= _triangle_bytes(work) else n_passes
    chosen = back_end(work, n_evaluations * work.n_pairs)
    if chosen == "compiled" and not forecasts.repays_keeping(work):
        return chosen, "nothing", 0
    return chosen, kept, kept_bytes
