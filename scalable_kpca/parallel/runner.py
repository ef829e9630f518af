"""Where jobs run: on dask's threads, or on the cluster of the active client."""

import copy
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import cloudpickle
import dask
import dask.local
import dask.threaded
from dask.callbacks import Callback
from dask.system import CPU_COUNT

from ..errors import InputError
from . import costs
from .devices import Device, open_device, shared_among
from .jobs import Job, add, graph_of, job, reduce_tree
from .memory import Budget, parse_size, process_memory, unmapped_memory
from .passes import Passes
from .progress import Wait, is_watched, progress
from .spans import ceil_div, spans
from .threads import blas_threads

# Tasks grow beyond their usual length rather than give each thread more than so many in a pass.
_MOST_TASKS_PER_THREAD = 64
# However much the libraries take, this share of the memory is counted as free.
_LEAST_FREE_SHARE = 1 / 4
# Large tasks do not cut the local threads to fewer than this.
_LEAST_NARROWED_THREADS = 2
# The next wave is always queued, so that no worker waits for the slowest task of this one.
_QUEUED_WAVES = 2


class _Wave(NamedTuple):
    """Jobs that run together. The results of `jobs` are wanted, and `steps` mark progress."""

    jobs: list[Job]
    steps: list[Job]


def _active_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    from distributed import default_client
    from distributed.utils import thread_state  # type: ignore[attr-defined]

    # A fit that is itself a task stays local: waiting on its own cluster could deadlock.
    in_task = hasattr(thread_state, "execution_state")
    if in_task or dask.config.get("scheduler", None) in ("threads", "sync", "synchronous"):
        return None
    try:
        return default_client()
    except ValueError:
        return None


def _count_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        return CPU_COUNT
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}.")
    return n_jobs if n_jobs > 0 else max(1, CPU_COUNT + 1 + n_jobs)


def _memory_limit(asked: object, available: float) -> int:
    """The limit that was asked for or else the default, cut to what `ulimit` leaves."""
    unmapped = unmapped_memory()
    if asked is None:
        available = min(available, unmapped + costs.LIBRARY_BYTES)
        free = max(available - costs.LIBRARY_BYTES, _LEAST_FREE_SHARE * available)
        asked = costs.DEFAULT_LIMIT_FRACTION * free
    return int(min(parse_size(asked), unmapped))


def _join(*pieces: bytes) -> Any:
    return pickle.loads(b"".join(pieces))


def _finished(result: object) -> None:
    """Lets the driver see that a job is done without keeping its result alive."""


