"""The outcome of `compare`."""

import textwrap
from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..data.arrays import Array
from ..errors import check_choice
from ..parallel.atomic import check_writable, replacing
from . import page
from .display import ComparisonDisplay
from .runs import COLUMNS, ERRORS, Run, by_setting, cells, median


@dataclass(repr=False, eq=False)
class Comparison:
    """Time, memory and error of several solvers on one data set. It prints as a table.

    Attributes
    ----------
    reference : {"exact", "estimate"}
        What the errors were measured against.
    title : str
    """

    runs: list[Run]
    title: str
    reference: str
    reference_eigenvalues: Array | None
    reference_embedding: Array | None

    def to_frame(self) -> Any:
        """A pandas frame with one row for each fit. `peak_memory` is in bytes."""
        rows = [[getattr(run, name) for name in COLUMNS] for run in self.runs]
        return pd.DataFrame(rows, columns=list(COLUMNS))

    def cheapest(self, tol: float, error: str = "eigenvalue_error") -> Any:
        """The fastest solver whose error is within `tol` for every seed, or None.

        `error` is "eigenvalue_error", "score_error", "subspace_error" or "held_out_error". Pass
        the result to `KernelPCA(solver=...)`.
        """
        check_choice("error", error, ERRORS)
        run = self._cheapest(tol, error)
        return run and run.solver_object

    def plot(self, kind: str = "all", *, ax: Any = None) -> ComparisonDisplay:
        """Draw "error" against time, "spectra", "embeddings", or "all". Needs matplotlib."""
        return self._display().plot(kind, ax=ax)

    def to_html(
        self, path: str | PathLike[str], *, title: str = "Kernel PCA solvers compared"
    ) -> None:
        """Write one self-contained page with the table and the pictures. Needs matplotlib."""
        check_writable(Path(path))
        html = page.document(title, self._repr_html_(), self._display().png())
        with replacing(Path(path)) as draft:
            draft.write_text(html, encoding="utf-8")

    def _display(self) -> ComparisonDisplay:
        return ComparisonDisplay(self.runs, self.reference_eigenvalues, self.reference_embedding)

    def _cheapest(self, tol: float, error: str = "eigenvalue_error") -> Run | None:
        good = [
            runs for runs in by_setting(self.runs) if all(getattr(r, error) <= tol for r in runs)
        ]
        return min(good, key=lambda runs: median(runs, "seconds"))[0] if good else None

    def _footnotes(self) -> list[str]:
        against = "Errors are relative, against an exact fit."
        if self.reference == "estimate":
            against = (
                "~ No exact fit was made: errors are estimated from sampled rows, and held-out "
                "errors are against the most accurate fit."
            )
        picks = [(tol, self._cheapest(float(tol))) for tol in ("1e-2", "1e-3", "1e-4")]
        named = [f"{tol}: {run.setting if run else 'none'}" for tol, run in picks]
        notes = [
            f"{run.setting}{'' if run.ran else ' was not run'}: {run.note}"
            for run in self.runs
            if run.note
        ]
        return [against, f"Cheapest for an eigenvalue error of {'; '.join(named)}.", *notes]

    def _table(self) -> pd.DataFrame:
        rows = {runs[0].setting: cells(runs) for runs in by_setting(self.runs) if runs[0].ran}
        return pd.DataFrame.from_dict(rows, orient="index")

    def __repr__(self) -> str:
        notes = (textwrap.fill(note, 88) for note in self._footnotes())
        return "\n".join([self.title, "", self._table().to_string(), "", *notes])

    def _repr_html_(self) -> str:
        title, *notes = (f"<p>{escape(text)}</p>" for text in [self.title, *self._footnotes()])
        table = self._table().to_html(border=0)
        return f'{title}<div style="overflow-x:auto">{table}</div>{"".join(notes)}'
