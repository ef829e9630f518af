"""`tune`: choosing gamma and the number of components."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from ...data.rows import Rows
from ...errors import InputError, KernelWarning, check_choice, check_number, warn
from ...estimators.kernel_pca import KernelPCA
from ...estimators.parameters import runner_for, settings_of
from ...estimators.validation import check_row_order, named_rows
from ...kernels import Kernel
from ...model.fitting.description import describe
from ...model.fitting.settings import Settings
from ..targets import Target
from .parallel_analysis import Structure, find_structure
from .result import Tuning
from .trials import (
    LEAST_ROWS,
    MOST_COMPONENTS,
    PREDICTED_ROWS,
    Trials,
    try_pictures,
    try_predictions,
)

# By default the gammas are those of the median heuristic times these powers of 2.
_OCTAVES = range(-3, 9)
# With so many components it is slow to make every eigenvalue accurate, so only their sum is.
_MANY_FEATURES = 30
_FEATURES_VARIANCE_TOL = 1e-2


def _with_gamma(estimator: KernelPCA, gamma: Any) -> KernelPCA:
    """A copy with this gamma, which is set in the kernel object if that has a gamma already."""
    if getattr(estimator.kernel, "gamma", None) is not None:
        return clone(estimator).set_params(kernel__gamma=gamma)
    return clone(estimator).set_params(gamma=gamma)


def _check_rows(rows: Rows, kernel: Kernel, is_shuffled: bool) -> None:
    if rows.n_rows < LEAST_ROWS or not kernel.has_coordinates:
        raise InputError(
            f"tune needs at least {LEAST_ROWS} rows, and a kernel that is not precomputed. "
            "Otherwise use GridSearchCV."
        )
    if is_shuffled and rows.n_columns < 2:
        raise InputError(
            "tune finds structure by comparing X with a copy in which each column is shuffled, so "
            "it needs at least 2 columns. Give it a target, or use gamma='median'."
        )


def _tuned_leaves(kernel: Kernel) -> list[int]:
    """The places of the leaf kernels whose gamma is chosen. In a combination, a set one stays."""
    leaves = kernel.leaf_kernels()
    return [
        place
        for place, leaf in enumerate(leaves)
        if hasattr(leaf, "gamma") and (leaf.gamma is None or len(leaves) == 1)
    ]


def _kernel_at(kernel: Kernel, tuned_leaves: list[int], gamma: float | None) -> Kernel:
    copy = clone(kernel)
    leaves = copy.leaf_kernels()
    for place in tuned_leaves:
        leaves[place].gamma = gamma
    return copy


def _candidates(gammas: Sequence[float] | None, median: float | None) -> list[Any]:
    """The gammas to try, in rising order. A kernel without a gamma has the one candidate None."""
    if gammas is None:
        return [None] if median is None else [median * 2.0**octave for octave in _OCTAVES]
    tried = sorted({float(check_number("Each of gammas", each, Real, least=0)) for each in gammas})
    if median is None or not tried or tried[0] == 0:
        raise InputError("gammas needs positive values, and a kernel that takes a gamma.")
    return tried


def _nearest_to_median(gammas: list[Any], median: float | None) -> int:
    # For a kernel without a gamma, both the median and the only candidate are None.
    ratios = [(gamma or 1) / (median or 1) for gamma in gammas]
    return int(np.argmin(np.abs(np.log(ratios))))


def _warn_at_an_end(gammas: list[Any], best: int, evidence: Structure | Trials) -> None:
    is_at_an_end = best == len(gammas) - 1
    # A trial's score levels off at small gammas, towards linear PCA, so that end is no fault.
    if isinstance(evidence, Structure) and best == 0:
        is_at_an_end = True
    if is_at_an_end and len(gammas) > 2:
        warn(
            f"The best gamma, {gammas[best]:.3g}, is at the end of the range that was tried. Try "
            "gammas beyond it.",
            KernelWarning,
        )


def _set_for_features(estimator: KernelPCA, settings: Settings) -> None:
    """Suit the estimator to a model on its scores, which wants one scale, but no exact axes."""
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

    # The estimator's gamma and n_components are to be chosen, so they need not be valid.
    blank = _with_gamma(estimator, "median").set_params(n_components=None, gamma=None)
    settings = settings_of(blank)
    runner = runner_for(estimator)
    rows = named_rows(X, runner)
    _check_rows(rows, settings.kernel, is_shuffled=y is None and not is_picture)
    if gammas is not None and np.size(gammas) == rows.n_rows and y is None:
        raise InputError("The third argument is gammas. To pass a target, write tune(..., y=y).")

    tuned_leaves = _tuned_leaves(settings.kernel)
    matrix = describe(replace(settings, gamma="median"), rows, runner).matrix
    kernel = matrix.kernel.base
    median = kernel.leaf_kernels()[tuned_leaves[0]].gamma if tuned_leaves else None
    tried = _candidates(gammas, median)
    kernels = [_kernel_at(kernel, tuned_leaves, gamma) for gamma in tried]

    evidence: Structure | Trials
    if y is not None:
        n_sampled = matrix.sample.capped(PREDICTED_ROWS, least=LEAST_ROWS)
        target = Target.of(y, rows.n_rows, matrix.sample.indices[:n_sampled], scoring)
        may_stop = gammas is None
        evidence = try_predictions(
            matrix, kernels, target, is_picture=is_picture, may_stop=may_stop
        )
        tried = tried[: len(evidence.scores)]
    elif is_picture:
        evidence = try_pictures(matrix, kernels)
    else:
        evidence = find_structure(matrix, kernels)

    best = evidence.best
    count = int(evidence.counts[best])
    if count > 0:
        _warn_at_an_end(tried, best, evidence)
    else:
        best = _nearest_to_median(tried, median)

    chosen = clone(estimator) if median is None else _with_gamma(estimator, tried[best])
    chosen.set_params(n_components=count)
    if y is not None and not is_picture:
        _set_for_features(chosen, settings)
    return Tuning(tried[best], count, chosen, tried, evidence)
