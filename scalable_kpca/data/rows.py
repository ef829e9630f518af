"""A data set as consecutive parts, from which any block of rows can be read inside a task."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from dask.tokenize import tokenize
from scipy import sparse

from ..parallel import costs
from ..parallel.jobs import Job, job
from ..parallel.passes import ResumablePass
from ..parallel.runner import Runner
from ..parallel.spans import even_spans, extent, spans
from .arrays import FLOAT64, Array, DType, Matrix, among, on_host, stack
from .sources import Converted, Numbered, Only, Source, Without, as_source

# A stored entry of a sparse row is a float64 and an int32, which is as much as so many values.
_VALUES_PER_SPARSE_ENTRY = 1.5
# Each thread runs only a few tasks between saves, since a slow disk can outlast the arithmetic.
_MOST_ROUNDS_BETWEEN_SAVES = 4
# This stands for no bytes in a divisor.
_NEGLIGIBLE_BYTES = 1e-9


@dataclass(frozen=True)
class Part:
    """Consecutive rows that come from one source.

    Attributes
    ----------
    source
        A `Source` or an array, or a job or a future that gives one.
    row_group
        So many rows are decoded together, and a cut among them reads them twice.
    streams
        Whether the source can go through its rows without holding them all.
    """

    source: Any
    n_rows: int
    row_group: int = 1
    streams: bool = False


class Block(NamedTuple):
    """The rows of one task, which works on `step` of them at a time."""

    start: int
    stop: int
    step: int


@dataclass
class Reads:
    """How many times tasks have been given the rows, in all."""

    count: float = 0


def _read(sources: Sequence[Any], pieces: Sequence[slice], step: int) -> Iterator[Matrix]:
    """The rows of a block, a step at a time. A block of several pieces is a single step."""
    batches = (
        batch.values
        for source, piece in zip(sources, pieces, strict=True)
        for batch in as_source(source).batches(piece, step)
    )
    if len(pieces) == 1:
        yield from batches
    else:
        yield stack(list(batches))


def _on_block(
    function: Callable[..., Any],
    combine: Callable[..., Any] | None,
    block: tuple[int, int, int],
    pieces: tuple[slice, ...],
    weights: Array | None,
    *sources_and_args: Any,
) -> Any:
    """The task of `Rows.job`. Each source is an argument, so that a job's result can replace it."""
    start, _, step = block
    sources = sources_and_args[: len(pieces)]
    args = sources_and_args[len(pieces) :]

    def results() -> Iterator[Any]:
        n_done = 0
        for rows in _read(sources, pieces, step):
            if weights is None:
                yield function(rows, start + n_done, *args)
            else:
                step_weights = weights[n_done : n_done + rows.shape[0]]
                yield function(rows, start + n_done, *args, weights=step_weights)
            n_done += rows.shape[0]

    if combine is None:
        return stack(list(results()))
    return reduce(combine, results())


def _as_read(block: Matrix, start: int) -> Matrix:
    return block


def flat(column: Array, start: int, unit: float = 1) -> Array:
    """A block of one column as a vector, in this unit."""
    return column[:, 0].astype(float) / unit


