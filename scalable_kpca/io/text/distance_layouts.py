"""Finding how a text file lays out a matrix of distances: as a square, or as either triangle.

Nothing is guessed. A layout is taken only if it accounts for every cell of every line.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data.arrays import Array
from ...errors import InputError
from ..options import ReadOptions
from ..plain_text import MOST_COLUMNS
from ..sniffing.numbers import NumberStyle, guess_style, is_plain_number
from ..sniffing.records import Record, Splitter

# The layout is chosen from so many lines, and the decimal mark from so many cells of each.
TRIED_LINES = 12
_TRIED_CELLS = 100
_LINES_FOR_SEPARATOR = 3
_LEAST_SAMPLES = 3
# PHYLIP gives each name so many characters, among which may be spaces.
_PHYLIP_NAME_LENGTH = 10
_LONGEST_NAME = 1000
# Rounding may leave the distance from a sample to itself as large as this.
_DIAGONAL_TOLERANCE = 1e-6
_CHARACTERS_IN_MESSAGE = 40


class Layout(NamedTuple):
    """Which part of the matrix is written, "square", "lower" or "upper", and what goes with it."""

    has_header: bool
    part: str
    has_diagonal: bool
    has_names: bool

    @property
    def n_header_lines(self) -> int:
        return 1 if self.has_header else 0

    @property
    def n_unwritten(self) -> int:
        """How many samples have no line. A triangle without names or a diagonal has one such."""
        return 0 if self.has_names or self.has_diagonal else 1

    def place(self, line: int, size: int) -> tuple[int, range]:
        """The row and the columns that a line below the header holds."""
        if self.part == "square":
            return line, range(size)
        if self.part == "upper":
            first_column = line if self.has_diagonal else line + 1
            return line, range(first_column, size)
        row = line + self.n_unwritten
        n_columns = row + 1 if self.has_diagonal else row
        return row, range(n_columns)


# A header and a diagonal can be checked, so the layouts that have them are tried first.
_LAYOUTS = [
    Layout(has_header, part, has_diagonal, has_names)
    for has_header in (True, False)
    for has_diagonal, has_names in ((True, False), (True, True), (False, True), (False, False))
    for part in ("square", "lower", "upper")
    if has_diagonal or part != "square"
]


@dataclass(frozen=True)
class Lines:
    """One way to cut a file into rows of cells.

    Attributes
    ----------
    count
        The number of samples, if the first line is taken to state it.
    has_fixed_names
        Whether each row starts with a name of fixed length, as in PHYLIP.
    """

    path: Path
    options: ReadOptions
    count: int | None = None
    has_fixed_names: bool = False

    def _filled(self) -> Iterator[tuple[int, str]]:
        """The number and the text of each line that is neither blank nor a comment."""
        with self.path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
            for number, text in islice(enumerate(file, 1), self.options.skip_rows, None):
                if text.strip() and not text.startswith("# "):
                    yield number, text.rstrip("\n")

    def stated_count(self) -> int | None:
        _, first_line = next(self._filled(), (0, ""))
        count = first_line.strip()
        return int(count) if count.isdecimal() else None

    def texts(self) -> Iterator[tuple[int, str]]:
        """The number of the line and the text of each row, below any count."""
        lines = self._filled()
        if self.count is not None:
            next(lines, None)
        first = next(lines, None)
        if first is None:
            return

        number, text = first
        # PHYLIP breaks a long row, and indents the rest of it.
        may_be_broken = self.count is not None and not text.startswith(" ")
        for next_number, next_text in lines:
            if may_be_broken and next_text.startswith(" "):
                text += next_text
            else:
                yield number, text
                number = next_number
                text = next_text
        yield number, text

    def separator(self) -> str:
        if self.options.separator:
            return self.options.separator
        top = "".join(text for _, text in islice(self.texts(), _LINES_FOR_SEPARATOR))
        return next((each for each in "\t;," if each in top), " ")

    def records(self, n_characters: int | None = None) -> Iterator[Record]:
        """The rows as cells. With `n_characters`, only so much of each row is split."""
        splitter = Splitter(self.separator())
        for number, whole in self.texts():
            text = whole[:n_characters]
            if self.has_fixed_names:
                name = text[:_PHYLIP_NAME_LENGTH].strip()
                cells = [name, *text[_PHYLIP_NAME_LENGTH:].split()]
            elif '"' in text:
                cells, _ = splitter.unquoted(iter([text]))
            else:
                cells = splitter.split(text)
            yield Record(number, number, cells or [""])


def _plain(cell: str, style: NumberStyle) -> str:
    """The number as Python writes it."""
    if not style.reads(cell):
        raise ValueError(f"{cell[:_CHARACTERS_IN_MESSAGE]!r} is not a number")
    digits = "".join(each for each in cell if each not in style.thousands)
    return digits.replace(style.decimal, ".")


def _distances(cells: list[str], count: int, style: NumberStyle, options: ReadOptions) -> Array:
    """The cells as numbers. Raises ValueError unless just so many come before any empty ones."""
    if len(cells) < count or any(cells[count:]):
        n_filled = len(cells) - cells.count("")
        raise ValueError(f"there are {n_filled:,} distances where {count:,} belong")

    missing = {*options.missing_spellings, "-"}
    if style.decimal == "." and "," not in "".join(cells):
        # numpy reads the usual style by itself, which is much faster.
        return np.array(["nan" if cell in missing else cell for cell in cells[:count]], float)
    plain = ["nan" if cell in missing else _plain(cell, style) for cell in cells[:count]]
    return np.array(plain, float)


class TextMatrix(NamedTuple):
    """A file as one layout reads it.

    Attributes
    ----------
    size
        The number of samples.
    header
        The cells of the header, with any corner. It is empty if there is no header.
    names
        The names of the rows, or else those of the columns, or else none.
    order
        For each column, the row of the same sample.
    """

    lines: Lines
    layout: Layout
    style: NumberStyle
    size: int
    header: list[str]
    names: list[str]
    order: Array

    def row(self, line: int, cells: list[str]) -> tuple[int, Array]:
        """Which row a line below the header is, and its distances, with NaN where it has none."""
        row, columns = self.layout.place(line, self.size)
        values = cells[1:] if self.layout.has_names else cells
        samples = self.order[columns.start : columns.stop]
        distances = np.full(self.size, np.nan)
        distances[samples] = _distances(values, len(columns), self.style, self.lines.options)
        return row, distances

    def rows(self) -> Iterator[tuple[int, Array]]:
        records = islice(self.lines.records(), self.layout.n_header_lines, None)
        for line, record in enumerate(records):
            try:
                yield self.row(line, record.cells)
            except ValueError as error:
                raise InputError(
                    f"Line {record.first_line} does not fit the matrix of distances above it: "
                    f"{error}. Correct it, or name a missing value's spelling with --na-values."
                ) from error


def _is_header(header: list[str], first_cells: list[str], layout: Layout, size: int) -> bool:
    """Whether these cells name the columns, given the first cell of each line below them."""
    has_corner = layout.has_names and len(header) == size + 1
    names = header[1:] if has_corner else header
    if len(names) != size or not all(names):
        return False
    if not all(map(is_plain_number, names)):
        return True
    if not layout.has_names:
        # Only a square shows, by its height, that it has a line too many.
        return layout.part == "square"
    # The first row of a square repeats its first column too, but then the corner is 0.
    has_number_in_corner = has_corner and is_plain_number(header[0])
    return sorted(names) == sorted(first_cells) and not has_number_in_corner


def _column_order(header: list[str], names: list[str], layout: Layout, size: int) -> Array:
    """For each column, the row of the same sample. Only a square may have them in two orders."""
    columns = header[-size:]
    if layout.part != "square" or len(set(names)) != size or set(columns) != set(names):
        return np.arange(size)
    rows = {name: row for row, name in enumerate(names)}
    return np.array([rows[name] for name in columns])


def _laid_out(
    lines: Lines, layout: Layout, style: NumberStyle, top_cells: list[str], first_cells: list[str]
) -> TextMatrix | None:
    """The matrix, unless the header or the number of lines rules this layout out."""
    first_cells = first_cells[layout.n_header_lines :]
    size = len(first_cells) + layout.n_unwritten
    if size < _LEAST_SAMPLES or lines.count not in (None, size):
        return None
    if lines.options.header not in (None, layout.has_header):
        return None

    header = []
    if layout.has_header:
        # A separator at the end of the line leaves an empty cell.
        header = top_cells if top_cells[-1] else top_cells[:-1]
        if not _is_header(header, first_cells, layout, size):
            return None

    names = first_cells if layout.has_names else header
    order = _column_order(header, names, layout, size)
    return TextMatrix(lines, layout, style, size, header, names, order)


def _fits_first_lines(matrix: TextMatrix, top: list[Record]) -> bool:
    records = top[matrix.layout.n_header_lines :]
    try:
        rows = [matrix.row(line, record.cells) for line, record in enumerate(records)]
    except ValueError:
        return False
    diagonal = np.array([distances[row] for row, distances in rows])
    if (abs(diagonal) > _DIAGONAL_TOLERANCE).any():
        return False
    if not matrix.layout.has_names:
        return True

    names = matrix.names
    if not all(names):
        return False
    is_confirmed = (
        matrix.lines.count is not None
        or set(names) <= set(matrix.header)
        or np.isfinite(diagonal).any()
    )
    if is_confirmed or not all(map(is_plain_number, names)):
        return True
    # These names could be one more distance, unless they are whole numbers beside fractions.
    has_fractions = any((distances % 1 > 0).any() for _, distances in rows)
    return has_fractions and all(map(str.isdecimal, names))


def _most_samples(lines: Lines, widths: list[int]) -> int:
    if lines.count:
        return lines.count
    # Only a lower triangle, whose rows grow, does not show its size at the top.
    if widths[-1] > widths[-2]:
        return MOST_COLUMNS
    return max(widths)


def _matrix_in(lines: Lines) -> TextMatrix | None:
    top = list(islice(lines.records(), TRIED_LINES))
    widths = [len(record.cells) for record in top]
    if len(top) < 2 or max(widths) < 2:
        return None

    # There is a line for each sample, and perhaps a header.
    most_lines = _most_samples(lines, widths) + 1
    records = islice(lines.records(_LONGEST_NAME), most_lines + 1)
    first_cells = [record.cells[0] for record in records]
    if len(first_cells) > most_lines:
        return None

    cells = ((each.first_line, cell) for each in top[1:] for cell in each.cells[1:_TRIED_CELLS])
    try:
        style = guess_style(cells, lines.separator(), lines.options)
    except InputError:
        # The reader of tables sees more cells, and asks if they do not settle the decimal mark.
        return None

    for layout in _LAYOUTS:
        matrix = _laid_out(lines, layout, style, top[0].cells, first_cells)
        if matrix is not None and _fits_first_lines(matrix, top):
            return matrix
    return None


def find_matrix(path: Path, options: ReadOptions) -> TextMatrix | None:
    """The file under the first layout that fits its first lines, if any does."""
    plain = Lines(path, options)
    candidates = [plain]
    count = plain.stated_count()
    if count is not None:
        counted = replace(plain, count=count)
        candidates = [counted, replace(counted, has_fixed_names=True), plain]

    for lines in candidates:
        matrix = _matrix_in(lines)
        if matrix is not None:
            return matrix
    return None
