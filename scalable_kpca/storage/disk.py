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


class Disk(LocalPath):
    is_local = True

    def identity(self) -> PurePath:
        """The same for every spelling of one place."""
        return self.resolve()

    def signature(self) -> list[Any]:
        """The size and the version, which a move keeps."""
        status = self.lstat()
        return [status.st_size, status.st_mtime_ns]

    def version(self) -> list[Any]:
        """A copy can keep the size and the time of modification, but not the time of change."""
        status = self.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    listed_version = version

    def size(self) -> int:
        return self.stat().st_size

    def files(self) -> list[Self]:
        """All that are below this folder, through any links."""
        walked = os.walk(self, followlinks=True)
        return [type(self)(top, name) for top, _, names in walked for name in names]

    def signatures(self) -> dict[str, list[Any]]:
        """Of all that is below this folder, by name. A link is not followed."""
        found = {}
        for top, folders, names in os.walk(self):
            links = [name for name in folders if Path(top, name).is_symlink()]
            for path in (type(self)(top, name) for name in [*names, *links]):
                found[path.relative_to(self).as_posix()] = path.signature()
        return found

    def has_ranges(self) -> bool:
        return True

    def readable(self) -> Any:
        """For a library that takes a name or a file, and reads a local one faster by its name."""
        return Path(self)

    def is_read_only(self) -> bool:
        return not os.access(self, os.W_OK)

    @contextmanager
    def writing(self, *, is_private: bool = False, is_durable: bool = True) -> Iterator[Path]:
        """Yield a local path, and make what is written there this file."""
        if is_private:
            self.touch(0o600)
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
        earlier = old.stat()
        own = self.stat()
        for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
            with suppress(OSError, AttributeError):  # only root may give a file away
                os.chown(self, owner, group)
        with suppress(PermissionError):  # a file system without permissions
            shutil.copystat(old, self)
            os.utime(self, ns=(own.st_atime_ns, own.st_mtime_ns))

    def remove(self) -> None:
        """This file or folder, if it is there."""
        if self.is_dir():
            shutil.rmtree(self, ignore_errors=True)
        else:
            self.unlink(missing_ok=True)
