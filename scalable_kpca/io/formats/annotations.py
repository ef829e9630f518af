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

_MATRIX_OF_10X = re.compile(r"(.*)matrix\.mtx(?:\.gz)?")


class Annotations(NamedTuple):
    """Of one matrix. The first of its labels holds the rows' ids."""

    columns: Sequence[str] | None = None
    labels: Mapping[str, Any] = {}  # Arrow columns
    anndata_key: str | None = None

    def checked(self, shape: tuple[int, ...], path: object) -> "Annotations":
        """With no name used twice."""
        lengths = {len(label) for label in self.labels.values()}
        if lengths - {shape[0]} or (self.columns is not None and len(self.columns) != shape[1]):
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
    """One of an AnnData frame, or None if it is more than one value for each row."""
    if hasattr(node, "shape"):
        if len(node.shape) != 1 or node.dtype.names:
            return None
        if "categories" not in node.attrs:
            return _as_arrow(node[:])
        codes, levels = node[:], frame[node.attrs["categories"]]  # as anndata 0.7 writes them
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
    if hasattr(node, "shape"):  # Before version 0.7, a frame was one array of records.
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
    genes = {"X": "var", "layers": "var", "raw": "raw/var", "raw.X": "raw.var"}.get(group)
    if not (genes or group in ("obsm", "obsp")):
        return Annotations()
    names = genes and next(iter(_frame(root[genes], "gene").values())).to_pylist()
    return Annotations(names or None, _frame(root["obs"], "cell"), None if key == "X" else key)


def _genes(symbols: list[str], ids: list[str]) -> list[str]:
    """Where genes share a symbol, only their ids tell them apart in any order."""
    n_uses = Counter(symbols)
    return [name if n_uses[name] == 1 else own for name, own in zip(symbols, ids, strict=True)]


def _of_10x(group: Any) -> Annotations:
    labels = {"cell": _as_arrow(group["barcodes"][:])}
    for symbols, ids in (("features/name", "features/id"), ("gene_names", "genes")):
        if symbols in group and ids in group:
            names = (_as_arrow(group[each][:]).to_pylist() for each in (symbols, ids))
            return Annotations(_genes(*names), labels)
    return Annotations(None, labels)


def _of_biom(root: Any) -> Annotations:
    described = root.get("sample/metadata") or {}
    labels = {name: _column(described[name], root) for name in described}
    labels = {name: column for name, column in labels.items() if column is not None}
    taxa = _as_arrow(root["observation/ids"][:]).to_pylist()
    return Annotations(taxa, {"sample": _as_arrow(root["sample/ids"][:])} | labels)


def is_anndata(root: Any) -> bool:
    return (
        hasattr(root, "keys")
        and "obs" in root
        and "var" in root
        and (
            root.attrs.get("encoding-type") == "anndata"
            or "_index" in root["obs"].attrs
            or bool(getattr(getattr(root["obs"], "dtype", None), "names", None))
        )
    )


def is_biom(root: Any) -> bool:
    return hasattr(root, "keys") and "sample/ids" in root and "observation/ids" in root


def annotations_in(root: Any, key: str, node: Any) -> Annotations:
    """Of the matrix `node`, which is at `key` in an HDF5 file or a zarr store."""
    if is_anndata(root):
        return _of_anndata(root, key)
    if is_biom(root) and key == "sample/matrix":
        return _of_biom(root)
    if hasattr(node, "keys") and "barcodes" in node:
        return _of_10x(node)
    return Annotations()


def lists_of_10x(matrix: Location) -> list[Location]:
    """The files of genes and of barcodes that Cell Ranger puts beside matrix.mtx, or none."""
    if not (named := _MATRIX_OF_10X.fullmatch(matrix.name)):
        return []
    found: list[Location] = []
    for stems in (("features", "genes"), ("barcodes",)):
        names = [f"{named[1]}{stem}.tsv{end}" for stem in stems for end in ("", ".gz")]
        beside: list[Location] = [matrix.with_name(name) for name in names]
        found += [each for each in beside if each.is_file()][:1]
    return found if len(found) == 2 else []


def _listed_in(path: Location) -> list[list[str]]:
    """The first two columns, or the only one twice."""
    with unzipped(path) as file:
        columns = csv.read_csv(
            pa.py_buffer(file.read()),
            csv.ReadOptions(autogenerate_column_names=True),
            csv.ParseOptions(delimiter="\t"),
            csv.ConvertOptions(column_types={"f0": pa.string(), "f1": pa.string()}),
        ).columns[:2]
    return [columns[0].to_pylist(), columns[-1].to_pylist()]


def annotations_beside(matrix: Location) -> Annotations:
    """Of a Matrix Market file from 10x, which has a row for each gene."""
    if not (lists := lists_of_10x(matrix)):
        return Annotations()
    (ids, symbols), (barcodes, _) = map(_listed_in, lists)
    return Annotations(barcodes, {"gene": pa.array(_genes(symbols, ids))})