def pick(block: Matrix, start: int, indices: Array) -> Matrix:
    """The rows of a block whose numbers are among these ascending ones."""
    return on_host(block[among(indices, start, start + block.shape[0]) - start])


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
    # A sparse row stores fewer values than it has columns.
    row_values: float
    is_sparse: bool = False
    # This is the data itself, if it is in this process's memory.
    whole: Matrix | None = None
    column_names: Sequence[str] | None = None
    # Rows that come from files have a signature, which changes whenever their values may have.
    signature: str | None = None
    # The weights are one positive column, or None if all rows weigh the same.
    weights: "Rows | None" = None
    mean_weight: float = 1.0
    # This is the sum of the weights, if they are whole numbers.
    n_copies: int | None = None
    # The first read calls this with `markers.ranges_of` all rows, and the sums of the columns.
    check_ranges: Callable[..., None] | None = None
    reads: Reads = field(default_factory=Reads, compare=False)
    # These are the number of each part's first row, and then the number of rows.
    _starts: Array = field(init=False, compare=False)

    def __post_init__(self) -> None:
        lengths = [part.n_rows for part in self.parts]
        object.__setattr__(self, "_starts", np.cumsum([0, *lengths]))

    @classmethod
    def in_memory(cls, X: Matrix, runner: Runner) -> "Rows":
        n_rows, n_columns = X.shape
        parts: tuple[Part, ...] = (Part(X, n_rows),)
        if runner.client is not None:
            parts = tuple(Part(runner.broadcast(X[s]), extent(s)) for s in messages(X))
        return cls(parts, n_columns, X.dtype, stored_values(X), sparse.issparse(X), whole=X)

    @property
    def n_rows(self) -> int:
        return int(self._starts[-1])

    @property
    def row_bytes(self) -> float:
        return FLOAT64.itemsize * self.row_values

    @property
    def read_ns(self) -> float:
        """The time to read one row."""
        return costs.READ_BYTE_NS * self.row_bytes

    def blocks(
        self,
        runner: Runner,
        row_ns: float,
        row_bytes: float = 0,
        within: slice = slice(0, None),
        result_bytes: float = 0,
    ) -> list[Block]:
        """Cut the rows into tasks, given the work, working memory and result for one row."""
        by_time = runner.task_nanoseconds(self.n_rows * row_ns) / row_ns
        room = min(runner.budget.per_task / 2, costs.BLOCK_BYTES)
        stored_bytes = self.row_values * self.dtype.itemsize
        step = max(1, int(np.ceil(room / (2 * stored_bytes + row_bytes))))
        size = max(1, min(int(np.ceil(by_time)), step))

        blocks: list[slice] = []
        # Blocks end where parts and row groups do, so that a pass reads each byte once.
        for start, part in zip(self._starts.tolist(), self.parts, strict=False):
            low = max(start, within.start)
            high = min(start + part.n_rows, within.stop or self.n_rows)
            if high <= low:
                continue
            if blocks and high - blocks[-1].start <= size:
                blocks[-1] = slice(blocks[-1].start, high)
                continue
            held_bytes = result_bytes if part.streams else result_bytes + stored_bytes
            for cut in _cuts(part, size, held_bytes, runner):
                wanted = slice(max(low, start + cut.start), min(high, start + cut.stop))
                if extent(wanted) > 0:
                    blocks.append(wanted)
        return [Block(block.start, block.stop, step) for block in blocks]

    def _pieces(self, block: Block) -> tuple[tuple[slice, ...], list[Any]]:
        """A block as slices of sources, and those sources. It counts as read."""
        pieces = []
        sources = []
        index = int(np.searchsorted(self._starts, block.start, side="right")) - 1
        while self._starts[index] < block.stop:
            start = int(self._starts[index])
            part = self.parts[index]
            index += 1
            if part.n_rows:
                stop = min(block.stop - start, part.n_rows)
                pieces.append(slice(max(block.start - start, 0), stop))
                sources.append(part.source)
        self.reads.count += (block.stop - block.start) / self.n_rows
        return tuple(pieces), sources

    def job(
        self,
        function: Callable[..., Any],
        block: Block,
        *args: Any,
        combine: Callable[..., Any] | None = None,
        name: str = "",
        weighted: bool = False,
    ) -> Job:
        """Calls `function(rows, number of the first, *args)`, and combines or stacks the steps.

        If `weighted`, and the rows differ in weight, it also gets `weights`, whose mean is 1.
        """
        weights = None
        if weighted and self.weights:
            weights = self.weights.job(flat, block, self.mean_weight)
        pieces, sources = self._pieces(block)
        name = name or function.__name__
        return job(
            _on_block, function, combine, tuple(block), pieces, weights, *sources, *args, name=name
        )

    def job_on_sources(self, function: Callable[..., Any], block: Block, *args: Any) -> Job:
        """Calls `function(*args, step, a slice of each source, *sources)`, which does the reading.

        For a task that wants more of its sources than the values, such as a file's labels.
        """
        pieces, sources = self._pieces(block)
        return job(function, *args, block.step, pieces, *sources)

    def steps(
        self,
        runner: Runner,
        label: str,
        make_job: Callable[[Block], Job],
        combine: Callable[..., Any],
        row_ns: float,
        row_bytes: float = 0,
    ) -> ResumablePass:
        """A pass that combines a job for each block, and that can start at any row."""

        def from_row(first: int) -> Iterator[tuple[int, float, Any]]:
            blocks = self.blocks(runner, row_ns, row_bytes, slice(first, None))
            longest = max(block.stop - block.start for block in blocks)
            size = runner.between_saves(len(blocks), longest * row_ns, _MOST_ROUNDS_BETWEEN_SAVES)
            jobs = [make_job(block) for block in blocks]
            for n_done, total in runner.sums(jobs, label, combine, size):
                reached = blocks[n_done - 1].stop
                yield reached, reached / self.n_rows, total

        return from_row

    def take(self, indices: Array, runner: Runner) -> Matrix:
        """Bring the rows with these numbers, in this order, to the driver."""
        if self.whole is not None:
            return self.whole[indices]
        order = np.argsort(indices)
        ascending = indices[order]
        jobs = []
        for block in self.blocks(runner, self.read_ns):
            wanted = among(ascending, block.start, block.stop)
            if len(wanted):
                jobs.append(self.job(pick, block, wanted))
        return stack(runner.run(jobs, "sampling rows"))[np.argsort(order)]

    def gather(self, runner: Runner) -> Matrix:
        if self.whole is not None:
            return self.whole
        return self.take(np.arange(self.n_rows), runner)

    def relative_weights(self, runner: Runner) -> Array:
        """The weights of all rows, with a mean of 1."""
        if self.weights is None:
            return np.ones(self.n_rows)
        return flat(self.weights.gather(runner), 0, self.mean_weight)

    def held_as(self, X: Matrix, runner: Runner) -> "Rows":
        """These rows, with their weights, now that they have been gathered into `X`."""
        if self.whole is not None:
            return self
        return replace(
            Rows.in_memory(X, runner), weights=self.weights, mean_weight=self.mean_weight
        )

    def stored_as(self, convert: Callable[..., Any], runner: Runner, *args: Any) -> "Rows":
        """These rows, read once and kept where tasks run, each block as `convert` gives it."""
        blocks = self.blocks(runner, self.read_ns)
        jobs = [job(convert, self.job(_as_read, block), *args) for block in blocks]
        kept = zip(runner.keep(jobs, "storing the rows"), blocks, strict=True)
        parts = tuple(Part(source, block.stop - block.start) for source, block in kept)
        return replace(self, parts=parts, reads=Reads())

    def without(self, dropped: Array) -> "Rows":
        """Leave out the rows with these numbers, given in ascending order."""
        if not len(dropped):
            return self
        parts = []
        for start, part in zip(self._starts, self.parts, strict=False):
            places = among(dropped, start, start + part.n_rows) - start
            if len(places):
                source = _wrap(Without, part.source, places)
                part = replace(part, source=source, n_rows=part.n_rows - len(places))
            parts.append(part)
        signature = tokenize(self.signature, dropped) if self.signature else None
        return replace(self, parts=tuple(parts), whole=None, signature=signature)

    def only(self, kept: Array) -> "Rows":
        """The rows with these numbers, given in ascending order."""
        parts = []
        for start, part in zip(self._starts, self.parts, strict=False):
            places = among(kept, start, start + part.n_rows) - start
            if len(places):
                source = _wrap(Only, part.source, places, part.streams)
                parts.append(replace(part, source=source, n_rows=len(places)))
        return replace(self, parts=tuple(parts), whole=None, signature=None)

    def converted(self, is_sparse: bool) -> "Rows":
        """These rows, made sparse or dense a block at a time."""
        if is_sparse == self.is_sparse:
            return self
        parts = tuple(
            replace(part, source=_wrap(Converted, part.source, is_sparse)) for part in self.parts
        )
        return replace(
            self, parts=parts, is_sparse=is_sparse, row_values=self.n_columns, whole=None
        )

    def numbered(self) -> "Rows":
        """Append each row's number as a last column."""
        parts = tuple(
            Part(_wrap(Numbered, part.source, start), part.n_rows)
            for start, part in zip(self._starts.tolist(), self.parts, strict=False)
        )
        return Rows(parts, self.n_columns + 1, self.dtype, self.n_columns + 1, reads=self.reads)


