"""What one Parquet file says of itself, in its footer and its first rows."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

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
from .schemas import NO_LENGTH, lengths, plain

# Each read of a file parses its footer again. So small row groups are joined into runs, of more
# than so many bytes, and more than so many times the size of the footer.
LEAST_RUN_BYTES = 1 << 21
_LEAST_RUN_FOOTERS = 20

_PEEKED_ROWS = 256
_TEXT_TYPES = (pa.string(), pa.large_string())


class Run(NamedTuple):
    """Consecutive row groups that are read together, with their rows in the file."""

    groups: range
    rows: slice
    n_bytes: int


class Footer:
    """One part of a table, without its last `n_skipped` rows.

    Attributes
    ----------
    types
        The Arrow type of each column.
    keys
        The columns that only the names of its folders give it.
    ranges
        The index, by its name, if pandas stored only the range of its values.
    unfit
        For each column that pandas knew to be no measurement, the reason.
    """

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
        keys = folder_keys(path, base)
        # polars and DuckDB may store a key in the part too, where it has its true type.
        self.keys = {name: value for name, value in keys.items() if name not in self.types}
        self.unfit, self.ranges = _known_to_pandas(schema, footer.num_rows)
        self.types |= dict.fromkeys(self.ranges, pa.int64())

    def _small_batches(self, names: list[str]) -> Iterator[Any]:
        with self.signature.reading(), opened(self.path) as file:
            yield from file.iter_batches(_PEEKED_ROWS, columns=names, use_threads=False)

    def lengths(self, name: str) -> Array:
        """The distinct lengths of the first vectors in a column, in ascending order."""
        for batch in self._small_batches([name]):
            found = np.setdiff1d(lengths(batch[name]), NO_LENGTH)
            if len(found) > 0:
                return found
        return np.empty(0, int)

    def spelled_amounts(self) -> dict[str, str]:
        """Text columns of fractions or money, as when a table was copied without its types."""
        names = [name for name, kind in self.types.items() if plain(kind) in _TEXT_TYPES]
        if not names:
            return {}
        batch = next(self._small_batches(names), None)
        if batch is None:
            return {}
        return {name: SPELLED for name in names if _holds_amounts(batch[name])}


def _holds_amounts(column: Any) -> bool:
    cells = [cell for cell in column.to_pylist() if cell]
    if not are_mostly_numbers(cells):
        return False
    return bool(unit_of(cells)) or any("." in cell for cell in cells)


def _runs(footer: Any, n_skipped: int) -> Iterator[Run]:
    least_bytes = max(LEAST_RUN_BYTES, _LEAST_RUN_FOOTERS * footer.serialized_size)
    n_rows = footer.num_rows - n_skipped
    first_group = 0
    start = 0
    stop = 0
    n_bytes = 0
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        stop += group.num_rows
        n_bytes += group.total_byte_size
        is_last = number == footer.num_row_groups - 1
        if start < n_rows and (n_bytes > least_bytes or is_last):
            yield Run(range(first_group, number + 1), slice(start, min(stop, n_rows)), n_bytes)
            first_group = number + 1
            start = stop
            n_bytes = 0


def _known_to_pandas(schema: Any, n_rows: int) -> tuple[dict[str, str], dict[str, range]]:
    """Why some columns are no measurements, and any index that only the metadata holds."""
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
