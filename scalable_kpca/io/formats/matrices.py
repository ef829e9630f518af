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

# Each label is a whole Arrow column, or the place of a column in the matrix.
Labels = Mapping[str, Any]
_NO_LABELS: Labels = {}


def _column(values: Matrix, place: int) -> Any:
    column = dense(values[:, [place]])[:, 0]
    # Arrow lacks some of numpy's floats, and takes only the machine's byte order.
    kind = float if column.dtype.kind == "f" else column.dtype.name
    return pa.array(column.astype(kind), from_pandas=True)


@dataclass(frozen=True)
class _Sliced(Source):
    """A matrix that is read by slicing, with its labels.

    No more than `most_rows` are read at once, since a task that wants only a few of the columns
    still reads all of them.
    """

    source: Any
    labels: Labels
    most_rows: int
    signature: FileSignature | None = None

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        for start in range(rows.start, rows.stop, self.most_rows):
            run = slice(start, min(start + self.most_rows, rows.stop))
            guard = self.signature.reading() if self.signature else nullcontext()
            with guard:
                values = self.source[run]
            columns = {
                name: _column(values, label) if isinstance(label, int) else label[run]
                for name, label in self.labels.items()
                if name in labels
            }
            for piece in spans(extent(run), step):
                in_piece = {name: column[piece] for name, column in columns.items()}
                # Slicing would copy a sparse matrix, even to take all of it.
                yield Batch(values if step >= extent(run) else values[piece], in_piece)


def check_matrix(path: Location, shape: tuple[int, ...], dtype: Any) -> None:
    if len(shape) != 2:
        raise InputError(f"{path} holds an array of shape {shape}. Reshape it to rows by columns.")
    check_numeric(dtype)


def choose_key(path: Location, shapes: dict[str, tuple[int, ...]], key: str | None) -> str:
    """The array that `key` names or, without a key, the only matrix among these arrays."""
    if key is not None and key.strip("/") in shapes:
        return key.strip("/")

    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    # MATLAB keeps numbers and vectors as matrices of one row or column.
    matrices = [name for name in matrices if min(shapes[name]) > 1] or matrices
    if key is None and len(matrices) == 1:
        return matrices[0]

    if not shapes:
        raise InputError(f"{path} holds no matrix of numbers. Save the data as one, or as CSV.")
    matrices_first = sorted(shapes, key=lambda name: len(shapes[name]) != 2)
    described = [f"{name} {shapes[name]}" for name in matrices_first]
    raise InputError(f"{path} holds {listed(described)}. Name a matrix among them with --key.")


def _table(
    width: int, read: Callable[..., Dataset], names: Sequence[str] | None, labels: Labels
) -> Table:
    """A table whose columns are those of a matrix, followed by the `labels`."""
    matrix_names = names or [str(number) for number in range(width)]

    def read_with_labels(selection: Selection, runner: Runner) -> Dataset:
        if any(place >= width for place in selection.features):
            raise InputError(
                f"{listed(list(labels))} cannot be a feature. Take it out of --columns."
            )
        wanted = {
            name: labels[name] if name in labels else matrix_names.index(name)
            for name in selection.roles.labels
        }
        return read(selection, wanted, runner)

    unfit = dict.fromkeys(range(width, width + len(labels)), LABEL)
    return Table(
        [*matrix_names, *labels], read_with_labels, is_named=names is not None, unfit=unfit
    )


def on_disk(
    rows: Rows, path: Location, names: Sequence[str] | None = None, labels: Labels = _NO_LABELS
) -> Table:
    def read(selection: Selection, labels: Labels, runner: Runner) -> Dataset:
        (part,) = rows.parts
        group_bytes = part.row_group * rows.row_bytes
        n_groups = runner.budget.per_task // (group_bytes or 1) + 1
        most_rows = int(n_groups * part.row_group)
        source = _Sliced(part.source, labels, most_rows, FileSignature.of(path))

        readers = [Reader(source, part.n_rows, by_number(path))]
        dataset = selection.dataset(readers, rows.dtype, part.row_group)
        if selection.features == list(range(rows.n_columns)):
            return dataset
        return dataset.with_fragments(columns=selection.features)

    return _table(rows.n_columns, read, names, labels)


def in_memory(
    X: Matrix, path: Any, names: Sequence[str] | None = None, labels: Labels = _NO_LABELS
) -> Table:
    check_matrix(path, X.shape, X.dtype)
    X = as_matrix(X)

    def read(selection: Selection, labels: Labels, runner: Runner) -> Dataset:
        uses_all_columns = selection.features == list(range(X.shape[1]))
        features = X if uses_all_columns else X[:, selection.features]
        whole_labels = {
            name: _column(X, label) if isinstance(label, int) else label
            for name, label in labels.items()
        }

        # A cluster gets the matrix in parts that are small enough to send.
        pieces = messages(features) if runner.client else [slice(0, X.shape[0])]
        readers = []
        for piece in pieces:
            values = features[piece] if runner.client else features
            columns = {name: column[piece] for name, column in whole_labels.items()}
            source = _Sliced(values, columns, extent(piece))
            readers.append(Reader(source, extent(piece), by_number(path, piece.start)))

        dataset = selection.dataset(readers, X.dtype)
        rows = replace(
            dataset.rows,
            whole=features,
            row_values=stored_values(features) or 1,
            is_sparse=sparse.issparse(X),
        )
        return replace(dataset, rows=rows, is_in_memory=True)

    return _table(X.shape[1], read, names, labels)


def annotated(X: Matrix | Rows, path: Any, annotations: Annotations) -> Table:
    """A matrix, in memory or on disk, with the names of its rows and columns."""
    if isinstance(X, Rows):
        columns, labels, _ = annotations.checked((X.n_rows, X.n_columns), path)
        table = on_disk(X, path, columns, labels)
    else:
        columns, labels, _ = annotations.checked(X.shape, path)
        table = in_memory(X, path, columns, labels)

    notes = []
    repeated = [name for name, count in Counter(annotations.columns or ()).items() if count > 1]
    if repeated:
        notes.append(
            f"warning: Columns that share a name are told apart by their order: {listed(repeated)}."
        )
    ids = list(labels)[:1]
    return table._replace(ids=ids, anndata_key=annotations.anndata_key, notes=notes)
