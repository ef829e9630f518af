"""Which files a path, a folder or a pattern stands for."""

import glob
import os
from itertools import takewhile
from pathlib import Path

from dask.utils import natural_sort_key

from ..errors import InputError

_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/version-hint.text": "Iceberg"}


def is_zarr(path: Path) -> bool:
    return any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup"))


def base_of(location: str) -> Path:
    """The folder below which names count, as hidden ones or as `key=value`."""
    if (path := Path(location)).exists():
        return path if path.is_dir() else path.parent
    return Path(*takewhile(lambda part: glob.escape(part) == part, path.parts))


def _refuse_table_logs(folders: set[Path]) -> None:
    for folder in folders:
        for log, kind in _TABLE_LOGS.items():
            if (folder / log).exists() or (
                kind == "Iceberg" and any(folder.glob("metadata/*.metadata.json"))
            ):
                raise InputError(
                    f"{folder} is a {kind} table, whose folder also holds deleted and replaced "
                    f"rows. Export its current version to plain Parquet with a {kind} reader, "
                    "and name that."
                )


def find_files(location: str) -> list[Path]:
    """The one file or store at `location`, or the parts of a folder or a pattern."""
    path, base = Path(location), base_of(location)
    if path.is_file() or is_zarr(path):
        return [path]
    if path.exists() and not path.is_dir():
        raise InputError(f"{location} is not a regular file. Save the data to one first.")
    matched = [path] if path.is_dir() else map(Path, glob.glob(location, recursive=True))
    found: set[Path] = set()
    for each in matched:
        walked = os.walk(each, followlinks=True)
        found |= (
            {each}
            if each.is_file()
            else {Path(top, name) for top, _, names in walked for name in names}
        )
    # As pyarrow and Spark do, which keep unfinished and auxiliary files under such names.
    files = [f for f in found if not any(part[0] in "._" for part in f.relative_to(base).parts)]
    if not files:
        raise InputError(f"There is no data file at {location}. Check the path.")
    _refuse_table_logs({folder for file in files for folder in file.absolute().parents})
    seen: dict[Path, Path] = {}
    for file in (files := sorted(files, key=lambda each: natural_sort_key(str(each)))):
        if seen.setdefault(file.resolve(), file) != file:
            raise InputError(
                f"{seen[file.resolve()]} and {file} are one file, so its rows would count twice. "
                "Remove the link, or name the parts with a pattern."
            )
    return files
