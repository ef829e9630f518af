"""Jobs against an S3 server on loopback: what they ask of it, and how they bear its failures."""

import json
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

from scalable_kpca import KernelPCA, load

from ..cli.test_resuming import stop_after, write_parts
from ..processes import KPCA, started, wait_for
from ..reference import assert_close, gaussian
from .servers import s3_settings, serving

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("s3")]


@pytest.fixture(scope="module")
def running():
    from moto.server import create_backend_app
    from s3fs import S3FileSystem

    with serving(create_backend_app("s3")) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in s3_settings(server.address).items():
            patch.setenv(name, value)
        S3FileSystem.clear_instance_cache()
        server.store = S3FileSystem(use_listings_cache=False)
        yield server


@pytest.fixture
def s3(running):
    running.store.mkdir("bucket")
    yield running
    running.refusal = lambda request: None
    running.store.rm("bucket", recursive=True)


def write_hdf5(name, X):
    with h5py.File(name, "w") as file:
        file.create_dataset("X", data=X, chunks=(30_000, 8))


WRITERS = {
    "x.npy": np.save,
    "x.parquet": lambda name, X: (
        pd.DataFrame(X)
        .add_prefix("x")
        .to_parquet(name, row_group_size=60_000, use_dictionary=False)
    ),
    "x.zarr": lambda name, X: zarr.create_array(name, data=X, chunks=(30_000, 8)),
    "x.h5": write_hdf5,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_byte_is_read_once_a_pass(kpca, s3, name):
    WRITERS[name](name, X := gaussian(600_000, 8))
    s3.store.put(name, f"bucket/{name}", recursive=True)
    flags = "-o model -k 2 --landmarks 20 --threads 2 --scores s.npy --json"
    expected, scores = kpca(f"fit {name} {flags}").json, np.load("s.npy")
    s3.log.clear()
    result = kpca(f"fit s3://bucket/{name} {flags}").json
    n_requests, n_bytes = s3.sent(f"/bucket/{name}")
    assert result["data_passes"] == 3 and 2.8 < n_bytes / X.nbytes < 3.3 and n_requests < 250
    assert_close(result["eigenvalues"], expected["eigenvalues"], 1e-9)
    assert_close(np.load("s.npy"), scores, 1e-9)


def test_a_killed_job_resumes_from_the_store_on_workers(kpca, s3):
    write_parts(400_000, 20)
    s3.store.put("data", "bucket/data", recursive=True)
    line = "fit s3://bucket/data -o s3://bucket/m.kpca -k 3 --id-column id --landmarks 40 --json"
    line += " --memory-limit 8MB --scores s3://bucket/s/ --checkpoint s3://bucket/saved"
    with started([*KPCA, *line.split(), "--threads", "1"]) as job:
        wait_for(lambda: sum(path.endswith(".arrow") for _, path, _ in s3.log) > 3)
        job.kill()
    assert not s3.store.exists("bucket/s") and not s3.store.exists("bucket/m.kpca")
    resumed = subprocess.run(
        [*KPCA, *line.split(), "--workers", "2"], capture_output=True, text=True, check=True
    )
    assert "% of s3://bucket/s." in resumed.stderr and json.loads(resumed.stdout)["data_passes"]
    scores = pd.read_parquet("bucket/s", filesystem=s3.store).set_index("id")
    table = pd.read_parquet("data").set_index("id").sort_index()
    assert_close(scores.to_numpy(), load("s3://bucket/m.kpca").transform(table), 1e-9)
    assert not [key for key in s3.store.find("bucket") if b"dummy" in s3.store.cat_file(key)]


def test_a_stopped_upload_leaves_the_old_model(s3, monkeypatch):
    KernelPCA(2).fit(X := gaussian(500)).save("s3://bucket/m.kpca")
    stop_after(monkeypatch, shutil, "copyfileobj", 1)
    with pytest.raises(KeyboardInterrupt):
        KernelPCA(3).fit(X).save("s3://bucket/m.kpca")
    assert load("s3://bucket/m.kpca").n_components_ == 2


def test_a_zarr_output_leaves_no_noise(kpca, s3):
    np.save("x.npy", X := gaussian(500))
    command = [*KPCA, *"fit x.npy -o m -k 2 -q --scores s3://bucket/s.zarr".split()]
    for _ in range(2):
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == "Using 3 columns: 0, 1, 2.\n"
    s3.store.get("bucket/s.zarr", "s.zarr", recursive=True)
    assert_close(zarr.open_array("s.zarr")[:], load("m").transform(X), 1e-9)


def test_failures_are_retried_and_a_lasting_one_names_the_url(kpca, s3):
    np.save("x.npy", gaussian(500))
    s3.store.put("x.npy", "bucket/x.npy")
    refusals = [503, 503]
    s3.refusal = lambda request: request.range and refusals and refusals.pop()
    assert kpca("fit s3://bucket/x.npy -o s3://bucket/m -k 2").status == 0 and not refusals
    s3.refusal = lambda request: request.range and request.path == "/bucket/x.npy" and 503
    failed = kpca("fit s3://bucket/x.npy -o s3://bucket/m -k 3")
    assert failed.status == 1 and "A request for s3://bucket/x.npy failed" in failed.err
    s3.refusal = lambda request: request.path == "/bucket/s.csv" and request.method == "PUT" and 403
    assert "s3://bucket/s.csv" in kpca("transform s3://bucket/m x.npy -o s3://bucket/s.csv").err
    assert s3.store.ls("bucket") == ["bucket/m", "bucket/x.npy"]
    assert load("s3://bucket/m").n_components_ == 2


def test_a_mistyped_bucket_is_not_made_and_keys_in_a_url_are_not_shown(kpca, s3):
    np.save("x.npy", gaussian(500))
    for flags in (
        "-o s3://bukket/m",
        "-o m --checkpoint s3://bukket/c",
        "-o m --scores s3://bukket/s/",
    ):
        result = kpca(f"fit x.npy {flags}")
        assert result.status == 2 and "s3://bukket/" in result.err
    assert not s3.store.exists("bukket") and not Path("m").exists()
    message = kpca("fit s3://name:pass/word@bucket/x.npy -o m").err
    assert "s3://bucket/x.npy" in message and "pass" not in message and "word" not in message
