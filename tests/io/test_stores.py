"""Workbooks, MATLAB and ARFF files, and holes or damage that would read as numbers."""

from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
import zarr
from scipy import io, sparse

from .test_shapes import ARFF, FRAME, NAMES, ROWS, X, fitted_rows, table, text

TABLE = [NAMES, *X.tolist()]
NETCDF_FILL = 9.969209968386869e36


def matlab(**options):
    return lambda name: io.savemat(name, {"X": X, "n": 24, "y": X[:, 0], "note": "hi"}, **options)


def matlab_7_3(matrix):
    def write(name):
        with h5py.File(name, "w", userblock_size=512) as file:
            file["n"], file["#refs#/a"] = [[24.0]], X[:5]
            if sparse.issparse(matrix):
                file.update({"X/data": matrix.data, "X/ir": matrix.indices, "X/jc": matrix.indptr})
                file["X"].attrs["MATLAB_sparse"] = len(X)
            else:
                file.create_dataset("X", data=matrix.T, chunks=(6, 5))
        with open(name, "rb+") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")

    return write


def old_workbook(name):
    sheet = (book := xlwt.Workbook()).add_sheet("one")
    for i, j in np.ndindex(25, 6):
        sheet.write(i, j, TABLE[i][j])
    book.save(name)


def workbook(formulas=False, hidden=False):
    def write(name):
        book = openpyxl.Workbook()
        for row in ["Measured in spring."], ["Year", 2024], ["Do not sort."]:
            book.active.append(row)
        sheet = book.create_sheet("Data")
        for line, row in enumerate(TABLE, 1):
            sheet.append(row + ["g" if line == 1 else f"=A{line}*B{line}"] * formulas)
        sheet.column_dimensions["B"].hidden = hidden
        book.save(name)

    return write


def hdf5(n_written=24, change=lambda file: None, **options):
    def write(name):
        with h5py.File(name, "w") as file:
            stored = file.create_dataset("g/X", X.shape, "f8", **options)
            stored[:n_written] = X[:n_written]
            change(file)

    return write


def loops(file):
    file["g/up"], file["a"], file["b"] = map(h5py.SoftLink, ("/g", "/b", "/a"))


def virtual(source):
    def write(name):
        hdf5()("part.h5")
        (layout := h5py.VirtualLayout(X.shape, "f8"))[:] = h5py.VirtualSource(
            source, "g/X", X.shape
        )
        with h5py.File(name, "w") as file:
            file.create_virtual_dataset("X", layout)

    return write


def unknown_filter(name):
    with h5py.File(name, "w") as file:
        options = {"chunks": X.shape, "compression": 32123, "allow_unknown_filter": True}
        file.create_dataset("X", X.shape, "f8", **options).id.write_direct_chunk((0, 0), b"x")


def sharded(n_written):
    def write(name):
        stored = zarr.create_array(name, shape=X.shape, dtype="f8", chunks=(5, 6), shards=(20, 6))
        stored[:n_written], stored[20:] = X[:n_written], X[20:]

    return write


def grown(name):
    zarr.open_group(Path(name), mode="w").create_array("x", data=X[:10], chunks=(5, 6))
    zarr.consolidate_metadata(Path(name))
    zarr.open_array(Path(name, "x"), mode="r+").append(X[10:])


def spoiled_page(name):
    FRAME.to_parquet(name, write_page_checksum=True, use_dictionary=False, compression=None)
    data = Path(name).read_bytes()
    Path(name).write_bytes(data.replace(X[5:9, 1].tobytes(), bytes(32)))


