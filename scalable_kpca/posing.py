"""From data and settings to a `Problem`: scaling, gamma, precision, and warnings about them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.metrics import pairwise_distances

from .arrays import FLOAT32, FLOAT64, Array, Matrix
from .engine.checkpoint import Passes, open_checkpoint
from .engine.moments import Moments, column_moments
from .engine.rows import Rows
from .engine.runner import Runner
from .engine.space import Space
from .errors import InputError, KernelWarning, warn
from .kernels import Kernel, Linear
from .kernels.external import Precomputed
from .kernels.names import make_kernel
from .kernels.radial import RadialKernel
from .problem import Problem, Sample
from .settings import Settings, draw_seed

_MEDIAN_ROWS = 1000
_PROBE_ROWS = 200


def pose(
    settings: Settings, rows: Rows, runner: Runner, checkpoint: Path | None = None
) -> tuple[Problem, Moments, float]:
    """Read the data once. Returns the problem, the column moments and the value of gamma."""
    passes, seed = Passes(), draw_seed(settings.random_state)
    if checkpoint is not None:
        passes, seed = open_checkpoint(checkpoint, rows, runner, vars(settings), seed)
    columns = Moments(*passes.remember("columns", lambda: column_moments(rows, runner)))
    if settings.is_precomputed and rows.n_rows != rows.n_columns:
        raise InputError(
            f"A precomputed kernel must be a square matrix, got {rows.n_rows} x {rows.n_columns}."
        )
    n_columns = rows.n_columns
    rows = rows.numbered() if settings.is_precomputed else rows
    sample = Sample(rows, runner, seed)

    def kernel_at(gamma: float) -> Kernel:
        options = settings.kernel_params
        return make_kernel(settings.kernel, gamma, settings.degree, settings.coef0, options)

    space = _scaled_space(kernel_at(1.0), rows, columns, settings.standardize)
    own = getattr(settings.kernel, "gamma", None) if isinstance(settings.kernel, Kernel) else None
    rule = settings.gamma if own is None else own
    gamma = _choose_gamma(rule, space, columns, sample)
    space, is_narrow = _probe(replace(space, kernel=kernel_at(gamma)), sample, rows.n_rows)

    count = settings.n_components
    if count is None or settings.share:
        count = n_columns if isinstance(space.kernel, Linear) else rows.n_rows
    problem = Problem(
        rows=rows,
        space=space,
        n_components=min(int(count), rows.n_rows),
        tol=settings.tol,
        max_iter=settings.max_iter,
        seed=seed,
        runner=runner,
        passes=passes,
        sample=sample,
        wants_all=settings.n_components is None,
        is_narrow=is_narrow,
    )
    return problem, columns, gamma


def _scaled_space(kernel: Kernel, rows: Rows, columns: Moments, standardize: bool) -> Space:
    if standardize and rows.is_sparse and not kernel._ignores_shifts:
        raise InputError(
            "standardize=True would make sparse data dense for this kernel. Scale it first with "
            "StandardScaler(with_mean=False), or pass a dense array."
        )
    # Where a shift changes nothing, removing the mean keeps large offsets from eating the digits.
    shifted = (standardize or kernel._ignores_shifts) and not rows.is_sparse
    deviation = np.sqrt(columns.variance)
    varies = deviation > 4 * np.spacing(np.abs(columns.mean))
    return Space(
        kernel,
        dtype=FLOAT32 if rows.dtype == FLOAT32 else FLOAT64,
        shift=columns.mean if shifted else None,
        scale=np.where(varies, deviation, 1) if standardize else None,
        is_sparse=rows.is_sparse,
    )


def _choose_gamma(rule: Any, space: Space, columns: Moments, sample: Sample) -> float:
    n_columns = len(columns.mean)
    if rule is None:
        return 1 / n_columns
    if rule == "scale":  # the variance of all entries together, as in scikit-learn's SVC
        if space.scale is None:
            variance = columns.variance.mean() + columns.mean.var()
        else:
            variance = (columns.variance / space.scale**2).mean()
        return float(1 / (n_columns * variance)) if variance > 0 else 1.0
    if rule == "median":
        return _median_gamma(space, sample.first(_MEDIAN_ROWS))
    if isinstance(rule, str) or not 0 <= float(rule) < np.inf:
        raise InputError(f"gamma must be at least 0, None, 'scale' or 'median'; got {rule!r}.")
    return float(rule)


def _median_gamma(space: Space, X: Matrix) -> float:
    """One over the median distance between different rows, in the measure that gamma multiplies."""
    X, metric = space.scaled(X), getattr(space.kernel, "_metric", "sqeuclidean")
    if sparse.issparse(X):
        upper = np.triu_indices(X.shape[0], 1)
        squared = metric == "sqeuclidean"
        distances = pairwise_distances(X, metric="l2" if squared else "l1")[upper] ** (1 + squared)
    else:
        distances = pdist(X, metric)
    distances = distances[distances > 1e-14 * distances.max(initial=0)]
    return float(1 / np.median(distances)) if len(distances) else 1.0


def _probe(space: Space, sample: Sample, n_rows: int) -> tuple[Space, bool]:
    """Look at the kernel on a few rows. Returns the space to use, and whether it is too narrow."""
    X = sample.first(_PROBE_ROWS if space.kernel._cost(1) < 1000 else 8)
    gram = space.in_float64().matrix(X, X)
    size = abs(gram).max()
    if isinstance(space.kernel, Precomputed) and abs(gram - gram.T).max() > 1e-4 * size:
        raise InputError("A precomputed kernel must be symmetric. Pass K(X, X) to fit.")
    # Where centring cancels nearly all of K, float32 would leave few digits.
    contrast = abs(gram.diagonal().mean() - gram.mean())
    if contrast < 1e-3 * size:
        space = space.in_float64()
    if not isinstance(space.kernel, RadialKernel):
        return space, False
    return space, _judge_width(space, X, gram, n_rows)


def _judge_width(space: Space, X: Matrix, gram: Array, n_rows: int) -> bool:
    # Duplicate rows are alike at any gamma, so they say nothing about it.
    signature = space.scaled(X) @ np.cos(np.arange(1, X.shape[1] + 1))
    different = np.abs(signature[:, None] - signature) > 1e-12 * np.abs(signature).max()
    if np.count_nonzero(different) < 12:
        return False
    similarity = gram[different].mean()
    # Among many rows, it is enough that they together weigh less than a row's own entry.
    isolated = similarity * n_rows < (1 if n_rows >= _PROBE_ROWS else 1e-2)
    if isolated or similarity > 1 - 1e-6:
        fault, looks = ("large", "the identity") if isolated else ("small", "constant")
        warn(
            f"gamma={space.kernel.gamma:.3g} is too {fault} for this data: the kernel matrix is "
            f"nearly {looks}, so the components mean little. Try "
            f"gamma={_median_gamma(space, X):.3g} (gamma='median'), or standardize=True.",
            KernelWarning,
        )
    return bool(similarity < 1e-3)
