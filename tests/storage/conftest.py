from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import pytest

from .file_systems import ArrowStore, BareStore
from .servers import s3_settings, serving


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import create_backend_app

    with serving(create_backend_app("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    from s3fs import S3FileSystem

    for name, value in s3_settings(s3_server.address).items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()
    s3_server.store = S3FileSystem(use_listings_cache=False)
    s3_server.store.mkdir("bucket")
    yield s3_server
    s3_server.refusal = lambda request: None
    s3_server.store.rm("bucket", recursive=True)


class Place(NamedTuple):
    """A folder in some file system, which a test reaches without the package's help."""

    url: str
    store: Any
    root: str

    def __str__(self):
        return self.url

    def write(self, name, data):
        self.store.makedirs(f"{self.root}/{name}".rpartition("/")[0], exist_ok=True)
        self.store.pipe_file(f"{self.root}/{name}", data)

    def read(self, name):
        return self.store.cat_file(f"{self.root}/{name}")

    def names(self):
        return {name.removeprefix(f"{self.root}/") for name in self.store.find(self.root)}

    def upload(self, name):
        for file in filter(Path.is_file, [Path(name), *Path(name).rglob("*")]):
            self.write(file, file.read_bytes())
        return f"{self}/{name}"

    def copied_to(self, folder):
        for name in self.names():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(self.read(name))
        return Path(folder)


_S3 = pytest.param("s3", marks=[pytest.mark.slow, pytest.mark.xdist_group("s3")])


@pytest.fixture(params=["disk", "memory", "arrow", "bare", _S3])
def place(request, tmp_path_factory):
    if request.param == "s3":
        yield Place("s3://bucket/b", request.getfixturevalue("s3").store, "bucket/b")
    elif request.param == "memory":
        memory = fsspec.filesystem("memory")
        yield Place("memory://b", memory, "/b")
        memory.store.clear()
        memory.pseudo_dirs[:] = [""]
    else:
        for kind in (ArrowStore, BareStore):
            fsspec.register_implementation(kind.protocol, kind, clobber=True)
        root = str(tmp_path_factory.mktemp("place"))
        url = root if request.param == "disk" else f"{request.param}://{root}"
        yield Place(url, fsspec.filesystem("file"), root)
