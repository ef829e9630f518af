"""A file that is read by ranges of bytes, each a request."""

import io
from collections.abc import Callable
from typing import Any

_LEAST_BYTES, _MOST_BYTES = 16_384, 16_000_000  # that are worth a request, and to read ahead
_AHEAD = 1 / 8  # of what has been read in a row, which bounds the share that is read in vain


class RangeReader(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch = fetch
        self._size = size
        self._position = self._offset = self._run = 0
        self._held = b""  # the bytes from the offset on

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        start = self._position
        stop = min(start + len(view), self._size)
        while (first := self._position) < stop:
            end = self._offset + len(self._held)
            if not self._offset <= first < end:
                self._run = self._run + len(self._held) if first == end else 0
                ahead = min(max(_LEAST_BYTES, int(_AHEAD * self._run)), _MOST_BYTES)
                last = min(max(stop, first + ahead), self._size)
                self._offset, self._held = first, self._fetch(first, last)
            piece = memoryview(self._held)[first - self._offset : stop - self._offset]
            self._position += len(piece)
            view[first - start : self._position - start] = piece
        return self._position - start

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))
