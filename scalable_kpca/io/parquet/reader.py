"""Parquet: a file, a folder or a pattern, opened from its footers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...data.arrays import FLOAT32, FLOAT64, Array
from ...data.names import listed
from ...errors import InputError
from ...parallel import costs
from ...parallel.runner import Runner
from ...parallel.spans import extent
from ...storage.disk import Disk
from ...storage.locations import Location
from ...storage.requests import concurrently
from ..dataset import Dataset
from ..options import ReadOptions
from ..partitions import FROM_FOLDERS, folder_keys, key_types
from ..scratch import with_short_row_groups
from ..signatures import FileSignature
from ..table import A_LIST, BOOLEAN, Reader, Selection, Table, by_number, worth_of
from .footers import Footer
from .row_groups import Feature, RowGroups, Wanted
from .schemas import Schemas, element_type, has_nested_numbers, is_number


class _Column(NamedTuple):
    """A column of the table, which is a stored column or one element of its vectors."""

    name: str
    element: int


def _schemas(parts: list[Footer]) -> Schemas:
    """The columns that the parts store, and then those from the names of their folders."""
    schemas = Schemas()
    for part in parts:
        schemas.add(part.path, part.types)
    folder_types = key_types([part.keys for part in parts])
    for part in parts:
        schemas.add(part.path, {name: folder_types[name] for name in part.keys})
    return schemas


def _vector_lengths(parts: list[Footer]) -> dict[str, Array]:
    """For each column of vectors, their distinct lengths in the first part that has rows of it."""
    first_holders = {}
    for part in reversed(parts):
        for name, kind in part.types.items():
            if part.runs and element_type(kind) is not None:
                first_holders[name] = part
    lengths = {name: part.lengths(name) for name, part in first_holders.items()}
    return {name: found for name, found in lengths.items() if found.any()}


class _Parts:
    """The files of one table, with a column for each element of their vectors."""

    def __init__(self, parts: list[Footer], base: Location, scratch: Path) -> None:
        self.parts = parts
        self.base = base
        self.scratch = scratch
        self.schemas = _schemas(parts)
        self.lengths = _vector_lengths(parts)
        self.widths = {name: int(lengths.max()) for name, lengths in self.lengths.items()}
        self.columns = [
            _Column(name, element)
            for name in self.schemas.seen
            for element in range(self.widths.get(name, 1))
        ]

    def table(self) -> Table:
        names = []
        vectors: dict[str, list[int]] = {name: [] for name in self.widths}
        for position, (name, element) in enumerate(self.columns):
            if name in vectors:
                names.append(f"{name}[{element}]")
                vectors[name].append(position)
            else:
                names.append(name)

        return Table(
            names,
            self.read,
            unfit=self._by_position(self._unfit()),
            remarks=self._by_position(self._remarks()),
            vectors=vectors,
            worth=self._worth(),
        )

    def _by_position(self, texts: dict[str, str]) -> dict[int, str]:
        return {n: texts[name] for n, (name, _) in enumerate(self.columns) if name in texts}

    def _unfit(self) -> dict[str, str]:
        """Why each column is no feature unless it is asked for. A later reason replaces another."""
        unfit = {
            name: "not numeric"
            for name in self.schemas.seen
            if not any(map(is_number, self.schemas.kinds(name)))
        }
        unfit |= self.parts[0].spelled_amounts()
        for part in self.parts:
            unfit |= part.unfit
        return unfit | dict.fromkeys(self.widths, A_LIST)

    def _remarks(self) -> dict[str, str]:
        booleans = [name for name in self.schemas.seen if self.schemas.kinds(name) == [pa.bool_()]]
        from_folders = folder_keys(self.parts[0].path, self.base)
        return dict.fromkeys(booleans, BOOLEAN) | dict.fromkeys(from_folders, FROM_FOLDERS)

    def _worth(self) -> dict[str, float]:
        """How many plain columns each column of nested numbers counts for."""
        worth = {}
        for name in self.schemas.seen:
            kind = self.schemas.kinds(name)[0]
            if not has_nested_numbers(kind):
                continue
            lengths = self.lengths.get(name)
            if lengths is None or len(lengths) > 1:
                worth[name] = worth_of(None, has_fractions=False)
            else:
                worth[name] = worth_of(lengths[0], pa.types.is_floating(element_type(kind)))
        return worth

    def read(self, selection: Selection, runner: Runner) -> Dataset:
        wanted = self._wanted(selection)
        readers = []
        for part in self.parts:
            unstored = part.keys | part.ranges
            for groups, rows, n_bytes in part.runs:
                source = RowGroups(part.signature, groups, n_bytes, rows.start, wanted, unstored)
                readers.append(Reader(source, extent(rows), by_number(part.path, rows.start)))
        dataset = selection.dataset(readers, wanted.dtype, row_group=None)
        return with_short_row_groups(dataset, runner, self.scratch)

    def _wanted(self, selection: Selection) -> Wanted:
        features = self._features(selection)
        types = {name: self.schemas.unified(name) for name in features}
        label_types = self._label_types(selection.roles.labels)

        text = [name for name in features if name not in self.widths and not is_number(types[name])]
        if text:
            raise InputError(
                f"{listed(text)} is not numeric. Name it in --categorical, or change --columns."
            )

        number_types = {element_type(kind) or kind for kind in types.values()}
        dtype = FLOAT32 if number_types == {pa.float32()} else FLOAT64
        return Wanted(list(features.values()), len(selection.features), dtype, label_types)

    def _features(self, selection: Selection) -> dict[str, Feature]:
        """The selected columns, gathered by the stored column that they come from."""
        features: dict[str, Feature] = {}
        for place, position in enumerate(selection.features):
            name, element = self.columns[position]
            if name not in features:
                features[name] = Feature(name, self.widths.get(name), places=[], elements=[])
            features[name].places.append(place)
            features[name].elements.append(element)
        return features

    def _label_types(self, labels: list[str]) -> dict[str, Any]:
        types = {name: self.schemas.unified(name) for name in labels}
        # A code such as 007 in the name of a folder keeps its zeros when it is a label.
        folder_types = key_types([part.keys for part in self.parts], as_labels=True)
        for name, kind in folder_types.items():
            if name in types and kind == pa.string():
                types[name] = kind
        return types


def read_parquet(
    files: Mapping[Location, FileSignature], base: Location, options: ReadOptions, scratch: Path
) -> Table:
    n_skipped = options.skip_footer or 0
    parts = concurrently(lambda path: Footer(path, files[path], base, n_skipped), files)
    return _Parts(parts, base, scratch).table()


def read_as_parquet(table: pa.Table, copy: Disk, options: ReadOptions) -> Table:
    """A table that is in memory, by way of a scratch file that any task can read."""
    pq.write_table(table, copy, costs.SAMPLE_ROWS)
    return read_parquet({copy: FileSignature.of(copy)}, copy.parent, options, copy.parent)
