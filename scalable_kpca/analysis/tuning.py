"""Choosing gamma and the number of components."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..data.rows import Rows
from ..errors import InputError, KernelWarning, check_choice, check_number, warn
from ..estimators.kernel_pca import KernelPCA
from ..estimators.parameters import runner_for, settings_of
from ..estimators.validation import check_row_order, named_rows
from ..kernels import Kernel
from ..model.fitting.description import describe
from ..model.fitting.settings import Settings
from .evidence import TuningDisplay, at_gamma
from .parallel_analysis import Structure, find_structure
from .targets import Target
from .trials import MOST_COMPONENTS, PREDICTED_ROWS, Trials, try_pictures, try_predictions

_OCTAVES = range(-3, 9)  # from the median heuristic
_MANY_FEATURES = 30  # from here on, making every eigenvalue accurate is slow
_FEATURES_VARIANCE_TOL = 1e-2


@dataclass(repr=False, eq=False)
class Tuning:
    """What `tune` chose, and why. It prints as a table.

    Attributes
    ----------
    gamma : float or None
        None for a kernel that has none.
    n_components : int
        0 if nothing stands above noise. The gamma is then the median heuristic's.
    estimator : KernelPCA
        An unfitted copy, with both set. One that was tuned to predict `y` also whitens its scores,
        and for 30 or more it has `variance_tol=1e-2`, unless it has a tolerance already.
    metric : {"excess", "accuracy", "r2", "trustworthiness"}
        What the choice made as large as it could.
    score : float
        The value of that metric.
    """

    gamma: float | None
    n_components: int
    estimator: KernelPCA
    gammas: list[float | None]
    evidence: Structure | Trials

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "evidence" not in state:  # as release 0.2 pickled it
            state["evidence"] = Structure(*map(state.pop, Structure._fields))
        vars(self).update(state)

    @property
    def metric(self) -> str:
        return self.evidence.column

    @property
    def score(self) -> float:
        return float(self.evidence.merits[self._best])

    @property
    def _best(self) -> int:
        return self.gammas.index(self.gamma)

    def to_frame(self) -> Any:
        """The evidence.

        Returns
        -------
        pandas.DataFrame
            For each `gamma`, its best `n_components`, and a column that is named after `metric`.

        Examples
        --------
        >>> list(tuning.to_frame())
        ['gamma', 'n_components', 'excess']
        """
        counts = self.evidence.counts
        merits = self.evidence.merits
        return pd.DataFrame({"gamma": self.gammas, "n_components": counts, self.metric: merits})

    def plot(self, *, ax: Any = None) -> TuningDisplay:
        """Draw the evidence for each gamma, and for each k at the chosen one. Needs matplotlib.

        Returns
        -------
        A display with `figure_` and `axes_`.

        Examples
        --------
        >>> tuning.plot().figure_.savefig("tuning.png")
        """
        return TuningDisplay(self.gammas, self._best, self.evidence).plot(ax=ax)

    def __repr__(self) -> str:
        table = self.to_frame().to_string(index=False, float_format="{:.3g}".format)
        return f"{table}\n\n{self.evidence.verdict(self._best, at_gamma(self.gamma))}"


def _with_gamma(estimator: KernelPCA, gamma: Any) -> KernelPCA:
    has_own = getattr(estimator.kernel, "gamma", None) is not None
    return clone(estimator).set_params(**{"kernel__gamma" if has_own else "gamma": gamma})


def _check_rows(rows: Rows, kernel: Kernel, is_shuffled: bool) -> None:
    if rows.n_rows < 10 or not kernel.has_coordinates:
        raise InputError(
            "tune needs at least 10 rows, and a kernel that is not precomputed. Otherwise use "
            "GridSearchCV."
        )
    if is_shuffled and rows.n_columns < 2:
        raise InputError(
            "tune finds structure by comparing X with a copy in which each column is shuffled, so "
            "it needs at least 2 columns. Give it a target, or use gamma='median'."
        )


def _candidates(gammas: Sequence[float] | None, median: float | None) -> list[Any]:
    if gammas is None:
        return [None] if median is None else [median * 2.0**octave for octave in _OCTAVES]
    tried = sorted({float(check_number("Each of gammas", each, Real, least=0)) for each in gammas})
    if median is None or not tried or not tried[0]:
        raise InputError("gammas needs positive values, and a kernel that takes a gamma.")
    return tried


def _warn_at_an_end(gammas: list[Any], best: int, evidence: Structure | Trials) -> None:
    """Towards a gamma of 0 lies linear PCA, where a score levels off."""
    ends = (0, len(gammas) - 1) if isinstance(evidence, Structure) else (len(gammas) - 1,)
    if best in ends and len(gammas) > 2:
        warn(
            f"The best gamma, {gammas[best]:.3g}, is at the end of the range that was tried. Try "
            "gammas beyond it.",
            KernelWarning,
        )


def _set_for_features(estimator: KernelPCA, settings: Settings) -> None:
    """A model on the scores needs them on one scale, and needs their variance alone."""
    estimator.set_params(whiten=True)
    count = estimator.n_components or 0
    # A solver of a fixed size could do nothing about a tolerance but warn.
    if count >= _MANY_FEATURES and not (settings.tolerances or settings.solver.size_option):
        estimator.set_params(variance_tol=_FEATURES_VARIANCE_TOL)
    if count == MOST_COMPONENTS:
        warn(
            f"tune chose {count} components, the most that it tries. More may predict better "
            "still, so try them on other rows.",
            KernelWarning,
        )


def tune(
    estimator: KernelPCA,
    X: Any,
    gammas: Sequence[float] | None = None,
    *,
    y: Any = None,
    purpose: str = "structure",
    scoring: str | None = None,
) -> Tuning:
    """Choose gamma and the number of components, on a random sample of the rows.

    Parameters
    ----------
    estimator : KernelPCA
        Gives the kernel, `standardize` and the seed, and is left unchanged. In a sum or a product,
        the gamma is that of the parts which have none of their own.
    X : array-like, sparse matrix or dask collection
    gammas : list of float, optional
        By default, from 1/8 to 256 times the median heuristic, in steps of 2. With `y`, the
        search ends early once the score has clearly passed its peak.
    y : array-like, optional
        A label or a number for each row, in order. The choice then goes by the five-fold
        cross-validated score of a ridge model, on up to 10,000 rows and 512 components.
    purpose : {"structure", "picture"}, default="structure"
        Without `y`, "structure" keeps the components that stand above those of shuffled columns.
        "picture" takes two components, and without `y` the gamma that keeps neighbours best.
    scoring : {"accuracy", "r2"}, optional
        Whether `y` holds classes or a quantity. By default, this is told from its values.

    Returns
    -------
    Tuning

    Examples
    --------
    >>> choice = tune(KernelPCA(kernel="rbf", standardize=True, random_state=0), X, y=y)
    >>> choice.metric, choice.score > 0.97
    ('accuracy', True)
    """
    if not isinstance(estimator, KernelPCA):
        raise InputError(f"tune needs a scalable_kpca.KernelPCA, got {type(estimator)}.")
    check_choice("purpose", purpose, ("structure", "picture"))
    check_row_order(X, y, "y")
    is_picture = purpose == "picture"
    blank = _with_gamma(estimator, "median").set_params(n_components=None, gamma=None)
    settings = settings_of(blank)
    rows = named_rows(X, runner := runner_for(estimator))
    _check_rows(rows, settings.kernel, is_shuffled=y is None and not is_picture)
    if gammas is not None and np.size(gammas) == rows.n_rows and y is None:
        raise InputError("The third argument is gammas. To pass a target, write tune(..., y=y).")
    leaves = settings.kernel.leaf_kernels()
    is_open = [hasattr(k, "gamma") and (k.gamma is None or len(leaves) == 1) for k in leaves]
    matrix = describe(replace(settings, gamma="median"), rows, runner).matrix
    median = next((k.gamma for k in compress(matrix.kernel.base.leaf_kernels(), is_open)), None)
    tried = _candidates(gammas, median)
    kernels = [clone(matrix.kernel.base) for _ in tried]
    for kernel, gamma in zip(kernels, tried, strict=True):
        for leaf in compress(kernel.leaf_kernels(), is_open):
            leaf.gamma = gamma

    evidence: Structure | Trials
    if y is not None:
        sampled = matrix.sample.indices[: matrix.sample.capped(PREDICTED_ROWS, least=10)]
        target = Target.of(y, rows.n_rows, sampled, scoring)
        only = 2 if is_picture else None
        may_stop = gammas is None
        evidence = try_predictions(matrix, kernels, target, only, may_stop)
        tried = tried[: len(evidence.scores)]
    else:
        evidence = (try_pictures if is_picture else find_structure)(matrix, kernels)
    if count := int(evidence.counts[best := evidence.best]):
        _warn_at_an_end(tried, best, evidence)
    else:
        best = int(np.argmin([abs(np.log((each or 1) / (median or 1))) for each in tried]))
    chosen = clone(estimator) if median is None else _with_gamma(estimator, tried[best])
    chosen.set_params(n_components=count)
    if y is not None and not is_picture:
        _set_for_features(chosen, settings)
    return Tuning(tried[best], count, chosen, tried, evidence)
