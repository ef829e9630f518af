"""A text table cut into blocks of whole rows, and where in the file a faulty row is."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...parallel import costs
from ...parallel.jobs import job
from ...parallel.runner import Runner
from ...parallel.spans import spans
from ...storage.locations import Location
from ..options import ReadOptions
from ..plain_text import LONGEST_LINE, PlainText, decoded, first_lines, nul_bytes, too_long
from ..sniffing.dialect import Dialect, flags_for
from ..sniffing.ending import end_of_data
from ..sniffing.records import Record, are_mostly_numbers
from ..sniffing.remainder import is_negligible

_HEADER_ROWS, _FOOTER_BYTES = 100, 1000  # within which a faulty row may belong to either


def _read(path: Path, where: slice) -> bytes:
    with path.open("rb") as file:
        file.seek(where.start)
        return file.read(where.stop - where.start)


def _count(byte: bytes, path: Path, where: slice) -> int:
    return _read(path, where).count(byte)


def _line_at(path: Path, offset: int) -> int:
    return 1 + sum(_count(b"\n", path, piece) for piece in spans(offset, costs.TEXT_BLOCK_BYTES))


def cut(text: PlainText, start: int, stop: int, runner: Runner) -> list[slice]:
    """At line ends that are not inside a quoted field."""
    cuts = [start]
    step = int(np.clip(runner.budget.per_task / 6, 65_536, costs.TEXT_BLOCK_BYTES))
    with text.path.open("rb") as file:
        while cuts[-1] + step < stop:
            file.seek(cuts[-1] + step)
            if len(line := file.readline(LONGEST_LINE + 1)) > LONGEST_LINE:
                raise too_long(line, _line_at(text.path, cuts[-1] + step))
            cuts.append(file.tell())
    jobs = [job(_count, b'"', text.path, slice(*ends)) for ends in pairwise(cuts)]
    inside = 0
    for number, count in enumerate(runner.run(jobs, "scanning the text"), start=1):
        if inside := (inside + count) % 2:
            ahead = _read(text.path, slice(cuts[number], cuts[number] + step // 2)).split(b"\n")
            closed = np.cumsum([line.count(b'"') for line in ahead[:-1]]) % 2
            # A quote that never closes was a stray one, as in 5" disk.
            inside = int(closed.any())
            cuts[number] += sum(len(line) + 1 for line in ahead[: inside and closed.argmax() + 1])
    return [slice(low, high) for low, high in pairwise([*cuts, stop]) if high > low]


@dataclass(frozen=True)
class TextFile:
    """Its methods take the bytes of a block, and a row's number in that block."""

    path: Path
    shown: Location  # the file's name in messages
    dialect: Dialect
    options: ReadOptions

    def read(self, block: slice) -> bytes:
        """As valid UTF-8."""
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
        """Of a row. At either end of the table it can be passed over, if no data goes with it."""
        rows = list(self.records(block))
        dialect = self.dialect
        place = self.locate(block, number)
        if "\0" in "".join(rows[number].cells):
            return nul_bytes(place)
        is_first = block.start == dialect.data_offset and 2 * number < len(rows)
        is_last = os.path.getsize(self.path) - block.stop < _FOOTER_BYTES
        is_header = (
            is_first and number < _HEADER_ROWS and not are_mostly_numbers(rows[number].cells)
        )
        if is_header and sum(map(self._is_data, rows[:number])) <= 1:  # which may be numeric names
            lines = first_lines(self.path, self.options.skip_rows or 0)
            reading = dialect.reading[0], dialect.reading[1] + rows[number].last_line
            if flags := flags_for(lines, self.options, reading):
                text += f" If this line is part of the header, pass {flags}."
        elif is_last and self._could_be_footer(block, rows[number:]):
            n_below = self.options.skip_footer or len(end_of_data(self.path, dialect, None)[1])
            text += (
                f" If the table ends above it, pass --skip-footer {len(rows) - number + n_below}."
            )
        return InputError(f"On {place}, {text}")

    def _could_be_footer(self, block: slice, rows: list[Record]) -> bool:
        lines = _read(self.path, block).split(b"\n")[rows[0].first_line - 1 :]
        is_small = len(rows) == 1 or is_negligible(lines, os.path.getsize(self.path))
        return is_small and not any(map(self._is_data, rows[1:]))

    def _is_data(self, row: Record) -> bool:
        cells = [cell for n, cell in enumerate(row.cells) if cell and n not in self.dialect.unfit]
        return len(row.cells) == len(self.dialect.names) and are_mostly_numbers(cells)

    def rows(self, block: slice) -> list[list[str]]:
        """The cells of each row, which must have the table's width."""
        width = len(self.dialect.names)
        rows = list(self.records(block))
        for number, (first_line, last_line, cells) in enumerate(rows):
            if len(cells) == width:
                continue
            remedy = "Correct or remove that line, or set --separator."
            if last_line > first_line:
                remedy = "A quote there opens a field of several lines. Close or remove it."
            elif self.dialect.separator == "\t" and len(" ".join(cells).split()) == width:
                remedy = "Correct it, or pass --separator space, which takes a run of tabs as one."
            text = f"there are {len(cells)} fields, but {width} on the others."
            raise self.fault(block, number, f"{text} It starts {cells[0][:40]!r}. {remedy}")
        return [row.cells for row in rows]
