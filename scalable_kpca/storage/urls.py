"""An object or a prefix in a store, with the same methods as a `Disk` path.

fsspec makes the requests, with the user's own settings. Only what every file system offers is
needed, and only calls that take a name literally are used, since the others expand patterns.
"""

import io
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import fsspec
from fsspec.core import url_to_fs
from fsspec.implementations.arrow import ArrowFSWrapper

from ..errors import InputError, MissingExtraError, StoreError
from .claims import drafting
from .disk import Disk
from .ranges import RangeReader
from .redaction import without_secrets
from .requests import cause_of, concurrently, explained, from_the_web

_VERSIONS = ("ETag", "etag", "generation", "mtime", "last_modified", "Last-Modified", "created")
_FOLDER_MARKS = "/", "_$folder$"  # the ends of empty objects that some writers leave for a prefix


def _signature(info: dict[str, Any]) -> list[Any]:
    return [info["size"], next((str(info[key]) for key in _VERSIONS if info.get(key)), None)]


def _read_range(store: Any, name: str, start: int, stop: int) -> bytes:
    # Left to themselves, Arrow's file systems fail on a range that starts at 0.
    options = {"seekable": True} if isinstance(store, ArrowFSWrapper) else {}
    return store.cat_file(name, start=start, end=stop, **options)


