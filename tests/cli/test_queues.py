"""What is asked of each batch system, read from the script that would be submitted."""

from pathlib import Path

import dask
import numpy as np
import pytest
from distributed.deploy.spec import ProcessInterface

from .test_integrity import assert_refused

SUBMIT_COMMANDS = {
    "slurm": "sbatch",
    "pbs": "qsub",
    "sge": "qsub",
    "lsf": "bsub",
    "htcondor": "condor_submit",
}
SYSTEMS = list(SUBMIT_COMMANDS)
GPU_REQUESTS = {
    "slurm": "#SBATCH --gres=gpu:1",
    "pbs": ":ngpus=1",
    "sge": "#$ -l gpu=0.125",
    "lsf": '#BSUB -gpu "num=1"',
    "htcondor": "request_gpus = 1",
}


def assert_no_worker_came(outcome):
    assert outcome.status == 1 and "--wait" in outcome.err, outcome.err


@pytest.fixture
def script(kpca, monkeypatch, X):
    """The job script of a fit, from a queue that records it and starts nothing."""
    from dask_jobqueue.core import Job

    scripts = []

    async def record(job):
        scripts.append(job.job_script())
        await ProcessInterface.start(job)

    def submitted(system, flags):
        np.save("x.npy", X)
        Path(SUBMIT_COMMANDS[system]).touch(0o755)
        monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
        monkeypatch.setattr(Job, "start", record)
        with dask.config.set({"jobqueue.lsf.use-stdin": True}):
            outcome = kpca(f"fit x.npy -o m --cluster {system} --interface lo --wait 0.3 {flags}")
        assert_no_worker_came(outcome)
        return scripts[0]

    return submitted


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_device_asks_the_queue_for_a_gpu(system, script):
    found = script(system, "--device cuda --worker-cores 8")
    assert GPU_REQUESTS[system] in found and "--nworkers" not in found


def test_settings_from_the_environment_are_kept(script):
    # The import adds dask-jobqueue's defaults to dask's settings.
    import dask_jobqueue  # noqa: F401

    site = {
        name.replace("-", "_"): value for name, value in dask.config.get("jobqueue.slurm").items()
    }
    site |= {"job_script_prologue": ["module load python"], "job_extra_directives": ["--qos=low"]}
    with dask.config.set({"jobqueue.slurm": site}):
        found = script("slurm", "")
    assert "module load python" in found and "#SBATCH --qos=low" in found


def test_the_site_s_request_for_a_gpu_stands(script):
    with dask.config.set({"jobqueue.slurm.job-extra-directives": ["--gres=gpu:a100:1"]}):
        assert script("slurm", "--device cuda").count("--gres") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "directive", "added"),
    [
        ("slurm", "--partition=gpu", "--gres=gpu:1"),
        ("sge", "-q gpu.q", "-l gpu=1"),
        ("sge", "-q highmem", "-l mem_free="),
        ("lsf", "-q gpu", '-gpu "num=1"'),
        ("pbs", "-q gpu", ":ngpus=1"),
    ],
)
@pytest.mark.parametrize("key", ["job-extra-directives", "job-extra"])
@pytest.mark.filterwarnings("ignore:job_extra has been renamed")
def test_a_queue_s_name_is_kept_and_asks_for_nothing(system, directive, added, key, script):
    with dask.config.set({f"jobqueue.{system}.{key}": [directive]}):
        found = script(system, "--device cuda")
    assert directive in found and added in found


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        ({"job-extra-directives": ["-l select=1:ncpus=2"]}, "-l select=1:ncpus=2:ngpus=1\n"),
        ({"resource-spec": "nodes=1:ppn=2,mem=4gb"}, "-l nodes=1:ppn=2:gpus=1,mem=4gb\n"),
    ],
)
def test_pbs_gets_one_statement_of_chunks(site, expected, script):
    with dask.config.set({f"jobqueue.pbs.{key}": value for key, value in site.items()}):
        found = script("pbs", "--device cuda")
    assert expected in found and found.count("select=") + found.count("nodes=") == 1


