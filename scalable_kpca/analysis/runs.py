"""One fit in a comparison, and the table that such fits make."""

from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any

import numpy as np

from ..data.arrays import Array
from ..parallel.memory import format_size

COLUMNS = (
    *("solver", "setting", "seed", "seconds", "peak_memory", "passes"),
    *("eigenvalue_error", "subspace_error", "held_out_error", "estimated", "note"),
)
HEADINGS = ("setting", "seconds", "memory", "passes", "eigenvalue", "subspace", "held-out")


@dataclass
class Run:
    solver: str
    setting: str
    seed: int
    solver_object: Any
    seconds: float = nan
    peak_memory: float = nan
    passes: float = nan
    eigenvalue_error: float = nan
    subspace_error: float = nan
    held_out_error: float = nan
    estimated: bool = False
    note: str = ""
    eigenvalues: Array | None = field(default=None, repr=False)
    embedding: Array | None = field(default=None, repr=False)  # aligned, on sampled rows

    @property
    def ran(self) -> bool:
        return not isnan(self.seconds)


def by_setting(runs: list[Run]) -> list[list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.setting, []).append(run)
    return list(groups.values())


def median(runs: list[Run], name: str) -> float:
    return float(np.median([getattr(run, name) for run in runs]))


def cells(runs: list[Run]) -> list[str]:
    """A setting's row under `HEADINGS`: medians over its seeds, or why it did not run."""
    if not runs[0].ran:
        return [runs[0].setting, f"not run: {runs[0].note}"]
    mark = "~" if runs[0].estimated else ""
    errors = (median(runs, f"{name}_error") for name in ("eigenvalue", "subspace", "held_out"))
    return [
        runs[0].setting,
        f"{median(runs, 'seconds'):.2f}",
        format_size(median(runs, "peak_memory")),
        f"{median(runs, 'passes'):.0f}",
        *("-" if isnan(error) else f"{mark}{error:.1e}" for error in errors),
    ]
