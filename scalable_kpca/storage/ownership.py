"""What may be replaced: a file that the user named, or one that a receipt shows to be ours."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError, StoreError
from .locations import Location
from .urls import Url

RECEIPT = "_kpca"  # of a folder, inside it; readers of Parquet skip a name that starts so
UNFINISHED = "UNFINISHED.parquet"  # marks a folder in a store, and makes those readers fail
_KEY = "written by kpca"


def signature(file: Location) -> list[Any]:
    if isinstance(file, Url):
        return file.signature()
    status = file.lstat()
    return [status.st_size, status.st_mtime_ns]


def write_receipt(receipt: Location, signatures: Mapping[str, Any]) -> None:
    receipt.write_text(json.dumps({_KEY: signatures}))


def read_receipt(receipt: Location) -> dict[str, Any]:
    try:
        return dict(json.loads(receipt.read_bytes())[_KEY])
    except StoreError:
        raise
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def is_ours(file: Location, receipt: Location) -> bool:
    return file.exists() and read_receipt(receipt).get(file.name) == signature(file)


def _foreign(folder: Location) -> InputError:
    return InputError(
        f"{folder} holds files that kpca did not write, or has no record of, so it will not "
        "replace them. Name a new folder, or delete this one yourself."
    )


def _changed(file: Location, folder: Location) -> InputError:
    return InputError(
        f"{file} has changed since kpca wrote it. Name a new folder, or delete {folder} yourself."
    )


def own_objects(folder: Url) -> tuple[set[str], set[str]]:
    """The names that are ours in a folder of ours, and the others. Refuses any other folder."""
    listed = read_receipt(folder / UNFINISHED) or read_receipt(folder / RECEIPT)
    found = {str(each.relative_to(folder)): its for each, its in folder.objects().items()}
    if found and not listed:
        raise _foreign(folder)
    for name in found:
        if listed.get(name) not in (None, found[name]):
            raise _changed(folder / name, folder)
    ours = found.keys() & {*listed, RECEIPT}
    return ours, found.keys() - ours


def added_files(folder: Path) -> list[Path]:
    """What others have put in a folder of ours, relative to it. Refuses any other folder."""
    listed = read_receipt(folder / RECEIPT)
    if not listed and any(folder.iterdir()):
        raise _foreign(folder)
    our_folders = {parent for name in listed for parent in Path(name).parents}

    def search(place: Path) -> Iterator[Path]:
        for entry in (folder / place).iterdir():
            name = entry.relative_to(folder)
            if name in our_folders and not entry.is_symlink():
                yield from search(name)
            elif name.as_posix() not in listed:
                yield name
            elif listed[name.as_posix()] != signature(entry):
                raise _changed(entry, folder)

    return [name for name in search(Path()) if name != Path(RECEIPT)]


def check_replaceable(path: Location, *, as_folder: bool) -> None:
    if not path.exists():
        return
    if as_folder and not path.is_dir():
        raise InputError(f"Cannot write the folder {path}: a file has that name. Choose another.")
    if as_folder:
        own_objects(path) if isinstance(path, Url) else added_files(path)
    elif not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe or a device"
        raise InputError(f"Cannot write {path}: it is {kind}. Give the name of a file.")
    if isinstance(path, Path) and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Choose another name, or make it writable.")


def check_kind(path: Location, kind: str, suffixes: tuple[str, ...], mark: bytes) -> None:
    """For an output that may have any name: a file there must be named so, or begin so."""
    if not path.is_file() or path.suffix.lower() in suffixes:
        return
    with path.open("rb") as file:
        head = file.read(64)
    if head and mark not in head:
        raise InputError(
            f"{path} exists and is not {kind}, so it is not replaced. Choose another name, such as "
            f"one that ends in {suffixes[0]}, or delete it yourself."
        )
