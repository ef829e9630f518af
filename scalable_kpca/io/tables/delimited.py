"""Text tables and workbooks. Each is parsed once, in parallel, into scratch files."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...data.arrays import FLOAT64
from ...data.inputs import RawFile
from ...data.names import find, listed
from ...errors import InputError
from ...model.encoding import Encoding
from ...parallel.jobs import job
from ...parallel.runner import Runner
from ...storage.locations import Location
from ..columns import Selection, select
from ..dataset import Dataset, Reader, dataset_of
from ..options import Expected, ReadOptions
from ..scratch import Scratch
from .blocks import Table, cut
from .dialect import Dialect, sniff
from .footer import end_of_data
from .parsing import Parser
from .partitions import folder_keys, key_notes, key_types
from .text import PlainText, as_plain_text, first_lines, has_number
from .workbooks import sheet_as_csv

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _describe(dialect: Dialect) -> str:
    separator = _SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
    first = dialect.reading[0] or dialect.reading[1]
    above = f", starting on line {first}" if first > 1 else ""
    header = "a header" if dialect.has_header else "no header"
    decimal = f"decimal mark {dialect.style.decimal!r}"
    return f"Read as a table with {separator}, {decimal}, {header}{above}."


def _plain(path: Location, options: ReadOptions, target: Path) -> PlainText:
    if options.format == "xlsx":
        return PlainText(target, True, sheet_as_csv(path, options.key, target))
    return as_plain_text(path, options.encoding, target)


def _of_numbers(dialect: Dialect, features: list[int]) -> list[str]:
    """Notes on features that are not written as plain numbers."""
    meanings = {"%": "Read as fractions, so that 3.1% is 0.031", "": "Read (1) as -1"}
    notes = dict.fromkeys(dialect.flags, "True and false count as 1 and 0")
    for place, unit in dialect.units.items():
        notes[place] = meanings.get(unit, f"Read as amounts of {unit}, with any (1) as -1")
    return [
        f"{text} in: {listed(names)}."
        for text in dict.fromkeys(notes.values())
        if (names := [dialect.names[n] for n in features if notes.get(n) == text])
    ]


def _sniffed(
    paths: list[Location], options: ReadOptions, scratch: Path
) -> list[tuple[Location, PlainText, Dialect]]:
    """Each part that holds rows: its name, its plain text, and its dialect."""
    plains = [_plain(path, options, scratch / f"plain-{n}") for n, path in enumerate(paths)]
    skip, found = options.skip_rows or 0, list[tuple[Location, PlainText, Dialect]]()
    longest = first_lines(max((each.path for each in plains), key=os.path.getsize), skip)
    for path, plain in zip(paths, plains, strict=True):
        lines = longest if len(paths) == 1 else first_lines(plain.path, skip)
        filled = [line for line in lines[skip:] if line.strip()]
        is_header = len(filled) == 1 and (
            filled == longest[skip : skip + 1] or not has_number(filled[0])
        )
        if lines != longest and (is_header or not filled):
            continue  # Spark and dask write a part for an empty partition too
        try:
            found.append((path, plain, dialect := sniff(lines, options)))
        except InputError as error:
            raise InputError(f"In {path}: {error}") if len(paths) > 1 else error from None
        if dialect.has_header and len(found) == 1:  # which then settles that of the others
            options = replace(options, model=Expected(dialect.names, (), Encoding()))
    return found


def _positions(
    selection: Selection,
    wanted: list[int],
    lead: Location,
    path: Location,
    dialect: Dialect,
    keys: list[str],
) -> list[int]:
    """Where the first part's columns are in another."""
    if dialect.has_header and selection.is_named:
        names = [selection.names[place] for place in wanted]
        return find(names, dialect.names + keys, f"{lead} has and {path} must have too")
    if dialect.has_header or len(dialect.names + keys) != len(selection.names):
        raise InputError(
            f"{path} has other columns than {lead}: {listed(dialect.names)}. Give every part the "
            "same header, or name only some of them with a pattern."
        )
    return wanted


def read_table(
    paths: list[Location], base: Location, options: ReadOptions, runner: Runner, scratch: Path
) -> Dataset:
    options = replace(options, separator=",") if options.format == "xlsx" else options
    (lead, _, first), *_ = sniffed = _sniffed(paths, options, scratch)
    keys = [folder_keys(path, base) for path, *_ in sniffed]
    of_keys = {name: kind for name, kind in key_types(keys).items() if name not in first.names}
    columns = [*first.names, *of_keys]
    text = [columns.index(name) for name, kind in of_keys.items() if kind == pa.string()]
    selection = select(
        columns, first.unfit | dict.fromkeys(text, "text or dates"), first.has_header, options
    )
    features, roles = selection.features, selection.roles
    by_name = options.columns is not None or (
        options.model_columns is not None and first.has_header and not options.transpose
    )
    lenient = set() if by_name else {*first.blank} & {*features}
    wanted = [*features, *map(columns.index, roles.labels)]
    notes = [_describe(first), *next((each.notes for _, each, _ in sniffed if each.notes), ())]
    blocks, jobs = list[tuple[Table, slice, str]](), []
    for (path, plain, dialect), of_part in zip(sniffed, keys, strict=True):
        places = _positions(selection, wanted, lead, path, dialect, [*of_keys])
        own = dict(zip(wanted, places, strict=True))
        table = Table(plain.path, path, dialect, options)
        constants = {name: of_part.get(name) or "" for name in of_keys}
        labels = {name: own[columns.index(name)] for name in roles.labels}
        numeric = [own[place] for place in features], [own[place] for place in lenient]
        parser = runner.broadcast(Parser(table, *numeric, labels, roles.categorical, constants))
        end, closing = end_of_data(plain.path, dialect, options.skip_footer)
        notes += [
            f"{line[:40]!r} looks like a total or a closing line of {path}, and is "
            "left out. --skip-footer 0 keeps it."
            for line in closing
        ]
        for block in cut(plain, dialect.data_offset, end, runner):
            blocks.append((table, block, target := str(scratch / f"part-{len(blocks)}")))
            jobs.append(job(Parser.parse, parser, block, target))
    parsed = runner.run(jobs, "parsing the text")

    everywhere = set.intersection(*({*each.stored} for each in parsed))
    stored_as = {
        name: typed
        for name in roles.labels
        for typed in (f"{name}\tfloat", f"{name}\tint")
        if typed in everywhere and name not in roles.ids
    }
    readers = []
    for (table, block, target), (n_rows, *_) in zip(blocks, parsed, strict=True):
        file = RawFile(target, 0, (n_rows, len(features)), FLOAT64, "F")
        readers.append(Reader(Scratch(file, stored_as), n_rows, partial(table.locate, block)))
    dataset = dataset_of(selection, readers, FLOAT64)
    has_values = np.any([each.has_values for each in parsed], axis=0)
    kept = [n for n, place in enumerate(features) if has_values[n] or place not in lenient]
    if not (kept or roles.categorical):
        raise InputError(f"No column of {lead} holds numbers. Check --separator and --decimal.")
    if len(kept) < len(features):
        selection.features, dataset = [features[n] for n in kept], dataset.with_columns(kept)
    selection.left_out |= dict.fromkeys(sorted({*features} - {*selection.features}), "no numbers")
    notes += selection.notes() + key_notes(keys[0], dataset.names) + _of_numbers(first, features)
    if len(paths) == 1 and first.n_declared not in (None, n_rows := dataset.rows.n_rows):
        notes.append(f"warning: {lead} declares {first.n_declared:,} rows, but has {n_rows:,}.")
    return replace(dataset, notes=notes, encoding=selection.encoding)
