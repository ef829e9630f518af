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

# Whether a job on another machine lives cannot be seen, so the age of its claim decides.
_DRAFT_LIFE_SECONDS = 7 * 24 * 3600
# This is longer than publishing takes.
_LOCK_LIFE_SECONDS = 300
# A process may seem to have started this much later than the time in a name that it made.
_CLOCK_SLACK_SECONDS = 2
# A job that waits for a lock looks at it at least this often.
_LONGEST_PAUSE_SECONDS = 0.5

# This matches the names that `hidden_sibling` makes.
_CLAIM = re.compile(
    r"\.(?P<name>.+)"
    r"\.(?P<machine>[0-9a-f]{8})-(?P<process>\d+)-(?P<made_at>\d+)-[0-9a-f]{8}"
    r"\.(?P<kind>partial|lock)"
)


class Claim(NamedTuple):
    """A draft or a lock, and what its name says.

    Attributes
    ----------
    path
        Where the draft or the lock is, as a `Disk` or a `Url`.
    name
        The name of the output that it is for.
    machine, process
        The machine and the id of the process that made it.
    made_at
        When it was made, in seconds since the epoch.
    kind
        "partial" for a draft, or "lock".
    """

    path: Any
    name: str
    machine: str
    process: int
    made_at: int
    kind: str

    @property
    def is_here(self) -> bool:
        return self.machine == _machine()

    def is_live(self) -> bool:
        if not self.is_here:
            life = _LOCK_LIFE_SECONDS if self.kind == "lock" else _DRAFT_LIFE_SECONDS
            return time.time() - self.made_at < life
        try:
            process = psutil.Process(self.process)
            # Process ids are used again, so a process that is younger than the claim is another.
            is_same = process.create_time() <= self.made_at + _CLOCK_SLACK_SECONDS
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return True


def _machine() -> str:
    """A tag that processes share if they can see each other's ids."""
    # Containers may share a host name, and yet not see each other.
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    # Some clusters hide each user's processes from the others.
    user = os.getuid() if hasattr(os, "getuid") else ""
    description = f"{socket.gethostname()} {namespace} {user}"
    return f"{zlib.crc32(description.encode()):08x}"


def hidden_sibling(path: Any, kind: str = "partial") -> Any:
    maker = f"{_machine()}-{os.getpid()}-{int(time.time())}-{uuid.uuid4().hex[:8]}"
    return path.with_name(f".{path.name}.{maker}.{kind}")


def claims_in(folder: Any) -> list[Claim]:
    claims = []
    for path in folder.iterdir():
        if found := _CLAIM.fullmatch(path.name):
            claim = Claim(
                path,
                name=found["name"],
                machine=found["machine"],
                process=int(found["process"]),
                made_at=int(found["made_at"]),
                kind=found["kind"],
            )
            claims.append(claim)
    return claims


def clear_stale(folder: Any, name: str | None = None) -> None:
    """Remove the drafts and locks of `name`, or of anything, that killed runs left in `folder`."""
    for claim in claims_in(folder):
        if name in (None, claim.name) and not claim.is_live():
            # The claim may belong to another user.
            with suppress(PermissionError):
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
        time.sleep(random.SystemRandom().uniform(0, _LONGEST_PAUSE_SECONDS))
