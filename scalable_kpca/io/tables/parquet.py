"""Parquet: a file, a folder or a glob. The driver reads footers; tasks read row groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...data.arrays import FLOAT32, FLOAT64, Array, DType
from ...data.rows import Part, Rows
from ...errors import InputError
from ...parallel import costs
from ..dataset import Dataset
from ..options import ReadOptions
from .columns import listed, select, suspicions


@dataclass(frozen=True)
class _RowGroup:
    path: str
    number: int
    columns: tuple[str, ...]
    dtype: DType
    missing: tuple[float, ...]

    def __getitem__(self, rows: slice) -> Array:
        out = np.empty((rows.stop - rows.start, len(self.columns)), self.dtype)
        options = {"columns": list(self.columns), "use_threads": False}
        start, batch_rows = 0, max(1024, costs.BATCH_VALUES // len(self.columns))
        # In batches, since a row group can be larger than the memory limit.
        with pq.ParquetFile(self.path, buffer_size=1 << 18, pre_buffer=False) as file:
            for batch in file.iter_batches(batch_rows, [self.number], **options):
                low, high = max(rows.start, start), min(rows.stop, start + len(batch))
                for position, name in enumerate(self.columns if high > low else ()):
                    piece = batch[name][low - start : high - start]
                    values = piece.cast(pa.from_numpy_dtype(self.dtype), safe=False)
                    out[low - rows.start : high - rows.start, position] = values.to_numpy(False)
                if (start := start + len(batch)) >= rows.stop:
                    break
        # Arrow would keep its freed buffers, which count against a worker's memory.
        pa.default_memory_pool().release_unused()
        if self.missing:
            out[np.isin(out, np.array(self.missing, self.dtype))] = np.nan
        return out


def _is_numeric(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def read_parquet(paths: list[Path], options: ReadOptions) -> Dataset:
    footers = [pq.read_metadata(path) for path in paths]
    schemas = [footer.schema.to_arrow_schema() for footer in footers]
    index = (schemas[0].pandas_metadata or {}).get("index_columns", [])
    unfit = {
        position: "row index" if column.name in index else "not numeric"
        for position, column in enumerate(schemas[0])
        if column.name in index or not _is_numeric(column.type)
    }
    selection = select(schemas[0].names, unfit, True, options)
    names = tuple(selection.feature_names)
    id_name = None if selection.id_position is None else selection.names[selection.id_position]
    kinds = set()
    for path, schema in zip(paths, schemas, strict=True):
        types = dict(zip(schema.names, schema.types, strict=True))
        bad = [name for name in names if name not in types or not _is_numeric(types[name])]
        if bad := bad + [name for name in [id_name] if name is not None and name not in types]:
            raise InputError(
                f"In {path}, {listed(bad)} is absent or not numeric. Give every file the same "
                "columns, or choose others with --columns."
            )
        kinds |= {types[name] for name in names}
    dtype = FLOAT32 if kinds == {pa.float32()} else FLOAT64
    parts = [
        Part(_RowGroup(str(path.resolve()), number, names, dtype, options.missing_numbers), size)
        for path, footer in zip(paths, footers, strict=True)
        for number in range(footer.num_row_groups)
        if (size := footer.row_group(number).num_rows)
    ]
    # A slice of a row group is decoded from the group's start, so groups are cut in few pieces.
    least = max((part.n_rows for part in parts), default=1) // 4
    rows = Rows(tuple(parts), len(names), dtype, len(names), column_names=names, least_block=least)
    starts = np.cumsum([0, *(footer.num_rows for footer in footers)])

    def locate(row: int) -> str:
        file = int(np.searchsorted(starts, row, side="right")) - 1
        return f"row {row - starts[file]} (counting from 0) of {paths[file]}"

    def ids() -> Iterator[Any]:
        for path in paths:
            with pq.ParquetFile(path) as file:
                for batch in file.iter_batches(columns=[id_name]):
                    column = (
                        batch[0].dictionary_decode()
                        if hasattr(batch[0], "dictionary")
                        else batch[0]
                    )
                    yield column

    notes = selection.notes() + suspicions(rows, names)
    return Dataset(rows, list(names), locate, notes, id_name, ids if id_name else None)
