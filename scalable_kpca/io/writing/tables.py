"""Arrow tables as one CSV or Parquet file."""

import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv


def _inert(text: Any) -> Any:
    """Text that a spreadsheet would run as a formula, behind an apostrophe."""
    risky = pc.match_substring_regex(text, r"^\s*[=+\-@]|^[\t\r]")
    number = pc.match_substring_regex(text, r"^[+-]?[0-9]+(\.[0-9]*)?$")
    return pc.if_else(pc.and_not(risky, number), pc.binary_join_element_wise("'", text, ""), text)


def _spelled(value: Any) -> str | None:
    if isinstance(value, bytes):
        return (
            str(uuid.UUID(bytes=value))
            if len(value) == 16
            else value.decode(errors="backslashreplace")
        )
    return None if value is None else str(value)


def _for_csv(column: Any) -> Any:
    kind = column.type
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    return _inert(
        column.cast(pa.string())
        if is_text
        else pa.array(map(_spelled, column.to_pylist()), pa.string())
    )


def write_tables(path: Path, tables: Iterable[Any], as_csv: bool) -> None:
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        writer = None
        for table in tables:
            if as_csv:
                names = _inert(pa.array(table.column_names)).to_pylist()
                table = pa.table([*map(_for_csv, table.columns)], names)
            if writer is None:
                # Scores do not repeat, and the search for repeats would take most of the time.
                text = [each.name for each in table.schema if not pa.types.is_floating(each.type)]
                kind = csv.CSVWriter if as_csv else partial(pq.ParquetWriter, use_dictionary=text)
                writer = stack.enter_context(kind(file, table.schema))
            writer.write_table(table)
