"""Writing results in row order: one file by the driver, or parts by workers."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from dask.tokenize import tokenize

from ..data.arrays import Array, DType
from ..errors import InputError, import_extra
from ..parallel import costs
from ..parallel.atomic import (
    check_writable,
    clear_stale,
    naming_a_full_disk,
    remove,
    replacing,
    saving,
)
from ..parallel.jobs import job
from ..parallel.runner import Runner
from ..parallel.spans import spans
from .spool import Piece, Spool
from .tables.writing import write_tables

_KINDS = {
    ".csv": "csv",
    ".npy": "npy",
    ".zarr": "zarr",
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
}
_MARKER = "_kpca"  # so that only a folder of our own parts is ever replaced
_MOST_PARTS = 2000


@dataclass(frozen=True)
class Destination:
    path: Path
    kind: str  # "csv", "parquet", "npy", "zarr", or "parts" for a folder of Parquet

    @classmethod
    def checked(cls, name: str) -> "Destination":
        path = Path(name)
        kind = _KINDS.get(path.suffix.lower())
        if kind != "zarr" and (name.endswith(os.sep) or (path / _MARKER).exists()):
            kind = "parts"
        if kind is None:
            raise InputError(
                f"Cannot tell the format of {name}. End it in .npy, .parquet, .csv or .zarr, or in "
                "/ for a folder of Parquet parts."
            )
        markers = {"zarr": ("zarr.json", ".zarray"), "parts": (_MARKER,)}.get(kind, ())
        is_ours = any((path / marker).exists() for marker in markers)
        if (
            kind == "parts"
            and not is_ours
            and path.exists()
            and (path.is_file() or any(path.iterdir()))
        ):
            raise InputError(f"{name} holds something that kpca did not write. Name a new folder.")
        check_writable(path, folder_allowed=is_ours or kind == "parts")
        if kind == "zarr":
            import_extra("zarr", "zarr")
        return cls(path, kind)

    @property
    def is_by_workers(self) -> bool:
        return self.kind in ("parts", "zarr")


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
    columns: Columns, pieces: list[Piece], rows: slice, target: Path, done: Path, output: Path
) -> None:
    with naming_a_full_disk(output):
        if target.suffix == ".parquet":
            with saving(target) as draft:
                write_tables(
                    draft, (columns.table(*each) for each in columns.batches(pieces, rows)), False
                )
        else:
            values = np.concatenate([values for _, values in columns.batches(pieces, rows)])
            import_extra("zarr", "zarr").open_array(str(target), mode="r+")[rows] = values
        done.touch()


def _write_by_workers(
    destination: Destination, columns: Columns, spool: Spool, runner: Runner, draft: Path
) -> None:
    path, shape = destination.path.resolve(), (spool.pieces[-1].stop, len(columns.names))
    chunk = min(shape[0], max(1, costs.BATCH_VALUES // max(1, shape[1])))
    folder = draft
    if spool.is_resumable:  # under a name that the next run finds
        folder = path.with_name(
            f".{path.name}.{tokenize(spool.folder.name, columns.factors)[:12]}.resume"
        )
    for other in set(path.parent.glob(f".{glob.escape(path.name)}.*.resume")) - {folder}:
        remove(other)
    is_zarr, marks = destination.kind == "zarr", folder / ".done"
    if not marks.exists():
        remove(folder)
        if is_zarr:
            options = {"shape": shape, "chunks": (chunk, max(1, shape[1])), "dtype": columns.dtype}
            import_extra("zarr", "zarr").create_array(str(folder), **options)
        marks.mkdir(parents=True)
    # A zarr task holds all of its chunks, while a Parquet part is streamed and may grow.
    n_chunks = 2 if is_zarr else max(2, -(-shape[0] // (chunk * _MOST_PARTS)))
    parts = spans(shape[0], chunk * n_chunks)
    shared, finished = runner.broadcast(columns), set(os.listdir(marks))
    jobs = [
        job(
            _write_part,
            shared,
            spool.within(rows),
            rows,
            folder if is_zarr else folder / f"part-{n:05}.parquet",
            marks / str(n),
            path,
        )
        for n, rows in enumerate(parts)
        if str(n) not in finished
    ]
    runner.run(jobs, f"writing {destination.path}")
    clear_stale(folder)
    remove(marks)
    if not is_zarr:
        (folder / _MARKER).touch()
    folder.rename(draft)


def write_output(
    destination: Destination, columns: Columns, spool: Spool, runner: Runner
) -> Path | None:
    """Write one row for each in the spool. Returns the file of labels, if one was needed."""
    path, kind, rows = destination.path, destination.kind, slice(0, spool.pieces[-1].stop)
    has_labels = bool(next(columns.batches(spool.pieces, rows))[0])
    # An array cannot hold labels, so they go in a file beside it. An older one is removed.
    beside = path.with_name(f"{path.name}.rows.csv")
    if kind in ("npy", "zarr"):
        with replacing(beside) as draft:
            if has_labels:
                labels = (pa.table(each) for each, _ in columns.batches(spool.pieces, rows))
                write_tables(draft, labels, as_csv=True)

    def batches() -> Iterator[tuple[dict[str, Any], Array]]:
        for piece in spool.pieces:
            yield from columns.batches([piece], rows)
            if not spool.is_resumable:  # so that the disk need not hold both
                piece.path.unlink()

    with replacing(path) as draft:
        if destination.is_by_workers:
            _write_by_workers(destination, columns, spool, runner, draft)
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
    return beside if kind in ("npy", "zarr") and has_labels else None
