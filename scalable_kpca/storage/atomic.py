"""Outputs that appear whole or not at all, and those of one command together."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError, NoRoomError, StoreError
from .claims import claims_in, clear_stale, clear_unless_held, drafting, hidden_sibling, remove
from .locations import Location, files_below, stand_in
from .ownership import RECEIPT, added_files, check_replaceable, signature, write_receipt
from .uploads import uploading
from .urls import Url


@dataclass
class Outputs:
    drafts: dict[Any, Any] = field(default_factory=dict)  # of each location; None removes it
    receipts: dict[Url, Url] = field(default_factory=dict)  # to write, and of what
    # Each is entered just before they are published, and may stop that.
    conditions: list[AbstractContextManager[None]] = field(default_factory=list)
    held: ExitStack = field(default_factory=ExitStack)  # until they are published


_waiting: ContextVar[Outputs | None] = ContextVar("outputs", default=None)


def flush(file: Path) -> None:
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


@contextmanager
def naming_a_full_disk(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise NoRoomError(
            f"No room to write {path} ({os.strerror(error.errno)}). Free some space, or write "
            "elsewhere. Nothing older was changed."
        ) from error


def _inherit_permissions(old: Path, new: Path) -> None:
    """The owner, group, mode and access lists of each file that is replaced."""
    for inner in new.iterdir() if new.is_dir() else ():
        if (old / inner.name).exists():
            _inherit_permissions(old / inner.name, inner)
    earlier, own = old.stat(), new.stat()
    for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
        with suppress(OSError, AttributeError):  # only root may give a file away
            os.chown(new, owner, group)
    with suppress(PermissionError):  # a file system without permissions
        shutil.copystat(old, new)
        os.utime(new, ns=(own.st_atime_ns, own.st_mtime_ns))


def _rename_all(drafts: dict[Path, Path | None]) -> None:
    """Rename each draft to its path, or none of them."""
    for path, draft in drafts.items():
        if draft and not draft.exists():
            raise OSError(f"The draft of {path} was deleted during the run. Run it again.")
        if draft and path.exists():
            check_replaceable(path, as_folder=draft.is_dir())  # again, since the run may be long
            _inherit_permissions(path, draft)
    olds = []
    with ExitStack() as undo:

        def rename(source: Path, target: Path) -> None:
            if os.path.lexists(target):
                raise InputError(
                    f"kpca did not write {target}, so it will not replace it. Move it, or choose "
                    "another output name."
                )
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            undo.callback(target.rename, source)

        for path, draft in drafts.items():
            if len(drafts) == 1 and draft and draft.is_file():
                draft.replace(path)
                continue
            # No portable call swaps two folders or renames several files, so old ones step aside.
            olds.append(old := hidden_sibling(path).with_suffix(".old"))
            if path.exists():
                rename(path, old)
            if draft:
                rename(draft, path)
            for name in added_files(old) if old.is_dir() else ():
                rename(old / name, path / name)
        undo.pop_all()
    for old in olds:
        remove(old)


def _publish(outputs: Outputs) -> None:
    local = {path: draft for path, draft in outputs.drafts.items() if isinstance(path, Path)}
    remote = {path: draft for path, draft in outputs.drafts.items() if path not in local}
    with uploading(remote, is_alone=not local):
        _rename_all(local)
    for receipt, path in outputs.receipts.items():
        write_receipt(receipt, {path.name: signature(path)})


@contextmanager
def together() -> Iterator[Outputs]:
    """Hold back the outputs that are written inside, and publish all of them at the end."""
    if (outputs := _waiting.get()) is not None:
        yield outputs
        return
    token = _waiting.set(outputs := Outputs())
    with outputs.held:
        try:
            yield outputs
            for condition in outputs.conditions:
                outputs.held.enter_context(condition)
            _publish(outputs)
        finally:
            _waiting.reset(token)


@contextmanager
def _draft_of(path: Location, *, is_private: bool) -> Iterator[Path]:
    with drafting(stand_in(path)) as draft:
        if is_private or isinstance(path, Url):
            draft.touch(0o600)
        yield draft


def _wait_for(path: Location, draft: AbstractContextManager[Any], outputs: Outputs) -> Any:
    if path in outputs.drafts:
        raise InputError(f"{path} is already used in this command. Choose another output name.")
    return outputs.drafts.setdefault(path, outputs.held.enter_context(draft))


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a hidden local path for an output file, which then takes the place of `path`."""
    path = path.resolve()
    with together() as outputs, naming_a_full_disk(path):
        # What it replaces may be private, and so must the draft be.
        yield (draft := _wait_for(path, _draft_of(path, is_private=path.exists()), outputs))
        flush(draft)


@contextmanager
def replacing_folder(path: Location, n_files: int) -> Iterator[Location]:
    """The same for a folder of so many files. Its draft is beside it, where workers can write."""
    path = path.resolve()
    with together() as outputs, naming_a_full_disk(path):
        draft = _wait_for(path, drafting(path), outputs)
        draft.mkdir(0o700 if path.exists() else 0o777)
        yield draft
        for each in claims_in(draft, r"\..+"):  # of killed workers, on whatever node
            clear_unless_held(each)
        if len(files := files_below(draft)) < n_files:
            raise OSError(f"The draft of {path} was deleted during the run. Run it again.")
        if local := [file for file in files if isinstance(file, Path)]:
            list(map(flush, local))
            write_receipt(
                draft / RECEIPT, {f.relative_to(draft).as_posix(): signature(f) for f in local}
            )


def keep_receipt(receipt: Location, path: Location) -> None:
    """For an output that waits in `together`. An object's version is known once it is there."""
    with together() as outputs:
        if isinstance(receipt, Url) and isinstance(path, Url):
            outputs.receipts[receipt] = path
            return
        with replacing(receipt) as draft:
            write_receipt(draft, {path.name: signature(outputs.drafts[path.resolve()])})


@contextmanager
def saving(path: Location, *, durable: bool = True) -> Iterator[Path]:
    """The same as `replacing` for a file of work in progress, which waits for no other."""
    with _draft_of(path, is_private=False) as draft:
        yield draft
        if isinstance(path, Url):
            with path.receiving(draft) as commit:
                return commit()
        if durable:
            flush(draft)
        draft.replace(path)


def check_writable(path: Location, *, as_folder: bool = False) -> None:
    check_replaceable(path, as_folder=as_folder)
    try:
        drafted = (path if as_folder else stand_in(path)).resolve()
        clear_stale(drafted.parent, drafted.name)
        with drafting(path.resolve()) as probe:
            probe.write_text("")
            probe.unlink()
    except StoreError as error:
        raise InputError(f"Cannot write {path}. {error}") from None
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is writable."
        ) from error
