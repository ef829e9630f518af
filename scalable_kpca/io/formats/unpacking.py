"""The one data file in a zip archive, such as a QIIME 2 artifact."""

import shutil
import zipfile
from pathlib import PurePosixPath

from ...data.names import listed
from ...errors import InputError
from ...storage.disk import Disk
from ...storage.locations import Location


def _data_files(names: list[str]) -> list[str]:
    paths = [PurePosixPath(name) for name in names if not name.endswith("/")]
    paths = [path for path in paths if not any(part.startswith((".", "_")) for part in path.parts)]
    # A QIIME artifact keeps its data in <id>/data, and its history in other folders.
    is_artifact = any(path.parts[1:] == ("VERSION",) for path in paths)
    if is_artifact:
        paths = [path for path in paths if path.parts[1:2] == ("data",)]
    return [str(path) for path in paths]


def unpacked(path: Location, key: str | None, folder: Disk) -> Disk:
    """Copy the file that `key` names, or the archive's only data file, into a new `folder`."""
    with zipfile.ZipFile(path.readable()) as archive:
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            raise InputError(
                f"{path} is a PyTorch file. Load it, and save the tensor with numpy.save."
            )
        names = _data_files(archive.namelist())
        chosen = [name for name in names if key in (None, name, PurePosixPath(name).name)]
        if len(chosen) != 1:
            raise InputError(
                f"{path} is a zip archive that holds {listed(names) or 'no file'}. Name one file "
                "with --key, or unpack it."
            )

        folder.mkdir()
        target = folder / PurePosixPath(chosen[0]).name
        try:
            with archive.open(chosen[0]) as member, target.open("wb") as copy:
                shutil.copyfileobj(member, copy)
        except RuntimeError as error:
            # The file has a password, or a rare kind of compression.
            raise InputError(f"Cannot open {chosen[0]} in {path}: {error}. Unpack it.") from error
    return target
