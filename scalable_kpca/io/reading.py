"""Opening a data file by its extension."""

import csv
import glob
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from dask.utils import natural_sort_key

from ..data.inputs import as_rows
from ..errors import InputError
from ..parallel.runner import Runner
from . import arrays
from .dataset import Dataset
from .options import ReadOptions
from .tables.columns import listed
from .tables.delimited import read_table
from .tables.parquet import read_parquet

_ARRAY_READERS = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".zarr": arrays.read_zarr,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), arrays.read_hdf5),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), arrays.read_svmlight),
}
_PARQUET = (".parquet", ".parq", ".pq")


def _is_zarr(path: Path) -> bool:
    return any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup"))


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in _PARQUET:
        return True
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def find_files(location: str) -> list[Path]:
    """The one file or store at `location`, or the Parquet files of a folder or a pattern."""
    path = Path(location)
    if path.is_file() or _is_zarr(path):
        return [path]
    if path.is_dir():
        found = [
            each
            for each in path.rglob("*")
            if not any(part[0] in "._" for part in each.relative_to(path).parts)
        ]
    elif path.exists():
        raise InputError(f"{location} is not a regular file. Save the data to one first.")
    else:
        found = [Path(each) for each in glob.glob(location, recursive=True)]
    if not (found := [each for each in found if each.is_file()]):
        raise InputError(f"There is no data file at {location}. Check the path.")
    others = [str(each) for each in found if not _is_parquet(each)]
    if others and (path.is_dir() or len(found) > 1):
        raise InputError(
            f"Only Parquet is read from several files, and {location} also holds "
            f"{listed(others, 3)}. Name one file, or a pattern such as 'folder/*.parquet'."
        )
    return sorted(found, key=lambda each: natural_sort_key(str(each)))


def _read(files: list[Path], options: ReadOptions, runner: Runner, scratch: Path) -> Dataset:
    path = files[0]
    suffix = ".zarr" if path.is_dir() else path.suffix.lower()
    if suffix in _ARRAY_READERS:
        return _ARRAY_READERS[suffix](path, options, runner)
    if _is_parquet(path):
        return read_parquet(files, options)
    return read_table(path, options, runner, scratch)


def open_dataset(location: str, options: ReadOptions, runner: Runner, scratch: Path) -> Dataset:
    """Open a file for reading in blocks. `scratch` must last as long as the rows are used."""
    try:
        dataset = _read(find_files(location), options, runner, scratch)
    except InputError:
        raise
    except (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error, csv.Error) as error:
        if getattr(error, "errno", None):  # the system's fault, not the file's
            raise
        raise InputError(
            f"Cannot read {location}: {error}. Check that it is whole, and that its extension "
            "matches its format."
        ) from error
    rows = as_rows(dataset.rows, runner)
    if options.model_width is not None:
        if rows.n_columns != options.model_width:
            raise InputError(
                f"{location} has {rows.n_columns} numeric columns, but the model was fitted on "
                f"{options.model_width}. Choose them, in the model's order, with --columns."
            )
        if options.model_columns is not None and rows.column_names is None:
            dataset.notes.append(
                "warning: The columns have no names, so they are taken to be, in this order: "
                f"{listed(options.model_columns, 30)}."
            )
        dataset = replace(dataset, rows=replace(rows, column_names=options.model_columns))
    return dataset.without_missing(runner, allowed=True) if options.drop_missing else dataset
