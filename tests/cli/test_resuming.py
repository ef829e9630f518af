"""No finished work is lost, wherever a job is stopped and wherever it goes on."""

import os
import re
import signal
import subprocess
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import zarr

from scalable_kpca.io.writing import scores, spool
from scalable_kpca.parallel.checkpoint import Checkpoint

from ..commands import assert_refused
from ..processes import KPCA, started, wait_for
from ..reference import assert_close, gaussian

FIT = "fit data -o model -k 3 --id-column id --checkpoint saved --json"
READERS = {
    "s.parquet": lambda: pd.read_parquet("s.parquet").to_numpy()[:, 1:],
    "s/": lambda: pd.read_parquet("s").to_numpy()[:, 1:],
    "s.zarr": lambda: zarr.open_array("s.zarr")[:],
}


def write_parts(n_rows, n_parts=8, seed=0):
    Path("data").mkdir(exist_ok=True)
    table = pd.DataFrame(gaussian(n_rows, seed=seed), columns=[*"abc"])
    table.insert(0, "id", np.arange(n_rows))
    for number, rows in enumerate(np.array_split(np.arange(n_rows), n_parts)):
        table.iloc[rows].to_parquet(f"data/{number}.parquet", index=False)


def stop_after(monkeypatch, owner, name, count, is_counted=lambda *args: True):
    """Interrupt the command after so many counted calls of a function. Returns all such calls."""
    real = getattr(owner, name)
    calls = []

    def stopping(*args):
        result = real(*args)
        if is_counted(*args):
            calls.append(name)
            if len(calls) == count:
                raise KeyboardInterrupt
        return result

    monkeypatch.setattr(owner, name, stopping)
    return calls


@pytest.mark.parametrize(
    ("flags", "n_rows", "step"),
    [
        ("--landmarks 40", 40_000, "checking_the_data"),
        ("--landmarks 40", 40_000, "feature_covariance"),
        ("--landmarks 40", 40_000, "fixing_signs"),
        ("--solver block_lanczos", 2500, "kernel_pass_2"),
    ],
)
def test_a_pass_goes_on_from_where_it_was_stopped(kpca, monkeypatch, flags, n_rows, step):
    write_parts(n_rows, 20)
    line = f"{FIT} {flags} --memory-limit 8MB --threads 1"
    expected = kpca(line.replace("saved", "other")).json["eigenvalues"]
    monkeypatch.setattr("scalable_kpca.parallel.costs.LONGEST_WAVE_NS", 0)

    def saves_part_of_the_step(checkpoint, path, value):
        return "begun" in path.name and step in path.name

    stop_after(monkeypatch, Checkpoint, "save", 1, saves_part_of_the_step)
    with dask.config.set({"kpca.checkpoint-seconds": 0}):
        assert kpca(line).status == 130
    resumed = kpca(line.replace("threads 1", "threads 2"))
    assert re.search(rf"Resumed from the checkpoint: \d+% of {step.replace('_', ' ')}", resumed.err)
    assert "Could not" not in resumed.err
    assert_close(resumed.json["eigenvalues"], expected, 1e-9)


@pytest.mark.parametrize("output", READERS)
def test_scores_go_on_from_where_they_were_stopped(kpca, monkeypatch, output):
    write_parts(40_000)
    line = f"{FIT} --landmarks 40 --memory-limit 4MB --scores {output}"
    kpca(line.replace("saved", "other"))
    expected = READERS[output]()
    Path("model").unlink()
    calls = stop_after(monkeypatch, spool, "_scores_to_disk", 3)
    assert kpca(f"{line} --threads 1").status == 130 and not Path("model").exists()
    damaged = min(Path("saved").glob("rows-*/*.arrow"))
    os.truncate(damaged, 99)
    said = kpca(line).err
    assert re.search(rf"{re.escape(damaged.name)}.*\nResumed from the checkpoint: \d+% of s", said)
    assert len(calls) > 3 and not list(Path("saved").glob("rows-*"))
    assert_close(READERS[output](), expected, 1e-8)


