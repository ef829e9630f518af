"""What one Parquet file says of itself, in its footer and its first rows."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...data.arrays import Array
from ...data.names import listed
from ...errors import InputError
from ...storage.locations import Location
from ..partitions import folder_keys
from ..signatures import FileSignature
from ..sniffing.numbers import unit_of
from ..sniffing.records import are_mostly_numbers
from ..table import SPELLED
from .row_groups import opened
from .schemas import lengths, plain

_PEEKED_ROWS = 256
_RUN_BYTES, _RUN_FOOTERS = 1 << 21, 20  # that one read should at least be worth


class Footer:
    def __init__(
        self, path: Location, signature: FileSignature, base: Location, n_skipped: int
    ) -> None:
        with signature.reading():
            footer = pq.read_metadata(path.readable())
        schema = footer.schema.to_arrow_schema()
        if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
            raise InputError(f"{path} has two columns named {listed(repeated)}. Rename one.")
        self.path = path
        self.signature = signature
        self.runs = list(_runs(footer, n_skipped))
        self.types = dict(zip(schema.names, schema.types, strict=True))
        # polars and DuckDB may store a key in the part too, where it has its true type.
        self.keys = {k: v for k, v in folder_keys(path, base).items() if k not in self.types}
        self.unfit, self.ranges = _known_to_pandas(schema, footer.num_rows)
        self.types |= dict.fromkeys(self.ranges, pa.int64())

    def _first(self, names: list[str]) -> Iterator[Any]:
        with self.signature.reading(), opened(self.path) as file:
            yield from file.iter_batches(_PEEKED_ROWS, columns=names, use_threads=False)

    def lengths(self, name: str) -> Array:
        """Those of the first vectors in a column."""
        found = (np.setdiff1d(lengths(batch[name]), -1) for batch in self._first([name]))
        return next(filter(len, found), np.empty(0, int))

    def spelled_amounts(self) -> dict[str, str]:
        """Text columns of fractions or money, as when a table was copied without its types."""
        names = [n for n in self.types if plain(self.types[n]) in (pa.string(), pa.large_string())]
        first = next(self._first(names), None) if names else None
        cells = {name: [*filter(None, first[name].to_pylist())] for name in names if first}
        return {
            name: SPELLED
            for name, own in cells.items()
            if are_mostly_numbers(own) and (unit_of(own) or any("." in cell for cell in own))
        }


def _runs(footer: Any, n_skipped: int) -> Iterator[tuple[range, slice, int]]:
    """Row groups, with their rows and bytes. Small ones are joined, to read the footer less."""
    first = start = stop = n_bytes = 0
    least = max(_RUN_BYTES, _RUN_FOOTERS * footer.serialized_size)
    end = footer.num_rows - n_skipped
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        stop = stop + group.num_rows
        n_bytes = n_bytes + group.total_byte_size
        if start < end and (n_bytes > least or number == footer.num_row_groups - 1):
            yield range(first, number + 1), slice(start, min(stop, end)), n_bytes
            first = number + 1
            start = stop
            n_bytes = 0


def _known_to_pandas(schema: Any, n_rows: int) -> tuple[dict[str, str], dict[str, range]]:
    """Why some columns are no measurements; and an index that only the metadata holds."""
    metadata = schema.pandas_metadata or {}
    ranges = {}
    unfit = {
        each["field_name"]: "categories or periods"
        for each in metadata.get("columns", [])
        if each["pandas_type"] == "categorical" or each["numpy_type"].startswith("period")
    }
    for index in metadata.get("index_columns", []):
        if isinstance(index, str):
            unfit[index] = "row index"
            continue
        name = str(index["name"])
        values = range(index["start"], index["stop"], index["step"])
        if index["name"] is not None and name not in schema.names and len(values) == n_rows:
            unfit[name] = "row index"
            ranges[name] = values
    return unfit, ranges
