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


class Record(NamedTuple):
    first_line: int  # counting from 1
    last_line: int
    cells: list[str]


def are_mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(looks_numeric, cells)) >= max(1, len(cells))


@dataclass(frozen=True)
class Splitter:
    separator: str  # " " stands for any run of white space
    width: int = 0  # of the rows, once that is known
    is_labelled: bool = False  # whether a row starts with a word, which may itself be # or @

    def split(self, line: str) -> list[str]:
        """With no regard to quotes."""
        if self.separator == " ":
            return re.findall(r"[^ \t\r\n]+", line)
        return [cell.strip() for cell in line.split(self.separator)]

    def is_comment(self, line: str, marks: str = "#") -> bool:
        """Whether a line starts with one of these marks, and is no row."""
        if not line.startswith(tuple(marks)):
            return False
        if line.startswith("#q2:"):  # QIIME gives the types of its columns in such a row.
            return True
        cells = self.split(line)
        fits = len(cells) == self.width
        has_numbers = are_mostly_numbers(cells[1:])
        is_apart = line[1:2] in f"{line[0]}! \t" and (line[0] == "#" or self.separator == " ")
        if is_apart or len(cells) == 1:  # unlike #N/A, #12 or %fat
            return not (fits and has_numbers and self.is_labelled)
        return not (fits or has_numbers)

    def records(self, lines: Iterable[str], number: int = 1) -> Iterator[Record]:
        """The rows that are neither blank nor comments. The first line has this number."""
        csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))
        for line in (feed := iter(lines)):
            cells = [] if self.is_comment(line) else self.split(line)
            n_lines = 1
            if cells and '"' in line and not _is_a_quoted_word(cells):
                cells, n_lines = self.unquoted(chain([line], feed))
            if any(cells):
                yield Record(number, number + n_lines - 1, cells)
            number += n_lines

    def unquoted(self, lines: Iterator[str]) -> tuple[list[str], int]:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        return [cell.strip() for cell in next(reader)], reader.line_num


def _is_a_quoted_word(cells: list[str]) -> bool:
    """As in a list of words and their vectors, where a quote opens no field."""
    return cells[0].count('"') % 2 == 1 and len(cells) > 2 and all(map(looks_numeric, cells[1:]))


def usual_width(rows: list[Record]) -> int:
    """The commonest width among rows that hold a number, which titles seldom do."""
    numeric = [
        row for row in rows if any(map(looks_numeric, row.cells[:50] + row.cells[-50:]))
    ] or rows
    counts = Counter(len(row.cells) for row in reversed(numeric[-1000:]))
    return counts.most_common(1)[0][0] if counts else 0
