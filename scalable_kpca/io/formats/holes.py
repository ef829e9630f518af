"""Parts of a stored array that were never written, and so read as its fill value."""

import math
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ...data.packing import packing_of
from ...errors import InputError, import_extra
from ...storage.locations import Location

# A shard's index has an entry for each chunk, which is its offset and its length as two uint64.
_ENTRY_BYTES = 16
_OFFSET_OF_ABSENT_CHUNK = 2**64 - 1
_CHECKSUM_BYTES = 4


def _n_pieces(shape: tuple[int, ...], piece: tuple[int, ...]) -> int:
    return math.prod(math.ceil(length / size) for length, size in zip(shape, piece, strict=True))


def _n_chunks_in_shard(file: Location, node: Any) -> int:
    codec = node.metadata.codecs[-1]
    n_entries = _n_pieces(node.shards, node.chunks)
    # Each codec of the index after the first adds a checksum.
    n_checksums = len(codec.index_codecs) - 1
    index_bytes = _ENTRY_BYTES * n_entries + _CHECKSUM_BYTES * n_checksums
    with file.open("rb") as shard:
        if "end" in str(codec.index_location):
            shard.seek(file.size() - index_bytes)
        index = np.frombuffer(shard.read(index_bytes), "<u8", 2 * n_entries)
    offsets = index[::2]
    return int((offsets != _OFFSET_OF_ABSENT_CHUNK).sum())


def _check_all_written(path: Location, node: Any, fill: Any, n_written: int) -> None:
    """Refuse absent chunks, unless the fill value reads as missing and so is reported anyway."""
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
    # The files are counted here, since some versions of zarr miscount in groups and in shards.
    files = [each for each in folder.files() if each.name[-1].isdecimal()]
    n_written = sum(_n_chunks_in_shard(file, node) for file in files) if node.shards else len(files)
    _check_all_written(path, node, node.fill_value, n_written)


def _has_source(path: Any, source: Any) -> bool:
    """Whether a source of the virtual dataset in `path` is where HDF5 would look for it."""
    if source.file_name == ".":
        candidates = [path]
    else:
        candidates = [path.parent / source.file_name, Path(source.file_name)]
    for file in candidates:
        if Path.is_file(file):
            with import_extra("h5py", "hdf5").File(file, "r") as opened:
                return source.dset_name in opened
    return False


def check_contained(path: Location, file: Any, key: str) -> None:
    """Refuse an array in a store whose values are in other files.

    HDF5 would look for those in this same file, or on the local disk.
    """
    if key and not path.is_local:
        node = file[key]
        steps = accumulate(key.split("/"), lambda parent, name: f"{parent}/{name}")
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
        _check_all_written(path, node, node.fillvalue, n_written)
