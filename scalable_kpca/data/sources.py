"""What a task reads rows from. Arrays, files and views of either all have one method, `batches`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..parallel.spans import extent, spans
from .arrays import Array, Matrix, among, dense, stack


class Batch(NamedTuple):
    values: Matrix
    # The labels are Arrow arrays, from the same read as the values.
    labels: Mapping[str, Any] = {}
    # These are the numbers of the rows in the whole input, where the source knows them.
    numbers: Any = None


class Source:
    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        """These rows in order, with these other columns, from 1 to `step` at a time."""
        raise NotImplementedError

    def without_features(self) -> "Source":
        """The same rows, for a read of their labels alone."""
        return self

    def __getitem__(self, rows: slice) -> Matrix:
        return stack([batch.values for batch in self.batches(rows, extent(rows))])


@dataclass(frozen=True)
class _Sliceable(Source):
    array: Any

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        block = self.array[rows]
        for piece in spans(extent(rows), step):
            # A slice of all of a sparse block would copy it.
            yield Batch(block if extent(rows) <= step else block[piece])


def as_source(rows: Any) -> Source:
    """A source, or anything that gives a matrix when it is sliced."""
    return rows if isinstance(rows, Source) else _Sliceable(rows)


def _numbered(source: Any, rows: slice, step: int) -> Iterator[tuple[int, int, Matrix]]:
    """Each batch of a source as its first row, the row after its last, and its values."""
    start = rows.start
    for batch in as_source(source).batches(rows, step):
        stop = start + batch.values.shape[0]
        yield start, stop, batch.values
        start = stop


@dataclass(frozen=True)
class Without(Source):
    """A source with some rows, given in ascending order, left out."""

    source: Any
    dropped: Array

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        # In the source, a row lies further on by the number of dropped rows before it.
        ends = np.array([rows.start, rows.stop - 1])
        n_kept_before = self.dropped - np.arange(len(self.dropped))
        first, last = (ends + np.searchsorted(n_kept_before, ends, side="right")).tolist()
        for start, stop, block in _numbered(self.source, slice(first, last + 1), step):
            kept = np.delete(np.arange(stop - start), among(self.dropped, start, stop) - start)
            if len(kept):
                yield Batch(block[kept])


@dataclass(frozen=True)
class Only(Source):
    """Some rows of a source, given in ascending order."""

    source: Any
    kept: Array
    # This says whether the source can go through its rows without holding them all.
    streams: bool

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        kept = self.kept[rows]
        first = int(kept[0])
        length = int(kept[-1] - kept[0]) + 1
        for piece in spans(length, length if self.streams else step):
            piece = slice(first + piece.start, first + piece.stop)
            for start, stop, block in _numbered(self.source, piece, step):
                wanted = among(kept, start, stop)
                if len(wanted):
                    yield Batch(block[wanted - start])


@dataclass(frozen=True)
class Numbered(Source):
    """A source with each row's number as a last column."""

    source: Any
    first: int

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        for start, stop, block in _numbered(self.source, rows, step):
            dtype = np.result_type(block.dtype, np.float32)
            numbers = self.first + np.arange(start, stop, dtype=dtype)
            yield Batch(np.column_stack([dense(block), numbers]))


@dataclass(frozen=True)
class Converted(Source):
    """A source whose blocks are all made sparse, or all dense."""

    source: Any
    is_sparse: bool

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        for _, _, block in _numbered(self.source, rows, step):
            yield Batch(sparse.csr_matrix(block) if self.is_sparse else dense(block))
