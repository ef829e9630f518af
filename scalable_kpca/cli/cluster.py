"""The lifetime of a cluster: started or joined, waited for, watched, and always shut down."""

import logging
import shutil
import signal
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT

from ..errors import InputError, import_extra
from ..parallel.memory import parse_size, process_memory
from .printing import note

_LOOPBACK = "127.0.0.1"
_JOBQUEUE = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}
_GRACE_SECONDS = 10
_GPU_REQUESTS = {"slurm": "--gres=gpu:1", "sge": "-l gpu=1", "lsf": '-gpu "num=1"'}
_SETTINGS = {
    # Overnight, one long task can outlive several nodes through no fault of its own.
    "distributed.scheduler.allowed-failures": 20,
    # The sampling profiler takes the GIL from the tile loops.
    "distributed.worker.profile.enabled": False,
}


def _security() -> dict[str, Any]:
    from distributed import Security

    uses_tls = dask.config.get("distributed.comm.tls.ca-file", None)
    return {"security": Security(), "protocol": "tls://"} if uses_tls else {}


def _local_cluster(args: Namespace) -> Any:
    from distributed import LocalCluster

    memory = parse_size(args.worker_memory or process_memory() // args.workers)
    # Scheduler and workers open HTTP ports even with no dashboard, so those are bound as well.
    return LocalCluster(
        n_workers=args.workers,
        threads_per_worker=args.worker_cores or max(1, CPU_COUNT // args.workers),
        memory_limit=memory,
        host=_LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0", "dashboard": False},
        silence_logs=logging.CRITICAL,  # errors of tasks come back as exceptions
        **_security(),
    )


def _gpu_options(
    system: str, configured: dict[str, Any], cores: int, memory: int
) -> dict[str, Any]:
    """One process and one GPU a job, unless the site's own settings already ask for a GPU."""
    directives = configured.get("job-extra-directives") or ()
    resources = configured.get("resource-spec")
    if "gpu" in f"{directives} {resources}".lower():
        return {"processes": 1}
    if system == "htcondor":
        return {"processes": 1, "job_extra_directives": dict(directives) | {"request_gpus": 1}}
    if system == "pbs":  # it takes only one select statement
        chunk = resources or f"select=1:ncpus={cores}:mem={-(-memory // 2**20)}MB"
        return {"processes": 1, "resource_spec": f"{chunk}:ngpus=1"}
    return {"processes": 1, "job_extra_directives": [*directives, _GPU_REQUESTS[system]]}


def _job_cluster(args: Namespace) -> Any:
    jobqueue = import_extra("dask_jobqueue", "jobqueue")
    configured = dask.config.get(f"jobqueue.{args.cluster}")
    cores = args.worker_cores or configured.get("cores") or 1
    options = {
        "cores": cores,
        "memory": args.worker_memory or configured.get("memory") or f"{2 * cores}GB",
    }
    parse_size(options["memory"])
    if args.cluster == "htcondor":
        options["disk"] = configured.get("disk") or "2GB"
    account = {"slurm": "account", "pbs": "account"}.get(args.cluster, "project")
    given = {"walltime": args.walltime, "queue": args.queue, account: args.account}
    if args.cluster == "htcondor" and any(given.values()):
        raise InputError("HTCondor has no --walltime, --queue or --account. Use jobqueue.yaml.")
    options |= {name: value for name, value in given.items() if value}
    if (args.device or "").startswith("cuda"):
        options |= _gpu_options(args.cluster, configured, cores, parse_size(options["memory"]))
    scheduler = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    kind = getattr(jobqueue, f"{_JOBQUEUE[args.cluster]}Cluster")
    if not shutil.which(submit := kind.job_cls.submit_command.split()[0]):
        raise InputError(
            f"--cluster {args.cluster} needs {submit}, which is not on the PATH. "
            "Run this on a submit node."
        )
    scheduler |= configured.get("scheduler-options") or {}
    return kind(interface=args.interface, scheduler_options=scheduler, **options, **_security())


def _connect(args: Namespace, stack: ExitStack, patience: float) -> Any:
    from distributed import Client

    if args.workers or args.cluster:
        cluster = stack.enter_context(_local_cluster(args) if args.workers else _job_cluster(args))
        if args.cluster:
            cluster.scale(jobs=args.jobs)
            # Holding the count fixed replaces jobs that die or reach their time limit.
            cluster.adapt(minimum_jobs=args.jobs, maximum_jobs=args.jobs)
        return stack.enter_context(Client(cluster))
    deadline = time.monotonic() + patience
    while args.scheduler_file and not Path(args.scheduler_file).exists():
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"{args.scheduler_file} did not appear in {patience:g} s. "
                "Start the scheduler, or raise --wait."
            )
        time.sleep(0.2)
    try:
        client = Client(
            args.scheduler, scheduler_file=args.scheduler_file, timeout=max(1, min(patience, 30))
        )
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
def _watching(client: Any, patience: float) -> Iterator[None]:
    """Stop the work if the cluster stays empty or paused, where dask would wait for ever."""
    done, paused = threading.Event(), False

    def watch() -> None:
        nonlocal paused
        last_seen = time.monotonic()
        while not done.wait(min(5, max(0.1, patience / 4))):
            with suppress(Exception):  # a scheduler that does not answer has no workers for us
                workers = client.scheduler_info(n_workers=-1)["workers"].values()
                states = {worker["status"] for worker in workers}
                last_seen = time.monotonic() if "running" in states else last_seen
                paused = "paused" in states
            if time.monotonic() - last_seen > patience and not done.is_set():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
                return

    def give_up(number: int, frame: object) -> None:
        raise _Starved

    previous = signal.signal(signal.SIGUSR1, give_up)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except _Starved:
        if paused:
            raise TimeoutError(
                f"Every worker has been paused for {patience:g} s, for lack of memory. Raise "
                "--worker-memory, or lower --memory-limit."
            ) from None
        raise TimeoutError(
            f"There has been no worker for {patience:g} s. Check the queue and the jobs' logs, "
            "or raise --wait."
        ) from None
    finally:
        done.set()
        signal.signal(signal.SIGUSR1, previous)


class _Starved(BaseException):
    """Not an Exception, so that nothing on the way up mistakes it for one to retry."""


@contextmanager
def computing(args: Namespace) -> Iterator[None]:
    """Make the cluster that the flags ask for, if any, the active one."""
    if not (args.workers or args.cluster or args.scheduler or args.scheduler_file):
        yield
        return
    patience = args.wait if args.wait is not None else 3600 if args.cluster else 120
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        client = _connect(args, stack, patience)
        stack.enter_context(_watching(client, patience))
        if not client.nthreads():
            note(f"Waiting up to {patience:g} s for workers.")
        while not client.nthreads():
            time.sleep(0.2)
        deadline = time.monotonic() + _GRACE_SECONDS
        while args.cluster and len(client.nthreads()) < args.jobs and time.monotonic() < deadline:
            time.sleep(0.2)
        threads = client.nthreads()
        note(
            f"Computing on {len(threads)} worker(s) with {sum(threads.values())} thread(s) in all, "
            f"through {client.scheduler.address}."
        )
        yield
