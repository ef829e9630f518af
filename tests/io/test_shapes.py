"""Files in the shapes of spectra, embeddings, gene counts and data lakes."""

import base64
import gzip
import os
import re
import uuid
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

from scalable_kpca import KernelPCA, load
from scalable_kpca.data.arrays import dense
from scalable_kpca.errors import NotFiniteError
from scalable_kpca.io.partitions import FROM_FOLDERS
from scalable_kpca.io.table import BOOLEAN

from .refusals import error_of

X = np.random.default_rng(0).uniform(0.1, 0.9, (24, 6)).round(3)
X[np.arange(24), np.arange(24) % 6] = 0
NAMES = list("abcdef")
FRAME = pd.DataFrame(X, columns=NAMES)
ROWS = [",".join(map(str, row)) for row in X]
BODY = "\n".join(ROWS) + "\n"
CSV = f"{','.join(NAMES)}\n{BODY}"
WAVES = "900.5,902.1,903.8,905.4,907.0,908.7"
ARFF = "% 4, 7\n@RELATION t\n" + "".join(f"@attribute {n} real\n" for n in NAMES)
ARFF += "@attribute kind {0,1}\n@data\n" + BODY.replace("\n", ",1\n") + "%\n% end\n"


def text(content):
    return lambda name: Path(name).write_text(content)


def zipped(write_plain):
    def write(name):
        write_plain("plain.mtx")
        Path(name).write_bytes(gzip.compress(Path("plain.mtx").read_bytes()))

    return write


def market_under_another_suffix(name):
    io.mmwrite("m.mtx", sparse.coo_matrix(X))
    os.rename("m.mtx", name)


def table(**columns):
    return lambda name: pq.write_table(pa.table(columns), name)


def files(writers):
    """A writer of a folder, given one for each file in it. The name may be a pattern within it."""

    def write(name):
        folder = Path(name).parts[0]
        for relative, writer in writers.items():
            path = Path(folder, relative)
            path.parent.mkdir(parents=True, exist_ok=True)
            writer(path)

    return write


def linked(name):
    files({"1.parquet": FRAME[12:].to_parquet})("elsewhere")
    files({"0.parquet": FRAME[:12].to_parquet})(name)
    os.symlink("../elsewhere", f"{name}/more")


def spark_vectors():
    kind = pa.struct(
        {
            "type": pa.int8(),
            "size": pa.int32(),
            "indices": pa.list_(pa.int32()),
            "values": pa.list_(pa.float64()),
        }
    )
    vectors = []
    for number, row in enumerate(X):
        if number % 3 == 0:
            indices = np.flatnonzero(row)
            vectors.append({"type": 0, "size": 6, "indices": indices, "values": row[indices]})
        else:
            vectors.append({"type": 1, "values": row})
    return pa.array(vectors, kind)


def group(matrix, attributes, **more):
    def write(name):
        with h5py.File(name, "w") as file:
            for key in ("data", "indices", "indptr"):
                file[f"X/{key}"] = getattr(matrix, key)
            file["X"].update(more)
            file["X"].attrs.update(attributes)

    return write


PACKED = np.rint((X - 0.5) * 1000).astype("i2")
PACKING = {"scale_factor": 0.001, "add_offset": 0.5, "_FillValue": -9999}


def packed(values=PACKED, attributes=PACKING):
    def write(name):
        if name.endswith(".zarr"):
            zarr.create_array(name, name="v", data=values, chunks=(5, 6), attributes=attributes)
            return
        with h5py.File(name, "w") as file:
            file.create_dataset("v", data=values).attrs.update(attributes)

    return write


def svmlight(name):
    dump_svmlight_file(X, np.arange(24) % 3, name, zero_based=False, comment="made up")


