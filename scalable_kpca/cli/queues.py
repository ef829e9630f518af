"""What is asked of each batch system, in its own syntax."""

import math
import re
import shlex
import shutil
import subprocess
from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from typing import Any

import dask

from ..errors import InputError, import_extra
from ..parallel.memory import parse_size

_CLASSES = {"slurm": "SLURM", "pbs": "PBS", "sge": "SGE", "lsf": "LSF", "htcondor": "HTCondor"}
# How a site's own directives ask for a GPU. A queue that is only named so is no request.
_ASKS_FOR_GPU = {
    "slurm": r"--gres[= ]\S*gpu|--gpus|(^|\s)-G",
    "pbs": r"\bn?gpus=",
    "sge": r"(?i)(-l\s+|,|^)\w*gpu\w*(=|,|\s|$)",
    "lsf": r"-gpu\b|ngpus\w*=",
    "htcondor": r"(?i)request_?gpus",
}
# The command that lists a job, whose id follows; and what it prints while the job waits or runs.
_STATUS = {
    "slurm": ("squeue --noheader --format %T --jobs", r"PENDING|RUNNING|CONFIGURING|SUSPENDED"),
    "pbs": ("qstat", r"\s[QRHWSTB]\s"),
    "sge": ("qstat -j", r"job_number"),
    "lsf": ("bjobs -noheader -o stat", r"PEND|RUN|SUSP|WAIT|PROV"),
    "htcondor": ("condor_q -af JobStatus", r"[125]"),
}
_UNKNOWN_JOB = r"(?i)invalid job|unknown job|has finished|not found|do not exist"
_STATUS_SECONDS = 30  # that a busy controller is given to answer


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
    directives = site.get("job-extra-directives") or site.get("job-extra") or ()
    resources = site.get("resource-spec") or ""
    megabytes = -(-memory // 2**20)

    def lacks(pattern: str) -> bool:
        return not any(re.search(pattern, str(each)) for each in (*directives, resources))

    gpu = gpu and lacks(_ASKS_FOR_GPU[system])
    if system == "htcondor":
        more = {"request_gpus": 1} if gpu else {}
        return {"disk": site.get("disk") or "2GB", "job_extra_directives": dict(directives) | more}
    if system == "pbs":
        return _pbs_requests(
            directives, resources, f"select=1:ncpus={cores}:mem={megabytes}MB", gpu
        )
    wanted = {"--gres=gpu:1": gpu}
    if system == "sge":  # which multiplies memory and GPUs by the slots, and whose shell is csh
        wanted = {
            f"-l gpu={math.floor(1e6 / cores) / 1e6:g}": gpu,
            f"-pe smp {cores}": cores > 1 and lacks(r"(^|\s)-pe\s"),
            f"-l mem_free={-(-megabytes // cores)}M": lacks(r"\b(\w*mem\w*|h_data|h_rss)="),
            "-S /bin/bash": lacks(r"(^|\s)-S\s"),
        }
    elif system == "lsf":  # whose -M limits memory, but reserves none
        lsf = import_extra("dask_jobqueue.lsf", "jobqueue")
        amount = lsf.lsf_format_bytes_ceil(memory, site.get("lsf-units") or lsf.lsf_detect_units())
        wanted = {'-gpu "num=1"': gpu, f'-R "rusage[mem={amount}]"': lacks(r"rusage\[[^]]*\bmem=")}
    return {"job_extra_directives": [*directives, *(each for each in wanted if wanted[each])]}


def _pbs_requests(
    directives: Sequence[str], resources: str, usual: str, gpu: bool
) -> dict[str, Any]:
    """It takes only one statement of chunks, wherever the site has put its own."""
    chunks = re.compile(r"\b(select|nodes)=[^,\s]*")
    own = [each for each in directives if chunks.search(each)]
    spec = ",".join(filter(None, [resources, *(each.removeprefix("-l").strip() for each in own)]))
    spec = spec if chunks.search(spec) else ",".join(filter(None, [usual, spec]))
    if gpu:  # Torque, which counts nodes, has a word of its own
        spec = chunks.sub(lambda found: f"{found[0]}:{'n' * (found[1] == 'select')}gpus=1", spec, 1)
    return {"resource_spec": spec, "job_extra_directives": [e for e in directives if e not in own]}


def _has_ended(system: str, job: Any) -> bool:
    """Whether the queue rejected this job, or says that it is over. Silence is no answer."""
    if job.job_id is None:
        return True
    command, alive = _STATUS[system]
    asked = [*command.split(), job.job_id, *job.where]
    said = subprocess.run(asked, capture_output=True, text=True, timeout=_STATUS_SECONDS)
    if said.returncode:
        return bool(re.search(_UNKNOWN_JOB, said.stdout + said.stderr))
    return not re.search(alive, said.stdout)


def drop_lost_jobs(cluster: Any, connected: Collection[str]) -> None:
    """dask replaces a worker that has gone, but still counts on a job that never connected."""
    jobs = {name: job for name, job in [*cluster.workers.items()] if name not in connected}
    system = cluster.job_cls.config_name
    started = [name for name, job in jobs.items() if job.status.name == "running"]
    if lost := [name for name in started if _has_ended(system, jobs[name])]:
        cluster.sync(cluster.scale_down, lost)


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

    def read_job_id(job: Any, said: str) -> str:
        # With --clusters, Slurm names the cluster, and every later command needs to be told it.
        if found := re.search(r"on cluster (\S+)|^\d+;(\S+)", said, re.MULTILINE):
            job.where = [f"--clusters={found[1] or found[2]}"]
            job.cancel_command = shlex.join([*shlex.split(job.cancel_command), *job.where])
        return kind._job_id_from_submit_output(job, said)

    members: dict[str, Any] = {"start": start, "__init__": initialise, "where": ()}
    members["_job_id_from_submit_output"] = read_job_id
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
    # dask takes - and _ alike, and keeps the spelling that it met first.
    given = dask.config.get(f"jobqueue.{args.cluster}")
    site = {name.replace("_", "-"): value for name, value in given.items()}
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
