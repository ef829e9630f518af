"""Files that hold one numeric matrix: .npy, .npz, zarr, HDF5 and svmlight."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix
from ..data.inputs import Hdf5File, RawFile, as_matrix, check_numeric, stored_rows
from ..data.rows import Rows
from ..errors import InputError, import_extra
from ..parallel.runner import Runner
from .archive import npy_header
from .dataset import Dataset, Selected
from .options import ReadOptions
from .tables.columns import find, listed


@dataclass(frozen=True)
class _Zarr:
    path: str

    def __getitem__(self, rows: slice) -> Array:
        return import_extra("zarr", "zarr").open_array(self.path, mode="r")[rows]


def _check_matrix(path: Path, shape: tuple[int, ...], dtype: Any) -> None:
    check_numeric(dtype)
    if len(shape) != 2:
        raise InputError(f"{path} holds an array of shape {shape}. Reshape it to rows by columns.")


def _choose_key(path: Path, shapes: dict[str, tuple[int, ...]], key: str | None) -> str:
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    if key is not None and key.strip("/") in shapes:
        return key.strip("/")
    if key is None and len(matrices) == 1:
        return matrices[0]
    described = [f"{name} {shape}" for name, shape in shapes.items()] or ["nothing"]
    raise InputError(f"{path} holds {listed(described)}. Name a matrix among them with --key.")


def _dataset(path: Path, rows: Rows, options: ReadOptions) -> Dataset:
    if options.id_column is not None:
        raise InputError(f"{path} has no named columns for --id-column. Use Parquet or CSV.")
    labels = [str(number) for number in range(rows.n_columns)]
    if options.columns is not None:
        chosen = find(options.columns, labels, "--columns names")
        rows = rows.wrapped(Selected, chosen, n_columns=len(chosen))
        labels = [labels[number] for number in chosen]
    return Dataset(rows, labels, lambda row: f"row {row} (counting from 0) of {path}")


def _on_disk(path: Path, source: Any, array: Any, options: ReadOptions) -> Dataset:
    _check_matrix(path, array.shape, array.dtype)
    return _dataset(path, stored_rows(source, array), options)


def _in_memory(path: Path, X: Matrix, options: ReadOptions, runner: Runner) -> Dataset:
    _check_matrix(path, X.shape, X.dtype)
    return _dataset(path, Rows.in_memory(as_matrix(X), runner), options)


def read_npy(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    with path.open("rb") as file:
        shape, fortran, dtype = npy_header(file)
        offset = file.tell()
    _check_matrix(path, shape, dtype)
    if path.stat().st_size < offset + shape[0] * shape[1] * dtype.itemsize:
        raise InputError(f"{path} is cut short: it cannot hold its {shape} values. Copy it again.")
    file_ = RawFile(
        str(path.resolve()), offset, (shape[0], shape[1]), dtype, "F" if fortran else "C"
    )
    return _on_disk(path, file_, file_, options)


def read_npz(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    with np.load(path) as arrays:
        if {"format", "data", "shape"} <= set(arrays.files):
            return _in_memory(path, sparse.csr_matrix(sparse.load_npz(path)), options, runner)
        shapes = {name: npy_header(arrays.zip.open(f"{name}.npy"))[0] for name in arrays.files}
        return _in_memory(path, arrays[_choose_key(path, shapes, options.key)], options, runner)


def read_zarr(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    zarr = import_extra("zarr", "zarr")
    node, location = zarr.open(path, mode="r"), path.resolve()
    if isinstance(node, zarr.Group):
        members = node.members(max_depth=None)
        shapes = {name: each.shape for name, each in members if isinstance(each, zarr.Array)}
        key = _choose_key(path, shapes, options.key)
        node, location = node[key], location / key
    dataset = _on_disk(path, _Zarr(str(location)), node, options)
    if unwritten := node.nchunks - node.nchunks_initialized:
        dataset.notes.append(
            f"{unwritten:,} of {node.nchunks:,} chunks were never written, and read as "
            f"{node.fill_value}. Check that whatever wrote {path} finished."
        )
    return dataset


def read_hdf5(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    h5py, shapes = import_extra("h5py", "hdf5"), {}
    with h5py.File(path, "r") as file:
        file.visititems(
            lambda name, node: shapes.update({name: node.shape} if hasattr(node, "shape") else {})
        )
        key = _choose_key(path, shapes, options.key)
        return _on_disk(path, Hdf5File(str(path.resolve()), key), file[key], options)


def read_svmlight(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    from sklearn.datasets import load_svmlight_file

    X = load_svmlight_file(path, zero_based=True)[0]
    # Columns are named by their index in the file, so that a later file which happens not to
    # use index 0, or the last index, still lines up with the model.
    first = 0 if (X.indices == 0).any() else 1
    if options.model_columns is not None and options.model_columns[0] in ("0", "1"):
        first = min(first, int(options.model_columns[0]))
    X.resize(X.shape[0], max(X.shape[1], first + (options.model_width or 1)))
    dataset = _in_memory(path, X[:, first:], options, runner)
    labels = [str(first + int(label)) for label in dataset.labels]
    return replace(dataset, rows=replace(dataset.rows, column_names=labels), labels=labels)
