"""Rows that were costly to decode, kept in a scratch folder in a form that any task can slice."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.inputs import RawFile
from ..data.rows import Part
from ..data.sources import Batch, Source
from ..parallel import costs
from ..parallel.jobs import job
from ..parallel.runner import Runner
from ..parallel.spans import extent, spans
from .dataset import Dataset, Fragment


def write_labels(target: str, tables: Iterator[Any]) -> None:
    first = next(tables)
    with open(f"{target}.labels", "wb") as file, pa.ipc.new_file(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


@dataclass(frozen=True)
class Scratch(Source):
    """Features in a raw file, and their labels in an Arrow file beside it.

    `stored_as` gives the name in the Arrow file of each label that has another name there.
    """

    file: RawFile
    stored_as: Mapping[str, str] = field(default_factory=dict)

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        columns = self._whole_labels(labels)
        for span in spans(extent(rows), step):
            piece = slice(rows.start + span.start, rows.start + span.stop)
            in_piece = {name: column[piece].combine_chunks() for name, column in columns.items()}
            yield Batch(self.file[piece], in_piece)

    def _whole_labels(self, names: Sequence[str]) -> dict[str, Any]:
        if not names:
            return {}
        table = pa.ipc.open_file(pa.memory_map(f"{self.file.path}.labels")).read_all()
        return {name: table[self.stored_as.get(name, name)] for name in names}

    def without_features(self) -> "Scratch":
        return replace(self, file=replace(self.file, shape=(self.file.shape[0], 0)))


def _unpack(fragment: Fragment, file: RawFile, labels: Sequence[str]) -> bool:
    """Copy a fragment to the scratch folder. Returns False if this worker cannot see the folder."""
    target = str(file.path)
    if not Path(target).parent.is_dir():
        return False
    n_rows, width = file.shape
    with open(target, "wb") as out:

        def tables() -> Iterator[Any]:
            step = costs.BATCH_VALUES // (width + 1) + 1
            for values, columns, _ in fragment.reader.batches(slice(0, n_rows), step, labels):
                out.write(np.ascontiguousarray(values, file.dtype).data)
                yield pa.table(columns)

        write_labels(target, tables())
    return True


def with_short_row_groups(dataset: Dataset, runner: Runner, folder: Path) -> Dataset:
    """Unpack row groups so long that cores would be idle, or that a killed run would lose much."""
    rows = dataset.rows
    longest = costs.LONGEST_ROW_GROUP
    if rows.n_rows * rows.row_bytes < costs.UNPACKED_BYTES:
        longest = min(longest, max(costs.SAMPLE_ROWS, rows.n_rows // runner.n_slots + 1))

    width = len(dataset.names)
    parts = list(rows.parts)
    files = {
        number: RawFile(str(folder / f"group-{number}"), 0, (part.n_rows, width), rows.dtype)
        for number, part in enumerate(parts)
        if part.streams and part.row_group > longest
    }
    labels = dataset.roles.labels
    jobs = [job(_unpack, parts[number].source, file, labels) for number, file in files.items()]
    unpacked = runner.run(jobs, "unpacking long row groups")

    for (number, file), is_done in zip(files.items(), unpacked, strict=True):
        if is_done:
            fragment = replace(parts[number].source, reader=Scratch(file))
            parts[number] = Part(fragment, parts[number].n_rows)
    return replace(dataset, rows=replace(rows, parts=tuple(parts)))