# Each of these writes X under the name that is its key.
SAME = {
    "wavelengths.csv": text(f"{WAVES}\n{BODY}"),
    "falling wavenumbers.csv": text(f"4000,3990,3975,3950,3949,3900\n{BODY}"),
    "words and wavelengths.csv": text(f"fat,water,{WAVES[12:]}\n{BODY}"),
    "wavelengths after an id.csv": text(f"id,{WAVES}\n" + "".join(f"s,{row}\n" for row in ROWS)),
    "wavelengths from R.csv": text(f"{WAVES}\n" + "".join(f"s,{row}\n" for row in ROWS)),
    "marker.txt": text(f"{CSV}!table_end\n"),
    "psql.txt": text(f"{CSV}(24 rows)\n\n"),
    "total.csv": text(
        f"n,{','.join(NAMES)}\n" + "".join(f"s,{r}\n" for r in ROWS) + "Total,1,1,1,1,1,1"
    ),
    "eclipses.csv": text(f"kind,{','.join(NAMES)}\n" + "".join(f"Total,{row}\n" for row in ROWS)),
    "market.txt": market_under_another_suffix,
    "dense market.gz": zipped(lambda name: io.mmwrite(name, X)),
    "svmlight.txt": svmlight,
    "svmlight.gz": zipped(svmlight),
    "arff.txt": text(ARFF),
    "arff.gz": zipped(text(ARFF)),
    "csv parts": files(
        {
            "2.csv": FRAME[:9].to_csv,
            "10.csv.gz": FRAME[9:][NAMES[::-1]].to_csv,
            "1.csv": FRAME[:0].to_csv,
        }
    ),
    "split/x*": files({"x0": text(CSV[: CSV.index(ROWS[9])]), "x1": text("\n".join(ROWS[9:]))}),
    "list.parquet": table(id=range(24), score=X[:, 0], v=list(X)),
    "fixed list.parquet": table(id=range(24), v=pa.FixedSizeListArray.from_arrays(X.ravel(), 6)),
    "large list.parquet": lambda name: pl.DataFrame(
        {"id": range(24), "v": X.tolist()}
    ).write_parquet(name),
    "spark.parquet": table(label=np.ones(24), features=spark_vectors()),
    "tags beside columns.parquet": table(**FRAME, tags=[[1] * n for n in range(24)]),
    "whole tags.parquet": table(**FRAME, tags=[[1] * 9] * 24),
    "spaces in ids.tsv": text(FRAME.rename(index="Sample {}".format).to_csv(sep="\t")),
    "job/**/*.parquet": files(
        {"0.parquet": FRAME.to_parquet, "_temporary/0/1.parquet": FRAME.to_parquet}
    ),
    "linked": linked,
    "reordered": files(
        {"0": FRAME[:1].astype({"a": int}).to_parquet, "1": FRAME[1:][NAMES[::-1]].to_parquet}
    ),
    "anndata.h5ad": group(sparse.csr_matrix(X), {"encoding-type": "csr_matrix", "shape": X.shape}),
    "by column.h5ad": group(
        sparse.csc_matrix(X), {"encoding-type": "csc_matrix", "shape": X.shape}
    ),
    "10x.h5": group(sparse.csc_matrix(X.T), {}, shape=X.T.shape, barcodes=[b"A"] * 24),
    "packed.nc": packed(),
    "packed.zarr": packed(),
}
GAP = np.where(X[3, 2] == X, -9999, X)
CODED = {"_FillValue": base64.b64encode(np.float64(-9999).tobytes()).decode()}
# Each case has a writer, a pattern of what the message names, and any flags that then give X.
REFUSED = {
    "masses.csv": (text(f"91,57,43,105,77,120\n{BODY}"), "--header", "--header"),
    "two masses.csv": (
        text("260,280\n" + "".join(f"{a},{b}\n" for a, b in X[:, :2])),
        "--header",
        None,
    ),
    "minutes.csv": (text(f"0,0.1,0.2,0.3,0.5,0.9\n{BODY}"), "--header", "--header"),
    "counted.txt": (
        text("2 3 4\n1,2 0:0.5 1:0.1 2:0.3\n3 0:0.2 1:0.4 2:0.6\n"),
        "svmlight.*--format",
        None,
    ),
    "nested.parquet": (
        table(id=range(24), v=[[row] for row in X.tolist()]),
        r"'v'\D*--exclude",
        None,
    ),
    "coo.h5": (
        lambda name: h5py.File(name, "w").update({"X/values": X[:, 0], "X/indices": X[:, :2]}),
        r"\bX\b.*coo\.h5.*save_npz",
        None,
    ),
    "types.csv": (
        text(f"{WAVES}\nc,c,c,c,c,c\nclass\n{BODY}"),
        "--header-rows 3",
        "--header-rows 3",
    ),
    "annotated.gct": (
        text(
            f"#1.3\n24,6\n{','.join(NAMES)}\n" + f"{','.join(['remark' * 999] * 6)}\n" * 40 + BODY
        ),
        "--header-rows 41",
        "--header-rows 41",
    ),
    "bands.csv": (
        text(f"{','.join(NAMES)}\n{WAVES}\n{BODY}"),
        "--header-rows 2",
        "--header-rows 2",
    ),
    "doubled.txt": (
        text(CSV.replace(ROWS[5], ROWS[5].replace(",", ",,", 1)).replace(",", "\t")),
        "line 7",
        "--separator space",
    ),
    "signed.csv": (text(f"{CSV}Made by Ann\n"), "--skip-footer 1", "--skip-footer 1"),
    "sparse.arff": (
        text(ARFF.partition("@data")[0] + "@data\n{0 1.5, 6 1}\n"),
        r"sparse\.arff.*svmlight",
        None,
    ),
    "two lists.parquet": (table(u=list(2 * X), v=list(X)), "--columns", "--columns v"),
    "ragged.parquet": (table(id=range(24), v=[*X[1:], [1.0]]), r"'v'.*\b6\b.*\b1\b", None),
    "delta": (
        files({"0.parquet": FRAME.to_parquet, "_delta_log/0.json": text("{}")}),
        "Delta",
        None,
    ),
    "clash": (
        files({"0": FRAME[:9].assign(z=1).to_parquet, "1": FRAME[9:].assign(z="x").to_parquet}),
        "'z'.*int64.*clash/0.*string.*clash/1",
        "--exclude z",
    ),
    "grown": (
        files({"0": FRAME[:9].to_parquet, "1": FRAME[9:].assign(z=1).to_parquet}),
        "column 'z'",
        "--exclude z",
    ),
    "mixed": (files({"0.csv": FRAME.to_csv, "README.md": text("1 2 3")}), "README.md", None),
    "shapeless.h5": (group(sparse.csr_matrix(X), {}), r"\bX\b.*shapeless\.h5.*save_npz", None),
    "filled.h5": (packed(GAP, {"_FillValue": -9999}), "row 3", None),
    "filled.zarr": (packed(GAP, CODED), "row 3", None),
}


