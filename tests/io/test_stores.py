"""Workbooks, MATLAB and ARFF files, and holes or damage that would read as numbers."""

import re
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

from scalable_kpca.io.parquet.footers import LEAST_RUN_BYTES
from scalable_kpca.io.table import FORMULAS, SPELLED

from .refusals import error_of
from .test_shapes import ARFF, FRAME, NAMES, ROWS, X, fitted_rows, table, text

TABLE = [NAMES, *X.tolist()]
NETCDF_FILL = 9.969209968386869e36


def matlab(**options):
    return lambda name: io.savemat(name, {"X": X, "n": 24, "y": X[:, 0], "note": "hi"}, **options)


def matlab_7_3(matrix):
    def write(name):
        with h5py.File(name, "w", userblock_size=512) as file:
            file["n"] = [[24.0]]
            file["#refs#/a"] = X[:5]
            if sparse.issparse(matrix):
                file.update({"X/data": matrix.data, "X/ir": matrix.indices, "X/jc": matrix.indptr})
                file["X"].attrs["MATLAB_sparse"] = len(X)
            else:
                file.create_dataset("X", data=matrix.T, chunks=(6, 5))
        with open(name, "rb+") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")

    return write


def old_workbook(name):
    book = xlwt.Workbook()
    sheet = book.add_sheet("one")
    for i, j in np.ndindex(25, 6):
        sheet.write(i, j, TABLE[i][j])
    book.save(name)


def workbook(formulas=False, hidden=False):
    def write(name):
        book = openpyxl.Workbook()
        for row in (["Measured in spring."], ["Year", 2024], ["Do not sort."]):
            book.active.append(row)
        sheet = book.create_sheet("Data")
        for line, row in enumerate(TABLE, 1):
            sheet.append(row)
            if formulas:
                sheet[f"G{line}"] = "g" if line == 1 else f"=A{line}*B{line}"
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
    file["g/up"] = h5py.SoftLink("/g")
    file["a"] = h5py.SoftLink("/b")
    file["b"] = h5py.SoftLink("/a")


def virtual(source):
    def write(name):
        hdf5()("part.h5")
        layout = h5py.VirtualLayout(X.shape, "f8")
        layout[:] = h5py.VirtualSource(source, "g/X", X.shape)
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
        stored[:n_written] = X[:n_written]
        stored[20:] = X[20:]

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
# Each of these writes X under the name that is its key.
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
# Each case has a writer, a pattern of what the message names, and any flags that then give X.
REFUSED = {
    "formulas.xlsx": (workbook(formulas=True), FORMULAS, "--exclude g"),
    "zeros.xlsx": (
        lambda name: FRAME.assign(g="=B2*C2").to_excel(name, engine="xlsxwriter"),
        FORMULAS,
        "--exclude g",
    ),
    "two.mat": (lambda name: io.savemat(name, {"X": X, "Y": X[:9]}), "--key", "--key X"),
    "cells.mat": (lambda name: io.savemat(name, {"c": "text"}), r"cells\.mat.*CSV", None),
    "broken.xls": (
        lambda name: Path(name).write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(999)),
        r"broken\.xls.*\.xlsx",
        None,
    ),
    "half.h5": (hdf5(10, chunks=(5, 6)), r"\b3\b.*\b5\b.*half\.h5.*--no-markers", None),
    "empty.h5": (hdf5(0), r"empty\.h5.*--no-markers", None),
    "netcdf.h5": (hdf5(22, fillvalue=NETCDF_FILL), r"\b12\b.*row 22\b.*--missing", None),
    "orphan.h5": (virtual("gone.h5"), r"orphan\.h5.*g/X.*gone\.h5", None),
    "filter.h5": (unknown_filter, r"filter\.h5.*32123", None),
    "half.zarr": (sharded(10), r"\b2\b.*\b5\b.*half\.zarr.*--no-markers", None),
    "page.parquet": (spoiled_page, r"page\.parquet.*checksum", None),
    "twice.parquet": (
        lambda name: pq.write_table(pa.table(list(X.T[:3]), ["twin", "b", "twin"]), name),
        r"twice\.parquet.*twin",
        None,
    ),
    "prices.parquet": (table(**FRAME, p=["$1.50"] * 24), SPELLED, "--exclude p"),
    "long.arff": (text(ARFF.replace(ROWS[7], f"9,{ROWS[7]}")), "line 18", None),
    "weighted.arff": (
        text(ARFF.replace(f"{ROWS[7]},1", f"{ROWS[7]},1,{{5}}")),
        r"weighted\.arff.*ARFF",
        None,
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_the_rows_are_those_of_the_clean_table(kpca, name):
    SAME[name](name)
    assert fitted_rows(kpca, name) == pytest.approx(X, abs=1e-12)


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause_and_the_way_past_it(kpca, name):
    write, named, flags = REFUSED[name]
    write(name)
    assert re.search(named, error_of(kpca("fit -o model", name)))
    if flags is not None:
        assert (fitted_rows(kpca, name, flags) == X).all()


def test_hidden_columns_are_read_with_a_warning(kpca):
    workbook(hidden=True)("x.xlsx")
    outcome = kpca("fit x.xlsx -o model")
    assert outcome.status == 0
    assert re.search(r"warning: x\.xlsx.*hidden", outcome.err)


def test_an_index_that_pandas_keeps_as_a_range_is_an_id(kpca):
    # Two row groups are made so large that the file is read in three runs.
    padding = [b""] * 24
    padding[0] = bytes(LEAST_RUN_BYTES)
    padding[10] = bytes(LEAST_RUN_BYTES)
    frame = FRAME.assign(padding=padding).set_axis(pd.RangeIndex(100, 148, 2, name="id"))
    frame.to_parquet("x.parquet", row_group_size=5)

    assert (fitted_rows(kpca, "x.parquet", "--id-column id --scores s.csv") == X).all()
    assert list(pd.read_csv("s.csv").id) == list(range(100, 148, 2))


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
def test_a_level_that_stands_for_a_missing_one(kpca, name):
    frame = FRAME.assign(kind=["x", "y", "x", "unknown"] * 6)
    frame.to_csv("x.csv")
    frame.to_parquet("x.parquet")
    rows = fitted_rows(kpca, name, "--categorical kind --na-values unknown --missing mean")
    assert rows[:4, 6:].tolist() == [[1, 0], [0, 1], [1, 0], [1, 0]]
