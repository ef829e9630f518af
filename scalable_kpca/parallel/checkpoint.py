"""Resuming a fit. A fit is deterministic, so it is enough to remember the result of each pass."""

import json
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from dask.tokenize import tokenize

from ..errors import CheckpointError, KernelPCAWarning, warn
from .atomic import check_writable, replacing

_MANIFEST = "checkpoint.json"
_VERSION = 2


class Passes:
    """Counts passes over the data and, given a folder, keeps their results there."""

    def __init__(self, folder: Path | None = None, identity: object = None) -> None:
        self.folder, self._identity = folder, identity
        self.count = 0

    def uncounted(self) -> "Passes":
        return Passes(self.folder, self._identity)

    def run(self, inputs: object, compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        self.count += 1
        return self.remember(inputs, compute)

    def remember(self, inputs: object, compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        """The arrays that `compute` gives, which must depend on `inputs` and the data alone."""
        if self.folder is None:
            return compute()
        # Named by its fit and its inputs, a result can never be taken for that of another pass.
        path = self.folder / f"pass-{tokenize(self._identity, inputs)}.npz"
        try:
            with np.load(path) as stored:
                return [stored[name][()] for name in stored.files]
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            result = compute()
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, *result)
        return result


def open_checkpoint(
    folder: Path, settings: dict[str, Any], fingerprint: Callable[[], str], seed: int
) -> tuple[Passes, int]:
    """Start or resume a checkpoint. Returns its passes, and the seed that it was started with."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CheckpointError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    path = folder / _MANIFEST
    check_writable(path)
    identity = {name: tokenize(value) for name, value in settings.items()}
    identity["data"] = fingerprint()
    stored: dict[str, Any] = {"version": _VERSION, "identity": identity, "seed": seed}
    try:
        found = json.loads(path.read_text()) if path.exists() else None
        if found is not None and found.get("version") == _VERSION:
            stored = found
        elif found is not None:
            warn(
                f"The checkpoint in {folder} is from another release, so it is set aside and the "
                "fit starts again.",
                KernelPCAWarning,
            )
        differing = [name for name in identity if stored["identity"].get(name) != identity[name]]
        seed = int(stored["seed"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CheckpointError(f"{path} is damaged. Delete the folder to start again.") from error
    if differing:
        raise CheckpointError(
            f"The checkpoint in {folder} was made with different {', '.join(differing)}. "
            "Use another folder, or delete this one to start again."
        )
    if stored is not found:
        with replacing(path) as draft:
            draft.write_text(json.dumps(stored, indent=1))
    return Passes(folder, stored), seed
