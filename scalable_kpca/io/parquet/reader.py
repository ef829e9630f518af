"""Parquet: a file, a folder or a pattern, opened from its footers."""

from collections.abc import Mapping
from pathlib import Path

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


def _worth(kind: pa.DataType, lengths: Array | None) -> float:
    if lengths is None or len(lengths) > 1:
        return worth_of(None, has_fractions=False)
    return worth_of(lengths[0], pa.types.is_floating(element_type(kind)))


def read_parquet(
    files: Mapping[Location, FileSignature], base: Location, options: ReadOptions, scratch: Path
) -> Table:
    n_skipped = options.skip_footer or 0
    parts = concurrently(lambda path: Footer(path, files[path], base, n_skipped), files)
    of_keys = key_types(keys := [part.keys for part in parts])
    schemas = Schemas()
    for part in parts:
        schemas.add(part.path, part.types)
    for part in parts:
        schemas.add(part.path, {name: of_keys[name] for name in part.keys})
    # Of each vector column, the first part that has rows.
    holders = {n: p for p in parts[::-1] for n in p.types if p.runs and element_type(p.types[n])}
    lengths = {name: found for name in holders if (found := holders[name].lengths(name)).any()}
    widths = {name: int(found[-1]) for name, found in lengths.items()}
    columns = [(name, n) for name in schemas.seen for n in range(widths.get(name, 1))]

    def read(selection: Selection, runner: Runner) -> Dataset:
        chosen: dict[str, Feature] = {}
        for place, (name, element) in enumerate(columns[n] for n in selection.features):
            chosen.setdefault(name, Feature(name, widths.get(name), [], [])).places.append(place)
            chosen[name].elements.append(element)
        types = {name: schemas.unified(name) for name in [*chosen, *selection.roles.labels]}
        if text := [name for name in chosen if name not in widths and not is_number(types[name])]:
            raise InputError(
                f"{listed(text)} is not numeric. Name it in --categorical, or change --columns."
            )
        is_single = {element_type(types[name]) or types[name] for name in chosen} == {pa.float32()}
        codes = {n: t for n, t in key_types(keys, as_labels=True).items() if t == pa.string()}
        labels = {name: codes.get(name, types[name]) for name in selection.roles.labels}
        dtype = FLOAT32 if is_single else FLOAT64
        readers = []
        wanted = Wanted([*chosen.values()], len(selection.features), dtype, labels)
        for part in parts:
            for run, rows, n_bytes in part.runs:
                unstored = part.keys | part.ranges
                source = RowGroups(part.signature, run, n_bytes, rows.start, wanted, unstored)
                readers.append(Reader(source, extent(rows), by_number(part.path, rows.start)))
        return with_short_row_groups(selection.dataset(readers, dtype, None), runner, scratch)

    kinds = {name: schemas.kinds(name) for name in schemas.seen}
    unfit = {name: "not numeric" for name in kinds if not any(map(is_number, kinds[name]))}
    unfit |= parts[0].spelled_amounts() | {n: why for p in parts for n, why in p.unfit.items()}
    unfit |= dict.fromkeys(widths, A_LIST)
    remarks = {name: BOOLEAN for name in kinds if kinds[name] == [pa.bool_()]}
    remarks |= dict.fromkeys(folder_keys(parts[0].path, base), FROM_FOLDERS)
    nested = {name: first for name, (first, *_) in kinds.items() if has_nested_numbers(first)}
    return Table(
        [f"{name}[{n}]" if name in widths else name for name, n in columns],
        read,
        unfit={n: unfit[name] for n, (name, _) in enumerate(columns) if name in unfit},
        remarks={n: remarks[name] for n, (name, _) in enumerate(columns) if name in remarks},
        vectors={own: [n for n, (name, _) in enumerate(columns) if name == own] for own in widths},
        worth={name: _worth(kind, lengths.get(name)) for name, kind in nested.items()},
    )


def read_as_parquet(table: pa.Table, copy: Disk, options: ReadOptions) -> Table:
    """A table that is in memory, by way of a scratch file that any task can read."""
    pq.write_table(table, copy, costs.SAMPLE_ROWS)
    return read_parquet({copy: FileSignature.of(copy)}, copy.parent, options, copy.parent)
