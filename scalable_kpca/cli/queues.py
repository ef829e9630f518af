"""What is asked of each batch system, in its own syntax."""

import math
import re
import shlex
import shutil
import subprocess
from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import dask

from ..errors import InputError, import_extra
from ..parallel.memory import parse_size


class _System(NamedTuple):
    """What differs between batch systems, apart from the requests that are made of them.

    Attributes
    ----------
    cluster_class
        The name of the system's class in dask-jobqueue.
    account_option
        The parameter of that class that takes --account.
    gpu_request
        The pattern of a directive that asks for a GPU. A queue that is only named so is no request.
    status_command
        The command that lists a job, whose id follows.
    live_status
        The pattern of what that command prints while the job waits or runs.
    """

    cluster_class: str
    account_option: str
    gpu_request: str
    status_command: str
    live_status: str


_SYSTEMS = {
    "slurm": _System(
        cluster_class="SLURMCluster",
        account_option="account",
        gpu_request=r"--gres[= ]\S*gpu|--gpus|(^|\s)-G",
        status_command="squeue --noheader --format %T --jobs",
        live_status=r"PENDING|RUNNING|CONFIGURING|SUSPENDED",
    ),
    "pbs": _System(
        cluster_class="PBSCluster",
        account_option="account",
        gpu_request=r"\bn?gpus=",
        status_command="qstat",
        live_status=r"\s[QRHWSTB]\s",
    ),
    "sge": _System(
        cluster_class="SGECluster",
        account_option="project",
        gpu_request=r"(?i)(-l\s+|,|^)\w*gpu\w*(=|,|\s|$)",
        status_command="qstat -j",
        live_status=r"job_number",
    ),
    "lsf": _System(
        cluster_class="LSFCluster",
        account_option="project",
        gpu_request=r"-gpu\b|ngpus\w*=",
        status_command="bjobs -noheader -o stat",
        live_status=r"PEND|RUN|SUSP|WAIT|PROV",
    ),
    "htcondor": _System(
        cluster_class="HTCondorCluster",
        account_option="project",
        gpu_request=r"(?i)request_?gpus",
        status_command="condor_q -af JobStatus",
        live_status=r"[125]",
    ),
}
_UNKNOWN_JOB = r"(?i)invalid job|unknown job|has finished|not found|do not exist"
# A busy controller is given so long to say how a job stands.
_STATUS_TIMEOUT_SECONDS = 30
_DEFAULT_GIGABYTES_PER_CORE = 2
_MEBIBYTE = 2**20
# PBS Pro counts chunks with `select`, and Torque counts them with `nodes`.
_PBS_CHUNKS = re.compile(r"\b(?P<keyword>select|nodes)=[^,\s]*")


def _walltime(system: str, text: str | None) -> str | None:
    """A time of [D-]H:M:S in the system's syntax. Any other form is passed on as it is."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", text or "")
    if system == "slurm" or not found:
        return text
    days, hours, minutes, seconds = map(int, found.groups(default="0"))
    hours += 24 * days
    if system == "lsf":
        # LSF takes no seconds.
        hours, minutes = divmod(60 * hours + minutes + math.ceil(seconds / 60), 60)
        return f"{hours:02}:{minutes:02}"
    return f"{hours:02}:{minutes:02}:{seconds:02}"


def _site_directives(site: dict[str, Any]) -> Any:
    return site.get("job-extra-directives") or site.get("job-extra") or ()


def _site_resources(site: dict[str, Any]) -> str:
    return site.get("resource-spec") or ""


def _site_asks_for(site: dict[str, Any], pattern: str) -> bool:
    requests = [*_site_directives(site), _site_resources(site)]
    return any(re.search(pattern, str(each)) for each in requests)


def _requests(
    system: str, site: dict[str, Any], cores: int, memory: int, needs_gpu: bool
) -> dict[str, Any]:
    """Options that ask for what dask-jobqueue leaves out, unless the site's settings do so."""
    adds_gpu = needs_gpu and not _site_asks_for(site, _SYSTEMS[system].gpu_request)
    if system == "htcondor":
        return _htcondor_requests(site, adds_gpu)
    if system == "pbs":
        return _pbs_requests(site, cores, memory, adds_gpu)

    if system == "sge":
        added = _sge_directives(site, cores, memory, adds_gpu)
    elif system == "lsf":
        added = _lsf_directives(site, memory, adds_gpu)
    else:
        added = ["--gres=gpu:1"] if adds_gpu else []
    return {"job_extra_directives": [*_site_directives(site), *added]}


