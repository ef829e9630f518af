"""Noticing that an input has changed, without reading it."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from dask.tokenize import tokenize

from ..errors import InputError
from ..storage.locations import Location
from ..storage.requests import concurrently


def _folder_state(folder: Location) -> str:
    return tokenize(sorted(concurrently(lambda file: file.listed_version(), folder.files())))


class FileSignature(NamedTuple):
    path: Location
    is_folder: bool
    state: str

    @classmethod
    def of(cls, path: Location) -> "FileSignature":
        if path.is_dir():
            return cls(path.absolute(), True, _folder_state(path))
        return cls(path.absolute(), False, tokenize(path.listed_version()))

    def check(self) -> None:
        with suppress(FileNotFoundError):
            state = _folder_state(self.path) if self.is_folder else tokenize(self.path.version())
            if state == self.state:
                return
        raise InputError(
            f"{self.path} has changed or gone since the run began, or a worker cannot see it. "
            "Nothing was written. Run again when nothing is changing the data."
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Check after a read that the file is unchanged, and name it if it cannot be decoded."""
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
        # A folder has many files, so it is checked only once, at the end of the run.
        if not self.is_folder:
            self.check()
