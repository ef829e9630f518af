"""What is asked of each batch system, read from the script that would be submitted."""

from pathlib import Path

import dask
import numpy as np
import pytest
from distributed.deploy.spec import ProcessInterface

REQUESTS = {
    "slurm": ("sbatch", "#SBATCH --gres=gpu:1"),
    "pbs": ("qsub", ":ngpus=1"),
    "sge": ("qsub", "#$ -l gpu=1"),
    "lsf": ("bsub", '#BSUB -gpu "num=1"'),
    "htcondor": ("condor_submit", "request_gpus = 1"),
}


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
        Path(REQUESTS[system][0]).touch(0o755)
        monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
        monkeypatch.setattr(Job, "start", record)
        with dask.config.set({"jobqueue.lsf.use-stdin": True}):
            outcome = kpca(f"fit x.npy -o m --cluster {system} --interface lo --wait 0.3 {flags}")
        assert "no worker" in outcome.err
        return scripts[0]

    return submitted


@pytest.mark.parametrize("system", REQUESTS)
def test_a_device_asks_the_queue_for_a_gpu(system, script):
    found = script(system, "--device cuda --worker-cores 8")
    assert REQUESTS[system][1] in found and "--nworkers" not in found


def test_the_site_s_own_request_for_a_gpu_stands(script):
    with dask.config.set({"jobqueue.slurm.job-extra-directives": ["--gres=gpu:a100:1"]}):
        assert script("slurm", "--device cuda").count("--gres") == 1


def test_no_gpu_is_asked_for_without_a_device(script):
    assert "--gres" not in script("slurm", "")
