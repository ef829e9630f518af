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


@pytest.mark.skipif(
    bool(ABSENT or os.geteuid()) and not os.environ.get("KPCA_REQUIRE_SLURM"),
    reason=f"not installed: {', '.join(ABSENT)}" if ABSENT else "Slurm's daemons need root",
)
def test_the_sbatch_script_of_the_manual_fits_through_slurm_and_leaves_no_job(kpca, tmp_path):
    manual = (HERE.parents[1] / "docs" / "clusters.md").read_text()
    Path("fit.sbatch").write_text(re.search(r"```sh\n(#!.*?)```", manual, re.DOTALL)[1])
    Path("data").mkdir()
    table = pd.DataFrame(gaussian(9000), columns=[*"abc"]).rename_axis("id").reset_index()
    table.to_parquet("data/part.parquet", row_group_size=2000)
    kpca("fit data -o local --standardize --id-column id --solver nystrom --scores local.parquet")

    # Later flags override those of the script, which is sized for a real cluster.
    small = "--jobs 2 --worker-cores 1 --worker-memory 1GB --interface lo --wait 60"
    commands = f"""
        sbatch --wait --output log --cpus-per-task 1 fit.sbatch {small} || exit 1
        for _ in $(seq 100); do [ -z "$(squeue --noheader)" ] && exit 0; sleep 0.2; done
        exit 1
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = [HERE / "one_node_slurm.sh", "bash", "-c", commands]
    done = subprocess.run(
        command, env=os.environ | {"PATH": path}, capture_output=True, timeout=240
    )
    assert done.returncode == 0, (done.stderr, Path("log").read_text())
    assert re.search(r"Computing on [12] worker", Path("log").read_text())
    found, expected = (np.array(pd.read_parquet(f"{name}.parquet")) for name in ("scores", "local"))
    assert_close(found[:, 1:], expected[:, 1:], 1e-7)
