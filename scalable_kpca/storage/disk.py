"""A local path, with the few things that a `Url` can do and a plain path cannot."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, Self

if sys.platform == "win32":
    from pathlib import WindowsPath as LocalPath
else:
    from pathlib import PosixPath as LocalPath

_PRIVATE_MODE = 0o600
# `os.chown` leaves an owner or a group as it is if it is given this.
_UNCHANGED = -1


class Disk(LocalPath):
    is_local = True

    def identity(self) -> PurePath:
        """A path that is the same for every spelling of this place."""
        return self.resolve()

    def signature(self) -> list[Any]:
        """The size and the time of modification, which a move keeps."""
        status = self.lstat()
        return [status.st_size, status.st_mtime_ns]

    def version(self) -> list[Any]:
        """The size, the time of modification, and the time of change, which no copy can keep."""
        status = self.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    listed_version = version

    def size(self) -> int:
        return self.stat().st_size

    def files(self) -> list[Self]:
        """All the files below this folder, through any links."""
        walked = os.walk(self, followlinks=True)
        return [type(self)(top, name) for top, _, names in walked for name in names]

    def signatures(self) -> dict[str, list[Any]]:
        """The signature of each file below this folder, by name. A link is not followed."""
        found = {}
        for top, folders, names in os.walk(self):
            links = [name for name in folders if Path(top, name).is_symlink()]
            for name in names + links:
                path = type(self)(top, name)
                found[path.relative_to(self).as_posix()] = path.signature()
        return found

    def has_ranges(self) -> bool:
        return True

    def readable(self) -> Any:
        """What to give a library that takes a name or a file. It reads faster by the name."""
        return Path(self)

    def is_read_only(self) -> bool:
        return not os.access(self, os.W_OK)

    @contextmanager
    def writing(self, *, is_private: bool = False, is_durable: bool = True) -> Iterator[Path]:
        """Yield a local path, and make what is written there this file."""
        if is_private:
            self.touch(_PRIVATE_MODE)
        yield self
        if is_durable:
            with self.open("rb+") as file:
                os.fsync(file.fileno())

    def take(self, draft: Self) -> None:
        """Put a draft in this place at once. It keeps the permissions of what it replaces."""
        self.parent.mkdir(parents=True, exist_ok=True)
        draft.inherit_permissions(self)
        draft.replace(self)

    def inherit_permissions(self, old: Self) -> None:
        """Take the owner, the group, the mode and the access lists of a file, if it exists."""
        if not old.exists():
            return
        old_status = old.stat()
        new_status = self.stat()
        # Only root may give a file away, so the group is set apart from the owner.
        for owner, group in ((_UNCHANGED, old_status.st_gid), (old_status.st_uid, _UNCHANGED)):
            with suppress(OSError, AttributeError):
                os.chown(self, owner, group)
        # Some file systems have no permissions.
        with suppress(PermissionError):
            shutil.copystat(old, self)
            # `copystat` also copies the times, which must stay those of the new file.
            os.utime(self, ns=(new_status.st_atime_ns, new_status.st_mtime_ns))

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        if self.is_dir():
            shutil.rmtree(self, ignore_errors=True)
        else:
            self.unlink(missing_ok=True)
