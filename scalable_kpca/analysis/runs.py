"""One fit in a comparison, and the table that such fits make."""

from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any

import numpy as np

from ..data.arrays import Array
from ..parallel.memory import format_size
from ..solvers.base import size_of
from ..solvers.table import SOLVERS

ERRORS = ("eigenvalue_error", "score_error", "variance_error", "subspace_error", "held_out_error")
_HEADINGS = {"held_out_error": "held-out error", "variance_error": "variance missed"}
COLUMNS = (
    *("solver", "setting", "seed", "seconds", "peak_memory", "passes"),
    *("eigenvalue_error", "subspace_error", "held_out_error", "estimated", "note"),
    *("score_error", "cv_score", "variance_error"),
)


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
    score_error: float = nan
    subspace_error: float = nan
    held_out_error: float = nan
    cv_score: float = nan
    variance_error: float = nan
    estimated: bool = False
    note: str = ""
    eigenvalues: Array | None = field(default=None, repr=False)
    score_errors: Array | None = field(default=None, repr=False)  # of each component
    embedding: Array | None = field(default=None, repr=False)  # aligned, on sampled rows

    @property
    def argument(self) -> str:
        """How to ask for its solver."""
        solver = self.solver_object
        if self.setting == solver.name in SOLVERS:
            return f"solver='{solver.name}'"
        is_sized = self.setting == f"{solver.name} {size_of(solver)}"
        return (
            f"solver={type(solver).__name__}({size_of(solver)})"
            if is_sized
            else f"solver={solver!r}"
        )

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


def cells(runs: list[Run]) -> dict[str, str]:
    """A setting's row of the table: medians over its seeds."""
    mark = "~" if runs[0].estimated else ""
    errors = {name: median(runs, name) for name in ERRORS}
    return (
        {
            "seconds": f"{median(runs, 'seconds'):.2f}",
            "memory": format_size(median(runs, "peak_memory")),
            "passes": f"{median(runs, 'passes'):.0f}",
        }
        | {
            _HEADINGS.get(name, name.replace("_", " ")): "-" if isnan(e) else f"{mark}{e:.1e}"
            for name, e in errors.items()
        }
        | ({} if isnan(runs[0].cv_score) else {"cv score": f"{median(runs, 'cv_score'):.3f}"})
    )
