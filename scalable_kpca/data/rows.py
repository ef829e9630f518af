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
from .arrays import Array, DType, Matrix, among, on_host, stack
from .sources import Converted, Numbered, Only, Source, Without, as_source


@dataclass(frozen=True)
class Part:
    source: Any  # a Source or an array, or a job or future that gives one
    n_rows: int
    row_group: int = 1  # rows that are decoded together, so that a cut among them reads them twice
    streams: bool = False  # whether its source can go through them without holding them all


class Block(NamedTuple):
    """The rows of one task, which works on `step` of them at a time."""

    start: int
    stop: int
    step: int


@dataclass
class Reads:
    """How many times tasks have been given the rows, in all."""

    count: float = 0


def _on_block(
    function: Callable[..., Any],
    combine: Callable[..., Any] | None,
    block: tuple[int, int, int],
    pieces: tuple[slice, ...],
    weights: Array | None,
    *rest: Any,
) -> Any:
    start, _, step = block
    sources = rest[: len(pieces)]
    args = rest[len(pieces) :]

    def results() -> Iterator[Any]:
        first = start
        read = (
            (batch.values for batch in as_source(source).batches(piece, step))
            for source, piece in zip(sources, pieces, strict=True)
        )
        for rows in next(read) if len(pieces) == 1 else [stack([x for each in read for x in each])]:
            own = slice(first - start, first - start + rows.shape[0])
            yield function(
                rows, first, *args, **{} if weights is None else {"weights": weights[own]}
            )
            first += rows.shape[0]

    return stack(list(results())) if combine is None else reduce(combine, results())


def _as_read(block: Matrix, start: int) -> Matrix:
    return block


def flat(column: Array, start: int, unit: float = 1) -> Array:
    return column[:, 0].astype(float) / unit


def pick(block: Matrix, start: int, indices: Array) -> Matrix:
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
    row_values: float  # stored values in a row: fewer than its columns if sparse
    is_sparse: bool = False
    whole: Matrix | None = None  # the data itself, if it is in this process's memory
    column_names: Sequence[str] | None = None
    signature: str | None = None  # changes whenever the values may have, if they come from files
    weights: "Rows | None" = None  # one positive column, unless all rows weigh the same
    mean_weight: float = 1.0
    n_copies: int | None = None  # the sum of the weights, if they are whole numbers
    check_ranges: Callable[..., None] | None = None  # given `markers.ranges_of`, and the sums
    reads: Reads = field(default_factory=Reads, compare=False)
    _starts: Array = field(init=False, compare=False)  # of each part, and then the end

    def __post_init__(self) -> None:
        object.__setattr__(self, "_starts", np.cumsum([0, *(part.n_rows for part in self.parts)]))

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
        return 8 * self.row_values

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
            held = result_bytes + (0 if part.streams else stored_bytes)
            unit = min(part.row_group, max(size, int(2 * runner.budget.per_task / (held or 1e-9))))
            cuts = even_spans(part.n_rows, max(unit, size // unit * unit), unit)
            cuts = [slice(max(low, start + s.start), min(high, start + s.stop)) for s in cuts]
            blocks += [cut for cut in cuts if extent(cut) > 0]
        return [Block(block.start, block.stop, step) for block in blocks]

    def _pieces(self, block: Block) -> tuple[tuple[slice, ...], list[Any]]:
        """A block as slices of sources, and those sources. It counts as read."""
        pieces = []
        sources = []
        index = int(np.searchsorted(self._starts, block.start, side="right")) - 1
        while (start := int(self._starts[index])) < block.stop:
            part = self.parts[index]
            index = index + 1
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
        weights = (
            self.weights.job(flat, block, self.mean_weight) if weighted and self.weights else None
        )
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
            # A few at most, since a slow disk can take far longer than the arithmetic.
            size = runner.between_saves(len(blocks), longest * row_ns, most_rounds=4)
            for n_done, total in runner.sums(list(map(make_job, blocks)), label, combine, size):
                yield blocks[n_done - 1].stop, blocks[n_done - 1].stop / self.n_rows, total

        return from_row

    def take(self, indices: Array, runner: Runner) -> Matrix:
        """Bring the rows with these numbers, in this order, to the driver."""
        if self.whole is not None:
            return self.whole[indices]
        order = np.argsort(indices)
        ascending = indices[order]
        jobs = [
            self.job(pick, block, wanted)
            for block in self.blocks(runner, self.read_ns)
            if len(wanted := among(ascending, block.start, block.stop))
        ]
        return stack(runner.run(jobs, "sampling rows"))[np.argsort(order)]

    def gather(self, runner: Runner) -> Matrix:
        return self.take(np.arange(self.n_rows), runner) if self.whole is None else self.whole

    def relative_weights(self, runner: Runner) -> Array:
        """Of all rows, with a mean of 1."""
        return (
            flat(self.weights.gather(runner), 0, self.mean_weight)
            if self.weights
            else np.ones(self.n_rows)
        )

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
            if len(own := among(dropped, start, start + part.n_rows) - start):
                source = _wrap(Without, part.source, own)
                part = replace(part, source=source, n_rows=part.n_rows - len(own))
            parts.append(part)
        signature = self.signature and tokenize(self.signature, dropped)
        return replace(self, parts=tuple(parts), whole=None, signature=signature)

    def only(self, kept: Array) -> "Rows":
        """The rows with these numbers, given in ascending order."""
        parts = tuple(
            replace(part, source=_wrap(Only, part.source, own, part.streams), n_rows=len(own))
            for start, part in zip(self._starts, self.parts, strict=False)
            if len(own := among(kept, start, start + part.n_rows) - start)
        )
        return replace(self, parts=parts, whole=None, signature=None)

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


def stored_values(X: Matrix) -> float:
    return 1.5 * X.nnz / max(1, X.shape[0]) + 1 if sparse.issparse(X) else X.shape[1]


def messages(X: Matrix) -> list[slice]:
    """Pieces of a matrix that are small enough to send to a cluster."""
    return spans(X.shape[0], max(1, int(costs.MESSAGE_BYTES / (8 * stored_values(X) or 1))))


def _wrap(wrapper: Callable[..., Source], source: Any, *args: Any) -> Any:
    return wrapper(source, *args) if hasattr(source, "__getitem__") else job(wrapper, source, *args)
