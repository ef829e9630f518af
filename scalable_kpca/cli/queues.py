"""What is asked of each batch system, in its own syntax."""

import math
import re
import shlex
import shutil
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import dask

from ..errors import InputError, import_extra
from ..parallel.memory import parse_size

_CLASSES = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}
_GPU_REQUESTS = {"slurm": "--gres=gpu:1", "sge": "-l gpu=1", "lsf": '-gpu "num=1"'}


def _walltime(system: str, text: str | None) -> str | None:
    """Any other form than [D-]H:M:S is the system's own, and is passed on as it is."""
    if system == "slurm" or not (
        found := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", text or "")
    ):
        return text
    days, hours, minutes, seconds = (int(each or 0) for each in found.groups())
    hours += 24 * days
    if system == "lsf":  # it has no seconds
        return "{:02}:{:02}".format(*divmod(60 * hours + minutes + math.ceil(seconds / 60), 60))
    return f"{hours:02}:{minutes:02}:{seconds:02}"


def _requests(
    system: str, site: dict[str, Any], cores: int, memory: int, gpu: bool
) -> dict[str, Any]:
    """What dask-jobqueue leaves out, unless the site's own settings already ask for it."""
    directives, resources = site.get("job-extra-directives") or (), site.get("resource-spec")
    asked, megabytes = f"{directives} {resources}".lower(), -(-memory // 2**20)
    gpu = gpu and "gpu" not in asked
    if system == "htcondor":
        more = {"request_gpus": 1} if gpu else {}
        return {"disk": site.get("disk") or "2GB", "job_extra_directives": dict(directives) | more}
    if system == "pbs":  # it takes only one select statement
        chunk = resources or f"select=1:ncpus={cores}:mem={megabytes}MB"
        return {"resource_spec": chunk + ":ngpus=1" * gpu}
    added = [_GPU_REQUESTS[system]] * gpu
    if system == "sge":  # its memory is for each slot, and its default shell is csh
        added += [f"-pe smp {cores}"] * (cores > 1 and "-pe " not in asked)
        added += [f"-l mem_free={-(-megabytes // cores)}M"] * (
            not re.search("mem|h_data|h_rss", asked)
        )
        added += ["-S /bin/bash"] * ("-s " not in asked)
    return {"job_extra_directives": [*directives, *added]}


def _worker_options(site: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The driver's dask settings do not reach jobs, so their scripts export them."""
    exports = [
        f"export DASK_{name.upper().replace('.', '__').replace('-', '_')}={shlex.quote(str(value))}"
        for name, value in settings.items()
        if ".scheduler." not in name and ".client." not in name
    ]
    # Its HTTP port would be on every interface. The site's own arguments come later, and win.
    loopback = ["--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    prologue = site.get("job-script-prologue") or site.get("env-extra") or ()
    arguments = site.get("worker-extra-args") or site.get("extra") or ()
    return {
        "job_script_prologue": [*exports, *prologue],
        "worker_extra_args": [*loopback, *arguments],
    }


def _reporting(kind: Any, on_rejection: Callable[[str], None]) -> Any:
    """This kind of job, mended: dask-jobqueue only logs a submission that fails."""
    from distributed.deploy.spec import ProcessInterface

    async def start(job: Any) -> None:
        try:
            await kind.start(job)
        except (RuntimeError, ValueError, OSError) as error:
            said = re.split(r"^std(?:out|err):$", str(error), flags=re.MULTILINE)
            on_rejection(" ".join("".join(said[1:] or said).split()))
            await ProcessInterface.start(job)  # or the cluster could not be closed

    def initialise(job: Any, *args: Any, **options: Any) -> None:
        # It would name the keys' files unquoted, so the job takes them from its settings instead.
        kind.__init__(job, *args, **options | {"security": None})

    members: dict[str, Any] = {"start": start, "__init__": initialise}
    if kind.config_name == "lsf" and dask.config.get("jobqueue.lsf.use-stdin"):
        # Its shell line ends in "2> /dev/null", which would throw the queue's message away.
        members["submit_command"] = f"exec 3>&2; {{ {kind.submit_command} 2>&3; }} "
    return type(kind.__name__, (kind,), members)


def job_cluster(
    args: Namespace,
    on_rejection: Callable[[str], None],
    scheduler: dict[str, Any],
    security: Any,
    settings: dict[str, Any],
) -> Any:
    kind = getattr(import_extra("dask_jobqueue", "jobqueue"), f"{_CLASSES[args.cluster]}Cluster")
    site = dask.config.get(f"jobqueue.{args.cluster}")
    cores = args.worker_cores or site.get("cores") or 1
    memory = args.worker_memory or site.get("memory") or f"{2 * cores}GB"
    account = {"slurm": "account", "pbs": "account"}.get(args.cluster, "project")
    given = {
        "walltime": _walltime(args.cluster, args.walltime),
        "queue": args.queue,
        account: args.account,
    }
    if args.cluster == "htcondor" and any(given.values()):
        raise InputError("HTCondor has no --walltime, --queue or --account. Use jobqueue.yaml.")
    if not shutil.which(submit := kind.job_cls.submit_command.split()[0]):
        raise InputError(
            f"--cluster {args.cluster} needs {submit}, which is not on the PATH. "
            "Run this on a submit node."
        )
    gpu = (args.device or "").startswith("cuda")
    return kind(
        job_cls=_reporting(kind.job_cls, on_rejection),
        cores=cores,
        memory=memory,
        processes=1,  # a job of several is not replaced when it dies
        interface=args.interface,
        scheduler_options=scheduler | (site.get("scheduler-options") or {}),
        **{name: value for name, value in given.items() if value},
        **_requests(args.cluster, site, cores, parse_size(memory), gpu),
        **_worker_options(site, settings),
        security=security,
    )
