"""Putting finished drafts in the place of the outputs, by the same steps on a disk and in a store.

Nothing can replace several files at once. So the old outputs are withdrawn before any new one
appears: a reader may find an output absent or marked as unfinished, but never an old one beside a
new one. Only our own files move, and a run after a kill at any step finds what it needs to go on.
"""

import hashlib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ..errors import InputError
from .claims import drafting, holding
from .locations import Location
from .ownership import RECEIPT, UNFINISHED, check_replaceable, ours_and_others, receipt_text
from .requests import concurrently

# A zarr store does not open without this file, so it is the first to go and the last to appear.
_ZARR_METADATA = "zarr.json"


class FolderDraft(NamedTuple):
    """A hidden folder, and the names of the files that it must hold when it is published."""

    path: Any
    names: list[str]


@dataclass
class Outputs:
    """What one command is to publish. Each draft is beside its output, in the same file system.

    Attributes
    ----------
    files
        The draft of each output file, or None if the file is to be removed.
    folders
        The draft of each output folder.
    receipts
        The receipt of each output file that has one.
    revised
        For each output that the command has also read, the digest that it had then.
    held
        The contexts that stay open until the outputs are published.
    """

    files: dict[Location, Any] = field(default_factory=dict)
    folders: dict[Location, FolderDraft] = field(default_factory=dict)
    receipts: dict[Location, Location] = field(default_factory=dict)
    revised: dict[Location, str | None] = field(default_factory=dict)
    held: ExitStack = field(default_factory=ExitStack)


def digest_of(path: Location) -> str | None:
    """A hash of the content, since two models may well have one size and one time of change."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None


def _check_folder(folder: Location, draft: FolderDraft) -> set[str]:
    """Check that the draft is whole and replaces only our files. Return the names of those."""
    if not set(draft.names) <= draft.path.signatures().keys():
        raise OSError(f"The draft of {folder} was deleted during the run. Run it again.")

    ours, others = ours_and_others(folder)
    subfolders = {str(above) for name in draft.names for above in PurePosixPath(name).parents}
    in_the_way = subfolders.union(draft.names) & others
    if in_the_way:
        raise InputError(
            f"kpca did not write {folder / in_the_way.pop()}, so it will not replace it. Move it, "
            "or choose another output name."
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
        # This was checked at the start too, but the run may have been long.
        check_replaceable(path, as_folder=False)


def _write_receipt(receipt: Any, signatures: Mapping[str, Any], beside: Location) -> None:
    """Draft a receipt beside its output. Inside a folder, a kill would leave an unlisted file."""
    with drafting(beside) as draft:
        with draft.writing() as local:
            local.write_text(receipt_text(signatures))
        receipt.take(draft)


def _withdraw_folder(folder: Any, draft: FolderDraft, ours: set[str]) -> None:
    def delete(name: str) -> None:
        (folder / name).unlink(missing_ok=True)

    # This receipt lists the old files and the new, so that a later run can clear up either.
    _write_receipt(folder / UNFINISHED, dict.fromkeys([*ours, *draft.names]), folder)
    for name in ours.intersection(draft.names):
        (draft.path / name).inherit_permissions(folder / name)

    if _ZARR_METADATA in ours:
        delete(_ZARR_METADATA)
    concurrently(delete, ours - {_ZARR_METADATA})


def _fill_folder(folder: Any, draft: FolderDraft) -> None:
    def move(name: str) -> None:
        (folder / name).take(draft.path / name)

    concurrently(move, set(draft.names) - {_ZARR_METADATA})
    if _ZARR_METADATA in draft.names:
        move(_ZARR_METADATA)

    found = folder.signatures()
    _write_receipt(folder / RECEIPT, {name: found[name] for name in draft.names}, folder)
    (folder / UNFINISHED).unlink()


def _withdraw_old(outputs: Outputs, ours: dict[Location, set[str]]) -> None:
    """Take the old outputs away. `ours` has the names of our files in each output folder."""
    for path, receipt in outputs.receipts.items():
        _write_receipt(receipt, {path.name: None}, path)
    for folder, folder_draft in outputs.folders.items():
        _withdraw_folder(folder, folder_draft, ours[folder])

    # The first to appear is replaced at once, and needs no withdrawing. So a model is never absent.
    first = next((path for path, draft in outputs.files.items() if draft), None)
    for path, draft in outputs.files.items():
        if draft:
            draft.inherit_permissions(path)
        if path != first:
            path.unlink(missing_ok=True)


def _put_new(outputs: Outputs) -> None:
    for path, draft in outputs.files.items():
        if draft:
            path.take(draft)
    for folder, folder_draft in outputs.folders.items():
        _fill_folder(folder, folder_draft)
    for path, receipt in outputs.receipts.items():
        if outputs.files[path]:
            _write_receipt(receipt, {path.name: path.signature()}, path)
        else:
            receipt.unlink()


def publish(outputs: Outputs) -> None:
    # Every job locks in the same order, so that no two wait for each other.
    paths = sorted([*outputs.files, *outputs.folders], key=lambda path: str(path.identity()))
    with ExitStack() as locks:
        for path in paths:
            locks.enter_context(holding(path, waits=True))
        _check_files(outputs)
        ours = {folder: _check_folder(folder, draft) for folder, draft in outputs.folders.items()}
        _withdraw_old(outputs, ours)
        _put_new(outputs)
