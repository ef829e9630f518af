"""HDF5 files, MATLAB files and zarr stores: trees of arrays, of which one is the matrix."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from types import SimpleNamespace
from typing import Any
from uuid import UUID, uuid4

from scipy import sparse

from ...data.arrays import Array
from ...data.inputs import Hdf5File, stored_rows
from ...errors import InputError, import_extra
from ...storage.locations import Location, with_zarr
from ..options import ReadOptions
from ..table import Table
from . import holes
from .annotations import Annotations, annotations_in, is_anndata, is_biom
from .matrices import annotated, check_matrix, choose_key, in_memory

_CSR = ("data", "indices", "indptr")
_VALUES = ("data", "values")
_PLACES = ("indices", "indptr", "ir", "jc", "row", "col", "coords")


@dataclass(frozen=True)
class _Zarr:
    path: Location
    opening: UUID = field(default_factory=uuid4)  # so that no later one finds this one's metadata

    def __getitem__(self, rows: slice) -> Array:
        return with_zarr(self.path, lambda *_: _opened(self)[rows])


@lru_cache(maxsize=8)
def _opened(array: _Zarr) -> Any:
    """Once in each process, since that takes several requests to a store."""
    return with_zarr(array.path, lambda zarr, store: zarr.open_array(store, mode="r"))


def _is_sparse(node: Any) -> bool:
    if hasattr(node, "shape"):
        return False
    return any(name in node for name in _VALUES) and any(name in node for name in _PLACES)


def _shape(node: Any) -> tuple[int, ...]:
    if not _is_sparse(node):
        return node.shape or ()
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    named = [node.attrs[name] for name in ("shape", "h5sparse_shape") if name in node.attrs]
    return tuple(map(int, named[0] if named else node["shape"][:] if "shape" in node else (0, 0)))


def _arrays(group: Any, prefix: str = "", above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """A sparse matrix counts as one array, so its index vectors are never offered."""
    above = (*above, group)
    for name in group:
        node = None
        with suppress(RuntimeError):  # which links that form a loop give
            node = group.get(name)
        if node is None or name.startswith("#") or (hasattr(node, "keys") and node in above):
            continue  # MATLAB keeps the insides of its cells under #refs#
        if hasattr(node, "shape") or (hasattr(node, "keys") and _is_sparse(node)):
            yield prefix + name, node
        elif hasattr(node, "keys") and "pandas_type" not in node.attrs:
            yield from _arrays(node, f"{prefix}{name}/", above)
        elif hasattr(node, "keys"):
            raise InputError(
                f"{prefix}{name} is a pandas table, which keeps its columns in blocks by type. "
                "Convert it with pandas.read_hdf(...).to_parquet(...)."
            )


def _choose(path: Location, root: Any, options: ReadOptions) -> tuple[str, Any]:
    key = options.key
    if hasattr(root, "shape") or _is_sparse(root):
        return "", root
    if key is None and is_anndata(root):
        fitted = options.model.encoding.anndata_key if options.model else None
        key = fitted or ("X" if "X" in root else None)
    if is_biom(root):  # Its two matrices hold the same counts.
        return "sample/matrix", root["sample/matrix"]
    if key is not None and hasattr(node := root.get(key.strip("/")), "shape"):
        if (parent := key.strip("/").rpartition("/")[0]) and _is_sparse(root[parent]):
            raise InputError(f"{key} is a part of a sparse matrix. Pass --key {parent}.")
        return key.strip("/"), node
    nodes = dict(_arrays(root))
    key = choose_key(path, {name: _shape(node) for name, node in nodes.items()}, key)
    return key, nodes[key]


def _read_sparse(path: Location, root: Any, key: str, node: Any) -> Table:
    is_compressed = all(name in node for name in _CSR)
    shape = _shape(node)
    n_lines = node["indptr"].shape[0] - 1 if is_compressed else -1
    layout = str(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", "")))[:3]
    if "barcodes" in node:  # 10x Genomics keeps a column for each cell
        shape = shape[::-1]
        layout = "csr"
    elif is_biom(root):  # and BIOM one for each sample
        shape = tuple(map(int, root.attrs["shape"]))[::-1]
        layout = "csr"
    elif not layout and len(set(shape)) == 2:
        layout = {shape[0]: "csr", shape[1]: "csc"}.get(n_lines, "")
    if layout not in ("csr", "csc") or len(shape) != 2 or not is_compressed:
        raise InputError(
            f"{key} in {path} is a sparse matrix other than CSR or CSC with a known shape. Save it "
            "with scipy.sparse.save_npz."
        )
    X = getattr(sparse, f"{layout}_matrix")(tuple(node[name][:] for name in _CSR), shape)
    X.check_format(full_check=True)
    rows = "cells" if "barcodes" in node else "rows"
    note = f"Read {key} as a sparse matrix: {shape[0]:,} {rows} by {shape[1]:,}."
    table = annotated(X, path, annotations_in(root, key, node))
    return table._replace(notes=[note, *table.notes])


def read_zarr(path: Location, options: ReadOptions) -> Table:
    def opened(zarr: Any, store: Any) -> Table | tuple[str, Any, Annotations]:
        # Appending to an array leaves consolidated metadata stale.
        root = zarr.open(store, mode="r", use_consolidated=False)
        key, node = _choose(path, root, options)
        if _is_sparse(node):
            return _read_sparse(path, root, key, node)
        return key, node, annotations_in(root, key, node)

    with warnings.catch_warnings(action="ignore"):  # of members that are not ours to judge
        found = with_zarr(path, opened)
    if isinstance(found, Table):
        return found
    key, node, annotations = found
    check_matrix(path, node.shape, node.dtype)
    folder = path.resolve() / key
    if not options.no_markers:
        holes.check_zarr(path, folder, node)
    return annotated(stored_rows(_Zarr(folder), node), path, annotations)


def _check_filters(path: Location, node: Any) -> None:
    settings = node.id.get_create_plist()
    for number, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not import_extra("h5py", "hdf5").h5z.filter_avail(number):
            raise InputError(
                f"{path} is compressed by the HDF5 filter {name.decode()[:30] or number}, which is "
                "not installed. Set HDF5_PLUGIN_PATH to a folder that has it, or save it with gzip."
            )


def read_hdf5(path: Location, options: ReadOptions, is_matlab: bool = False) -> Table:
    with import_extra("h5py", "hdf5").File(path.readable(), "r") as file:
        key, node = _choose(path, file, options)
        holes.check_contained(path, file, key)
        if is_matlab and _is_sparse(node):
            parts = tuple(node[name][:] for name in ("data", "ir", "jc"))
            return in_memory(sparse.csc_matrix(parts, _shape(node)), path)
        if _is_sparse(node):
            return _read_sparse(path, file, key, node)
        check_matrix(path, node.shape, node.dtype)
        _check_filters(path, node)
        if not options.no_markers:
            holes.check_hdf5(path, node)
        if is_matlab:  # which stores a matrix column by column
            chunks = node.chunks and node.chunks[::-1]
            node = SimpleNamespace(shape=node.shape[::-1], chunks=chunks, dtype=node.dtype)
        source = Hdf5File(path.resolve(), key, is_matlab)
        return annotated(stored_rows(source, node), path, annotations_in(file, key, node))


def _variables(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if getattr(value, "size", 0) == 1 and value.dtype.names:
            fields = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _variables(fields, f"{prefix}{name}/")
        elif hasattr(value, "dtype") and value.dtype.kind in "biufc":
            yield prefix + name, value


def read_matlab(path: Location, options: ReadOptions) -> Table:
    from scipy.io import loadmat, matlab

    try:
        if matlab.matfile_version(path.readable())[0] == 2:  # version 7.3
            return read_hdf5(path, options, is_matlab=True)
        found = dict(_variables(loadmat(path.readable(), appendmat=False)))
    except (matlab.MatReadError, TypeError, IndexError) as error:
        raise ValueError(f"it is no whole MATLAB file ({error})") from error
    key = choose_key(path, {name: each.shape for name, each in found.items()}, options.key)
    return in_memory(found[key], path)
