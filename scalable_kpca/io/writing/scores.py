"""Writing results in row order: one file by the driver, or parts by workers.

It only copies from the spool, which is all that a stopped run needs to keep.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...data.arrays import Array, DType
from ...errors import InputError, import_extra
from ...parallel import costs
from ...parallel.jobs import job
from ...parallel.runner import Runner
from ...parallel.spans import spans
from ...storage.drafts import (
    check_writable,
    naming_a_full_disk,
    replacing,
    replacing_folder,
    saving,
    together,
)
from ...storage.locations import Location, locate
from ...storage.ownership import RECEIPT, is_ours, read_receipt
from .spool import Piece, Spool
from .tables import write_tables

_KINDS = {
    ".csv": "csv",
    ".npy": "npy",
    ".zarr": "zarr",
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
}
_MOST_PARTS = 2000
_LEAST_CHUNKS_PER_TASK = 2


@dataclass(frozen=True)
class Destination:
    """Where results go.

    Its `kind` is "csv", "parquet", "npy", "zarr", or "parts" for a folder of Parquet files.
    """

    path: Location
    kind: str

    @classmethod
    def checked(cls, name: str) -> "Destination":
        path = locate(name)
        kind = _KINDS.get(path.suffix.lower())
        if kind != "zarr" and (name.endswith((os.sep, "/")) or (path / RECEIPT).exists()):
            kind = "parts"
        if kind is None:
            raise InputError(
                f"Cannot tell the format of {path}. End it in .npy, .parquet, .csv or .zarr, or in "
                "/ for a folder of Parquet parts."
            )
        destination = cls(path, kind)
        check_writable(path, as_folder=destination.is_by_workers)
        if kind == "zarr":
            import_extra("zarr", "zarr")
        return destination

    @property
    def is_by_workers(self) -> bool:
        return self.kind in ("parts", "zarr")

    @property
    def side_files(self) -> tuple[Location, Location] | None:
        """The file for the labels of an array, which cannot hold them, and that file's receipt."""
        if self.kind not in ("npy", "zarr"):
            return None
        labels = self.path.with_name(f"{self.path.name}.rows.csv")
        return labels, labels.with_name(f"{labels.name}.receipt")

    def check_room_for_labels(self) -> None:
        if self.side_files is None:
            return
        labels, receipt = self.side_files
        is_replaceable = {labels: is_ours(labels, receipt), receipt: bool(read_receipt(receipt))}
        for file in (labels, receipt):
            is_taken = file.exists() or os.path.islink(str(file))
            if is_taken and not is_replaceable[file]:
                raise InputError(
                    f"The ids of {self.path} would go to {file}, but kpca did not write that file, "
                    "or it has changed since. Move it, or choose another output name."
                )
            check_writable(file)


@dataclass(frozen=True)
class Columns:
    """The columns of the results.

    Attributes
    ----------
    names
        Those of the first spooled columns. Any further ones are not written.
    factors
        What the spooled values have yet to be multiplied by.
    formats
        The columns that a table has in the place of one that it does not show as plain numbers.
    """

    names: list[str]
    dtype: DType
    factors: Array | None = None
    formats: Mapping[str, Callable[[Array], dict[str, Any]]] = field(default_factory=dict)

    def batches(
        self, pieces: Iterable[Piece], rows: slice
    ) -> Iterator[tuple[dict[str, Any], Array]]:
        for piece in pieces:
            for labels, values in piece.batches(rows):
                values = values[:, : len(self.names)]
                if self.factors is not None:
                    values = values * self.factors.astype(self.dtype)
                yield labels, values

    def table(self, labels: dict[str, Any], values: Array) -> Any:
        columns: dict[str, Any] = {}
        for name, column in zip(self.names, values.T, strict=True):
            show = self.formats.get(name)
            columns |= show(column) if show else {name: np.ascontiguousarray(column)}
        label_names = [f"{name}_" if name in columns else name for name in labels]
        return pa.table([*labels.values(), *columns.values()], [*label_names, *columns])


def _write_part(
    columns: Columns, pieces: list[Piece], rows: slice, target: Location, output: Location
) -> None:
    tables = (columns.table(labels, values) for labels, values in columns.batches(pieces, rows))
    with naming_a_full_disk(output), saving(target) as draft:
        write_tables(draft, tables, as_csv=False)


class _ZarrLayout(NamedTuple):
    shape: tuple[int, int]
    chunks: tuple[int, int]


