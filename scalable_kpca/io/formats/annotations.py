"""The names that AnnData, 10x Genomics and BIOM keep beside their matrices."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ...data.names import unique_names
from ...errors import InputError
from ...storage.locations import Location
from ..plain_text import unzipped

_MATRIX_OF_10X = re.compile(r"(?P<prefix>.*)matrix\.mtx(?:\.gz)?")
# For each of AnnData's groups whose columns are genes, this gives the frame that names them.
_GENE_FRAMES = {"X": "var", "layers": "var", "raw": "raw/var", "raw.X": "raw.var"}


class Annotations(NamedTuple):
    """The names of a matrix's columns, and the labels of its rows.

    The labels are Arrow columns, and the first of them holds the rows' ids.
    """

    columns: Sequence[str] | None = None
    labels: Mapping[str, Any] = {}
    anndata_key: str | None = None

    def checked(self, shape: tuple[int, ...], path: object) -> "Annotations":
        """These annotations with no name used twice. They must fit a matrix of this shape."""
        labels_fit = all(len(label) == shape[0] for label in self.labels.values())
        columns_fit = self.columns is None or len(self.columns) == shape[1]
        if not (labels_fit and columns_fit):
            raise InputError(
                f"The names of the rows or the columns in {path} do not fit its matrix of "
                f"{shape[0]:,} x {shape[1]:,} values. Write them again, together."
            )
        names = unique_names([*(self.columns or ()), *self.labels])
        n_columns = len(names) - len(self.labels)
        labels = dict(zip(names[n_columns:], self.labels.values(), strict=True))
        return self._replace(columns=names[:n_columns] or None, labels=labels)


def _as_arrow(values: Any) -> Any:
    if values.dtype.kind in "biuf":
        return pa.array(values, from_pandas=True)
    return pa.array(values.tolist(), pa.string())


def _column(node: Any, frame: Any) -> Any:
    """A column of an AnnData frame, or None if it has more than one value for each row."""
    if hasattr(node, "shape"):
        if len(node.shape) != 1 or node.dtype.names:
            return None
        if "categories" not in node.attrs:
            return _as_arrow(node[:])
        # Version 0.7 of anndata keeps the levels elsewhere in the frame.
        codes = node[:]
        levels = frame[node.attrs["categories"]]
    elif "codes" in node:
        codes = node["codes"][:]
        levels = node["categories"]
    elif "mask" in node:
        values = _as_arrow(node["values"][:])
        return values.take(pa.array(np.arange(len(values)), mask=node["mask"][:]))
    else:
        return None
    return _column(levels, frame).take(pa.array(codes, mask=codes < 0))


def _frame(node: Any, index_name: str) -> dict[str, Any]:
    """The columns of `obs` or `var`, with the index first."""
    if hasattr(node, "shape"):
        # Before version 0.7 of anndata, a frame was one array of records.
        records = node[:]
        columns = {name: records[name] for name in records.dtype.names}
        found = {name: _as_arrow(each) for name, each in columns.items() if each.ndim == 1}
    else:
        names = [node.attrs["_index"], *node.attrs.get("column-order", ())]
        found = {name: _column(node[name], node) for name in names}

    stored_name = next(iter(found))
    index = found.pop(stored_name).cast(pa.string())
    others = {name: column for name, column in found.items() if column is not None}
    is_unnamed = stored_name in ("_index", "index") and index_name not in others
    return {index_name if is_unnamed else stored_name: index} | others


def _of_anndata(root: Any, key: str) -> Annotations:
    group = key.partition("/")[0]
    if group in _GENE_FRAMES:
        genes = _frame(root[_GENE_FRAMES[group]], "gene")
        index = next(iter(genes.values()))
        names = index.to_pylist() or None
    elif group in ("obsm", "obsp"):
        names = None
    else:
        return Annotations()
    return Annotations(names, _frame(root["obs"], "cell"), None if key == "X" else key)


def _gene_names(symbols: list[str], ids: list[str]) -> list[str]:
    """Each gene's symbol or, where genes share one, its id, which tells them apart in any order."""
    n_uses = Counter(symbols)
    return [
        symbol if n_uses[symbol] == 1 else gene_id
        for symbol, gene_id in zip(symbols, ids, strict=True)
    ]


