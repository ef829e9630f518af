"""A text table cut into blocks of whole rows, and where in the file a faulty row is."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from ...errors import InputError
from ...parallel import costs
from ...parallel.jobs import job
from ...parallel.runner import Runner
from ...parallel.spans import spans
from ...storage.locations import Location
from ..options import ReadOptions
from ..plain_text import LONGEST_LINE, PlainText, decoded, first_lines, nul_bytes, too_long
from ..sniffing.dialect import Dialect
from ..sniffing.ending import end_of_data
from ..sniffing.layout import Reading
from ..sniffing.offers import flags_for
from ..sniffing.records import Record, are_mostly_numbers
from ..sniffing.remainder import is_negligible

# Parsing a block takes about so many times its bytes in memory.
_MEMORY_PER_BYTE = 6
_LEAST_BLOCK_BYTES = 65_536

# A faulty row may be part of the header if it is among so many first rows.
_MOST_HEADER_ROWS = 100
# A faulty row may start a footer if its block ends within so many bytes of the file's end.
_MOST_FOOTER_BYTES = 1000
_CHARACTERS_IN_MESSAGE = 40


def _read(path: Path, where: slice) -> bytes:
    with path.open("rb") as file:
        file.seek(where.start)
        return file.read(where.stop - where.start)


def _count(byte: bytes, path: Path, where: slice) -> int:
    return _read(path, where).count(byte)


def _line_at(path: Path, offset: int) -> int:
    return 1 + sum(_count(b"\n", path, piece) for piece in spans(offset, costs.TEXT_BLOCK_BYTES))


def _cuts_at_line_ends(path: Path, start: int, stop: int, step: int) -> list[int]:
    cuts = [start]
    with path.open("rb") as file:
        while cuts[-1] + step < stop:
            offset = cuts[-1] + step
            file.seek(offset)
            rest_of_line = file.readline(LONGEST_LINE + 1)
            if len(rest_of_line) > LONGEST_LINE:
                raise too_long(rest_of_line, _line_at(path, offset))
            cuts.append(file.tell())
    return cuts


def _end_of_quoted_row(path: Path, start: int, most_bytes: int) -> int | None:
    """The offset after the line that closes a quote which is open at `start`, if one is near."""
    whole_lines = _read(path, slice(start, start + most_bytes)).split(b"\n")[:-1]
    end = start
    for line in whole_lines:
        end += len(line) + 1
        if line.count(b'"') % 2 == 1:
            return end
    return None


def cut(text: PlainText, start: int, stop: int, runner: Runner) -> list[slice]:
    """These bytes of a file as blocks, cut at line ends that are not inside a quoted field."""
    affordable = runner.budget.per_task / _MEMORY_PER_BYTE
    step = int(min(max(affordable, _LEAST_BLOCK_BYTES), costs.TEXT_BLOCK_BYTES))
    cuts = _cuts_at_line_ends(text.path, start, stop, step)
    jobs = [job(_count, b'"', text.path, slice(low, high)) for low, high in pairwise(cuts)]

    is_in_quotes = False
    for number, n_quotes in enumerate(runner.run(jobs, "scanning the text"), start=1):
        if n_quotes % 2 == 1:
            is_in_quotes = not is_in_quotes
        if not is_in_quotes:
            continue
        end = _end_of_quoted_row(text.path, cuts[number], step // 2)
        if end is None:
            # A quote that never closes was a stray one, as in 5" disk.
            is_in_quotes = False
        else:
            cuts[number] = end
    return [slice(low, high) for low, high in pairwise([*cuts, stop]) if high > low]


@dataclass(frozen=True)
class TextFile:
    """A table in plain text at `path`, which messages call by the name `shown`.

    Its methods take a block as a slice of the file's bytes, and a row as its number in that block.
    """

    path: Path
    shown: Location
    dialect: Dialect
    options: ReadOptions

    def read(self, block: slice) -> bytes:
        """The bytes of a block, as valid UTF-8."""
        data = _read(self.path, block)
        for piece in spans(len(data) - LONGEST_LINE, LONGEST_LINE // 2):
            if data.find(b"\n", piece.start, piece.start + LONGEST_LINE) < 0:
                raise too_long(data[piece], _line_at(self.path, block.start + piece.start))
        return data if data.isascii() else decoded(data).encode()

    def records(self, block: slice) -> Iterator[Record]:
        lines = io.StringIO(decoded(_read(self.path, block)), newline=None)
        return self.dialect.splitter.records(lines)

    def locate(self, block: slice, number: int) -> str:
        row = next(islice(self.records(block), number, None))
        return f"line {_line_at(self.path, block.start) + row.first_line - 1} of {self.shown}"

    def fault(self, block: slice, number: int, text: str) -> InputError:
        """The error for a faulty row, with any flag that would leave it out and lose no data."""
        rows = list(self.records(block))
        place = self.locate(block, number)
        if "\0" in "".join(rows[number].cells):
            return nul_bytes(place)

        if self._could_be_header(block, rows, number):
            if flags := self._flags_for_header_down_to(rows[number]):
                text += f" If this line is part of the header, pass {flags}."
        elif self._could_be_footer(block, rows[number:]):
            n_footer_rows = len(rows) - number + self._n_rows_left_out_below()
            text += f" If the table ends above it, pass --skip-footer {n_footer_rows}."
        return InputError(f"On {place}, {text}")

    def _could_be_header(self, block: slice, rows: list[Record], number: int) -> bool:
        is_first_block = block.start == self.dialect.data_offset
        is_near_top = is_first_block and number < min(len(rows) / 2, _MOST_HEADER_ROWS)
        if not is_near_top or are_mostly_numbers(rows[number].cells):
            return False
        # One row above it may look like data, since names can be numbers.
        data_above = [row for row in rows[:number] if self._is_data(row)]
        return len(data_above) <= 1

    def _flags_for_header_down_to(self, row: Record) -> str | None:
        """The flags that would start the data below this row of the first block."""
        header_line, data_line = self.dialect.reading
        lines = first_lines(self.path, self.options.skip_rows or 0)
        return flags_for(lines, self.options, Reading(header_line, data_line + row.last_line))

    def _n_rows_left_out_below(self) -> int:
        if self.options.skip_footer:
            return self.options.skip_footer
        _, closing = end_of_data(self.path, self.dialect, None)
        return len(closing)

    def _could_be_footer(self, block: slice, rows: list[Record]) -> bool:
        """Whether these last rows of a block end the file, with no data below the first."""
        size = os.path.getsize(self.path)
        if size - block.stop >= _MOST_FOOTER_BYTES:
            return False
        lines = _read(self.path, block).split(b"\n")[rows[0].first_line - 1 :]
        is_small = len(rows) == 1 or is_negligible(lines, size)
        return is_small and not any(map(self._is_data, rows[1:]))

    def _is_data(self, row: Record) -> bool:
        cells = [cell for n, cell in enumerate(row.cells) if cell and n not in self.dialect.unfit]
        return len(row.cells) == len(self.dialect.names) and are_mostly_numbers(cells)

    def rows(self, block: slice) -> list[list[str]]:
        """The cells of each row, which must have the table's width."""
        width = len(self.dialect.names)
        rows = list(self.records(block))
        for number, row in enumerate(rows):
            if len(row.cells) != width:
                raise self.fault(block, number, self._about_wrong_width(row))
        return [row.cells for row in rows]

    def _about_wrong_width(self, row: Record) -> str:
        width = len(self.dialect.names)
        n_words = len(" ".join(row.cells).split())
        if row.last_line > row.first_line:
            remedy = "A quote there opens a field of several lines. Close or remove it."
        elif self.dialect.separator == "\t" and n_words == width:
            remedy = "Correct it, or pass --separator space, which takes a run of tabs as one."
        else:
            remedy = "Correct or remove that line, or set --separator."
        return (
            f"there are {len(row.cells)} fields, but {width} on the others. "
            f"It starts {row.cells[0][:_CHARACTERS_IN_MESSAGE]!r}. {remedy}"
        )
