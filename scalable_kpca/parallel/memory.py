"""The memory budget, and the tile sizes that follow from it."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product
from numbers import Real
from pathlib import Path, PurePosixPath

import psutil
from dask.utils import parse_bytes
from tqdm import tqdm

from ..errors import SettingError
from . import costs

_CGROUP_FILES = ("{}/memory.max", "{}/memory.high", "memory/{}/memory.limit_in_bytes")


def format_size(size: float) -> str:
    """A number of bytes, in the decimal units that `memory_limit` takes."""
    return re.sub(r"(?<=\d)(?=[A-Za-z])", " ", tqdm.format_sizeof(size, "B"))


def parse_size(size: object) -> int:
    parsed = 0
    if isinstance(size, str | Real):
        with suppress(ValueError, OverflowError):
            parsed = parse_bytes(size)  # type: ignore[arg-type]
    if parsed < 1:
        raise SettingError(f'memory_limit must be bytes or text such as "500MB", got {size!r}.')
    return parsed


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's control group and of those above it, where Slurm sets one."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = PurePosixPath(line.split(":", 2)[2].lstrip("/"))
            for each, name in product((group, *group.parents), _CGROUP_FILES):
                with suppress(OSError, ValueError):
                    yield int(Path("/sys/fs/cgroup", name.format(each)).read_text())


@cache
def process_memory() -> int:
    """What this process may use: the least of physical memory, its cgroups and its rlimit."""
    limits = [psutil.virtual_memory().total, *_cgroup_limits()]
    if hasattr(psutil, "RLIMIT_RSS"):
        _, hard_limit = psutil.Process().rlimit(psutil.RLIMIT_RSS)
        limits.append(hard_limit)
    return min(limit for limit in limits if limit > 0)


def unmapped_memory() -> float:
    """What `ulimit -v` and `ulimit -d` leave. They count all that is mapped, used or not."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return math.inf
    process = psutil.Process()
    room = math.inf
    for kind, measure in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
        soft_limit, _ = process.rlimit(kind)
        if soft_limit > 0:
            used = getattr(process.memory_info(), measure)
            room = min(room, soft_limit - used - costs.UNUSED_MAP_BYTES)
    return max(room, costs.LEAST_LIMIT_BYTES)


@dataclass(frozen=True)
class Budget:
    """Bytes of working memory in one process."""

    limit: int
    n_threads: int

    @property
    def per_task(self) -> int:
        return int(costs.TASKS_FRACTION * self.limit / self.n_threads)

    def spare(self, needed: float) -> float:
        """What is left beside running tasks and `needed` bytes. Negative if they do not fit."""
        return (1 - costs.TASKS_FRACTION) * self.limit - needed


def limit_for(needed: float) -> float:
    """The smallest memory_limit that leaves a solver `needed` bytes."""
    return needed / (1 - costs.TASKS_FRACTION)


def tile_edge(room: float, row_bytes: float, best: int) -> int:
    """The side of the largest tile, up to `best`, that fits in `room` bytes."""
    for edge in range(best, costs.TILE_MULTIPLE, -costs.TILE_MULTIPLE):
        if costs.tile_bytes(edge, row_bytes) <= room:
            return edge
    return costs.TILE_MULTIPLE
