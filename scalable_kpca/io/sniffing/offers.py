"""The flags that a message offers where the top of a table can be read in several ways."""

from dataclasses import replace
from typing import Any

from ...errors import InputError
from ..options import ReadOptions
from .dialect import Dialect, guess_dialect
from .layout import Doubt, Reading
from .remainder import is_negligible


def _as_flag(name: str, value: Any) -> str:
    if name == "header":
        return "--header" if value else "--no-header"
    return f"--{name.replace('_', '-')} {value}"


def _header_option(lines: list[bytes], reading: Reading) -> dict[str, Any]:
    """The option that says how many rows of header this reading has."""
    if reading.header_line is None:
        return {"header": False}
    header_lines = lines[reading.header_line - 1 : reading.data_line - 1]
    n_rows = len([line for line in header_lines if line.strip()])
    return {"header_rows": n_rows} if n_rows > 1 else {"header": True}


def flags_for(lines: list[bytes], options: ReadOptions, reading: Reading) -> str | None:
    """The flags that prove, on the first lines, to give this reading and then regular rows."""
    n_above = reading.first_line - 1
    if not is_negligible(lines[:n_above], sum(map(len, lines))):
        return None

    other_options = replace(options, header=None, header_rows=None)
    header = _header_option(lines, reading)
    skip = {"skip_rows": n_above}
    for change in (header, skip, skip | header):
        try:
            dialect = guess_dialect(lines, replace(other_options, **change))
        except InputError:
            continue
        if dialect.reading == reading and dialect.is_regular:
            return " ".join(_as_flag(name, value) for name, value in change.items())
    return None


def sniff(lines: list[bytes], options: ReadOptions) -> Dialect:
    """The dialect of these first lines. If it is in doubt, the error has flags for each reading."""
    try:
        return guess_dialect(lines, options)
    except Doubt as doubt:
        remedies = []
        for meaning, reading in doubt.readings.items():
            if flags := flags_for(lines, options, reading):
                remedies.append(f"If it is {meaning}, pass {flags}.")
        if not remedies:
            remedies.append("Remove all lines above the data, except one line of column names.")
        raise InputError(f"{doubt} {' '.join(remedies)}") from None
