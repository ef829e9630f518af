"""What may be replaced: a file that the user named, or one that a receipt shows to be ours."""

import json
from collections.abc import Mapping
from typing import Any

from ..errors import InputError, StoreError
from .locations import Location

# A folder's receipt lies inside it. Readers of Parquet skip a name that starts with an underscore.
RECEIPT = "_kpca"
# While a folder is being changed its receipt has this name, on which readers of Parquet fail.
UNFINISHED = "UNFINISHED.parquet"
_KEY = "written by kpca"
# The mark of a kind of file lies within so many bytes of its start.
_HEAD_BYTES = 64


def receipt_text(signatures: Mapping[str, Any]) -> str:
    """A signature of None stands for a file that is being replaced, whatever it then holds."""
    return json.dumps({_KEY: signatures})


def read_receipt(receipt: Location) -> dict[str, Any]:
    try:
        return dict(json.loads(receipt.read_bytes())[_KEY])
    except StoreError:
        raise
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def is_ours(file: Location, receipt: Location) -> bool:
    """Whether the receipt lists this file, and the file is as it says or is gone."""
    listed = read_receipt(receipt)
    if file.name not in listed:
        return False
    return not file.exists() or listed[file.name] in (None, file.signature())


def ours_and_others(folder: Location) -> tuple[set[str], set[str]]:
    """The names in a folder that its receipt lists, and the names that it does not.

    A folder is refused if it has files but no receipt, or if a listed file has changed.
    """
    listed = read_receipt(folder / UNFINISHED) or read_receipt(folder / RECEIPT)
    found = folder.signatures() if folder.exists() else {}
    if found and not listed:
        raise InputError(
            f"{folder} holds files that kpca did not write, or has no record of, so it will not "
            "replace them. Name a new folder, or delete this one yourself."
        )
    for name, signature in found.items():
        if listed.get(name) not in (None, signature):
            raise InputError(
                f"{folder / name} has changed since kpca wrote it. Name a new folder, or delete "
                f"{folder} yourself."
            )
    names = found.keys() - {RECEIPT, UNFINISHED}
    return names & listed.keys(), names - listed.keys()


def check_replaceable(path: Location, *, as_folder: bool) -> None:
    if not path.exists():
        return
    if as_folder:
        if not path.is_dir():
            raise InputError(
                f"Cannot write the folder {path}: a file has that name. Choose another."
            )
        # This raises if the folder is not ours.
        ours_and_others(path)
    elif not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe or a device"
        raise InputError(f"Cannot write {path}: it is {kind}. Give the name of a file.")
    if path.is_read_only():
        raise InputError(f"{path} is read-only. Choose another name, or make it writable.")


def check_kind(path: Location, kind: str, suffixes: tuple[str, ...], mark: bytes) -> None:
    """Refuse to replace a file that has none of the `suffixes`, and no `mark` near its start."""
    if not path.is_file() or path.suffix.lower() in suffixes:
        return
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head and mark not in head:
        raise InputError(
            f"{path} exists and is not {kind}, so it is not replaced. Choose another name, such as "
            f"one that ends in {suffixes[0]}, or delete it yourself."
        )