@pytest.mark.parametrize("output", ["s/", "s.zarr"])
def test_a_stop_among_the_parts_repeats_no_scoring(kpca, monkeypatch, output):
    write_parts(12_000)
    kpca(f"{FIT} --landmarks 20 --scores s.parquet")
    monkeypatch.setattr("scalable_kpca.parallel.costs.BATCH_VALUES", 3000)
    stop_after(monkeypatch, scores, "_write_part" if output == "s/" else "_write_chunks", 4)
    line = f"transform model data -o {output} --id-column id --checkpoint saved --threads 1"
    assert kpca(line).status == 130 and "Resumed from the checkpoint: 100%" in kpca(line).err
    assert_close(READERS[output](), READERS["s.parquet"](), 1e-12)
    assert not list(Path().glob(".*"))


def test_without_its_manifest_a_folder_revives_no_other_fit(kpca):
    write_parts(3000)
    kpca(f"{FIT} --landmarks 20")
    Path("saved/checkpoint.json").unlink()
    write_parts(3000, seed=1)
    found = kpca(f"{FIT} --landmarks 20")
    assert re.search(r"\bsaved\b.*another fit", found.err) and "Resumed" not in found.err
    expected = kpca(f"{FIT} --landmarks 20 --checkpoint new").json["eigenvalues"]
    assert_close(found.json["eigenvalues"], expected, 1e-12)


def test_copied_data_resumes_and_other_data_is_refused(kpca):
    write_parts(3000)
    kpca(f"{FIT} --landmarks 20")
    write_parts(3000, n_parts=8)
    assert "Resumed from the checkpoint: feature covariance" in kpca(f"{FIT} --landmarks 20").err
    write_parts(3000, seed=1)
    assert_refused(kpca(f"{FIT} --landmarks 20"), "saved", " data")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "n_rows"),
    [
        ("", 300_000),
        ("--landmarks 800", 100_000),
        ("--features 600", 100_000),
        ("--solver block_lanczos", 12_000),
    ],
)
def test_another_processor_with_other_cores_repeats_no_pass(kpca, flags, n_rows):
    write_parts(n_rows)
    line = f"{FIT} --gamma median --standardize {flags}"
    expected = kpca(line).json["eigenvalues"]
    passes = {path: path.stat().st_mtime_ns for path in Path("saved").glob("pass-*")}
    elsewhere = os.environ | {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V4"}
    command = [*KPCA, *line.split(), "--threads", "3"]
    done = subprocess.run(command, env=elsewhere, capture_output=True, text=True, check=True)
    assert "Resumed" in done.stderr and "Could not" not in done.stderr, done.stderr
    assert passes == {path: path.stat().st_mtime_ns for path in Path("saved").glob("pass-*")}
    assert_close(kpca("info model --json").json["eigenvalues"], expected, 1e-10)


@pytest.mark.slow
def test_a_cluster_job_that_is_killed_in_every_run_still_finishes(kpca):
    write_parts(2_000_000, 40)
    line = f"{FIT} --landmarks 600 --scores s/"
    kpca(line.replace("saved", "other"))
    expected = READERS["s/"]()
    log = ""
    command = [*KPCA, *line.split(), "--workers", "2", "--worker-cores", "1"]
    eager = os.environ | {"DASK_KPCA__CHECKPOINT_SECONDS": "0"}
    # Each run is stopped once its checkpoint has such a file.
    stops = [
        ("begun-*-pass_1-*", os.killpg, signal.SIGKILL),
        ("rows-*/*.arrow", os.kill, signal.SIGUSR1),
    ]
    for pattern, send, number in stops:
        with started(command, env=eager, start_new_session=True) as child:
            wait_for(lambda pattern=pattern: any(Path("saved").glob(pattern)))
            send(child.pid, number)
            log += child.communicate(timeout=60)[1]
        assert child.returncode
    log += subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.search(r"\d% of pass 1(?s:.*)\d% of s", log) and "Traceback" not in log, log
    assert_close(READERS["s/"](), expected, 1e-6)
    assert (pd.read_parquet("s").id == np.arange(2_000_000)).all()
    assert not list(Path().rglob("*.partial"))
