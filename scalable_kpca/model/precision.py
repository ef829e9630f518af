"""What rounding does to a fit: more precision where that helps, and a warning where none does."""

from dataclasses import replace

import numpy as np

from ..data.arrays import FLOAT32
from ..data.moments import Moments
from ..errors import AccuracyWarning, warn
from ..parallel import costs
from ..solvers.linear import LinearPCA
from ..solvers.problem import Problem
from .settings import Settings


def allowed_rounding(problem: Problem) -> float:
    """The relative error from rounding that an eigenvalue may have."""
    usual = 1e-3 if problem.kernel.dtype == FLOAT32 else 1e-9
    return max(min(problem.tol or usual, (problem.score_tol or np.inf) / 10), 1e-10)


def finer(settings: Settings, problem: Problem) -> tuple[Settings, Problem] | None:
    """The same fit by a route that keeps more digits, if there is one."""
    kernel = problem.kernel
    if not settings.solver.has_fixed_features and LinearPCA.serves(problem):
        return replace(settings, solver=LinearPCA()), problem
    # The values of a precomputed kernel are already rounded.
    if kernel.dtype == FLOAT32 and kernel.base.has_coordinates:
        return settings, replace(
            problem, matrix=replace(problem.matrix, kernel=kernel.in_float64())
        )
    return None


def _sampled_rank(problem: Problem) -> int:
    """Of the centred Gram matrix, at least. With rows of one length, no outlier can hide it."""
    X = problem.sample(costs.PROBE_ROWS if problem.value_cost < costs.PYTHON_VALUE_NS else 30)
    gram = problem.kernel.in_float64().matrix(X, X)
    lengths = np.sqrt(np.maximum(abs(gram.diagonal()), 1e-300))
    values = np.linalg.eigvalsh(gram / lengths / lengths[:, None])
    noise = 1e-5 if problem.kernel.dtype == FLOAT32 else 1e-9
    return int((values > noise * values[-1]).sum()) - 1 if values[0] > -noise * values[-1] else 0


def warn_of_lost_components(problem: Problem, columns: Moments, n_live: int, n_wanted: int) -> None:
    """Where components are zero because larger ones swamp them, not because the data lacks them."""
    kernel, scaling = problem.kernel.base, problem.kernel.scaling
    if n_live >= n_wanted or problem.wants_all or kernel.is_radial:
        return
    spread = columns.variance / scaling.units**2
    offsets = (columns.mean - (0 if scaling.shift is None else scaling.shift)) / scaling.units
    uneven = (spread + offsets**2).max() / spread.min(where=spread > 0, initial=np.inf)
    if kernel.has_coordinates and uneven > (1e10 if kernel.is_linear else 1e4):
        cause = "The columns differ widely in scale or offset. Set standardize=True"
    elif _sampled_rank(problem) > n_live:
        cause = (
            "Rows far larger than the rest swamp them. Drop or clip those rows, or use kernel='rbf'"
            if kernel.has_coordinates
            else "Compute the kernel in float64, from rows without outliers"
        )
    else:
        return
    warn(
        f"Only {n_live} of {n_wanted} components stand above rounding error in "
        f"{problem.kernel.dtype}, and the rest are set to zero. {cause}.",
        AccuracyWarning,
    )
