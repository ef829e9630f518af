"""Numpy arrays, memmaps, sparse matrices and dask collections, as `Rows`."""

import mmap
import os
import sys
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ..errors import InputError, NotFiniteError, import_extra
from ..parallel.jobs import Job, job
from ..parallel.runner import Runner
from ..storage.locations import Location, locate
from ..storage.requests import concurrently
from .arrays import FLOAT32, Array, DType, Matrix, is_tensor
from .packing import Unpacked, packing_of
from .rows import Part, Rows

# These are numpy's codes for booleans, signed and unsigned integers, and floats.
_NUMERIC_KINDS = "biuf"


@dataclass(frozen=True)
class RawFile:
    """A matrix stored in a file. Each read maps it anew, so no pages stay resident."""

    path: str | Location
    offset: int
    shape: tuple[int, int]
    dtype: DType
    order: Literal["C", "F"] = "C"

    def __getitem__(self, rows: slice) -> Array:
        # An empty file cannot be mapped.
        if self.shape[1] == 0:
            return np.empty(self.shape, self.dtype)[rows]
        if getattr(self.path, "is_local", True):
            whole = np.memmap(str(self.path), self.dtype, "r", self.offset, self.shape, self.order)
            values: Array = whole[rows]
        else:
            values = self._fetched(self.path, range(self.shape[0])[rows])
        return np.array(values, dtype=self.dtype.newbyteorder("="), order="C")

    def _fetched(self, url: Any, rows: range) -> Array:
        """The rows are one run of values or, in Fortran order, one in each column."""
        height, width = self.shape
        size = self.dtype.itemsize
        n_runs = 1 if self.order == "C" else width
        per_row = width // n_runs

        def run(number: int) -> Array:
            start = self.offset + size * (number * height + rows.start * per_row)
            count = len(rows) * per_row
            return np.frombuffer(url.fetch(start, start + size * count), self.dtype)

        runs = concurrently(run, range(n_runs))
        return np.concatenate(runs).reshape(-1, width, order=self.order)


def _raw_file(X: Any) -> RawFile | None:
    """The file behind a memmap, if tasks can read the same values from it."""
    if not isinstance(X, np.memmap) or X.ndim != 2 or X.mode == "c" or X.size == 0:
        return None
    root: Any = X
    while isinstance(root.base, np.ndarray):
        root = root.base
    is_contiguous = X.flags.c_contiguous or X.flags.f_contiguous
    if not (is_contiguous and isinstance(root.base, mmap.mmap)):
        return None
    if not os.path.isfile(X.filename or ""):
        return None

    if X.flags.writeable:
        root.flush()
    offset = root.offset + X.ctypes.data - root.ctypes.data
    file = RawFile(str(X.filename), offset, X.shape, X.dtype, "C" if X.flags.c_contiguous else "F")

    # The name may since have been given to another file.
    if os.path.getsize(str(file.path)) != root.base.size():
        return None
    for end_row in (slice(1), slice(-1, None)):
        if not np.array_equal(file[end_row], X[end_row], equal_nan=True):
            return None
    return file


@dataclass(frozen=True)
class Hdf5File:
    path: Location
    key: str
    is_transposed: bool = False

    def __getitem__(self, rows: slice) -> Array:
        with import_extra("h5py", "hdf5").File(self.path.readable(), "r") as file:
            array = file[self.key]
            return array[:, rows].T if self.is_transposed else array[rows]


@dataclass(frozen=True)
class _Stored:
    array: Any

    def __getitem__(self, rows: slice) -> Matrix:
        return as_matrix(self.array[rows])


def is_dask(X: Any) -> bool:
    # xarray has the method whether or not dask holds its values.
    return hasattr(X, "__dask_graph__") and X.__dask_graph__() is not None


def is_stored(X: Any) -> bool:
    """Whether `X` is an array that reads its rows when it is sliced: HDF5, zarr or xarray."""
    is_array = hasattr(X, "chunks") and hasattr(X, "shape") and hasattr(X, "dtype")
    return is_array and isinstance(X.dtype, np.dtype) and not is_dask(X)