# These follow the manuals of sbatch, PBS Pro's qsub, Grid Engine's qsub, bsub and condor_submit.
DIRECTIVES = {
    "slurm": [
        "#SBATCH -n 1",
        "#SBATCH --cpus-per-task=4",
        "#SBATCH --mem=8G",
        "#SBATCH -t 26:30:10",
    ],
    "pbs": ["#PBS -l select=1:ncpus=4:mem=8192MB", "#PBS -l walltime=26:30:10"],
    "sge": ["#$ -pe smp 4", "#$ -l mem_free=2048M", "#$ -l h_rt=26:30:10", "#$ -S /bin/bash"],
    "lsf": [
        "#BSUB -n 4",
        '#BSUB -R "span[hosts=1]"',
        "#BSUB -M 8590",
        '#BSUB -R "rusage[mem=8590]"',
        "#BSUB -W 26:31",
    ],
    "htcondor": [
        "RequestCpus = MY.DaskWorkerCores",
        "MY.DaskWorkerCores = 4",
        "MY.DaskWorkerMemory = 8589934592",
    ],
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_cores_memory_and_time_are_asked_for_in_the_system_s_syntax(system, script):
    time = "" if system == "htcondor" else "--walltime 26:30:10"
    with dask.config.set({"jobqueue.lsf.lsf-units": "mb"}):
        found = script(system, f"--worker-cores 4 --worker-memory 8GiB {time}")
    assert set(DIRECTIVES[system]) <= set(found.splitlines()), found
    assert "--nthreads 4" in found and "--nworkers" not in found


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_rejected_submission_fails_at_once_with_the_queue_s_words(system, kpca, monkeypatch, X):
    np.save("x.npy", X)
    submit = Path(SUBMIT_COMMANDS[system])
    submit.write_text("#!/bin/sh\necho No such queue >&2; exit 1")
    submit.chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    outcome = kpca(f"fit x.npy -o m --cluster {system} --interface lo --wait 60")
    assert_refused(outcome, "No such queue", "--queue")
    assert "stderr" not in outcome.err


@pytest.mark.parametrize("system", SYSTEMS)
def test_jobs_are_encrypted_and_keep_http_off_the_network(system, script):
    found = script(system, "")
    assert "tls://" in found and "TLS__WORKER__KEY=" in found and not list(Path().rglob("*.pem"))
    assert "--dashboard-address 127.0.0.1:0" in found


def test_the_user_s_settings_reach_the_jobs(script):
    settings = {
        "jobqueue.slurm.job-script-prologue": ["module load python"],
        "jobqueue.slurm.worker-extra-args": ["--lifetime", "1h"],
        "distributed.worker.http.routes": ["distributed.http.health"],
    }
    with dask.config.set(settings):
        found = script("slurm", "--no-tls")
    assert "module load python" in found and "--lifetime 1h" in found
    assert "tcp://" in found and "TLS" not in found and "ROUTES" not in found


def test_no_gpu_is_asked_for_without_a_device(script):
    assert "--gres" not in script("slurm", "")


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["Submitted batch job 7 on cluster far", "7;far"])
def test_slurm_jobs_on_another_cluster_wait_and_are_cancelled_there(answer, kpca, monkeypatch, X):
    np.save("x.npy", X)
    only_there = 'case "$*" in *--clusters=far*) {};; *) echo Invalid job id >&2; exit 1;; esac'
    stubs = {
        "sbatch": f"echo submitted >> calls; echo '{answer}'",
        "squeue": only_there.format("echo CLUSTER: far; echo PENDING"),
        "scancel": only_there.format("echo cancelled >> calls"),
    }
    for name, text in stubs.items():
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    assert_no_worker_came(kpca("fit x.npy -o m --cluster slurm --interface lo --wait 6"))
    assert Path("calls").read_text().split() == ["submitted", "cancelled"]
