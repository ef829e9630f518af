"""Files that hold one numeric matrix: .npy, .npz, safetensors, Matrix Market and svmlight."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from scipy import sparse

from ...data.arrays import FLOAT32, Array, DType
from ...data.inputs import RawFile, stored_rows
from ...data.names import counted
from ...errors import InputError
from ...model.archive import npy_header
from ...storage.locations import Location
from ..options import ReadOptions
from ..plain_text import unzipped
from ..table import Table
from .annotations import annotations_beside
from .matrices import annotated, check_matrix, choose_key, in_memory, on_disk

_TENSOR_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "BF16": "<u2", "BOOL": "?"}
_TENSOR_TYPES |= {f"{kind}{8 * n}": f"<{kind.lower()}{n}" for kind in "IU" for n in (1, 2, 4, 8)}


def _raw_file(
    path: Location, offset: int, shape: tuple[int, ...], dtype: DType, is_fortran: bool = False
) -> RawFile:
    check_matrix(path, shape, dtype)
    if path.size() < offset + shape[0] * shape[1] * dtype.itemsize:
        raise InputError(f"{path} is cut short: it cannot hold its {shape} values. Copy it again.")
    return RawFile(path.resolve(), offset, (shape[0], shape[1]), dtype, "F" if is_fortran else "C")


@dataclass(frozen=True)
class _Bfloat16:
    """numpy lacks this type, which is the upper half of a float32."""

    halves: RawFile

    def __getitem__(self, rows: slice) -> Array:
        return (self.halves[rows].astype(np.uint32) << 16).view(np.float32)


def read_safetensors(path: Location, options: ReadOptions) -> Table:
    with path.open("rb") as file:
        tensors = json.loads(file.read(min(path.size(), int.from_bytes(file.read(8), "little"))))
        offset = file.tell()
    shapes = {
        name: tuple(each["shape"]) for name, each in tensors.items() if name != "__metadata__"
    }
    key = choose_key(path, shapes, options.key)
    kind = tensors[key]["dtype"]
    start, _ = tensors[key]["data_offsets"]
    if kind not in _TENSOR_TYPES:
        raise InputError(f"{key} in {path} has the type {kind}. Save it as float32 or float16.")
    raw = _raw_file(path, offset + start, shapes[key], np.dtype(_TENSOR_TYPES[kind]))
    if kind == "BF16":
        widened = SimpleNamespace(shape=raw.shape, dtype=FLOAT32)
        return on_disk(stored_rows(_Bfloat16(raw), widened), path)
    return on_disk(stored_rows(raw, raw), path)


def read_npy(path: Location, options: ReadOptions) -> Table:
    with path.open("rb") as file:
        shape, fortran, dtype = npy_header(file)
        raw = _raw_file(path, file.tell(), shape, dtype, fortran)
    return on_disk(stored_rows(raw, raw), path)


def read_npz(path: Location, options: ReadOptions) -> Table:
    with np.load(path.readable()) as arrays:
        if {"format", "data", "shape"} <= set(arrays.files):
            return in_memory(sparse.load_npz(path.readable()), path)
        shapes = {name: npy_header(arrays.zip.open(f"{name}.npy"))[0] for name in arrays.files}
        return in_memory(arrays[choose_key(path, shapes, options.key)], path)


def read_matrix_market(path: Location, options: ReadOptions) -> Table:
    from scipy.io import mmread

    with unzipped(path) as file:
        X = mmread(file, spmatrix=True)
    table = annotated(X, path, annotations_beside(path))
    is_settled = options.transpose or table.ids
    advice = "" if is_settled else " If its samples are the columns, pass --transpose."
    note = f"Read as Matrix Market, {X.shape[0]:,} x {X.shape[1]:,}.{advice}"
    return table._replace(notes=[note], has_samples_as_columns=bool(table.ids))


def read_svmlight(path: Location, options: ReadOptions) -> Table:
    from sklearn.datasets import load_svmlight_file

    with unzipped(path) as file:
        X, targets = load_svmlight_file(file, zero_based=True, multilabel=True)
    # Columns are named by their index in the file, so that a later file which happens not to
    # use index 0, or the last index, still lines up with the model.
    first = 0 if (X.indices == 0).any() or options.first_index == 0 else 1
    last = X.shape[1]
    model = options.model
    if options.first_index not in (None, first):
        raise InputError(f"{path} uses the index 0. Leave out --first-index.")
    by_index = not model or bool(model.names and all(name.isdecimal() for name in model.names))
    notes = ["Read as svmlight."]
    if model and model.names and by_index:
        if first == 0 and model.names[0] == "1" and last <= int(model.names[-1]):
            raise InputError(
                f"{path} counts its columns from 0, but the model's file counted from 1. Write it "
                "with the same base."
            )
        first = min(first, int(model.names[0]))
        last = max(last, int(model.names[-1]) + 1)
        if unknown := np.isin(X.indices, [*map(int, model.names)], invert=True).sum():
            notes.append(
                f"warning: Left out {counted(unknown, 'value')} in columns that the model lacks."
            )
    elif model:
        if first and last <= len(model.means) and options.first_index is None:
            raise InputError(
                f"{path} uses neither index 0 nor {len(model.means)}, so its columns could be "
                "counted from 0 or from 1. Pass --first-index 0 or --first-index 1."
            )
        last = max(last, first + len(model.means))
    X.resize(X.shape[0], last)
    is_single = all(len(each) == 1 for each in targets)
    label = pa.array([t[0] if is_single else ",".join(f"{x:g}" for x in t) for t in targets])
    names = [str(index) for index in range(first, last)]
    table = in_memory(X[:, first:], path, names, {"label": label})
    return table._replace(is_named=by_index, notes=notes)
