"""The constants of time and memory. Times are approximate nanoseconds on one core, in float64.

They size tasks and rank routes. No clock is read, so a fit does not depend on the machine's load.
"""

# --- Arithmetic ---

# This is the time of one multiply-add inside a matrix product.
MULTIPLY_ADD_NS = 0.05
# This is the time of one term of a distance that no matrix product gives.
DIFFERENCE_NS = 0.25
# This is the time of one term of a distance in scipy's cdist.
SCIPY_TERM_NS = 1
# A compiled profile as simple as exp takes this long for one value.
PROFILE_NS = 1.2
# Each further operation in a compiled profile adds this much.
PROFILE_STEP_NS = 0.3
# A precomputed kernel value takes this long to look up.
LOOKUP_NS = 3
# A kernel value takes this long in array code.
NUMPY_VALUE_NS = 20
# A kernel value takes this long if it needs a Python call to itself.
PYTHON_VALUE_NS = 5000
# Finding a row's nearest landmarks takes this long for each one, once the distances are known.
SELECTION_NS = 4
# scipy multiplies a vector by one stored value of a sparse matrix in this time.
STORED_VALUE_NS = 1
READ_BYTE_NS = 1
# A kept kernel value takes this long to fetch from memory.
KEPT_VALUE_NS = 0.5
# Python spends this long on one step of an iteration.
STEP_NS = 5e4
# LAPACK runs far below its peak on a small matrix, and takes this long for each entry.
SMALL_EIGH_NS = 100
# A pass is this many times faster on a GPU than on one core.
GPU_SPEED_UP = 300
COMPILED_CODE_LOAD_NS = 1e9
# numpy makes this many kernel values in the time that compiled code takes to load.
WORTH_COMPILING_VALUES = 6e7
# scipy makes kernel values from sparse rows this many times slower than numpy from dense ones.
SPARSE_SLOWNESS = 8
# If a kernel value takes longer than this, keeping a tile pays from the second pass on.
WORTH_STORING_VALUE_NS = 4

# A symmetric product AᵀA gets through this many of its terms in a nanosecond.
_SCATTER_TERMS_PER_NS = 35
# The dense eigensolver takes n² (n + 3k) steps for k eigenpairs, and this many in a nanosecond.
_EIGH_STEPS_PER_NS = 12


def product_ns(n_rows: float, n_inner: float, n_columns: float) -> float:
    return MULTIPLY_ADD_NS * n_rows * n_inner * n_columns


def scatter_ns(n_rows: float, n_columns: float) -> float:
    """The time to form AᵀA, which is symmetric."""
    return n_rows * n_columns**2 / _SCATTER_TERMS_PER_NS


def walk_row_ns(n_landmarks: float, row_values: float) -> float:
    """The time to find one row's steps to its nearest landmarks."""
    return n_landmarks * (SELECTION_NS + MULTIPLY_ADD_NS * row_values)


def eigh_ns(size: float, count: float) -> float:
    """The time to find `count` eigenpairs of a dense symmetric matrix."""
    return size**2 * (size + 3 * count) / _EIGH_STEPS_PER_NS


# --- What is worth waiting for ---

# A longer LAPACK call runs in a child process, where it can be interrupted. That costs two seconds.
UNINTERRUPTIBLE_NS = 4e10
# `compare` makes no longer a fit than this, unless the user names its solver.
COMPARED_FIT_NS = 3e10
# `compare` makes no longer a reference fit than this unasked.
COMPARED_REFERENCE_NS = 2e11

# --- Tasks ---

SHORTEST_TASK_NS = 4e6
USUAL_TASK_NS = 1.5e8
# Local tasks stay short, so that Ctrl-C is prompt.
LONGEST_LOCAL_TASK_NS = 4e8
# A cluster's tasks grow longer, so that its graph stays small.
LONGEST_CLUSTER_TASK_NS = 1e10
# Each thread works no longer than this between two chances to save a checkpoint.
LONGEST_WAVE_NS = 1e10
# Within a pass, so many seconds go by between saves.
CHECKPOINT_SECONDS = 10
# A matrix of a smaller order is factored on one thread.
THREADED_ORDER = 1500

# --- Memory ---