def _of_10x(group: Any) -> Annotations:
    labels = {"cell": _as_arrow(group["barcodes"][:])}
    for symbols_key, ids_key in (("features/name", "features/id"), ("gene_names", "genes")):
        if symbols_key in group and ids_key in group:
            symbols = _as_arrow(group[symbols_key][:]).to_pylist()
            ids = _as_arrow(group[ids_key][:]).to_pylist()
            return Annotations(_gene_names(symbols, ids), labels)
    return Annotations(None, labels)


def _of_biom(root: Any) -> Annotations:
    described = root.get("sample/metadata") or {}
    labels = {name: _column(described[name], root) for name in described}
    labels = {name: column for name, column in labels.items() if column is not None}
    taxa = _as_arrow(root["observation/ids"][:]).to_pylist()
    return Annotations(taxa, {"sample": _as_arrow(root["sample/ids"][:])} | labels)


def is_anndata(root: Any) -> bool:
    if not (hasattr(root, "keys") and "obs" in root and "var" in root):
        return False
    if root.attrs.get("encoding-type") == "anndata" or "_index" in root["obs"].attrs:
        return True
    # The oldest files have neither mark, and their frames are arrays of records.
    return hasattr(root["obs"], "dtype") and bool(root["obs"].dtype.names)


def is_biom(root: Any) -> bool:
    return hasattr(root, "keys") and "sample/ids" in root and "observation/ids" in root


def annotations_in(root: Any, key: str, node: Any) -> Annotations:
    """The annotations of the matrix `node`, which is at `key` in an HDF5 file or a zarr store."""
    if is_anndata(root):
        return _of_anndata(root, key)
    if is_biom(root) and key == "sample/matrix":
        return _of_biom(root)
    if hasattr(node, "keys") and "barcodes" in node:
        return _of_10x(node)
    return Annotations()


def _lists_beside(matrix: Location, *stems: str) -> list[Location]:
    """The .tsv files beside the matrix that have one of these stems, compressed or not."""
    names = [f"{stem}.tsv{end}" for stem in stems for end in ("", ".gz")]
    files: list[Location] = [matrix.with_name(name) for name in names]
    return [file for file in files if file.is_file()]


def lists_of_10x(matrix: Location) -> list[Location]:
    """The files of genes and of barcodes that Cell Ranger puts beside matrix.mtx, or none."""
    match = _MATRIX_OF_10X.fullmatch(matrix.name)
    if not match:
        return []
    prefix = match["prefix"]
    genes = _lists_beside(matrix, f"{prefix}features", f"{prefix}genes")
    barcodes = _lists_beside(matrix, f"{prefix}barcodes")
    return [genes[0], barcodes[0]] if genes and barcodes else []


def _listed_in(path: Location) -> list[list[str]]:
    """The first two columns of a .tsv file, or its only column twice."""
    with unzipped(path) as file:
        columns = csv.read_csv(
            pa.py_buffer(file.read()),
            csv.ReadOptions(autogenerate_column_names=True),
            csv.ParseOptions(delimiter="\t"),
            csv.ConvertOptions(column_types={"f0": pa.string(), "f1": pa.string()}),
        ).columns[:2]
    return [columns[0].to_pylist(), columns[-1].to_pylist()]


def annotations_beside(matrix: Location) -> Annotations:
    """The annotations of a Matrix Market file from 10x, which has a row for each gene."""
    lists = lists_of_10x(matrix)
    if not lists:
        return Annotations()
    genes_file, barcodes_file = lists
    ids, symbols = _listed_in(genes_file)
    barcodes, _ = _listed_in(barcodes_file)
    return Annotations(barcodes, {"gene": pa.array(_gene_names(symbols, ids))})
