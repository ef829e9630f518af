"""The memory budget, and the tile sizes that follow from it."""

from dataclasses import dataclass
from numbers import Real

from dask.utils import parse_bytes

from ..errors import InputError

# Large enough to hide Python's cost per tile, small enough to stay in cache.
# A multiple of 48, so that the compiled product has no ragged edge.
_BEST_EDGE = 576
_SMALLEST_EDGE = 48
# A thread holds one tile and a few float64 temporaries of its size.
_BYTES_PER_TILE_ENTRY = 32
_SOLVER_SHARE = 0.75


def format_size(size: float) -> str:
    for unit, factor in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= 0.9995 * factor:
            return f"{size / factor:,.{1 if size < 9.95 * factor else 0}f} {unit}"
    return f"{size:.0f} B"


def parse_size(size: object) -> int:
    try:
        parsed = parse_bytes(size) if isinstance(size, str | Real) else 0  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        parsed = 0
    if parsed < 1:
        raise InputError(f'memory_limit must be bytes or text such as "500MB", got {size!r}.')
    return parsed


def process_memory() -> int:
    """What this process may use: the least of physical memory, its cgroup and its rlimit."""
    from distributed.system import MEMORY_LIMIT

    return MEMORY_LIMIT


@dataclass(frozen=True)
class Budget:
    """Bytes of working memory in one process. A quarter goes to the tasks that are running."""

    limit: int
    n_threads: int

    @property
    def per_task(self) -> int:
        return self.limit // (4 * self.n_threads)

    def tile_edge(self, row_bytes: float) -> int:
        """The side of the largest good tile that fits, with the rows it is made from."""
        edge = _BEST_EDGE
        while edge > _SMALLEST_EDGE and tile_bytes(edge, row_bytes) > self.per_task / 2:
            edge -= _SMALLEST_EDGE
        return edge

    def spare(self, needed: float) -> float:
        """What is left beside running tasks and `needed` bytes. Negative if they do not fit."""
        return _SOLVER_SHARE * self.limit - needed


def tile_bytes(edge: int, row_bytes: float) -> float:
    return _BYTES_PER_TILE_ENTRY * edge**2 + 6 * edge * row_bytes


def limit_for(needed: float) -> float:
    """The smallest memory_limit that leaves a solver `needed` bytes."""
    return needed / _SOLVER_SHARE
