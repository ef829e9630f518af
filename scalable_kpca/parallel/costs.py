"""The constants of time and memory. Times are rough nanoseconds on one core, in float64.

They size tasks and rank routes. No clock is read, so a fit does not depend on the machine's load.
"""

# Arithmetic

MULTIPLY_ADD_NS = 0.05  # inside a matrix product
DIFFERENCE_NS = 0.25  # a term of a distance that no matrix product gives
SCIPY_TERM_NS = 1  # the same, in scipy's cdist
PROFILE_NS = 1.2  # a compiled profile as simple as exp
PROFILE_STEP_NS = 0.3  # each further operation in it
LOOKUP_NS = 3  # a precomputed value
NUMPY_VALUE_NS = 20  # a kernel value from array code
PYTHON_VALUE_NS = 5000  # a kernel value from a call of its own
READ_BYTE_NS = 1
GPU_SPEED_UP = 300  # of a pass, over one core
COMPILED_CODE_LOAD_NS = 1e9
WORTH_COMPILING_VALUES = 3e7  # numpy makes this many kernel values while compiled code loads
SPARSE_SLOWNESS = 8  # scipy makes that many times fewer from sparse rows
WORTH_STORING_VALUE_NS = 4  # above this, keeping a tile pays from the second pass on


def product_ns(n_rows: float, n_inner: float, n_columns: float) -> float:
    return MULTIPLY_ADD_NS * n_rows * n_inner * n_columns


def scatter_ns(n_rows: float, n_columns: float) -> float:
    """Of AᵀA, which is symmetric."""
    return n_rows * n_columns**2 / 35


def eigh_ns(size: float, count: float) -> float:
    """Of `count` eigenpairs of a dense symmetric matrix."""
    return size**2 * (size + 3 * count) / 12


# What is worth waiting for

UNINTERRUPTIBLE_NS = 3e9  # a longer LAPACK call runs in a child process
COMPARED_FIT_NS = 3e10  # the longest fit that `compare` makes unasked,
COMPARED_REFERENCE_NS = 2e11  # and the longest reference

# Tasks. Local ones stay short, so that Ctrl-C is prompt; a cluster's grow, so its graph is small.

SHORTEST_TASK_NS = 4e6
USUAL_TASK_NS = 1.5e8
LONGEST_LOCAL_TASK_NS = 4e8
LONGEST_CLUSTER_TASK_NS = 1e10
LONGEST_WAVE_NS = 1e10  # of each thread's work, between two chances to save a checkpoint
CHECKPOINT_SECONDS = 10  # between saves within a pass
THREADED_ORDER = 1500  # smaller matrices are factored on one thread

# Memory, in bytes

LIBRARY_BYTES = 320_000_000  # Python and the libraries, before any data
UNUSED_MAP_BYTES = 400_000_000  # that the compiler and the threads have yet to map
COLUMN_BYTES = 100  # for its statistics and scaling, in the driver and in each thread
DEFAULT_LIMIT_FRACTION = 0.5  # of the rest: workers start to spill at 60% of their limit
TASKS_FRACTION = 0.25  # of the limit, for running tasks; the solver has the rest
HELD_FRACTION = 1 / 16  # of the limit, for finished results, and as much for sampled rows
DEVICE_FRACTION = 0.3  # of a device's free memory, for running tasks, and as much for rows
LEAST_THREAD_BYTES = 2_000_000
LEAST_LIMIT_BYTES = 1_000_000  # of the command line: a task's smallest tile, and a tiny solver
LEAST_WORKER_BYTES = 400_000_000  # below this, the libraries alone make a worker pause
HELD_RESULT_BYTES = 64_000_000  # for each process
MESSAGE_BYTES = 4_000_000  # dask warns about graphs above 10 MB
BLOCK_BYTES = 32_000_000
TRIAL_BYTES = 200_000_000  # of one gamma's fit in `tune`
FETCHED_BYTES = 128_000_000  # of Parquet, that a task takes from a store at once
LONGEST_ROW_GROUP = 4_000_000  # a longer row group is unpacked, so that tasks can share it,
UNPACKED_BYTES = 2_000_000_000  # and in less data than this, any that would leave a core idle
TEXT_BLOCK_BYTES = 8_000_000
PANEL_BYTES = 4_000_000  # of points that a task prepares at once
PREPARED_COPIES = 4  # of points that a kernel is evaluated at: as given, scaled and laid out
CACHED_VALUES = 32_768  # that a loop sweeps several times
BATCH_VALUES = 500_000  # that a loop holds at once
FACTOR_VALUES = 8_000_000  # in a Cholesky factor of sampled rows
NORMAL_ROW_VALUES = 2_000_000  # that a detector stores

# Samples are fixed, not a fraction of the limit, so that the answer does not depend on the limit.
SAMPLE_ROWS = 100_000
SAMPLE_BYTES = 48_000_000
POOL_ROWS, POOL_BYTES = 30_000, 4_000_000  # of a sample, that are searched for remote rows
COUNTED_ROWS = 12_000  # among which copies are counted
PROBE_ROWS = 200  # on which a kernel is tried before a fit

# Tiles

TILE_MULTIPLE = 48  # so that the compiled product has no ragged edge
TILE_EDGE = 576  # large enough to hide Python's cost, small enough to stay in cache
DEVICE_TILE_EDGE = 9216
USUAL_WIDTH = 16  # vectors that a tile is multiplied by: ten components and some to spare
FUSED_COLUMNS = 128  # with more, a tile is better made by BLAS
THIN_COLUMNS = 64  # once both the inner dimension and the width pass this, BLAS repays its copies


def tile_bytes(edge: int, row_bytes: float) -> float:
    """A tile with a few float64 temporaries of its size, and the rows that it is made from."""
    return 32 * edge**2 + 6 * edge * row_bytes


def square_bytes(size: float, copies: float) -> float:
    """Of some float64 matrices of this order."""
    return 8 * copies * size**2


def scatter_bytes(rank: float) -> float:
    """Of a scatter matrix, with its normalization, its eigenvectors and LAPACK's work space."""
    return square_bytes(rank, 10)


def vector_bytes(n_rows: float, n_vectors: float) -> float:
    return 8 * n_rows * n_vectors
