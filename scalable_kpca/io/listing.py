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
_HADOOP_FOLDER_MARKER = "_$folder$"


def _is_zarr(path: Location) -> bool:
    return any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup"))


def base_of(path: Location) -> Location:
    """The folder that a search starts from. Only names below it can be hidden or `key=value`."""
    if path.exists():
        return path if path.is_dir() else path.parent
    while any(glob.escape(each.name) != each.name for each in (path, *path.parents)):
        path = path.parent
    return path


def _kind_of_table(folder: Location) -> str | None:
    """The name of the table format that the folder is in, if it is in one."""
    # A folder above the data may be one that the user cannot look into.
    with suppress(PermissionError, NotADirectoryError, FileNotFoundError, StoreError):
        for log, kind in _TABLE_LOGS.items():
            if (folder / log).exists():
                return kind
        if any(each.name.endswith(".metadata.json") for each in (folder / "metadata").iterdir()):
            return "Iceberg"
    return None


def _matching(pattern: Any, base: Location) -> list[Any]:
    """The files that match the pattern, or that are in a folder which does."""
    if pattern.is_local:
        # On a disk, only the folders that match need to be searched.
        files = []
        for match in map(Disk, glob.glob(str(pattern), recursive=True)):
            files += [match] if match.is_file() else match.files()
        return files

    wanted = re.compile(glob_translate(pattern.path))
    return [
        file
        for file in base.files()
        if any(wanted.match(getattr(each, "path", "")) for each in (file, *file.parents))
    ]


def _is_data(file: Any, base: Location) -> bool:
    # Spark and pyarrow keep unfinished and auxiliary files under names that start like this.
    is_hidden = any(part.startswith((".", "_")) for part in file.relative_to(base).parts)
    return not is_hidden and not file.name.endswith(_HADOOP_FOLDER_MARKER)


def _check_not_in_table(files: list[Location], base: Location) -> None:
    folders = {file.absolute().parent for file in files}
    for folder in {above for each in folders for above in (each, *each.parents)}:
        # There can be thousands of partitions, and each look at one in a store is a request.
        is_partition = "=" in folder.name and base.absolute() in folder.parents
        if is_partition:
            continue
        if kind := _kind_of_table(folder):
            raise InputError(
                f"{folder} is a {kind} table, whose folder also holds deleted and replaced "
                f"rows. Export its current version to plain Parquet with a {kind} reader, "
                "and name that."
            )


def _check_distinct(files: list[Location]) -> None:
    seen: dict[Location, Location] = {}
    for file in files:
        first = seen.setdefault(file.resolve(), file)
        if first != file:
            raise InputError(
                f"{first} and {file} are one file, so its rows would count twice. "
                "Remove the link, or name the parts with a pattern."
            )


def find_files(path: Location) -> list[Location]:
    """The one file or zarr store at `path`, or the parts of a folder or a pattern."""
    if path.is_file() or _is_zarr(path):
        return [path]
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is not a regular file. Save the data to one first.")

    base = base_of(path)
    found: list[Any] = []
    if path.is_dir():
        found += path.files()
    elif path != base:
        found += _matching(path, base)
    files = [file for file in set(found) if _is_data(file, base)]
    files.sort(key=lambda file: natural_sort_key(str(file)))

    if not files:
        raise InputError(f"There is no data file at {path}. Check the path.")
    if any(file.name == UNFINISHED for file in files) or (base / UNFINISHED).exists():
        raise InputError(f"{path} is an unfinished output. Run the command that wrote it again.")
    _check_not_in_table(files, base)
    _check_distinct(files)
    return files
