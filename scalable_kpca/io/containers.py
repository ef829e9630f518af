"""HDF5 files and zarr stores: trees of arrays, of which one is the matrix."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Array
from ..data.inputs import Hdf5File, stored_rows
from ..errors import InputError, import_extra
from ..parallel.runner import Runner
from .dataset import Dataset
from .matrices import check_matrix, choose_key, in_memory, on_disk
from .options import ReadOptions

_CSR = ("data", "indices", "indptr")
_VALUES, _PLACES = ("data", "values"), ("indices", "indptr", "ir", "jc", "row", "col", "coords")


@dataclass(frozen=True)
class _Zarr:
    path: str

    def __getitem__(self, rows: slice) -> Array:
        return import_extra("zarr", "zarr").open_array(self.path, mode="r")[rows]


def _is_sparse(node: Any) -> bool:
    if hasattr(node, "shape"):
        return False
    return any(name in node for name in _VALUES) and any(name in node for name in _PLACES)


def _shape(node: Any) -> tuple[int, ...]:
    if not _is_sparse(node):
        return node.shape or ()
    named = [node.attrs[name] for name in ("shape", "h5sparse_shape") if name in node.attrs]
    return tuple(map(int, named[0] if named else node["shape"][:] if "shape" in node else (0, 0)))


def _arrays(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A sparse matrix counts as one array, so its index vectors are never offered."""
    for name in group:
        if hasattr(node := group.get(name), "shape") or (
            hasattr(node, "keys") and _is_sparse(node)
        ):
            yield prefix + name, node
        elif hasattr(node, "keys") and "pandas_type" not in node.attrs:
            yield from _arrays(node, f"{prefix}{name}/")
        elif hasattr(node, "keys"):
            raise InputError(
                f"{prefix}{name} is a pandas table, which keeps its columns in blocks by type. "
                "Convert it with pandas.read_hdf(...).to_parquet(...)."
            )


def _choose(path: Path, root: Any, key: str | None) -> tuple[str, Any]:
    if hasattr(root, "shape") or _is_sparse(root):
        return "", root
    if key is None and root.attrs.get("encoding-type") == "anndata" and "X" in root:
        key = "X"
    if key is not None and hasattr(node := root.get(key.strip("/")), "shape"):
        if (parent := key.strip("/").rpartition("/")[0]) and _is_sparse(root[parent]):
            raise InputError(f"{key} is a part of a sparse matrix. Pass --key {parent}.")
        return key.strip("/"), node
    nodes = dict(_arrays(root))
    key = choose_key(path, {name: _shape(node) for name, node in nodes.items()}, key)
    return key, nodes[key]


def _read_sparse(path: Path, key: str, node: Any, options: ReadOptions, runner: Runner) -> Dataset:
    is_compressed = all(name in node for name in _CSR)
    shape, n_lines = _shape(node), node["indptr"].shape[0] - 1 if is_compressed else -1
    layout = str(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", "")))[:3]
    if "barcodes" in node:  # 10x Genomics keeps a column for each cell
        shape, layout = shape[::-1], "csr"
    elif not layout and len(set(shape)) == 2:
        layout = {shape[0]: "csr", shape[1]: "csc"}.get(n_lines, "")
    if layout not in ("csr", "csc") or len(shape) != 2 or not is_compressed:
        raise InputError(
            f"{key} in {path} is a sparse matrix other than CSR or CSC with a known shape. Save it "
            "with scipy.sparse.save_npz."
        )
    X = getattr(sparse, f"{layout}_matrix")(tuple(node[name][:] for name in _CSR), shape)
    X.check_format(full_check=True)
    dataset = in_memory(X, options, runner, path)
    rows = "cells" if "barcodes" in node else "rows"
    dataset.notes.append(f"Read {key} as a sparse matrix: {shape[0]:,} {rows} by {shape[1]:,}.")
    return dataset


def read_zarr(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    with warnings.catch_warnings(action="ignore"):  # about members that are not ours to judge
        key, node = _choose(path, import_extra("zarr", "zarr").open(path, mode="r"), options.key)
    if _is_sparse(node):
        return _read_sparse(path, key, node, options, runner)
    check_matrix(path, node.shape, node.dtype)
    folder = path.resolve() / key
    dataset = on_disk(stored_rows(_Zarr(str(folder)), node), path, options)
    # Counted as files, since zarr's own count is wrong in groups and shards of some versions.
    sizes = zip(node.shape, node.shards or node.chunks, strict=True)
    n_chunks = math.prod(-(-length // size) for length, size in sizes)
    n_written = sum(each.is_file() and each.name[-1].isdecimal() for each in folder.rglob("*"))
    if n_written < n_chunks and not options.no_markers and np.isfinite(node.fill_value or 0):
        raise InputError(
            f"{n_chunks - n_written:,} of the {n_chunks:,} chunks of {path} were never written. If "
            f"whatever wrote it did not finish, write it again; if they are all {node.fill_value}, "
            "which zarr does not store, pass --no-markers."
        )
    return dataset


def read_hdf5(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    with import_extra("h5py", "hdf5").File(path, "r") as file:
        key, node = _choose(path, file, options.key)
        if _is_sparse(node):
            return _read_sparse(path, key, node, options, runner)
        check_matrix(path, node.shape, node.dtype)
        return on_disk(stored_rows(Hdf5File(str(path.resolve()), key), node), path, options)
