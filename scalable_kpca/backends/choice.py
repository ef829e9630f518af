"""Choosing the back end for a piece of work."""

from dataclasses import dataclass

from ..data.arrays import FLOAT32, FLOAT64, Matrix
from ..data.rows import Rows
from ..parallel import costs
from ..parallel.memory import tile_edge
from ..parallel.runner import Runner
from .base import Backend


def cpu_backend(
    compiles: bool | None,
    n_values: float,
    edge: int = costs.TILE_EDGE,
    room: float = costs.PANEL_BYTES,
) -> Backend:
    """Compiled code or numpy. If `compiles` is None, the faster for so many kernel values."""
    if compiles is None:
        compiles = n_values >= costs.WORTH_COMPILING_VALUES
    if compiles:
        from .compiled import CompiledBackend, can_compile

        if can_compile():
            return CompiledBackend(edge, room)
    return Backend(edge, room)


def choose_backend(runner: Runner, n_values: float, row_bytes: float) -> Backend:
    """The back end for a runner's tasks, with tiles that fit beside rows of this size."""
    if runner.device is None:
        room = runner.budget.per_task / 2
        edge = tile_edge(room, row_bytes, costs.TILE_EDGE)
        return cpu_backend(runner.compiles, n_values, edge, min(room / 2, costs.PANEL_BYTES))
    from .torch import TorchBackend

    room = costs.DEVICE_FRACTION * runner.device.free_bytes / runner.budget.n_threads
    best = costs.DEVICE_TILE_EDGE
    if runner.device.kind == "cpu":
        room = min(room, runner.budget.per_task / 2)
        best = costs.TILE_EDGE
    return TorchBackend(tile_edge(room, row_bytes, best), room, runner.device.name)


def fits_on_device(rows: Rows, runner: Runner, copies: int = 1) -> bool:
    if runner.device is None or runner.device.kind == "cpu":
        return False
    room = costs.DEVICE_FRACTION * runner.device.free_bytes * runner.n_processes
    value_bytes = max(FLOAT32.itemsize, rows.dtype.itemsize)
    return copies * rows.n_rows * rows.row_values * value_bytes <= room


@dataclass(frozen=True)
class OnDevice:
    """Rows on a device. dask can move these between workers, but hangs on a bare CUDA tensor."""

    tensor: Matrix

    def __getitem__(self, rows: slice) -> Matrix:
        return self.tensor[rows]


def to_device(block: Matrix, backend: Backend) -> OnDevice:
    return OnDevice(backend.array(block, FLOAT32 if block.dtype == FLOAT32 else FLOAT64))


def resident(rows: Rows, runner: Runner) -> Rows:
    """The rows, kept on the device if they fit there. Otherwise each pass streams them."""
    # An exact solver keeps a second copy.
    if not fits_on_device(rows, runner, copies=2):
        return rows
    return rows.stored_as(to_device, runner, choose_backend(runner, 0, rows.row_bytes))
