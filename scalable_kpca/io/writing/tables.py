"""Arrow tables as one CSV or Parquet file."""

import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

_UUID_BYTES = 16


def _inert(text: Any) -> Any:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    is_risky = pc.match_substring_regex(text, r"^\s*[=+\-@]|^[\t\r]")
    is_number = pc.match_substring_regex(text, r"^[+-]?[0-9]+(\.[0-9]*)?$")
    quoted = pc.binary_join_element_wise("'", text, "")
    return pc.if_else(pc.and_not(is_risky, is_number), quoted, text)


def as_text(value: Any) -> str | None:
    if value is None:
        return None
    if not isinstance(value, bytes):
        return str(value)
    if len(value) == _UUID_BYTES:
        return str(uuid.UUID(bytes=value))
    return value.decode(errors="backslashreplace")


def _for_csv(column: Any) -> Any:
    kind = column.type
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return _inert(column.cast(pa.string()))
    return _inert(pa.array(map(as_text, column.to_pylist()), pa.string()))


def _writer(file: Any, schema: Any, as_csv: bool) -> Any:
    if as_csv:
        return csv.CSVWriter(file, schema)
    # Scores do not repeat, and the search for repeats would take most of the time.
    may_repeat = [column.name for column in schema if not pa.types.is_floating(column.type)]
    return pq.ParquetWriter(file, schema, use_dictionary=may_repeat)


def write_tables(path: Path, tables: Iterable[Any], as_csv: bool) -> None:
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        writer = None
        for table in tables:
            if as_csv:
                names = _inert(pa.array(table.column_names)).to_pylist()
                table = pa.table([_for_csv(column) for column in table.columns], names)
            if writer is None:
                writer = stack.enter_context(_writer(file, table.schema, as_csv))
            writer.write_table(table)
