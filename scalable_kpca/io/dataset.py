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
from ..parallel.runner import Runner
from .signatures import FileSignature


class Roles(NamedTuple):
    """The columns that are read beside the numeric features, as the file names them."""

    ids: Sequence[str] = ()
    kept: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: Sequence[str] = ()  # one or none
    color: Sequence[str] = ()  # the same
    target: Sequence[str] = ()  # the same

    @property
    def carried(self) -> list[str]:
        return list(dict.fromkeys([*self.ids, *self.kept]))

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(name for role in self for name in role))


@dataclass(frozen=True)
class Fragment(Source):
    """Some consecutive rows of a file, as features."""

    reader: Source
    first_row: int  # the number, in the whole input, of the reader's first row
    encoding: Encoding = field(default_factory=Encoding)
    columns: Sequence[int] | None = None  # of the reader's, if not all are features
    complete_among: slice | None = None  # if set, it has those of these rows that lack no value

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        read = self.complete_among or rows
        n_complete = 0
        start = self.first_row + read.start
        needed = {*labels, *(c.name for c in self.encoding.categories)}
        for values, columns, _ in self.reader.batches(read, step, sorted(needed)):
            values = values if self.columns is None else values[:, self.columns]
            values = self.encoding.features(values, columns)
            numbers = start + np.arange(values.shape[0])
            start = start + values.shape[0]
            if self.complete_among:
                kept = np.delete(np.arange(len(numbers)), non_finite_entries(values)[0])
                wanted = slice(max(0, rows.start - n_complete), max(0, rows.stop - n_complete))
                kept, n_complete = kept[wanted], n_complete + len(kept)
                values = values[kept]
                numbers = numbers[kept]
                columns = {name: columns[name].take(kept) for name in labels}
            if len(numbers):
                yield Batch(values, columns, numbers)

    def without_features(self) -> "Fragment":
        """Unless they decide which rows there are."""
        return (
            self
            if self.complete_among
            else Fragment(self.reader.without_features(), self.first_row)
        )


@dataclass(frozen=True)
class _Numbers(Source):
    fragment: Fragment
    name: str

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        for batch in self.fragment.without_features().batches(rows, step, [self.name]):
            try:
                numbers = batch.labels[self.name].cast(pa.float64(), safe=False)
                yield Batch(numbers.to_numpy(False)[:, None])
            except pa.ArrowException as error:
                raise InputError(
                    f"The weights in {self.name!r} must be numbers: {error}."
                ) from error


@dataclass(frozen=True)
class Dataset:
    """`rows` has a `Fragment` for each part. `on` gives rows that a runner's tasks can read."""

    rows: Rows
    names: list[str]  # of the features, even where the file names none
    locate: Callable[[int], str]  # where a row is in the file
    roles: Roles
    notes: list[str] = field(default_factory=list)
    is_in_memory: bool = False
    blanks: Sequence[str] = ()  # how its format spells a missing level
    encoding: Encoding = field(default_factory=Encoding)
    n_dropped: int | None = None
    signatures: Sequence[FileSignature] = ()
    holds_distances: bool = False

    def on(self, runner: Runner) -> Rows:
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
        """With these of its features, in this order."""
        names = [self.names[place] for place in places]
        rows = self.rows
        for part in rows.parts[:1]:
            own = part.source.columns or range(len(self.names))
            rows = self.with_fragments(columns=[own[place] for place in places]).rows
        rows = replace(rows, n_columns=len(names), row_values=len(names) or 1)
        return replace(
            self, rows=replace(rows, column_names=rows.column_names and names), names=names
        )

    def without(self, left_out: Sequence[int], why: str) -> "Dataset":
        """Without these of its features, and with a note that says so."""
        if not left_out:
            return self
        self.notes.append(f"Left out ({why}): {listed([self.names[n] for n in left_out], 30)}.")
        return self.with_columns(sorted({*range(len(self.names))} - {*left_out}))

    def weights(self, runner: Runner) -> Rows | None:
        for name in self.roles.weight:
            parts = (replace(part, source=_Numbers(part.source, name)) for part in self.rows.parts)
            return replace(self, rows=Rows(tuple(parts), 1, FLOAT64, 1)).on(runner)
        return None

    def labels_at(self, name: str, indices: Array, runner: Runner) -> Any:
        """A label of the rows with these numbers, given in ascending order."""
        rows = self.on(runner)
        found = runner.run(
            [
                rows.job_on_sources(_labels_at, block, name, wanted - block.start)
                for block in rows.blocks(runner, rows.read_ns)
                if len(wanted := among(indices, block.start, block.stop))
            ],
            f"reading {name}",
        )
        return pa.concat_arrays(found)

    def series_at(self, name: str, indices: Array, runner: Runner) -> Any:
        """The same for rows in any order, as a pandas series in which blanks are missing."""
        found = self.labels_at(name, np.sort(indices), runner).take(indices.argsort().argsort())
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
