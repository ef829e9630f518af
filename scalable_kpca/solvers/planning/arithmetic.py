"""The choices that every route makes in the same way: the precision and the back end."""

from ...data.arrays import FLOAT64, DType
from . import forecasts
from .schedule import BackEnd, Schedule
from .workload import Workload

# Rounding in float32 is too near to any smaller tolerance.
_LEAST_FLOAT32_TOL = 1e-6


def precision(work: Workload) -> DType:
    """The input's own type, unless float32 would leave too few digits."""
    if work.centring_cancels:
        return FLOAT64
    if not work.kernel.has_coordinates:  # Precomputed values are already rounded.
        return work.dtype
    is_tight = 0 < (work.tolerances.tol or 0) < _LEAST_FLOAT32_TOL
    return FLOAT64 if work.wants_all or is_tight else work.dtype


def back_end(work: Workload, n_values: float) -> BackEnd:
    """The one that makes so many kernel values soonest, counting the time to load it."""
    if work.has_device:
        return "torch"
    return "compiled" if forecasts.repays_compiling(work, n_values) else "numpy"


def basic_schedule(work: Workload, route: str, chosen: BackEnd | None) -> Schedule:
    """A schedule without any sizes. That is all that a user's own solver gets."""
    return Schedule(route, chosen, precision(work).name, work.tolerances, work.is_tol_default)
