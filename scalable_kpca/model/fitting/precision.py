"""What rounding does to a fit: more precision where that helps, and an error where none does."""

from dataclasses import replace

import numpy as np

from ...data.arrays import FLOAT32, TINY
from ...data.moments import Moments
from ...errors import RoundingError
from ...parallel import costs
from ...solvers.linear import LinearPCA
from ...solvers.planning.exact import suits_pca
from ...solvers.problem import Problem
from ...solvers.solution import Solution
from .settings import Settings

_TOLERABLE = 1e-3  # the relative rounding error of an eigenvalue, at most


def allowed_rounding(problem: Problem) -> float:
    """The relative error from rounding that an eigenvalue may have."""
    usual = 1e-3 if problem.kernel.dtype == FLOAT32 else 1e-9
    return max(min(problem.tol or usual, (problem.score_tol or np.inf) / 10), 1e-10)


def finer(settings: Settings, problem: Problem) -> tuple[Settings, Problem] | None:
    """The same fit by a route that keeps more digits, if there is one."""
    kernel = problem.kernel
    if not settings.solver.has_fixed_features and suits_pca(problem.workload):
        return replace(settings, solver=LinearPCA()), problem
    # The values of a precomputed kernel are already rounded.
    if kernel.dtype == FLOAT32 and kernel.base.has_coordinates:
        return settings, replace(
            problem, matrix=replace(problem.matrix, kernel=kernel.in_float64())
        )
    return None


def _sampled_rank(problem: Problem) -> int:
    """Of the centred Gram matrix, at least. With rows of one length, no outlier can hide it."""
    count = costs.PROBE_ROWS if problem.value_cost < costs.PYTHON_VALUE_NS else 30
    if problem.rows.weights:  # a sample would hold the heavy rows alone
        spaced = np.unique(np.linspace(0, problem.n_samples - 1, count).astype(int))
        X = problem.rows.take(spaced, problem.matrix.runner)
    else:
        X = problem.sample(count)
    gram = problem.kernel.in_float64().matrix(X, X)
    lengths = np.sqrt(np.maximum(abs(gram.diagonal()), TINY))
    values = np.linalg.eigvalsh(gram / lengths / lengths[:, None])
    noise = 1e-5 if problem.kernel.dtype == FLOAT32 else 1e-9
    return int((values > noise * values[-1]).sum()) - 1 if values[0] > -noise * values[-1] else 0


def check_for_lost_components(
    problem: Problem, columns: Moments, solution: Solution, n_wanted: int
) -> None:
    """Those that are lost because others swamp them, not because the data lacks them."""
    kernel = problem.kernel.base
    scaling = problem.kernel.scaling
    n_nonzero = solution.n_nonzero
    if problem.rows.weights:
        values = solution.eigenvalues
        mean_norm = solution.projection.mean_norm
        rounding = problem.kernel.rounding(problem.n_samples, values.max(initial=0), mean_norm)
        n_clear = int((_TOLERABLE * values > rounding).sum())
        n_needed = 1 if problem.wants_all else n_wanted
        if n_clear < n_needed and n_clear < _sampled_rank(problem):
            raise RoundingError(
                f"Only {n_clear} of {n_needed} components stand clear of rounding error, since a "
                "few rows have nearly all the weight. Cap the weights, or ask for fewer components."
            )
    if n_nonzero >= n_wanted or problem.wants_all or kernel.is_radial:
        return
    spread = columns.variance / scaling.units**2
    offsets = (columns.mean - (0 if scaling.shift is None else scaling.shift)) / scaling.units
    uneven = (spread + offsets**2).max() / spread.min(where=spread > 0, initial=np.inf)
    if kernel.has_coordinates and uneven > (1e10 if kernel.is_linear else 1e4):
        cause = "The columns differ widely in scale or offset. Set standardize=True"
    elif _sampled_rank(problem) > n_nonzero:
        cause = (
            "Rows far larger than the rest hide the other components. Drop or clip those rows, or "
            "use kernel='rbf'"
            if kernel.has_coordinates
            else "Compute the kernel in float64, from rows without outliers"
        )
    else:
        return
    raise RoundingError(
        f"Only {n_nonzero} of {n_wanted} components stand above rounding error in "
        f"{problem.kernel.dtype}. {cause}, or ask for fewer components."
    )