# Python and the libraries take this much before there is any data.
LIBRARY_BYTES = 320_000_000
# The compiler and the threads have yet to map this much, which `ulimit` counts even if unused.
UNUSED_MAP_BYTES = 400_000_000
# The statistics and the scaling of a column take this much, in the driver and in each thread.
COLUMN_BYTES = 100
# The default limit is this share of what the libraries leave, since workers spill from 60% on.
DEFAULT_LIMIT_FRACTION = 0.5
# Running tasks have this share of the limit, and the solver has the rest.
TASKS_FRACTION = 0.25
# Finished results may take this share of the limit, and sampled rows as much again.
HELD_FRACTION = 1 / 16
# Running tasks may take this share of a device's free memory, and stored rows as much again.
DEVICE_FRACTION = 0.3
LEAST_THREAD_BYTES = 2_000_000
# The command takes no lower a limit than this, which holds the smallest tile and a tiny solver.
LEAST_LIMIT_BYTES = 1_000_000
# With less than this, the libraries alone make a worker pause.
LEAST_WORKER_BYTES = 400_000_000
# The finished results that wait for the driver may take this much for each process.
HELD_RESULT_BYTES = 64_000_000
# Data goes to a cluster in pieces of this size, since dask warns about graphs above 10 MB.
MESSAGE_BYTES = 4_000_000
# A task works on no more than this of its rows at a time.
BLOCK_BYTES = 32_000_000
# The fit of one gamma in `tune` takes about this much.
TRIAL_BYTES = 200_000_000
# A task fetches up to this much of a Parquet file from a store at once.
FETCHED_BYTES = 128_000_000
# A row group with more rows than this is unpacked, so that tasks can share it.
LONGEST_ROW_GROUP = 4_000_000
# In less data than this, any row group that would leave a core idle is unpacked too.
UNPACKED_BYTES = 2_000_000_000
TEXT_BLOCK_BYTES = 8_000_000
# A task prepares this much of the points that a kernel is evaluated at, at one time.
PANEL_BYTES = 4_000_000
# The points that a kernel is evaluated at are held so many times: as given, scaled and laid out.
PREPARED_COPIES = 4
# So many values stay in cache while a loop sweeps them several times.
CACHED_VALUES = 32_768
# A loop over batches holds so many values at once.
BATCH_VALUES = 500_000
# A Cholesky factor of sampled rows may have so many values.
FACTOR_VALUES = 8_000_000
# A detector stores no more than so many values of its normal rows.
NORMAL_ROW_VALUES = 2_000_000

# --- Samples ---

# Samples are fixed, not a fraction of the limit, so that only a tight limit changes the answer.
SAMPLE_ROWS = 100_000
SAMPLE_BYTES = 48_000_000
# The pool is the part of a sample that is searched for remote rows.
POOL_ROWS = 30_000
POOL_BYTES = 4_000_000
# Copies of rows are counted in a sample of this size.
COUNTED_ROWS = 12_000
# A kernel is tried on so many rows before a fit.
PROBE_ROWS = 200

# --- Tiles ---

# The side of a tile is a multiple of this, so that the compiled product has no ragged edge.
TILE_MULTIPLE = 48
# This is large enough to hide Python's cost, and small enough to stay in cache.
TILE_EDGE = 576
DEVICE_TILE_EDGE = 9216
# A tile is usually multiplied by so many vectors: ten components and some to spare.
USUAL_WIDTH = 16
# A walk compares at least so many rows with the landmarks at once, to repay reading those.
WALK_PANEL_ROWS = 192
# With more columns than this, a tile is better made by BLAS than by the fused loop.
FUSED_COLUMNS = 128
# BLAS repays its copies once both the inner dimension and the width of a product pass this.
THIN_COLUMNS = 64

_FLOAT64_BYTES = 8
# A task holds so many float64 arrays of a tile's size, counting temporaries.
_TILE_COPIES = 4
# It holds so many arrays of the size of one side's rows.
_TILE_ROW_COPIES = 6
# A scatter matrix comes with its normalization, its eigenvectors and LAPACK's work space.
_SCATTER_COPIES = 10
# A step from a row to a landmark is a number and an index, which are held several times.
_STEP_BYTES = 64


def tile_bytes(edge: int, row_bytes: float) -> float:
    """The memory of a tile, its temporaries, and the rows that it is made from."""
    return square_bytes(edge, _TILE_COPIES) + _TILE_ROW_COPIES * edge * row_bytes


def square_bytes(size: float, copies: float) -> float:
    """The memory of some float64 matrices of this order."""
    return _FLOAT64_BYTES * copies * size**2


def scatter_bytes(rank: float) -> float:
    """The memory to hold and to decompose a scatter matrix."""
    return square_bytes(rank, _SCATTER_COPIES)


def steps_bytes(n_rows: float, n_neighbors: int) -> float:
    """The memory of a walk's steps from so many rows, while they are made and multiplied."""
    return _STEP_BYTES * n_rows * n_neighbors


def vector_bytes(n_rows: float, n_vectors: float) -> float:
    return _FLOAT64_BYTES * n_rows * n_vectors
