"""Numpy arrays, memmaps, sparse matrices and dask collections, as `Rows`."""

import mmap
import os
import sys
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ..errors import InputError, NotFiniteError
from ..parallel.jobs import Job, job
from ..parallel.runner import Runner
from .arrays import Array, DType, Matrix, is_tensor
from .rows import Part, Rows


@dataclass(frozen=True)
class RawFile:
    """A matrix stored in a file. Each read maps it anew, so no pages stay resident."""

    path: str
    offset: int
    shape: tuple[int, int]
    dtype: DType
    order: Literal["C", "F"] = "C"

    def __getitem__(self, rows: slice) -> Array:
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.array(mapped[rows], dtype=self.dtype.newbyteorder("="), order="C")


def _raw_file(X: Any) -> RawFile | None:
    """The file behind a memmap, if tasks can read the same values from it."""
    if not isinstance(X, np.memmap) or X.ndim != 2 or X.mode == "c" or X.size == 0:
        return None
    root: Any = X
    while isinstance(root.base, np.ndarray):
        root = root.base
    contiguous = X.flags.c_contiguous or X.flags.f_contiguous
    if not (contiguous and isinstance(root.base, mmap.mmap) and os.path.isfile(X.filename or "")):
        return None
    if X.flags.writeable:
        root.flush()
    offset = root.offset + X.ctypes.data - root.ctypes.data
    file = RawFile(str(X.filename), offset, X.shape, X.dtype, "C" if X.flags.c_contiguous else "F")
    # The name may since have been given to another file.
    same = os.path.getsize(file.path) == root.base.size() and all(
        np.array_equal(file[end], X[end], equal_nan=True) for end in (slice(1), slice(-1, None))
    )
    return file if same else None


def is_dask(X: object) -> bool:
    return hasattr(X, "__dask_graph__")


def _numeric_values(partition: Any, dtype: DType) -> Array:
    return partition.to_numpy(dtype=dtype, na_value=np.nan)


def as_dask_array(X: Any) -> Any:
    """A dask array or dataframe as an array with whole rows in each block."""
    if "dask.dataframe" in sys.modules and hasattr(X, "columns"):
        check_numeric_columns(X)
        dtype = np.dtype(np.float32 if (X.dtypes == np.float32).all() else np.float64)
        X = X.map_partitions(_numeric_values, dtype, meta=np.empty((0, len(X.columns)), dtype))
    if X.ndim != 2:
        raise InputError(f"Expected a 2D array, got {X.ndim}D. Reshape it to rows by columns.")
    if np.isnan(X.shape[1]):
        raise InputError("The number of columns is unknown. Call X.compute_chunk_sizes() first.")
    check_numeric(X.dtype)
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def check_numeric_columns(X: Any) -> None:
    if text := [str(name) for name, kind in X.dtypes.items() if kind.kind not in "biuf"]:
        raise InputError(f"These columns are not numeric: {', '.join(text)}. Drop them first.")


def check_numeric(dtype: DType) -> None:
    if dtype.kind not in "biuf":
        raise InputError(f"The data has type {dtype}. Convert it to real numbers first.")


def as_matrix(block: Any) -> Matrix:
    return sparse.csr_matrix(block) if sparse.issparse(block) else np.asarray(block)


def from_tensor(X: Any) -> Array:
    """A torch tensor's values, wherever it lives. Those on the CPU are not copied."""
    if str(X.layout) != "torch.strided":
        raise InputError("A sparse tensor cannot be used. Pass X.to_dense(), or a scipy matrix.")
    # numpy lacks most of torch's narrow floating-point types.
    return (X.float() if X.is_floating_point() and X.itemsize < 4 else X).numpy(force=True)


def _count_rows(block: Matrix) -> int:
    return block.shape[0]


def _from_dask(X: Any, runner: Runner) -> Rows:
    X = as_dask_array(X)
    keys = [row[0] for row in X.__dask_keys__()]
    graph = dict(X.__dask_optimize__(X.__dask_graph__(), keys))
    chunks = [job(as_matrix, Job(key, graph)) for key in keys]
    counts = X.chunks[0]
    if np.isnan(counts).any():
        counts = runner.run([job(_count_rows, chunk) for chunk in chunks], "counting rows")
    parts = tuple(Part(chunk, int(count)) for chunk, count in zip(chunks, counts, strict=True))
    return Rows(parts, X.shape[1], X.dtype, X.shape[1], is_sparse=sparse.issparse(X._meta))


def as_rows(X: Any, runner: Runner) -> Rows:
    """Describe `X` without reading it. Values are checked as tasks read them."""
    if isinstance(X, Rows):
        rows = X
    elif is_dask(X):
        rows = _from_dask(X, runner)
    elif (file := _raw_file(X)) is not None:
        check_numeric(X.dtype)
        rows = Rows((Part(file, len(X)),), X.shape[1], X.dtype.newbyteorder("="), X.shape[1])
    else:
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        check_numeric(X.dtype)
        rows = Rows.in_memory(as_matrix(X), runner)
    if rows.n_rows == 0 or rows.n_columns == 0:
        raise InputError(
            f"The data has {rows.n_rows} rows and {rows.n_columns} columns; it needs at least one "
            "of each. Check the source and any filter applied to it."
        )
    return rows


def non_finite_entries(block: Matrix) -> tuple[Array, Array, Array]:
    """The rows, columns and values of every NaN and infinity, in row order."""
    if sparse.issparse(block):
        entries = block.tocoo()
        bad = ~np.isfinite(entries.data)
        return entries.row[bad], entries.col[bad], entries.data[bad]
    rows, columns = np.nonzero(~np.isfinite(block))
    return rows, columns, block[rows, columns]


def check_finite(block: Matrix, start: int, where: str = "") -> None:
    if is_tensor(block):  # rows are checked before they are stored on a device
        return
    values = block.data if sparse.issparse(block) else block
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row, column, value = (each[0] for each in non_finite_entries(block))
        raise NotFiniteError(
            f"Input X contains {'NaN' if np.isnan(value) else 'infinity'} at row {start + row}"
            f"{where}, column {column} (counting from 0). Drop or impute such values."
        )
