"""Guessing how a text table is written, and what its columns hold, from its first lines."""

import io
import re
from dataclasses import dataclass

from ...data.names import unique_names
from ...errors import InputError
from ..options import ReadOptions
from ..plain_text import MOST_COLUMNS, decoded, nul_bytes, too_many_columns
from .comments import MARKS, names_in, preamble_length
from .layout import Doubt, Layout, Reading, Start
from .numbers import NumberStyle, guess_style, looks_numeric, unit_of, why_no_number
from .records import Record, Splitter, are_mostly_numbers, cells_by_column, n_probed_rows
from .separators import SEPARATORS, guess_separator
from .vectors import Vectors, vectors_in

# A table is regular if about so many of its first rows look like data.
_REGULAR_ROWS = 20
# The separators in so many lines are counted, to refuse too wide a table before splitting it.
_LINES_FOR_WIDTH = 50
# pandas writes its index under no heading, and under the second one after reading that back.
_INDEX_HEADINGS = ("", "Unnamed: 0")


@dataclass(frozen=True)
class Dialect:
    """What the first lines show of a table. A column is given by its position.

    Attributes
    ----------
    data_offset
        The byte at which the first row of data starts.
    unfit
        For each column that is no feature, the reason.
    blank
        The columns that are empty in the first lines.
    flags
        The columns of True and False.
    units
        For each column of amounts, its currency or per cent sign, or "" if it only has brackets.
    vectors
        The columns that hold a vector in each cell.
    is_regular
        Whether the first rows all look like data.
    n_declared
        The number of rows, if a line above them states it.
    """

    splitter: Splitter
    style: NumberStyle
    names: list[str]
    has_header: bool
    reading: Reading
    data_offset: int
    unfit: dict[int, str]
    blank: list[int]
    flags: list[int]
    units: dict[int, str]
    vectors: dict[int, Vectors]
    is_regular: bool
    n_declared: int | None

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


def _checked_lines(raw_lines: list[bytes], skip: int) -> list[str]:
    text = decoded(b"".join(raw_lines[skip:])).replace("\r", "")
    lines = list(io.StringIO(text))
    for number, line in enumerate(lines, start=skip + 1):
        if "\0" in line:
            raise nul_bytes(f"line {number}")
    if not any(line.strip() for line in lines):
        raise InputError("The file holds no rows. Check that it was written in full.")

    # A run of spaces is one separator, so their count says little.
    marks = [separator for separator in SEPARATORS if separator != " "]
    most_marks = max(line.count(mark) for line in lines[:_LINES_FOR_WIDTH] for mark in marks)
    if most_marks > MOST_COLUMNS:
        raise too_many_columns(most_marks + 1)
    return lines


def _layout(lines: list[str], splitter: Splitter, options: ReadOptions) -> Layout:
    n_comments = preamble_length(lines, splitter)
    first_line = (options.skip_rows or 0) + n_comments + 1
    rows = list(splitter.records(lines[n_comments:], first_line))
    if not rows:
        raise InputError("The file holds only comments, and no rows. Check that it is whole.")

    layout = Layout(rows, options)
    if layout.width > MOST_COLUMNS:
        raise too_many_columns(layout.width)
    return layout


def _splitter_and_layout(lines: list[str], options: ReadOptions) -> tuple[Splitter, Layout]:
    separator = options.separator or guess_separator(lines, options.holds_labels)
    layout = _layout(lines, Splitter(separator), options)
    splitter = Splitter(separator, layout.width, is_labelled=0 not in layout.numeric)
    # Now that the shape of a row is known, some lines that looked like comments may be rows.
    if any(line[0] in MARKS for line in lines):
        layout = _layout(lines, splitter, options)
    return splitter, layout


def _declared_rows(layout: Layout) -> int | None:
    """The number of rows, if the first line gives it and the dimension, as word2vec does."""
    cells = layout.rows[0].cells
    if len(cells) != 2 or layout.width <= 2 or not all(map(str.isdecimal, cells)):
        return None
    n_rows, dimension = map(int, cells)
    # Each vector may have its name before it.
    if layout.width in (dimension, dimension + 1) and layout.is_data(layout.rows[1]):
        return n_rows
    return None


def _start(layout: Layout, options: ReadOptions, has_names_in_comment: bool) -> Start:
    """Where the header and the data are: as the options say, or else by a guess."""
    if options.header is None and options.header_rows is None:
        return layout.find_start()

    top = layout.first_wide_row() if options.skip_rows is None else 0
    if not options.header_rows:
        return Start.with_header(top) if options.header else Start.without_header(top)
    if has_names_in_comment and layout.is_data(layout.rows[top]):
        # The comment counts as the first row of the header.
        return Start.without_header(top + options.header_rows - 1)
    return Start(header=top, data=top + options.header_rows)