def _htcondor_requests(site: dict[str, Any], adds_gpu: bool) -> dict[str, Any]:
    directives = dict(_site_directives(site))
    if adds_gpu:
        directives["request_gpus"] = 1
    return {"disk": site.get("disk") or "2GB", "job_extra_directives": directives}


def _sge_directives(site: dict[str, Any], cores: int, memory: int, adds_gpu: bool) -> list[str]:
    """SGE multiplies memory and GPUs by the number of cores, so each core asks for its share."""
    added = []
    if adds_gpu:
        # The share is rounded down, so that the shares add up to no more than one GPU.
        gpu_share = math.floor(1e6 / cores) / 1e6
        added.append(f"-l gpu={gpu_share:g}")
    if cores > 1 and not _site_asks_for(site, r"(^|\s)-pe\s"):
        added.append(f"-pe smp {cores}")
    if not _site_asks_for(site, r"\b(\w*mem\w*|h_data|h_rss)="):
        added.append(f"-l mem_free={math.ceil(memory / (cores * _MEBIBYTE))}M")
    # SGE's default shell is csh.
    if not _site_asks_for(site, r"(^|\s)-S\s"):
        added.append("-S /bin/bash")
    return added


def _lsf_directives(site: dict[str, Any], memory: int, adds_gpu: bool) -> list[str]:
    lsf = import_extra("dask_jobqueue.lsf", "jobqueue")
    amount = lsf.lsf_format_bytes_ceil(memory, site.get("lsf-units") or lsf.lsf_detect_units())
    added = []
    if adds_gpu:
        added.append('-gpu "num=1"')
    # The -M that dask-jobqueue passes limits memory, but reserves none.
    if not _site_asks_for(site, r"rusage\[[^]]*\bmem="):
        added.append(f'-R "rusage[mem={amount}]"')
    return added


def _pbs_requests(site: dict[str, Any], cores: int, memory: int, adds_gpu: bool) -> dict[str, Any]:
    """PBS takes only one statement of chunks, so the site's is used wherever it was put."""
    resources = [_site_resources(site)]
    other_directives = []
    for directive in _site_directives(site):
        if _PBS_CHUNKS.search(directive):
            resources.append(directive.removeprefix("-l").strip())
        else:
            other_directives.append(directive)
    if not any(_PBS_CHUNKS.search(each) for each in resources):
        resources.insert(0, f"select=1:ncpus={cores}:mem={math.ceil(memory / _MEBIBYTE)}MB")

    spec = ",".join(each for each in resources if each)
    if adds_gpu:
        spec = _PBS_CHUNKS.sub(_with_pbs_gpu, spec, count=1)
    return {"resource_spec": spec, "job_extra_directives": other_directives}


def _with_pbs_gpu(chunks: re.Match[str]) -> str:
    resource = "ngpus" if chunks["keyword"] == "select" else "gpus"
    return f"{chunks.group()}:{resource}=1"


def _has_ended(system: _System, job: Any) -> bool:
    """Whether the queue rejected this job, or says that it is over. Silence is no answer."""
    if job.job_id is None:
        return True
    command = [*system.status_command.split(), job.job_id, *job.cluster_flags]
    said = subprocess.run(command, capture_output=True, text=True, timeout=_STATUS_TIMEOUT_SECONDS)
    if said.returncode:
        return bool(re.search(_UNKNOWN_JOB, said.stdout + said.stderr))
    return not re.search(system.live_status, said.stdout)


def drop_lost_jobs(cluster: Any, connected: Collection[str]) -> None:
    """dask replaces a worker that has gone, but still counts on a job that never connected."""
    system = _SYSTEMS[cluster.job_cls.config_name]
    # The cluster's thread may add a job meanwhile, so this works on a copy.
    jobs = dict(cluster.workers)
    awaited = [
        name for name, job in jobs.items() if name not in connected and job.status.name == "running"
    ]
    lost = [name for name in awaited if _has_ended(system, jobs[name])]
    if lost:
        cluster.sync(cluster.scale_down, lost)


def _export_line(setting: str, value: Any) -> str:
    variable = setting.upper().replace(".", "__").replace("-", "_")
    return f"export DASK_{variable}={shlex.quote(str(value))}"


