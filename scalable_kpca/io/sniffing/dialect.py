"""Guessing a text table's layout from its first lines."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ...data.names import unique_names
from ...errors import InputError
from ..options import ReadOptions
from ..plain_text import MOST_COLUMNS, decoded, nul_bytes, too_many_columns
from .comments import MARKS, names_in, preamble_length
from .layout import Doubt, Layout, Reading
from .numbers import NumberStyle, guess_style, looks_numeric, unit_of, why_no_number
from .records import Record, Splitter, are_mostly_numbers, usual_width
from .remainder import is_negligible
from .vectors import Vectors, is_vector, vectors_in

_SEPARATORS = ("\t", ";", "|", ",", " ")
_TRIED_ROWS = 20  # that must look like data, for a flag to be offered


@dataclass(frozen=True)
class Dialect:
    splitter: Splitter
    style: NumberStyle
    names: list[str]
    has_header: bool
    reading: Reading
    data_offset: int  # in bytes
    unfit: dict[int, str]  # why a column is no feature
    blank: list[int]  # columns that are empty in the sample
    flags: list[int]  # columns of True and False
    units: dict[int, str]  # of columns that have a currency, a per cent sign or brackets
    vectors: dict[int, Vectors]
    is_regular: bool  # whether the first rows all look like data
    n_declared: int | None  # rows, if a line above them says how many

    @property
    def separator(self) -> str:
        return self.splitter.separator

    @property
    def entries(self) -> dict[str, tuple[int, int]]:
        """The name of each entry of the vectors, with its column and its place in the vector."""
        return {
            f"{self.names[column]}[{place}]": (column, place)
            for column, vectors in self.vectors.items()
            for place in range(vectors.length)
        }


def _guess_separator(lines: list[str], holds_labels: bool) -> str:
    """The separator under which most digits fall into whole numbers, in rows of one width."""
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        return declared[1]
    if holds_labels:  # With few numbers to go by, it is the mark that most lines have.
        return max(_SEPARATORS, key=lambda each: sum(each in line for line in lines))

    def digits_explained(separator: str) -> int:
        rows = list(islice(Splitter(separator).records(lines), 400))
        width = usual_width(rows)
        cells = (cell for row in rows if len(row.cells) == width for cell in row.cells[:2000])
        return sum(
            sum(map(str.isdigit, cell)) for cell in cells if looks_numeric(cell) or is_vector(cell)
        )

    body = "".join(lines[len(lines) // 2 :])
    present = [each for each in _SEPARATORS if each in body] or [","]
    if '"[' in body:  # The spaces in a lone column of vectors separate no columns.
        present = [each for each in _SEPARATORS if each in present or each == ","]
    best = max(present, key=digits_explained)
    # Spaces would also find the number in "Sample 7", but that is no reason to split it.
    marks = [each for each in present if each in "\t;|" and digits_explained(each)]
    if best == " " and marks and not re.search(r"\d +[-+.]?\d", body):
        return max(marks, key=digits_explained)
    return best


def _checked_lines(raw_lines: list[bytes], skip: int) -> list[str]:
    lines = list(io.StringIO(decoded(b"".join(raw_lines[skip:])).replace("\r", "")))
    for number, line in enumerate(lines, start=skip + 1):
        if "\0" in line:
            raise nul_bytes(f"line {number}")
    if not any(line.strip() for line in lines):
        raise InputError("The file holds no rows. Check that it was written in full.")
    most = max(line.count(each) for line in lines[:50] for each in _SEPARATORS[:-1])
    if most > MOST_COLUMNS:
        raise too_many_columns(most + 1)
    return lines


def _layout(lines: list[str], splitter: Splitter, options: ReadOptions) -> Layout:
    n_above = preamble_length(lines, splitter)
    skip = options.skip_rows or 0
    if not (rows := list(splitter.records(lines[n_above:], skip + n_above + 1))):
        raise InputError("The file holds only comments, and no rows. Check that it is whole.")
    if (layout := Layout(rows, options)).width > MOST_COLUMNS:
        raise too_many_columns(layout.width)
    return layout


def _declared_rows(layout: Layout) -> int | None:
    """word2vec and its kin start with the numbers of rows and of dimensions."""
    cells = layout.rows[0].cells
    is_count = len(cells) == 2 < layout.width and all(map(str.isdecimal, cells))
    fits = is_count and layout.width - int(cells[1]) in (0, 1) and layout.is_data(layout.rows[1])
    return int(cells[0]) if fits else None


def _has_row_names(data: list[Record]) -> bool:
    """Whether the first column is words, or whole numbers that do not repeat."""
    cells = [row.cells[0] for row in data]
    are_numbers = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)
    return are_numbers or not all(map(looks_numeric, cells))


def _names(header: Record, data: list[Record], separator: str, is_told: bool) -> list[str]:
    cells = list(header.cells)
    width = len(data[0].cells)
    start = data[0].first_line
    if len(cells) == width - 1 and any(row.cells[-1] for row in data):
        if width == 2 and separator == "," and all(row.cells[-1].isdecimal() for row in data):
            raise InputError(
                f"Line {start} could hold two values, or one with a decimal comma. "
                "Pass --separator ';' for one, or --no-header --skip-rows 1 for two."
            )
        if not (is_told or _has_row_names(data)):
            readings = {
                "a title": (None, start),
                "the header of all but the first": (header.first_line, start),
            }
            raise Doubt(f"Line {header.first_line} has one word fewer than the rows.", readings)
        cells.insert(0, "")  # R leaves its row names without a heading
    if len(cells) < width - 1 or any(cells[width:]):
        raise InputError(
            f"The header on line {header.first_line} has {len(cells)} fields, but the rows have "
            f"{width}. Check --skip-rows and --separator."
        )
    cells[0] = re.sub(r"^#(?=\w)", "", cells[0]) if separator == " " else cells[0]
    return (cells + [""] * width)[:width]


def _start(layout: Layout, options: ReadOptions, comments_name: bool) -> tuple[int | None, int]:
    """The positions of the header, if it is a row, and of the first row of data."""
    if options.header is None and options.header_rows is None:
        return layout.find_start()
    start = layout.first_wide_row() if options.skip_rows is None else 0
    n_header = options.header_rows or int(bool(options.header))
    if options.header_rows and comments_name and layout.is_data(layout.rows[start]):
        return None, start + n_header - 1
    return start if n_header else None, start + n_header


def _sniffed(raw_lines: list[bytes], options: ReadOptions) -> Dialect:
    lines = _checked_lines(raw_lines, skip := options.skip_rows or 0)
    splitter = Splitter(options.separator or _guess_separator(lines, options.holds_labels))
    layout = _layout(lines, splitter, options)
    splitter = Splitter(splitter.separator, width := layout.width, 0 not in layout.numeric)
    if any(line[0] in MARKS for line in lines):  # some of which are rows after all
        layout = _layout(lines, splitter, options)
    rows = layout.rows
    n_declared = None if options.header else _declared_rows(layout)
    full = [row for row in rows if len(row.cells) == width]
    names = names_in(lines[: rows[0].first_line - skip - 1], splitter, _has_row_names(full))
    position, start = (None, 1) if n_declared else _start(layout, options, bool(names))
    if not (data := [row for row in rows[start:] if len(row.cells) == width]):
        raise InputError("The file holds no rows below its header. Check that it is whole.")
    if position is not None:
        is_told = bool(options.header or options.header_rows) or options.known_names is not None
        names = _names(rows[position], data, splitter.separator, is_told)
    elif options.header is False:
        names = None

    probe = data[: max(20, 50_000 // width)]
    cells = [
        [row.cells[c] for row in probe if row.cells[c] not in layout.missing] for c in range(width)
    ]
    texts = [c for c in range(width) if cells[c] and not are_mostly_numbers(cells[c])]
    flags = [c for c in texts if {*map(str.lower, cells[c])} <= {"true", "false"}]
    unfit = {c: why_no_number(cells[c]) for c in texts if c not in flags}
    if names and width > 1 and names[0] in ("", "Unnamed: 0"):
        unfit[0] = "unnamed index"
    if n_declared and width > int(rows[0].cells[1]):
        unfit[0] = "the names of the vectors"
    numeric = [c for c in range(width) if c not in unfit]
    located = ((row.first_line, row.cells[c]) for row in probe for c in numeric)
    return Dialect(
        splitter=splitter,
        style=guess_style(located, splitter.separator, options),
        names=unique_names(names or [""] * width),
        has_header=names is not None,
        reading=(None if position is None else rows[position].first_line, rows[start].first_line),
        data_offset=sum(map(len, raw_lines[: rows[start].first_line - 1])),
        unfit=unfit,
        blank=[c for c in numeric if not cells[c]],
        flags=flags,
        units={c: unit for c in numeric if (unit := unit_of(cells[c])) is not None},
        vectors={c: found for c in texts if (found := vectors_in(cells[c]))},
        is_regular=all(map(layout.is_data, rows[start : start + _TRIED_ROWS][:-1] or rows[start:])),
        n_declared=n_declared,
    )


def _typed(change: dict[str, Any]) -> str:
    spelled = {True: "--header", False: "--no-header"}
    return " ".join(
        spelled[value] if name == "header" else f"--{name.replace('_', '-')} {value}"
        for name, value in change.items()
    )


def flags_for(lines: list[bytes], options: ReadOptions, reading: Reading) -> str | None:
    """The flags that prove, on the first lines, to give this reading and then regular rows."""
    header, start = reading
    plain = replace(options, header=None, header_rows=None)
    if not is_negligible(lines[: (header or start) - 1], sum(map(len, lines))):
        return None
    n_rows = sum(bool(line.strip()) for line in lines[header - 1 : start - 1]) if header else 0
    told: dict[str, Any] = {"header_rows": n_rows} if n_rows > 1 else {"header": bool(header)}
    skipped = {"skip_rows": (header or start) - 1}
    for change in (told, skipped, skipped | told):
        with suppress(InputError):
            found = _sniffed(lines, replace(plain, **change))
            if found.reading == reading and found.is_regular:
                return _typed(change)
    return None


def sniff(lines: list[bytes], options: ReadOptions) -> Dialect:
    try:
        return _sniffed(lines, options)
    except Doubt as doubt:
        offers = [
            f" If it is {meaning}, pass {flags}."
            for meaning, reading in doubt.readings.items()
            if (flags := flags_for(lines, options, reading))
        ]
        remedy = (
            "".join(offers) or " Remove all lines above the data, except one line of column names."
        )
        raise InputError(f"{doubt}{remedy}") from None
