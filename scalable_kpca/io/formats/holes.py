"""Parts of a stored array that were never written, and so read as its fill value."""

import math
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ...data.packing import packing_of
from ...errors import InputError, import_extra
from ...storage.locations import Location

_ABSENT = 2**64 - 1  # in a shard's index
_ENTRY_BYTES = 16
_CHECKSUM_BYTES = 4


def _n_pieces(shape: tuple[int, ...], piece: tuple[int, ...]) -> int:
    return math.prod(-(-length // size) for length, size in zip(shape, piece, strict=True))


def _in_shard(file: Location, node: Any) -> int:
    (codec,) = node.metadata.codecs[-1:]
    count = _n_pieces(node.shards, node.chunks)
    size = _ENTRY_BYTES * count + _CHECKSUM_BYTES * (len(codec.index_codecs) - 1)
    is_last = "end" in str(codec.index_location)
    with file.open("rb") as shard:
        shard.seek(is_last * (file.size() - size))
        index = np.frombuffer(shard.read(size), "<u8", 2 * count)
    return int((index[::2] != _ABSENT).sum())


def _refuse(path: Location, node: Any, fill: Any, n_written: int) -> None:
    """Unless the fill value reads as missing, which is then said of each value."""
    n_chunks = _n_pieces(node.shape, node.chunks or node.shape)
    packing = packing_of(node)
    is_missing = not np.isfinite(fill or 0) or (packing and fill in packing.missing)
    if n_written < n_chunks and not is_missing:
        raise InputError(
            f"{n_chunks - n_written:,} of the {n_chunks:,} chunks of {path} were never written. If "
            "whatever wrote it did not finish, write it again; if the values there really are "
            f"{fill}, pass --no-markers."
        )


def check_zarr(path: Location, folder: Location, node: Any) -> None:
    # Counted from the files, since zarr's own count is wrong in groups and shards of some versions.
    files = [each for each in folder.files() if each.name[-1].isdecimal()]
    n_written = sum(_in_shard(file, node) for file in files) if node.shards else len(files)
    _refuse(path, node, node.fill_value, n_written)


def _has_source(path: Any, source: Any) -> bool:
    places = path.parent / source.file_name, Path(source.file_name)
    for file in filter(Path.is_file, [path] if source.file_name == "." else places):
        with import_extra("h5py", "hdf5").File(file, "r") as opened:
            return source.dset_name in opened
    return False


def check_contained(path: Location, file: Any, key: str) -> None:
    """In a store, HDF5 would look for the other file in this one, or on the local disk."""
    if key and not path.is_local:
        node = file[key]
        steps = accumulate(key.split("/"), "{}/{}".format)
        is_linked = any(hasattr(file.get(step, getlink=True), "filename") for step in steps)
        if is_linked or getattr(node, "is_virtual", False) or getattr(node, "external", None):
            raise InputError(
                f"{path} keeps {key} in other files, which HDF5 cannot follow in a store. Name "
                "the file that holds the values, or copy all of them to a disk."
            )


def check_hdf5(path: Location, node: Any) -> None:
    if node.is_virtual and path.is_local:
        for source in node.virtual_sources():
            if not _has_source(path, source):
                raise InputError(
                    f"{path} takes rows from {source.dset_name} in {source.file_name}, which is "
                    "gone, so they would read as the fill value. Put that file back."
                )
    elif node.size and not node.external:
        n_written = node.id.get_num_chunks() if node.chunks else node.id.get_storage_size()
        _refuse(path, node, node.fillvalue, n_written)
