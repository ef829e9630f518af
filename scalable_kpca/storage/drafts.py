"""Writing outputs under hidden names, until all those of one command can be published."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ..errors import InputError, NoRoomError, StoreError
from .claims import clear_stale, drafting
from .locations import Location
from .ownership import check_replaceable
from .publishing import FolderDraft, Outputs, publish
from .urls import upload_folder

_waiting: ContextVar[Outputs | None] = ContextVar("outputs", default=None)


@contextmanager
def naming_a_full_disk(path: Location | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise NoRoomError(
            f"No room to write {path} ({os.strerror(error.errno)}). Free some space, or write "
            "elsewhere. Nothing older was changed."
        ) from error


@contextmanager
def together() -> Iterator[Outputs]:
    """Hold back the outputs that are written inside, and publish all of them at the end."""
    outputs = _waiting.get()
    if outputs is not None:
        # Only the outermost `together` publishes.
        yield outputs
        return

    outputs = Outputs()
    token = _waiting.set(outputs)
    with outputs.held:
        try:
            yield outputs
            publish(outputs)
        finally:
            _waiting.reset(token)


def _new_draft(path: Location, outputs: Outputs) -> Location:
    if path in outputs.files or path in outputs.folders:
        raise InputError(f"{path} is already used in this command. Choose another output name.")
    return outputs.held.enter_context(drafting(path))


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a local path for an output file, which is then published as `path`."""
    path = path.resolve()
    with together() as outputs, naming_a_full_disk(path):
        draft = _new_draft(path, outputs)
        outputs.files[path] = draft
        # What it replaces may be private, and so must the draft be.
        with draft.writing(is_private=path.exists()) as local:
            yield local


@contextmanager
def replacing_folder(path: Location, names: list[str]) -> Iterator[Location]:
    """Yield a folder for files of these names. It is beside `path`, where workers can write."""
    path = path.resolve()
    with together() as outputs, naming_a_full_disk(path):
        draft = _new_draft(path, outputs)
        outputs.folders[path] = FolderDraft(draft, names)
        draft.mkdir(0o700)
        yield draft


@contextmanager
def saving(path: Location, *, is_durable: bool = True) -> Iterator[Path]:
    """Yield a local path for a file that appears whole at once, without waiting for `together`."""
    with drafting(path) as draft:
        with draft.writing(is_durable=is_durable) as local:
            yield local
        path.take(draft)


def check_writable(path: Location, *, as_folder: bool = False) -> None:
    """Try all that publishing will need, so that a long job does not fail at its end."""
    target = path.resolve()
    try:
        check_replaceable(path, as_folder=as_folder)
        clear_stale(target.parent, target.name)
        if not path.is_local:
            clear_stale(upload_folder(), "upload")
        with drafting(target) as probe:
            with probe.writing(is_durable=False) as local:
                local.touch()
            probe.unlink()
    except StoreError as error:
        raise InputError(f"Cannot write {path}. {error}") from None
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and is writable."
        ) from error
