"""Telling a file's format by its content, or failing that by its extension."""

import re
import zipfile
from pathlib import Path

from ...data.names import listed
from ...errors import InputError
from ...storage.locations import Location
from ...storage.requests import concurrently
from ..plain_text import unzipped

_NAMED_BY_SUFFIX = (
    "npy",
    "npz",
    "mtx",
    "svmlight",
    "zarr",
    "hdf5",
    "matlab",
    "parquet",
    "arff",
    "xlsx",
    "csv",
)
SUFFIXES = {
    **{f".{name}": name for name in _NAMED_BY_SUFFIX},
    ".parq": "parquet",
    ".pq": "parquet",
    ".h5": "hdf5",
    ".hdf": "hdf5",
    ".tsv": "csv",
    ".svm": "svmlight",
    ".libsvm": "svmlight",
    ".xlsm": "xlsx",
}
_SVMLIGHT_LINE = (
    rb"[ \t]*+[-+.,\deE]*+(?:[ \t]+(?:qid|\d++):[-+.\deEnaNif]++)*+[ \t\r]*+(?:#.*+)?\n"
)
_BEGINNINGS = {
    "parquet": rb"PAR1",
    "npy": rb"\x93NUMPY",
    "matlab": rb"MATLAB \d\.\d MAT-file",
    "xlsx": rb"\xd0\xcf\x11\xe0",  # the container of .xls
    "hdf5": rb"\x89HDF",
    "zip": rb"PK\x03\x04",
    "safetensors": rb'(?s).{4}\0{4}\{\s*"',
    "json": rb'\s*(\{\s*"[^"\n]*"\s*:|\[\s*[\[{]|\[[-+.\deE ]+,[-+.\deE, ]+\]\s*\n)',
    "mtx": rb"(?i)\s*%%?MatrixMarket",
    "arff": rb"(?i)(?:\s*%.*\n)*\s*@relation\b",
    # Lines of a label and pairs, to the end of the sample, with a pair in one of them.
    "svmlight": rb"(?=(?s:.*?)\d:)(?:%s)++[^\n]*\Z" % _SVMLIGHT_LINE,
}


# Each of these is named, with the way to make a table of it.
_OTHERS = {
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


def _format_of(path: Location) -> str:
    if path.is_dir():
        return "zarr"
    with unzipped(path) as file:
        head = file.read(65_536).removeprefix(b"\xef\xbb\xbf")
    head += b"\n" * (len(head) < 65_536 or b"\n" not in head)
    by_content = (name for name, pattern in _BEGINNINGS.items() if re.match(pattern, head))
    kind = next(by_content, None)
    if kind == "zip":
        return _kind_of_zip(path)
    for pattern, other in _OTHERS.items():
        if kind is None and re.match(pattern, head):
            raise InputError(f"{path} is {other}.")
    if kind is None and re.search(rb"(?: \d+:-?\d*\.\d+){3}", head) and b"\0" not in head:
        raise InputError(
            f"{path} has index:value pairs, but not svmlight's one number before them on every "
            "line. Correct that, or pass --format csv if it is a table."
        )
    if kind is None and path.suffix.lower() == ".mat" and b"\0" in head:
        return "matlab"  # version 4 has no signature, and text tables have that extension too
    return kind or SUFFIXES.get(path.suffix.lower(), "csv")


def common_format(location: Location, files: list[Location], told: str | None) -> str:
    """What the user has `told` of a zip archive is meant of the file in it."""
    is_zip = (
        told is not None and zipfile.is_zipfile(str(files[0])) and _format_of(files[0]) == "zip"
    )
    kind = "zip" if is_zip else told or _format_of(files[0])
    if len(files) == 1:
        return kind

    def extension(path: Location) -> str:
        return Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", path.name.lower())).suffix.strip(
            "0123456789."
        )

    if kind == "parquet":
        unnamed = [file for file in files if SUFFIXES.get(file.suffix) != kind]
        kinds = zip(unnamed, concurrently(_format_of, unnamed), strict=True)
        others = [file for file, own in kinds if own != kind]
    else:
        others = [f for f in files if kind != "csv" or extension(f) != extension(files[0])]
    if others:
        shown = [str(file) for file in dict.fromkeys([files[0], *others])]
        raise InputError(
            f"Several files are one table only if all are Parquet or all are CSV, and {location} "
            f"holds {listed(shown, 3)}. Name one file, or a pattern such as 'folder/*.parquet'."
        )
    return kind
