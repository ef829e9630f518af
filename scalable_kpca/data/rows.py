"""A data set as consecutive parts, from which any block of rows can be read inside a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ..parallel import costs
from ..parallel.jobs import Job, job
from ..parallel.runner import Runner
from ..parallel.spans import even_spans, extent, spans
from .arrays import Array, DType, Matrix, dense, on_host, stack


class Source(Protocol):
    """Anything that gives a matrix when sliced by rows: an array, or a reader of a file."""

    def __getitem__(self, rows: slice, /) -> Matrix: ...


@dataclass(frozen=True)
class Part:
    source: Any  # a Source, or a job or future that gives one
    n_rows: int


@dataclass
class Reads:
    """How many times tasks have been given the rows, in all."""

    count: float = 0


def original_numbers(numbers: Array, dropped: Array) -> Array:
    """The numbers that rows had before others, given in ascending order, were dropped."""
    return numbers + np.searchsorted(dropped - np.arange(len(dropped)), numbers, side="right")


@dataclass(frozen=True)
class Without:
    """A source with some rows, given in ascending order, left out."""

    source: Source
    dropped: Array

    def __getitem__(self, rows: slice) -> Matrix:
        wanted = original_numbers(np.arange(rows.start, rows.stop), self.dropped)
        return self.source[int(wanted[0]) : int(wanted[-1]) + 1][wanted - wanted[0]]


@dataclass(frozen=True)
class _Numbered:
    source: Source
    first: int

    def __getitem__(self, rows: slice) -> Array:
        block = dense(self.source[rows])
        dtype = np.result_type(block.dtype, np.float32)
        return np.column_stack([block, self.first + np.arange(rows.start, rows.stop, dtype=dtype)])


def _on_block(
    function: Callable[..., Any], start: int, pieces: tuple[slice, ...], *rest: Any
) -> Any:
    blocks = [source[piece] for source, piece in zip(rest, pieces, strict=False)]
    return function(stack(blocks), start, *rest[len(pieces) :])


def _pick(block: Matrix, start: int, indices: Array) -> Matrix:
    return on_host(block[indices - start])


@dataclass(frozen=True)
class Rows:
    """The training data, wherever it lives.

    Attributes
    ----------
    n_rows, n_columns : int
    """

    parts: tuple[Part, ...]
    n_columns: int
    dtype: DType
    row_values: float  # stored values in a row: fewer than its columns if sparse
    is_sparse: bool = False
    whole: Matrix | None = None  # the data itself, if it is in this process's memory
    column_names: Sequence[str] | None = None
    least_block: int = 1  # reading fewer rows than this at a time wastes the reader's work
    reads: Reads = field(default_factory=Reads, compare=False)

    @classmethod
    def in_memory(cls, X: Matrix, runner: Runner) -> "Rows":
        n_rows, n_columns = X.shape
        is_sparse = sparse.issparse(X)
        row_values = 1.5 * X.nnz / max(1, n_rows) + 1 if is_sparse else n_columns
        parts: tuple[Part, ...] = (Part(X, n_rows),)
        if runner.client is not None:
            pieces = spans(n_rows, max(1, int(costs.MESSAGE_BYTES / (8 * row_values))))
            parts = tuple(Part(runner.broadcast(X[s]), extent(s)) for s in pieces)
        return cls(parts, n_columns, X.dtype, row_values, is_sparse, whole=X)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0, *(part.n_rows for part in self.parts)])

    @property
    def n_rows(self) -> int:
        return int(self._starts[-1])

    @property
    def row_bytes(self) -> float:
        return 8 * self.row_values

    @property
    def read_ns(self) -> float:
        """The time to read one row."""
        return costs.READ_BYTE_NS * self.row_bytes

    def blocks(self, runner: Runner, row_nanoseconds: float, row_bytes: float = 0) -> list[slice]:
        """Cut the rows into tasks, given the work and the working memory for one row."""
        by_time = runner.task_nanoseconds(self.n_rows * row_nanoseconds) / row_nanoseconds
        room = min(runner.budget.per_task / 2, costs.BLOCK_BYTES)
        by_memory = room / (2 * self.row_values * self.dtype.itemsize + row_bytes)
        size = max(1, int(np.ceil(min(max(by_time, self.least_block), by_memory))))
        blocks: list[slice] = []
        # Blocks end where parts do, so that few tasks need the same part.
        for start, part in zip(self._starts.tolist(), self.parts, strict=False):
            if blocks and start + part.n_rows - blocks[-1].start <= size:
                blocks[-1] = slice(blocks[-1].start, start + part.n_rows)
            elif part.n_rows:
                blocks += [
                    slice(start + s.start, start + s.stop) for s in even_spans(part.n_rows, size)
                ]
        return blocks

    def job(self, function: Callable[..., Any], block: slice, *args: Any, name: str = "") -> Job:
        """A job that calls `function(rows of the block, number of the first, *args)`."""
        pieces, sources = [], []
        index = int(np.searchsorted(self._starts, block.start, side="right")) - 1
        while (start := int(self._starts[index])) < block.stop:
            part, index = self.parts[index], index + 1
            if part.n_rows:
                stop = min(block.stop - start, part.n_rows)
                pieces.append(slice(max(block.start - start, 0), stop))
                sources.append(part.source)
        name = name or function.__name__
        self.reads.count += extent(block) / self.n_rows
        return job(_on_block, function, block.start, tuple(pieces), *sources, *args, name=name)

    def take(self, indices: Array, runner: Runner) -> Matrix:
        """Bring the rows with these numbers, in this order, to the driver."""
        if self.whole is not None:
            return self.whole[indices]
        order = np.argsort(indices)
        ascending, jobs = indices[order], []
        for block in self.blocks(runner, self.read_ns):
            low, high = np.searchsorted(ascending, [block.start, block.stop])
            if high > low:
                jobs.append(self.job(_pick, block, ascending[low:high]))
        return stack(runner.run(jobs, "sampling rows"))[np.argsort(order)]

    def gather(self, runner: Runner) -> Matrix:
        return self.take(np.arange(self.n_rows), runner) if self.whole is None else self.whole

    def stored_as(self, convert: Callable[..., Any], runner: Runner, *args: Any) -> "Rows":
        """These rows, read once and kept where tasks run, each block as `convert` gives it."""
        blocks = self.blocks(runner, self.read_ns)
        kept = runner.keep(
            [self.job(convert, block, *args) for block in blocks], "storing the rows"
        )
        parts = tuple(map(Part, kept, map(extent, blocks)))
        return replace(self, parts=parts, least_block=1, reads=Reads())

    def without(self, dropped: Array) -> "Rows":
        """Leave out the rows with these numbers, given in ascending order."""
        parts = []
        for start, part in zip(self._starts, self.parts, strict=False):
            low, high = np.searchsorted(dropped, [start, start + part.n_rows])
            source = _wrap(Without, part.source, dropped[low:high] - start)
            parts.append(Part(source, part.n_rows - int(high - low)) if high > low else part)
        return replace(self, parts=tuple(parts), whole=None)

    def wrapped(self, wrapper: Callable[..., Source], *args: Any, n_columns: int) -> "Rows":
        """The rows of `wrapper(source, *args)`, for each source."""
        parts = tuple(Part(_wrap(wrapper, part.source, *args), part.n_rows) for part in self.parts)
        return replace(self, parts=parts, n_columns=n_columns, whole=None)

    def numbered(self) -> "Rows":
        """Append each row's number as a last column."""
        parts = tuple(
            Part(_wrap(_Numbered, part.source, start), part.n_rows)
            for start, part in zip(self._starts.tolist(), self.parts, strict=False)
        )
        return Rows(parts, self.n_columns + 1, self.dtype, self.n_columns + 1, reads=self.reads)


def _wrap(wrapper: Callable[..., Source], source: Any, *args: Any) -> Any:
    return wrapper(source, *args) if hasattr(source, "__getitem__") else job(wrapper, source, *args)