def fitted_rows(kpca, name, flags=""):
    outcome = kpca(f"fit -o model -k 2 {flags}", name)
    assert outcome.status == 0, outcome.err
    return dense(load("model").X_fit_)


@pytest.mark.parametrize("name", SAME)
def test_the_rows_are_those_of_the_clean_table(kpca, name):
    SAME[name](name)
    assert fitted_rows(kpca, name, "--scores fit.npy") == pytest.approx(X, abs=1e-12)
    assert kpca("transform model -o again.npy", name).status == 0
    assert np.load("again.npy") == pytest.approx(np.load("fit.npy"), abs=1e-9)


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause_and_the_way_past_it(kpca, name):
    write, named, flags = REFUSED[name]
    write(name)
    assert re.search(named, error_of(kpca("fit -o model", name)))
    if flags is not None:
        assert (fitted_rows(kpca, name, flags) == X).all()


@pytest.mark.parametrize("seed", range(12))
def test_rows_of_data_are_not_taken_for_a_header(kpca, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(5, 40), rng.integers(2, 12))
    n_decimals = 2 * (seed % 3)
    values = rng.lognormal(size=shape).round(n_decimals)
    if seed % 2 == 1:
        values = values.cumsum(axis=1)
    np.savetxt("x.csv", values, "%g", ",")
    assert fitted_rows(kpca, "x.csv") == pytest.approx(values, 1e-5)


