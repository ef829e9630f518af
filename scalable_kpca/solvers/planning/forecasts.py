"""How long each piece of a fit will take, and how much memory. Nothing is decided here.

Times are nanoseconds on one core. This is the only file of the solvers that reads the costs.
"""

from ...parallel import costs
from .workload import Workload

# Any iterative fit takes about so long to start, whatever its size.
OVERHEAD_NS = 3e7
# scipy sums so many terms of a distance in the time that numpy loses on a simple kernel value.
_TERMS_PER_VALUE = 5


def pass_ns(work: Workload, n_values: float, n_vectors: float = 0) -> float:
    """The time to make so many kernel values, and to multiply them by some vectors."""
    return (n_values * work.value_ns + costs.product_ns(1, n_values, n_vectors)) / work.speed_up


def scatter_ns(work: Workload, n_rows: float, rank: int) -> float:
    """The time to make the features of so many rows, and to sum their outer products."""
    return pass_ns(work, n_rows * rank) + costs.scatter_ns(n_rows, rank) / work.speed_up


def walk_ns(work: Workload, n_rows: float, n_landmarks: int) -> float:
    return n_rows * costs.walk_row_ns(n_landmarks, work.row_values)


def eigh_ns(order: int, count: int) -> float:
    return costs.eigh_ns(order, count)


def ritz_ns(order: int) -> float:
    """The time to find all the Ritz pairs of a basis with so many vectors."""
    return costs.SMALL_EIGH_NS * order**2 + costs.eigh_ns(order, order) / 2


def kept_product_ns(work: Workload, n_vectors: int) -> float:
    """The time to multiply so many vectors by a Gram matrix that is kept."""
    nanoseconds = costs.KEPT_VALUE_NS * work.n_pairs + costs.product_ns(2, work.n_pairs, n_vectors)
    return costs.STEP_NS + nanoseconds / work.speed_up


def pca_ns(work: Workload) -> float:
    width = work.n_columns
    return costs.scatter_ns(work.n_rows, width) + 2 * costs.eigh_ns(width, width)


def sparse_product_ns(work: Workload) -> float:
    """The time to multiply a vector by the sparse rows, and then by their transpose."""
    return 2 * costs.STORED_VALUE_NS * work.n_rows * work.row_values


def factoring_ns(rank: int) -> float:
    """The time to factor and invert the landmarks' own kernel matrix."""
    return costs.product_ns(rank, rank, rank / 2)


def normalizing_ns(rank: int) -> float:
    """The time to turn one row's kernel values into features."""
    return costs.product_ns(1, rank, rank)


def repays_compiling(work: Workload, n_values: float) -> bool:
    """Whether compiled code saves more time on so many kernel values than it takes to load."""
    if work.is_sparse:
        n_values *= costs.SPARSE_SLOWNESS
    elif work.kernel.pairing in ("cityblock", "braycurtis"):
        # No matrix product gives these, and scipy is slow to sum their terms.
        n_values *= 1 + work.n_columns / _TERMS_PER_VALUE
    return n_values >= costs.WORTH_COMPILING_VALUES


def repays_keeping(work: Workload) -> bool:
    """Whether compiled code takes longer to make a tile than to read one that was kept."""
    return work.value_ns > costs.WORTH_STORING_VALUE_NS


def needs_interrupting(nanoseconds: float) -> bool:
    """Whether a user would mind waiting so long for Ctrl-C to work."""
    return nanoseconds >= costs.UNINTERRUPTIBLE_NS


def vector_bytes(n_rows: float, n_vectors: float) -> float:
    return costs.vector_bytes(n_rows, n_vectors)


def steps_bytes(work: Workload) -> float:
    return costs.steps_bytes(work.n_rows, work.kernel.n_neighbors)


def scatter_bytes(rank: int) -> float:
    return costs.scatter_bytes(rank)


def points_bytes(n_points: float, row_bytes: float) -> float:
    """The memory of points at which a kernel is evaluated, with their prepared copies."""
    return costs.PREPARED_COPIES * n_points * row_bytes


def pool_bytes(work: Workload) -> float:
    """The memory of the sampled rows among which remote ones are sought."""
    return min(costs.POOL_BYTES, costs.POOL_ROWS * work.row_bytes, work.n_rows * work.row_bytes)


def gathered_bytes(work: Workload) -> float:
    """The memory to hold the training rows, unless the caller already does."""
    if work.is_in_memory:
        return 0
    # The blocks and their concatenation are alive at the same time.
    return 2 * work.n_rows * work.row_values * work.dtype.itemsize
