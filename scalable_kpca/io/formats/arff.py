"""Weka's ARFF. Its nominal attributes are text, whatever they look like."""

import re
from dataclasses import replace
from pathlib import Path

import arff
import pyarrow as pa

from ...errors import InputError
from ...parallel.runner import Runner
from ...storage.disk import Disk
from ...storage.locations import Location
from ..dataset import Dataset
from ..options import ReadOptions
from ..parquet.reader import read_as_parquet
from ..plain_text import as_plain_text, decoded
from ..table import Selection, Table, by_number

_NAME = r"""(?im)^(\s*@attribute +(?:'[^']*'|"[^"]*"|[^\s{]+)) *"""
# Weka reads these forms, but the library would refuse them, or round integers with fractions.
_TIDYING = {
    rf"{_NAME}(?<= )integer\b.*": r"\1 real",
    rf"{_NAME}(?<= )date\b.*": r"\1 string",
    rf"{_NAME}\{{": r"\1 {",
    r"(?m)(?<=[^,\s]) *, *$": "",
}


def _tidied(text: str, path: Location) -> str:
    """The text of an ARFF file, in the form that the library reads."""
    head, *body = re.split(r"(?im)^(\s*@data\b)", text.replace("\r", ""), maxsplit=1)
    rows = "".join(body)
    if re.search(r"(?m)^\s*\{", rows):
        raise InputError(f"Sparse rows, as in {path}, are not supported. Save it as svmlight.")

    # Tabs separate the values where there are no commas, and are only padding otherwise.
    rows = rows.replace("\t", " " if "," in rows else ",")
    text = head.replace("\t", " ") + rows
    for pattern, replacement in _TIDYING.items():
        text = re.sub(pattern, replacement, text)
    return text


def read_arff(path: Location, options: ReadOptions, scratch: Path) -> Table:
    plain = as_plain_text(path, options.encoding, scratch / "arff")
    text = _tidied(decoded(plain.path.read_bytes()), path)
    try:
        found = arff.loads(text)
    except arff.ArffException as error:
        raise InputError(
            f"Cannot read {path} as ARFF: {str(error).rstrip('.')}. Each row needs one value of "
            "the declared kind for each attribute, and no weight. Correct it, or save it as CSV."
        ) from error

    columns = {}
    for place, (name, kind) in enumerate(found["attributes"]):
        arrow_type = pa.float64() if kind in ("REAL", "NUMERIC") else pa.string()
        columns[name] = pa.array([row[place] for row in found["data"]], arrow_type)
    table = read_as_parquet(pa.table(columns), Disk(scratch, "arff.parquet"), options)

    def read(selection: Selection, runner: Runner) -> Dataset:
        # Messages must name the user's file, and not the Parquet copy.
        return replace(table.read(selection, runner), locate=by_number(path))

    return table._replace(read=read, notes=["Read as ARFF.", *plain.notes])
