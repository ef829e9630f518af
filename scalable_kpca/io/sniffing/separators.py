"""Guessing what separates the columns of a text table."""

import re
from itertools import islice

from .numbers import looks_numeric
from .records import Splitter, usual_width
from .vectors import is_vector

# An earlier separator wins a tie.
SEPARATORS = ("\t", ";", "|", ",", " ")
# Unlike commas and spaces, these are seldom part of a cell.
_RARE_IN_CELLS = ("\t", ";", "|")

# Each separator is tried on so many rows, and on so many cells of each.
_TRIED_ROWS = 400
_TRIED_CELLS = 2000

# Excel takes the separator from such a first line.
_DECLARATION = re.compile(r'"?sep=(.)"?\s*')
_SPACE_BETWEEN_NUMBERS = re.compile(r"\d +[-+.]?\d")


def _digits_in_numbers(lines: list[str], separator: str) -> int:
    """How many digits fall into cells that are numbers, in the rows of the usual width."""
    rows = list(islice(Splitter(separator).records(lines), _TRIED_ROWS))
    width = usual_width(rows)
    cells = (cell for row in rows if len(row.cells) == width for cell in row.cells[:_TRIED_CELLS])
    numbers = "".join(cell for cell in cells if looks_numeric(cell) or is_vector(cell))
    return len(list(filter(str.isdigit, numbers)))


def _candidates(body: str) -> list[str]:
    present = {separator for separator in SEPARATORS if separator in body}
    # A lone column of quoted vectors shows no separator, and its spaces separate no columns.
    if not present or '"[' in body:
        present.add(",")
    return [separator for separator in SEPARATORS if separator in present]


def guess_separator(lines: list[str], holds_labels: bool) -> str:
    """The separator under which most digits fall into numbers, in rows of one width."""
    if declared := _DECLARATION.fullmatch(lines[0]):
        return declared[1]
    if holds_labels:
        # With few numbers to go by, the separator is the mark that most lines have.
        return max(SEPARATORS, key=lambda each: len([line for line in lines if each in line]))

    body = "".join(lines[len(lines) // 2 :])
    n_digits = {each: _digits_in_numbers(lines, each) for each in _candidates(body)}
    best = max(n_digits, key=lambda each: n_digits[each])

    # Spaces would also find the number in "Sample 7", but that is no reason to split it.
    rivals = [each for each in n_digits if each in _RARE_IN_CELLS and n_digits[each] > 0]
    if best == " " and rivals and not _SPACE_BETWEEN_NUMBERS.search(body):
        return max(rivals, key=lambda each: n_digits[each])
    return best
