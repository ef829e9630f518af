"""`tune`: choosing gamma and the number of components."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.rows import Rows
from ...errors import InputError, KernelWarning, check_choice, warn
from ...estimators.kernel_pca import KernelPCA
from ...estimators.parameters import runner_for, settings_of
from ...estimators.validation import check_row_order, named_rows
from ...kernels import Kernel
from ...model.fitting.description import describe
from ...model.fitting.settings import Settings
from ..targets import Target
from .candidates import gamma_candidates, neighbor_candidates, with_gamma
from .parallel_analysis import Structure, find_structure
from .result import Tuning
from .trials import (
    LEAST_ROWS,
    MOST_COMPONENTS,
    PICTURE_COMPONENTS,
    PREDICTED_ROWS,
    Trials,
    try_neighbourhoods,
    try_predictions,
)

# With so many components it is slow to make every eigenvalue accurate, so only their sum is.
_MANY_FEATURES = 30
_FEATURES_VARIANCE_TOL = 1e-2
# Without a target, no more components of the diffusion kernel than these are tried.
_MOST_WALK_COMPONENTS = 32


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
    # A fit of a fixed size could do nothing about a tolerance but warn.
    is_fixed = settings.solver.size_option or settings.kernel.is_learned
    if count >= _MANY_FEATURES and not (settings.tolerances or is_fixed):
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
    neighbors: Sequence[int] | None = None,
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
    neighbors : list of int, optional
        The diffusion kernel's `n_neighbors` is chosen in place of gamma, by default from 5 to 28.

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
    blank = with_gamma(estimator, "median").set_params(n_components=None, gamma=None)
    settings = settings_of(blank)
    runner = runner_for(estimator)
    rows = named_rows(X, runner)
    is_walk = settings.kernel.is_learned
    _check_rows(rows, settings.kernel, is_shuffled=y is None and not (is_picture or is_walk))
    if gammas is not None and np.size(gammas) == rows.n_rows and y is None:
        raise InputError("The third argument is gammas. To pass a target, write tune(..., y=y).")

    if (gammas if is_walk else neighbors) is not None:
        raise InputError("The diffusion kernel is tuned by neighbors, and any other by gammas.")

    matrix = describe(replace(settings, gamma="median"), rows, runner).matrix
    if is_walk:
        candidates = neighbor_candidates(estimator, settings.kernel, matrix, neighbors)
    else:
        candidates = gamma_candidates(estimator, settings.kernel, matrix, gammas)
    kernels = candidates.kernels

    evidence: Structure | Trials
    if y is not None:
        n_sampled = matrix.sample.capped(PREDICTED_ROWS, least=LEAST_ROWS)
        target = Target.of(y, rows.n_rows, matrix.sample.indices[:n_sampled], scoring)
        may_stop = gammas is None and neighbors is None
        evidence = try_predictions(
            matrix, kernels, target, is_picture=is_picture, may_stop=may_stop
        )
    elif is_picture:
        evidence = try_neighbourhoods(matrix, kernels, PICTURE_COMPONENTS)
    elif is_walk:
        # Its leading eigenvalues are near 1 for shuffled columns too, so they show no structure.
        evidence = try_neighbourhoods(matrix, kernels, _MOST_WALK_COMPONENTS)
    else:
        evidence = find_structure(matrix, kernels)

    tried = candidates.values[: len(evidence.counts)]
    best = evidence.best
    count = int(evidence.counts[best])
    if count == 0:
        best = candidates.nearest_to_usual
    elif not is_walk:
        _warn_at_an_end(tried, best, evidence)

    chosen = candidates.estimator_at(tried[best]).set_params(n_components=count)
    if y is not None and not is_picture:
        _set_for_features(chosen, settings)
    if is_walk:
        return Tuning(None, count, chosen, [None], evidence, tried[best], tried)
    return Tuning(tried[best], count, chosen, tried, evidence)