@pytest.mark.parametrize(
    ("header", "values"), [("3,1,2", 5 * X[:, :3] + 0.01), ("17,31,24,10", (9 * X[:, :4]).round())]
)
def test_whole_numbers_unlike_the_rest_are_asked_about(kpca, header, values):
    np.savetxt("x.csv", values, "%g", ",", header=header, comments="")
    error = error_of(kpca("fit x.csv -o model"))
    assert re.search(f"{header.replace(',', ', ')}.*--header.*--no-header", error)
    np.savetxt("bare.csv", values, "%g", ",")
    for line in ("x.csv --header", "x.csv --no-header", "bare.csv"):
        assert kpca(f"fit {line} -o model").status == 0


def test_the_model_s_names_settle_a_header(kpca):
    Path("x.csv").write_text(f"91,57,43,105,77,120\n{BODY}")
    kpca("fit x.csv -o model --header")
    Path("one.csv").write_text(f"91,57,43,105,77,120\n{ROWS[0]}\n")
    assert kpca("transform model one.csv -o s.csv --json").json["n_samples"] == 1


def test_years_above_rows_that_rise(kpca):
    np.savetxt(
        "x.csv",
        X.cumsum(axis=1),
        delimiter=",",
        header="2000,2001,2002,2003,2004,2005",
        comments="",
    )
    assert fitted_rows(kpca, "x.csv") == pytest.approx(X.cumsum(axis=1))


def test_a_first_column_of_wavelengths_is_no_sample(kpca):
    FRAME.T.set_axis(np.arange(400, 1000, 100)).add_prefix("s").rename_axis("nm").to_csv("x.csv")
    assert "--id-column nm" in kpca("fit x.csv -o model --transpose").err
    assert (fitted_rows(kpca, "x.csv", "--transpose --id-column nm") == X).all()
    assert kpca("transform model x.csv -o s.csv --json").json["n_samples"] == 24


def test_new_rows_that_would_be_misaligned_are_refused(kpca):
    table(v=list(X[:, :4]))("short.parquet")
    table(v=list(X))("long.parquet")
    kpca("fit short.parquet -o model")
    assert re.search(r"'v'.*\b6\b.*\b4\b", error_of(kpca("transform model long.parquet -o s.csv")))

    svmlight("one.svm")
    dump_svmlight_file(X, np.zeros(24), "zero.svm")
    kpca("fit one.svm -o model")
    assert re.search(r"zero\.svm\D*0\D*1\D*$", error_of(kpca("transform model zero.svm -o s.csv")))


def test_format_overrides_the_content(kpca):
    Path("x.txt").write_text("1 10:30\n4 11:15\n2 12:45\n")
    assert kpca("fit x.txt -o model --format csv --json").json["n_features"] == 1


def test_a_stray_byte_spoils_no_other_id(kpca):
    Path("x.csv").write_bytes("id,a\nZoë,1\n東京,5\n".encode() + b"Jos\xe9,2\n")
    line = "fit x.csv -o model --id-column id --scores s.csv"
    assert "--encoding" in kpca(line).err
    kpca(f"{line} --encoding utf-8")
    assert list(pd.read_csv("s.csv").id) == ["Zoë", "東京", r"Jos\xe9"]


@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.npy", "x.mtx"])
def test_a_column_for_each_sample(kpca, name):
    genes = FRAME.rename(index="s{}".format).T.rename_axis("gene").reset_index().assign(length=7)
    genes.to_csv("x.csv", index=False)
    genes.to_parquet("x.parquet")
    np.save("x.npy", X.T)
    io.mmwrite("x.mtx", sparse.coo_matrix(X.T))

    is_table = name in ("x.csv", "x.parquet")
    flags = "--transpose --exclude length,f" if is_table else "--transpose"
    expected = X[:, :5] if is_table else X
    assert (fitted_rows(kpca, name, f"{flags} --scores s.csv") == expected).all()

    assert kpca(f"transform model {name} -o t.csv").status == 0
    scores = pd.read_csv("s.csv")
    pd.testing.assert_frame_equal(pd.read_csv("t.csv"), scores, atol=1e-9)
    if is_table:
        assert list(load("model").feature_names_in_) == NAMES[:5] and scores["sample"][23] == "s23"


