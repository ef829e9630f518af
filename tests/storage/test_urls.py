"""Data, models, outputs and checkpoints at URLs, in fsspec's memory store and on a web server."""

import io
import itertools
from pathlib import Path

import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import io as scipy_io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from scalable_kpca import KernelPCA, load
from scalable_kpca.io import spool
from scalable_kpca.storage.ranges import RangeReader
from scalable_kpca.storage.redaction import without_secrets
from scalable_kpca.storage.urls import Url

from ..cli.test_resuming import stop_after, write_parts
from ..reference import Naive, assert_close, gaussian
from .servers import SIGNATURE, serving, signed_files

FIT = "-k 3 --gamma 0.2 --json"
X = gaussian(300)
TABLE = pd.DataFrame(X, columns=[*"abc"])
TRUTH = Naive(X, 3, gamma=0.2)


@pytest.fixture
def store():
    memory = fsspec.filesystem("memory")
    yield memory
    memory.store.clear()
    memory.pseudo_dirs[:] = [""]


def write_hdf5(name):
    with h5py.File(name, "w") as file:
        file.create_dataset("group/X", data=X, chunks=(50, 2), compression="gzip")


WRITERS = {
    "x[1].npy": lambda name: np.save(name, X),
    "fortran.npy": lambda name: np.save(name, np.asfortranarray(X.astype(">f8"))),
    "x.npz": lambda name: np.savez_compressed(name, X=X),
    "sparse.npz": lambda name: sparse.save_npz(name, sparse.csr_matrix(X)),
    "x.parquet": TABLE.to_parquet,
    "x.csv": lambda name: TABLE.to_csv(name, index=False),
    "x.csv.gz": lambda name: TABLE.to_csv(name, index=False),
    "x.xlsx": lambda name: TABLE.to_excel(name, index=False),
    "x.h5": write_hdf5,
    "x.mat": lambda name: scipy_io.savemat(name, {"X": X}),
    "x.mtx": lambda name: scipy_io.mmwrite(name, X),
    "x.svm": lambda name: dump_svmlight_file(X, np.zeros(len(X)), name),
    "x.zarr": lambda name: zarr.create_array(name, data=X, chunks=(50, 3), shards=(100, 3)),
}


def upload(store, name):
    for file in filter(Path.is_file, [Path(name), *Path(name).rglob("*")]):
        store.pipe_file(f"/b/{file}", file.read_bytes())
    return f"memory://b/{name}"


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_is_read_from_a_store(kpca, store, name):
    WRITERS[name](name)
    result = kpca(f"fit {upload(store, name)} -o memory://b/m.kpca {FIT}").json
    assert_close(result["eigenvalues"], TRUTH.values, 1e-9)
    assert_close(
        load("memory://b/m.kpca").transform(TABLE if result["columns"] == [*"abc"] else X),
        TRUTH.scores,
        1e-8,
    )


@pytest.mark.parametrize("name", ["data", "data/", "data/*.parquet", "d?ta/**/[0-7].parquet"])
def test_a_prefix_or_a_pattern_is_one_table(kpca, store, name):
    write_parts(300)
    upload(store, "data")
    store.pipe_file("/b/data/_SUCCESS", b"")
    store.pipe_file("/b/data-old/0.parquet", b"not ours")
    result = kpca(f"fit memory://b/{name} -o m --id-column id {FIT}").json
    assert_close(result["eigenvalues"], TRUTH.values, 1e-9)


def test_a_delta_table_and_links_to_other_files_are_refused(kpca, store):
    write_parts(300)
    store.pipe_file("/b/data/_delta_log/0.json", b"{}")
    assert "Delta table" in kpca(f"fit {upload(store, 'data')} -o m").err
    write_hdf5("x.h5")
    with h5py.File("linked.h5", "w") as file:
        file["group/X"], file["Y"] = 2 * X, h5py.ExternalLink("x.h5", "group/X")
    assert "in other files" in kpca(f"fit {upload(store, 'linked.h5')} --key Y -o m").err


def read_parts(store, folder="/b/s"):
    return pd.read_parquet(folder, filesystem=store).to_numpy()[:, 1:]