def stored_rows(source: Any, array: Any) -> Rows:
    """The rows that `source` reads, given the array that describes them."""
    check_numeric(array.dtype)
    if len(array.shape) != 2:
        raise InputError(f"The array has shape {array.shape}. Reshape it to rows by columns.")
    n_rows, width = array.shape
    dtype = array.dtype.newbyteorder("=")
    chunks = getattr(array, "chunks", None) or (1,)
    if packing := packing_of(array):
        source = Unpacked(source, packing)
        dtype = packing.dtype
    part = Part(source, n_rows, row_group=chunks[0])
    return Rows((part,), width, dtype, row_values=width)


def numeric_values(partition: Any, dtype: DType) -> Array:
    return partition.to_numpy(dtype=dtype, na_value=np.nan)


def as_dask_array(X: Any) -> Any:
    """A dask array or dataframe as an array with whole rows in each block."""
    is_xarray = hasattr(type(X), "dims")
    if is_xarray:
        X = X.data
    if "dask.dataframe" in sys.modules and hasattr(X, "columns"):
        check_numeric_columns(X)
        dtype = np.dtype(np.float32 if (X.dtypes == np.float32).all() else np.float64)
        X = X.map_partitions(numeric_values, dtype, meta=np.empty((0, len(X.columns)), dtype))
    if X.ndim != 2:
        raise InputError(f"Expected a 2D array, got {X.ndim}D. Reshape it to rows by columns.")
    if np.isnan(X.shape[1]):
        raise InputError("The number of columns is unknown. Call X.compute_chunk_sizes() first.")
    check_numeric(X.dtype)
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def check_numeric_columns(X: Any) -> None:
    text = [str(name) for name, dtype in X.dtypes.items() if dtype.kind not in _NUMERIC_KINDS]
    if text:
        raise InputError(f"These columns are not numeric: {', '.join(text)}. Drop them first.")


def check_numeric(dtype: DType) -> None:
    if dtype.kind not in _NUMERIC_KINDS:
        raise InputError(f"The data has type {dtype}. Convert it to real numbers first.")


def as_matrix(block: Any) -> Matrix:
    """An array with NaN for masked entries, or a CSR matrix with each entry stored once."""
    if not sparse.issparse(block):
        if np.ma.isMaskedArray(block) and np.ma.is_masked(block):
            return np.ma.filled(block.astype(float), np.nan)
        return np.asarray(block)

    block = sparse.csr_matrix(block)
    if not block.has_canonical_format:
        block = block.astype(np.result_type(block.dtype, np.float32))
        block.sum_duplicates()
    return block


def check_unmasked(values: Any, name: str = "X") -> None:
    """Refuse masked values in an argument, since numpy drops a mask, even from rows in a list."""
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        values = np.ma.array(values)
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        first_masked = np.argwhere(np.atleast_1d(values.mask))[0]
        place = ", column ".join(map(str, first_masked))
        raise NotFiniteError(
            f"Input {name} is masked at row {place} (counting from 0). Drop such rows, as with "
            "numpy.ma.compress_rows, or impute the values."
        )


def as_pandas(X: Any) -> Any:
    """Convert a data frame of another library, so that one set of rules serves them all."""
    kind = type(X)
    is_scikit_bio_matrix = hasattr(kind, "redundant_form")
    if is_scikit_bio_matrix:
        return X.to_data_frame()
    is_pandas = hasattr(kind, "iloc")
    is_arrow_table = hasattr(kind, "__arrow_c_stream__") and hasattr(kind, "columns")
    if is_pandas or not is_arrow_table:
        return X
    import pyarrow as pa

    return pa.table(X).to_pandas()


def _is_biom_table(X: Any) -> bool:
    return hasattr(type(X), "matrix_data")


def annotated_columns(X: Any) -> list[str] | None:
    """The genes of an AnnData object, or the taxa of a BIOM table. None for anything else."""
    if hasattr(type(X), "var_names"):
        return [str(name) for name in X.var_names]
    if _is_biom_table(X):
        return [str(name) for name in X.ids("observation")]
    return None