def test_folder_names_are_columns(kpca):
    FRAME.assign(year=np.arange(24) // 12, site="a b").to_parquet(
        "lake", partition_cols=["year", "site"]
    )
    assert (fitted_rows(kpca, "lake")[:, 6] == np.arange(24) // 12).all()
    assert (fitted_rows(kpca, "lake", "--keep year,site --scores s.csv") == X).all()
    assert pd.read_csv("s.csv").iloc[-1, :2].tolist() == [1, "a b"]


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_code_in_a_folder_s_name_keeps_its_zeros(kpca, is_stored):
    codes = ["007"] * 8 + ["010"] * 8 + ["7"] * 8
    frame = FRAME.assign(g=codes)
    for code, part in frame.groupby("g"):
        stored = part if is_stored else part[NAMES]
        files({f"g={code}/0": stored.to_parquet})("lake")
    assert "g: 007, 7, 010." in kpca("fit lake -o model --categorical g").err
    rows = fitted_rows(kpca, "lake", "--keep g --scores s.parquet")
    order = [np.flatnonzero((row == X).all(axis=1))[0] for row in rows]
    assert list(pd.read_parquet("s.parquet").g) == list(frame.g[order])
    if not is_stored:
        assert list(fitted_rows(kpca, "lake")[:, 6]) == list(frame.g[order].astype(int))


def test_a_numeric_key_gets_its_note_when_the_parts_store_it_too(kpca):
    pl.DataFrame(dict(FRAME.assign(year=np.arange(24) // 12))).write_parquet(
        "lake", partition_by="year"
    )
    assert f"{FROM_FOLDERS}: year" in kpca("fit lake -o model").err


def test_a_folder_of_rows_without_a_key(kpca):
    FRAME.assign(g=pd.array([1] * 20 + [None] * 4)).to_parquet("lake", partition_cols=["g"])
    assert re.search(r"\b4\b.*\b24\b.*'g'.*--missing", error_of(kpca("fit lake -o model")))
    kpca("fit lake -o model --keep g --scores s.parquet")
    assert pq.read_table("s.parquet")["g"].to_pylist() == [1] * 20 + [None] * 4


IDS = [uuid.UUID(int=n) for n in range(24)]


@pytest.mark.parametrize(
    "ids",
    [pa.array(map(str, IDS), pa.string_view()), pa.array([i.bytes for i in IDS], pa.uuid())],
    ids=["view", "uuid"],
)
@pytest.mark.parametrize("output", ["s.csv", "s.parquet"])
def test_ids_of_polars_and_duckdb(kpca, ids, output):
    table(id=ids, **FRAME.drop(3).reindex(range(24)))("x.parquet")
    kpca(f"fit x.parquet -o model --id-column id --missing drop --scores {output}")
    found = pd.read_csv(output).id if output == "s.csv" else pq.read_table(output)["id"].to_pylist()
    assert list(map(str, found)) == [str(each) for each in IDS if each.int != 3]


def test_booleans_are_ones_and_zeros_in_either_format(kpca):
    frame = FRAME[["a"]].assign(flag=X[:, 1] > 0.5)
    frame.to_csv("x.csv", index=False)
    frame.to_parquet("x.parquet")
    assert f"{BOOLEAN}: flag" in kpca("fit x.csv -o model").err
    assert (fitted_rows(kpca, "x.csv") == frame).all(axis=None)
    assert (fitted_rows(kpca, "x.parquet", "--scores s.npy") == frame).all(axis=None)
    kpca("transform model x.csv -o t.npy")
    assert np.load("t.npy") == pytest.approx(np.load("s.npy"), abs=1e-9)


def test_the_library_unpacks_stored_arrays_too(kpca):
    packed()("x.zarr")
    packed(GAP, CODED)("gap.zarr")
    assert KernelPCA(2).fit(zarr.open_array("x.zarr/v")).X_fit_ == pytest.approx(X)
    with pytest.raises(NotFiniteError, match=r"NaN.*row 3\b"):
        KernelPCA(2).fit(zarr.open_array("gap.zarr/v"))
