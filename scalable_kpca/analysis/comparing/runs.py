"""One fit in a comparison, and the table that such fits make."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Array
from ...parallel.memory import format_size
from ...solvers.base import Solver, size_of
from ...solvers.registry import SOLVERS

ERRORS = ("eigenvalue_error", "score_error", "variance_error", "subspace_error", "held_out_error")
_HEADINGS = {"held_out_error": "held-out error", "variance_error": "variance missed"}
COLUMNS = (
    "solver",
    "setting",
    "seed",
    "seconds",
    "peak_memory",
    "passes",
    "eigenvalue_error",
    "subspace_error",
    "held_out_error",
    "estimated",
    "note",
    "score_error",
    "cv_score",
    "variance_error",
    "variant",
    "size",
)
_SUMMARIES: dict[str, Callable[..., Any]] = {"median": np.median, "min": np.min, "max": np.max}


def options_of(solver: Solver) -> dict[str, Any]:
    """The solver's parameters, with the word "given" in the place of an array or an object."""
    return {
        name: value if value is None or np.isscalar(value) else "given"
        for name, value in solver.get_params(deep=False).items()
    }


def setting_of(solver: Solver) -> str:
    """The solver's name and size, and whatever else differs from its defaults."""
    defaults = options_of(type(solver)()) if solver.name in SOLVERS else {}
    unusual = [
        f"{name}={value}"
        for name, value in options_of(solver).items()
        if name != solver.size_option and value != defaults.get(name)
    ]
    setting = solver.name
    if solver.size_option:
        setting += f" {size_of(solver)}"
    if unusual:
        setting += f" ({', '.join(unusual)})"
    return setting


@dataclass
class Run:
    """One fit with one seed. What was not measured is NaN or None.

    Attributes
    ----------
    setting
        The solver's name, size and unusual options, which all its seeds share.
    estimated
        Whether the errors are estimates, because no exact fit was made.
    note
        Why the solver was not run, or the warnings about its accuracy.
    score_errors
        The score error of each component.
    embedding
        The scores of the sampled rows, aligned with the reference.
    """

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
    score_errors: Array | None = field(default=None, repr=False)
    embedding: Array | None = field(default=None, repr=False)

    @property
    def size(self) -> int | None:
        return size_of(self.solver_object)

    @property
    def variant(self) -> str:
        """The setting without its size."""
        return self.setting.replace(f" {self.size}", "", 1)

    @property
    def argument(self) -> str:
        """The argument of `KernelPCA` that asks for this solver."""
        solver = self.solver_object
        if self.setting == solver.name and solver.name in SOLVERS:
            return f"solver='{solver.name}'"
        if self.variant == solver.name:
            return f"solver={type(solver).__name__}({self.size or ''})"
        return f"solver={' '.join(repr(solver).split())}"

    @property
    def ran(self) -> bool:
        return not isnan(self.seconds)


def by_setting(runs: list[Run]) -> list[list[Run]]:
    """The runs in groups, each of one setting with all its seeds."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.setting, []).append(run)
    return list(groups.values())


def median(runs: list[Run], name: str) -> float:
    return float(np.median([getattr(run, name) for run in runs]))


def worst(runs: list[Run], error: str) -> float:
    return float(np.max([getattr(run, error) for run in runs]))


def _cells(runs: list[Run], summary: Callable[..., Any], cv_heading: str) -> dict[str, str]:
    """One row of the table, with the `summary` of each measure over the seeds of one setting."""

    def summarised(name: str) -> float:
        return float(summary([getattr(run, name) for run in runs]))

    cells = {
        "seconds": f"{summarised('seconds'):.2f}",
        "memory": format_size(summarised("peak_memory")),
        "passes": f"{summarised('passes'):.0f}",
    }
    mark = "~" if runs[0].estimated else ""
    for name in ERRORS:
        heading = _HEADINGS.get(name, name.replace("_", " "))
        error = summarised(name)
        cells[heading] = "-" if isnan(error) else f"{mark}{error:.1e}"
    if not isnan(runs[0].cv_score):
        cells[cv_heading] = f"{summarised('cv_score'):.3f}"
    return cells


def table_of(runs: list[Run], cv_heading: str) -> pd.DataFrame:
    """A table of text. A setting with several seeds has rows for their median, min and max."""
    settings = by_setting([run for run in runs if run.ran])
    rows = {}
    for seeds in settings:
        summaries = _SUMMARIES if len(seeds) > 1 else {"": np.max}
        for name, summary in summaries.items():
            rows[seeds[0].setting, name] = _cells(seeds, summary, cv_heading)

    table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=[None, None]))
    has_several_seeds = len(rows) > len(settings)
    return table if has_several_seeds else table.droplevel(1)
