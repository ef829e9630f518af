"""Where a text table ends: above a closing marker, or a row of totals."""

import re
from pathlib import Path

from ...errors import InputError
from ..plain_text import decoded
from .dialect import Dialect
from .remainder import is_negligible
from .vectors import is_vector

_TAIL_BYTES = 1 << 20
# Not just any word, which could be what is left of a row in a file that was cut short.
_MARKER = re.compile(r"(?i)[!*/\\=<>\[({%$@&~\x1a]|--|(.*[\W_])?(end|eof)([\W_].*)?$")
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?:?|sum:?")


def _is_closing(line: str, dialect: Dialect, above: bytes) -> bool:
    cells = next(dialect.splitter.records([line])).cells
    if is_vector(cells[0]):
        return False
    labels = [cells[place] for place in dialect.unfit if place < len(cells)] + cells[:1]
    # Where rows above have the same word, it is an ordinary label.
    labels = [label for label in labels if _TOTAL.fullmatch(label) and label.encode() not in above]
    is_alone = len(cells) != len(dialect.names) if dialect.separator == " " else not any(cells[1:])
    return bool(is_alone and _MARKER.match(line.strip('" '))) or bool(labels)


def end_of_data(path: Path, dialect: Dialect, n_lines: int | None) -> tuple[int, list[str]]:
    """The offset at which the rows end, and the lines below it, unless their number was given."""
    end = size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(dialect.data_offset, end - _TAIL_BYTES * (1 + (n_lines or 0) // 100)))
        lines = file.readlines()
    closing: list[str] = []
    offset = end
    while len(lines) > 1:  # the first may be cut
        raw = lines.pop()
        offset = offset - len(raw)
        line = decoded(raw).strip("\r\n")
        if line.count('"') % 2 and n_lines is None:  # the end of a quoted field
            break
        if not any(dialect.splitter.records([line])):
            continue
        if len(closing) == n_lines or (
            n_lines is None and not _is_closing(line, dialect, b"".join(lines))
        ):
            break
        closing.insert(0, line)
        if n_lines is None and not is_negligible(map(str.encode, closing[1:]), size):
            return size, []
        end = offset
    if len(closing) < (n_lines or 0):
        raise InputError(f"--skip-footer {n_lines} would leave no rows. Pass a smaller number.")
    return end, closing if n_lines is None else []