@dataclass(frozen=True, repr=False)
class Url:
    """It holds no connection and no key of the user's settings, so it can be sent to workers."""

    scheme: str  # with its ://
    path: str
    tail: str = ""  # a query, or the rest of a chain
    listed: list[Any] | None = field(default=None, compare=False)  # its signature in a listing

    is_local = False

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
        return Url(self.scheme, self.path.rpartition("/")[0], self.tail)

    @property
    def parents(self) -> list["Url"]:
        return [self.parent, *self.parent.parents] if self.parent.path else []

    def __truediv__(self, name: object) -> "Url":
        path = f"{self.path}/{name}".rstrip("/") if self.path else str(name)
        return Url(self.scheme, path, self.tail)

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Url":
        return self.with_name(self.name.removesuffix(self.suffix) + suffix)

    def relative_to(self, other: Any) -> PurePosixPath:
        return PurePosixPath(self.path.removeprefix(other.path).lstrip("/"))

    def resolve(self) -> "Url":
        return self

    absolute = resolve

    def identity(self) -> PurePath:
        """A file in an archive, as in zip://a.csv::b.zip, is at the place of that archive."""
        if holder := re.fullmatch(r"[^[]*?::(?!.*::)(.+)", self.address):
            inner = parse_url(holder[1])
            return (inner or Disk(holder[1].removeprefix("file://"))).identity()
        store, name = self._store()
        if getattr(store, "local_file", False):
            return Disk(name).identity()
        return PurePath(type(store).__name__, name.lstrip("/"))

    # Requests

    @property
    def _is_web(self) -> bool:
        return self.scheme.startswith("http")

    def _store(self) -> tuple[Any, str]:
        """The file system, and the name in it."""
        options = {}
        if self._is_web:  # a server that compresses may take a range of the compressed bytes
            own = fsspec.config.conf.get(self.scheme.removesuffix("://"), {}).get("headers", {})
            options["headers"] = {"Accept-Encoding": "identity"} | own
        try:
            return url_to_fs(self.address, **options)
        except ImportError as error:
            raise MissingExtraError(f"{self} needs a package that is missing. {error}") from None
        except Exception as error:
            cause = cause_of(error, str(self) != self.address)
            raise InputError(f"Cannot open {self}: {cause}. Check the URL.") from None

    def ask(self, action: str, request: Callable[[Any, str], Any]) -> Any:
        """`request(file system, name)`. Any failure comes out naming this URL and the action."""
        store, name = self._store()
        try:
            store.invalidate_cache()  # it would answer from an earlier listing
            if self._is_web:
                return from_the_web(lambda: request(store, name))
            return request(store, name)
        except (InputError, StoreError):
            raise
        except Exception as error:
            raise explained(error, action, str(self), str(self) != self.address) from None

    # Looking

    def _kind(self) -> str | None:
        if self.listed:
            return "file"
        with suppress(FileNotFoundError):
            return self.ask("look for", lambda store, name: store.info(name))["type"]
        return None

    def exists(self) -> bool:
        return self._kind() is not None

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def is_read_only(self) -> bool:
        return False  # a store says so only when it is written to

    def signature(self) -> list[Any]:
        """An object's size and version, as they are now."""
        return _signature(self.ask("read", lambda store, name: store.info(name)))

    version = signature

    def listed_version(self) -> list[Any]:
        """As it was in the listing that gave this URL, which saves a request."""
        return self.listed or self.signature()

    def size(self) -> int:
        if (size := self.listed_version()[0]) is None:
            raise InputError(f"The server does not say how long {self} is. Download it first.")
        return size

    def signatures(self) -> dict[str, list[Any]]:
        """Of all that is below this prefix, by name, from one listing."""
        prefix = f"{self._store()[1].rstrip('/')}/".lstrip("/")
        found = self.ask("list", lambda store, name: store.find(name, detail=True))
        return {
            key.lstrip("/").removeprefix(prefix): _signature(info)
            for key, info in found.items()
            if key.lstrip("/").startswith(prefix) and not key.endswith(_FOLDER_MARKS)
        }

    def files(self) -> list["Url"]:
        """All that are below this prefix. Each knows its signature, if the listing tells it."""
        found = [replace(self / name, listed=its) for name, its in self.signatures().items()]
        if found and found[0].listed != found[0].signature():
            return [replace(each, listed=None) for each in found]
        return found

    def iterdir(self) -> list["Url"]:
        with suppress(FileNotFoundError):
            keys = self.ask("list", lambda store, name: store.ls(name, detail=False))
            return [self / PurePosixPath(key).name for key in keys]
        return []

    # Reading

    def fetch(self, start: int, stop: int) -> bytes:
        """Exactly these bytes."""
        if start >= stop:
            return b""
        data = self.ask("read", partial(_read_range, start=start, stop=stop))
        if len(data) != stop - start:
            raise StoreError(
                f"{self} gave {len(data):,} bytes for {stop - start:,}. It has changed, or it is "
                "stored compressed. Run again when nothing is writing to it, or download it first."
            )
        return data

    def _serves_ranges(self, store: Any, name: str, size: int) -> bool:
        if not self._is_web:  # an object with a Content-Encoding comes whole, and decoded
            return len(_read_range(store, name, 1, 2)) == 1
        # Such a file raises where a server ignores the range, and does not read all that it sends.
        with store.open(name, size=size, cache_type="none") as file, suppress(ValueError):
            file.seek(1)
            return len(file.read(1)) == 1
        return False

    def has_ranges(self) -> bool:
        """Whether a part of it can be read alone. If not, its stated size may be wrong too."""
        size = self.listed_version()[0]
        if size is None or size < 2:
            return size is not None
        return self.ask("read", lambda store, name: self._serves_ranges(store, name, size))

    def download(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if self._is_web:
            self.ask("read", lambda store, name: store.get_file(name, str(target)))
        else:  # `get_file` would stop at the stated size
            target.write_bytes(self.read_bytes())

    def read_bytes(self) -> bytes:
        return self.ask("read", lambda store, name: store.cat_file(name))

    def open(self, mode: str = "rb") -> Any:
        return io.BufferedReader(self.readable())

    def readable(self) -> Any:
        return RangeReader(self.fetch, self.size())

    # Writing

    def mkdir(self, *_: Any, **__: Any) -> None:
        """A prefix needs no making, and fsspec would make a bucket whose name is mistyped."""

    @contextmanager
    def writing(self, *, is_private: bool = False, is_durable: bool = True) -> Iterator[Path]:
        """Yield a local path, and make what is written there this object."""
        with drafting(upload_folder() / "upload") as local:
            local.touch(0o600)
            yield local
            self.ask("write", lambda store, name: store.put_file(str(local), name))

    def _moved(self, store: Any, name: str, source: str) -> bool:
        """Where a store can rename or copy, this object changes at once."""
        can_rename = type(store).mv is not fsspec.AbstractFileSystem.mv
        with suppress(NotImplementedError, FileExistsError):
            if can_rename:  # such a store has real folders
                store.makedirs(name.rpartition("/")[0], exist_ok=True)
                store.mv(source, name)
            else:
                store.cp_file(source, name)
            return True
        return False

    def take(self, draft: "Url") -> None:
        """Put a draft in this place."""
        source = draft._store()[1]
        if not self.ask("write", lambda store, name: self._moved(store, name, source)):
            with self.writing() as local:
                draft.download(local)

    def inherit_permissions(self, old: "Url") -> None:
        """Those of an object come from its store."""

    def unlink(self, missing_ok: bool = True) -> None:
        def delete(store: Any, name: str) -> None:
            with suppress(KeyError):  # which is how the memory store says that it is missing
                store.rm_file(name)

        with suppress(FileNotFoundError):
            self.ask("delete", delete)

    def remove(self) -> None:
        """This object, or all below this prefix."""
        with suppress(StoreError):  # which the work itself has met, or else does no harm
            kind = self._kind()
            if kind == "file":
                self.unlink()
            elif kind == "directory":
                concurrently(Url.unlink, [self / name for name in self.signatures()])
                with suppress(FileNotFoundError):  # only real folders are still there
                    self.ask("delete", _remove_empty_folders)


def _remove_empty_folders(store: Any, name: str) -> None:
    for folder in sorted(store.find(name, withdirs=True), reverse=True):
        store.rmdir(folder)


def upload_folder() -> Disk:
    """Where a file is written before it is sent to a store."""
    return Disk(tempfile.gettempdir())


def parse_url(text: str) -> Url | None:
    """In a web address a ? begins the query. Elsewhere it may be a part of a pattern."""
    query = r"\?.*" if text.startswith("http") else r"\?[^/=]*=.*"
    found = re.fullmatch(rf"((?:\w+::)*[A-Za-z][\w+.-]+://)(.*?)/*(::\w+://.*|{query})?", text)
    return found and Url(found[1], found[2], found[3] or "")
