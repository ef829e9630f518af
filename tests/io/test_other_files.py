"""A file that is no plain table is read, or is called what it is."""

import json
import pickle
import re
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from ..reference import assert_close
from .refusals import error_of

# Each value is exact even in bfloat16.
X = np.random.default_rng(0).integers(0, 50, (40, 5)) / 2
FRAME = pd.DataFrame(X, columns=[*"abcde"])


def safetensors(kind, data):
    bias = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
    rows = {"dtype": kind, "shape": X.shape, "data_offsets": [4, 4 + len(data)]}
    header = json.dumps({"__metadata__": {"by": "hand"}, "bias": bias, "rows": rows}).encode()
    Path("data").write_bytes(len(header).to_bytes(8, "little") + header + bytes(4) + data)


def zipped(members):
    with zipfile.ZipFile("data", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)


def biom(kind, data):
    n_samples, n_taxa = X.shape
    taxa = [{"id": f"n{number}", "metadata": None} for number in range(n_taxa)]
    samples = [{"id": f"n{number}", "metadata": None} for number in range(n_samples)]
    table = {"matrix_type": kind, "rows": taxa, "columns": samples, "data": data}
    Path("data").write_text(json.dumps(table, indent=1))


CSV = FRAME.to_csv(index=False)
READ = {
    "records": lambda: FRAME.to_json("data", orient="records"),
    "lines": lambda: FRAME.to_json("data", orient="records", lines=True),
    "lists": lambda: FRAME.to_json("data", orient="values"),
    "lines of lists": lambda: Path("data").write_text("\n".join(map(str, X.tolist()))),
    "vectors": lambda: Path("data").write_text(json.dumps([{"v": row} for row in X.tolist()])),
    "dense biom": lambda: biom("dense", X.T.tolist()),
    "sparse biom": lambda: biom("sparse", [[*at, n] for at, n in np.ndenumerate(X.T) if n]),
    "float16": lambda: safetensors("F16", X.astype("<f2").tobytes()),
    "bfloat16": lambda: safetensors("BF16", X.astype("<f4").view("<u2")[:, 1::2].tobytes()),
    "zip": lambda: zipped({"t.csv": CSV, "__MACOSX/._t.csv": "x"}),
    "qza": lambda: zipped({"1/VERSION": "2", "1/data/t.tsv": CSV, "1/provenance/a.yaml": "b"}),
}


@pytest.mark.parametrize("kind", READ)
def test_it_is_read_whole(kpca, kind):
    READ[kind]()
    assert kpca("fit data -o model -k 2 --kernel linear --scores s.npy").status == 0
    assert_close(abs(np.load("s.npy")), abs(PCA(2).fit_transform(X)), 1e-5)


def database():
    with closing(sqlite3.connect("data")) as connection:
        FRAME.to_sql("t", connection)


def tar():
    Path("t.csv").write_text(CSV)
    with tarfile.open("data", "w:gz") as archive:
        archive.add("t.csv")


# Each key is a pattern for the format, the flag or the files that the error must name.
NAMED = {
    "read_json": lambda: FRAME.to_json("data"),
    "JSON.*--format": lambda: Path("data").write_text(FRAME.to_json(orient="records")[:-9]),
    "a.csv, b.csv.*--key": lambda: zipped({"a.csv": CSV, "b.csv": CSV}),
    "t.pdf in data.*PDF": lambda: zipped({"t.pdf": "%PDF-1.7"}),
    "PyTorch": lambda: zipped({"t/data.pkl": "", "t/version": "3"}),
    "pickle": lambda: Path("data").write_bytes(pickle.dumps(FRAME)),
    "Feather": lambda: FRAME.to_feather("data"),
    "SQLite": database,
    " tar ": tar,
    "HTML": lambda: Path("data").write_text("<!DOCTYPE html>\n" + FRAME.to_html()),
}


@pytest.mark.parametrize("pattern", NAMED)
def test_it_is_named(kpca, pattern):
    NAMED[pattern]()
    assert re.search(pattern, error_of(kpca("fit data -o model")))


def test_flags_reach_the_file_in_an_archive(kpca):
    zipped({"in/a.csv": CSV, "in/b.csv": CSV[:40]})
    assert kpca("fit data -o model -k 2 --key a.csv --format csv --json").json["n_samples"] == 40


def test_hadoops_folder_markers_are_passed_over(kpca):
    FRAME.assign(side=["east", "west"] * 20).to_parquet("table", partition_cols=["side"])
    Path("table/side=east_$folder$").touch()
    assert kpca("fit table -o model -k 2 --json").json["n_samples"] == 40


SPELLINGS = {
    "python": lambda row: str(row.tolist()),
    "numpy": lambda row: np.array2string(row, max_line_width=20),
    "scalars": lambda row: str(list(row)),
    "tuple": lambda row: str(tuple(row.tolist())),
    "postgres": lambda row: "{" + ",".join(map(str, row)) + "}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("beside", [{}, {"words": range(90, 50, -1)}, {"note": "red 12 nails 7"}])
@pytest.mark.parametrize("header", [True, False])
def test_vectors_in_cells_are_the_features(kpca, spelling, beside, header):
    table = pd.DataFrame({"vector": map(SPELLINGS[spelling], X), **beside})
    table.to_csv("t.csv", index=False, header=header)
    assert kpca("fit t.csv -o model -k 2 --kernel linear --scores s.npy").status == 0
    assert_close(abs(np.load("s.npy")), abs(PCA(2).fit_transform(X)), 1e-9)
    kpca("transform model t.csv -o again.npy")
    assert_close(np.load("again.npy"), np.load("s.npy"), 1e-9)


@pytest.mark.parametrize("cell", ["[1.5, 2.5]", "[1.5 2.5 ... 3.5 4.5]"])
def test_a_vector_that_is_cut_short_is_named(kpca, cell):
    cells = [str(row) for row in X.tolist()]
    pd.DataFrame({"vector": [*cells[:7], cell, *cells[7:]]}).to_csv("t.csv")
    error = error_of(kpca("fit t.csv -o model"))
    assert "line 9" in error and "'vector'" in error and "5 numbers" in error


def test_no_fragment_of_a_file_is_fitted_or_offered(kpca):
    Path("two.csv").write_text(FRAME[:25].to_csv(index=False) + FRAME[[*"abc"]].to_csv(index=False))
    lines = [",".join(map(str, X[row, : 3 + row % 3].tolist() * (1 + row))) for row in range(40)]
    Path("ragged.csv").write_text(FRAME[:3].to_csv(index=False) + "\n".join(lines))
    Path("ending.csv").write_text(CSV + "\n".join(lines[:15]))
    for name in ("two.csv", "ragged.csv", "ending.csv"):
        outcome = kpca(f"fit {name} -o model -k 1")
        assert outcome.status == 2 and not re.search(r"--skip-\w+ \d", outcome.err), outcome.err
