"""The lifetime of a cluster: started or joined, waited for, watched, and always shut down."""

import logging
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT

from ..data.names import counted
from ..errors import InputError, import_extra
from ..parallel.memory import parse_size, process_memory
from .places import may_be_remote
from .printing import note
from .queues import drop_lost_jobs, job_cluster
from .signals import stop_for

_LOOPBACK = "127.0.0.1"
# Scheduler and workers open HTTP ports even with no dashboard, so those are bound as well.
_SCHEDULER_OPTIONS = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}

# These are the defaults of --wait, with --cluster and without it.
_QUEUE_PATIENCE_SECONDS = 3600
_USUAL_PATIENCE_SECONDS = 120
# Once one job's worker has come, the other jobs are waited for only so long.
_GRACE_SECONDS = 10
_POLL_SECONDS = 0.2
_LEAST_CONNECT_SECONDS = 1
_MOST_CONNECT_SECONDS = 30
# The workers are looked at so many times within the patience, but at intervals within these bounds.
_LOOKS_PER_PATIENCE = 4
_LEAST_LOOK_SECONDS = 0.1
_MOST_LOOK_SECONDS = 5
# Other users share the queue, so it is asked about lost jobs only so often.
_QUEUE_LOOK_SECONDS = 60

_NO_WORKER = (
    "There has been no worker for {:g} s. Check the queue and the jobs' logs, or raise --wait."
)
_ALL_PAUSED = (
    "Every worker has been paused for {:g} s, for lack of memory. Raise --worker-memory, or lower "
    "--memory-limit."
)
_SETTINGS = {
    # Overnight, one long task can outlive several nodes through no fault of its own.
    "distributed.scheduler.allowed-failures": 20,
    # The sampling profiler takes the GIL from the tile loops.
    "distributed.worker.profile.enabled": False,
    # dask also sets MALLOC_TRIM_THRESHOLD_, under which every tile's buffer is mapped afresh.
    "distributed.nanny.pre-spawn-environ": {
        "MALLOC_TRIM_THRESHOLD_": None,
        "OMP_NUM_THREADS": 1,
        "MKL_NUM_THREADS": 1,
        "OPENBLAS_NUM_THREADS": 1,
    },
    # dask's web pages ask for no login, and show logs and tasks.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def _not_set_by_user(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings for which dask still has its default."""
    defaults = dask.config.merge(*dask.config.defaults)
    return {
        name: value
        for name, value in settings.items()
        if dask.config.get(name, None) == dask.config.get(name, None, config=defaults)
    }


def _local_cluster(args: Namespace, security: Any) -> Any:
    from distributed import LocalCluster

    memory = parse_size(args.worker_memory or process_memory() // args.workers)
    return LocalCluster(
        n_workers=args.workers,
        threads_per_worker=args.worker_cores or max(1, CPU_COUNT // args.workers),
        memory_limit=memory,
        host=_LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs=dict(_SCHEDULER_OPTIONS),
        # The errors of tasks come back as exceptions, so they need no log.
        silence_logs=logging.CRITICAL,
        security=security,
        protocol="tls://" if security else "tcp://",
    )


def _start(args: Namespace, stack: ExitStack, on_rejection: Callable[[str], None]) -> Any:
    """A client of a new cluster, which is encrypted and has no HTTP port."""
    from distributed import Client, Security

    from .security import CloseHttpPort, encrypting

    if args.cluster:
        # The import adds dask-jobqueue's settings to those of dask.
        import_extra("dask_jobqueue", "jobqueue")
    tls = stack.enter_context(encrypting(args))
    settings = _not_set_by_user(_SETTINGS) | tls
    stack.enter_context(dask.config.set(settings))
    security = Security() if tls else None

    if args.cluster:
        cluster = job_cluster(args, on_rejection, _SCHEDULER_OPTIONS, security, settings)
    else:
        cluster = _local_cluster(args, security)
    stack.enter_context(cluster)
    client = stack.enter_context(Client(cluster))

    if not dask.config.get("distributed.scheduler.http.routes"):
        client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.http_server.stop())
    if not dask.config.get("distributed.worker.http.routes"):
        client.register_plugin(CloseHttpPort())
    if args.cluster:
        cluster.scale(jobs=args.jobs)
        # Holding the count fixed replaces jobs that die or reach their time limit.
        cluster.adapt(minimum_jobs=args.jobs, maximum_jobs=args.jobs)
    return client


def _join(args: Namespace, stack: ExitStack, patience: float) -> Any:
    from distributed import Client

    deadline = time.monotonic() + patience
    while args.scheduler_file and not Path(args.scheduler_file).exists():
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"{args.scheduler_file} did not appear in {patience:g} s. "
                "Start the scheduler, or raise --wait."
            )
        time.sleep(_POLL_SECONDS)

    timeout = max(_LEAST_CONNECT_SECONDS, min(patience, _MOST_CONNECT_SECONDS))
    try:
        client = Client(args.scheduler, scheduler_file=args.scheduler_file, timeout=timeout)
    except OSError as error:
        raise ConnectionError(
            f"No scheduler answers at {args.scheduler or args.scheduler_file}. Check that it runs."
        ) from error
    except ValueError as error:
        raise InputError(
            f"Cannot use that scheduler: {error}. An address looks like tcp://host:8786."
        ) from error
    return stack.enter_context(client)


@contextmanager
def _watching(client: Any, patience: float, has_jobs: bool) -> Iterator[None]:
    """Stop the work if the cluster stays empty or paused, where dask would wait for ever."""
    done = threading.Event()
    interval = patience / _LOOKS_PER_PATIENCE
    look_seconds = min(_MOST_LOOK_SECONDS, max(_LEAST_LOOK_SECONDS, interval))
    queue_look_seconds = min(_QUEUE_LOOK_SECONDS, interval)

    def watch() -> None:
        last_seen = time.monotonic()
        last_asked = last_seen
        states = set()
        while not done.wait(look_seconds):
            # A scheduler that does not answer has no workers for us.
            with suppress(Exception):
                workers = client.scheduler_info(n_workers=-1)["workers"].values()
                states = {worker["status"] for worker in workers}
                if "running" in states:
                    last_seen = time.monotonic()
                if has_jobs and time.monotonic() - last_asked > queue_look_seconds:
                    last_asked = time.monotonic()
                    drop_lost_jobs(client.cluster, {worker["name"] for worker in workers})
            if time.monotonic() - last_seen > patience and not done.is_set():
                message = _ALL_PAUSED if "paused" in states else _NO_WORKER
                stop_for(TimeoutError(message.format(patience)))
                return

    try:
        threading.Thread(target=watch, daemon=True).start()
        yield
    finally:
        done.set()


def _silence_dask() -> None:
    """Drop dask's logs, which list all that a stop cancels. What matters comes as an exception."""
    libraries = ("distributed", "tornado", "asyncio", "dask_jobqueue")
    # Some of dask's modules have handlers of their own.
    modules = [name for name in logging.root.manager.loggerDict if name.startswith(libraries)]
    for name in [*libraries, *modules]:
        logger = logging.getLogger(name)
        logger.handlers = [logging.NullHandler()]
        logger.propagate = False


def _patience_seconds(args: Namespace) -> float:
    """How long the command may go without a worker."""
    if args.wait is not None:
        return args.wait
    return _QUEUE_PATIENCE_SECONDS if args.cluster else _USUAL_PATIENCE_SECONDS


def _wait_for_workers(args: Namespace, client: Any, patience: float) -> None:
    if not client.nthreads():
        note(f"Waiting up to {patience:g} s for workers.")
    # This loop needs no deadline, since `_watching` stops the command.
    while not client.nthreads():
        time.sleep(_POLL_SECONDS)

    if args.cluster:
        deadline = time.monotonic() + _GRACE_SECONDS
        while len(client.nthreads()) < args.jobs and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


@contextmanager
def computing(args: Namespace) -> Iterator[None]:
    """Make the cluster that the flags ask for, if any, the active one."""
    if not (args.workers or may_be_remote(args)):
        yield
        return
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    patience = _patience_seconds(args)
    has_begun = False

    def on_rejection(message: str) -> None:
        text = f"The queue rejected a job: {message}"
        if has_begun:
            # A busy controller is no reason to give up the work that is done.
            note(f"warning: {text}")
        else:
            stop_for(
                InputError(f"{text}. Check --queue, --account, --walltime and the workers' size.")
            )

    with ExitStack() as stack:
        if not args.traceback:
            _silence_dask()
        if args.workers or args.cluster:
            client = _start(args, stack, on_rejection)
        else:
            client = _join(args, stack, patience)
        stack.enter_context(_watching(client, patience, has_jobs=bool(args.cluster)))
        _wait_for_workers(args, client, patience)

        threads = client.nthreads()
        has_begun = True
        note(
            f"Computing on {counted(len(threads), 'worker')} with "
            f"{counted(sum(threads.values()), 'thread')} in all, through "
            f"{client.scheduler.address}."
        )
        try:
            yield
        except KilledWorker as error:
            raise ChildProcessError(
                f"{error.allowed_failures} workers have died on one task, most likely because they "
                "ran out of memory. Raise --worker-memory, or lower --memory-limit."
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise ConnectionError(
                "The scheduler has gone, or has cancelled the work. Run the command again; "
                "with --checkpoint it resumes."
            ) from error
