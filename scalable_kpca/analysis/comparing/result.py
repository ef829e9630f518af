"""The outcome of `compare`."""

import textwrap
from dataclasses import dataclass
from html import escape
from os import PathLike
from typing import Any

import pandas as pd

from ...data.arrays import Array
from ...errors import check_choice
from ...storage.drafts import replacing
from ...storage.locations import locate
from ..targets import METRICS
from . import page
from .display import ComparisonDisplay, pictures_of
from .latex import latex_table
from .runs import COLUMNS, ERRORS, Run, by_setting, median, options_of, table_of, worst

_TERMS = {
    "seconds, memory": "the fit's time, and how much the process grew",
    "passes": "how many times the fit went over the kernel",
    "eigenvalue error": "the largest relative error of a component's variance",
    "score error": "the largest relative error of a component's scores",
    "variance missed": "the share of the true components' variance that is left out",
    "subspace error": "0 if the components span what the true ones do, 1 if one is missed",
    "held-out error": "the relative error of the scores of rows that were not fitted",
    "nystrom N": "an approximation on N landmark rows; for fourier, random features",
}
_GLOSSARY = "\n".join(f"  {term:17} {meaning}" for term, meaning in _TERMS.items())
_TEXT_WIDTH = 80
_BASELINE = "plain PCA"

# The advice accepts this eigenvalue error, which is also the default solver's aim.
_GOOD_ENOUGH = 1e-3
# An exact solver is advised if nobody would wait for it, or if it is only so many times slower.
_NO_WAIT_SECONDS = 1
_ACCEPTED_SLOWDOWN = 2


