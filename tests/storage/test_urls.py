"""Data, models and checkpoints at URLs, in each kind of store and on a web server."""

import gzip
import io
import itertools
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import io as scipy_io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from werkzeug.utils import send_file
from werkzeug.wrappers import Request, Response

from scalable_kpca import load
from scalable_kpca.io.writing import spool
from scalable_kpca.storage.ranges import RangeReader
from scalable_kpca.storage.redaction import without_secrets

from ..cli.test_integrity import assert_refused
from ..cli.test_resuming import stop_after, write_parts
from ..reference import Naive, assert_close, gaussian
from .servers import SIGNATURE, serving, signed_files

FIT = "-k 3 --gamma 0.2 --json"
X = gaussian(300)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"])
TRUTH = Naive(X, 3, gamma=0.2)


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


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_is_read(kpca, place, name):
    WRITERS[name](name)
    result = kpca(f"fit {place.upload(name)} -o {place}/m.kpca {FIT}").json
    assert_close(result["eigenvalues"], TRUTH.values, 1e-9)
    rows = pd.DataFrame(X, columns=result["columns"]) if result["columns"] else X
    assert_close(load(f"{place}/m.kpca").transform(rows), TRUTH.scores, 1e-8)


@pytest.mark.parametrize("name", ["data", "data/", "data/*.parquet", "d?ta/**/[0-7].parquet"])
def test_a_prefix_or_a_pattern_is_one_table(kpca, place, name):
    write_parts(300)
    place.upload("data")
    place.write("data/_SUCCESS", b"")
    place.write("data-old/0.parquet", b"not ours")
    if "://" in place.url:
        # Hadoop leaves such an object beside a prefix.
        place.write("data/year_$folder$", b"")
    result = kpca(f"fit {place}/{name} -o m --id-column id {FIT}").json
    assert_close(result["eigenvalues"], TRUTH.values, 1e-9)


in_memory = pytest.mark.parametrize("place", ["memory"], indirect=True)


@in_memory
def test_a_delta_table_and_links_to_other_files_are_refused(kpca, place):
    write_parts(300)
    place.write("data/_delta_log/0.json", b"{}")
    assert_refused(kpca(f"fit {place.upload('data')} -o m"), f"{place}/data", "Delta")
    write_hdf5("x.h5")
    with h5py.File("linked.h5", "w") as file:
        file["group/X"] = 2 * X
        file["Y"] = h5py.ExternalLink("x.h5", "group/X")
    outcome = kpca(f"fit {place.upload('linked.h5')} --key Y -o m")
    assert_refused(outcome, f"{place}/linked.h5", " Y ", "HDF5")


@pytest.mark.parametrize("place", ["bare"], indirect=True)
@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "fortran.npy"])
def test_an_object_that_the_store_decodes_is_read_whole(kpca, place, name):
    WRITERS[name](name)
    place.write(f"encoded-{name}", gzip.compress(Path(name).read_bytes()))
    result = kpca(f"fit {place}/encoded-{name} -o m {FIT}").json
    assert_close(result["eigenvalues"], TRUTH.values, 1e-9)
    place.write("encoded.kpca", gzip.compress(Path("m").read_bytes()))
    assert load(f"{place}/encoded.kpca").n_samples_ == 300


@pytest.mark.parametrize("place", ["bare"], indirect=True)
def test_a_decoded_object_among_other_parts_is_never_cut_short(kpca, place):
    text = TABLE.to_csv(index=False).encode()
    place.write("data/a.csv", text)
    place.write("data/encoded.csv", gzip.compress(text))
    outcome = kpca(f"fit {place}/data -o m")
    assert outcome.status and "encoded.csv" in outcome.err


@pytest.mark.slow
def test_a_job_resumes_from_a_checkpoint(kpca, place, monkeypatch):
    write_parts(40_000, 20)
    line = f"fit {place.upload('data')} -o m --id-column id --landmarks 40 {FIT} --threads 1"
    line += " --memory-limit 8MB --scores"
    assert kpca(line, "expected/").status == 0
    line += f" {place}/s/ --checkpoint {place}/saved"
    with monkeypatch.context() as patched:
        stop_after(patched, spool, "_scores_to_disk", 2)
        assert kpca(line).status == 130
    assert not [name for name in place.names() if name.startswith("s/")]
    resumed = kpca(line).err
    assert "checkpoint: feature covariance" in resumed and f"% of {place}/s." in resumed
    found = pd.read_parquet(place.copied_to("copy") / "s")
    assert_close(found, pd.read_parquet("expected"), 1e-9)


def test_an_input_that_changes_stops_the_job(kpca, place, monkeypatch):
    np.save("x.npy", X)
    url = place.upload("x.npy")
    real = spool._scores_to_disk

    def changing(*args):
        np.save("x.npy", -X)
        place.upload("x.npy")
        return real(*args)

    monkeypatch.setattr(spool, "_scores_to_disk", changing)
    assert_refused(kpca(f"fit {url} -o {place}/m --scores {place}/s.csv"), url)
    assert place.names() == {"x.npy"}


@pytest.mark.parametrize(
    "spelling",
    ["file://{}", "simplecache::file://{}", "filecache::simplecache::local://{}", "blockcache::{}"],
)
def test_no_spelling_of_the_input_lets_it_be_overwritten(kpca, spelling):
    TABLE.to_csv("x.csv", index=False)
    kpca("fit x.csv -o m")
    older = Path("x.csv").read_bytes()
    other = spelling.format(Path("x.csv").absolute())
    for data, output in ((other, "x.csv"), ("x.csv", other)):
        assert_refused(kpca(f"transform m {data} -o {output}"), f"error: {output}")
        assert Path("x.csv").read_bytes() == older
    assert kpca(f"transform m {other} -o s.csv").status == 0


