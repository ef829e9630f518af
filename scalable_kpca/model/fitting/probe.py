"""The second step of a fit: a look at the kernel on a few rows, and the `Problem` that follows."""

from dataclasses import replace

import numpy as np

from ...backends.base import Backend
from ...data.arrays import Array, Matrix
from ...errors import InputError, KernelWarning, warn
from ...operators.linear_term import LinearTerm, has_linear_term
from ...operators.matrix import KernelMatrix
from ...parallel import costs
from ...parallel.threads import blas_threads
from ...solvers.problem import Problem
from .description import Description
from .gamma import median_gamma
from .settings import Settings

# A kernel that calls Python for each value is probed on only so many rows.
_SLOW_PROBE_ROWS = 8
# A small fit is probed on fewer rows. So many pairs for each row show whether rows have neighbours.
_PAIRS_PER_ROW = 5
_LEAST_PROBE_ROWS = 64
# A precomputed matrix may differ from its transpose by this share of its largest entry.
_MOST_ASYMMETRY = 1e-4
# Centring cancels nearly all of the kernel if it leaves less than this share of it.
_LEAST_CENTRED_SHARE = 1e-3

# A kernel is narrow if its mean value between different rows is below this share of k(x, x).
_NARROW_SIMILARITY = 1e-3
# It is nearly constant if that mean is above this share.
_CONSTANT_SIMILARITY = 1 - 1e-6
# Fewer pairs of different rows say too little about gamma.
_LEAST_PAIRS = 12

# Landmarks soon span fewer columns than the first number. With more than the second, eigh is slow.
_LEAST_WIDE_COLUMNS = 100
_MOST_WIDE_COLUMNS = 4096
# With fewer rows for each column, a landmark on each axis saves little.
_ROWS_PER_COLUMN = 8
# A spectrum is flat if its median is at least this share of its value a twentieth of the way down.
_FLAT_SHARE = 0.1


@blas_threads(1)  # Idle threads would spin after these small products, and slow the first pass.
def pose(settings: Settings, data: Description) -> Problem:
    matrix = data.matrix
    kernel = matrix.kernel.base
    most_components = matrix.rows.n_columns if kernel.is_linear else matrix.size
    problem = Problem(
        matrix,
        n_components=min(settings.count or most_components, matrix.size),
        tol=settings.tol,
        score_tol=settings.score_tol,
        variance_tol=settings.variance_tol,
        max_iter=settings.max_iter,
        wants_all=settings.n_components is None,
    )
    # A kernel that is yet to be learned has no values to look at.
    return problem if kernel.is_learned else _probed(problem, data)


def _probe_rows(matrix: KernelMatrix) -> int:
    if matrix.value_ns >= costs.PYTHON_VALUE_NS:
        return _SLOW_PROBE_ROWS
    if not matrix.kernel.base.has_coordinates:  # Its values are cheap, and must be checked.
        return costs.PROBE_ROWS
    enough = np.sqrt(2 * _PAIRS_PER_ROW * matrix.size)
    return int(np.clip(enough, _LEAST_PROBE_ROWS, costs.PROBE_ROWS))


def _probed(problem: Problem, data: Description) -> Problem:
    matrix = data.matrix
    kernel = matrix.kernel.base
    X = matrix.sample.first(_probe_rows(matrix))
    gram = matrix.kernel.in_float64().matrix(X, X)
    largest = abs(gram).max()
    if not kernel.has_coordinates and abs(gram - gram.T).max() > _MOST_ASYMMETRY * largest:
        raise InputError(
            "A precomputed matrix must be symmetric. Give both of its triangles, with the rows in "
            "the order of the columns."
        )
    is_narrow = False
    if kernel.is_radial:
        similarity = _similarity(matrix, X, gram / (largest or 1))
        if similarity is not None:
            _warn_of_gamma(data, X, similarity)
            is_narrow = similarity < _NARROW_SIMILARITY
    centred_variance = abs(gram.diagonal().mean() - gram.mean())
    return replace(
        problem,
        is_narrow=is_narrow,
        is_wide=not is_narrow and _is_wide(matrix, X, gram),
        centring_cancels=bool(centred_variance < _LEAST_CENTRED_SHARE * largest),
    )


def _similarity(matrix: KernelMatrix, X: Matrix, gram: Array) -> float | None:
    """The mean kernel value between different rows. Equal ones are alike at any gamma."""
    seen = matrix.kernel.base.view_of(matrix.kernel.scaling(X))
    # Rows that differ almost surely differ in this arbitrary combination of their columns.
    signature = seen @ np.cos(np.arange(1, seen.shape[1] + 1))
    are_different = np.abs(signature[:, None] - signature) > 1e-12 * np.abs(signature)
    if np.count_nonzero(are_different) < _LEAST_PAIRS:
        return None
    return float(gram[are_different].mean())


def _warn_of_gamma(data: Description, X: Matrix, similarity: float) -> None:
    n_rows = data.matrix.size
    # Among many rows, it is enough that all the others together weigh less than a row itself.
    least_total = 1 if n_rows >= costs.PROBE_ROWS else 1e-2
    if similarity * n_rows < least_total:
        fault = "too large for this data: the kernel matrix is nearly the identity"
    elif similarity > _CONSTANT_SIMILARITY:
        fault = "too small for this data: the kernel matrix is nearly constant"
    else:
        return
    warn(
        f"gamma={data.gamma:.3g} is {fault}, so the components mean little. Try "
        f"gamma={median_gamma(data.matrix.kernel, X):.3g} (gamma='median'), or standardize=True.",
        KernelWarning,
    )


def _is_wide(matrix: KernelMatrix, X: Matrix, gram: Array) -> bool:
    """Whether the linear term holds much of the kernel, and no few directions hold its variance."""
    kernel = matrix.kernel.in_float64()
    width = X.shape[1]
    most_columns = min(_MOST_WIDE_COLUMNS, matrix.size / _ROWS_PER_COLUMN)
    if not (_LEAST_WIDE_COLUMNS <= width <= most_columns and has_linear_term(kernel)):
        return False
    origin = kernel.scaling.inverse(np.zeros((1, width)))
    at_origin = kernel.matrix(np.vstack([X, origin]), origin)
    mean_value = gram[np.triu_indices(len(X), 1)].mean()
    is_one_cloud = 2 * at_origin[:-1].mean() ** 2 > mean_value * at_origin[-1, 0]
    points, heights = LinearTerm(kernel).at(X, Backend())
    linear_term = heights[:, None] * points
    values = np.linalg.eigvalsh(linear_term @ linear_term.T)[::-1]
    rank = min(X.shape)
    return bool(is_one_cloud and values[rank // 2] > _FLAT_SHARE * values[rank // 20])
