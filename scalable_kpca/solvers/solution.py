"""What a solver returns: eigenpairs, with what is known of their error."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Array
from ..operators.gram import CentredGram
from ..operators.projection import Projection

# As in scikit-learn, an eigenvalue below this fraction of the largest counts as zero.
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Solution:
    """Eigenpairs of the centred Gram matrix, in any order and with any signs.

    Build one with `from_eigenvectors`. Ordering, signs, null components and warnings are applied
    afterwards, in the same way for every solver.

    Attributes
    ----------
    eigenvalues : ndarray
    projection : Projection
        It maps a row to its coordinates on the axes Σ vᵢ φ(xᵢ), whose length is √λ.
    eigenvectors : ndarray or None
        An exact solver gives the unit vectors v.
    products : ndarray or None
        K̃ v, which is the projection of the training rows, if the solver has come by it.
    converged : bool
    estimated_error, score_error, variance_error : float or None
        These are as in `Report`.
    solver : str or None
        The solver that ran, if it was not the one that was called.
    trace : float or None
        The trace of the centred Gram matrix, if the solver has it.
    trace_error : float or None
        The relative error of the positive part of that trace. It is None while that is put off.
    rounding_errors : ndarray or None
        The eigenvalues' relative rounding errors, if they are not those of a Gram matrix.
    core : pair of ndarray, or None
        The normalization and signs of an indefinite approximation. Its landmarks do not give them.
    groups : tuple of float
        This is as in `Report`.
    """

    eigenvalues: Array
    projection: Projection
    eigenvectors: Array | None = None
    products: Array | None = None
    converged: bool = True
    estimated_error: float | None = None
    solver: str | None = None
    score_error: float | None = None
    trace: float | None = None
    trace_error: float | None = 0
    rounding_errors: Array | None = None
    variance_error: float | None = None
    core: tuple[Array, Array] | None = None
    groups: tuple[float, ...] = ()

    @property
    def has_eigenvectors(self) -> bool:
        """Whether it has an entry for each training row, as the exact solvers' answers do."""
        return self.eigenvectors is not None

    @property
    def n_nonzero(self) -> int:
        """The number of eigenvalues that are not zero."""
        return int(np.count_nonzero(self.eigenvalues))

    def with_error(self, error: float) -> "Solution":
        """With this eigenvalue error, which is unknown if it is infinite."""
        if np.isinf(error):
            return replace(self, estimated_error=None, score_error=None)
        # An eigenvalue's error goes as the square of its scores'.
        return replace(self, estimated_error=float(error), score_error=float(error) ** 0.5)

    @classmethod
    def from_eigenvectors(
        cls,
        gram: CentredGram,
        eigenvalues: Array,
        eigenvectors: Array,
        *,
        converged: bool = True,
        estimated_error: float | None = None,
    ) -> "Solution":
        """A solution from eigenvalues of `problem.gram()` and unit eigenvectors, as columns."""
        projection = dual_projection(gram, eigenvectors, gram.row_means)
        return cls(eigenvalues, projection, eigenvectors, None, converged, estimated_error)


def dual_projection(gram: CentredGram, eigenvectors: Array, row_means: Array) -> Projection:
    """Scores as sums over the training rows, with the centring folded into the coefficients."""
    size = len(row_means)
    if gram.weights is None:
        shares = np.full(size, 1 / size)
        axes = eigenvectors - eigenvectors.mean(axis=0, dtype=float)
    else:
        shares = gram.weights / size
        axes = np.sqrt(gram.weights)[:, None] * eigenvectors
        axes -= np.outer(shares, axes.sum(axis=0))
    return Projection(gram.features, axes, row_means @ axes, shares, float(shares @ row_means))


def null_threshold(solution: Solution, n_samples: int) -> float:
    """The size up to which an eigenvalue counts as zero."""
    if solution.rounding_errors is not None:  # Such a solver has set its null eigenvalues to zero.
        return 0
    largest = solution.eigenvalues.max(initial=0)
    projection = solution.projection
    floor = projection.kernel.rounding_floor(n_samples, largest, projection.mean_norm)
    return max(floor, _NEGLIGIBLE * largest)


def nonzero_eigenvalues(solution: Solution, n_samples: int) -> Array:
    """Those that stand above `null_threshold`, largest first."""
    values = solution.eigenvalues
    return np.sort(values[values > null_threshold(solution, n_samples)])[::-1]


def rounding_error(solution: Solution, n_samples: int, count: int) -> float:
    """The relative error that rounding may leave in the `count` largest eigenvalues.

    It is 1 if any of them cannot be told from zero.
    """
    order = np.argsort(-solution.eigenvalues, kind="stable")[:count]
    if solution.rounding_errors is not None:
        return float(solution.rounding_errors[order].max(initial=0))
    values = solution.eigenvalues[order]
    if len(values) == 0:
        return 0.0
    smallest = abs(values).min()
    if smallest <= null_threshold(solution, n_samples):
        return 1.0
    projection = solution.projection
    return projection.kernel.rounding(n_samples, values[0], projection.mean_norm) / smallest


def normalised(solution: Solution, n_samples: int, count: int) -> Solution:
    """Exactly `count` components, largest first, on unit axes. Null ones are all zeros."""
    order = np.argsort(-solution.eigenvalues, kind="stable")[:count]
    values = np.asarray(solution.eigenvalues[order], dtype=np.float64)
    is_nonzero = values > null_threshold(solution, n_samples)
    lengths = np.sqrt(np.where(is_nonzero, values, np.inf))
    n_lacking = count - len(order)

    def padded(array: Array) -> Array:
        if not n_lacking:
            return array
        return np.concatenate([array, np.zeros((*array.shape[:-1], n_lacking), array.dtype)], -1)

    def selected(array: Array | None) -> Array | None:
        return None if array is None else padded(array[..., order])

    projection = solution.projection.times(1 / lengths, order)
    projection = replace(
        projection,
        weights=padded(projection.weights),
        offset=padded(projection.offset),
        frame=None if projection.frame is None else padded(projection.frame),
    )
    return replace(
        solution,
        eigenvalues=padded(np.where(is_nonzero, values, 0)),
        projection=projection,
        eigenvectors=selected(solution.eigenvectors),
        products=selected(solution.products),
        rounding_errors=selected(solution.rounding_errors),
    )
