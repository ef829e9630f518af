"""Telling a file's format by its content, or failing that by its extension."""

import codecs
import re
import zipfile
from pathlib import Path

from ...data.names import listed
from ...errors import InputError
from ...storage.locations import Location
from ...storage.requests import concurrently
from ..plain_text import unzipped

SUFFIXES = {
    ".npy": "npy",
    ".npz": "npz",
    ".mtx": "mtx",
    ".svmlight": "svmlight",
    ".zarr": "zarr",
    ".hdf5": "hdf5",
    ".matlab": "matlab",
    ".parquet": "parquet",
    ".arff": "arff",
    ".xlsx": "xlsx",
    ".csv": "csv",
    ".parq": "parquet",
    ".pq": "parquet",
    ".h5": "hdf5",
    ".hdf": "hdf5",
    ".tsv": "csv",
    ".svm": "svmlight",
    ".libsvm": "svmlight",
    ".xlsm": "xlsx",
}
_HEAD_BYTES = 65_536
_THREE_SVMLIGHT_PAIRS = rb"(?: \d+:-?\d*\.\d+){3}"
_SVMLIGHT_LINE = (
    rb"[ \t]*+[-+.,\deE]*+(?:[ \t]+(?:qid|\d++):[-+.\deEnaNif]++)*+[ \t\r]*+(?:#.*+)?\n"
)
_BEGINNINGS = {
    "parquet": rb"PAR1",
    "npy": rb"\x93NUMPY",
    "matlab": rb"MATLAB \d\.\d MAT-file",
    # This starts an older .xls file. An .xlsx file is a zip archive.
    "xlsx": rb"\xd0\xcf\x11\xe0",
    "hdf5": rb"\x89HDF",
    "zip": rb"PK\x03\x04",
    "safetensors": rb'(?s).{4}\0{4}\{\s*"',
    "json": rb'\s*(\{\s*"[^"\n]*"\s*:|\[\s*[\[{]|\[[-+.\deE ]+,[-+.\deE, ]+\]\s*\n)',
    "mtx": rb"(?i)\s*%%?MatrixMarket",
    "arff": rb"(?i)(?:\s*%.*\n)*\s*@relation\b",
    # Every whole line is a label and any number of pairs, and some line has a pair.
    "svmlight": rb"(?=(?s:.*?)\d:)(?:%s)++[^\n]*\Z" % _SVMLIGHT_LINE,
}

# These formats are not read. The error names each, and says how to make a table of it.
_UNSUPPORTED = {
    rb"ARROW1|FEA1": "a Feather file. Convert it with pandas.read_feather(...).to_parquet(...)",
    rb"SQLite format 3": "an SQLite database. Export a table with pandas.read_sql and to_parquet",
    rb"\x80[\x02-\x05]": "a Python pickle. Load it, and save its data as Parquet or .npy",
    rb"RD[XA]\d\n|X\n\0\0\0": "an R data file. Load it in R, and save its data with write.csv",
    rb"(?s).{257}ustar": "a tar archive. Unpack it, and name the file or folder with the data",
    rb"%PDF-": "a PDF document. Save its table as CSV",
    rb"(?i)\s*<(\?xml|!doctype html|html)": "an HTML or XML page. Save the data itself as CSV",
}


def _kind_of_zip(path: Location) -> str:
    with zipfile.ZipFile(path.readable()) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return "xlsx"
    return "npz" if all(name.endswith(".npy") for name in names) else "zip"


def _head_of(path: Location) -> bytes:
    """The start of a file, in which the file's last line, or the only one, ends in a newline."""
    with unzipped(path) as file:
        head = file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    if len(head) < _HEAD_BYTES or b"\n" not in head:
        head += b"\n"
    return head


def _format_of(path: Location) -> str:
    if path.is_dir():
        return "zarr"
    head = _head_of(path)
    for kind, pattern in _BEGINNINGS.items():
        if re.match(pattern, head):
            return _kind_of_zip(path) if kind == "zip" else kind

    for pattern, description in _UNSUPPORTED.items():
        if re.match(pattern, head):
            raise InputError(f"{path} is {description}.")
    is_binary = b"\0" in head
    if not is_binary and re.search(_THREE_SVMLIGHT_PAIRS, head):
        raise InputError(
            f"{path} has index:value pairs, but not svmlight's one number before them on every "
            "line. Correct that, or pass --format csv if it is a table."
        )

    suffix = path.suffix.lower()
    # MATLAB's version 4 has no signature, and text tables have its extension too.
    if suffix == ".mat" and is_binary:
        return "matlab"
    return SUFFIXES.get(suffix, "csv")


def _extension(path: Location) -> str:
    """A file's extension, without that of its compression and without any number of a part."""
    name = re.sub(r"\.(gz|bz2|xz|zst)$", "", path.name.lower())
    return Path(name).suffix.strip("0123456789.")


def _misfits(files: list[Location], kind: str) -> list[Location]:
    """Those of several files that cannot be parts of one table in this format."""
    if kind == "parquet":
        unclear = [file for file in files if SUFFIXES.get(file.suffix) != kind]
        formats = concurrently(_format_of, unclear)
        return [file for file, found in zip(unclear, formats, strict=True) if found != kind]
    if kind == "csv":
        return [file for file in files if _extension(file) != _extension(files[0])]
    return files


def common_format(location: Location, files: list[Location], told: str | None) -> str:
    """The one format of all these files, which the user may have `told`."""
    first = files[0]
    # What the user tells of a zip archive is meant of the file in it.
    if told is not None and zipfile.is_zipfile(str(first)) and _format_of(first) == "zip":
        kind = "zip"
    else:
        kind = told or _format_of(first)
    if len(files) == 1:
        return kind

    if others := _misfits(files, kind):
        shown = [str(file) for file in dict.fromkeys([first, *others])]
        raise InputError(
            f"Several files are one table only if all are Parquet or all are CSV, and {location} "
            f"holds {listed(shown, 3)}. Name one file, or a pattern such as 'folder/*.parquet'."
        )
    return kind
