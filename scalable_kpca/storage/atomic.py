"""Outputs that appear whole or not at all, and those of one command together."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError, NoRoomError
from .claims import clear_stale, drafting, hidden_sibling, remove
from .ownership import added_files, check_replaceable


@dataclass
class Outputs:
    drafts: dict[Path, Path | None] = field(default_factory=dict)  # None removes the path
    held: ExitStack = field(default_factory=ExitStack)  # until they are published


_waiting: ContextVar[Outputs | None] = ContextVar("outputs", default=None)


def files_of(path: Path) -> list[Path]:
    return [each for each in path.rglob("*") if each.is_file()] if path.is_dir() else [path]


def flush(path: Path) -> None:
    for file in files_of(path):
        with file.open("rb+") as handle:
            os.fsync(handle.fileno())


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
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


def _publish(drafts: dict[Path, Path | None]) -> None:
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
                raise InputError(f"kpca did not write {target}, and needs that name. Move it.")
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
            _publish(outputs.drafts)
        finally:
            _waiting.reset(token)


@contextmanager
def replacing(path: Path, *, as_folder: bool = False) -> Iterator[Path]:
    """Yield a hidden path for an output file or folder, which takes the place of `path`."""
    path = path.resolve()
    with together() as outputs, naming_a_full_disk(path):
        if path in outputs.drafts:
            raise InputError(f"{path} is already used in this command. Choose another output name.")
        draft = outputs.drafts[path] = outputs.held.enter_context(drafting(path))
        if path.exists() and not as_folder:  # which may be private, and so must its draft be
            draft.touch(0o600)
        yield draft
        flush(draft)


@contextmanager
def saving(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """The same for a file of work in progress, which waits for no other."""
    with drafting(path) as draft:
        yield draft
        if durable:
            flush(draft)
        draft.replace(path)


def check_writable(path: Path, *, as_folder: bool = False) -> None:
    check_replaceable(path, as_folder=as_folder)
    try:
        clear_stale(path.resolve().parent, path.resolve().name)
        with drafting(path.resolve()) as probe:
            probe.touch()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is writable."
        ) from error
