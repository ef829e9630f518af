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
_CSR = ("data", "indices", "indptr", "shape")


def _packed(values: Sequence[Any]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for number, value in enumerate(values):
        if sparse.issparse(value):
            arrays |= {f"{number} {part}": getattr(value.tocsr(), part) for part in _CSR}
        elif value is not None:
            arrays[str(number)] = value
    return arrays | {"count": len(values)}  # last, so that it is lost with any other


def _unpacked(arrays: Any, number: int) -> Any:
    if f"{number} data" in arrays:
        *parts, shape = (arrays[f"{number} {part}"] for part in _CSR)
        return sparse.csr_matrix(tuple(parts), tuple(shape))
    return arrays[str(number)][()] if str(number) in arrays else None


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
        known = self._manifest["identity"]
        if differing := [
            key for key in identity if known.setdefault(key, identity[key]) != identity[key]
        ]:
            raise CheckpointError(
                f"The checkpoint in {self.folder} was made with different {', '.join(differing)}. "
                "Use another folder, or delete this one to start again."
            )
        with naming_a_full_disk(self.folder), saving(self.folder / _MANIFEST) as draft:
            draft.write_text(json.dumps({"version": _VERSION, **self._manifest}, indent=1))

    def bind(self, fingerprint: str) -> None:
        """Tie every later piece to the data's values, which are known after the first read."""
        self._require({"data": fingerprint})
        self._fit = tokenize(_VERSION, self._manifest)[:12]
        ours = {name for name in self._unused if f"-{self._fit}-" in name}
        if any("-first-" not in name for name in self._unused - ours):
            self.say(f"Some files in {self.folder} belong to another fit, and are not used.")
        self._unused = ours

    def say(self, text: str) -> None:
        announce(text, self.verbose)

    def path(self, kind: str, name: str, inputs: object) -> Location:
        token = tokenize(_VERSION, self._fit or self.seed, inputs)
        return self.folder / f"{kind}-{self._fit or 'first'}-{name.replace(' ', '_')}-{token}.npz"

    def has_other(self, path: Location) -> bool:
        """Whether an earlier run saved a step of this name that has found no use, once only."""
        prefix = path.name.rpartition("-")[0]
        others = {name for name in self._unused if name.startswith(prefix)}
        self._unused -= others
        return bool(others)

    def load(self, path: Location) -> list[Any] | None:
        self._unused.discard(path.name)
        if not path.exists():
            return None
        if "count" not in (arrays := load_arrays(path) or {}):
            self.say(f"{path} is damaged, so that step is done again.")
            return None
        return [_unpacked(arrays, number) for number in range(arrays["count"])]

    def save(self, path: Location, values: Sequence[Any]) -> None:
        with naming_a_full_disk(self.folder), saving(path) as draft, draft.open("wb") as file:
            np.savez(file, **_packed(values))
