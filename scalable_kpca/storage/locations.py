"""Where a file is: at a local path or at a URL. What the two do differently is here."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

from ..errors import import_extra
from .urls import Url, parse_url

Location = Path | Url


def locate(name: str | os.PathLike[str]) -> Location:
    if not (isinstance(name, str) and (url := parse_url(name))):
        return Path(name)
    return Path(name.partition("://")[2]) if url.scheme in ("file://", "local://") else url


def identity(path: Location) -> PurePath:
    """The same for every spelling of one place."""
    if isinstance(path, Path):
        return path.resolve()
    with path.asking() as (store, name):
        return PurePath(type(store).__name__, name.lstrip("/"))


def stand_in(path: Location) -> Path:
    """On this machine, where work towards `path` is done."""
    return path if isinstance(path, Path) else Path(tempfile.gettempdir(), "kpca-upload")


def size_of(path: Location) -> int:
    return path.stat().st_size if isinstance(path, Path) else path.signature()[0]


def files_below(folder: Location) -> list[Location]:
    if isinstance(folder, Url):
        return [*folder.objects()]
    walked = os.walk(folder, followlinks=True)
    return [Path(top, name) for top, _, names in walked for name in names]


def below(path: Location, folder: Any) -> PurePath:
    return path.relative_to(folder)


def readable(path: Location) -> Any:
    """For a library that takes a name or a file, and reads a local one faster by its name."""
    return path if isinstance(path, Path) else path.open("rb", buffering=0)


@contextmanager
def zarr_at(path: Location) -> Iterator[tuple[Any, Any]]:
    """The zarr module, which makes its own requests, and what to give it as the store."""
    zarr = import_extra("zarr", "zarr")
    if isinstance(path, Path):
        yield zarr, path
    else:
        with path.asking():
            yield zarr, path.address
