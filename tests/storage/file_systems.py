"""File systems that differ from S3 and from a disk in what they offer."""

import gzip
from pathlib import Path

import pyarrow.fs
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem


class ArrowStore(ArrowFSWrapper):
    """The wrapper behind hdfs://, on this disk. It has real folders, and files with no commit."""

    protocol = "arrow"
    # The wrapper's `fsid` would ask for the host of an HDFS cluster.
    fsid = "arrow"

    def __init__(self, **options):
        super().__init__(pyarrow.fs.LocalFileSystem())


class _Upload(AbstractBufferedFile):
    def _initiate_upload(self):
        self.sent = b""

    def _upload_chunk(self, final=False):
        self.sent += self.buffer.getvalue()
        if final:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            Path(self.path).write_bytes(self.sent)


class BareStore(AbstractFileSystem):
    """It can neither copy nor rename, and as on Azure a file is committed when it is closed.

    As in Google's store, an object whose name has "encoded" in it has the size of its gzip, but is
    served whole and decoded.
    """

    protocol = "bare"

    def info(self, path, **options):
        status = Path(path).stat()
        kind = "file" if Path(path).is_file() else "directory"
        return {"name": path, "type": kind, "size": status.st_size, "etag": status.st_mtime_ns}

    def ls(self, path, detail=True, **options):
        names = [str(each) for each in Path(path).iterdir()]
        return [self.info(name) for name in names] if detail else names

    def cat_file(self, path, start=None, end=None, **options):
        data = Path(path).read_bytes()
        return gzip.decompress(data) if "encoded" in Path(path).name else data[start:end]

    def rm_file(self, path):
        Path(path).unlink()

    def rmdir(self, path):
        Path(path).rmdir()

    def _open(self, path, mode="rb", **options):
        return _Upload(self, path, mode)
