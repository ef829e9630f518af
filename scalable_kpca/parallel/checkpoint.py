"""A checkpoint folder: whose it is, and the pieces of work that are saved in it."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.tokenize import tokenize
from scipy import sparse

from ..errors import CheckpointError, KernelPCAWarning, warn
from ..storage.checksums import load_arrays
from ..storage.claims import clear_stale
from ..storage.drafts import check_writable, naming_a_full_disk, saving
from ..storage.locations import Location
from .progress import announce

_MANIFEST = "checkpoint.json"
_VERSION = 6
_CSR_PARTS = ("data", "indices", "indptr", "shape")
# A file's name holds this many characters of its fit's token.
_FIT_TOKEN_LENGTH = 12
# Before the data has been read, a file's name holds this in their place.
_UNBOUND = "first"


def _packed(values: Sequence[Any]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for number, value in enumerate(values):
        if sparse.issparse(value):
            matrix = value.tocsr()
            for part in _CSR_PARTS:
                arrays[f"{number} {part}"] = getattr(matrix, part)
        elif value is not None:
            arrays[str(number)] = value
    # The count is written last, so that a file that has lost any array has lost it too.
    arrays["count"] = len(values)
    return arrays


def _unpacked(arrays: Any, number: int) -> Any:
    if f"{number} data" in arrays:
        data, indices, indptr, shape = (arrays[f"{number} {part}"] for part in _CSR_PARTS)
        return sparse.csr_matrix((data, indices, indptr), tuple(shape))
    if str(number) not in arrays:
        return None
    # An empty index turns an array of no dimensions back into a number, and keeps any other.
    return arrays[str(number)][()]


def make_folder(folder: Location) -> Location:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CheckpointError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    check_writable(folder / _MANIFEST)
    clear_stale(folder)
    return folder


class Checkpoint:
    """Each piece is named by its fit and its inputs, so it can never be taken for another."""

    def __init__(
        self, folder: Location, settings: dict[str, Any], seed: int, verbose: bool
    ) -> None:
        self.folder = make_folder(folder)
        self.verbose = verbose
        identity = {name: tokenize(value) for name, value in settings.items()}
        self._manifest = self._read_manifest({"identity": identity, "seed": seed})
        self.seed = self._manifest["seed"]
        self._fit = ""
        self._unused = {path.name for path in folder.iterdir() if path.suffix == ".npz"}
        self._require(identity)

    def _read_manifest(self, fresh: dict[str, Any]) -> dict[str, Any]:
        path = self.folder / _MANIFEST
        if not path.exists():
            return fresh
        try:
            found = json.loads(path.read_bytes())
            manifest = {"identity": dict(found["identity"]), "seed": int(found["seed"])}
        except (ValueError, KeyError, TypeError) as error:
            raise CheckpointError(
                f"{path} is damaged, or is not part of a checkpoint. Use another folder, or delete "
                "that file to start again."
            ) from error
        if found.get("version") == _VERSION:
            return manifest
        warn(
            f"The checkpoint in {self.folder} is from another release, so it is set aside and the "
            "fit starts again.",
            KernelPCAWarning,
        )
        return fresh

    def _require(self, identity: dict[str, str]) -> None:
        """Add these tokens to the manifest, or refuse them if it has others of their names."""
        known = self._manifest["identity"]
        for key, token in identity.items():
            known.setdefault(key, token)
        differing = [key for key, token in identity.items() if known[key] != token]
        if differing:
            raise CheckpointError(
                f"The checkpoint in {self.folder} was made with different {', '.join(differing)}. "
                "Use another folder, or delete this one to start again."
            )
        with naming_a_full_disk(self.folder), saving(self.folder / _MANIFEST) as draft:
            draft.write_text(json.dumps({"version": _VERSION, **self._manifest}, indent=1))

    def bind(self, fingerprint: str) -> None:
        """Tie every later piece to the data's values, which are known after the first read."""
        self._require({"data": fingerprint})
        self._fit = tokenize(_VERSION, self._manifest)[:_FIT_TOKEN_LENGTH]
        ours = {name for name in self._unused if f"-{self._fit}-" in name}
        if any(f"-{_UNBOUND}-" not in name for name in self._unused - ours):
            self.say(f"Some files in {self.folder} belong to another fit, and are not used.")
        self._unused = ours

    def say(self, text: str) -> None:
        announce(text, self.verbose)

    def path(self, kind: str, name: str, inputs: object) -> Location:
        token = tokenize(_VERSION, self._fit or self.seed, inputs)
        fit = self._fit or _UNBOUND
        return self.folder / f"{kind}-{fit}-{name.replace(' ', '_')}-{token}.npz"

    def has_other(self, path: Location) -> bool:
        """Whether an earlier run left an unused step of this name. It is true only once."""
        prefix = path.name.rpartition("-")[0]
        others = {name for name in self._unused if name.startswith(prefix)}
        self._unused -= others
        return bool(others)

    def load(self, path: Location) -> list[Any] | None:
        self._unused.discard(path.name)
        if not path.exists():
            return None
        arrays = load_arrays(path)
        if not arrays or "count" not in arrays:
            self.say(f"{path} is damaged, so that step is done again.")
            return None
        return [_unpacked(arrays, number) for number in range(arrays["count"])]

    def save(self, path: Location, values: Sequence[Any]) -> None:
        with naming_a_full_disk(self.folder), saving(path) as draft, draft.open("wb") as file:
            np.savez(file, **_packed(values))
