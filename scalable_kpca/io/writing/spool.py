"""Results for every row, kept in pieces on disk until all of them are there.

Tasks write the pieces, each row beside its labels from the same read. So a killed run loses only
those in progress, and the signs of the components, which need all scores, cost no further pass.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...backends.base import Backend
from ...data.arrays import Array
from ...operators.mapping import RowMap, apply_to_block
from ...parallel.jobs import job
from ...parallel.progress import announce
from ...parallel.runner import Runner
from ...storage.checksums import SummingFile, checksum, load_arrays
from ...storage.claims import clear_stale
from ...storage.drafts import naming_a_full_disk, saving
from ...storage.locations import Location
from ..dataset import Dataset, batches_of

_VALUES = "\tvalues"
_INPUT_ROW = "input_row"
_LABEL_BYTES = 40


class Summary(NamedTuple):
    """Something small that is wanted of all the results."""

    of_block: Callable[[Array, int], Any]
    merge: Callable[..., Any]


class Piece(NamedTuple):
    start: int
    stop: int
    path: Location

    def _opened(self, is_whole: bool) -> Any:
        """A map skips for free, but all that is read through it counts as memory."""
        is_mapped = self.path.is_local and not is_whole
        return pa.memory_map(str(self.path)) if is_mapped else self.path.open("rb")

    def batches(self, rows: slice) -> Iterator[tuple[dict[str, Any], Array]]:
        """The labels and the results of those of these rows that it holds."""
        is_whole = rows.start <= self.start and self.stop <= rows.stop
        start = self.start
        with self._opened(is_whole) as file:
            for batch in pa.ipc.open_stream(file):
                wanted = slice(max(rows.start - start, 0), max(rows.stop - start, 0))
                start += len(batch)
                if len(batch := batch[wanted]):
                    labels = dict(zip(batch.schema.names, batch.columns, strict=True))
                    values = labels.pop(_VALUES).flatten().to_numpy()
                    yield labels, values.reshape(len(batch), -1)


@dataclass(frozen=True)
class _Task:
    row_map: RowMap
    backend: Backend
    summary: Summary
    carried: Sequence[str]
    numbers_rows: bool
    output: Location
    durable: bool

    def write(self, sink: Any, start: int, known: Array | None, step: int, *where: Any) -> Any:
        writer = None
        summaries = list[Any]()
        for block, columns, numbers in batches_of(step, self.carried, *where):
            if known is None:
                values = apply_to_block(block, start, self.row_map, self.backend)
            else:
                values = known[: len(numbers)]
                known = known[len(numbers) :]
            summaries = [self.summary.merge(*summaries, self.summary.of_block(values, start))]
            start += len(values)
            table = {name: columns[name] for name in self.carried}
            if self.numbers_rows:
                table[_INPUT_ROW + "_" * (_INPUT_ROW in table)] = numbers
            ends = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
            batch = pa.record_batch(
                table | {_VALUES: pa.ListArray.from_arrays(ends, values.ravel())}
            )
            writer = writer or pa.ipc.new_stream(sink, batch.schema)
            writer.write_batch(batch)
        return summaries[0]

    def save(self, piece: Piece, write: Callable[[Any], Any]) -> Any:
        with naming_a_full_disk(self.output), saving(piece.path, is_durable=self.durable) as draft:
            with SummingFile(draft) as file:
                summary = write(file)
            if self.durable:
                with saving(piece.path.with_suffix(".npz")) as beside, beside.open("wb") as small:
                    np.savez(small, summary=summary, checksum=file.checksum)
        return summary


def _scores_to_disk(task: _Task, piece: Piece, *where: Any) -> Any:
    return task.save(piece, lambda file: task.write(file, piece.start, *where))


def _scores_to_driver(task: _Task, piece: Piece, *where: Any) -> tuple[Any, Any]:
    summary = task.write(sink := pa.BufferOutputStream(), piece.start, *where)
    return sink.getvalue(), summary


@dataclass(frozen=True)
class Spool:
    folder: Location
    pieces: list[Piece]
    summary: Any
    is_resumable: bool

    def within(self, rows: slice) -> list[Piece]:
        first = bisect_right(self.pieces, rows.start, key=lambda piece: piece.stop)
        return self.pieces[
            first : bisect_left(self.pieces, rows.stop, key=lambda piece: piece.start)
        ]


def _saved_summary(piece: Piece) -> Any:
    """None if the piece is not as it was written."""
    saved = load_arrays(piece.path.with_suffix(".npz"))
    return saved.get("summary") if saved and saved.get("checksum") == checksum(piece.path) else None


def _finished(folder: Location, runner: Runner, verbose: bool) -> dict[Piece, Any]:
    """The whole pieces of earlier runs, in order, with their summaries."""
    clear_stale(folder)
    names = (re.fullmatch(r"(\d+)-(\d+)\.arrow", path.name) for path in folder.iterdir())
    pieces = sorted(Piece(int(each[1]), int(each[2]), folder / each[0]) for each in names if each)
    saved = runner.run([job(_saved_summary, piece) for piece in pieces], "checking saved rows")
    summaries = {}
    reached = 0
    for piece, summary in zip(pieces, saved, strict=True):
        if summary is None:
            announce(f"{piece.path} is damaged, so those rows are done again.", verbose)
        elif piece.start >= reached:  # else it was left by a worker that outlived its run
            summaries[piece], reached = summary, piece.stop
    return summaries


def spooled(
    row_map: RowMap,
    dataset: Dataset,
    runner: Runner,
    summary: Summary,
    folder: Location,
    output: Location,
    known: Array | None,
    *,
    is_resumable: bool,
    is_shared: bool,
) -> Spool:
    """Compute what `folder` still lacks. Unless the workers share it, the driver writes there.

    If the results are `known`, as after an exact fit, only the labels are read.
    """
    rows = dataset.on(runner)
    row_bytes = row_map.width * row_map.dtype.itemsize
    backend, row_ns, work_bytes = row_map.needs(rows, runner)
    row_ns = row_ns if known is None else rows.read_ns
    row_bytes += _LABEL_BYTES * len(carried := dataset.roles.carried)
    task = _Task(
        row_map, backend, summary, carried, dataset.n_dropped is not None, output, is_resumable
    )
    with naming_a_full_disk(output):
        folder.mkdir(0o700, exist_ok=True)
    summaries = _finished(folder, runner if is_shared else runner.local(), runner.verbose)
    done = list(summaries)
    if done:
        fraction = sum(piece.stop - piece.start for piece in done) / rows.n_rows
        announce(f"Resumed from the checkpoint: {fraction:.0%} of {output}.", runner.verbose)
    gaps = zip(
        [0, *(piece.stop for piece in done)],
        [*(piece.start for piece in done), rows.n_rows],
        strict=True,
    )
    blocks = [
        block
        for start, stop in gaps
        if start < stop
        for block in rows.blocks(
            runner, row_ns, work_bytes, slice(start, stop), 0 if is_shared else row_bytes
        )
    ]
    pieces = [Piece(start, stop, folder / f"{start}-{stop}.arrow") for start, stop, _ in blocks]
    function = _scores_to_disk if is_shared else _scores_to_driver
    shared = runner.broadcast(task)
    jobs = [
        rows.job_on_sources(
            function,
            block,
            shared,
            piece,
            None if known is None else runner.broadcast(known[block.start : block.stop]),
        )
        for piece, block in zip(pieces, blocks, strict=True)
    ]
    longest = 0 if is_shared else max((stop - start for start, stop, _ in blocks), default=0)
    for piece, result in zip(
        pieces, runner.stream(jobs, row_map.label, longest * row_bytes), strict=True
    ):
        summaries[piece] = result if is_shared else task.save(piece, partial(_copy, *result))
    pieces = sorted(summaries)
    return Spool(folder, pieces, summary.merge(*map(summaries.get, pieces)), is_resumable)


def _copy(data: Any, summary: Any, file: Any) -> Any:
    file.write(data)
    return summary