def _has_row_names(data: list[Record]) -> bool:
    """Whether the first column is words, or whole numbers that do not repeat."""
    cells = [row.cells[0] for row in data]
    are_serial_numbers = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)
    return are_serial_numbers or not all(map(looks_numeric, cells))


def _check_short_header(
    header: Record, data: list[Record], separator: str, options: ReadOptions
) -> None:
    """Refuse a header that is one cell short, unless it only lacks a heading for the row names."""
    data_line = data[0].first_line
    has_one_comma = separator == "," and len(data[0].cells) == 2
    if has_one_comma and all(row.cells[-1].isdecimal() for row in data):
        raise InputError(
            f"Line {data_line} could hold two values, or one with a decimal comma. "
            "Pass --separator ';' for one, or --no-header --skip-rows 1 for two."
        )

    is_header_expected = options.header or options.header_rows or options.known_names is not None
    if not is_header_expected and not _has_row_names(data):
        readings = {
            "a title": Reading(None, data_line),
            "the header of all but the first": Reading(header.first_line, data_line),
        }
        raise Doubt(f"Line {header.first_line} has one word fewer than the rows.", readings)


def _names(header: Record, data: list[Record], separator: str, options: ReadOptions) -> list[str]:
    """The cells of the header, made as many as the columns."""
    cells = list(header.cells)
    width = len(data[0].cells)
    if len(cells) == width - 1 and any(row.cells[-1] for row in data):
        _check_short_header(header, data, separator, options)
        # R gives its row names no heading.
        cells.insert(0, "")
    if len(cells) < width - 1 or any(cells[width:]):
        raise InputError(
            f"The header on line {header.first_line} has {len(cells)} fields, but the rows have "
            f"{width}. Check --skip-rows and --separator."
        )

    if separator == " ":
        cells[0] = re.sub(r"^#(?=\w)", "", cells[0])
    if len(cells) < width:
        # The rows end in a separator, and the header does not.
        cells.append("")
    return cells[:width]


def _are_booleans(cells: list[str]) -> bool:
    return all(cell.lower() in ("true", "false") for cell in cells)


def _is_regular(layout: Layout, start: Start) -> bool:
    tried = layout.rows[start.data : start.data + _REGULAR_ROWS]
    if len(tried) > 1:
        # In a short table, the last row may be a footer.
        tried.pop()
    return all(map(layout.is_data, tried))


def guess_dialect(raw_lines: list[bytes], options: ReadOptions) -> Dialect:
    """The dialect of a file's first lines. Raises Doubt if its top has several readings."""
    skip = options.skip_rows or 0
    lines = _checked_lines(raw_lines, skip)
    splitter, layout = _splitter_and_layout(lines, options)
    rows = layout.rows
    width = splitter.width

    n_declared = None if options.header else _declared_rows(layout)
    comments = lines[: rows[0].first_line - skip - 1]
    full_rows = [row for row in rows if len(row.cells) == width]
    names = names_in(comments, splitter, _has_row_names(full_rows))
    start = Start.without_header(1) if n_declared else _start(layout, options, bool(names))
    data = [row for row in rows[start.data :] if len(row.cells) == width]
    if not data:
        raise InputError("The file holds no rows below its header. Check that it is whole.")

    header_line = None
    data_line = rows[start.data].first_line
    if start.header is not None:
        header_line = rows[start.header].first_line
        names = _names(rows[start.header], data, splitter.separator, options)
    elif options.header is False:
        names = None

    probed_rows = data[: n_probed_rows(width)]
    columns = cells_by_column(probed_rows, width, layout.missing)
    texts = [n for n, cells in enumerate(columns) if cells and not are_mostly_numbers(cells)]
    booleans = [n for n in texts if _are_booleans(columns[n])]
    unfit = {n: why_no_number(columns[n]) for n in texts if n not in booleans}
    if names and width > 1 and names[0] in _INDEX_HEADINGS:
        unfit[0] = "unnamed index"
    if n_declared:
        _, dimension = map(int, rows[0].cells)
        if width > dimension:
            unfit[0] = "the names of the vectors"

    numeric = [n for n in range(width) if n not in unfit]
    numbers = ((row.first_line, row.cells[n]) for row in probed_rows for n in numeric)
    return Dialect(
        splitter=splitter,
        style=guess_style(numbers, splitter.separator, options),
        names=unique_names(names or [""] * width),
        has_header=names is not None,
        reading=Reading(header_line, data_line),
        data_offset=sum(map(len, raw_lines[: data_line - 1])),
        unfit=unfit,
        blank=[n for n in numeric if not columns[n]],
        flags=booleans,
        units={n: unit for n in numeric if (unit := unit_of(columns[n])) is not None},
        vectors={n: vectors for n in texts if (vectors := vectors_in(columns[n]))},
        is_regular=_is_regular(layout, start),
        n_declared=n_declared,
    )
