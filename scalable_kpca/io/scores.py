"""Writing results in row order: one file by the driver, or parts by workers.

It only copies from the spool, which is all that a stopped run needs to keep.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.arrays import Array, DType
from ..errors import InputError, import_extra
from ..parallel import costs
from ..parallel.jobs import job
from ..parallel.runner import Runner
from ..parallel.spans import spans
from ..storage.atomic import (
    check_writable,
    files_of,
    flush,
    naming_a_full_disk,
    replacing,
    saving,
    together,
)
from ..storage.claims import claims_in, clear_unless_held
from ..storage.ownership import RECEIPT, is_ours, read_receipt, write_receipt
from .spool import Piece, Spool
from .tables.writing import write_tables

_KINDS = {
    ".csv": "csv",
    ".npy": "npy",
    ".zarr": "zarr",
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
}
_MOST_PARTS = 2000


@dataclass(frozen=True)
class Destination:
    path: Path
    kind: str  # "csv", "parquet", "npy", "zarr", or "parts" for a folder of Parquet

    @classmethod
    def checked(cls, name: str) -> "Destination":
        path = Path(name)
        kind = _KINDS.get(path.suffix.lower())
        if kind != "zarr" and (name.endswith(os.sep) or (path / RECEIPT).exists()):
            kind = "parts"
        if kind is None:
            raise InputError(
                f"Cannot tell the format of {name}. End it in .npy, .parquet, .csv or .zarr, or in "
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
    def side_files(self) -> tuple[Path, Path] | None:
        """An array cannot hold labels, so they go in a file beside it, which has a receipt."""
        labels = self.path.with_name(f"{self.path.name}.rows.csv")
        return (labels, Path(f"{labels}.receipt")) if self.kind in ("npy", "zarr") else None

    def check_room_for_labels(self) -> None:
        if self.side_files is None:
            return
        labels, receipt = self.side_files
        for file, is_own in ((labels, is_ours(labels, receipt)), (receipt, read_receipt(receipt))):
            if os.path.lexists(file) and not is_own:
                raise InputError(
                    f"The ids of {self.path} need the name {file}, but kpca did not write that "
                    "file as it is now. Move it, or choose another output name."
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
    columns: Columns, pieces: list[Piece], rows: slice, target: Path, output: Path
) -> None:
    """To a Parquet file of their own, or to their chunks of a zarr store."""
    batches = columns.batches(pieces, rows)
    with naming_a_full_disk(output):
        if target.suffix == ".parquet":
            with saving(target) as draft:
                write_tables(draft, (columns.table(*each) for each in batches), as_csv=False)
        else:
            array = import_extra("zarr", "zarr").open_array(target, mode="r+")
            array[rows] = np.concatenate([values for _, values in batches])


def _write_parts(
    destination: Destination, columns: Columns, spool: Spool, runner: Runner, folder: Path
) -> None:
    shape, is_zarr = (spool.pieces[-1].stop, len(columns.names)), destination.kind == "zarr"
    chunk = min(shape[0], max(1, costs.BATCH_VALUES // max(1, shape[1])))
    # The folder that it replaces may be private.
    folder.mkdir(0o700 if destination.path.exists() else 0o777)
    if is_zarr:
        options = {"shape": shape, "chunks": (chunk, max(1, shape[1])), "dtype": columns.dtype}
        import_extra("zarr", "zarr").create_array(folder, **options)
    # A zarr task holds all of its chunks, while a Parquet part is streamed and may grow.
    n_chunks = 2 if is_zarr else max(2, -(-shape[0] // (chunk * _MOST_PARTS)))
    shared, jobs, output = runner.broadcast(columns), [], destination.path.resolve()
    for n, rows in enumerate(spans(shape[0], chunk * n_chunks)):
        target = folder if is_zarr else folder / f"part-{n:05}.parquet"
        jobs.append(job(_write_part, shared, spool.within(rows), rows, target, output))
    runner.run(jobs, f"writing {destination.path}")
    for draft in claims_in(folder, ".+"):  # of killed workers, on whatever node
        clear_unless_held(draft)
    flush(folder)
    names = ((file.relative_to(folder).as_posix(), file) for file in files_of(folder))
    write_receipt(folder / RECEIPT, names)


def _write_labels(destination: Destination, tables: Iterable[Any] | None) -> Path | None:
    """Those of an array. With none, an older file of ours is removed, as it is no longer true."""
    if destination.side_files is None:
        return None
    labels, receipt = destination.side_files
    if tables is None:
        with together() as outputs:
            if is_ours(labels, receipt):
                outputs.drafts |= {labels: None, receipt: None}
        return None
    destination.check_room_for_labels()
    with replacing(labels) as draft:
        write_tables(draft, tables, as_csv=True)
    with replacing(receipt) as own:
        write_receipt(own, [(labels.name, draft)])
    return labels


def write_output(
    destination: Destination, columns: Columns, spool: Spool, runner: Runner
) -> Path | None:
    """Write one row for each in the spool. Returns the file of labels, if one was needed."""
    kind, rows = destination.kind, slice(0, spool.pieces[-1].stop)
    has_labels = bool(next(columns.batches(spool.pieces, rows))[0])
    labels = (pa.table(each) for each, _ in columns.batches(spool.pieces, rows))
    side_file = _write_labels(destination, labels if has_labels else None)

    def batches() -> Iterator[tuple[dict[str, Any], Array]]:
        for piece in spool.pieces:
            yield from columns.batches([piece], rows)
            if not spool.is_resumable:  # so that the disk need not hold both
                piece.path.unlink()

    with replacing(destination.path, as_folder=destination.is_by_workers) as draft:
        if destination.is_by_workers:
            _write_parts(destination, columns, spool, runner, draft)
        elif kind == "npy":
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
