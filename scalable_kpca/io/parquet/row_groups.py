"""Reading Parquet row groups, in a task, as features and labels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...data.arrays import DType
from ...data.sources import Batch, Source
from ...errors import InputError
from ...parallel import costs
from ...storage.locations import Location
from ..signatures import FileSignature
from .schemas import NO_LENGTH, lengths, numbers, vectors

# So few rows at the start of a row group are not worth fetching all of it.
_FEW_ROWS = 2000
_BUFFER_BYTES = 1 << 18
# A batch of wide rows is not made shorter than this to save memory.
_LEAST_BATCH_ROWS = 1024


def opened(path: Location, n_bytes: float = math.inf) -> Any:
    """A Parquet file from which about so many bytes will be read.

    A store gives them in few requests, if they can be held at once.
    """
    at_once = not path.is_local and n_bytes < costs.FETCHED_BYTES
    return pq.ParquetFile(
        path.readable(),
        buffer_size=_BUFFER_BYTES,
        pre_buffer=at_once,
        page_checksum_verification=True,
    )


class Feature(NamedTuple):
    """Where a column's values go among the features.

    Attributes
    ----------
    width
        The length of the column's vectors, or None if it holds plain numbers.
    places
        The positions among the features that the column fills.
    elements
        For each of those positions, the element of the vector that goes there.
    """

    name: str
    width: int | None
    places: list[int]
    elements: list[int]


class Wanted(NamedTuple):
    """What is read of every part."""

    features: Sequence[Feature]
    width: int
    dtype: DType
    label_types: Mapping[str, Any]


@dataclass(frozen=True)
class RowGroups(Source):
    """Consecutive row groups of one file.

    Attributes
    ----------
    first_row
        The number in the file of the first row of these groups.
    unstored
        The columns that the file does not hold: the keys of its folders, and an index that is
        only a range.
    """

    signature: FileSignature
    groups: range
    n_bytes: int
    first_row: int
    wanted: Wanted
    unstored: Mapping[str, str | range | None]

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        most_rows = max(_LEAST_BATCH_ROWS, costs.BATCH_VALUES // (self.wanted.width + 1))
        step = min(step, most_rows)
        names = {*labels, *(feature.name for feature in self.wanted.features)}
        n_bytes = self.n_bytes if rows.stop > _FEW_ROWS else math.inf

        start = 0
        with self.signature.reading(), opened(self.signature.path, n_bytes) as file:
            stored = [name for name in file.schema_arrow.names if name in names]
            for batch in file.iter_batches(step, self.groups, stored, use_threads=False):
                low = max(rows.start - start, 0)
                high = min(rows.stop - start, len(batch))
                if high > low:
                    yield self._converted(batch[low:high], labels, self.first_row + start + low)
                start += len(batch)
                if start >= rows.stop:
                    break
        # Arrow would keep its freed buffers, which count against a worker's memory.
        pa.default_memory_pool().release_unused()

    def without_features(self) -> "RowGroups":
        return replace(self, wanted=self.wanted._replace(features=(), width=0))

    def _column(self, batch: Any, name: str, first_row: int) -> Any:
        value = self.unstored.get(name)
        if isinstance(value, range):
            return pa.array(value[first_row : first_row + len(batch)], pa.int64())
        if batch.schema.get_field_index(name) >= 0:
            return batch[name]
        # The value is a folder's key, or None if only other parts have this column.
        return pa.repeat(value, len(batch))

    def _converted(self, batch: Any, labels: Sequence[str], first_row: int) -> Batch:
        """The features and labels of an Arrow batch, which starts at this row of the file."""
        features, width, dtype, label_types = self.wanted
        values = np.empty((len(batch), width), dtype)
        for name, length, places, elements in features:
            column = self._column(batch, name, first_row)
            if length is None or pa.types.is_null(column.type):
                values[:, places] = numbers(column, dtype)[:, None]
            else:
                _check_lengths(name, column, length, self.signature.path)
                values[:, places] = vectors(column, length, dtype)[:, elements]

        label_columns = {
            name: self._column(batch, name, first_row).cast(label_types[name]) for name in labels
        }
        return Batch(values, label_columns)


def _check_lengths(name: str, column: Any, length: int, path: object) -> None:
    others = set(np.unique(lengths(column)).tolist()) - {NO_LENGTH, length}
    if others:
        raise InputError(
            f"The lists in {name!r} have different lengths, such as {length} and {others.pop()} in "
            f"{path}. Make them equal, or leave the column out with --exclude."
        )
