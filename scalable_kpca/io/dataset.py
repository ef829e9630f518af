"""A data file, opened: its rows, their labels, and how to speak of them as the user knows them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..data.arrays import FLOAT64, Array, among
from ..data.inputs import non_finite_entries
from ..data.names import listed
from ..data.rows import Rows
from ..data.sources import Batch, Source
from ..errors import InputError
from ..model.encoding import Encoding
from ..parallel import costs
from ..parallel.runner import Runner
from .signatures import FileSignature

# A note lists no more than this many names of columns.
MOST_NAMES_IN_NOTE = 30


class Roles(NamedTuple):
    """The columns that are read beside the numeric features, as the file names them.

    Each of `weight`, `color` and `target` holds one name or none.
    """

    ids: Sequence[str] = ()
    kept: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: Sequence[str] = ()
    color: Sequence[str] = ()
    target: Sequence[str] = ()

    @property
    def carried(self) -> list[str]:
        """The columns that are copied to the output."""
        return list(dict.fromkeys([*self.ids, *self.kept]))

    @property
    def labels(self) -> list[str]:
        """The columns that have any role."""
        return list(dict.fromkeys(name for role in self for name in role))


@dataclass(frozen=True)
class Fragment(Source):
    """Some consecutive rows of a file, as features.

    Attributes
    ----------
    first_row
        The number, in the whole input, of the reader's first row.
    columns
        The reader's columns that are features, or None if all of them are.
    complete_among
        If set, the fragment holds only those of these rows of the reader that lack no value.
    """

    reader: Source
    first_row: int
    encoding: Encoding = field(default_factory=Encoding)
    columns: Sequence[int] | None = None
    complete_among: slice | None = None

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        read = self.complete_among or rows
        n_complete = 0
        start = self.first_row + read.start
        needed = {*labels, *(category.name for category in self.encoding.categories)}
        for values, columns, _ in self.reader.batches(read, step, sorted(needed)):
            if self.columns is not None:
                values = values[:, self.columns]
            values = self.encoding.features(values, columns)
            numbers = start + np.arange(values.shape[0])
            start = start + values.shape[0]

            if self.complete_among:
                incomplete, _, _ = non_finite_entries(values)
                complete = np.delete(np.arange(len(numbers)), incomplete)
                # Here `rows` counts the complete rows only.
                kept = complete[max(0, rows.start - n_complete) : max(0, rows.stop - n_complete)]
                n_complete += len(complete)
                values = values[kept]
                numbers = numbers[kept]
                columns = {name: columns[name].take(kept) for name in labels}
            if len(numbers):
                yield Batch(values, columns, numbers)

    def without_features(self) -> "Fragment":
        """A fragment that reads only labels, unless the features decide which rows there are."""
        if self.complete_among:
            return self
        return Fragment(self.reader.without_features(), self.first_row)


@dataclass(frozen=True)
class _Weights(Source):
    """The label `name` of a fragment, as one column of numbers."""

    fragment: Fragment
    name: str

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        for batch in self.fragment.without_features().batches(rows, step, [self.name]):
            try:
                numbers = batch.labels[self.name].cast(pa.float64(), safe=False)
                yield Batch(numbers.to_numpy(zero_copy_only=False)[:, None])
            except pa.ArrowException as error:
                raise InputError(
                    f"The weights in {self.name!r} must be numbers: {error}."
                ) from error


@dataclass(frozen=True)
class Dataset:
    """The rows of an opened file, and what is known about them.

    Attributes
    ----------
    rows
        The source of each of its parts is a `Fragment`.
    names
        The names of the features. They are made up where the file has none.
    locate
        Says where the row with a given number is in the file.
    blanks
        How the file's format spells a missing level of a category.
    """

    rows: Rows
    names: list[str]
    locate: Callable[[int], str]
    roles: Roles
    notes: list[str] = field(default_factory=list)
    is_in_memory: bool = False
    blanks: Sequence[str] = ()
    encoding: Encoding = field(default_factory=Encoding)
    n_dropped: int | None = None
    signatures: Sequence[FileSignature] = ()
    holds_distances: bool = False

    def on(self, runner: Runner) -> Rows:
        """The rows, in a form that the runner's tasks can read."""
        if not (self.is_in_memory and runner.client):
            return self.rows
        parts = (replace(part, source=runner.broadcast(part.source)) for part in self.rows.parts)
        return replace(self.rows, parts=tuple(parts))

    def with_fragments(self, **changes: Any) -> "Dataset":
        parts = (replace(part, source=replace(part.source, **changes)) for part in self.rows.parts)
        return replace(self, rows=replace(self.rows, parts=tuple(parts), whole=None))

    @property
    def missing_levels(self) -> list[str]:
        return [*self.blanks, *self.encoding.na_values]

    def encoded_by(self, encoding: Encoding) -> "Dataset":
        encoded = replace(self, encoding=encoding)
        return encoded.with_fragments(encoding=encoding._replace(na_values=encoded.missing_levels))

    def with_columns(self, places: Sequence[int]) -> "Dataset":
        """The dataset with only the features at these places, in this order."""
        names = [self.names[place] for place in places]
        rows = self.rows
        if rows.parts:
            in_reader = rows.parts[0].source.columns or range(len(self.names))
            rows = self.with_fragments(columns=[in_reader[place] for place in places]).rows
        rows = replace(rows, n_columns=len(names), row_values=len(names) or 1)
        if rows.column_names:
            rows = replace(rows, column_names=names)
        return replace(self, rows=rows, names=names)

    def without(self, left_out: Sequence[int], why: str) -> "Dataset":
        """The dataset without the features at these places, and with a note that says so."""
        if not left_out:
            return self
        names = [self.names[place] for place in left_out]
        self.notes.append(f"Left out ({why}): {listed(names, MOST_NAMES_IN_NOTE)}.")
        return self.with_columns(sorted(set(range(len(self.names))) - set(left_out)))

    def values_in_batches(self) -> Iterator[Array]:
        """The features of all rows, read in this process, a few rows at a time."""
        for part in self.rows.parts:
            step = costs.BATCH_VALUES // self.rows.n_columns + 1
            for batch in part.source.batches(slice(0, part.n_rows), step):
                yield batch.values

    def weights(self, runner: Runner) -> Rows | None:
        if not self.roles.weight:
            return None
        name = self.roles.weight[0]
        parts = (replace(part, source=_Weights(part.source, name)) for part in self.rows.parts)
        return replace(self, rows=Rows(tuple(parts), 1, FLOAT64, 1)).on(runner)

    def labels_at(self, name: str, indices: Array, runner: Runner) -> Any:
        """The label `name` of the rows with these numbers, which must be in ascending order."""
        rows = self.on(runner)
        jobs = []
        for block in rows.blocks(runner, rows.read_ns):
            wanted = among(indices, block.start, block.stop)
            if len(wanted):
                jobs.append(rows.job_on_sources(_labels_at, block, name, wanted - block.start))
        return pa.concat_arrays(runner.run(jobs, f"reading {name}"))

    def all_labels(self, name: str, runner: Runner) -> Any:
        """The label `name` of every row."""
        return self.labels_at(name, np.arange(self.rows.n_rows), runner)

    def series_at(self, name: str, indices: Array, runner: Runner) -> Any:
        """The label `name` of rows in any order, as a pandas series in which blanks are missing."""
        ranks = indices.argsort().argsort()
        found = self.labels_at(name, np.sort(indices), runner).take(ranks)
        labels = found.to_pandas().rename(name)
        return labels.mask(labels.isin(self.blanks or ["", "NA"]))


def batches_of(
    step: int, labels: Sequence[str], pieces: Sequence[slice], *fragments: Fragment
) -> Iterator[Batch]:
    for fragment, piece in zip(fragments, pieces, strict=True):
        yield from fragment.batches(piece, step, labels)


def _labels_at(name: str, indices: Array, step: int, pieces: Any, *fragments: Fragment) -> Any:
    batches = batches_of(step, [name], pieces, *(each.without_features() for each in fragments))
    columns = [labels[name] for _, labels, _ in batches]
    return pa.concat_arrays(columns).take(indices)