def _write_chunks(
    columns: Columns,
    pieces: list[Piece],
    rows: slice,
    folder: Location,
    output: Location,
    layout: _ZarrLayout,
) -> None:
    """Let zarr encode the chunks of these rows in memory, and save them like any other file."""
    files: dict[str, Any] = {}
    array = import_extra("zarr", "zarr").create_array(
        files,
        shape=layout.shape,
        chunks=layout.chunks,
        dtype=columns.dtype,
        zarr_format=3,
        # Every chunk is written, so that one which is absent shows a fault.
        config={"write_empty_chunks": True},
    )
    array[rows] = np.concatenate([values for _, values in columns.batches(pieces, rows)])

    for name, content in files.items():
        is_chunk = name.startswith("c/")
        # Only the first task writes the metadata.
        if is_chunk or rows.start == 0:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with naming_a_full_disk(output), saving(folder / name) as draft:
                draft.write_bytes(content.to_bytes())


def _chunk_rows(n_rows: int, width: int) -> int:
    return min(n_rows, max(1, costs.BATCH_VALUES // max(1, width)))


def _write_zarr(path: Location, columns: Columns, spool: Spool, runner: Runner) -> None:
    n_rows = spool.n_rows
    width = len(columns.names)
    chunk_rows = _chunk_rows(n_rows, width)
    layout = _ZarrLayout(shape=(n_rows, width), chunks=(chunk_rows, max(1, width)))
    n_chunks = math.ceil(n_rows / chunk_rows) if width else 0
    names = ["zarr.json", *(f"c/{number}/0" for number in range(n_chunks))]

    output = path.resolve()
    with replacing_folder(output, names) as folder:
        shared = runner.broadcast(columns)
        # A task holds all of its chunks in memory, so it gets few.
        jobs = [
            job(_write_chunks, shared, spool.within(rows), rows, folder, output, layout)
            for rows in spans(n_rows, _LEAST_CHUNKS_PER_TASK * chunk_rows)
        ]
        runner.run(jobs, f"writing {path}")


def _write_parts(path: Location, columns: Columns, spool: Spool, runner: Runner) -> None:
    n_rows = spool.n_rows
    chunk_rows = _chunk_rows(n_rows, len(columns.names))
    # A Parquet part is streamed, so it may be as long as it takes to keep the parts few.
    chunks_per_part = max(_LEAST_CHUNKS_PER_TASK, math.ceil(n_rows / (chunk_rows * _MOST_PARTS)))
    parts = spans(n_rows, chunks_per_part * chunk_rows)
    names = [f"part-{number:05}.parquet" for number in range(len(parts))]

    output = path.resolve()
    with replacing_folder(output, names) as folder:
        shared = runner.broadcast(columns)
        jobs = [
            job(_write_part, shared, spool.within(rows), rows, folder / name, output)
            for rows, name in zip(parts, names, strict=True)
        ]
        runner.run(jobs, f"writing {path}")


def _write_one_file(destination: Destination, columns: Columns, spool: Spool) -> None:
    def batches() -> Iterator[tuple[dict[str, Any], Array]]:
        for piece in spool.pieces:
            yield from columns.batches([piece], slice(0, spool.n_rows))
            # The disk need not hold both the spool and the output, unless the run may resume.
            if not spool.is_resumable:
                piece.path.unlink()

    with replacing(destination.path) as draft:
        if destination.kind == "npy":
            shape = (spool.n_rows, len(columns.names))
            header = {"descr": columns.dtype.str, "fortran_order": False, "shape": shape}
            with draft.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                for _, values in batches():
                    file.write(values.tobytes())
        else:
            tables = (columns.table(labels, values) for labels, values in batches())
            write_tables(draft, tables, as_csv=destination.kind == "csv")


def _write_labels(destination: Destination, tables: Iterable[Any] | None) -> Location | None:
    """Write the labels of an array beside it, and return their file.

    If there are no labels, an older file of ours is removed, since it is no longer true.
    """
    if destination.side_files is None:
        return None
    labels_as_named, receipt = destination.side_files
    labels = labels_as_named.resolve()
    receipt = receipt.resolve()
    with together() as outputs:
        if tables is None:
            if is_ours(labels, receipt):
                outputs.files[labels] = None
                outputs.receipts[labels] = receipt
            return None
        destination.check_room_for_labels()
        with replacing(labels) as draft:
            write_tables(draft, tables, as_csv=True)
        outputs.receipts[labels] = receipt
    return labels_as_named


def write_output(
    destination: Destination, columns: Columns, spool: Spool, runner: Runner
) -> Location | None:
    """Write one row for each in the spool. Returns the file of labels, if one was needed."""
    rows = slice(0, spool.n_rows)
    first_labels, _ = next(columns.batches(spool.pieces, rows))
    label_tables = (pa.table(labels) for labels, _ in columns.batches(spool.pieces, rows))
    side_file = _write_labels(destination, label_tables if first_labels else None)

    if destination.kind == "zarr":
        _write_zarr(destination.path, columns, spool, runner)
    elif destination.kind == "parts":
        _write_parts(destination.path, columns, spool, runner)
    else:
        _write_one_file(destination, columns, spool)
    return side_file
