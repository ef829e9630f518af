"""The plan of a fit with the diffusion kernel."""

from dataclasses import replace

from ...data.arrays import FLOAT64
from ...errors import SettingError
from ...kernels import Kernel
from . import forecasts
from .arithmetic import basic_schedule
from .schedule import Plan, WalkSchedule
from .workload import Workload

# By default a landmark stands for so many rows, and there are no more than the second number.
_ROWS_PER_LANDMARK = 2
_MOST_LANDMARKS = 1000
# A walk needs so many times more landmarks than a row has neighbours, or it is everywhere at once.
_LANDMARKS_PER_NEIGHBOR = 4
# k-means gets so many sampled rows for each landmark, or no fewer than the second if they are long.
_SAMPLED_PER_LANDMARK = 30
_LEAST_SAMPLED_PER_LANDMARK = 10
# Centres of long rows are noisy, so their last step takes a sample of up to this size.
_SAMPLE_BYTES = 200_000_000
# The other steps, and the searches for strays, take about so many passes over a smaller one.
_ROUGH_PASSES = 5
# The walk is decomposed about so many times: on the sample, and then on all the rows.
_DECOMPOSITIONS = 3
# The sample is held as it was read, and without its repeated rows.
_SAMPLE_COPIES = 2
# Scores that a solver gives are copied as they are put in order and scaled.
_SCORE_COPIES = 3


def landmarks_for(kernel: Kernel, n_distinct_rows: int) -> int:
    by_rows = min(n_distinct_rows // _ROWS_PER_LANDMARK, _MOST_LANDMARKS)
    usual = max(by_rows, _LANDMARKS_PER_NEIGHBOR * kernel.n_neighbors)
    return int(min(kernel.n_landmarks or usual, n_distinct_rows))


def plan_diffusion(work: Workload) -> Plan:
    if work.has_device:
        raise SettingError("The diffusion kernel runs on the CPU. Leave device unset.")
    count = landmarks_for(work.kernel, work.n_rows)
    # The size of the sample must not follow the rows, or copies would count for more than weights.
    most = max(count, _MOST_LANDMARKS)
    wanted = _SAMPLED_PER_LANDMARK * most
    n_rough = work.sample_rows(wanted, least=_LEAST_SAMPLED_PER_LANDMARK * most)
    n_sampled = work.sample_rows(wanted, least=max(n_rough, int(_SAMPLE_BYTES / work.row_bytes)))

    memory = forecasts.scatter_bytes(count) + _SAMPLE_COPIES * n_sampled * work.row_bytes
    kept_bytes = forecasts.steps_bytes(work)
    kept_bytes += forecasts.vector_bytes(work.n_rows, _SCORE_COPIES * min(work.n_components, count))
    # Only long rows repay it, and the memory of a fit from disk must not grow with its rows.
    is_worth_keeping = work.is_in_memory and kept_bytes < work.n_rows * work.row_bytes
    keeps_steps = is_worth_keeping and memory + kept_bytes <= work.spare_bytes
    if keeps_steps:
        memory += kept_bytes
    nanoseconds = forecasts.walk_ns(work, work.n_rows + n_sampled + _ROUGH_PASSES * n_rough, count)
    nanoseconds += _DECOMPOSITIONS * forecasts.eigh_ns(count, count)
    schedule = replace(
        basic_schedule(work, "diffusion", "numpy"),
        precision=FLOAT64.name,
        walk=WalkSchedule(count, n_sampled, n_rough, keeps_steps),
    )
    return Plan("diffusion", memory, 1, nanoseconds, schedule=schedule)