def anndata_part(X: Any, key: str) -> Any:
    """The matrix that a file holds under this key: annotated too, if its columns are genes."""
    group, _, name = key.replace("raw.X", "raw/X").partition("/")
    holder = getattr(X, group, None)
    if holder is None or (group != "raw" and name not in holder):
        raise InputError(f"The model was fitted on {key}, which this AnnData object lacks. Add it.")
    if group == "layers":
        return type(X)(holder[name], var=X.var[[]])
    return holder if group == "raw" else holder[name]


def annotated_matrix(X: Any) -> Any:
    """The matrix of an AnnData object or a BIOM table, with a row for each cell or sample."""
    if _is_biom_table(X):
        return X.matrix_data.T
    if X.X is None:
        raise InputError("This AnnData object has no X. Pass one of its layers, or one of obsm.")
    return X.X.to_memory() if hasattr(X.X, "to_memory") else X.X


def from_tensor(X: Any) -> Array:
    """A torch tensor's values, wherever it lives. Those on the CPU are not copied."""
    if str(X.layout) != "torch.strided":
        raise InputError("A sparse tensor cannot be used. Pass X.to_dense(), or a scipy matrix.")
    # numpy lacks most of torch's narrow floating-point types.
    if X.is_floating_point() and X.itemsize < FLOAT32.itemsize:
        X = X.float()
    return X.numpy(force=True)


def _count_rows(block: Matrix) -> int:
    return block.shape[0]


def _sorted_rows(block: Any) -> Array:
    block = as_matrix(block)
    return block[np.lexsort(block.T)]


def _from_dask(X: Any, runner: Runner, keep_numbers: bool) -> Rows:
    X = as_dask_array(X)
    keys = [row[0] for row in X.__dask_keys__()]
    graph = dict(X.__dask_optimize__(X.__dask_graph__(), keys))

    # A shuffle gives each part the same rows every time, but in the order that they arrive.
    must_sort = keep_numbers and any("barrier" in str(key) for key in graph)
    convert = _sorted_rows if must_sort else as_matrix
    chunks = [job(convert, Job(key, graph)) for key in keys]

    counts = X.chunks[0]
    if np.isnan(counts).any():
        counts = runner.run([job(_count_rows, chunk) for chunk in chunks], "counting rows")
    parts = tuple(Part(chunk, int(count)) for chunk, count in zip(chunks, counts, strict=True))
    return Rows(parts, X.shape[1], X.dtype, X.shape[1], is_sparse=sparse.issparse(X._meta))


def _from_stored(X: Any, runner: Runner) -> Rows:
    # An open HDF5 file cannot be sent to a cluster, so its tasks open the file themselves.
    if runner.client is not None and hasattr(X, "file"):
        return stored_rows(Hdf5File(locate(X.file.filename).absolute(), X.name), X)
    return stored_rows(_Stored(X), X)


def as_rows(X: Any, runner: Runner, keep_numbers: bool = False) -> Rows:
    """Describe `X` without reading it. Values are checked as tasks read them.

    With `keep_numbers`, a row has the same number in every pass, even if dask shuffles `X`.
    """
    if isinstance(X, Rows):
        rows = X
    elif is_dask(X):
        rows = _from_dask(X, runner, keep_numbers)
    elif is_stored(X):
        rows = _from_stored(X, runner)
    elif (file := _raw_file(X)) is not None:
        rows = stored_rows(file, X)
    else:
        check_unmasked(X)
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
    # Rows are checked before they are stored on a device.
    if is_tensor(block):
        return
    values = block.data if sparse.issparse(block) else block
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        rows, columns, bad_values = non_finite_entries(block)
        kind = "NaN" if np.isnan(bad_values[0]) else "infinity"
        raise NotFiniteError(
            f"Input X contains {kind} at row {start + rows[0]}{where}, column {columns[0]} "
            "(counting from 0). Drop or impute such values."
        )
