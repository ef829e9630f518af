"""What an earlier run left on disk is used only if it is still what that run wrote."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import StoreError
from .locations import Location

# Reading a damaged zip file can raise any of these.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)
_PIECE_BYTES = 2**20


def checksum(path: Location) -> int:
    total = 0
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            total = zlib.crc32(piece, total)
    return total


class SummingFile(io.BufferedWriter):
    """A new file that knows its `checksum` without being read."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "w"))
        self.checksum = 0

    def write(self, data: Any) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return super().write(data)


def load_arrays(path: Location) -> dict[str, Any] | None:
    """The arrays of an .npz file, or None if the file is damaged."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            # numpy trusts each array's header, and then may not read as far as its checksum.
            first_damaged = arrays.zip.testzip()
            return None if first_damaged else dict(arrays)
    except StoreError:
        raise
    except (*DAMAGE, ValueError):
        return None
