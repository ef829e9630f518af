"""What may be replaced: a file that the user named, or one that a receipt shows to be ours."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import InputError

RECEIPT = "_kpca"  # of a folder, inside it; readers of Parquet skip a name that starts so
_KEY = "written by kpca"


def _signature(file: Path) -> list[int]:
    status = file.lstat()
    return [status.st_size, status.st_mtime_ns]


def write_receipt(receipt: Path, files: Iterable[tuple[str, Path]]) -> None:
    """List these files, each under its name."""
    receipt.write_text(json.dumps({_KEY: {name: _signature(file) for name, file in files}}))


def read_receipt(receipt: Path) -> dict[str, list[int]]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(json.loads(receipt.read_bytes())[_KEY])
    return {}


def is_ours(file: Path, receipt: Path) -> bool:
    return file.exists() and read_receipt(receipt).get(file.name) == _signature(file)


def added_files(folder: Path) -> list[Path]:
    """What others have put in a folder of ours, relative to it. Refuses any other folder."""
    listed = read_receipt(folder / RECEIPT)
    if not listed and any(folder.iterdir()):
        raise InputError(
            f"{folder} holds something that kpca did not write, or has no receipt for. Name a new "
            "folder, or delete this one yourself."
        )
    our_folders = {parent for name in listed for parent in Path(name).parents}

    def search(place: Path) -> Iterator[Path]:
        for entry in (folder / place).iterdir():
            name = entry.relative_to(folder)
            if name in our_folders and not entry.is_symlink():
                yield from search(name)
            elif name.as_posix() not in listed:
                yield name
            elif listed[name.as_posix()] != _signature(entry):
                raise InputError(
                    f"{entry} has changed since kpca wrote it. Name a new folder, or delete "
                    f"{folder} yourself."
                )

    return [name for name in search(Path()) if name != Path(RECEIPT)]


def check_replaceable(path: Path, *, as_folder: bool) -> None:
    if not path.exists():
        return
    if as_folder and not path.is_dir():
        raise InputError(f"Cannot write the folder {path}: a file has that name. Choose another.")
    if as_folder:
        added_files(path)
    elif not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe or a device"
        raise InputError(f"Cannot write {path}: it is {kind}. Give the name of a file.")
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Choose another name, or make it writable.")


def check_kind(path: Path, kind: str, suffixes: tuple[str, ...], mark: bytes) -> None:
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