def _cuts(part: Part, size: int, held_bytes: float, runner: Runner) -> list[slice]:
    """Cut a part into blocks of about `size` rows, and between its row groups if memory allows.

    A task holds `held_bytes` for each row of its block.
    """
    n_fitting = int(2 * runner.budget.per_task / (held_bytes or _NEGLIGIBLE_BYTES))
    unit = min(part.row_group, max(size, n_fitting))
    n_units = max(1, size // unit)
    return even_spans(part.n_rows, n_units * unit, unit)


def stored_values(X: Matrix) -> float:
    """The size of an average row, in float64 values."""
    if sparse.issparse(X):
        return _VALUES_PER_SPARSE_ENTRY * X.nnz / max(1, X.shape[0]) + 1
    return X.shape[1]


def messages(X: Matrix) -> list[slice]:
    """Pieces of a matrix that are small enough to send to a cluster."""
    row_bytes = max(1, FLOAT64.itemsize * stored_values(X))
    return spans(X.shape[0], max(1, int(costs.MESSAGE_BYTES / row_bytes)))


def _wrap(wrapper: Callable[..., Source], source: Any, *args: Any) -> Any:
    """`wrapper(source, *args)`, which is a job if the source is still a job or a future."""
    if hasattr(source, "__getitem__"):
        return wrapper(source, *args)
    return job(wrapper, source, *args)
