"""Never a wrong or a half result, and no byte read more often than it must be."""

import errno
import os
import threading
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from distributed import LocalCluster

from scalable_kpca.cli import writing
from scalable_kpca.io.writing import scores
from scalable_kpca.storage import claims

from ..commands import assert_refused
from ..processes import KPCA, started, wait_for
from ..reference import Naive, assert_close, gaussian
from .test_resuming import write_parts

FIT = "fit data -o model -k 3 --id-column id --landmarks 20 --scores"


def before(monkeypatch, owner, name, action):
    """Run `action` before each call of the function `name` of `owner`."""
    real = getattr(owner, name)

    def call(*args, **more):
        action()
        return real(*args, **more)

    monkeypatch.setattr(owner, name, call)


def shuffle_keeping_size_and_time(path="data/3.parquet"):
    status = os.stat(path)
    pd.read_parquet(path).assign(id=lambda table: table.id + 1).to_parquet(path, index=False)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("change", [shuffle_keeping_size_and_time, Path("data/3.parquet").unlink])
@pytest.mark.parametrize("moment", ["spooled", "write_output"])
def test_a_part_that_changes_during_a_run_is_named(kpca, monkeypatch, change, moment):
    write_parts(2000)
    before(monkeypatch, writing, moment, change)
    # Only the word tells this error from that of a damaged file, whose remedy is another.
    assert_refused(kpca(f"{FIT} s.parquet"), "3.parquet", "changed")
    assert os.listdir() == ["data"]


@pytest.mark.parametrize("place", [slice(4, 600), slice(-300, None)], ids=["page", "footer"])
def test_a_damaged_part_is_named(kpca, place):
    write_parts(2000)
    data = bytearray(Path("data/5.parquet").read_bytes())
    data[place] = b"\xff" * len(data[place])
    Path("data/5.parquet").write_bytes(data)
    assert_refused(kpca(f"{FIT} s.parquet"), "5.parquet", "damaged")


def full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("output", ["s.csv", "s.npy", "s/"])
def test_outputs_appear_together_or_not_at_all(kpca, monkeypatch, output):
    write_parts(500)
    Path("m.kpca").write_text("older")
    before(monkeypatch, scores, "write_tables", full_disk)
    outcome = kpca(f"{FIT} {output} -o m.kpca")
    assert outcome.status == 1 and os.strerror(errno.ENOSPC) in outcome.err
    assert str(Path(output).resolve()) in outcome.err
    assert Path("m.kpca").read_text() == "older" and sorted(os.listdir()) == ["data", "m.kpca"]


def test_only_a_folder_that_kpca_wrote_is_replaced(kpca):
    write_parts(500)
    assert kpca(f"{FIT} s/").status == kpca(f"{FIT} s").status == 0
    Path("other").mkdir()
    Path("other/thesis.tex").touch()
    assert_refused(kpca(f"{FIT} other/"), "error: other")
    assert Path("other/thesis.tex").exists()


def hdf5(X):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("X", data=X, chunks=(30_000, 8), compression="lzf")


def parquet(rows_per_group):
    def write(X):
        table = pd.DataFrame(X).add_prefix("x")
        table.to_parquet("x.parquet", row_group_size=rows_per_group, use_dictionary=False)

    return write


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.parquet", parquet(500)),
        ("x.parquet", parquet(75_000)),
        ("x.parquet", parquet(150_000)),
        ("x.zarr", lambda X: zarr.create_array("x.zarr", data=X, chunks=(30_000, 4))),
        ("x.h5", hdf5),
    ],
)
def test_a_job_reads_its_input_three_times(kpca, name, write):
    X = gaussian(150_000, 8)
    write(X)
    # A first fit loads the libraries, whose bytes must not be counted.
    np.save("small.npy", X[:99])
    kpca("fit small.npy -o model --landmarks 20 --scores s.npy")
    line = f"fit {name} -o model -k 1 --landmarks 20 --memory-limit 16MB --threads 2 --scores s.npy"
    kpca(line)
    start = psutil.Process().io_counters().read_chars
    reported = kpca(f"{line} --checkpoint saved --json").json["data_passes"]
    n_read = psutil.Process().io_counters().read_chars - start - Path("s.npy").stat().st_size
    assert reported == 3 and 0.9 < n_read / X.nbytes < 3.6


@pytest.mark.parametrize("output", ["s/", "s.zarr", "s.csv"])
def test_workers_write_parts_and_the_driver_single_files(kpca, monkeypatch, output):
    write_parts(600)
    http = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    writers = set()
    real = claims.hidden_sibling

    def noted(path, kind):
        if path.suffix == ".arrow":
            is_driver = threading.current_thread() is threading.main_thread()
            writers.add("driver" if is_driver else "worker")
        return real(path, kind)

    monkeypatch.setattr(claims, "hidden_sibling", noted)
    with LocalCluster(n_workers=1, processes=False, scheduler_kwargs=http, **options) as cluster:
        line = f"fit data -o model -k 3 --gamma 0.2 --id-column id --scores {output} --scheduler"
        assert kpca(line, cluster.scheduler_address).status == 0
    read = {"s/": pd.read_parquet, "s.csv": pd.read_csv, "s.zarr": zarr.open_array}[output]
    assert_close(np.array(read(output))[:, -3:], Naive(gaussian(600), 3, gamma=0.2).scores, 1e-9)
    assert writers == {"driver" if output == "s.csv" else "worker"}


@pytest.mark.slow
def test_a_scheduler_that_dies_gives_a_message(kpca):
    np.save("x.npy", gaussian(200_000))
    dask = [KPCA[0], "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0"]
    http = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", "s.json"]
    worker = [KPCA[0], "-m", "distributed.cli.dask_worker", "--host", "127.0.0.1", "--no-nanny"]
    line = "fit x.npy -o model --solver lanczos --scheduler-file s.json --wait 40"
    with (
        started(dask + http) as scheduler,
        started(worker + http),
        started(KPCA + line.split()) as child,
    ):
        wait_for(lambda: "Computing on" in child.stderr.readline())
        time.sleep(4)
        scheduler.kill()
        said = child.communicate(timeout=100)[1]
    assert child.returncode == 1, said
    assert "--checkpoint" in said and "Traceback" not in said, said
