"""Text tables and workbooks. Each is parsed once, in parallel, into scratch files."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...data.arrays import FLOAT64
from ...data.inputs import RawFile
from ...data.names import find, folded, listed
from ...errors import InputError
from ...model.encoding import USUAL_MISSING
from ...parallel.jobs import job
from ...parallel.runner import Runner
from ...storage.locations import Location
from ...storage.requests import concurrently
from ..dataset import Dataset
from ..distances import not_features
from ..options import ReadOptions
from ..partitions import FROM_FOLDERS, folder_keys, key_types
from ..plain_text import PlainText, as_plain_text, first_lines, has_number
from ..scratch import Scratch
from ..sniffing.dialect import Dialect, sniff
from ..sniffing.ending import end_of_data
from ..sniffing.layout import HEADINGS_OF_TAXA
from ..sniffing.remainder import is_negligible
from ..table import A_LIST, BOOLEAN, Reader, Selection, Table
from .blocks import TextFile, cut
from .parsing import Parser
from .triangles import plainly_holds_distances, read_distances
from .workbooks import sheet_as_csv

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_UNITS = {"%": "Read as fractions, so that 3.1% is 0.031 in", "": "Read (1) as -1 in"}
_BLANKS = [each for each in USUAL_MISSING if each != "None"]  # which is often a level


class _Part(NamedTuple):
    file: TextFile
    plain: PlainText
    keys: dict[str, str]


def _describe(dialect: Dialect) -> str:
    separator = _SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
    first = dialect.reading[0] or dialect.reading[1]
    above = f", starting on line {first}" if first > 1 else ""
    header = "a header" if dialect.has_header else "no header"
    decimal = f"decimal mark {dialect.style.decimal!r}"
    return f"Read as a table with {separator}, {decimal}, {header}{above}."


def _check_titles(titles: list[bytes], plain: PlainText, path: Location) -> None:
    if not is_negligible(titles, plain.path.stat().st_size):
        raise InputError(
            f"{path} has a table from line {len(titles) + 1}, but many of its numbers are above "
            "that, in lines of another shape. Save each table to a file of its own, or check "
            "--separator. If those lines are no data, say with --skip-rows where the table starts."
        )


def _sniffed(
    plains: dict[Location, PlainText], options: ReadOptions
) -> list[tuple[TextFile, PlainText]]:
    """Each part that holds rows."""
    skip = options.skip_rows or 0
    found = list[tuple[TextFile, PlainText]]()
    longest = first_lines(max((each.path for each in plains.values()), key=os.path.getsize), skip)
    for path, plain in plains.items():
        lines = longest if len(plains) == 1 else first_lines(plain.path, skip)
        filled = [line for line in lines[skip:] if line.strip()]
        is_header = len(filled) == 1 and (
            filled == longest[skip : skip + 1] or not has_number(filled[0])
        )
        if lines != longest and (is_header or not filled):
            continue  # Spark and dask write a part for an empty partition too
        try:
            dialect = sniff(lines, options)
        except InputError as error:
            raise InputError(f"In {path}: {error}") if len(plains) > 1 else error from None
        if options.skip_rows is None and options.header_rows is None:
            _check_titles(lines[: (dialect.reading[0] or dialect.reading[1]) - 1], plain, path)
        found.append((TextFile(plain.path, path, dialect, options), plain))
        if dialect.has_header and len(found) == 1:  # which then settles that of the others
            options = replace(options, known_names=dialect.names)
    return found


def _positions(wanted: list[str], lead: _Part, part: _Part) -> dict[str, int]:
    """Where these of the first part's columns are in another."""
    first = lead.file
    own = part.file
    if own.dialect.has_header and first.dialect.has_header:
        names = own.dialect.names
        whose = f"{first.shown} has and {own.shown} must have too"
    elif own.dialect.has_header or len(own.dialect.names) != len(first.dialect.names):
        raise InputError(
            f"{own.shown} has other columns than {first.shown}: {listed(own.dialect.names)}. Give "
            "every part the same header, or name only some of them with a pattern."
        )
    else:
        names = first.dialect.names
        whose = ""
    return dict(
        zip(wanted, find(wanted, [*names, *part.keys, *own.dialect.entries], whose), strict=True)
    )


