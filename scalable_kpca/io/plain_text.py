"""Bringing a text table to a form that can be cut at line ends: plain UTF-8, with LF."""

import codecs
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from charset_normalizer import from_bytes
from xopen import xopen

from ..errors import InputError
from ..storage.locations import Location

LONGEST_LINE = 4_000_000
MOST_COLUMNS = 100_000
# This finds a number that stands between separators, whichever of them the table has.
A_NUMBER = re.compile(rb'(?<![^\s,;|"])[-+]?[.\d][-+.\deE]*+(?![^\s,;|"])')

# A sample of the first lines has so many bytes at least, and so many lines that hold a number.
_SAMPLE_BYTES = 200_000
_SAMPLE_LINES = 30
# A few names are too little text to score, so the first of these encodings that fits is taken.
_USUAL_ENCODINGS: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "cp1252", "latin_1"],
    "threshold": math.inf,
    "steps": 1,
    "chunk_size": 1,
    "preemptive_behaviour": False,
}


class PlainText(NamedTuple):
    """A local file of plain text, with what the user should know of how it was made."""

    path: Path
    notes: list[str]


def decoded(data: bytes) -> str:
    """The text, with each stray byte shown as its number, so that two ids stay distinct."""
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


def _read_sample(file: BinaryIO) -> bytes:
    return file.read(_SAMPLE_BYTES) + file.readline(LONGEST_LINE)


def _first_non_ascii_lines(path: Path) -> bytes:
    """Enough text to guess the encoding from, since the whole file may not fit in memory."""
    with path.open("rb") as file:
        lines = _read_sample(file)
        while lines and lines.isascii():
            lines = _read_sample(file)
    # A line of UTF-16 can end between the two bytes of its LF.
    return lines + b"\n" if len(lines) % 2 else lines


def _lines_end_in_cr(path: Path) -> bool:
    with path.open("rb") as file:
        head = _read_sample(file)
    return head.rstrip(b"\r").count(b"\r") > head.count(b"\r\n")


def _local_and_unpacked(path: Location, copy: Path) -> Path:
    """The file itself if it is neither remote nor compressed, or else `copy`, which is written."""
    with unzipped(path) as file:
        if isinstance(getattr(file, "raw", None), FileIO):
            return Path(str(path))
        with copy.open("wb") as out:
            shutil.copyfileobj(file, out)
    return copy


def _in_utf8_with_lf(source: Path, encoding: str, copy: Path) -> Path:
    """The file itself if it needs no change, or else `copy`, which is written."""
    if codecs.lookup(encoding).name == "utf-8" and not _lines_end_in_cr(source):
        return source
    with (
        source.open(encoding=encoding, errors="backslashreplace") as text,
        copy.open("w", encoding="utf-8", newline="\n") as out,
    ):
        shutil.copyfileobj(text, out)
    return copy


def as_plain_text(path: Location, encoding: str | None, target: Path) -> PlainText:
    """The file itself if it is local and plain, or else a converted copy near `target`."""
    source = _local_and_unpacked(path, target.with_suffix(".unpacked"))

    notes = []
    if encoding is None:
        encoding = from_bytes(_first_non_ascii_lines(source), **_USUAL_ENCODINGS)[0].encoding
        if not encoding.startswith("utf"):
            notes.append(
                f"warning: {path} is not UTF-8, and was read as {encoding}. If its names or labels "
                "look wrong, pass --encoding, with a name such as gbk, shift_jis, cp1250 or cp1251."
            )

    try:
        plain = _in_utf8_with_lf(source, encoding, target)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} cannot be read as {encoding}: {error}. Set --encoding."
        ) from error
    return PlainText(plain.resolve(), notes)


def has_number(line: bytes) -> bool:
    return A_NUMBER.search(line) is not None


def first_lines(path: Path, skip: int) -> list[bytes]:
    """Enough whole lines to guess the dialect from, after the `skip` that come before them."""
    lines: list[bytes] = []
    n_bytes = 0
    n_numeric = 0
    with path.open("rb") as file:
        while line := file.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise too_long(line, len(lines) + 1)
            lines.append(line)
            if len(lines) <= skip:
                continue

            n_bytes += len(line)
            if has_number(line):
                n_numeric += 1
            # Bytes alone are not enough, since rows of annotations can fill any usual sample.
            is_enough = n_bytes > _SAMPLE_BYTES and n_numeric > _SAMPLE_LINES
            if is_enough or n_bytes > LONGEST_LINE:
                break
    return lines
