"""A workbook's sheet, as CSV."""

import re
import zipfile
from pathlib import Path
from typing import Any

from ...data.names import listed
from ...errors import InputError, import_extra
from ...storage.locations import Location
from ..plain_text import PlainText
from ..sniffing.numbers import looks_numeric

# A sheet is more than a note if at least so many of its first rows hold a number.
_LEAST_NUMERIC_ROWS = 3
_TRIED_ROWS = 200
_HIDDEN = re.compile(rb'<(?:row|col) [^>]*hidden="(?:1|true)"')


def _sheets(path: Location, **for_reader: Any) -> dict[str, Any]:
    import pandas as pd

    is_zip = zipfile.is_zipfile(path.readable())
    reader = "openpyxl" if is_zip else "xlrd"
    import_extra(reader, "excel")
    options = {"header": None, "dtype": object, "na_filter": False, "engine_kwargs": for_reader}
    try:
        return pd.read_excel(path.readable(), sheet_name=None, engine=reader, **options)
    except Exception as error:  # The two readers raise errors of many classes.
        raise InputError(
            f"Cannot read {path} as a workbook: {str(error).rstrip('.')}. Open it in a spreadsheet "
            "and save it as .xlsx or CSV, without a password."
        ) from error


def _is_table(sheet: Any) -> bool:
    cells = sheet.head(_TRIED_ROWS).astype(str)
    n_numeric = cells.map(looks_numeric).any(axis=1).sum()
    n_filled = (cells != "").any(axis=1).sum()
    return n_numeric >= max(_LEAST_NUMERIC_ROWS, n_filled / 2)


def _xml_under(path: Location, prefix: str) -> bytes:
    """The members of an .xlsx whose names start so, joined. An .xls has none."""
    if not zipfile.is_zipfile(path.readable()):
        return b""
    with zipfile.ZipFile(path.readable()) as book:
        return b"".join(book.read(name) for name in book.namelist() if name.startswith(prefix))


def _with_uncomputed_formulas(path: Location, key: str, sheet: Any) -> Any:
    """The sheet, with its formulas as text if no spreadsheet has computed them.

    A script leaves the value of each formula empty or 0. As text, they stop a fit that uses them.
    """
    if b'fullCalcOnLoad="1"' not in _xml_under(path, "xl/workbook.xml"):
        return sheet
    written = _sheets(path, data_only=False)[key]
    values = sheet.reindex_like(written).fillna("")
    is_formula = written.map(lambda cell: str(cell).startswith("=")) & (written != values)
    is_computed = is_formula & ~values.isin(["", 0])
    return values if is_computed.any(axis=None) else written


def _chosen_sheet(path: Location, sheets: dict[str, Any], key: str | None) -> str:
    if key:
        candidates = [key]
    else:
        tables = [name for name, sheet in sheets.items() if _is_table(sheet)]
        candidates = tables or list(sheets)
    if len(candidates) != 1 or candidates[0] not in sheets:
        raise InputError(
            f"{path} has data in the sheets: {listed(list(sheets))}. Name one with --key."
        )
    return candidates[0]


def sheet_as_csv(path: Location, key: str | None, target: Path) -> PlainText:
    """Write the one sheet that holds a table, or that `key` names."""
    filled = {name: sheet for name, sheet in _sheets(path).items() if not sheet.empty}
    name = _chosen_sheet(path, filled, key)
    sheet = _with_uncomputed_formulas(path, name, filled[name])
    sheet.to_csv(target, header=False, index=False, lineterminator="\n")

    notes = []
    if len(filled) > 1:
        notes.append(f"Read the sheet {listed([name])}. --key names another.")
    if _HIDDEN.search(_xml_under(path, "xl/worksheets/")):
        notes.append(f"warning: {path} has hidden rows or columns, which are read like any others.")
    return PlainText(target, notes)
