"""A numeric matrix, on disk or in memory, as a table, whatever its format."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from scipy import sparse

from ...data.arrays import Matrix, dense
from ...data.inputs import as_matrix, check_numeric
from ...data.names import listed
from ...data.rows import Rows, messages, stored_values
from ...data.sources import Batch, Source
from ...errors import InputError
from ...parallel.runner import Runner
from ...parallel.spans import extent, spans
from ...storage.locations import Location
from ..dataset import Dataset
from ..signatures import FileSignature
from ..table import LABEL, Reader, Selection, Table, by_number
from .annotations import Annotations

Labels = Mapping[str, Any]  # each a whole Arrow column, or the number of one of the matrix's own
_NO_LABELS: Labels = {}


def _column(values: Matrix, place: int) -> Any:
    column = dense(values[:, [place]])[:, 0]
    kind = float if column.dtype.kind == "f" else column.dtype.name  # Arrow lacks some of numpy's
    return pa.array(column.astype(kind), from_pandas=True)


@dataclass(frozen=True)
class _Sliced(Source):
    source: Any
    labels: Labels
    most_rows: int  # at once, since a task that wants few of the columns still reads them all
    signature: FileSignature | None = None

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        for start in range(rows.start, rows.stop, self.most_rows):
            run = slice(start, min(start + self.most_rows, rows.stop))
            with self.signature.reading() if self.signature else nullcontext():
                values = self.source[run]
            columns = {
                name: _column(values, label) if isinstance(label, int) else label[run]
                for name, label in self.labels.items()
                if name in labels
            }
            for piece in spans(extent(run), step):
                own = {name: column[piece] for name, column in columns.items()}
                yield Batch(values if step >= extent(run) else values[piece], own)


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


def _table(
    width: int, read: Callable[..., Dataset], names: Sequence[str] | None, labels: Labels
) -> Table:
    """The `labels` are more columns, after the matrix's own."""
    own = names or [str(number) for number in range(width)]

    def read_with_labels(selection: Selection, runner: Runner) -> Dataset:
        if any(place >= width for place in selection.features):
            raise InputError(f"{listed([*labels])} cannot be a feature. Take it out of --columns.")
        wanted = {n: labels[n] if n in labels else own.index(n) for n in selection.roles.labels}
        return read(selection, wanted, runner)

    unfit = dict.fromkeys(range(width, width + len(labels)), LABEL)
    return Table([*own, *labels], read_with_labels, names is not None, unfit)


def on_disk(
    rows: Rows, path: Location, names: Sequence[str] | None = None, labels: Labels = _NO_LABELS
) -> Table:
    def read(selection: Selection, labels: Labels, runner: Runner) -> Dataset:
        (part,) = rows.parts
        is_whole = selection.features == [*range(rows.n_columns)]
        n_groups = runner.budget.per_task // (part.row_group * rows.row_bytes or 1) + 1
        source = _Sliced(
            part.source, labels, int(n_groups * part.row_group), FileSignature.of(path)
        )
        readers = [Reader(source, part.n_rows, by_number(path))]
        dataset = selection.dataset(readers, rows.dtype, part.row_group)
        return dataset if is_whole else dataset.with_fragments(columns=selection.features)

    return _table(rows.n_columns, read, names, labels)


def in_memory(
    X: Matrix, path: Any, names: Sequence[str] | None = None, labels: Labels = _NO_LABELS
) -> Table:
    check_matrix(path, X.shape, X.dtype)
    X = as_matrix(X)

    def read(selection: Selection, labels: Labels, runner: Runner) -> Dataset:
        own = X if selection.features == [*range(X.shape[1])] else X[:, selection.features]
        whole = {
            n: _column(X, each) if isinstance(each, int) else each for n, each in labels.items()
        }
        readers = []
        for rows in messages(own) if runner.client else [slice(0, X.shape[0])]:
            columns = {name: column[rows] for name, column in whole.items()}
            source = _Sliced(own[rows] if runner.client else own, columns, extent(rows))
            readers.append(Reader(source, extent(rows), by_number(path, rows.start)))
        dataset = selection.dataset(readers, X.dtype)
        held = {"row_values": stored_values(own) or 1, "is_sparse": sparse.issparse(X)}
        return replace(dataset, rows=replace(dataset.rows, whole=own, **held), is_in_memory=True)

    return _table(X.shape[1], read, names, labels)


def annotated(X: Matrix | Rows, path: Any, annotations: Annotations) -> Table:
    """A matrix, in memory or on disk, with the names of its rows and columns."""
    if isinstance(X, Rows):
        columns, labels, _ = annotations.checked((X.n_rows, X.n_columns), path)
        table = on_disk(X, path, columns, labels)
    else:
        columns, labels, _ = annotations.checked(X.shape, path)
        table = in_memory(X, path, columns, labels)
    repeated = [name for name, count in Counter(annotations.columns or ()).items() if count > 1]
    warning = (
        f"warning: Columns that share a name are told apart by their order: {listed(repeated)}."
    )
    notes = [warning] if repeated else []
    return table._replace(ids=[*labels][:1], anndata_key=annotations.anndata_key, notes=notes)