def test_the_archive_that_holds_the_input_is_not_overwritten(kpca):
    TABLE.to_csv("x.kpca", index=False, compression={"method": "zip", "archive_name": "x.csv"})
    outcome = kpca(f"fit zip://x.csv::file://{Path.cwd()}/x.kpca -o x.kpca")
    assert_refused(outcome, "error: x.kpca")


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("name", ["fortran.npy", "x.parquet", "x.csv.gz"])
def test_a_signed_url_is_read_and_never_shown(kpca, name, has_ranges):
    WRITERS[name](name)
    with serving(signed_files(has_ranges=has_ranges)) as server:
        url = f"http://me:{SIGNATURE}@{server.address}/{name}?sig={SIGNATURE}"
        result = kpca(f"fit {url} -o m --scores s.csv --checkpoint saved {FIT}")
    assert_close(result.json["eigenvalues"], TRUTH.values, 1e-9)
    if not has_ranges:
        # One request shows that there are no ranges, and one downloads the file.
        assert [method for method, _, _ in server.log].count("GET") == 2
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert SIGNATURE.encode() not in b"".join([*written, (result.out + result.err).encode()])


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
@pytest.mark.parametrize("is_always", [False, True])
def test_a_web_server_that_compresses(kpca, name, is_always):
    WRITERS[name](name)
    Path("packed").write_bytes(gzip.compress(Path(name).read_bytes()))

    @Request.application
    def application(request):
        if not request.path.endswith(name):
            return Response(status=404)
        is_packed = is_always or "gzip" in request.accept_encodings.values()
        reply = send_file(Path("packed" if is_packed else name).absolute(), request.environ, "a/b")
        reply.content_encoding = "gzip" if is_packed else None
        return reply

    with serving(application) as server:
        result = kpca(f"fit http://{server.address}/{name} -o m {FIT}")
    assert_close(result.json["eigenvalues"], TRUTH.values, 1e-9)


@pytest.mark.parametrize("status", [429, 503])
def test_every_request_to_a_web_server_is_tried_again(kpca, status, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    TABLE.to_parquet("x.parquet")
    with serving(signed_files(has_ranges=True)) as server:
        answers = itertools.cycle([status, status, None])
        server.refusal = lambda request: next(answers)
        result = kpca(f"fit http://{server.address}/x.parquet?sig={SIGNATURE} -o m {FIT}")
    assert_close(result.json["eigenvalues"], TRUTH.values, 1e-9)


def test_a_failure_names_the_url_and_no_secret(kpca, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    # The rows form two clusters, so that tune has a fit to suggest.
    np.save("x.npy", np.where(X[:, :1] > 0, X + 5, X))

    def check(line, status, *named):
        outcome = kpca(line)
        assert outcome.status == status and SIGNATURE not in outcome.out + outcome.err
        assert all(name in outcome.err for name in named), outcome.err

    with serving(signed_files(has_ranges=True)) as server:
        site = f"http://{server.address}"
        query = f"?sig={SIGNATURE}"
        shown = f"{site}/x.npy"
        url = shown + query
        check(f"tune {url} --gammas 0.1,0.2", 0, "kpca fit", shown)
        check(f"fit x.npy {url}", 2, shown)
        check(f"fit x.npy -o {site}/m{query}", 2, f"{site}/m")
        check(f"fit {site}/y.npy{query} -o m", 2, f"{site}/y.npy")
        check(f"fit {url}x -o m", 1, shown, " 403")
        check(f"fit nowhere://me:{SIGNATURE}@b/x -o m", 2, "nowhere://b/x")

        server.refuse(503, lambda request: request.range)
        check(f"fit {url} -o m", 1, shown, " 503")
        with pytest.raises(OSError, match=" 503") as raised:
            load(url)
    assert SIGNATURE not in str(raised.getrepr(style="no", chain=True))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:se/cr+et@bucket/x.npy is", "s3://bucket/x.npy is"),
        ("https://token@host:8000/x?sig=a/b&c=d", "https://host:8000/x"),
        ("zip://a.csv::https://host/x.zip?secret", "zip://a.csv::https://host/x.zip"),
        ("az://box/x.npy?sv=1&sig=2", "az://box/x.npy"),
        ("s3://bucket/part-?.parquet", "s3://bucket/part-?.parquet"),
        ("abfs://box@account.dfs.core.windows.net/m", "abfs://box@account.dfs.core.windows.net/m"),
        ("abfs://name:secret@box/m", "abfs://box/m"),
        ("http://host:8000/a@b.csv", "http://host:8000/a@b.csv"),
    ],
)
def test_what_is_shown_of_a_url(text, shown):
    assert without_secrets(text) == shown


def test_reading_on_takes_few_requests_and_few_spare_bytes():
    data = np.random.default_rng(0).bytes(8_000_000)
    fetched = []

    def fetch(start, stop):
        fetched.append(stop - start)
        return data[start:stop]

    file = RangeReader(fetch, len(data))
    assert b"".join(file.read(1000) for _ in range(4000)) == data[:4_000_000]
    assert len(fetched) < 45 and sum(fetched) < 4_500_000
    assert file.seek(-5, io.SEEK_END) and file.read() == data[-5:] and file.read(9) == b""
