"""What a task reads rows from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..parallel.spans import extent, spans
from .arrays import Array, Matrix, dense, stack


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


@dataclass(frozen=True)
class Without(Streaming):
    """A source with some rows, given in ascending order, left out."""

    source: Source
    dropped: Array

    def in_steps(self, rows: slice, step: int) -> Iterator[Matrix]:
        ends = np.array([rows.start, rows.stop - 1])
        shifted = self.dropped - np.arange(len(self.dropped))
        first, last = (ends + np.searchsorted(shifted, ends, side="right")).tolist()
        for block in read_in_steps(self.source, slice(first, last + 1), step):
            kept = np.flatnonzero(~np.isin(first + np.arange(block.shape[0]), self.dropped))
            first += block.shape[0]
            if len(kept):
                yield block[kept]


@dataclass(frozen=True)
class Numbered:
    """A source with each row's number as a last column."""

    source: Source
    first: int

    def __getitem__(self, rows: slice) -> Array:
        block = dense(self.source[rows])
        dtype = np.result_type(block.dtype, np.float32)
        return np.column_stack([block, self.first + np.arange(rows.start, rows.stop, dtype=dtype)])
