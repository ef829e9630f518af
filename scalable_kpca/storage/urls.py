"""An object or a prefix in a store, with as much of `Path`'s interface as our readers use.

fsspec makes the requests, with the user's own settings, and retries them. Only its calls that
take a name literally are used, since the others expand patterns.
"""

import errno
import io
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from fsspec.core import url_to_fs

from ..errors import InputError, MissingExtraError, StoreError
from .ranges import RangeReader
from .redaction import without_secrets

_VERSIONS = ("ETag", "etag", "generation", "mtime", "last_modified", "Last-Modified", "created")
_REQUESTS_AT_ONCE = 16


def concurrently(request: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, items))


def _signature(info: dict[str, Any]) -> list[Any]:
    return [info["size"], next((str(info[key]) for key in _VERSIONS if info.get(key)), None)]


@dataclass(frozen=True, repr=False)
class Url:
    """It holds no connection and no key of the user's settings, so it can be sent to workers."""

    scheme: str  # with its ://
    path: str
    tail: str = ""  # a query, or the rest of a chain

    @property
    def address(self) -> str:
        """For a library, and never for a message."""
        return self.scheme + self.path + self.tail

    def __repr__(self) -> str:
        return without_secrets(self.address)

    # Names

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "Url":
        return replace(self, path=self.path.rpartition("/")[0])

    @property
    def parents(self) -> list["Url"]:
        return [self.parent, *self.parent.parents] if self.parent.path else []

    def __truediv__(self, name: object) -> "Url":
        return replace(self, path=f"{self.path}/{name}".rstrip("/") if self.path else str(name))

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Url":
        return self.with_name(self.name.removesuffix(self.suffix) + suffix)

    def relative_to(self, other: Any) -> PurePosixPath:
        return PurePosixPath(self.path.removeprefix(other.path).lstrip("/"))

    def resolve(self) -> "Url":
        return self

    absolute = resolve

    # Requests

    @contextmanager
    def asking(self) -> Iterator[tuple[Any, str]]:
        """The file system, and the name in it. Any failure inside comes out naming this URL."""
        try:
            store, name = url_to_fs(self.address)
        except ImportError as error:
            raise MissingExtraError(f"{self} needs a package that is missing. {error}") from None
        except Exception as error:
            raise InputError(f"Cannot open {self}: {self._cause(error)}. Check the URL.") from None
        try:
            store.invalidate_cache()  # it would answer from an earlier listing
            yield store, name
        except (InputError, StoreError):
            raise
        except Exception as error:
            # The HTTP file system calls any failure a missing file.
            cause = error.__cause__ if self.scheme.startswith("http") and error.__cause__ else error
            if isinstance(cause, FileNotFoundError) or getattr(cause, "status", None) == 404:
                raise FileNotFoundError(errno.ENOENT, "Not in the store", str(self)) from None
            raise StoreError(
                f"A request for {self} failed: {self._cause(cause)}. Check that the store can be "
                "reached, and that your fsspec settings or environment hold keys that allow this."
            ) from None

    def _cause(self, error: BaseException) -> str:
        """Libraries quote a URL in pieces, so their words are left out if it has a secret."""
        words = getattr(error, "status", "") if str(self) != self.address else error
        return without_secrets(f"{type(error).__name__} {words}").rstrip(" .")

    def _info(self) -> dict[str, Any]:
        with suppress(FileNotFoundError), self.asking() as (store, name):
            return store.info(name)
        return {}

    def exists(self) -> bool:
        return bool(self._info())

    def is_file(self) -> bool:
        return self._info().get("type") == "file"

    def is_dir(self) -> bool:
        return self._info().get("type") == "directory"

    def signature(self) -> list[Any]:
        """An object's size and version."""
        with self.asking() as (store, name):
            return _signature(store.info(name))

    def objects(self) -> dict["Url", list[Any]]:
        """All that are below this prefix, with their signatures."""
        with self.asking() as (store, name):
            found, prefix = store.find(name, detail=True), f"{name.rstrip('/')}/".lstrip("/")
        keys = {key.lstrip("/"): info for key, info in found.items() if not key.endswith("/")}
        return {
            self / key.removeprefix(prefix): _signature(info)
            for key, info in keys.items()
            if key.startswith(prefix)
        }

    def iterdir(self) -> list["Url"]:
        with suppress(FileNotFoundError), self.asking() as (store, name):
            return [self / PurePosixPath(key).name for key in store.ls(name, detail=False)]
        return []

    def mkdir(self, *_: Any, **__: Any) -> None:
        """A prefix needs no making, and fsspec would make a bucket whose name is mistyped."""

    def fetch(self, start: int, stop: int) -> tuple[int, bytes]:
        """Bytes that include this range, and where they begin."""
        with self.asking() as (store, name):
            data = store.cat_file(name, start=start, end=stop) if start < stop else b""
        if len(data) != stop - start and len(data) < stop:
            raise StoreError(
                f"{self} is shorter than it was. Run again when nothing is writing to it."
            )
        return start if len(data) == stop - start else 0, data  # some web servers ignore a range

    def open(self, mode: str = "rb", buffering: int = -1) -> Any:
        if (size := self.signature()[0]) is None:
            raise InputError(f"The server does not say how long {self} is. Download it first.")
        reader = RangeReader(self.fetch, size)
        return io.BufferedReader(reader) if buffering else reader

    def read_bytes(self) -> bytes:
        with self.asking() as (store, name):
            return store.cat_file(name)

    def write_text(self, text: str) -> None:
        with self.asking() as (store, name):
            store.pipe_file(name, text.encode())

    def create(self, text: str) -> bool:
        """Write an object, unless there is one. Returns whether it was written."""
        with self.asking() as (store, name), suppress(FileExistsError):
            store.pipe_file(name, text.encode(), mode="create")
            return True
        return False

    def copy_to(self, target: "Url") -> None:
        with self.asking() as (store, name), target.asking() as (_, new):
            store.cp_file(name, new)

    def unlink(self, missing_ok: bool = True) -> None:
        with suppress(FileNotFoundError, KeyError), self.asking() as (store, name):
            store.rm_file(name)

    @contextmanager
    def receiving(self, draft: Path) -> Iterator[Callable[[], None]]:
        """Upload a file, and yield the call that makes it this object. Else the old one stays."""
        with self.asking() as (store, name):
            upload = store.open(name, "wb", autocommit=False)

        def commit() -> None:
            with self.asking():
                upload.commit()

        try:
            with self.asking(), upload, draft.open("rb") as file:
                shutil.copyfileobj(file, upload)
            yield commit
        except BaseException:
            with suppress(Exception):
                upload.discard()
            raise


def parse_url(text: str) -> Url | None:
    """In a web address a ? begins the query. Elsewhere it may be a part of a pattern."""
    query = r"\?.*" if text.startswith("http") else r"\?[^/=]*=.*"
    found = re.fullmatch(rf"((?:\w+::)*[A-Za-z][\w+.-]+://)(.*?)/*(::\w+://.*|{query})?", text)
    return found and Url(found[1], found[2], found[3] or "")
