"""What a task reads rows from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..parallel.spans import extent, spans
from .arrays import Array, Matrix, among, dense, stack


class Source(Protocol):
    """Anything that gives a matrix when sliced by rows: an array, or a reader of a file."""

    def __getitem__(self, rows: slice, /) -> Matrix: ...


class Streaming:
    """A source that goes through its rows in order, holding only a few."""

    def in_steps(self, rows: slice, step: int) -> Iterator[Matrix]:
        """Consecutive blocks of at most `step` rows, none of them empty."""
        raise NotImplementedError

    def __getitem__(self, rows: slice) -> Matrix:
        return stack(list(self.in_steps(rows, extent(rows))))


def read_in_steps(source: Source, rows: slice, step: int) -> Iterator[Matrix]:
    if isinstance(source, Streaming):
        return source.in_steps(rows, step)
    block = source[rows]
    whole = extent(rows) <= step  # slicing would copy a sparse block
    return iter([block]) if whole else (block[piece] for piece in spans(extent(rows), step))


def _numbered_steps(source: Source, rows: slice, step: int) -> Iterator[tuple[int, int, Matrix]]:
    start = rows.start
    for block in read_in_steps(source, rows, step):
        yield start, (start := start + block.shape[0]), block


@dataclass(frozen=True)
class Without(Streaming):
    """A source with some rows, given in ascending order, left out."""

    source: Source
    dropped: Array

    def in_steps(self, rows: slice, step: int) -> Iterator[Matrix]:
        ends = np.array([rows.start, rows.stop - 1])
        shifted = self.dropped - np.arange(len(self.dropped))
        first, last = (ends + np.searchsorted(shifted, ends, side="right")).tolist()
        for start, stop, block in _numbered_steps(self.source, slice(first, last + 1), step):
            kept = np.delete(np.arange(stop - start), among(self.dropped, start, stop) - start)
            if len(kept):
                yield block[kept]


@dataclass(frozen=True)
class Only(Streaming):
    """Some rows of a source, given in ascending order."""

    source: Source
    kept: Array

    def in_steps(self, rows: slice, step: int) -> Iterator[Matrix]:
        kept = self.kept[rows]
        # They may lie far apart, and a source that does not stream reads all that it is asked for.
        whole = slice(int(kept[0]), int(kept[-1]) + 1)
        length = extent(whole) if isinstance(self.source, Streaming) else step
        for low in range(whole.start, whole.stop, length):
            piece = slice(low, min(low + length, whole.stop))
            for start, stop, block in _numbered_steps(self.source, piece, step):
                if len(own := among(kept, start, stop)):
                    yield block[own - start]


@dataclass(frozen=True)
class Numbered:
    """A source with each row's number as a last column."""

    source: Source
    first: int

    def __getitem__(self, rows: slice) -> Array:
        block = dense(self.source[rows])
        dtype = np.result_type(block.dtype, np.float32)
        return np.column_stack([block, self.first + np.arange(rows.start, rows.stop, dtype=dtype)])
