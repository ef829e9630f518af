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
from .schemas import lengths, numbers, vectors

_FEW_ROWS = 2000  # at the start of a row group, which are not worth fetching all of it


def opened(path: Location, n_bytes: float = math.inf) -> Any:
    """To read so many bytes. A store gives them in few requests, if they can be held at once."""
    at_once = not path.is_local and n_bytes < costs.FETCHED_BYTES
    return pq.ParquetFile(
        path.readable(), buffer_size=1 << 18, pre_buffer=at_once, page_checksum_verification=True
    )


class Feature(NamedTuple):
    """Where a column's values go among the features."""

    name: str
    width: int | None  # of a vector
    places: list[int]
    elements: list[Any]  # of a vector, those that go there


class Wanted(NamedTuple):
    """What is read of every part."""

    features: Sequence[Feature]
    width: int
    dtype: DType
    label_types: Mapping[str, Any]


@dataclass(frozen=True)
class RowGroups(Source):
    signature: FileSignature
    groups: range
    n_bytes: int
    first_row: int  # in the file
    wanted: Wanted
    unstored: Mapping[str, str | range | None]  # a folder's key, or an index that is only a range

    def batches(self, rows: slice, step: int, labels: Sequence[str] = ()) -> Iterator[Batch]:
        start = 0
        step = min(step, max(1024, costs.BATCH_VALUES // (self.wanted.width + 1)))
        names = {*labels, *(feature.name for feature in self.wanted.features)}
        n_bytes = self.n_bytes if rows.stop > _FEW_ROWS else math.inf
        with self.signature.reading(), opened(self.signature.path, n_bytes) as file:
            stored = [name for name in file.schema_arrow.names if name in names]
            for batch in file.iter_batches(step, self.groups, stored, use_threads=False):
                low = max(rows.start - start, 0)
                start = start + len(batch)
                if (high := len(batch) - max(start - rows.stop, 0)) > low:
                    yield self._converted(
                        batch[low:high], labels, self.first_row + start - len(batch) + low
                    )
                if start >= rows.stop:
                    break
        # Arrow would keep its freed buffers, which count against a worker's memory.
        pa.default_memory_pool().release_unused()

    def without_features(self) -> "RowGroups":
        return replace(self, wanted=self.wanted._replace(features=(), width=0))

    def _converted(self, batch: Any, labels: Sequence[str], first: int) -> Batch:
        features, width, dtype, types = self.wanted

        def column(name: str) -> Any:
            if isinstance(value := self.unstored.get(name), range):
                return pa.array(value[first : first + len(batch)], pa.int64())
            is_stored = batch.schema.get_field_index(name) >= 0
            return batch[name] if is_stored else pa.repeat(value, len(batch))

        values = np.empty((len(batch), width), dtype)
        for name, length, places, elements in features:
            if pa.types.is_null((found := column(name)).type) or length is None:
                values[:, places] = numbers(found, dtype)[:, None]
            else:
                _check_lengths(name, found, length, self.signature.path)
                values[:, places] = vectors(found, length, dtype)[:, elements]
        return Batch(values, {name: column(name).cast(types[name]) for name in labels})


def _check_lengths(name: str, column: Any, length: int, path: object) -> None:
    if others := set(np.unique(lengths(column)).tolist()) - {-1, length}:
        raise InputError(
            f"The lists in {name!r} have different lengths, such as {length} and {others.pop()} in "
            f"{path}. Make them equal, or leave the column out with --exclude."
        )