@dataclass(repr=False, eq=False)
class Comparison:
    """Time, memory and error of several solvers on one data set. It prints as a table.

    Attributes
    ----------
    reference : {"exact", "estimate"}
        What the errors were measured against.
    title : str
    cv_metric : {"accuracy", "r2"} or None
        What `cv_score` measures, if `y` was given.
    environment : str
        The machine and the versions that the fits were made with.
    pca_cv_score : float or None
        The `cv_score` of plain PCA with as many components, or with all that the columns allow.
    """

    runs: list[Run]
    title: str
    reference: str
    reference_eigenvalues: Array | None
    reference_embedding: Array | None
    cv_metric: str | None = None
    environment: str = ""
    pca_cv_score: float | None = None

    def to_frame(self) -> Any:
        """A pandas frame with one row for each fit, and a column for each option of the solvers.

        `size` counts landmarks or features, and `variant` is the `setting` without it.
        `peak_memory` is in bytes.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> len(comparison.to_frame())
        2
        """
        rows = [[getattr(run, name) for name in COLUMNS] for run in self.runs]
        frame = pd.DataFrame(rows, columns=list(COLUMNS))
        frame = frame.assign(cv_metric=self.cv_metric, pca_cv_score=self.pca_cv_score)
        options = pd.DataFrame([options_of(run.solver_object) for run in self.runs])
        options = options.convert_dtypes()
        # An option that has the name of another column gets a prefix.
        options = options.rename(columns={name: f"solver__{name}" for name in frame})
        return pd.concat([frame.astype({"size": "Int64"}), options], axis=1)

    def to_latex(self) -> str:
        """The table with its caption, for a document that loads booktabs and graphicx.

        Returns
        -------
        str

        Examples
        --------
        >>> comparison.to_latex().count("toprule")
        1
        """
        return latex_table(self._table(), " ".join([f"{self.title}.", *self._method()]))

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
        runs = self._cheapest(tol, error)
        return runs[0].solver_object if runs else None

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
        summary = self._repr_html_()
        latex = self.to_latex()
        charts, scores, colours = pictures_of(self._display())
        html = page.document(title, summary, latex, charts, scores, colours)
        with replacing(locate(path)) as draft:
            draft.write_text(html, encoding="utf-8")

    def _display(self) -> ComparisonDisplay:
        return ComparisonDisplay(self.runs, self.reference_eigenvalues, self.reference_embedding)

    def _cheapest(self, tol: float, error: str = "eigenvalue_error") -> list[Run]:
        """The runs of the fastest setting that is within `tol`. It is empty if none is."""
        good = [runs for runs in by_setting(self.runs) if worst(runs, error) <= tol]
        return min(good, key=lambda runs: median(runs, "seconds"), default=[])

    def _advice(self) -> str:
        settings = [runs for runs in by_setting(self.runs) if runs[0].ran]
        if not settings:
            return "No solver could run."

        runs = self._cheapest(_GOOD_ENOUGH)
        if not runs:
            runs = min(settings, key=lambda runs: worst(runs, "eigenvalue_error"))
            return (
                "Use solver='auto' for this data, since none of these is within 0.1%. The closest, "
                f"{runs[0].setting}, is off by {_worst_case(runs, 'eigenvalue_error')}."
            )

        seconds = median(runs, "seconds")
        first_seeds = [each[0] for each in settings]
        for run in sorted(first_seeds, key=lambda run: run.seconds):
            is_exact = run.solver_object.is_exact and run.eigenvalue_error <= _GOOD_ENOUGH
            if is_exact and run.seconds < max(_NO_WAIT_SECONDS, _ACCEPTED_SLOWDOWN * seconds):
                return f"Use {run.argument} for this data: it is exact, in {run.seconds:.2g} s."
        return (
            f"Use {runs[0].argument} for this data: at {_rounded(seconds)} s it is the fastest "
            "whose eigenvalues are within 0.1%. Its scores are off by "
            f"{_worst_case(runs, 'score_error')}."
        )

    def _method(self) -> list[str]:
        """Sentences that say how the figures were measured."""
        if self.reference == "estimate":
            notes = [
                "~ No exact fit was made: errors are estimated from sampled rows, and held-out "
                "errors are against the most accurate fit."
            ]
        else:
            notes = ["Errors are relative, against an exact fit."]

        seeds = sorted({run.seed for run in self.runs})
        if len(seeds) > 1:
            notes.append(
                f"Each approximation was fitted with the {len(seeds)} seeds from {seeds[0]} to "
                f"{seeds[-1]}, and has the median, the minimum and the maximum of each column."
            )
        else:
            notes.append(f"Each solver was fitted once, with seed {seeds[0]}.")

        if self.cv_metric:
            notes.append(
                f"The last column is the five-fold cross-validated {METRICS[self.cv_metric]} of a "
                "ridge model on the scores."
            )
        if self.pca_cv_score is not None:
            notes.append(f"The baseline, {_BASELINE}, has as many components if the columns allow.")
        if self.environment:
            notes.append(self.environment)
        return notes

    def _footnotes(self) -> list[str]:
        cheapest = []
        for tol in ("1e-2", "1e-3", "1e-4"):
            runs = self._cheapest(float(tol))
            cheapest.append(f"{tol}: {runs[0].setting if runs else 'none'}")
        notes = [*self._method(), f"Cheapest for an eigenvalue error of {'; '.join(cheapest)}."]
        scores = [run.cv_score for run in self.runs if run.ran]
        if self.pca_cv_score is not None and scores and self.pca_cv_score >= max(scores):
            notes.append(
                f"No fit predicts better than {_BASELINE}. Let tune choose gamma and the number of "
                "components before you give up the kernel."
            )

        for run in self.runs:
            subject = run.setting if run.ran else f"{run.setting} was not run"
            note = f"{subject}: {run.note}"
            # The seeds of one setting often have the same note.
            if run.note and note not in notes:
                notes.append(note)
        return notes

    def _table(self) -> pd.DataFrame:
        metric = METRICS.get(self.cv_metric or "", "score")
        heading = f"cv {metric}"
        table = table_of(self.runs, heading)
        if self.pca_cv_score is None or table.empty:
            return table
        index = (
            [_BASELINE]
            if table.index.nlevels == 1
            else pd.MultiIndex.from_tuples([(_BASELINE, "")])
        )
        baseline = pd.DataFrame({heading: f"{self.pca_cv_score:.3f}"}, index)
        return pd.concat([table, baseline]).fillna("-")

    def __repr__(self) -> str:
        texts = [*self._footnotes(), self._advice()]
        notes = (textwrap.fill(text, _TEXT_WIDTH, break_on_hyphens=False) for text in texts)
        return "\n".join([self.title, "", self._table().to_string(), "", *notes, "", _GLOSSARY])

    def _repr_html_(self) -> str:
        table = self._table().to_html(border=0)
        terms = "".join(f"<li><b>{term}</b>: {escape(text)}</li>" for term, text in _TERMS.items())
        notes = "".join(f"<p>{escape(text)}</p>" for text in self._footnotes())
        return (
            f'<p class="advice">{escape(self._advice())}</p><p>{escape(self.title)}</p>'
            f'<div style="overflow-x:auto">{table}</div><ul>{terms}</ul>{notes}'
        )


def _rounded(value: float) -> str:
    """The value to two digits, with 120 written as such and not as 1.2e+02."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:g}"


def _worst_case(runs: list[Run], error: str) -> str:
    seeds = f" with the worst of {len(runs)} seeds" if len(runs) > 1 else ""
    return f"{_rounded(100 * worst(runs, error))}%{seeds}"
