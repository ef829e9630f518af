"""Results for every row, kept in pieces on disk until all of them are there.

Tasks write the pieces, each row beside its labels from the same read. So a killed run loses only
those in progress, and the signs of the components, which need all scores, cost no further pass.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from ..dataset import Dataset, Fragment, batches_of

# The tab keeps this name apart from those of the labels.
_VALUES = "\tvalues"
_INPUT_ROW = "input_row"
_USUAL_LABEL_BYTES = 40
_PIECE_NAME = re.compile(r"(?P<start>\d+)-(?P<stop>\d+)\.arrow")
_PRIVATE_FOLDER_MODE = 0o700


def _zero(*_: Any) -> int:
    return 0


class Summary(NamedTuple):
    """Something small that is wanted of all the results."""

    of_block: Callable[[Array, int], Any]
    merge: Callable[..., Any]

    @classmethod
    def of_nothing(cls) -> "Summary":
        return cls(_zero, _zero)


class Piece(NamedTuple):
    start: int
    stop: int
    path: Location

    def _opened(self, is_whole: bool) -> Any:
        # A memory map skips rows for free, but all that is read through it counts as memory.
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
                batch = batch[wanted]
                if len(batch):
                    labels = dict(zip(batch.schema.names, batch.columns, strict=True))
                    values = labels.pop(_VALUES).flatten().to_numpy()
                    yield labels, values.reshape(len(batch), -1)


@dataclass(frozen=True)
class _Task:
    """What the jobs of one spool have in common.

    Attributes
    ----------
    carried
        The labels that are written beside the results.
    numbering
        The name of a label with each row's number in the input, if some rows were dropped.
    output
        The file that an error names if the disk is full.
    durable
        Whether a later run may use the pieces. Then each has its summary and checksum beside it.
    """

    row_map: RowMap
    backend: Backend
    summary: Summary
    carried: Sequence[str]
    numbering: Sequence[str]
    output: Location
    durable: bool

    def write(
        self,
        sink: Any,
        start: int,
        known: Array | None,
        step: int,
        slices: Sequence[slice],
        *fragments: Fragment,
    ) -> Any:
        """Write the results for these slices of the fragments, and return their summary."""
        writer = None
        summary = None
        for block, labels, numbers in batches_of(step, self.carried, slices, *fragments):
            if known is None:
                values = apply_to_block(block, start, self.row_map, self.backend)
            else:
                values = known[: len(numbers)]
                known = known[len(numbers) :]
            of_block = self.summary.of_block(values, start)
            start += len(values)

            batch = self._record_batch(values, labels, numbers)
            if writer is None:
                writer = pa.ipc.new_stream(sink, batch.schema)
                summary = self.summary.merge(of_block)
            else:
                summary = self.summary.merge(summary, of_block)
            writer.write_batch(batch)
        return summary

    def _record_batch(self, values: Array, labels: Mapping[str, Any], numbers: Array) -> Any:
        columns = {name: labels[name] for name in self.carried}
        columns |= dict.fromkeys(self.numbering, numbers)
        offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
        columns[_VALUES] = pa.ListArray.from_arrays(offsets, values.ravel())
        return pa.record_batch(columns)

    def save(self, piece: Piece, write: Callable[[Any], Any]) -> Any:
        """Save a piece with `write`, which fills a file and returns the summary."""
        with naming_a_full_disk(self.output), saving(piece.path, is_durable=self.durable) as draft:
            with SummingFile(draft) as file:
                summary = write(file)
            if self.durable:
                with saving(piece.path.with_suffix(".npz")) as beside, beside.open("wb") as small:
                    np.savez(small, summary=summary, checksum=file.checksum)
        return summary


def _scores_to_disk(task: _Task, piece: Piece, *args: Any) -> Any:
    return task.save(piece, lambda file: task.write(file, piece.start, *args))


def _scores_to_driver(task: _Task, piece: Piece, *args: Any) -> tuple[Any, Any]:
    sink = pa.BufferOutputStream()
    summary = task.write(sink, piece.start, *args)
    return sink.getvalue(), summary


def _copy(data: Any, summary: Any, file: Any) -> Any:
    """Write a piece that a worker has sent to the driver."""
    file.write(data)
    return summary


@dataclass(frozen=True)
class Spool:
    folder: Location
    pieces: list[Piece]
    summary: Any
    is_resumable: bool
    numbering: list[str]

    @property
    def n_rows(self) -> int:
        return self.pieces[-1].stop

    def within(self, rows: slice) -> list[Piece]:
        """The pieces that hold any of these rows."""
        first = bisect_right(self.pieces, rows.start, key=lambda piece: piece.stop)
        stop = bisect_left(self.pieces, rows.stop, key=lambda piece: piece.start)
        return self.pieces[first:stop]


def _saved_summary(piece: Piece) -> Any:
    """The summary that was saved beside a piece, or None if the piece is not as it was written."""
    saved = load_arrays(piece.path.with_suffix(".npz"))
    if saved and saved.get("checksum") == checksum(piece.path):
        return saved.get("summary")
    return None


def _pieces_in(folder: Location) -> list[Piece]:
    pieces = []
    for path in folder.iterdir():
        if match := _PIECE_NAME.fullmatch(path.name):
            pieces.append(Piece(int(match["start"]), int(match["stop"]), folder / path.name))
    return sorted(pieces)


def _finished(folder: Location, runner: Runner, verbose: bool) -> dict[Piece, Any]:
    """The whole pieces of earlier runs, in order, with their summaries."""
    clear_stale(folder)
    pieces = _pieces_in(folder)
    saved = runner.run([job(_saved_summary, piece) for piece in pieces], "checking saved rows")

    summaries = {}
    reached = 0
    for piece, summary in zip(pieces, saved, strict=True):
        if summary is None:
            announce(f"{piece.path} is damaged, so those rows are done again.", verbose)
            continue
        # A piece that overlaps the one before it was left by a worker that outlived its run.
        if piece.start >= reached:
            summaries[piece] = summary
            reached = piece.stop
    return summaries


def _gaps(done: Sequence[Piece], n_rows: int) -> list[slice]:
    """The rows that are in none of these pieces, which are in order."""
    starts = [0, *(piece.stop for piece in done)]
    stops = [*(piece.start for piece in done), n_rows]
    return [slice(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]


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
    backend, row_ns, work_bytes = row_map.needs(rows, runner)
    if known is not None:
        row_ns = rows.read_ns
    carried = dataset.roles.carried
    row_bytes = row_map.width * row_map.dtype.itemsize + _USUAL_LABEL_BYTES * len(carried)
    sent_row_bytes = 0 if is_shared else row_bytes
    numbering = []
    if dataset.n_dropped is not None:
        numbering.append(f"{_INPUT_ROW}_" if _INPUT_ROW in carried else _INPUT_ROW)
    task = _Task(
        row_map,
        backend,
        summary,
        carried,
        numbering,
        output=output,
        durable=is_resumable,
    )

    with naming_a_full_disk(output):
        folder.mkdir(_PRIVATE_FOLDER_MODE, exist_ok=True)
    summaries = _finished(folder, runner if is_shared else runner.local(), runner.verbose)
    done = list(summaries)
    if done:
        fraction = sum(piece.stop - piece.start for piece in done) / rows.n_rows
        announce(f"Resumed from the checkpoint: {fraction:.0%} of {output}.", runner.verbose)

    blocks = []
    for gap in _gaps(done, rows.n_rows):
        blocks += rows.blocks(runner, row_ns, work_bytes, gap, sent_row_bytes)
    pieces = [Piece(start, stop, folder / f"{start}-{stop}.arrow") for start, stop, _ in blocks]
    function = _scores_to_disk if is_shared else _scores_to_driver
    shared = runner.broadcast(task)
    jobs = []
    for piece, block in zip(pieces, blocks, strict=True):
        in_block = None if known is None else runner.broadcast(known[block.start : block.stop])
        jobs.append(rows.job_on_sources(function, block, shared, piece, in_block))

    longest = max((piece.stop - piece.start for piece in pieces), default=0)
    results = runner.stream(jobs, row_map.label, longest * sent_row_bytes)
    for piece, result in zip(pieces, results, strict=True):
        if is_shared:
            summaries[piece] = result
        else:
            data, piece_summary = result
            summaries[piece] = task.save(piece, partial(_copy, data, piece_summary))

    pieces = sorted(summaries)
    merged = summary.merge(*(summaries[piece] for piece in pieces))
    return Spool(folder, pieces, merged, is_resumable, numbering)