def _worker_options(site: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The driver's dask settings do not reach jobs, so their scripts export them."""
    exports = [
        _export_line(name, value)
        for name, value in settings.items()
        if ".scheduler." not in name and ".client." not in name
    ]
    # A worker's HTTP port would be on every interface. The site's arguments come later, and win.
    loopback = ["--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    prologue = site.get("job-script-prologue") or site.get("env-extra") or ()
    arguments = site.get("worker-extra-args") or site.get("extra") or ()
    return {
        "job_script_prologue": [*exports, *prologue],
        "worker_extra_args": [*loopback, *arguments],
    }


def _queue_message(error: Exception) -> str:
    """What the submit command printed, on one line, or the whole error if it quotes no output."""
    preamble, *outputs = re.split(r"^std(?:out|err):$", str(error), flags=re.MULTILINE)
    text = "".join(outputs) if outputs else preamble
    return " ".join(text.split())


def _mended_job_class(base: Any, on_rejection: Callable[[str], None]) -> Any:
    """A subclass that reports a rejected submission, which dask-jobqueue would only log."""
    from distributed.deploy.spec import ProcessInterface

    class MendedJob(base):
        cluster_flags: Sequence[str] = ()

        def __init__(self, *args: Any, **options: Any) -> None:
            # The script would name the keys' files unquoted, so they go in its settings instead.
            options["security"] = None
            super().__init__(*args, **options)

        async def start(self) -> None:
            try:
                await super().start()
            except (RuntimeError, ValueError, OSError) as error:
                on_rejection(_queue_message(error))
                # A cluster cannot be closed while one of its jobs has not started.
                await ProcessInterface.start(self)

        def _job_id_from_submit_output(self, said: str) -> str:
            # With --clusters, Slurm names the cluster, and every later command needs to be told it.
            if found := re.search(r"on cluster (\S+)|^\d+;(\S+)", said, re.MULTILINE):
                self.cluster_flags = [f"--clusters={found[1] or found[2]}"]
                cancel = [*shlex.split(self.cancel_command), *self.cluster_flags]
                self.cancel_command: str = shlex.join(cancel)
            return super()._job_id_from_submit_output(said)

    MendedJob.__name__ = base.__name__
    if base.config_name == "lsf" and dask.config.get("jobqueue.lsf.use-stdin"):
        # LSF's shell line ends in "2> /dev/null", which would throw the queue's message away.
        MendedJob.submit_command = f"exec 3>&2; {{ {base.submit_command} 2>&3; }} "
    return MendedJob


def _site_settings(system: str) -> dict[str, Any]:
    """The user's dask-jobqueue settings for this system, with hyphens in all their names."""
    # dask takes - and _ alike, and keeps the spelling that it met first.
    settings = dask.config.get(f"jobqueue.{system}")
    return {name.replace("_", "-"): value for name, value in settings.items()}


def _queue_options(args: Namespace) -> dict[str, str]:
    """The options for --walltime, --queue and --account, where those were given."""
    options = {
        "walltime": _walltime(args.cluster, args.walltime),
        "queue": args.queue,
        _SYSTEMS[args.cluster].account_option: args.account,
    }
    given = {name: value for name, value in options.items() if value}
    if given and args.cluster == "htcondor":
        raise InputError("HTCondor has no --walltime, --queue or --account. Use jobqueue.yaml.")
    return given


def job_cluster(
    args: Namespace,
    on_rejection: Callable[[str], None],
    scheduler: dict[str, Any],
    security: Any,
    settings: dict[str, Any],
) -> Any:
    jobqueue = import_extra("dask_jobqueue", "jobqueue")
    cluster_class = getattr(jobqueue, _SYSTEMS[args.cluster].cluster_class)
    queue_options = _queue_options(args)
    submit = cluster_class.job_cls.submit_command.split()[0]
    if not shutil.which(submit):
        raise InputError(
            f"--cluster {args.cluster} needs {submit}, which is not on the PATH. "
            "Run this on a submit node."
        )

    site = _site_settings(args.cluster)
    cores = args.worker_cores or site.get("cores") or 1
    memory = args.worker_memory or site.get("memory") or f"{_DEFAULT_GIGABYTES_PER_CORE * cores}GB"
    needs_gpu = (args.device or "").startswith("cuda")
    return cluster_class(
        job_cls=_mended_job_class(cluster_class.job_cls, on_rejection),
        cores=cores,
        memory=memory,
        # A job of several processes is not replaced when it dies.
        processes=1,
        interface=args.interface,
        scheduler_options=scheduler | (site.get("scheduler-options") or {}),
        **queue_options,
        **_requests(args.cluster, site, cores, parse_size(memory), needs_gpu),
        **_worker_options(site, settings),
        security=security,
    )
