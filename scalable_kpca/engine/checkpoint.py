"""Resuming a fit. A fit is deterministic, so it is enough to remember the result of each pass."""

import json
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from dask.tokenize import tokenize
from scipy import sparse

from ..arrays import Array, Matrix, spans
from ..atomic import check_writable, replacing
from ..errors import CheckpointError
from .rows import Rows
from .runner import Runner

_MANIFEST = "checkpoint.json"


class Passes:
    """Counts passes over the data and, given a folder, keeps their results there."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.count = 0

    def run(self, inputs: object, compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        self.count += 1
        return self.remember(inputs, compute)

    def remember(self, inputs: object, compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        """The arrays that `compute` gives, which must depend on `inputs` and the data alone."""
        if self.folder is None:
            return compute()
        # Named by its inputs, a result can never be taken for that of another pass.
        path = self.folder / f"pass-{joblib.hash(inputs, hash_name='sha1')}.npz"
        try:
            with np.load(path) as stored:
                return [stored[name][()] for name in stored.files]
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            result = compute()
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, *result)
        return result


def _mix(bits: Array) -> Array:
    """The SplitMix64 finaliser: each input bit affects every output bit."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _block_digest(block: Matrix, start: int) -> tuple[int]:
    """A sum of hashes of (place, value), so that it does not depend on the blocks."""
    total, n_columns = 0, block.shape[1]
    for piece in spans(block.shape[0], max(1, 65_536 // n_columns)):
        if sparse.issparse(block):
            entries = block[piece].tocoo()
            values, places = entries.data, entries.row.astype(np.int64) * n_columns + entries.col
        else:
            values = block[piece].ravel()
            places = np.arange(values.size)
        places = (places + (start + piece.start) * n_columns).astype(np.uint64)
        total += int(_mix(_mix(places) ^ values.astype(np.float64).view(np.uint64)).sum())
    return (total,)


def open_checkpoint(
    folder: Path, rows: Rows, runner: Runner, settings: dict[str, Any], seed: int
) -> tuple[Passes, int]:
    """Start or resume a checkpoint. Returns its passes, and the seed that it was started with."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CheckpointError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    path = folder / _MANIFEST
    check_writable(path)
    jobs = [rows.job(_block_digest, block) for block in rows.blocks(runner, 2 * rows.row_bytes)]
    (digest,) = runner.total(jobs, "fingerprinting the data")
    identity = {name: tokenize(value) for name, value in settings.items()}
    identity["data"] = f"{rows.n_rows} x {rows.n_columns} {rows.dtype} {digest % 2**64:016x}"
    if not path.exists():
        with replacing(path) as draft:
            draft.write_text(json.dumps({"identity": identity, "seed": seed}, indent=1))
    try:
        stored = json.loads(path.read_text())
        differing = [name for name in identity if stored["identity"].get(name) != identity[name]]
        seed = int(stored["seed"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CheckpointError(f"{path} is damaged. Delete the folder to start again.") from error
    if differing:
        raise CheckpointError(
            f"The checkpoint in {folder} was made with different {', '.join(differing)}. "
            "Use another folder, or delete this one to start again."
        )
    return Passes(folder), seed
