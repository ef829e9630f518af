"""Work in progress. Its hidden name says which process made it, and so whether it may be cleared.

That needs no lock, which stores and some shared file systems lack.
"""

import logging
import os
import random
import re
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psutil

from ..errors import InputError

# Whether a job on another machine lives cannot be seen, so there its age decides.
_DRAFT_SECONDS = 7 * 24 * 3600
_LOCK_SECONDS = 300  # more than publishing takes
_CLOCK_SLACK = 2  # seconds, between the start of a process and the time in a name
_LONGEST_PAUSE = 0.5  # seconds, between two looks at a lock

_CLAIM = re.compile(r"\.(.+)\.([0-9a-f]{8})-(\d+)-(\d+)-[0-9a-f]{8}\.(partial|lock)")


class Claim(NamedTuple):
    path: Any  # a Disk or a Url
    name: str  # of what it is a draft or a lock
    machine: str
    process: int
    seconds: int  # when it was made
    kind: str

    @property
    def is_here(self) -> bool:
        return self.machine == _machine()

    def is_live(self) -> bool:
        if not self.is_here:
            longest = _LOCK_SECONDS if self.kind == "lock" else _DRAFT_SECONDS
            return time.time() - self.seconds < longest
        try:
            process = psutil.Process(self.process)
            is_same = process.create_time() <= self.seconds + _CLOCK_SLACK  # numbers are used again
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return True


def _machine() -> str:
    """The same for processes that can see each other's numbers. Containers may share a name."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    # Some clusters hide each user's processes from the others.
    user = os.getuid() if hasattr(os, "getuid") else ""
    return f"{zlib.crc32(f'{socket.gethostname()} {namespace} {user}'.encode()):08x}"


def hidden_sibling(path: Any, kind: str = "partial") -> Any:
    maker = f"{_machine()}-{os.getpid()}-{int(time.time())}-{uuid.uuid4().hex[:8]}"
    return path.with_name(f".{path.name}.{maker}.{kind}")


def claims_in(folder: Any) -> list[Claim]:
    matches = ((path, _CLAIM.fullmatch(path.name)) for path in folder.iterdir())
    return [
        Claim(path, found[1], found[2], int(found[3]), int(found[4]), found[5])
        for path, found in matches
        if found
    ]


def clear_stale(folder: Any, name: str | None = None) -> None:
    """Remove the drafts and locks of `name`, or of anything, that killed runs left in `folder`."""
    for claim in claims_in(folder):
        if name in (None, claim.name) and not claim.is_live():
            with suppress(PermissionError):  # another user's
                claim.path.remove()


@contextmanager
def drafting(path: Any, kind: str = "partial") -> Iterator[Any]:
    """Yield a hidden name beside `path`. Whatever still has that name at the end is removed."""
    draft = hidden_sibling(path, kind)
    try:
        yield draft
    finally:
        draft.remove()


def holders(path: Any) -> list[Claim]:
    """The live jobs that hold `path`, or are about to."""
    locks = (each for each in claims_in(path.parent) if each.kind == "lock")
    return [each for each in locks if each.name == path.name and each.is_live()]


@contextmanager
def holding(path: Any, *, waits: bool) -> Iterator[None]:
    """Keep other jobs from `path`. One on another machine, which may be dead, is always waited for.

    Each job first makes a lock of its own, and then looks for others. So two never both go on.
    """
    has_said = False
    while True:
        with drafting(path, "lock") as lock:
            with lock.writing(is_durable=False) as local:
                local.touch()
            others = [each for each in holders(path) if each.path.name != lock.name]
            if not others:
                yield
                return
        if not waits and any(each.is_here for each in others):
            raise InputError(
                f"Another job is writing the same output, in {path}. Wait for it, or stop it."
            )
        if not has_said:
            logging.getLogger(__name__).info(f"Waiting for another job, which holds {path}.")
            has_said = True
        # The pause is random, so that two jobs that have met do not meet again.
        time.sleep(random.SystemRandom().uniform(0, _LONGEST_PAUSE))
