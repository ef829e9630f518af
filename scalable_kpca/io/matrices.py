"""A numeric matrix, on disk or in memory, as a data set, whatever its format."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Matrix
from ..data.inputs import as_matrix, check_numeric
from ..data.names import listed
from ..data.rows import Rows, messages, stored_values
from ..data.sources import Batch, Source
from ..errors import InputError
from ..parallel.runner import Runner
from ..parallel.spans import extent, spans
from ..storage.locations import Location
from .columns import Selection, select
from .dataset import Dataset, Reader, by_number, dataset_of
from .options import ReadOptions
from .signatures import FileSignature

Labels = Mapping[str, Any]  # whole Arrow columns that go with a matrix
_NO_LABELS: Labels = {}


@dataclass(frozen=True)
class _Sliced(Source):
    source: Any
    labels: Labels
    columns: Sequence[int] | None = None
    signature: FileSignature | None = None

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        with self.signature.reading() if self.signature else nullcontext():
            values = self.source[rows]
        values = values if self.columns is None else values[:, self.columns]
        for piece in spans(extent(rows), step):
            columns = {name: self.labels[name][rows][piece] for name in labels}
            yield Batch(values if step >= extent(rows) else values[piece], columns)

    def without_features(self) -> "_Sliced":
        return _Sliced(np.empty((len(next(iter(self.labels.values()))), 0)), self.labels)


def check_matrix(path: Location, shape: tuple[int, ...], dtype: Any) -> None:
    if len(shape) != 2:
        raise InputError(f"{path} holds an array of shape {shape}. Reshape it to rows by columns.")
    check_numeric(dtype)


def choose_key(path: Location, shapes: dict[str, tuple[int, ...]], key: str | None) -> str:
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    # MATLAB has no numbers or vectors but matrices of one row or column.
    matrices = [name for name in matrices if min(shapes[name]) > 1] or matrices
    if key is not None and key.strip("/") in shapes:
        return key.strip("/")
    if key is None and len(matrices) == 1:
        return matrices[0]
    ordered = sorted(shapes.items(), key=lambda item: len(item[1]) != 2)
    if not (described := [f"{name} {shape}" for name, shape in ordered]):
        raise InputError(f"{path} holds no matrix of numbers. Save the data as one, or as CSV.")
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


def on_disk(
    rows: Rows,
    path: Location,
    options: ReadOptions,
    names: list[str] | None = None,
    labels: Labels = _NO_LABELS,
) -> Dataset:
    selection, (part,) = _select(rows.n_columns, names, labels, options), rows.parts
    columns = None if selection.features == [*range(rows.n_columns)] else selection.features
    reader = _Sliced(part.source, labels, columns, FileSignature.of(path))
    readers = [Reader(reader, part.n_rows, by_number(path))]
    return replace(
        dataset_of(selection, readers, rows.dtype, part.row_group), has_label_columns=False
    )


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
    readers = [Reader(_Sliced(X, labels), X.shape[0], by_number(path))]
    if runner.client:
        own = [(s, {name: each[s] for name, each in labels.items()}) for s in messages(X)]
        readers = [
            Reader(_Sliced(X[s], its), extent(s), by_number(path, s.start)) for s, its in own
        ]
    dataset = dataset_of(selection, readers, X.dtype)
    rows = replace(dataset.rows, row_values=stored_values(X), is_sparse=sparse.issparse(X), whole=X)
    return replace(dataset, rows=rows, is_in_memory=True, has_label_columns=False)
