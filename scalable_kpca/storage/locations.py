"""Where a file is: on a disk or at a URL. Both kinds have the same methods."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from ..errors import import_extra
from .disk import Disk
from .urls import Url, parse_url

Location = Disk | Url

# A cache would hide that a file has changed, and that two URLs are one file.
_CACHES = re.compile(r"^((simplecache|filecache|blockcache|cached)::)+")


def locate(name: str | os.PathLike[str] | Url) -> Location:
    if isinstance(name, Url):
        return name
    if not isinstance(name, str):
        return Disk(name)
    name = _CACHES.sub("", name)
    if name.startswith(("file://", "local://")):
        return Disk(LocalFileSystem._strip_protocol(name))
    return parse_url(name) or Disk(name)


def with_zarr(path: Location, use: Callable[[Any, Any], Any]) -> Any:
    """Return `use(zarr, store)`. zarr makes its own requests, so their failures are named here."""
    zarr = import_extra("zarr", "zarr")
    if isinstance(path, Url):
        return path.ask("read", lambda *_: use(zarr, path.address))
    return use(zarr, Path(path))
