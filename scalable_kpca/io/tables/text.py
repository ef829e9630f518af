"""Bringing a text table to a form that can be cut at line ends: plain bytes, with LF."""

import gzip
import io
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from charset_normalizer import CharsetMatch, from_bytes

from ...errors import InputError, import_extra
from ..columns import listed
from ..options import ReadOptions

LONGEST_LINE = 4_000_000
MOST_COLUMNS = 100_000
_SAMPLE_BYTES = 200_000
_SAMPLE_LINES = 30
_A_NUMBER = re.compile(rb'(?<![^\s,;|"])[-+]?[.\d][-+.\deE]*+(?![^\s,;|"])')
_ENCODINGS = ["utf_8", "cp1252", "latin_1"]


def _decoded(data: bytes, encodings: list[str]) -> CharsetMatch:
    # Numbers and units are no prose, so the scoring is cut to nothing: the first that fits wins.
    return from_bytes(data, 1, 1, math.inf, encodings, preemptive_behaviour=False)[0]


@lru_cache(10_000)
def _recoded(run: bytes) -> bytes:
    return str(_decoded(run, _ENCODINGS)).encode()


def as_utf8(data: bytes) -> bytes:
    """Each run of bytes beyond ASCII is decoded alone, so that a stray one spoils no other."""
    return data if data.isascii() else re.sub(rb"[\x80-\xff]+", lambda run: _recoded(run[0]), data)


@contextmanager
def unzipped(path: Path) -> Iterator[Any]:
    with path.open("rb") as raw:
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw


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


def _sheet_as_csv(path: Path, key: str | None, target: Path) -> None:
    import pandas as pd

    import_extra("openpyxl", "excel")
    sheets = pd.read_excel(
        path, None, engine="openpyxl", header=None, dtype=object, na_filter=False
    )
    filled = [name for name, sheet in sheets.items() if not sheet.empty]
    if (len(filled) != 1) if key is None else (key not in filled):
        raise InputError(f"{path} has data in the sheets: {listed(filled)}. Name one with --key.")
    sheets[key or filled[0]].to_csv(target, header=False, index=False, lineterminator="\n")


def as_plain_text(path: Path, options: ReadOptions, target: Path) -> Path:
    """`path` itself if it is already plain, or else a converted copy at `target`."""
    if options.format == "xlsx":
        _sheet_as_csv(path, options.key, target)
        return target
    with unzipped(path) as file:
        zipped, head = isinstance(file, gzip.GzipFile), file.read(_SAMPLE_BYTES)
        # Blocks are decoded one by one, unless a line end is more than a byte, as in UTF-16.
        encoding = options.encoding or (
            _decoded(head, ["utf_16", *_ENCODINGS]).encoding if b"\0" in head else None
        )
        if not (zipped or encoding or head.rstrip(b"\r").count(b"\r") > head.count(b"\r\n")):
            return path
        file.seek(0)
        try:  # Latin-1 passes every byte through, and leaves the decoding for later
            with target.open("w", encoding="utf-8" if encoding else "latin-1", newline="\n") as out:
                shutil.copyfileobj(io.TextIOWrapper(file, encoding or "latin-1"), out)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{path} cannot be read as {encoding}: {error}. Set --encoding."
            ) from error
    return target


def has_number(line: bytes) -> bool:
    return _A_NUMBER.search(line) is not None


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
