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
# Choosing the landmarks takes about so many passes over the sample.
_SAMPLE_PASSES = 7
# The walk is decomposed about so many times: on the sample, and then on all the rows.
_DECOMPOSITIONS = 3
# The sample is held as it was read, without its repeated rows, and in float64.
_SAMPLE_COPIES = 3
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
    n_sampled = work.sample_rows(_SAMPLED_PER_LANDMARK * most, _LEAST_SAMPLED_PER_LANDMARK * most)

    memory = forecasts.scatter_bytes(count) + _SAMPLE_COPIES * n_sampled * work.row_bytes
    kept_bytes = forecasts.steps_bytes(work)
    kept_bytes += forecasts.vector_bytes(work.n_rows, _SCORE_COPIES * min(work.n_components, count))
    # Only long rows repay it, and the memory of a fit from disk must not grow with its rows.
    is_worth_keeping = work.is_in_memory and kept_bytes < work.n_rows * work.row_bytes
    keeps_steps = is_worth_keeping and memory + kept_bytes <= work.spare_bytes
    if keeps_steps:
        memory += kept_bytes
    nanoseconds = forecasts.walk_ns(work, work.n_rows + _SAMPLE_PASSES * n_sampled, count)
    nanoseconds += _DECOMPOSITIONS * forecasts.eigh_ns(count, count)
    schedule = replace(
        basic_schedule(work, "diffusion", "numpy"),
        precision=FLOAT64.name,
        walk=WalkSchedule(count, n_sampled, keeps_steps),
    )
    return Plan("diffusion", memory, 1, nanoseconds, schedule=schedule)
