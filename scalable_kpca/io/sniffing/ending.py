"""Where a text table ends: above a closing marker, or a row of totals."""

import re
from pathlib import Path

from ...errors import InputError
from ..plain_text import decoded
from .dialect import Dialect
from .remainder import is_negligible
from .vectors import is_vector

# So many bytes are read from the end of a file, and as many again for each so many footer lines.
_TAIL_BYTES = 1 << 20
_LINES_PER_TAIL = 100
# A lone word is no marker, since it could be what is left of a row in a file that was cut short.
_MARKER = re.compile(r"(?i)[!*/\\=<>\[({%$@&~\x1a]|--|(.*[\W_])?(end|eof)([\W_].*)?$")
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?:?|sum:?")


def _tail(path: Path, dialect: Dialect, n_bytes: int) -> list[bytes]:
    """The last lines of the data. The first of them may lack its start."""
    with path.open("rb") as file:
        file.seek(max(dialect.data_offset, path.stat().st_size - n_bytes))
        return file.readlines()


def _is_row(line: str, dialect: Dialect) -> bool:
    """Whether a line is neither blank nor a comment."""
    return any(dialect.splitter.records([line]))


def _is_marker(line: str, cells: list[str], dialect: Dialect) -> bool:
    if not _MARKER.match(line.strip('" ')):
        return False
    if dialect.separator == " ":
        return len(cells) != len(dialect.names)
    return not any(cells[1:])


def _is_total(cells: list[str], dialect: Dialect, above: bytes) -> bool:
    labels = [cells[column] for column in dialect.unfit if column < len(cells)] + cells[:1]
    # Where rows above have the same word, it is an ordinary label.
    return any(_TOTAL.fullmatch(label) and label.encode() not in above for label in labels)


def _is_closing(line: str, dialect: Dialect, above: bytes) -> bool:
    cells = next(dialect.splitter.records([line])).cells
    if is_vector(cells[0]):
        return False
    return _is_marker(line, cells, dialect) or _is_total(cells, dialect, above)


def _guessed_end(path: Path, dialect: Dialect) -> tuple[int, list[str]]:
    size = path.stat().st_size
    lines = _tail(path, dialect, _TAIL_BYTES)
    closing: list[str] = []
    end = size
    offset = size
    while len(lines) > 1:
        raw = lines.pop()
        offset -= len(raw)
        line = decoded(raw).strip("\r\n")
        ends_a_quoted_field = line.count('"') % 2 == 1
        if ends_a_quoted_field:
            break
        if not _is_row(line, dialect):
            continue
        if not _is_closing(line, dialect, above=b"".join(lines)):
            break
        if not is_negligible(map(str.encode, closing), size):
            return size, []
        closing.insert(0, line)
        end = offset
    return end, closing


def _start_of_footer(path: Path, dialect: Dialect, n_rows: int) -> int:
    lines = _tail(path, dialect, _TAIL_BYTES * (1 + n_rows // _LINES_PER_TAIL))
    n_found = 0
    start = path.stat().st_size
    offset = start
    for raw in reversed(lines[1:]):
        offset -= len(raw)
        if not _is_row(decoded(raw).strip("\r\n"), dialect):
            continue
        if n_found == n_rows:
            break
        n_found += 1
        start = offset

    if n_found < n_rows:
        raise InputError(f"--skip-footer {n_rows} would leave no rows. Pass a smaller number.")
    return start


def end_of_data(path: Path, dialect: Dialect, skip_footer: int | None) -> tuple[int, list[str]]:
    """The offset at which the rows end, and any lines below it that were left out by a guess."""
    if skip_footer is None:
        return _guessed_end(path, dialect)
    return _start_of_footer(path, dialect, skip_footer), []
