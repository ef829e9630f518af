"""Weka's ARFF. Its nominal attributes are text, whatever they look like."""

import re
from dataclasses import replace
from pathlib import Path

import arff
import pyarrow as pa

from ...errors import InputError
from ...storage.disk import Disk
from ...storage.locations import Location
from ..options import ReadOptions
from ..parquet.reader import read_as_parquet
from ..plain_text import as_plain_text, decoded
from ..table import Table, by_number

_NAME = r"""(?im)^(\s*@attribute +(?:'[^']*'|"[^"]*"|[^\s{]+)) *"""
# What Weka reads, and the library would refuse or, for integers with fractions, round.
_TIDYING = {
    rf"{_NAME}(?<= )integer\b.*": r"\1 real",
    rf"{_NAME}(?<= )date\b.*": r"\1 string",
    rf"{_NAME}\{{": r"\1 {",
    r"(?m)(?<=[^,\s]) *, *$": "",
}


def read_arff(path: Location, options: ReadOptions, scratch: Path) -> Table:
    plain = as_plain_text(path, options.encoding, scratch / "arff")
    text = decoded(plain.path.read_bytes()).replace("\r", "")
    head, *body = re.split(r"(?im)^(\s*@data\b)", text, maxsplit=1)
    if re.search(r"(?m)^\s*\{", rows := "".join(body)):
        raise InputError(f"Sparse rows, as in {path}, are not supported. Save it as svmlight.")
    text = head.replace("\t", " ") + rows.replace("\t", " " if "," in rows else ",")
    for pattern, replacement in _TIDYING.items():
        text = re.sub(pattern, replacement, text)
    try:
        found = arff.loads(text)
    except arff.ArffException as error:
        raise InputError(
            f"Cannot read {path} as ARFF: {str(error).rstrip('.')}. Each row needs one value of "
            "the declared kind for each attribute, and no weight. Correct it, or save it as CSV."
        ) from error
    columns = {
        name: pa.array(
            [row[n] for row in found["data"]], "f8" if kind in ("REAL", "NUMERIC") else "str"
        )
        for n, (name, kind) in enumerate(found["attributes"])
    }
    table = read_as_parquet(pa.table(columns), Disk(scratch, "arff.parquet"), options)
    return table._replace(
        read=lambda *wanted: replace(table.read(*wanted), locate=by_number(path)),
        notes=["Read as ARFF.", *plain.notes],
    )
