import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ..reference import assert_close, gaussian

HERE = Path(__file__).parent
ABSENT = [name for name in ("slurmctld", "slurmd", "sbatch", "munged") if not shutil.which(name)]
CAN_RUN_SLURM = not ABSENT and os.geteuid() == 0

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("slurm"),
    pytest.mark.skipif(
        not CAN_RUN_SLURM and not os.environ.get("KPCA_REQUIRE_SLURM"),
        reason=f"not installed: {', '.join(ABSENT)}" if ABSENT else "Slurm's daemons need root",
    ),
]


def beside_slurm(commands):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = [HERE / "one_node_slurm.sh", "bash", "-c", commands]
    environment = os.environ | {"PATH": path}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)


def test_a_job_of_several_cores_that_dies_is_replaced(kpca):
    np.save("x.npy", gaussian(30_000))
    line = "fit x.npy -o model --solver block_lanczos --json"
    done = beside_slurm(f"""
        kpca {line} --cluster slurm --worker-cores 2 --interface lo --wait 90 2>log &
        until grep -q "Computing on" log; do sleep 0.1; done
        scancel --signal KILL --full "$(squeue --noheader --format %i)"
        wait $! && squeue --noheader --states all >jobs
    """)
    assert done.returncode == 0, Path("log").read_text()
    assert len(Path("jobs").read_text().splitlines()) == 2
    assert_close(json.loads(done.stdout)["eigenvalues"], kpca(line).json["eigenvalues"], 1e-9)


def test_batch_workers_open_only_to_this_run_s_key(kpca):
    np.save("x.npy", gaussian(200_000))
    Path("a folder").mkdir()
    Path("look.py").write_text(
        "import sys, psutil; from tests.processes import answer_of, family, ports_of\n"
        "ours = [family(int(pid)) for pid in sys.argv[1:]]\n"
        "print(*[answer_of(port) for each in ours for port in ports_of(each)])"
    )
    done = beside_slurm(f"""
        kpca fit x.npy -o "a folder/model" --solver lanczos --cluster slurm --interface lo \\
            --wait 90 2>log &
        until grep -q "Computing on" log; do kill -0 $! || exit 1; sleep 0.1; done
        sleep 2
        job=$(scontrol listpids | awk 'NR > 1 && $1 > 0 {{print $1}}')
        PYTHONPATH={HERE.parents[1]} python look.py $! $job
        kill $! && wait
    """)
    # The scheduler, the nanny and the worker each have a port.
    answers = done.stdout.split()
    assert len(answers) >= 3 and set(answers) == {"TLS"}, done.stderr
    assert not os.listdir("a folder")


def test_a_job_that_dies_before_it_connects_is_replaced(kpca, X):
    np.save("x.npy", X)
    prologue = "['mkdir first && exit 1']"
    done = beside_slurm(f"""
        export DASK_JOBQUEUE__SLURM__JOB_SCRIPT_PROLOGUE="{prologue}"
        kpca fit x.npy -o model --cluster slurm --interface lo --wait 60
    """)
    assert done.returncode == 0 and Path("first").is_dir(), done.stderr


def test_a_submission_that_slurm_rejects_fails_at_once(kpca, X):
    np.save("x.npy", X)
    done = beside_slurm("kpca fit x.npy -o model --cluster slurm --interface lo --queue absent")
    assert done.returncode == 2 and "invalid partition" in done.stderr.lower()
    assert "Traceback" not in done.stderr


def test_the_sbatch_script_of_the_manual_fits_through_slurm_and_leaves_no_job(kpca, tmp_path):
    manual = (HERE.parents[1] / "docs" / "clusters.md").read_text()
    Path("fit.sbatch").write_text(re.search(r"```sh\n(#!.*?)```", manual, re.DOTALL)[1])
    Path("data").mkdir()
    table = pd.DataFrame(gaussian(9000), columns=["a", "b", "c"]).rename_axis("id").reset_index()
    table.to_parquet("data/part.parquet", row_group_size=2000)
    kpca("fit data -o local --standardize --id-column id --solver nystrom --scores local.parquet")

    # Later flags override those of the script, which is sized for a real cluster.
    small = "--jobs 2 --worker-cores 1 --worker-memory 1GB --interface lo --wait 60"
    commands = f"""
        sbatch --wait --output log --cpus-per-task 1 fit.sbatch {small} || exit 1
        for _ in $(seq 100); do [ -z "$(squeue --noheader)" ] && exit 0; sleep 0.2; done
        exit 1
    """
    done = beside_slurm(commands)
    assert done.returncode == 0, (done.stderr, Path("log").read_text())
    assert re.search(r"Computing on [12] worker", Path("log").read_text())
    found, expected = (np.array(pd.read_parquet(name)) for name in ("scores", "local.parquet"))
    assert_close(found[:, 1:], expected[:, 1:], 1e-7)
