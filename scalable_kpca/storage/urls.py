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
from .requests import cause_of, concurrently, explained, with_retries

# Each kind of store gives an object's version under one of these keys. The best come first.
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "last_modified", "Last-Modified", "created")
# Some writers leave an empty object for a prefix, whose name has one of these endings.
_FOLDER_MARKS = ("/", "_$folder$")

# fsspec chains file systems with ::, as in zip://a.csv::s3://bucket/b.zip.
_SCHEME = r"(?:\w+::)*[A-Za-z][\w+.-]+://"
_REST_OF_CHAIN = r"::\w+://.*"
_LAST_OF_CHAIN = re.compile(r"[^[]*?::(?!.*::)(?P<last>.+)")
_WEB_QUERY = r"\?.*"
# Outside a web address a ? may be a wildcard, so it begins a query only if a name and a = follow.
_STORE_QUERY = r"\?[^/=]*=.*"


def _signature(info: dict[str, Any]) -> list[Any]:
    """The size and the version of an object. The version is None if the store gives none."""
    for key in _VERSION_KEYS:
        if info.get(key):
            return [info["size"], str(info[key])]
    return [info["size"], None]


def _read_range(store: Any, name: str, start: int, stop: int) -> bytes:
    # Left to themselves, Arrow's file systems fail on a range that starts at 0.
    options = {"seekable": True} if isinstance(store, ArrowFSWrapper) else {}
    return store.cat_file(name, start=start, end=stop, **options)


