"""Where a command computes, and where it keeps files that last only for the run."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from ..storage.claims import clear_stale, drafting
from ..storage.disk import Disk
from ..storage.locations import locate


def may_be_remote(args: Namespace) -> bool:
    return bool(args.cluster or args.scheduler or args.scheduler_file)


@contextmanager
def private_folder(args: Namespace, parent: str | None = None) -> Iterator[Disk]:
    """Yield a new folder that lasts for this run, and that workers can see."""
    # A command without -o counts as writing a file in the working folder.
    output = locate(args.output or "report").resolve()
    output_folder = output.parent if output.is_local else Path.cwd()
    # Other machines cannot see this one's temporary folder, but must see where outputs go.
    usual = output_folder if may_be_remote(args) else tempfile.gettempdir()
    chosen = parent or args.scratch or usual
    if not locate(chosen).is_local:
        raise InputError("--scratch takes a folder on a disk, and no URL. Name one.")

    place = Disk(os.path.expandvars(str(chosen))).expanduser().resolve() / "kpca"
    if not place.parent.is_dir():
        raise InputError(f"There is no folder {place.parent}. Make it, or name another.")
    clear_stale(place.parent, place.name)
    with drafting(place) as folder:
        folder.mkdir(0o700)
        yield folder
