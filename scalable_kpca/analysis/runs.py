"""One fit in a comparison, and the table that such fits make."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Array
from ..parallel.memory import format_size
from ..solvers.base import Solver, size_of
from ..solvers.registry import SOLVERS

ERRORS = ("eigenvalue_error", "score_error", "variance_error", "subspace_error", "held_out_error")
_HEADINGS = {"held_out_error": "held-out error", "variance_error": "variance missed"}
COLUMNS = (
    *("solver", "setting", "seed", "seconds", "peak_memory", "passes"),
    *("eigenvalue_error", "subspace_error", "held_out_error", "estimated", "note"),
    *("score_error", "cv_score", "variance_error", "variant", "size"),
)
_SPREAD: dict[str, Callable[..., Any]] = {"median": np.median, "min": np.min, "max": np.max}


def options_of(solver: Solver) -> dict[str, Any]:
    """Those of its own, with an array or an object in a few words."""
    return {
        name: value if value is None or np.isscalar(value) else "given"
        for name, value in solver.get_params(deep=False).items()
    }


def setting_of(solver: Solver) -> str:
    """Its name and size, and whatever else differs from its defaults."""
    usual = options_of(type(solver)()) if solver.name in SOLVERS else {}
    unusual = [
        f"{name}={value}"
        for name, value in options_of(solver).items()
        if name != solver.size_option and value != usual.get(name)
    ]
    size = f" {size_of(solver)}" if solver.size_option else ""
    return solver.name + size + (f" ({', '.join(unusual)})" if unusual else "")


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
    def size(self) -> int | None:
        return size_of(self.solver_object)

    @property
    def variant(self) -> str:
        """The setting at any size."""
        return self.setting.replace(f" {self.size}", "", 1)

    @property
    def argument(self) -> str:
        """How to ask for its solver."""
        solver = self.solver_object
        if self.setting == solver.name in SOLVERS:
            return f"solver='{solver.name}'"
        if self.variant == solver.name:
            return f"solver={type(solver).__name__}({self.size or ''})"
        return f"solver={' '.join(repr(solver).split())}"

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


def worst(runs: list[Run], error: str) -> float:
    return float(np.max([getattr(run, error) for run in runs]))


def _cells(runs: list[Run], summary: Callable[..., Any], cv_heading: str) -> dict[str, str]:
    def of(name: str) -> float:
        return float(summary([getattr(run, name) for run in runs]))

    mark = "~" if runs[0].estimated else ""
    cells = {
        "seconds": f"{of('seconds'):.2f}",
        "memory": format_size(of("peak_memory")),
        "passes": f"{of('passes'):.0f}",
    }
    for name in ERRORS:
        heading = _HEADINGS.get(name, name.replace("_", " "))
        cells[heading] = "-" if isnan(of(name)) else f"{mark}{of(name):.1e}"
    return cells | ({} if isnan(runs[0].cv_score) else {cv_heading: f"{of('cv_score'):.3f}"})


def table_of(runs: list[Run], cv_heading: str) -> pd.DataFrame:
    """As text. A setting that was fitted with several seeds has a row for each of `_SPREAD`."""
    settings = by_setting([run for run in runs if run.ran])
    rows = {
        (runs[0].setting, name if runs[1:] else ""): _cells(runs, summary, cv_heading)
        for runs in settings
        for name, summary in _SPREAD.items()
    }
    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=[None, None]))
    return table if len(rows) > len(settings) else table.droplevel(1)
