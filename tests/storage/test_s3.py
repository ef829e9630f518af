"""Jobs against an S3 server on loopback: what they ask of it, and how they bear its failures."""

import json
import shutil
import subprocess
import threading
import traceback
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

from scalable_kpca import load
from scalable_kpca.storage.urls import Url

from ..cli.test_integrity import assert_refused
from ..cli.test_resuming import write_parts
from ..processes import KPCA, started, wait_for
from ..reference import assert_close, gaussian

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("s3")]


def write_hdf5(name, X):
    with h5py.File(name, "w") as file:
        file.create_dataset("X", data=X, chunks=(30_000, 8))


def write_parquet(name, X):
    table = pd.DataFrame(X).add_prefix("x")
    table.to_parquet(name, row_group_size=60_000, use_dictionary=False)


WRITERS = {
    "x.npy": np.save,
    "x.parquet": write_parquet,
    "x.zarr": lambda name, X: zarr.create_array(name, data=X, chunks=(30_000, 8)),
    "x.h5": write_hdf5,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_byte_is_read_once_a_pass(kpca, s3, name):
    X = gaussian(600_000, 8)
    WRITERS[name](name, X)
    s3.store.put(name, f"bucket/{name}", recursive=True)
    flags = "-o model -k 2 --landmarks 20 --threads 2 --scores s.npy --json"
    expected = kpca(f"fit {name} {flags}").json
    scores = np.load("s.npy")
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


def test_a_zarr_output_leaves_no_noise(kpca, s3):
    X = gaussian(500)
    np.save("x.npy", X)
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
    s3.refusal = lambda request: refusals.pop() if request.range and refusals else None
    assert kpca("fit s3://bucket/x.npy -o s3://bucket/m -k 2").status == 0 and not refusals
    s3.refuse(503, lambda request: request.range and request.path == "/bucket/x.npy")
    failed = kpca("fit s3://bucket/x.npy -o s3://bucket/m -k 3")
    assert failed.status == 1 and "s3://bucket/x.npy" in failed.err.splitlines()[-1]
    s3.refuse(403, lambda request: "s.csv" in request.path and request.method == "PUT")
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
        assert_refused(kpca(f"fit x.npy {flags}"), "s3://bukket/")
    assert not s3.store.exists("bukket") and not Path("m").exists()
    message = kpca("fit s3://name:pass/word@bucket/x.npy -o m").err
    assert "s3://bucket/x.npy" in message and "pass" not in message and "word" not in message


@pytest.mark.parametrize(
    ("permission", "is_refused"),
    [
        ("s3:ListBucket", lambda request: "list-type" in request.args),
        ("s3:PutObject", lambda request: request.method == "PUT"),
        ("s3:DeleteObject", lambda request: request.method == "DELETE"),
        ("s3:GetObject", lambda request: request.range),
    ],
    ids=["list", "put", "delete", "get"],
)
def test_a_missing_permission_is_named(permission, is_refused, kpca, s3):
    np.save("x.npy", gaussian(500))
    s3.store.put("x.npy", "bucket/x.npy")
    s3.refuse(403, is_refused)
    outcome = kpca("fit s3://bucket/x.npy -o s3://bucket/m -k 2")
    assert outcome.status and permission in outcome.err


def test_a_public_bucket_is_read_as_the_message_says(kpca, s3, monkeypatch):
    np.save("x.npy", gaussian(500))
    s3.store.put("x.npy", "bucket/x.npy", ACL="public-read")
    with monkeypatch.context() as without_keys:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            without_keys.delenv(name)
        command = [*KPCA, "fit", "s3://bucket/x.npy", "-o", "m"]
        refused = subprocess.run(command, capture_output=True, text=True)
        assert "FSSPEC_S3_ANON=true" in refused.stderr
        without_keys.setenv("FSSPEC_S3_ANON", "true")
        assert subprocess.run(command, capture_output=True).returncode == 0


def test_a_part_costs_few_requests_and_none_waits_for_another_on_the_driver(kpca, s3, monkeypatch):
    sequential = []
    ask = Url.ask

    def counted(url, *args):
        is_in_task = any(
            "dask" in Path(frame.filename).parts for frame in traceback.extract_stack()
        )
        if threading.current_thread() is threading.main_thread() and not is_in_task:
            sequential.append(url)
        return ask(url, *args)

    def requests_for(n_parts):
        write_parts(20 * n_parts, n_parts)
        s3.store.put("data", f"bucket/{n_parts}", recursive=True)
        shutil.rmtree("data")
        s3.log.clear()
        sequential.clear()
        assert kpca(f"fit s3://bucket/{n_parts}/ -o m -k 2 --id-column id --threads 2").status == 0
        return np.array([len(s3.log), len(sequential)])

    monkeypatch.setattr(Url, "ask", counted)
    in_all, one_by_one = (requests_for(30) - requests_for(10)) / 20
    assert in_all <= 8 and one_by_one <= 0
