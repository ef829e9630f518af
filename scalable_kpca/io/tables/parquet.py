"""Parquet: a file, a folder or a glob, opened from its footers."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...data.arrays import FLOAT32, FLOAT64, Array
from ...data.names import listed
from ...errors import InputError
from ...parallel.spans import extent
from ...storage.locations import Location
from ..columns import ID_NAME, select
from ..dataset import Dataset, Reader, by_number, dataset_of
from ..options import ReadOptions
from ..signatures import FileSignature
from .footers import Footer
from .partitions import folder_keys, key_notes, key_types
from .row_groups import Feature, RowGroups, Wanted
from .schemas import Schemas, element_type, has_nested_numbers, is_number


def _default_features(
    schemas: Schemas, widths: dict[str, Array], known: dict[str, str], options: ReadOptions
) -> dict[str, str]:
    """Why columns are no features, unless they are asked for."""
    text = [name for name in schemas.seen if not any(map(is_number, schemas.kinds(name)))]
    unfit = dict.fromkeys(text, "not numeric") | known
    unfit |= dict.fromkeys(widths, "a list; --columns can name it")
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


def _features(
    chosen: list[tuple[str, Any]], widths: dict[str, Array], options: ReadOptions
) -> dict[str, Feature]:
    """From the column and, in a vector, the element of each feature."""
    features: dict[str, Feature] = {}
    for place, (name, element) in enumerate(chosen):
        width = int(widths[name][-1]) if name in widths else None
        features.setdefault(name, Feature(name, width, [], [])).places.append(place)
        features[name].elements.append(element)
    for name, width, _, elements in (
        features.values() if options.model and not options.columns else ()
    ):
        if width and elements == [*range(min(len(elements), width - 1))]:
            raise InputError(
                f"The lists in {name!r} hold {width} values, but the model was fitted on "
                f"{len(elements)}. Fit again, or name the ones to use with --columns."
            )
    return features


def read_parquet(
    paths: list[Location], signatures: list[FileSignature], base: Location, options: ReadOptions
) -> Dataset:
    n_skipped, schemas = options.skip_footer or 0, Schemas()
    parts = [Footer(*each, base, n_skipped) for each in zip(paths, signatures, strict=True)]
    of_keys = key_types(keys := [part.keys for part in parts])
    for part in parts:
        schemas.add(part.path, part.types)
    for part in parts:
        schemas.add(part.path, {name: of_keys[name] for name in part.keys})
    # Of each vector column, the first part that has rows.
    holders = {n: p for p in parts[::-1] for n in p.types if p.runs and element_type(p.types[n])}
    widths = {name: found for name in holders if (found := holders[name].lengths(name)).any()}
    known = parts[0].spelled_amounts() | {n: why for part in parts for n, why in part.unfit.items()}
    unfit = _default_features(schemas, widths, known, options)
    columns = [
        (name, n)
        for name in schemas.seen
        for n in (range(widths[name][-1]) if name in widths else [None])
    ]
    groups = {name: [p for p, (own, _) in enumerate(columns) if own == name] for name in widths}
    names = [name if n is None else f"{name}[{n}]" for name, n in columns]
    reasons = {place: unfit[name] for place, (name, _) in enumerate(columns) if name in unfit}
    selection = select(names, reasons, True, options, groups)
    chosen = _features([columns[place] for place in selection.features], widths, options)
    types = {name: schemas.unified(name) for name in [*chosen, *selection.roles.labels]}
    if text := [name for name in chosen if name not in widths and not is_number(types[name])]:
        raise InputError(
            f"{listed(text)} is not numeric. Name it with --categorical, or choose other --columns."
        )
    is_single = {element_type(types[name]) or types[name] for name in chosen} == {pa.float32()}
    codes = {n: kind for n, kind in key_types(keys, as_labels=True).items() if kind == pa.string()}
    labels = {name: codes.get(name, types[name]) for name in selection.roles.labels}
    dtype = FLOAT32 if is_single else FLOAT64
    wanted = Wanted([*chosen.values()], len(selection.features), dtype, labels)
    readers = []
    for part in parts:
        for run, rows, n_bytes in part.runs:
            source = RowGroups(
                part.signature, run, n_bytes, rows.start, wanted, part.keys | part.ranges
            )
            readers.append(Reader(source, extent(rows), by_number(part.path, rows.start)))
    dataset = dataset_of(selection, readers, dtype, row_group=None)
    notes = selection.notes() + key_notes(folder_keys(paths[0], base), dataset.names)
    if flags := [name for name in chosen if pa.types.is_boolean(types[name])]:
        notes.append(f"True and false count as 1 and 0 in: {listed(flags)}.")
    return replace(dataset, notes=notes)
