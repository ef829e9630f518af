"""Parquet: a file, a folder or a glob, opened from its footers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...data.arrays import FLOAT32, FLOAT64, Array
from ...data.rows import Rows
from ...errors import InputError
from ..columns import ID_NAME, listed, select
from ..dataset import Dataset, parts_of
from ..options import ReadOptions
from ..signatures import FileSignature
from .partitions import folder_keys, key_notes, key_types
from .row_groups import Feature, RowGroups, Wanted
from .schemas import Schemas, element_type, has_nested_numbers, is_number, lengths


def _runs(footer: Any, n_skipped: int) -> Iterator[tuple[range, int]]:
    """Row groups, with small ones joined, since each read of them also reads the footer."""
    first = n_rows = n_bytes = 0
    n_left = max(0, footer.num_rows - n_skipped)
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        n_rows, n_bytes = n_rows + group.num_rows, n_bytes + group.total_byte_size
        if (
            n_bytes > max(1 << 21, 20 * footer.serialized_size)
            or number == footer.num_row_groups - 1
        ):
            yield range(first, number + 1), min(n_rows, n_left)
            first, n_rows, n_bytes, n_left = number + 1, 0, 0, max(0, n_left - n_rows)


def _first_lengths(path: Path, name: str) -> Array:
    with pq.ParquetFile(path, buffer_size=1 << 18, pre_buffer=False) as file:
        for batch in file.iter_batches(256, columns=[name], use_threads=False):
            if ((found := np.unique(lengths(batch[name]))) >= 0).any():
                return found[found >= 0]
    return np.empty(0, int)


def _default_features(
    schemas: Schemas, widths: dict[str, Array], index: Sequence[Any], options: ReadOptions
) -> dict[str, str]:
    """Why columns are no features, unless they are asked for."""
    unfit = {
        name: "row index" if name in index else "not numeric"
        for name in schemas.seen
        if name in index or not any(map(is_number, schemas.kinds(name)))
    } | dict.fromkeys(widths, "a list; --columns can name it")
    if options.columns is not None or options.model_columns is not None:
        return unfit
    aside = {*options.exclude, *options.keep, *options.id_column, *options.categorical}
    scalars = [name for name in schemas.seen if name not in unfit]
    n_measured = sum(name not in aside and not ID_NAME.search(name) for name in scalars)
    nested = [
        name
        for name in schemas.seen
        if name not in aside and has_nested_numbers(schemas.kinds(name)[0])
    ]

    def outweighs(name: str) -> bool:
        if name not in widths or len(widths[name]) > 1:
            return n_measured < 2  # so that the columns beside it are not fitted in its place
        is_measured = pa.types.is_floating(element_type(schemas.kinds(name)[0]))
        return widths[name][0] > n_measured * (1 if is_measured else 4)

    if not (candidates := list(filter(outweighs, nested))):
        return unfit
    if len(candidates) > 1:
        raise InputError(
            f"{listed(candidates)} could each be the features. Name one with --columns."
        )
    if candidates[0] not in widths:
        raise InputError(
            f"{candidates[0]!r} holds numbers, but not as one list a row. Flatten it, or leave it "
            "out with --exclude."
        )
    del unfit[candidates[0]]
    return unfit | dict.fromkeys(scalars, f"beside the vectors in {candidates[0]}")


def read_parquet(
    paths: list[Path], signatures: list[FileSignature], base: Path, options: ReadOptions
) -> Dataset:
    schemas, runs, index, keys = Schemas(), [], [], []
    holders: dict[str, Path] = {}  # of each vector column, a part that has rows
    for path, signature in zip(paths, signatures, strict=True):
        with signature.reading():
            footer = pq.read_metadata(path)
        schema = footer.schema.to_arrow_schema()
        schemas.add(path, dict(zip(schema.names, schema.types, strict=True)))
        index += [
            name
            for name in (schema.pandas_metadata or {}).get("index_columns", [])
            if name not in index and isinstance(name, str)
        ]
        holders |= {
            each.name: holders.get(each.name, path)
            for each in schema
            if footer.num_rows and element_type(each.type)
        }
        runs.append(list(_runs(footer, options.skip_footer or 0)))
        # polars and DuckDB may store a key in the part too, where it has its true type.
        keys.append({k: v for k, v in folder_keys(path, base).items() if k not in schema.names})
    of_keys = key_types(keys)
    for path, own in zip(paths, keys, strict=True):
        schemas.add(path, {name: of_keys[name] for name in own})

    widths = {
        name: found
        for name, path in holders.items()
        if len(found := _first_lengths(path, name)) and found[-1]
    }
    unfit = _default_features(schemas, widths, index, options)
    columns = [
        (name, n)
        for name in schemas.seen
        for n in (range(widths[name][-1]) if name in widths else [None])
    ]
    groups = {name: [p for p, (own, _) in enumerate(columns) if own == name] for name in widths}
    selection = select(
        [name if n is None else f"{name}[{n}]" for name, n in columns],
        {place: unfit[name] for place, (name, _) in enumerate(columns) if name in unfit},
        True,
        options,
        groups,
    )
    chosen: dict[str, list[tuple[int, Any]]] = {}
    for place, (name, element) in enumerate(columns[position] for position in selection.features):
        chosen.setdefault(name, []).append((place, element))
    for name in widths.keys() & chosen if options.model and options.columns is None else ():
        if [element for _, element in chosen[name]] == [
            *range(count := len(chosen[name]))
        ] and count < widths[name][-1]:
            raise InputError(
                f"The lists in {name!r} hold {widths[name][-1]} values, but the model was fitted "
                f"on {count}. Fit again, or name the ones to use with --columns."
            )
    types = {name: schemas.unified(name) for name in [*chosen, *selection.roles.labels]}
    if text := [name for name in chosen if name not in widths and not is_number(types[name])]:
        raise InputError(
            f"{listed(text)} is not numeric. Name it with --categorical, or choose other --columns."
        )
    is_single = {element_type(types[name]) or types[name] for name in chosen} == {pa.float32()}
    features = [
        Feature(
            name,
            np.array(places),
            *((int(widths[name][-1]), np.array(elements)) if name in widths else ()),
        )
        for name, pairs in chosen.items()
        for places, elements in [zip(*pairs, strict=True)]
    ]
    names, dtype = selection.feature_names, FLOAT32 if is_single else FLOAT64
    label_types = types | {
        name: kind for name, kind in key_types(keys, as_labels=True).items() if kind == pa.string()
    }
    wanted = Wanted(
        features, len(names), dtype, {n: label_types[n] for n in selection.roles.labels}
    )
    readers = [
        (RowGroups(signature, run, wanted, own), n_rows)
        for signature, own, of_file in zip(signatures, keys, runs, strict=True)
        for run, n_rows in of_file
    ]
    rows = Rows(parts_of(readers, None), len(names), dtype, len(names) or 1, column_names=names)
    starts = np.cumsum([0, *(sum(n_rows for _, n_rows in of_file) for of_file in runs)])

    def locate(row: int) -> str:
        file = int(np.searchsorted(starts, row, side="right")) - 1
        return f"row {row - starts[file]} (counting from 0) of {paths[file]}"

    notes = selection.notes() + key_notes(folder_keys(paths[0], base), names)
    if flags := [name for name in chosen if pa.types.is_boolean(types[name])]:
        notes.append(f"True and false count as 1 and 0 in: {listed(flags)}.")
    return Dataset(rows, names, locate, selection.roles, notes)