class Runner:
    """Runs jobs, and knows the memory, the threads and the device that they may use."""

    def __init__(
        self,
        n_jobs: int | None = None,
        memory_limit: object = None,
        verbose: bool | None = False,
        device: object = None,
    ) -> None:
        self.client = _active_client()
        self.verbose = bool(verbose)
        self.passes = Passes()
        may_show_progress = is_watched() if verbose is None else verbose
        self.wait = Wait() if may_show_progress else None

        self.local_threads = _count_threads(n_jobs)
        if self.client is None:
            self.n_processes = 1
            limit = _memory_limit(memory_limit, process_memory())
            threads = max(1, min(self.local_threads, limit // costs.LEAST_THREAD_BYTES))
        else:
            workers = list(self.client.scheduler_info(n_workers=-1)["workers"].values())
            self.n_processes = max(1, len(workers))
            worker_limits = [each["memory_limit"] for each in workers if each["memory_limit"]]
            limit = _memory_limit(memory_limit, min([process_memory(), *worker_limits]))
            threads = max((worker["nthreads"] for worker in workers), default=1)
        self.budget = Budget(limit, threads)
        self.n_slots = threads * self.n_processes

        # A fit's schedule says whether to use compiled code. Other work goes by its length.
        self.compiles: bool | None = None
        self.device: Device | None = None
        if device is not None:
            self.device = self._find_device(str(device))
            # Apple's GPU is not safe under threads.
            if self.device.kind == "mps":
                self.n_slots = self.n_processes

    def _find_device(self, name: str) -> Device:
        """Ask for a device where tasks run, since a cluster's driver may have none."""
        wave = _Wave([job(open_device, name)], steps=[])
        (found,) = next(self._waves([wave], label="", n_steps=0))
        return found if self.client is None else shared_among(found, self.client)

    @property
    def speed_up(self) -> float:
        """How many times faster a pass is on this runner's processor than on one core."""
        return costs.GPU_SPEED_UP if self.device and self.device.kind != "cpu" else 1

    def task_nanoseconds(self, total: float) -> float:
        """How much of `total` work to put in a task."""
        longest = costs.LONGEST_CLUSTER_TASK_NS if self.client else costs.LONGEST_LOCAL_TASK_NS
        wanted = max(costs.USUAL_TASK_NS, total / (_MOST_TASKS_PER_THREAD * self.n_slots))
        # The work is cut into whole rounds of a task for each thread, so that none is idle.
        n_rounds = max(1, ceil_div(total, min(longest, wanted) * self.n_slots))
        return max(costs.SHORTEST_TASK_NS, total / (n_rounds * self.n_slots))

    def local(self) -> "Runner":
        """A quiet runner on this process's threads, for small work on a sample."""
        local = copy.copy(self)
        local.client = None
        local.verbose = False
        local.n_processes = 1
        local.device = None
        local.n_slots = self.n_slots if self.client is None else self.local_threads
        return local

    def on_driver(self) -> "Runner":
        """A runner for rows that the driver holds: quiet, uncounted, and off the cluster."""
        off_cluster = self.local() if self.client else self
        other = off_cluster.counting_in(Passes())
        other.verbose = False
        return other

    def counting_in(self, passes: Passes) -> "Runner":
        """This runner, with another count of passes and another checkpoint."""
        other = copy.copy(self)
        other.passes = passes
        return other

    def compiling(self, compiles: bool | None) -> "Runner":
        """This runner, with another choice between numpy and compiled code."""
        other = copy.copy(self)
        other.compiles = compiles
        return other

    def reserving(self, size: float) -> "Runner":
        """This runner, with so many bytes of its limit set aside."""
        other = copy.copy(self)
        other.budget = Budget(int(self.budget.limit - size), self.budget.n_threads)
        return other

    def with_one_thread(self) -> "Runner":
        narrowed = copy.copy(self)
        narrowed.n_slots = self.n_processes
        return narrowed

    def with_room_for(self, bytes_per_task: float) -> "Runner":
        """This runner, with fewer local threads if such tasks would not all fit at once."""
        narrowed = copy.copy(self)
        if self.client is None and bytes_per_task:
            fitting = int(costs.TASKS_FRACTION * self.budget.limit / bytes_per_task)
            narrowed.n_slots = max(1, min(self.n_slots, max(_LEAST_NARROWED_THREADS, fitting)))
        return narrowed

    def broadcast(self, value: Any) -> Any:
        """A stand-in for `value` in jobs, so that it is sent once.

        It is submitted, never scattered: the scheduler can then restore it when a worker dies.
        """
        if self.client is None:
            return value
        data = cloudpickle.dumps(value)
        pieces = [
            self.client.submit(bytes, data[piece], pure=False)
            for piece in spans(len(data), costs.MESSAGE_BYTES)
        ]
        return self.client.submit(_join, *pieces, pure=False)

    def keep(self, jobs: list[Job], label: str) -> list[Any]:
        """Run jobs, and return stand-ins for results that stay where they were computed."""
        if self.client is None:
            return self.run(jobs, label)
        return self.client.get(graph_of(jobs), [each.key for each in jobs], sync=False)

    def run(self, jobs: list[Job], label: str) -> list[Any]:
        return list(self.stream(jobs, label, result_bytes=0))

    def total(self, jobs: list[Job], label: str, combine: Callable[..., Any] = add) -> Any:
        [(_, total)] = self.sums(jobs, label, combine, len(jobs))
        return total

    def sums(
        self, jobs: list[Job], label: str, combine: Callable[..., Any], size: int
    ) -> Iterator[tuple[int, Any]]:
        """Combine each `size` jobs where they run. Yields the number done, and that group's sum."""
        groups = spans(len(jobs), size)
        waves = (_Wave([reduce_tree(jobs[group], combine)], jobs[group]) for group in groups)
        for group, (total,) in zip(groups, self._waves(waves, label, len(jobs)), strict=True):
            yield group.stop, total

    def between_saves(self, n_jobs: int, job_ns: float, most_rounds: float) -> int:
        """How many jobs of a pass to combine before the driver sees their sum."""
        if self.passes.checkpoint is None:
            return n_jobs
        n_rounds = int(max(1, min(most_rounds, costs.LONGEST_WAVE_NS / job_ns)))
        return n_rounds * self._slots()

    def held_at_once(self, result_bytes: float) -> int:
        """How many results of this size may wait for the driver."""
        room = min(
            costs.HELD_FRACTION * self.budget.limit, costs.HELD_RESULT_BYTES * self.n_processes
        )
        n_fitting = int(room / max(result_bytes, 1))
        n_slots = self._slots()
        n_rounds = max(1, n_fitting // n_slots)
        return n_rounds * n_slots

    def stream(self, jobs: list[Job], label: str, result_bytes: float) -> Iterator[Any]:
        """Yield results in order, holding only a few at a time."""
        groups = spans(len(jobs), self.held_at_once(result_bytes))
        waves = (_Wave(jobs[group], steps=jobs[group]) for group in groups)
        for results in self._waves(waves, label, len(jobs)):
            yield from results

    def _slots(self) -> int:
        # A cluster may have grown since this runner was made.
        return max(1, sum(self.client.nthreads().values())) if self.client else self.n_slots

    def _waves(self, waves: Iterable[_Wave], label: str, n_steps: int) -> Iterator[Any]:
        with progress(label, n_steps, self.verbose, self.wait) as advance:
            if self.client is None:
                for wave in waves:
                    yield self._on_threads(wave, advance)
            else:
                yield from self._on_cluster(waves, advance)

    def _on_threads(self, wave: _Wave, advance: Callable[[], object]) -> Any:
        counted = {step.key for step in wave.steps}

        def after_task(key: object, *_: object) -> None:
            if key in counted:
                advance()

        graph = graph_of(wave.jobs)
        keys = [each.key for each in wave.jobs]
        # dask takes a callback as the tuple (start, start_state, pretask, posttask, finish).
        counting = (None, None, None, after_task, None)
        # Naming the callbacks keeps dask from swapping its global set, which is not thread-safe.
        callbacks = [*Callback.active, counting]
        with blas_threads(1):
            if len(graph) == 1 and not Callback.active:
                # A small fit is a few such jobs, and would spend much of its time on scheduling.
                result = graph[keys[0]]()
                after_task(keys[0])
                return [result]
            if len(graph) == 1 or self.n_slots == 1:
                return dask.local.get_sync(graph, keys, callbacks=callbacks)
            # dask's shared pool would have no threads in a child that is forked later.
            pool = ThreadPoolExecutor(self.n_slots)
            try:
                return dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)

    def _on_cluster(self, waves: Iterable[_Wave], advance: Callable[[], object]) -> Iterator[Any]:
        from distributed import as_completed

        def submit(number: int, wave: _Wave) -> tuple[int, list[Any]]:
            """The number of results, and their futures followed by those that mark progress."""
            wanted = list(wave.jobs)
            if self.wait:
                wanted += [job(_finished, step) for step in wave.steps]
            keys = [each.key for each in wanted]
            futures = self.client.get(graph_of(wanted), keys, sync=False, priority=-number)
            return len(wave.jobs), futures

        submitted = (submit(number, wave) for number, wave in enumerate(waves))
        queued = deque(islice(submitted, _QUEUED_WAVES))
        try:
            while queued:
                n_results, futures = queued[0]
                marks = {future.key for future in futures[n_results:]}
                # Waiting in `gather` instead would leave a traceback behind when it is stopped.
                for done in as_completed(futures):
                    if done.status != "finished":
                        done.result()  # This raises the task's error.
                    if done.key in marks:
                        advance()
                yield self.client.gather(futures[:n_results])
                queued.popleft()
                queued.extend(islice(submitted, 1))
        except BaseException:
            for _, futures in queued:
                for future in futures:
                    future.release()
            raise
