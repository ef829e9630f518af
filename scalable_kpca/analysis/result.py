"""The outcome of `compare`."""

import textwrap
from dataclasses import dataclass
from html import escape
from os import PathLike
from typing import Any

import pandas as pd

from ..data.arrays import Array
from ..errors import check_choice
from ..storage.atomic import replacing
from ..storage.locations import locate
from . import page
from .display import ComparisonDisplay, pictures_of
from .runs import COLUMNS, ERRORS, Run, by_setting, cells, median

_TERMS = {
    "seconds, memory": "the fit's time, and how much the process grew",
    "passes": "how often it went over the kernel",
    "eigenvalue error": "the largest relative error of a component's variance",
    "score error": "the same, of a component's scores",
    "variance missed": "the share of the true components' variance that is left out",
    "subspace error": "0 if the components span what the true ones do, 1 if one is missed",
    "held-out error": "the relative error of the scores of rows that were not fitted",
    "nystrom 300": "an approximation on 300 landmark rows; for fourier, random features",
}
GLOSSARY = "\n".join(f"  {term:17} {meaning}" for term, meaning in _TERMS.items())
_GOOD_ENOUGH = 1e-3  # the default solver's aim
_NO_WAIT_SECONDS = 1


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
        """A pandas frame with one row for each fit. `peak_memory` is in bytes.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> len(comparison.to_frame())
        2
        """
        rows = [[getattr(run, name) for name in COLUMNS] for run in self.runs]
        return pd.DataFrame(rows, columns=list(COLUMNS))

    def cheapest(self, tol: float, error: str = "eigenvalue_error") -> Any:
        """The fastest solver whose error is within `tol` for every seed, or None.

        `error` is "eigenvalue_error", "score_error", "variance_error", "subspace_error" or
        "held_out_error". Pass the result to `KernelPCA(solver=...)`.

        Returns
        -------
        Solver or None

        Examples
        --------
        >>> comparison.cheapest(1e-6)
        Exact()
        """
        check_choice("error", error, ERRORS)
        run = self._cheapest(tol, error)
        return run and run.solver_object

    def plot(self, kind: str = "all", *, ax: Any = None) -> ComparisonDisplay:
        """Draw "error" against time, "spectra", "embeddings", or "all". Needs matplotlib.

        Returns
        -------
        ComparisonDisplay

        Examples
        --------
        >>> comparison.plot("spectra").ax_.get_title()
        'Spectra'
        """
        return self._display().plot(kind, ax=ax)

    def to_html(
        self, path: str | PathLike[str], *, title: str = "Kernel PCA solvers compared"
    ) -> None:
        """Write one self-contained page with the table and the pictures. Needs matplotlib.

        Returns
        -------
        None

        Examples
        --------
        >>> comparison.to_html("report.html")
        """
        page.check_page(locate(path))
        display = self._display()
        html = page.document(title, self._repr_html_(), *pictures_of(display))
        with replacing(locate(path)) as draft:
            draft.write_text(html, encoding="utf-8")

    def _display(self) -> ComparisonDisplay:
        return ComparisonDisplay(self.runs, self.reference_eigenvalues, self.reference_embedding)

    def _cheapest(self, tol: float, error: str = "eigenvalue_error") -> Run | None:
        good = [
            runs for runs in by_setting(self.runs) if all(getattr(r, error) <= tol for r in runs)
        ]
        return min(good, key=lambda runs: median(runs, "seconds"))[0] if good else None

    def _advice(self) -> str:
        settings = [runs for runs in by_setting(self.runs) if runs[0].ran]
        if not settings:
            return "No solver could run."
        if (run := self._cheapest(_GOOD_ENOUGH)) is None:
            closest = min(settings, key=lambda runs: median(runs, "eigenvalue_error"))[0]
            return (
                f"Use solver='auto' for this data, since none of these is within 0.1%: the "
                f"closest, {closest.setting}, is off by {closest.eigenvalue_error:.0e}."
            )
        exact = [runs[0] for runs in settings if runs[0].solver_object.is_exact]
        quick = min(
            (each for each in exact if each.eigenvalue_error <= _GOOD_ENOUGH),
            key=lambda each: each.seconds,
            default=None,
        )
        if quick and quick.seconds < max(_NO_WAIT_SECONDS, 2 * run.seconds):
            return f"Use {quick.argument} for this data: it is exact, in {quick.seconds:.2g} s."
        return (
            f"Use {run.argument} for this data: at {run.seconds:.2g} s it is the fastest whose "
            f"eigenvalues are within 0.1%, and its scores are within {100 * run.score_error:.2g}%."
        )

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
        return f"{summary_of(self)}\n\n{GLOSSARY}"

    def _repr_html_(self) -> str:
        title, *notes = (f"<p>{escape(text)}</p>" for text in [self.title, *self._footnotes()])
        table = self._table().to_html(border=0)
        terms = "".join(f"<li><b>{term}</b>: {escape(text)}</li>" for term, text in _TERMS.items())
        return (
            f'<p class="advice">{escape(self._advice())}</p>{title}'
            f'<div style="overflow-x:auto">{table}</div><ul>{terms}</ul>{"".join(notes)}'
        )


def summary_of(comparison: Comparison) -> str:
    """As text, without the glossary."""
    texts = [*comparison._footnotes(), comparison._advice()]
    notes = (textwrap.fill(text, 80, break_on_hyphens=False) for text in texts)
    return "\n".join([comparison.title, "", comparison._table().to_string(), "", *notes])