READERS = {
    "s/": read_parts,
    "s.zarr": lambda _: zarr.open_array("memory://b/s.zarr", mode="r")[:],
    "s.npy": lambda store: np.load(io.BytesIO(store.cat_file("/b/s.npy"))),
    "s.csv": lambda _: pd.read_csv("memory://b/s.csv").to_numpy()[:, 1:],
}


@pytest.mark.parametrize("output", READERS)
def test_outputs_are_written_and_replaced(kpca, store, output):
    write_parts(300)
    line = f"fit data -o memory://b/m --id-column id --scores memory://b/{output}"
    assert kpca(f"{line} -k 5 --plot memory://b/p.png --loadings memory://b/l.csv").status == 0
    assert kpca(f"{line} {FIT}").status == 0
    assert_close(READERS[output](store), TRUTH.scores, 1e-8)
    assert store.cat_file("/b/p.png").startswith(b"\x89PNG")
    assert not [name for name in store.find("/b") if "partial" in name or "UNFINISHED" in name]
    assert [path.name for path in Path().iterdir()] == ["data"]


def test_a_stop_at_any_request_never_leaves_old_beside_new(kpca, store, monkeypatch):
    monkeypatch.setattr("scalable_kpca.parallel.costs.BATCH_VALUES", 225)
    write_parts(300)
    line = "fit data -o memory://b/m --id-column id --scores memory://b/s/ -k 3 --gamma"
    assert kpca(f"{line} 2").status == 0
    store.pipe_file("/b/s/_notes", b"mine")
    older, unfinished = dict(store.store), 0

    def is_seen(url, *_):
        return "/." not in url.path

    for method, counts in (
        ("write_text", is_seen),
        ("unlink", is_seen),
        ("copy_to", lambda *_: True),
    ):
        for count in itertools.count(1):
            store.store.clear()
            store.store.update(older)
            with monkeypatch.context() as patched:
                stop_after(patched, Url, method, count, counts)
                if kpca(f"{line} 0.2").status == 0:
                    break
            if store.exists("/b/s/UNFINISHED.parquet"):
                unfinished += 1
                with pytest.raises(ValueError, match="Parquet"):
                    read_parts(store)
                name = "part-*" if store.glob("/b/s/part-*") else ""
                assert "unfinished output" in kpca(f"fit memory://b/s/{name} -o other").err
                assert kpca(f"{line} 0.2").status == 0
            assert_close(read_parts(store), load("memory://b/m").transform(TABLE), 1e-8)
            assert store.cat_file("/b/s/_notes") == b"mine"
    assert unfinished >= 6


def test_only_what_is_ours_is_replaced(kpca, store):
    write_parts(300)
    line = f"fit {upload(store, 'data')} -o m --id-column id --scores"
    store.pipe_file("/b/theirs/thesis.tex", b"a")
    store.pipe_file("/b/s.npy.rows.csv", b"a")
    assert "did not write" in kpca(f"{line} memory://b/theirs/").err
    assert "did not write" in kpca(f"{line} memory://b/s.npy").err
    assert "already used" in kpca(f"{line} memory:///b/data/0.parquet").err
    assert kpca(f"{line} memory://b/s/").status == 0
    store.pipe_file("/b/s/part-00000.parquet", b"edited")
    assert "has changed" in kpca(f"{line} memory://b/s/").err


def test_a_job_resumes_from_a_checkpoint_in_a_store(kpca, store, monkeypatch):
    write_parts(40_000, 20)
    line = f"fit {upload(store, 'data')} -o m --id-column id --landmarks 40 {FIT} --threads 1"
    line += " --memory-limit 8MB --scores memory://b/s/"
    assert kpca(line.replace("b/s/", "b/expected/")).status == 0
    with monkeypatch.context() as patched:
        stop_after(patched, spool, "_scores_to_disk", 2)
        assert kpca(f"{line} --checkpoint memory://b/saved").status == 130
    assert not store.exists("/b/s")
    resumed = kpca(f"{line} --checkpoint memory://b/saved").err
    assert "checkpoint: feature covariance" in resumed and "% of memory://b/s." in resumed
    assert_close(read_parts(store), read_parts(store, "/b/expected"), 1e-9)


