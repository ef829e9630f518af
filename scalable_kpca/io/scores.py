"""Streaming results to .npy, Parquet, CSV or zarr, in row order, whole or not at all."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from ..data.arrays import Array, DType
from ..data.rows import original_numbers
from ..errors import InputError, import_extra
from ..parallel import costs
from ..parallel.atomic import check_writable, replacing
from .dataset import Dataset

_TABLES = (".csv", ".parquet", ".parq", ".pq")
_ARRAYS = (".npy", ".zarr")


@dataclass(frozen=True)
class Output:
    names: list[str]
    dtype: DType
    blocks: Iterable[Array]
    # How a table shows a column, where that is not as a plain number.
    formats: dict[str, Callable[[Array], Any]] = field(default_factory=dict)


def check_output(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in _TABLES + _ARRAYS:
        raise InputError(
            f"Cannot tell the format of {path}. End it in .npy, .parquet, .csv or .zarr."
        )
    is_store = (path / "zarr.json").exists() or (path / ".zarray").exists()
    check_writable(path, folder_allowed=suffix == ".zarr" and is_store)
    if suffix == ".zarr":
        import_extra("zarr", "zarr")


def _inert(text: Any) -> Any:
    """Text that a spreadsheet would run as a formula, behind an apostrophe."""
    risky = pc.match_substring_regex(text, r"^\s*[=+\-@]|^[\t\r]")
    number = pc.match_substring_regex(text, r"^[+-]?[0-9]+(\.[0-9]*)?$")
    return pc.if_else(pc.and_not(risky, number), pc.binary_join_element_wise("'", text, ""), text)


@contextmanager
def _table_writer(path: Path, as_csv: bool) -> Iterator[Callable[[Any], None]]:
    with ExitStack() as stack:
        writers: list[Any] = []

        def write(table: Any) -> None:
            if as_csv:
                is_text = (pa.types.is_string, pa.types.is_large_string)
                columns = [
                    _inert(each.cast(pa.string()))
                    if any(test(each.type) for test in is_text)
                    else each
                    for each in table.columns
                ]
                table = pa.table(columns, _inert(pa.array(table.column_names)).to_pylist())
            if not writers:
                writer = csv.CSVWriter if as_csv else pq.ParquetWriter
                writers.append((stack.enter_context(writer(str(path), table.schema)), table.schema))
            writers[0][0].write_table(table.cast(writers[0][1]))

        yield write


@contextmanager
def _array_writer(
    path: Path, as_zarr: bool, shape: tuple[int, int], dtype: DType
) -> Iterator[Callable[[int, Array], object]]:
    if as_zarr:
        chunks = (min(shape[0], max(1, costs.BATCH_VALUES // max(1, shape[1]))), max(1, shape[1]))
        options = {"chunks": chunks, "dtype": dtype, "config": {"write_empty_chunks": True}}
        array = import_extra("zarr", "zarr").create_array(str(path), shape=shape, **options)
        yield lambda start, block: array.__setitem__(slice(start, start + len(block)), block)
        return
    with path.open("wb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda start, block: file.write(np.ascontiguousarray(block, dtype).tobytes())


class _Labels:
    """The id and the input row of each output row, handed out in order."""

    def __init__(self, dataset: Dataset) -> None:
        self._name, self._dropped = dataset.id_name, dataset.dropped
        self._ids = dataset.ids() if dataset.ids else None
        self._held: Any = None
        self._held_from = 0
        self.wanted = self._ids is not None or self._dropped is not None

    def next(self, start: int, count: int) -> dict[str, Any]:
        rows, labels = np.arange(start, start + count), {}
        if self._dropped is not None:
            labels["input_row"] = rows = original_numbers(rows, self._dropped)
        if self._ids is not None and self._name is not None:
            pieces = [next(self._ids) if self._held is None else self._held]
            while self._held_from + sum(map(len, pieces)) <= rows[-1]:
                pieces.append(next(self._ids).cast(pieces[0].type))
            held = pa.concat_arrays(pieces)
            labels = {self._name: held.take(rows - self._held_from)} | {
                f"{name}_" if name == self._name else name: value for name, value in labels.items()
            }
            self._held, self._held_from = held[rows[-1] + 1 - self._held_from :], rows[-1] + 1
        return labels


def write_output(path: Path, output: Output, dataset: Dataset) -> Path | None:
    """Write one row for each row of the dataset. Returns the file of labels, if one was needed."""
    suffix, labels = path.suffix.lower(), _Labels(dataset)
    # An array cannot hold ids, so they go in a file beside it.
    beside = path.with_name(f"{path.name}.rows.csv")
    with ExitStack() as renames, ExitStack() as writers:
        write_table = write_array = None
        draft = renames.enter_context(replacing(path))
        if suffix in _TABLES:
            write_table = writers.enter_context(_table_writer(draft, suffix == ".csv"))
        else:
            shape = dataset.rows.n_rows, len(output.names)
            write_array = writers.enter_context(
                _array_writer(draft, suffix == ".zarr", shape, output.dtype)
            )
            if labels.wanted:
                write_table = writers.enter_context(
                    _table_writer(renames.enter_context(replacing(beside)), True)
                )
        start = 0
        for block in output.blocks:
            columns = list(labels.next(start, len(block)).items())
            if write_array:
                write_array(start, block)
            else:
                columns += [
                    (name, output.formats.get(name, np.ascontiguousarray)(values))
                    for name, values in zip(output.names, block.T, strict=True)
                ]
            if write_table:
                write_table(
                    pa.table([values for _, values in columns], [name for name, _ in columns])
                )
            start += len(block)
    if suffix in _ARRAYS and not labels.wanted:
        beside.unlink(missing_ok=True)  # it described the array that was just replaced
    return beside if suffix in _ARRAYS and labels.wanted else None
