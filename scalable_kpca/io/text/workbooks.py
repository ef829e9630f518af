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

_LEAST_ROWS = 3  # with a number, for a sheet to be more than a note
_HIDDEN = re.compile(rb'<(?:row|col) [^>]*hidden="(?:1|true)"')


def _sheets(path: Location, **engine: Any) -> dict[str, Any]:
    import pandas as pd

    is_zip = zipfile.is_zipfile(path.readable())
    import_extra(reader := "openpyxl" if is_zip else "xlrd", "excel")
    options = {"header": None, "dtype": object, "na_filter": False, "engine_kwargs": engine}
    try:
        return pd.read_excel(path.readable(), None, engine=reader, **options)
    except Exception as error:  # each of the two readers has errors of its own
        raise InputError(
            f"Cannot read {path} as a workbook: {str(error).rstrip('.')}. Open it in a spreadsheet "
            "and save it as .xlsx or CSV, without a password."
        ) from error


def _is_table(sheet: Any) -> bool:
    cells = sheet.head(200).astype(str)
    n_numeric = cells.map(looks_numeric).any(axis=1).sum()
    return n_numeric >= max(_LEAST_ROWS, (cells != "").any(axis=1).sum() / 2)


def _parts(path: Location, folder: str) -> bytes:
    if not zipfile.is_zipfile(path.readable()):
        return b""
    with zipfile.ZipFile(path.readable()) as book:
        return b"".join(book.read(name) for name in book.namelist() if name.startswith(folder))


def _with_uncomputed_formulas(path: Location, key: str, sheet: Any) -> Any:
    """A script leaves each one empty or 0. As text, they then stop only a fit that uses them."""
    if b'fullCalcOnLoad="1"' not in _parts(path, "xl/workbook.xml"):
        return sheet
    written = _sheets(path, data_only=False)[key]
    sheet = sheet.reindex_like(written).fillna("")
    is_formula = written.map(lambda cell: str(cell).startswith("=")) & (written != sheet)
    return written if (sheet.isin(["", 0]) | ~is_formula).all(axis=None) else sheet


def sheet_as_csv(path: Location, key: str | None, target: Path) -> PlainText:
    """Write the one sheet that holds a table, or that `key` names."""
    filled = {name: sheet for name, sheet in _sheets(path).items() if not sheet.empty}
    tables = [key] if key else [name for name in filled if _is_table(filled[name])] or [*filled]
    if len(tables) != 1 or tables[0] not in filled:
        raise InputError(
            f"{path} has data in the sheets: {listed([*filled])}. Name one with --key."
        )
    sheet = _with_uncomputed_formulas(path, tables[0], filled[tables[0]])
    sheet.to_csv(target, header=False, index=False, lineterminator="\n")
    notes = [f"Read the sheet {listed(tables)}. --key names another."] * (len(filled) > 1)
    if _HIDDEN.search(_parts(path, "xl/worksheets/")):
        notes.append(f"warning: {path} has hidden rows or columns, which are read like any others.")
    return PlainText(target, notes)