def test_an_object_that_changes_stops_the_job(kpca, store, monkeypatch):
    np.save("x.npy", X)
    url, real = upload(store, "x.npy"), spool._scores_to_disk

    def changing(*args):
        np.save("x.npy", -X)
        upload(store, "x.npy")
        return real(*args)

    monkeypatch.setattr(spool, "_scores_to_disk", changing)
    assert f"{url} has changed" in kpca(f"fit {url} -o memory://b/m --scores memory://b/s.csv").err
    assert store.find("/b") == ["/b/x.npy"]


def test_save_and_load_take_urls(store, tmp_path):
    KernelPCA(3).fit(X).save("memory://b/m.kpca")
    load("memory://b/m.kpca").save(f"file://{tmp_path}/m.kpca")
    assert_close(load(tmp_path / "m.kpca").transform(X), KernelPCA(3).fit_transform(X), 1e-9)


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("name", ["fortran.npy", "x.parquet", "x.csv.gz"])
def test_a_signed_url_is_read_and_never_shown(kpca, name, has_ranges):
    WRITERS[name](name)
    with serving(signed_files(has_ranges=has_ranges)) as server:
        url = f"http://me:{SIGNATURE}@{server.address}/{name}?sig={SIGNATURE}"
        result = kpca(f"fit {url} -o m --scores s.csv --checkpoint saved {FIT}")
    assert_close(result.json["eigenvalues"], TRUTH.values, 1e-9)
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert SIGNATURE.encode() not in b"".join([*written, (result.out + result.err).encode()])


def test_a_failure_names_the_url_and_no_secret(kpca):
    np.save("x.npy", X + 5 * (X[:, :1] > 0))  # two clusters, so that tune has a fit to suggest
    with serving(signed_files(has_ranges=True)) as server:
        shown = f"http://{server.address}/x.npy"
        url = f"{shown}?sig={SIGNATURE}"
        results = {
            "kpca fit": kpca(f"tune {url} --gammas 0.1,0.2"),
            "unrecognized": kpca(f"fit x.npy {url}"),
            "Cannot write": kpca(f"fit x.npy -o {url.replace('x.npy', 'm')}"),
            "no data file": kpca(f"fit {url.replace('x.npy', 'y.npy')} -o m"),
            "403": kpca(f"fit {url}x -o m"),
            "Cannot open": kpca(f"fit nowhere://me:{SIGNATURE}@b/x -o m"),
        }
        server.refusal = lambda request: request.range and 503
        results[f"{shown} failed: ClientResponseError 503"] = kpca(f"fit {url} -o m")
        with pytest.raises(OSError, match="503") as raised:
            load(url)
    assert SIGNATURE not in str(raised.getrepr(style="no", chain=True))
    for expected, (_, out, err) in results.items():
        assert expected in err and SIGNATURE not in out + err


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:se/cr+et@bucket/x.npy is", "s3://bucket/x.npy is"),
        ("https://token@host:8000/x?sig=a/b&c=d", "https://host:8000/x"),
        ("zip://a.csv::https://host/x.zip?secret", "zip://a.csv::https://host/x.zip"),
        ("az://box/x.npy?sv=1&sig=2", "az://box/x.npy"),
        ("s3://bucket/part-?.parquet", "s3://bucket/part-?.parquet"),
        ("http://host:8000/a@b.csv", "http://host:8000/a@b.csv"),
    ],
)
def test_what_is_shown_of_a_url(text, shown):
    assert without_secrets(text) == shown


def test_reading_on_takes_few_requests_and_few_spare_bytes():
    data, fetched = np.random.default_rng(0).bytes(8_000_000), []

    def fetch(start, stop):
        fetched.append(stop - start)
        return start, data[start:stop]

    file = RangeReader(fetch, len(data))
    assert b"".join(file.read(1000) for _ in range(4000)) == data[:4_000_000]
    assert len(fetched) < 45 and sum(fetched) < 4_500_000
    assert file.seek(-5, io.SEEK_END) and file.read() == data[-5:] and file.read(9) == b""
