"""A file that is read by ranges of bytes, each a request."""

import io
from collections.abc import Callable
from typing import Any

# Fewer bytes than this are not worth a request.
_LEAST_REQUEST_BYTES = 16_384
_MOST_AHEAD_BYTES = 16_000_000
# A request reads ahead by this share of the bytes that were read in a row, so few are read in vain.
_AHEAD_SHARE = 1 / 8


class RangeReader(io.RawIOBase):
    """A file of `size` bytes, which `fetch(start, stop)` gives. The last range fetched is held."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch = fetch
        self._size = size
        self._position = 0
        self._held = b""
        self._held_start = 0
        self._bytes_in_a_row = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        start = self._position
        stop = min(start + len(view), self._size)
        while self._position < stop:
            first = self._position
            if not self._held_start <= first < self._held_start + len(self._held):
                self._hold(first, stop)
            piece = memoryview(self._held)[first - self._held_start : stop - self._held_start]
            self._position += len(piece)
            view[first - start : self._position - start] = piece
        return self._position - start

    def _hold(self, start: int, stop: int) -> None:
        """Fetch these bytes, and more after them the longer the file has been read in order."""
        if start == self._held_start + len(self._held):
            self._bytes_in_a_row += len(self._held)
        else:
            self._bytes_in_a_row = 0
        ahead = int(_AHEAD_SHARE * self._bytes_in_a_row)
        ahead = min(max(_LEAST_REQUEST_BYTES, ahead), _MOST_AHEAD_BYTES)
        stop = min(max(stop, start + ahead), self._size)
        self._held = self._fetch(start, stop)
        self._held_start = start

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))
