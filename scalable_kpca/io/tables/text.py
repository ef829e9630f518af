"""Bringing a text table to a form that can be cut at line ends: plain bytes, with LF."""

import codecs
import csv
import gzip
import io
import shutil
from pathlib import Path

from ...errors import InputError, import_extra
from ..options import ReadOptions
from .columns import listed

LONGEST_LINE = 4_000_000
_SAMPLE_BYTES = 200_000
_SAMPLE_LINES = 30


def decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def too_long(where: str) -> InputError:
    return InputError(
        f"{where} is longer than the limit of {LONGEST_LINE // 10**6} MB. If this is a table, "
        "save it as Parquet or .npy."
    )


def _sheet_as_csv(path: Path, key: str | None, target: Path) -> None:
    with path.open("rb") as file, target.open("w", encoding="utf-8", newline="") as out:
        book = import_extra("openpyxl", "excel").load_workbook(file, read_only=True, data_only=True)
        filled = [
            each.title
            for each in book.worksheets
            if any(any(c is not None for c in row) for row in each.values)
        ]
        if (key is None and len(filled) != 1) or (key is not None and key not in filled):
            raise InputError(
                f"{path} has data in the sheets: {listed(filled)}. Name one with --key."
            )
        sheet = book[key or filled[0]]
        sheet.reset_dimensions()  # some programs record a wrong extent
        width, writer = max(map(len, sheet.values)), csv.writer(out, lineterminator="\n")
        writer.writerows([*row, *[None] * (width - len(row))] for row in sheet.values)


def as_plain_text(path: Path, options: ReadOptions, scratch: Path) -> Path:
    """`path` itself if it is already plain, or else a converted copy in `scratch`."""
    target = scratch / "plain.txt"
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _sheet_as_csv(path, options.key, target)
        return target
    with path.open("rb") as raw:
        zipped = raw.peek(2)[:2] == b"\x1f\x8b"
        file = io.BufferedReader(gzip.GzipFile(fileobj=raw), _SAMPLE_BYTES) if zipped else raw
        head, encoding = file.read(_SAMPLE_BYTES), options.encoding
        if encoding is None and head[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            encoding = "utf-16"
        if encoding is None and b"\0" in head:
            raise InputError(
                f"{path} is not a text table, or is UTF-16 without a byte order mark. Give it the "
                "right extension, or pass --encoding utf-16-le."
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


def first_lines(path: Path, skip: int) -> list[bytes]:
    """Enough whole lines to guess the dialect from."""
    lines: list[bytes] = []
    size = 0
    with path.open("rb") as file:
        while line := file.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise too_long(f"Line {len(lines) + 1}")
            lines.append(line)
            size += len(line) * (len(lines) > skip)
            if size > LONGEST_LINE or (size > _SAMPLE_BYTES and len(lines) > skip + _SAMPLE_LINES):
                break
    return lines