@dataclass(frozen=True, repr=False)
class Url:
    """A place in a store. It holds no connection and no key, so it can be sent to workers.

    Attributes
    ----------
    scheme
        The start of the URL, up to and including its "://".
    path
        The bucket or the host, and the name in it.
    tail
        A query, or the rest of a chain of file systems.
    listed
        The object's signature, if this URL came from a listing.
    """

    scheme: str
    path: str
    tail: str = ""
    listed: list[Any] | None = field(default=None, compare=False)

    is_local = False

    @property
    def address(self) -> str:
        """The whole URL. It may hold a secret, so it is for a library and never for a message."""
        return self.scheme + self.path + self.tail

    def __repr__(self) -> str:
        return without_secrets(self.address)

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
        if chain := _LAST_OF_CHAIN.fullmatch(self.address):
            archive = parse_url(chain["last"]) or Disk(chain["last"].removeprefix("file://"))
            return archive.identity()
        store, name = self._store()
        if getattr(store, "local_file", False):
            return Disk(name).identity()
        return PurePath(type(store).__name__, name.lstrip("/"))

    @property
    def _has_secret(self) -> bool:
        return str(self) != self.address

    @property
    def _is_web(self) -> bool:
        return self.scheme.startswith("http")

    def _store(self) -> tuple[Any, str]:
        """The file system, and the name in it."""
        options = {}
        if self._is_web:
            settings = fsspec.config.conf.get(self.scheme.removesuffix("://"), {})
            # A server that compresses may take a range of the compressed bytes.
            options["headers"] = {"Accept-Encoding": "identity"} | settings.get("headers", {})
        try:
            return url_to_fs(self.address, **options)
        except ImportError as error:
            raise MissingExtraError(f"{self} needs a package that is missing. {error}") from None
        except Exception as error:
            cause = cause_of(error, self._has_secret)
            raise InputError(f"Cannot open {self}: {cause}. Check the URL.") from None

    def ask(self, action: str, request: Callable[[Any, str], Any]) -> Any:
        """Return `request(file system, name)`. Any failure names this URL and the action."""
        store, name = self._store()
        try:
            # The file system would otherwise answer from an earlier listing.
            store.invalidate_cache()
            if self._is_web:
                return with_retries(lambda: request(store, name))
            return request(store, name)
        except (InputError, StoreError):
            raise
        except Exception as error:
            raise explained(error, action, str(self), self._has_secret) from None

    def _kind(self) -> str | None:
        if self.listed:
            return "file"
        try:
            return self.ask("look for", lambda store, name: store.info(name))["type"]
        except FileNotFoundError:
            return None

    def exists(self) -> bool:
        return self._kind() is not None

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def is_read_only(self) -> bool:
        """A store says that it is read-only only when it is written to."""
        return False

    def signature(self) -> list[Any]:
        """An object's size and version, as they are now."""
        return _signature(self.ask("read", lambda store, name: store.info(name)))

    version = signature

    def listed_version(self) -> list[Any]:
        """The version in the listing that gave this URL, if there was one. That saves a request."""
        return self.listed or self.signature()

    def size(self) -> int:
        size, _ = self.listed_version()
        if size is None:
            raise InputError(f"The server does not say how long {self} is. Download it first.")
        return size

    def signatures(self) -> dict[str, list[Any]]:
        """The signature of each object below this prefix, by name, from one listing."""
        _, folder = self._store()
        prefix = f"{folder.rstrip('/')}/".lstrip("/")
        found = self.ask("list", lambda store, name: store.find(name, detail=True))
        return {
            key.lstrip("/").removeprefix(prefix): _signature(info)
            for key, info in found.items()
            if key.lstrip("/").startswith(prefix) and not key.endswith(_FOLDER_MARKS)
        }

    def files(self) -> list["Url"]:
        """All the objects below this prefix. Each knows its signature, if the listing tells it."""
        signatures = self.signatures()
        found = [replace(self / name, listed=signatures[name]) for name in signatures]
        # Some stores give other versions in a listing than they do for a single object.
        if found and found[0].listed != found[0].signature():
            return [replace(each, listed=None) for each in found]
        return found

    def iterdir(self) -> list["Url"]:
        try:
            keys = self.ask("list", lambda store, name: store.ls(name, detail=False))
        except FileNotFoundError:
            return []
        return [self / PurePosixPath(key).name for key in keys]

    def fetch(self, start: int, stop: int) -> bytes:
        """The bytes from `start` to `stop`. It is an error if the store sends more or fewer."""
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
        """Whether a request for the second byte alone gets just that."""
        if not self._is_web:
            # An object with a Content-Encoding comes whole, and decoded.
            return len(_read_range(store, name, 1, 2)) == 1
        # If the server ignores the range, this file raises and does not read all that is sent.
        with store.open(name, size=size, cache_type="none") as file, suppress(ValueError):
            file.seek(1)
            return len(file.read(1)) == 1
        return False

    def has_ranges(self) -> bool:
        """Whether a part of it can be read alone. If not, its stated size may be wrong too."""
        size, _ = self.listed_version()
        if size is None:
            return False
        if size <= 1:
            return True
        return self.ask("read", lambda store, name: self._serves_ranges(store, name, size))

    def download(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if self._is_web:
            self.ask("read", lambda store, name: store.get_file(name, str(target)))
        else:
            # `get_file` would stop at the stated size, which is too small for an encoded object.
            target.write_bytes(self.read_bytes())

    def read_bytes(self) -> bytes:
        return self.ask("read", lambda store, name: store.cat_file(name))

    def open(self, mode: str = "rb") -> Any:
        return io.BufferedReader(self.readable())

    def readable(self) -> Any:
        return RangeReader(self.fetch, self.size())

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
        """Rename or copy `source` to `name` in one step. Return whether the store could."""
        can_rename = type(store).mv is not fsspec.AbstractFileSystem.mv
        try:
            if can_rename:
                # A store that can rename has real folders.
                store.makedirs(name.rpartition("/")[0], exist_ok=True)
                store.mv(source, name)
            else:
                store.cp_file(source, name)
        except (NotImplementedError, FileExistsError):
            return False
        return True

    def take(self, draft: "Url") -> None:
        """Put a draft in this place."""
        _, source = draft._store()
        if not self.ask("write", lambda store, name: self._moved(store, name, source)):
            with self.writing() as local:
                draft.download(local)

    def inherit_permissions(self, old: "Url") -> None:
        """Do nothing, since an object's permissions come from its store."""

    def unlink(self, missing_ok: bool = True) -> None:
        def delete(store: Any, name: str) -> None:
            # The memory store raises KeyError for a missing object.
            with suppress(KeyError):
                store.rm_file(name)

        with suppress(FileNotFoundError):
            self.ask("delete", delete)

    def remove(self) -> None:
        """Delete this object, or all the objects below this prefix."""
        # If the store fails, either the work itself has met that, or a leftover does no harm.
        with suppress(StoreError):
            kind = self._kind()
            if kind == "file":
                self.unlink()
            elif kind == "directory":
                concurrently(Url.unlink, [self / name for name in self.signatures()])
                # A prefix goes with its last object, but a real folder stays.
                with suppress(FileNotFoundError):
                    self.ask("delete", _remove_empty_folders)


def _remove_empty_folders(store: Any, name: str) -> None:
    for folder in sorted(store.find(name, withdirs=True), reverse=True):
        store.rmdir(folder)


def upload_folder() -> Disk:
    """Where a file is written before it is sent to a store."""
    return Disk(tempfile.gettempdir())


def parse_url(text: str) -> Url | None:
    """The URL that the text spells, or None if it is not one."""
    query = _WEB_QUERY if text.startswith("http") else _STORE_QUERY
    pattern = rf"(?P<scheme>{_SCHEME})(?P<path>.*?)/*(?P<tail>{_REST_OF_CHAIN}|{query})?"
    found = re.fullmatch(pattern, text)
    if found is None:
        return None
    return Url(found["scheme"], found["path"], found["tail"] or "")
