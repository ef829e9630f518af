"""Noticing that an input has changed, without reading it."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from dask.tokenize import tokenize

from ..errors import InputError
from ..storage.locations import Location, files_below
from ..storage.urls import Url


def _state(path: Location, is_folder: bool) -> str:
    """A copy can keep the size and the time of modification, but not the time of change."""
    if isinstance(path, Url):
        return tokenize(sorted(path.objects().values()) if is_folder else path.signature())
    found = [os.stat(str(file)) for file in (files_below(path) if is_folder else [path])]
    return tokenize(sorted((each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found))


class FileSignature(NamedTuple):
    path: Location
    is_folder: bool
    state: str

    @classmethod
    def of(cls, path: Location) -> "FileSignature":
        return cls(path.absolute(), is_folder := path.is_dir(), _state(path, is_folder))

    def check(self) -> None:
        with suppress(FileNotFoundError):
            if _state(self.path, self.is_folder) == self.state:
                return
        raise InputError(
            f"{self.path} has changed or gone since the run began, or a worker cannot see it. "
            "Nothing was written. Run again when nothing is changing the data."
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
        if not self.is_folder:  # a store's many files are checked once, at the end
            self.check()
