"""Guessing a text table's layout from its first lines."""

import io
import re
from dataclasses import dataclass
from itertools import islice

from ...errors import InputError
from ..columns import unique_names
from ..options import ReadOptions
from .layout import Layout
from .numbers import NumberStyle, guess_style, looks_numeric
from .records import Record, is_comment, records, usual_width
from .text import MOST_COLUMNS, as_utf8, nul_bytes, too_many_columns

_SEPARATORS = ("\t", ";", "|", ",", " ")


@dataclass(frozen=True)
class Dialect:
    separator: str
    style: NumberStyle
    names: list[str]
    has_header: bool
    data_offset: int  # in bytes
    unfit: dict[int, str]  # why a column is no feature
    blank: list[int]  # columns that are empty in the sample
    flags: list[int]  # columns of True and False
    lines_above: int


def _guess_separator(lines: list[str]) -> str:
    """The separator under which most digits fall into whole numbers, in rows of one width."""
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        return declared[1]

    def digits_explained(separator: str) -> int:
        rows = list(islice(records(lines, separator), 400))
        width = usual_width(rows)
        cells = (cell for row in rows if len(row.cells) == width for cell in row.cells[:2000])
        return sum(sum(map(str.isdigit, cell)) for cell in cells if looks_numeric(cell))

    body = "".join(lines[len(lines) // 2 :])
    present = [each for each in _SEPARATORS if each in body] or [","]
    best = max(present, key=digits_explained)
    # Spaces would also find the number in "Sample 7", but that is no reason to split it.
    marks = [each for each in present if each in "\t;|" and digits_explained(each)]
    if best == " " and marks and not re.search(r"\d +[-+.]?\d", body):
        return max(marks, key=digits_explained)
    return best


def _commented_header(comments: list[Record], data: list[Record], width: int) -> Record | None:
    """numpy and gnuplot write the names in a comment just above the data."""
    for row in comments:
        cells = [row.cells[0].lstrip("# "), *row.cells[1:]]
        cells = cells[1:] if not cells[0] and len(cells) > width else cells
        if data and row.last_line + 1 == data[0].first_line and len(cells) == width > 1:
            return row._replace(cells=cells)
    return None


def _names(header: Record | None, data: list[Record], width: int, separator: str) -> list[str]:
    cells = [] if header is None else list(header.cells)
    if len(cells) == width - 1 and header is not None and any(row.cells[-1] for row in data):
        if width == 2 and separator == "," and all(row.cells[-1].isdecimal() for row in data):
            raise InputError(
                f"Line {data[0].first_line} could hold two values, or one with a decimal comma. "
                "Pass --separator ';' for one, or --no-header --skip-rows 1 for two."
            )
        cells.insert(0, "")  # R leaves its row names without a heading
    if header is not None and (len(cells) < width - 1 or any(cells[width:])):
        raise InputError(
            f"The header on line {header.first_line} has {len(cells)} fields, but the rows have "
            f"{width}. Check --skip-rows and --separator."
        )
    return (cells + [""] * width)[:width]


def sniff(raw_lines: list[bytes], options: ReadOptions) -> Dialect:
    skip = options.skip_rows or 0
    lines = list(io.StringIO(as_utf8(b"".join(raw_lines[skip:])).decode().replace("\r", "")))
    for number, line in enumerate(lines, start=skip + 1):
        if "\0" in line:
            raise nul_bytes(f"line {number}")
    if not any(line.strip() for line in lines):
        raise InputError("The file holds no rows. Check that it was written in full.")
    if (
        most := max(line.count(each) for line in lines[:50] for each in _SEPARATORS[:-1])
    ) > MOST_COLUMNS:
        raise too_many_columns(most + 1)
    separator = options.separator or _guess_separator(lines)
    rows: list[Record] = []
    comments: list[Record] = []
    for row in records(lines, separator, skip + 1):
        (comments if is_comment(lines[row.first_line - skip - 1], separator) else rows).append(row)
    if not rows:
        raise InputError(
            "The file holds no rows, only comments. Check that it was written in full."
        )
    layout = Layout(rows, options)
    if layout.width > MOST_COLUMNS:
        raise too_many_columns(layout.width)
    if options.header is None and options.header_rows is None:
        position, start = layout.find_start()
    else:
        start = layout.first_wide_row() if options.skip_rows is None else 0
        n_header = options.header_rows or int(bool(options.header))
        position, start = start if n_header else None, start + n_header
    data = [row for row in rows[start:] if len(row.cells) == layout.width]
    if not data:
        raise InputError(
            "The file holds no rows below its header. Check that it was written in full."
        )
    header = None if position is None else rows[position]
    if header is None and options.header is not False:
        header = _commented_header(comments, rows[start:], layout.width)
    names = _names(header, data, layout.width, separator)

    probe = data[: max(20, 50_000 // layout.width)]
    kinds = [layout.kind([row.cells[c] for row in probe]) for c in range(layout.width)]
    unfit = {c: "text or dates" for c, kind in enumerate(kinds) if kind == "text"}
    words = {
        c: {row.cells[c].lower() for row in probe if row.cells[c] not in layout.missing}
        for c in unfit
    }
    flags = [c for c in unfit if words[c] <= {"true", "false"}]
    unfit = {c: why for c, why in unfit.items() if c not in flags}
    if header is not None and layout.width > 1 and names[0] in ("", "Unnamed: 0"):
        unfit[0] = "unnamed index"
    cells = (
        (row.first_line, cell)
        for row in probe
        for c, cell in enumerate(row.cells)
        if c not in unfit
    )
    return Dialect(
        separator=separator,
        style=guess_style(cells, separator, options),
        names=unique_names(names),
        has_header=header is not None,
        data_offset=sum(map(len, raw_lines[: rows[start].first_line - 1])),
        unfit=unfit,
        blank=[c for c, kind in enumerate(kinds) if kind == "empty" and c not in unfit],
        flags=flags,
        lines_above=(header or rows[start]).first_line - 1,
    )
