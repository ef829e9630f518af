"""A zip of one JSON document and .npy arrays, read with suspicion."""

import json
import math
import zipfile
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Array
from ..errors import ModelFileError
from ..parallel.memory import format_size, process_memory
from ..storage.drafts import check_writable, replacing
from ..storage.locations import Location
from ..storage.ownership import check_kind

_DOCUMENT = "model.json"
_MOST_DOCUMENT_BYTES = 64_000_000
# An archive that would unpack to more than so many times its size, and some bytes more, is refused.
_MOST_COMPRESSION = 100
_SPARE_BYTES = 1_000_000


def check_archive_path(path: Location) -> None:
    check_writable(path)
    check_kind(path, "a model file", (".kpca",), _DOCUMENT.encode())


def write_archive(path: Location, document: dict[str, Any]) -> None:
    """Write `document`. Each array in it becomes a member, and {"$array": member} in the JSON."""
    members: dict[str, Array] = {}

    def lift(value: Any, name: str) -> Any:
        if sparse.issparse(value):
            csr = value.tocsr()
            shape = [int(length) for length in csr.shape]
            parts = {"data": csr.data, "indices": csr.indices, "indptr": csr.indptr, "shape": shape}
            return {"$csr": lift(parts, name)}
        if isinstance(value, np.ndarray):
            members[f"{name}.npy"] = value
            return {"$array": f"{name}.npy"}
        if isinstance(value, dict):
            return {key: lift(item, f"{name}/{key}".lstrip("/")) for key, item in value.items()}
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps(lift(document, ""), indent=1)
    check_archive_path(path)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_DOCUMENT, text)
        for name, array in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, Fortran order and type of an open .npy file, which is left at its data."""
    major, _ = np.lib.format.read_magic(file)
    if major == 1:
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        shape, _, dtype = npy_header(member)
        # The header is checked first, since numpy allocates whatever it claims.
        size = member.tell() + math.prod(shape) * dtype.itemsize
        if dtype.kind not in "biuf" or size != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not an array of numbers of the size it claims")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds values that are not finite")
    return array


def read_document(path: Location, archive: zipfile.ZipFile, n_bytes: int) -> Any:
    """The JSON alone, once the sizes are known to be sane. None if there is none."""
    if _DOCUMENT not in archive.namelist():
        return None
    unpacked = sum(info.file_size for info in archive.infolist())
    most_unpacked = min(process_memory(), _MOST_COMPRESSION * n_bytes + _SPARE_BYTES)
    if unpacked > most_unpacked or archive.getinfo(_DOCUMENT).file_size > _MOST_DOCUMENT_BYTES:
        raise ModelFileError(
            f"{path} is too large to open: it claims {format_size(unpacked)} unpacked, from "
            f"{format_size(n_bytes)} on disk, with {format_size(process_memory())} of "
            "memory here. If it is a real model, use a larger machine."
        )
    return json.loads(archive.read(_DOCUMENT))


def with_arrays(value: Any, archive: zipfile.ZipFile) -> Any:
    """A part of the document, with the arrays that it refers to read into their places."""
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return _read_array(archive, value["$array"])
    value = {key: with_arrays(item, archive) for key, item in value.items()}
    csr = value.get("$csr")
    if csr is None:
        return value
    matrix = sparse.csr_matrix((csr["data"], csr["indices"], csr["indptr"]), tuple(csr["shape"]))
    matrix.check_format(full_check=True)
    return matrix
