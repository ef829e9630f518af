"""What rounding does to a fit: more precision where that helps, and an error where none does."""

from dataclasses import replace

import numpy as np

from ...data.arrays import FLOAT32, FLOAT64, TINY
from ...data.moments import Moments
from ...errors import RoundingError
from ...parallel import costs
from ...solvers.linear import LinearPCA
from ...solvers.planning.exact import suits_pca
from ...solvers.problem import Problem
from ...solvers.solution import Solution
from .settings import Settings

# Unless tol is given, rounding may change an eigenvalue by this share, in each precision.
_USUAL_ROUNDING = {FLOAT32: 1e-3, FLOAT64: 1e-9}
# No tolerance asks for less rounding than this.
_LEAST_ROUNDING = 1e-10
# A component stands clear of rounding if that changes its eigenvalue by less than this share.
_CLEAR_ROUNDING = 1e-3

# An eigenvalue below this share of the largest does not count towards a rank, in each precision.
_RANK_NOISE = {FLOAT32: 1e-5, FLOAT64: 1e-9}
# The rank of a kernel in Python is probed with only so many rows.
_SLOW_PROBE_ROWS = 30
# Columns whose mean squares differ by more than this factor are blamed for lost components.
_UNEVEN = 1e4
_UNEVEN_IF_LINEAR = 1e10


def allowed_rounding(problem: Problem) -> float:
    """The relative error from rounding that an eigenvalue may have."""
    allowed = problem.tol or _USUAL_ROUNDING[problem.kernel.dtype]
    if problem.score_tol:
        allowed = min(allowed, problem.score_tol / 10)
    return max(allowed, _LEAST_ROUNDING)


def finer(settings: Settings, problem: Problem) -> tuple[Settings, Problem] | None:
    """The same fit by a route that keeps more digits, if there is one."""
    kernel = problem.kernel
    may_be_pca = kernel.base.is_linear and not settings.solver.has_fixed_features
    if may_be_pca and suits_pca(problem.workload):
        return replace(settings, solver=LinearPCA()), problem
    # The values of a precomputed kernel are already rounded.
    if kernel.dtype == FLOAT32 and kernel.base.has_coordinates:
        matrix = replace(problem.matrix, kernel=kernel.in_float64())
        return settings, replace(problem, matrix=matrix)
    return None


def _sampled_rank(problem: Problem) -> int:
    """A lower bound on the rank of the centred Gram matrix. It is 0 for an indefinite one."""
    is_slow = problem.value_cost >= costs.PYTHON_VALUE_NS
    count = _SLOW_PROBE_ROWS if is_slow else costs.PROBE_ROWS
    if problem.rows.weights:  # A weighted sample would hold the heavy rows alone.
        spaced = np.unique(np.linspace(0, problem.n_samples - 1, count).astype(int))
        X = problem.rows.take(spaced, problem.matrix.runner)
    else:
        X = problem.sample(count)

    # Once the rows have one length in feature space, no outlier can hide the rank.
    gram = problem.kernel.in_float64().matrix(X, X)
    lengths = np.sqrt(np.maximum(abs(gram.diagonal()), TINY))
    values = np.linalg.eigvalsh(gram / lengths / lengths[:, None])
    noise = _RANK_NOISE[problem.kernel.dtype] * values[-1]
    if values[0] > -noise:
        return int((values > noise).sum()) - 1  # Centring may take one dimension away.
    return 0


def _check_for_dominant_weights(problem: Problem, solution: Solution, n_wanted: int) -> None:
    values = solution.eigenvalues
    mean_norm = solution.projection.mean_norm
    rounding = problem.kernel.rounding(problem.n_samples, values.max(initial=0), mean_norm)
    n_clear = int((_CLEAR_ROUNDING * values > rounding).sum())
    n_needed = 1 if problem.wants_all else n_wanted
    if n_clear < n_needed and n_clear < _sampled_rank(problem):
        raise RoundingError(
            f"Only {n_clear} of {n_needed} components stand clear of rounding error, since a "
            "few rows have nearly all the weight. Cap the weights, or ask for fewer components."
        )


def _are_columns_uneven(problem: Problem, columns: Moments) -> bool:
    """Whether the largest mean square of a column dwarfs the smallest variance of one."""
    scaling = problem.kernel.scaling
    shift = 0 if scaling.shift is None else scaling.shift
    variances = columns.variance / scaling.units**2
    offsets = (columns.mean - shift) / scaling.units
    largest = (variances + offsets**2).max()
    smallest = variances.min(where=variances > 0, initial=np.inf)
    limit = _UNEVEN_IF_LINEAR if problem.kernel.base.is_linear else _UNEVEN
    return bool(largest / smallest > limit)


def _cause_of_loss(problem: Problem, columns: Moments, n_nonzero: int) -> str | None:
    """Why there are no more components, and the remedy. It is None if the data has no more."""
    has_coordinates = problem.kernel.base.has_coordinates
    if has_coordinates and _are_columns_uneven(problem, columns):
        return "The columns differ widely in scale or offset. Set standardize=True"
    if _sampled_rank(problem) <= n_nonzero:
        return None
    if has_coordinates:
        return (
            "Rows far larger than the rest hide the other components. Drop or clip those rows, or "
            "use kernel='rbf'"
        )
    return "Compute the kernel in float64, from rows without outliers"


def check_for_lost_components(
    problem: Problem, columns: Moments, solution: Solution, n_wanted: int
) -> None:
    """Refuse a fit that lacks components because others swamp them, though the data has them."""
    if problem.rows.weights:
        _check_for_dominant_weights(problem, solution, n_wanted)
    n_nonzero = solution.n_nonzero
    if n_nonzero >= n_wanted or problem.wants_all or problem.kernel.base.is_radial:
        return
    cause = _cause_of_loss(problem, columns, n_nonzero)
    if cause is not None:
        raise RoundingError(
            f"Only {n_nonzero} of {n_wanted} components stand above rounding error in "
            f"{problem.kernel.dtype}. {cause}, or ask for fewer components."
        )
