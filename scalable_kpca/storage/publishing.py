"""Putting finished drafts in the place of the outputs, by the same steps on a disk and in a store.

Nothing can replace several files at once. So the old outputs are withdrawn before any new one
appears: a reader may find an output absent or marked as unfinished, but never an old one beside a
new one. Only our own files move, and a run after a kill at any step finds what it needs to go on.
"""

import hashlib
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from ..errors import InputError
from .claims import drafting, holding
from .locations import Location
from .ownership import RECEIPT, UNFINISHED, check_replaceable, own_files, receipt_text
from .requests import concurrently

_ZARR_METADATA = "zarr.json"  # without which a zarr store does not open, so it goes first and last


@dataclass
class Outputs:
    """Each draft is beside its output, and is of the same kind of location."""

    files: dict[Location, Any] = field(default_factory=dict)  # a draft, or None to remove the file
    folders: dict[Location, tuple[Any, list[str]]] = field(default_factory=dict)  # and its names
    receipts: dict[Location, Location] = field(default_factory=dict)  # of those files that have one
    revised: dict[Location, str | None] = field(default_factory=dict)  # the digest that each had
    held: ExitStack = field(default_factory=ExitStack)  # until they are published


def digest_of(path: Location) -> str | None:
    """Of the content, since two models may well have one size and one second of change."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _check_folder(folder: Location, draft: Location, names: list[str]) -> set[str]:
    """Returns the names of our earlier files in it."""
    if not {*names} <= draft.signatures().keys():
        raise OSError(f"The draft of {folder} was deleted during the run. Run it again.")
    ours, others = own_files(folder)
    needed = {*names, *(str(above) for name in names for above in PurePosixPath(name).parents)}
    for name in needed & others:
        raise InputError(
            f"kpca did not write {folder / name}, so it will not replace it. Move it, or choose "
            "another output name."
        )
    return ours


def _check_files(outputs: Outputs) -> None:
    for path, digest in outputs.revised.items():
        if digest_of(path) != digest:
            raise InputError(
                f"Another job has changed {path} since this one read it, so nothing was written. "
                "Run this command again, to build on that job's result."
            )
    for path, draft in outputs.files.items():
        if draft and not draft.exists():
            raise OSError(f"The draft of {path} was deleted during the run. Run it again.")
        check_replaceable(path, as_folder=False)  # again, since the run may have been long


def _write_receipt(receipt: Any, signatures: Mapping[str, Any], beside: Location) -> None:
    """Its draft is not made inside a folder, where a kill would leave it as a stranger's file."""
    with drafting(beside) as draft:
        with draft.writing() as local:
            local.write_text(receipt_text(signatures))
        receipt.take(draft)


def _withdraw_folder(folder: Any, draft: Any, names: list[str], ours: set[str]) -> None:
    """The mark lists all that is ours from now on, so that a later run can clear up."""
    _write_receipt(folder / UNFINISHED, dict.fromkeys([*ours, *names]), folder)
    for name in ours.intersection(names):
        (draft / name).inherit_permissions(folder / name)
    for group in (ours & {_ZARR_METADATA}, ours - {_ZARR_METADATA}):
        concurrently(lambda name: (folder / name).unlink(missing_ok=True), group)


def _fill_folder(folder: Any, draft: Any, names: list[str]) -> None:
    for group in ({*names} - {_ZARR_METADATA}, {*names} & {_ZARR_METADATA}):
        concurrently(lambda name: (folder / name).take(draft / name), group)
    found = folder.signatures()
    _write_receipt(folder / RECEIPT, {name: found[name] for name in names}, folder)
    (folder / UNFINISHED).unlink()


def publish(outputs: Outputs) -> None:
    files = outputs.files
    folders = outputs.folders
    # The first to appear is replaced at once, and needs no withdrawing. So a model is never absent.
    first = next((path for path, draft in files.items() if draft), None)
    with ExitStack() as locks:
        for path in sorted([*files, *folders], key=lambda each: str(each.identity())):
            locks.enter_context(holding(path, waits=True))
        _check_files(outputs)
        ours = {path: _check_folder(path, *folder) for path, folder in folders.items()}

        for path, receipt in outputs.receipts.items():
            _write_receipt(receipt, {path.name: None}, path)
        for path, folder in folders.items():
            _withdraw_folder(path, *folder, ours[path])
        for path, draft in files.items():
            if draft:
                draft.inherit_permissions(path)
            if path != first:
                path.unlink(missing_ok=True)

        for path, draft in files.items():
            if draft:
                path.take(draft)
        for path, folder in folders.items():
            _fill_folder(path, *folder)
        for path, receipt in outputs.receipts.items():
            if files[path]:
                _write_receipt(receipt, {path.name: path.signature()}, path)
            else:
                receipt.unlink()
