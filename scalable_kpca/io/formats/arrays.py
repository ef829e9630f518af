"""Files that hold one numeric matrix: .npy, .npz, safetensors and Matrix Market."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from ...data.arrays import FLOAT32, Array, DType
from ...data.inputs import RawFile, stored_rows
from ...errors import InputError
from ...model.archive import npy_header
from ...storage.locations import Location
from ..options import ReadOptions
from ..plain_text import unzipped
from ..table import Table
from .annotations import annotations_beside
from .matrices import annotated, check_matrix, choose_key, in_memory, on_disk

_TENSOR_TYPES = {
    "BOOL": "?",
    "BF16": "<u2",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "I8": "<i1",
    "I16": "<i2",
    "I32": "<i4",
    "I64": "<i8",
    "U8": "<u1",
    "U16": "<u2",
    "U32": "<u4",
    "U64": "<u8",
}
# A safetensors file starts with the length of its header, in this many bytes.
_LENGTH_BYTES = 8


def _raw_file(
    path: Location, offset: int, shape: tuple[int, ...], dtype: DType, is_fortran: bool = False
) -> RawFile:
    check_matrix(path, shape, dtype)
    if path.size() < offset + shape[0] * shape[1] * dtype.itemsize:
        raise InputError(f"{path} is cut short: it cannot hold its {shape} values. Copy it again.")
    return RawFile(path.resolve(), offset, (shape[0], shape[1]), dtype, "F" if is_fortran else "C")


@dataclass(frozen=True)
class _Bfloat16:
    """Reads bfloat16, which numpy lacks. Each value is the upper half of a float32."""

    halves: RawFile

    def __getitem__(self, rows: slice) -> Array:
        return (self.halves[rows].astype(np.uint32) << 16).view(np.float32)


def read_safetensors(path: Location, options: ReadOptions) -> Table:
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        tensors = json.loads(file.read(min(path.size(), header_bytes)))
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
        shapes = {}
        for name in arrays.files:
            shape, _, _ = npy_header(arrays.zip.open(f"{name}.npy"))
            shapes[name] = shape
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
