"""Bringing a text table to a form that can be cut at line ends: plain UTF-8, with LF."""

import codecs
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from charset_normalizer import from_bytes
from xopen import xopen

from ..errors import InputError
from ..storage.locations import Location

LONGEST_LINE = 4_000_000
MOST_COLUMNS = 100_000
_SAMPLE_BYTES = 200_000
_SAMPLE_LINES = 30
A_NUMBER = re.compile(rb'(?<![^\s,;|"])[-+]?[.\d][-+.\deE]*+(?![^\s,;|"])')
# A few names are too little text to score, so the first of these that fits is taken.
_USUAL_ENCODINGS: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "cp1252", "latin_1"],
    "threshold": math.inf,
    "steps": 1,
    "chunk_size": 1,
    "preemptive_behaviour": False,
}


class PlainText(NamedTuple):
    path: Path
    notes: list[str]


def decoded(data: bytes) -> str:
    """A stray byte shows as its number, so that it spoils no other and two ids stay two."""
    return data.decode("utf-8-sig", "backslashreplace")


@contextmanager
def unzipped(path: Location) -> Iterator[Any]:
    """The file's bytes, unpacked if its content shows that it is compressed."""
    stored: Any = path.open("rb")
    stored.raw.name = None  # Otherwise xopen would go by the extension, which can be wrong.
    try:
        with stored:
            yield xopen(stored, "rb", threads=0)
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:  # Each kind of compression has its own class of error.
        raise ValueError(error) from error


def too_many_columns(count: int) -> InputError:
    return InputError(
        f"The table has {count:,} columns; the limit is {MOST_COLUMNS:,}. "
        "Save such data as .npy, zarr or svmlight."
    )


def nul_bytes(where: str) -> InputError:
    return InputError(
        f"There are NUL bytes on {where}, so the file is damaged, as by a crash or an unfinished "
        "copy, or is not a text table. Write it again, or unpack it, or name its --format. For "
        "UTF-16 without a byte order mark, pass --encoding utf-16-le."
    )


def too_long(line: bytes, number: int) -> InputError:
    if b"\0" in line:
        return nul_bytes(f"line {number}")
    return InputError(
        f"Line {number} is longer than the limit of {LONGEST_LINE // 10**6} MB. If this is a "
        "table, save it as Parquet or .npy."
    )


def _telling_lines(path: Path) -> bytes:
    """The first lines that are not all ASCII, since the whole file may not fit in memory."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(LONGEST_LINE), b"")
        lines = next(filterfalse(bytes.isascii, blocks), b"")
    # A line of UTF-16 can end between the two bytes of its LF.
    return lines + b"\n" if len(lines) % 2 else lines


def _lines_end_in_cr(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES) + file.readline(LONGEST_LINE)
    return head.rstrip(b"\r").count(b"\r") > head.count(b"\r\n")


def as_plain_text(path: Location, encoding: str | None, target: Path) -> PlainText:
    """The file itself if it is local and plain, or else a converted copy near `target`."""
    source = target.with_suffix(".unpacked")
    notes = []
    with unzipped(path) as file:
        if isinstance(getattr(file, "raw", None), FileIO):  # It is neither remote nor packed.
            source = Path(str(path))
        else:
            with source.open("wb") as out:
                shutil.copyfileobj(file, out)
    if encoding is None:
        encoding = from_bytes(_telling_lines(source), **_USUAL_ENCODINGS)[0].encoding
        if not encoding.startswith("utf"):
            notes.append(
                f"warning: {path} is not UTF-8, and was read as {encoding}. If its names or labels "
                "look wrong, pass --encoding, with a name such as gbk, shift_jis, cp1250 or cp1251."
            )
    try:
        is_plain = codecs.lookup(encoding).name == "utf-8" and not _lines_end_in_cr(source)
        if not is_plain:
            text = source.open(encoding=encoding, errors="backslashreplace")
            with text, target.open("w", encoding="utf-8", newline="\n") as copy:
                shutil.copyfileobj(text, copy)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding}: {error}. Set --encoding."
        ) from error
    return PlainText((source if is_plain else target).resolve(), notes)


def has_number(line: bytes) -> bool:
    return A_NUMBER.search(line) is not None


def first_lines(path: Path, skip: int) -> list[bytes]:
    """Enough whole lines to guess the dialect from."""
    lines: list[bytes] = []
    size = n_numeric = 0
    with path.open("rb") as file:
        while line := file.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise too_long(line, len(lines) + 1)
            lines.append(line)
            size += len(line) * (len(lines) > skip)
            # Rows of annotations can go on for longer than any usual sample.
            n_numeric += len(lines) > skip and has_number(line)
            if size > LONGEST_LINE or (size > _SAMPLE_BYTES and n_numeric > _SAMPLE_LINES):
                break
    return lines
