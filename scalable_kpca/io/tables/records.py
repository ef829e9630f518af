"""Lines of a text table as rows of cells, for guessing its layout and for locating faults."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .numbers import looks_numeric
from .text import LONGEST_LINE


class Record(NamedTuple):
    first_line: int  # counting from 1
    last_line: int
    cells: list[str]


def is_comment(line: str, separator: str) -> bool:
    """A line that starts with #, unless that is a value such as #N/A or #12."""
    return line.startswith("#") and (line[1:2] in "# \t" or separator not in line)


def records(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """The rows that are not blank. White space, as a separator, comes in runs."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # A lone quote in a comment would swallow the rows after it.
    lines = (line.replace('"', "") if is_comment(line, separator) else line for line in lines)
    reader, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield Record(first_line + done, first_line + reader.line_num - 1, cells)
        done = reader.line_num


def usual_width(rows: list[Record]) -> int:
    """The commonest width among rows that hold a number, which titles seldom do."""
    numeric = [
        row for row in rows if any(map(looks_numeric, row.cells[:50] + row.cells[-50:]))
    ] or rows
    counts = Counter(len(row.cells) for row in reversed(numeric[-1000:]))
    return counts.most_common(1)[0][0] if counts else 0
