"""Writing results in row order: one file by the driver, or parts by workers.

It only copies from the spool, which is all that a stopped run needs to keep.
"""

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
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
}
_MOST_PARTS = 2000
_LEAST_CHUNKS = 2  # in one task
_EVERY_CHUNK = {"write_empty_chunks": True}  # so that one which is absent shows a fault


@dataclass(frozen=True)
class Destination:
    path: Location
    kind: str  # "csv", "parquet", "npy", "zarr", or "parts" for a folder of Parquet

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
        """An array cannot hold labels, so they go in a file beside it, which has a receipt."""
        labels = self.path.with_name(f"{self.path.name}.rows.csv")
        return (
            (labels, labels.with_name(f"{labels.name}.receipt"))
            if self.kind in ("npy", "zarr")
            else None
        )

    def check_room_for_labels(self) -> None:
        if self.side_files is None:
            return
        labels, receipt = self.side_files
        for file, is_own in ((labels, is_ours(labels, receipt)), (receipt, read_receipt(receipt))):
            if (file.exists() or os.path.islink(str(file))) and not is_own:
                raise InputError(
                    f"The ids of {self.path} would go to {file}, but kpca did not write that file, "
                    "or it has changed since. Move it, or choose another output name."
                )
            check_writable(file)


@dataclass(frozen=True)
class Columns:
    names: list[str]
    dtype: DType
    factors: Array | None = None  # that the spooled values have yet to be multiplied by
    # How a table shows a column, where that is not as a plain number.
    formats: Mapping[str, Callable[[Array], Any]] = field(default_factory=dict)

    def batches(
        self, pieces: Iterable[Piece], rows: slice
    ) -> Iterator[tuple[dict[str, Any], Array]]:
        for piece in pieces:
            for labels, values in piece.batches(rows):
                yield (
                    labels,
                    values if self.factors is None else values * self.factors.astype(self.dtype),
                )

    def table(self, labels: dict[str, Any], values: Array) -> Any:
        shown = (self.formats.get(name, np.ascontiguousarray) for name in self.names)
        columns = [show(column) for show, column in zip(shown, values.T, strict=True)]
        names = [name + "_" * (name in self.names) for name in labels]
        return pa.table([*labels.values(), *columns], [*names, *self.names])


def _write_part(
    columns: Columns, pieces: list[Piece], rows: slice, target: Location, output: Location
) -> None:
    tables = (columns.table(*each) for each in columns.batches(pieces, rows))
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
    """zarr encodes them in memory, and they are then saved like any other file."""
    files: dict[str, Any] = {}
    options = {"dtype": columns.dtype, "zarr_format": 3, "config": _EVERY_CHUNK}
    array = import_extra("zarr", "zarr").create_array(files, **layout._asdict(), **options)
    array[rows] = np.concatenate([values for _, values in columns.batches(pieces, rows)])
    for name, content in files.items():
        if rows.start == 0 or name.startswith("c/"):  # the first task writes the metadata too
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with naming_a_full_disk(output), saving(folder / name) as draft:
                draft.write_bytes(content.to_bytes())


def _write_parts(destination: Destination, columns: Columns, spool: Spool, runner: Runner) -> None:
    shape = (spool.pieces[-1].stop, len(columns.names))
    output = destination.path.resolve()
    chunk = min(shape[0], max(1, costs.BATCH_VALUES // max(1, shape[1])))
    if is_zarr := destination.kind == "zarr":  # whose tasks hold all of their chunks
        parts = spans(shape[0], _LEAST_CHUNKS * chunk)
        n_chunks = len(spans(shape[0], chunk)) if shape[1] else 0
        names = ["zarr.json", *(f"c/{n}/0" for n in range(n_chunks))]
    else:  # a Parquet part is streamed, and may grow
        parts = spans(shape[0], chunk * max(_LEAST_CHUNKS, -(-shape[0] // (chunk * _MOST_PARTS))))
        names = [f"part-{n:05}.parquet" for n in range(len(parts))]
    with replacing_folder(output, names) as folder:
        shared = runner.broadcast(columns)
        jobs = []
        for n, rows in enumerate(parts):
            common = shared, spool.within(rows), rows
            if is_zarr:
                layout = _ZarrLayout(shape, (chunk, max(1, shape[1])))
                jobs.append(job(_write_chunks, *common, folder, output, layout))
            else:
                jobs.append(job(_write_part, *common, folder / names[n], output))
        runner.run(jobs, f"writing {destination.path}")


def _write_labels(destination: Destination, tables: Iterable[Any] | None) -> Location | None:
    """Those of an array. With none, an older file of ours is removed, as it is no longer true."""
    if destination.side_files is None:
        return None
    labels, receipt = (file.resolve() for file in destination.side_files)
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
    return destination.side_files[0]


def write_output(
    destination: Destination, columns: Columns, spool: Spool, runner: Runner
) -> Location | None:
    """Write one row for each in the spool. Returns the file of labels, if one was needed."""
    kind = destination.kind
    rows = slice(0, spool.pieces[-1].stop)
    has_labels = bool(next(columns.batches(spool.pieces, rows))[0])
    labels = (pa.table(each) for each, _ in columns.batches(spool.pieces, rows))
    side_file = _write_labels(destination, labels if has_labels else None)

    def batches() -> Iterator[tuple[dict[str, Any], Array]]:
        for piece in spool.pieces:
            yield from columns.batches([piece], rows)
            if not spool.is_resumable:  # so that the disk need not hold both
                piece.path.unlink()

    if destination.is_by_workers:
        _write_parts(destination, columns, spool, runner)
        return side_file
    with replacing(destination.path) as draft:
        if kind == "npy":
            with draft.open("wb") as file:
                header = {"descr": columns.dtype.str, "fortran_order": False}
                np.lib.format.write_array_header_1_0(
                    file, header | {"shape": (rows.stop, len(columns.names))}
                )
                for _, values in batches():
                    file.write(values.tobytes())
        else:
            write_tables(draft, (columns.table(*each) for each in batches()), kind == "csv")
    return side_file
