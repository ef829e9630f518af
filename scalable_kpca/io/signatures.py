"""Noticing that an input has changed, without reading it."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError


def _state(path: str) -> tuple[int, int, int]:
    """A copy can keep the size and the time of modification, but not the time of change."""
    files = filter(Path.is_file, Path(path).rglob("*")) if os.path.isdir(path) else [Path(path)]
    found = [file.stat() for file in files]
    return (
        len(found),
        sum(each.st_size for each in found),
        sum(each.st_mtime_ns + each.st_ctime_ns for each in found),
    )


class FileSignature(NamedTuple):
    path: str
    state: tuple[int, int, int]

    @classmethod
    def of(cls, path: Path) -> "FileSignature":
        return cls(name := str(path.absolute()), _state(name))

    def check(self) -> None:
        with suppress(FileNotFoundError):
            if _state(self.path) == self.state:
                return
        raise InputError(
            f"{self.path} has changed or gone since the run began, or a worker cannot see it. "
            "Nothing was written. Run again when the data is at rest."
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around a task's read: the file is the same, and is named if it cannot be decoded."""
        try:
            yield
        except (OSError, ValueError, RuntimeError, EOFError, zlib.error) as error:
            self.check()
            if isinstance(error, InputError) or getattr(error, "errno", None):
                raise
            raise InputError(
                f"{self.path} is damaged: {str(error).strip().rstrip('.')}. Write it again, or "
                "remove it."
            ) from error
        if not os.path.isdir(self.path):  # a store's many files are checked once, at the end
            self.check()
