"""Lines of a text table as rows of cells, and the lines that are no rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from ..plain_text import LONGEST_LINE
from .numbers import looks_numeric

# The width of a table is that of most of so many rows.
_ROWS_FOR_WIDTH = 1000
# To tell a row from a title, a number is sought among so many cells at each end of it.
_CELLS_AT_EACH_END = 50
# The kind of each column is guessed from about so many cells in all, but from no fewer rows.
_PROBED_CELLS = 50_000
_LEAST_PROBED_ROWS = 20
# QIIME gives the types of its columns in a row that starts so.
_QIIME_DIRECTIVE = "#q2:"


class Record(NamedTuple):
    """A row of cells. Its lines count from 1, and are several if a quoted cell has line breaks."""

    first_line: int
    last_line: int
    cells: list[str]


def are_mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(looks_numeric, cells)) >= max(1, len(cells))


@dataclass(frozen=True)
class Splitter:
    """Cuts lines into cells.

    Attributes
    ----------
    separator
        The character between cells. A space stands for any run of white space.
    width
        The number of cells in a row, or 0 while that is unknown.
    is_labelled
        Whether a row starts with a word, which may itself be # or @.
    """

    separator: str
    width: int = 0
    is_labelled: bool = False

    def split(self, line: str) -> list[str]:
        """The cells of a line, with no regard to quotes."""
        if self.separator == " ":
            return re.findall(r"[^ \t\r\n]+", line)
        return [cell.strip() for cell in line.split(self.separator)]

    def is_comment(self, line: str, marks: str = "#") -> bool:
        """Whether a line starts with one of these marks, and is no row."""
        if not line.startswith(tuple(marks)):
            return False
        if line.startswith(_QIIME_DIRECTIVE):
            return True

        cells = self.split(line)
        has_row_width = len(cells) == self.width
        has_numbers = are_mostly_numbers(cells[1:])
        if self._has_detached_mark(line) or len(cells) == 1:
            is_row = has_row_width and has_numbers and self.is_labelled
        else:
            is_row = has_row_width or has_numbers
        return not is_row

    def _has_detached_mark(self, line: str) -> bool:
        """Whether the first character is no part of a word, as it is in #N/A, #12 or %fat."""
        mark = line[0]
        if mark != "#" and self.separator != " ":
            return False
        return line[1:2] in ("", " ", "\t", "!", mark)

    def records(self, lines: Iterable[str], number: int = 1) -> Iterator[Record]:
        """The rows that are neither blank nor comments. The first line has this number."""
        csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))
        remaining = iter(lines)
        for line in remaining:
            cells = [] if self.is_comment(line) else self.split(line)
            n_lines = 1
            if cells and '"' in line and not _is_word_with_quote(cells):
                cells, n_lines = self.unquoted(chain([line], remaining))
            if any(cells):
                yield Record(number, number + n_lines - 1, cells)
            number += n_lines

    def unquoted(self, lines: Iterator[str]) -> tuple[list[str], int]:
        """The cells of the first row, with regard to quotes, and how many lines it takes."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        return [cell.strip() for cell in next(reader)], reader.line_num


def _is_word_with_quote(cells: list[str]) -> bool:
    """Whether this is a word and its vector, where a quote in the word opens no field."""
    return cells[0].count('"') % 2 == 1 and len(cells) > 2 and all(map(looks_numeric, cells[1:]))


def _holds_a_number(row: Record) -> bool:
    ends = row.cells[:_CELLS_AT_EACH_END] + row.cells[-_CELLS_AT_EACH_END:]
    return any(map(looks_numeric, ends))


def usual_width(rows: list[Record]) -> int:
    """The commonest width among rows that hold a number, which titles seldom do."""
    if not rows:
        return 0
    counted = [row for row in rows if _holds_a_number(row)] or rows
    # The rows are reversed so that the later ones win a tie.
    widths = Counter(len(row.cells) for row in reversed(counted[-_ROWS_FOR_WIDTH:]))
    width, _ = widths.most_common(1)[0]
    return width


def n_probed_rows(width: int) -> int:
    """How many rows of this width are enough to show what their columns hold."""
    return max(_LEAST_PROBED_ROWS, _PROBED_CELLS // width)


def cells_by_column(rows: list[Record], width: int, missing: set[str]) -> list[list[str]]:
    """For each column, its cells in these rows, without the missing ones."""
    return [
        [row.cells[column] for row in rows if row.cells[column] not in missing]
        for column in range(width)
    ]
