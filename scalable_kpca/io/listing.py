"""Which files a path, a URL, a folder or a pattern stands for."""

import glob
import re
from contextlib import suppress
from typing import Any

from dask.utils import natural_sort_key
from fsspec.utils import glob_translate

from ..errors import InputError, StoreError
from ..storage.disk import Disk
from ..storage.locations import Location
from ..storage.ownership import UNFINISHED

_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/version-hint.text": "Iceberg"}


def _is_zarr(path: Location) -> bool:
    return any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup"))


def base_of(path: Location) -> Location:
    """The folder below which names count, as hidden ones or as `key=value`."""
    if path.exists():
        return path if path.is_dir() else path.parent
    while any(glob.escape(each.name) != each.name for each in (path, *path.parents)):
        path = path.parent
    return path


def _kind_of_table(folder: Location) -> str | None:
    with suppress(PermissionError, NotADirectoryError, FileNotFoundError, StoreError):
        for log, kind in _TABLE_LOGS.items():
            if (folder / log).exists():
                return kind
        if any(each.name.endswith(".metadata.json") for each in (folder / "metadata").iterdir()):
            return "Iceberg"
    return None  # as is a folder above the data that the user may not look into


def _matching(pattern: Any, base: Location) -> list[Any]:
    if pattern.is_local:  # where only the folders that match need to be searched
        found = map(Disk, glob.glob(str(pattern), recursive=True))
        return [file for each in found for file in ([each] if each.is_file() else each.files())]
    wanted = re.compile(glob_translate(pattern.path))
    return [
        file
        for file in base.files()
        if any(wanted.match(getattr(each, "path", "")) for each in (file, *file.parents))
    ]


def find_files(path: Location) -> list[Location]:
    """The one file or zarr store at `path`, or the parts of a folder or a pattern."""
    if path.is_file() or _is_zarr(path):
        return [path]
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is not a regular file. Save the data to one first.")
    base = base_of(path)
    found = path.files() if path.is_dir() else _matching(path, base) if path != base else []
    # As pyarrow and Spark do, which keep unfinished and auxiliary files under such names.
    files = [f for f in {*found} if not any(part[0] in "._" for part in f.relative_to(base).parts)]
    files = [file for file in files if not file.name.endswith("_$folder$")]  # Hadoop's markers
    if not files:
        raise InputError(f"There is no data file at {path}. Check the path.")
    if any(file.name == UNFINISHED for file in files) or (base / UNFINISHED).exists():
        raise InputError(f"{path} is an unfinished output. Run the command that wrote it again.")
    folders = {file.absolute().parent for file in files}
    for folder in {above for each in folders for above in (each, *each.parents)}:
        # There can be thousands of partitions, and each look at one in a store is a request.
        is_partition = "=" in folder.name and base.absolute() in folder.parents
        if kind := not is_partition and _kind_of_table(folder):
            raise InputError(
                f"{folder} is a {kind} table, whose folder also holds deleted and replaced "
                f"rows. Export its current version to plain Parquet with a {kind} reader, "
                "and name that."
            )
    seen: dict[Location, Location] = {}
    for file in (files := sorted(files, key=lambda each: natural_sort_key(str(each)))):
        if seen.setdefault(file.resolve(), file) != file:
            raise InputError(
                f"{seen[file.resolve()]} and {file} are one file, so its rows would count twice. "
                "Remove the link, or name the parts with a pattern."
            )
    return files
