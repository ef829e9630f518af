"""Files that hold one numeric matrix: .npy, .npz, Matrix Market and svmlight."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..data.arrays import Matrix
from ..data.inputs import RawFile, as_matrix, check_numeric, stored_rows
from ..data.rows import Rows, messages, stored_values
from ..data.sources import Source
from ..errors import InputError
from ..parallel.runner import Runner
from ..parallel.spans import extent, spans
from .archive import npy_header
from .columns import Selection, listed, select
from .dataset import Batch, Dataset, parts_of
from .options import ReadOptions
from .stamps import Stamp
from .tables.text import unzipped

Labels = Mapping[str, Any]  # whole Arrow columns that go with a matrix
_NO_LABELS: Labels = {}


@dataclass(frozen=True)
class _Sliced:
    source: Source
    labels: Labels
    columns: Sequence[int] | None = None
    stamp: Stamp | None = None

    def batches(self, rows: slice, step: int, labels: Sequence[str]) -> Iterator[Batch]:
        with self.stamp.reading() if self.stamp else nullcontext():
            values = self.source[rows]
        values = values if self.columns is None else values[:, self.columns]
        for piece in spans(extent(rows), step):
            columns = {name: self.labels[name][rows][piece] for name in labels}
            yield Batch(values if step >= extent(rows) else values[piece], columns)

    def without_features(self) -> "_Sliced":
        return _Sliced(np.empty((len(next(iter(self.labels.values()))), 0)), self.labels)


def check_matrix(path: Path, shape: tuple[int, ...], dtype: Any) -> None:
    if len(shape) != 2:
        raise InputError(f"{path} holds an array of shape {shape}. Reshape it to rows by columns.")
    check_numeric(dtype)


def choose_key(path: Path, shapes: dict[str, tuple[int, ...]], key: str | None) -> str:
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    if key is not None and key.strip("/") in shapes:
        return key.strip("/")
    if key is None and len(matrices) == 1:
        return matrices[0]
    ordered = sorted(shapes.items(), key=lambda item: len(item[1]) != 2)
    described = [f"{name} {shape}" for name, shape in ordered] or ["nothing"]
    raise InputError(f"{path} holds {listed(described)}. Name a matrix among them with --key.")


def _select(width: int, names: list[str] | None, labels: Labels, options: ReadOptions) -> Selection:
    unfit = dict.fromkeys(range(width, width + len(labels)), "a label")
    own = names or [str(number) for number in range(width)]
    selection = select([*own, *labels], unfit, names is not None, options)
    if inside := [name for name in selection.roles.labels if name not in labels]:
        raise InputError(
            f"An array's columns are all features, so {listed(inside)} cannot be an id, a label or "
            "a weight. Leave it out with --exclude, or use Parquet or CSV."
        )
    if max(selection.features) >= width:
        raise InputError(f"{listed([*labels])} is no feature. Take it out of --columns.")
    return selection


def _dataset(rows: Rows, selection: Selection, named: bool, where: str) -> Dataset:
    names = selection.feature_names
    rows = replace(rows, n_columns=len(names), column_names=names if named else None)
    return Dataset(
        rows,
        names,
        lambda row: f"row {row} (counting from 0) of {where}",
        selection.roles,
        encoding=selection.encoding,
    )


def on_disk(
    rows: Rows,
    path: Path,
    options: ReadOptions,
    names: list[str] | None = None,
    labels: Labels = _NO_LABELS,
) -> Dataset:
    selection, (part,) = _select(rows.n_columns, names, labels, options), rows.parts
    columns = None if selection.features == [*range(rows.n_columns)] else selection.features
    reader = _Sliced(part.source, labels, columns, Stamp.of(path))
    rows = replace(rows, parts=parts_of([(reader, part.n_rows)], part.granule))
    return _dataset(rows, selection, names is not None, str(path))


def in_memory(
    X: Matrix,
    options: ReadOptions,
    runner: Runner,
    path: Any,
    names: list[str] | None = None,
    labels: Labels = _NO_LABELS,
) -> Dataset:
    check_matrix(path, X.shape, X.dtype)
    X, selection = as_matrix(X), _select(X.shape[1], names, labels, options)
    X = X if selection.features == [*range(X.shape[1])] else X[:, selection.features]
    readers = [(_Sliced(X, labels), X.shape[0])]
    if runner.client:
        readers = [
            (_Sliced(X[s], {name: each[s] for name, each in labels.items()}), extent(s))
            for s in messages(X)
        ]
    rows = Rows(parts_of(readers), X.shape[1], X.dtype, stored_values(X), sparse.issparse(X), X)
    return replace(_dataset(rows, selection, names is not None, str(path)), is_in_memory=True)


def read_npy(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    with path.open("rb") as file:
        shape, fortran, dtype = npy_header(file)
        offset = file.tell()
    check_matrix(path, shape, dtype)
    if path.stat().st_size < offset + shape[0] * shape[1] * dtype.itemsize:
        raise InputError(f"{path} is cut short: it cannot hold its {shape} values. Copy it again.")
    raw = RawFile(str(path.resolve()), offset, (shape[0], shape[1]), dtype, "F" if fortran else "C")
    return on_disk(stored_rows(raw, raw), path, options)


def read_npz(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    with np.load(path) as arrays:
        if {"format", "data", "shape"} <= set(arrays.files):
            return in_memory(sparse.csr_matrix(sparse.load_npz(path)), options, runner, path)
        shapes = {name: npy_header(arrays.zip.open(f"{name}.npy"))[0] for name in arrays.files}
        return in_memory(arrays[choose_key(path, shapes, options.key)], options, runner, path)


def read_matrix_market(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    from scipy.io import mmread

    with unzipped(path) as file:
        dataset = in_memory(X := mmread(file, spmatrix=True), options, runner, path)
    advice = "" if options.transpose else " If its samples are the columns, pass --transpose."
    dataset.notes.append(f"Read as Matrix Market, {X.shape[0]:,} x {X.shape[1]:,}.{advice}")
    return dataset


def read_svmlight(path: Path, options: ReadOptions, runner: Runner) -> Dataset:
    from sklearn.datasets import load_svmlight_file

    with unzipped(path) as file:
        X, targets = load_svmlight_file(file, zero_based=True, multilabel=True)
    # Columns are named by their index in the file, so that a later file which happens not to
    # use index 0, or the last index, still lines up with the model.
    first, last, model = 0 if (X.indices == 0).any() else 1, X.shape[1], options.model
    by_index = model and model.names and all(name.isdecimal() for name in model.names)
    notes = ["Read as svmlight. Its label is no feature; --keep label carries it along."]
    if model and model.names and by_index:
        if first == 0 and model.names[0] == "1" and last <= int(model.names[-1]):
            raise InputError(
                f"{path} counts its columns from 0, but the model's file counted from 1. Write it "
                "with the same base."
            )
        first, last = min(first, int(model.names[0])), max(last, int(model.names[-1]) + 1)
    elif model:
        if first and last <= len(model.means):
            notes.append(
                f"warning: {path} uses neither index 0 nor {len(model.means)}, so it could count "
                "its columns from either 0 or 1. It is read as counting from 1."
            )
        last, options = max(last, first + len(model.means)), replace(options, model=None)
    X.resize(X.shape[0], last)
    is_single = all(len(each) == 1 for each in targets)
    label = pa.array([t[0] if is_single else ",".join(f"{x:g}" for x in t) for t in targets])
    names = [str(index) for index in range(first, last)]
    dataset = in_memory(X[:, first:], options, runner, path, names, {"label": label})
    dataset.notes.extend(notes)
    if unknown := X.nnz - dataset.rows.whole.nnz if by_index else 0:  # type: ignore[union-attr]
        dataset.notes.append(
            f"warning: {unknown:,} value(s) are in columns that the model lacks, and are left out."
        )
    return dataset