def _parsed(parts: list[_Part], scratch: Path, selection: Selection, runner: Runner) -> Dataset:
    lead, first = (parts[0].file.shown, parts[0].file.dialect)
    roles = selection.roles
    blank = set() if selection.is_by_name else {first.names[place] for place in first.blank}
    blocks = list[tuple[TextFile, slice, str]]()
    jobs = []
    notes = []
    for part in parts:
        file = part.file
        own = _positions([*selection.names, *roles.labels], parts[0], part)
        features, lenient = (
            [own[n] for n in each if n in own] for each in (selection.names, blank)
        )
        labels = {name: own[name] for name in roles.labels}
        entries = {own[name]: at for name, at in file.dialect.entries.items() if name in own}
        parser = runner.broadcast(Parser(file, features, lenient, labels, part.keys, entries))
        end, closing = end_of_data(file.path, file.dialect, file.options.skip_footer)
        notes += [
            f"{line[:40]!r} looks like a total or a closing line of {file.shown}, and is "
            "left out. --skip-footer 0 keeps it."
            for line in closing
        ]
        for block in cut(part.plain, file.dialect.data_offset, end, runner):
            blocks.append((file, block, target := str(scratch / f"part-{len(blocks)}")))
            jobs.append(job(Parser.parse, parser, block, target))
    parsed = runner.run(jobs, "parsing the text")

    everywhere = set.intersection(*({*each.stored} for each in parsed))
    stored_as = {
        name: typed
        for name in {*roles.labels} - {*roles.ids, *roles.categorical}
        for typed in (f"{name}\tfloat", f"{name}\tint")
        if typed in everywhere
    }
    readers = []
    for (file, block, target), (n_rows, *_) in zip(blocks, parsed, strict=True):
        values = RawFile(target, 0, (n_rows, len(selection.names)), FLOAT64, "F")
        readers.append(Reader(Scratch(values, stored_as), n_rows, partial(file.locate, block)))
    dataset = replace(selection.dataset(readers, FLOAT64), notes=notes, blanks=_BLANKS)
    if len(parts) == 1 and first.n_declared not in (None, n_rows := dataset.rows.n_rows):
        notes.append(f"warning: {lead} declares {first.n_declared:,} rows, but has {n_rows:,}.")
    has_values = np.any([each.has_values for each in parsed], axis=0)
    empty = [n for n, name in enumerate(selection.names) if name in blank and not has_values[n]]
    if empty and len(empty) == len(selection.names) and not roles.categorical:
        raise InputError(f"No column of {lead} holds numbers. Check --separator and --decimal.")
    return dataset.without(empty, "no numbers")


def _as_distances(
    path: Location, plain: PlainText, kind: str, options: ReadOptions, scratch: Path
) -> Table | None:
    first_lines(plain.path, 0)  # which refuses lines that are too long
    if options.holds_distances:
        table = read_distances(plain.path, path, options, scratch / "distances")
        return table._replace(notes=[*table.notes, *plain.notes]) if table else None
    if options.may_be_mistaken and plainly_holds_distances(plain.path, options):
        raise not_features(path, kind)
    return None


def read_text(
    paths: list[Location], base: Location, kind: str, options: ReadOptions, scratch: Path
) -> Table:
    targets = {path: scratch / f"plain-{n}" for n, path in enumerate(paths)}
    if kind == "xlsx":
        plains = {path: sheet_as_csv(path, options.key, targets[path]) for path in paths}
        options = replace(options, separator=",")
    else:
        copies = concurrently(
            lambda path: as_plain_text(path, options.encoding, targets[path]), paths
        )
        plains = dict(zip(paths, copies, strict=True))
    if len(paths) == 1 and (
        distances := _as_distances(paths[0], plains[paths[0]], kind, options, scratch)
    ):
        return distances
    sniffed = _sniffed(plains, options)
    first = sniffed[0][0].dialect
    keys = [folder_keys(file.shown, base) for file, _ in sniffed]
    types = {name: own for name, own in key_types(keys).items() if name not in first.names}
    parts = [
        _Part(file, plain, {name: own.get(name) or "" for name in types})
        for (file, plain), own in zip(sniffed, keys, strict=True)
    ]
    of_keys = dict(enumerate(types.values(), len(first.names)))
    units = {
        place: _UNITS.get(unit, f"Read as amounts of {unit}, with any (1) as -1 in")
        for place, unit in first.units.items()
    }
    names = [*first.names, *types]
    unfit = first.unfit | {n: "text or dates" for n, own in of_keys.items() if own == pa.string()}
    vectors: dict[str, list[int]] = {}
    for name, (column, _) in first.entries.items():
        vectors.setdefault(first.names[column], []).append(len(names))
        unfit[len(names)] = A_LIST
        names.append(name)
    return Table(
        names,
        partial(_parsed, parts, scratch),
        first.has_header,
        unfit,
        dict.fromkeys(first.flags, BOOLEAN) | units | dict.fromkeys(of_keys, FROM_FOLDERS),
        vectors,
        {first.names[column]: each.worth for column, each in first.vectors.items()},
        notes=[_describe(first), *next((each.notes for _, each in sniffed if each.notes), ())],
        has_samples_as_columns=folded(first.names[0]) in HEADINGS_OF_TAXA,
    )