QUOTED_LEVELS = ARFF.replace("{0,1}", "{1,'y z',é}").replace(f"{ROWS[3]},1", f"{ROWS[3]},'y z'")
SAME = {
    "five.mat": matlab(),
    "four.mat": matlab(format="4"),
    "packed.mat": matlab(do_compression=True),
    "struct.mat": lambda name: io.savemat(name, {"run": {"X": sparse.csc_matrix(X), "n": 3}}),
    "seven.mat": matlab_7_3(X),
    "seven sparse.mat": matlab_7_3(sparse.csc_matrix(X)),
    "text.mat": lambda name: np.savetxt(name, X),
    "old.xls": old_workbook,
    "text.xls": lambda name: FRAME.to_csv(name, sep="\t"),
    "with notes.xlsx": workbook(),
    "loops.h5": hdf5(change=loops),
    "virtual.h5": virtual("part.h5"),
    "shards.zarr": sharded(20),
    "a::b.zarr": grown,
    "levels.arff": text(QUOTED_LEVELS),
    "integers.arff": text(ARFF.replace(" real", "\tINTEGER")),
    "dates.arff": text(ARFF.replace("{0,1}", 'date "y"')),
    "strings.arff": text(ARFF.replace("{0,1}", "string")),
    "codes.parquet": FRAME.assign(
        kind=pd.Categorical([1, 5] * 12), month=pd.period_range("2020", periods=24, freq="M")
    ).to_parquet,
}
REFUSED = {
    "formulas.xlsx": (workbook(formulas=True), "formulas without values", "--exclude g"),
    "zeros.xlsx": (
        lambda name: FRAME.assign(g="=B2*C2").to_excel(name, engine="xlsxwriter"),
        "formulas without values",
        "--exclude g",
    ),
    "two.mat": (lambda name: io.savemat(name, {"X": X, "Y": X[:9]}), "--key", "--key X"),
    "cells.mat": (lambda name: io.savemat(name, {"c": "text"}), "no matrix of numbers", None),
    "broken.xls": (
        lambda name: Path(name).write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(999)),
        "save it as .xlsx",
        None,
    ),
    "half.h5": (hdf5(10, chunks=(5, 6)), "3 of the 5 chunks", None),
    "empty.h5": (hdf5(0), "never written", None),
    "netcdf.h5": (hdf5(22, fillvalue=NETCDF_FILL), "lacks 12 values", None),
    "orphan.h5": (virtual("gone.h5"), "gone.h5, which is gone", None),
    "filter.h5": (unknown_filter, "filter 32123", None),
    "half.zarr": (sharded(10), "2 of the 5 chunks", None),
    "page.parquet": (spoiled_page, "is damaged", None),
    "twice.parquet": (
        lambda name: pq.write_table(pa.table([*X.T[:3]], [*"aba"]), name),
        "two columns named a",
        None,
    ),
    "prices.parquet": (table(**FRAME, p=["$1.50"] * 24), "numbers as text", "--exclude p"),
    "long.arff": (text(ARFF.replace(ROWS[7], f"9,{ROWS[7]}")), "line 18", None),
    "weighted.arff": (text(ARFF.replace(f"{ROWS[7]},1", f"{ROWS[7]},1,{{5}}")), "no weight", None),
}


@pytest.mark.parametrize("name", SAME)
def test_the_rows_are_those_of_the_clean_table(kpca, name):
    SAME[name](name)
    assert fitted_rows(kpca, name) == pytest.approx(X, abs=1e-12)


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause_and_the_way_past_it(kpca, name):
    write, message, flags = REFUSED[name]
    write(name)
    outcome = kpca("fit -o model", name)
    assert outcome.status == 2 and message in outcome.err, outcome.err
    assert flags is None or (fitted_rows(kpca, name, flags) == X).all()


def test_hidden_columns_are_read_with_a_warning(kpca):
    workbook(hidden=True)("x.xlsx")
    assert "hidden rows or columns" in kpca("fit x.xlsx -o model").err


def test_an_index_that_pandas_keeps_as_a_range_is_an_id(kpca, monkeypatch):
    monkeypatch.setattr("scalable_kpca.io.parquet.footers._RUN_BYTES", 0)
    monkeypatch.setattr("scalable_kpca.io.parquet.footers._RUN_FOOTERS", 0)
    FRAME.set_axis(pd.RangeIndex(100, 148, 2, name="id")).to_parquet("x.parquet", row_group_size=5)
    assert (fitted_rows(kpca, "x.parquet", "--id-column id --scores s.csv") == X).all()
    assert list(pd.read_csv("s.csv").id) == [*range(100, 148, 2)]


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
def test_a_level_that_stands_for_a_missing_one(kpca, name):
    frame = FRAME.assign(kind=["x", "y", "x", "unknown"] * 6)
    (frame.to_csv if name == "x.csv" else frame.to_parquet)(name)
    rows = fitted_rows(kpca, name, "--categorical kind --na-values unknown --missing mean")
    assert rows[:4, 6:].tolist() == [[1, 0], [0, 1], [1, 0], [1, 0]]
