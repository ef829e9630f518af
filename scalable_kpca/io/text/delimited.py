"""Opening text tables and workbooks: their dialects, and the columns that they offer."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from ...data.names import folded
from ...errors import InputError
from ...storage.locations import Location
from ...storage.requests import concurrently
from ..distances import not_features
from ..options import ReadOptions
from ..partitions import FROM_FOLDERS, folder_keys, key_types
from ..plain_text import PlainText, as_plain_text, first_lines, has_number
from ..sniffing.dialect import Dialect
from ..sniffing.layout import HEADINGS_OF_TAXA
from ..sniffing.offers import sniff
from ..sniffing.remainder import is_negligible
from ..table import A_LIST, BOOLEAN, Table
from .blocks import TextFile
from .parts import Part, parse_parts
from .triangles import plainly_holds_distances, read_distances
from .workbooks import sheet_as_csv

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _describe(dialect: Dialect) -> str:
    separator = _SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
    first = dialect.reading.first_line
    above = f", starting on line {first}" if first > 1 else ""
    header = "a header" if dialect.has_header else "no header"
    decimal = f"decimal mark {dialect.style.decimal!r}"
    return f"Read as a table with {separator}, {decimal}, {header}{above}."


def _remark_on_unit(unit: str) -> str:
    """The start of a note, which the names of the columns will follow."""
    if unit == "%":
        return "Read as fractions, so that 3.1% is 0.031 in"
    if unit == "":
        return "Read (1) as -1 in"
    return f"Read as amounts of {unit}, with any (1) as -1 in"


def _check_titles(titles: list[bytes], plain: PlainText, path: Location) -> None:
    if not is_negligible(titles, plain.path.stat().st_size):
        raise InputError(
            f"{path} has a table from line {len(titles) + 1}, but many of its numbers are above "
            "that, in lines of another shape. Save each table to a file of its own, or check "
            "--separator. If those lines are no data, say with --skip-rows where the table starts."
        )


def _holds_no_data(lines: list[bytes], lines_of_largest: list[bytes], skip: int) -> bool:
    """Whether a part is empty or only a header, as Spark and dask write an empty partition."""
    if lines == lines_of_largest:
        return False
    filled = [line for line in lines[skip:] if line.strip()]
    if len(filled) != 1:
        return not filled
    return filled == lines_of_largest[skip : skip + 1] or not has_number(filled[0])


def _sniffed_files(plains: dict[Location, PlainText], options: ReadOptions) -> list[TextFile]:
    """Each file that holds rows, with its dialect."""
    skip = options.skip_rows or 0
    largest = max((plain.path for plain in plains.values()), key=os.path.getsize)
    lines_of_largest = first_lines(largest, skip)

    files = []
    for path, plain in plains.items():
        lines = lines_of_largest if len(plains) == 1 else first_lines(plain.path, skip)
        if _holds_no_data(lines, lines_of_largest, skip):
            continue
        try:
            dialect = sniff(lines, options)
        except InputError as error:
            if len(plains) == 1:
                raise
            raise InputError(f"In {path}: {error}") from None
        if options.skip_rows is None and options.header_rows is None:
            _check_titles(lines[: dialect.reading.first_line - 1], plain, path)

        files.append(TextFile(plain.path, path, dialect, options))
        if dialect.has_header and len(files) == 1:
            # The header of the first file settles any doubt about those of the others.
            options = replace(options, known_names=dialect.names)
    return files


def _as_distances(
    path: Location, plain: PlainText, kind: str, options: ReadOptions, scratch: Path
) -> Table | None:
    """The file as a matrix of distances, if one was asked for and it has such a layout."""
    # This refuses lines that are too long, before any is read whole.
    first_lines(plain.path, 0)

    if not options.holds_distances:
        if options.may_be_mistaken and plainly_holds_distances(plain.path, options):
            raise not_features(path, kind)
        return None
    table = read_distances(plain.path, path, options, scratch / "distances")
    if table is None:
        return None
    return table._replace(notes=[*table.notes, *plain.notes])


def _table(parts: list[Part], folder_types: dict[str, pa.DataType], scratch: Path) -> Table:
    """The columns of the first part, then those from folders, then the entries of its vectors."""
    dialect = parts[0].file.dialect
    names = list(dialect.names)
    unfit = dict(dialect.unfit)
    remarks = dict.fromkeys(dialect.flags, BOOLEAN)
    for column, unit in dialect.units.items():
        remarks[column] = _remark_on_unit(unit)

    for name, kind in folder_types.items():
        position = len(names)
        names.append(name)
        remarks[position] = FROM_FOLDERS
        if kind == pa.string():
            unfit[position] = "text or dates"

    vectors: dict[str, list[int]] = {}
    for name, (column, _) in dialect.entries.items():
        position = len(names)
        names.append(name)
        unfit[position] = A_LIST
        vectors.setdefault(dialect.names[column], []).append(position)

    first_notes = next((part.plain.notes for part in parts if part.plain.notes), [])
    return Table(
        names,
        partial(parse_parts, parts, scratch),
        is_named=dialect.has_header,
        unfit=unfit,
        remarks=remarks,
        vectors=vectors,
        worth={dialect.names[column]: each.worth for column, each in dialect.vectors.items()},
        notes=[_describe(dialect), *first_notes],
        has_samples_as_columns=folded(dialect.names[0]) in HEADINGS_OF_TAXA,
    )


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

    if len(paths) == 1:
        distances = _as_distances(paths[0], plains[paths[0]], kind, options, scratch)
        if distances is not None:
            return distances

    files = _sniffed_files(plains, options)
    keys_of_files = [folder_keys(file.shown, base) for file in files]
    folder_types = {
        name: key_type
        for name, key_type in key_types(keys_of_files).items()
        if name not in files[0].dialect.names
    }
    parts = []
    for file, keys in zip(files, keys_of_files, strict=True):
        values = {name: keys.get(name) or "" for name in folder_types}
        parts.append(Part(file, plains[file.shown], values))
    return _table(parts, folder_types, scratch)
