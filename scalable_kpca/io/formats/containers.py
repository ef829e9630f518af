"""HDF5 files, MATLAB files and zarr stores: trees of arrays, of which one is the matrix."""

import warnings
from collections.abc import Iterator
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

# A sparse matrix is a group with an array of values and some arrays of their places.
_SPARSE_VALUES = ("data", "values")
_SPARSE_PLACES = ("indices", "indptr", "ir", "jc", "row", "col", "coords")
_COMPRESSED_PARTS = ("data", "indices", "indptr")
_MATLAB_SPARSE_PARTS = ("data", "ir", "jc")
# MATLAB's files of version 7.3 are HDF5 files, and scipy gives them this major version.
_MATLAB_HDF5_VERSION = 2


@dataclass(frozen=True)
class _Zarr:
    path: Location
    # Each opening of a path is distinct, so that it never finds older metadata in the cache.
    opening: UUID = field(default_factory=uuid4)

    def __getitem__(self, rows: slice) -> Array:
        return with_zarr(self.path, lambda zarr, store: _opened(self)[rows])


@lru_cache(maxsize=8)
def _opened(array: _Zarr) -> Any:
    """Open the array only once in each process, since that takes several requests to a store."""
    return with_zarr(array.path, lambda zarr, store: zarr.open_array(store, mode="r"))


def _is_dense(node: Any) -> bool:
    return hasattr(node, "shape")


def _is_group(node: Any) -> bool:
    return hasattr(node, "keys")


def _is_sparse(node: Any) -> bool:
    if _is_dense(node):
        return False
    has_values = any(name in node for name in _SPARSE_VALUES)
    return has_values and any(name in node for name in _SPARSE_PLACES)


def _is_compressed(node: Any) -> bool:
    return all(name in node for name in _COMPRESSED_PARTS)


def _shape(node: Any) -> tuple[int, ...]:
    """The shape of an array. It is (0, 0) for a sparse matrix that does not state one."""
    if not _is_sparse(node):
        return node.shape or ()
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    for name in ("shape", "h5sparse_shape"):
        if name in node.attrs:
            return tuple(map(int, node.attrs[name]))
    if "shape" in node:
        return tuple(map(int, node["shape"][:]))
    return 0, 0


def _arrays(group: Any, prefix: str = "", above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every array below a group, with its key. A sparse matrix counts as one array."""
    above = (*above, group)
    for name in group:
        try:
            node = group.get(name)
        except RuntimeError:
            # Links that form a loop raise this.
            continue
        # MATLAB keeps the insides of its cells under #refs#.
        if name.startswith("#"):
            continue

        if _is_dense(node):
            yield prefix + name, node
        elif not _is_group(node) or node in above:
            continue
        elif _is_sparse(node):
            yield prefix + name, node
        elif "pandas_type" in node.attrs:
            raise InputError(
                f"{prefix}{name} is a pandas table, which keeps its columns in blocks by type. "
                "Convert it with pandas.read_hdf(...).to_parquet(...)."
            )
        else:
            yield from _arrays(node, f"{prefix}{name}/", above)


def _anndata_key(root: Any, options: ReadOptions) -> str | None:
    """The matrix that the model was fitted on, or else X."""
    if options.model and options.model.encoding.anndata_key:
        return options.model.encoding.anndata_key
    return "X" if "X" in root else None


def _choose(path: Location, root: Any, options: ReadOptions) -> tuple[str, Any]:
    """The key and the node of the matrix that is to be read."""
    if _is_dense(root) or _is_sparse(root):
        return "", root
    if is_biom(root):
        # Both matrices of a BIOM file hold the same counts.
        return "sample/matrix", root["sample/matrix"]

    key = options.key
    if key is None and is_anndata(root):
        key = _anndata_key(root, options)
    if key is not None:
        bare_key = key.strip("/")
        node = root.get(bare_key)
        if _is_dense(node):
            parent, _, _ = bare_key.rpartition("/")
            if parent and _is_sparse(root[parent]):
                raise InputError(f"{key} is a part of a sparse matrix. Pass --key {parent}.")
            return bare_key, node

    nodes = dict(_arrays(root))
    key = choose_key(path, {name: _shape(node) for name, node in nodes.items()}, key)
    return key, nodes[key]


def _layout_and_shape(root: Any, node: Any) -> tuple[str, tuple[int, ...]]:
    """The layout of a sparse matrix, such as "csr", and its shape with the samples first."""
    shape = _shape(node)
    # 10x Genomics keeps a column for each cell, and BIOM one for each sample.
    if "barcodes" in node:
        return "csr", shape[::-1]
    if is_biom(root):
        return "csr", tuple(map(int, root.attrs["shape"]))[::-1]

    stated = str(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", "")))
    if stated:
        return stated[: len("csr")], shape
    # Unless the matrix is square, the number of its pointers shows the layout.
    if len(set(shape)) == 2 and _is_compressed(node):
        n_lines = node["indptr"].shape[0] - 1
        if n_lines == shape[0]:
            return "csr", shape
        if n_lines == shape[1]:
            return "csc", shape
    return "", shape


def _read_sparse(path: Location, root: Any, key: str, node: Any) -> Table:
    layout, shape = _layout_and_shape(root, node)
    if layout not in ("csr", "csc") or len(shape) != 2 or not _is_compressed(node):
        raise InputError(
            f"{key} in {path} is a sparse matrix other than CSR or CSC with a known shape. Save it "
            "with scipy.sparse.save_npz."
        )
    make_matrix = sparse.csr_matrix if layout == "csr" else sparse.csc_matrix
    X = make_matrix(tuple(node[name][:] for name in _COMPRESSED_PARTS), shape)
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

    # zarr warns about members of the store that have nothing to do with the matrix.
    with warnings.catch_warnings(action="ignore"):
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
            parts = tuple(node[name][:] for name in _MATLAB_SPARSE_PARTS)
            return in_memory(sparse.csc_matrix(parts, _shape(node)), path)
        if _is_sparse(node):
            return _read_sparse(path, file, key, node)

        check_matrix(path, node.shape, node.dtype)
        _check_filters(path, node)
        if not options.no_markers:
            holes.check_hdf5(path, node)
        if is_matlab:
            # MATLAB stores a matrix column by column.
            chunks = node.chunks[::-1] if node.chunks else None
            node = SimpleNamespace(shape=node.shape[::-1], chunks=chunks, dtype=node.dtype)
        source = Hdf5File(path.resolve(), key, is_matlab)
        return annotated(stored_rows(source, node), path, annotations_in(file, key, node))


def _variables(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every numeric variable of a MATLAB file, with its key, including the fields of structs."""
    for name, value in struct.items():
        if getattr(value, "size", 0) == 1 and value.dtype.names:
            fields = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _variables(fields, f"{prefix}{name}/")
        elif hasattr(value, "dtype") and value.dtype.kind in "biufc":
            yield prefix + name, value


def read_matlab(path: Location, options: ReadOptions) -> Table:
    from scipy.io import loadmat, matlab

    try:
        major_version, _ = matlab.matfile_version(path.readable())
        if major_version == _MATLAB_HDF5_VERSION:
            return read_hdf5(path, options, is_matlab=True)
        found = dict(_variables(loadmat(path.readable(), appendmat=False)))
    except (matlab.MatReadError, TypeError, IndexError) as error:
        raise ValueError(f"it is no whole MATLAB file ({error})") from error
    key = choose_key(path, {name: each.shape for name, each in found.items()}, options.key)
    return in_memory(found[key], path)
