"""A fitted model: everything that a model file holds."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..data.arrays import Array, DType, Matrix, squared_norms
from ..data.moments import Moments
from ..data.rows import Rows
from ..data.weights import Weighing
from ..errors import InputError
from ..operators.mapping import RowMap
from ..operators.projection import AffineMap, Projection
from ..operators.scaled_kernel import ScaledKernel
from ..parallel.runner import Runner
from .preimage import Denoiser
from .sums import Stream

# De-noising a row takes about so many evaluations of its features.
_DENOISING_REPEATS = 20


@dataclass(frozen=True)
class Report:
    """What a fit did.

    Attributes
    ----------
    solver : str
        The solver that gave the result.
    rank : int
        The number of landmarks or features; for an exact solver, of rows.
    passes : int
        Passes over the kernel, those of abandoned attempts too: N x N for exact solvers, N x rank
        for the others.
    converged : bool
        False if the accuracy asked for was missed, which also gives a warning.
    seconds : float
        The time that the fit took.
    estimated_error : float or None
        The largest relative eigenvalue error. None if it is unknown, and may be of any size.
    score_error : float or None
        The largest relative error of a component's training scores.
    ties : tuple of tuples of int
        Components whose eigenvalues are within 1% of each other. Each one's scores are judged
        against their common span.
    data_passes : int or None
        How many times the fit read the input.
    total_variance_error : float
        The relative error of the total that `explained_variance_ratio_` divides by. It is 0
        unless the kernel is indefinite, and the rows are too many to find all its eigenvalues.
    variance_error : float or None
        The share of the exact components' variance that the fitted ones miss.
    groups : tuple of float
        With the diffusion kernel: the number of rows, or their weight, in each group that the walk
        cannot leave, largest first. Connected rows are one group.
    """

    # Pickles must name only public modules.
    __module__ = "scalable_kpca"

    solver: str
    rank: int
    passes: int
    converged: bool
    seconds: float
    estimated_error: float | None
    score_error: float | None = None
    ties: tuple[tuple[int, ...], ...] = ()
    data_passes: int | None = None
    total_variance_error: float = 0.0
    variance_error: float | None = None
    groups: tuple[float, ...] = ()


class Origin(NamedTuple):
    """How a model began, which every update goes by.

    Attributes
    ----------
    is_fit : bool
        Whether it began with `fit`, and not with `partial_fit`.
    spread : float
        The total variance of the rows that gamma was taken from.
    choices : dict
        The `Settings.choices`. It is empty for a model of an earlier release.
    """

    is_fit: bool
    spread: float
    choices: dict[str, Any]


def total_spread(columns: Moments, kernel: ScaledKernel) -> float:
    """The sum of the columns' variances, in the units that the kernel sees."""
    return float((columns.variance / kernel.scaling.units**2).sum())


def whitening(eigenvalues: Array, n_samples: int) -> Array:
    """The factors that give scores unit variance. A null component's scores are zero already."""
    return np.sqrt(n_samples / np.where(eigenvalues > 0, eigenvalues, n_samples))


def _statistics(projection: Projection, variances: Array, X: Matrix, backend: Backend) -> Array:
    """Two columns: the reconstruction error and Hotelling's T²."""
    both = projection.scores_and_error(X, backend)
    is_nonzero = variances > 0
    standardised = both[:, :-1][:, is_nonzero] / np.sqrt(variances[is_nonzero])
    values = np.column_stack([both[:, -1], squared_norms(standardised)])
    # An overflow leaves inf - inf, which is NaN.
    return np.where(np.isnan(values), np.inf, values)


def _inverted(inverse: AffineMap, unmixing: Array, scores: Matrix, backend: Backend) -> Array:
    return inverse(scores @ unmixing, backend)


@dataclass(frozen=True)
class Model:
    """The result of a fit or of an update.

    Attributes
    ----------
    projection : Projection
        It gives the scores on the eigenvectors.
    scoring : Projection
        It gives the columns that a user sees: those scores, whitened and rotated.
    trace : float
        The sum of the centred Gram matrix's positive eigenvalues.
    is_trace_put_off : bool
        If so, `trace` is only a lower bound, and `with_total_variance` gives the true one.
    rows : matrix or None
        The training rows of an exact fit, unless they are the points of its projection.
    row_weights : ndarray or None
        The weights of those rows, over their mean. It is None if they are unknown.
    mean_weight : float
        The eigenvalues, and all sums over rows, have been divided by it.
    encoding : dict or None
        How a command made the features from a file.
    spare : pair of ndarray, or None
        The eigenvalues and weights of the next components, for an update.
    core : pair of ndarray, or None
        The normalization and signs of an indefinite approximation, for an update.
    rotation : ndarray or None
        The rotation by which an update has brought the components onto the earlier columns.
    """

    projection: Projection
    eigenvalues: Array
    trace: float
    columns: Moments
    gamma: float
    dtype: DType
    report: Report
    origin: Origin
    eigenvectors: Array | None = None
    inverse: AffineMap | None = None
    alpha: float | None = None
    stream: Stream | None = None
    rows: Matrix | None = None
    row_weights: Array | None = None
    mean_weight: float = 1.0
    encoding: dict[str, Any] | None = None
    whiten: bool = False
    spare: tuple[Array, Array] | None = None
    core: tuple[Array, Array] | None = None
    rotation: Array | None = None
    is_trace_put_off: bool = False
    scoring: Projection = field(init=False)

    def __post_init__(self) -> None:
        scoring = self.projection.times(self.scales) if self.whiten else self.projection
        if self.rotation is not None:
            scoring = scoring.rotated(self.rotation)
        object.__setattr__(self, "scoring", scoring)

    @property
    def n_samples(self) -> int:
        return round(self.columns.n_rows)

    @property
    def has_eigenvectors(self) -> bool:
        """Whether it has an entry for each training row, as an exact model does."""
        return self.eigenvectors is not None

    @property
    def rounding_floor(self) -> float:
        projection = self.projection
        return projection.kernel.rounding_floor(self.n_samples, self.trace, projection.mean_norm)

    @property
    def scales(self) -> Array:
        """What each component's scores are multiplied by, before any rotation."""
        if self.whiten:
            return whitening(self.eigenvalues, self.n_samples)
        return np.ones(len(self.eigenvalues))

    @property
    def mixing(self) -> Array:
        """The matrix from the components' scores to the columns that a user sees."""
        if self.rotation is None:
            return np.diag(self.scales)
        return self.scales[:, None] * self.rotation

    @property
    def column_variances(self) -> Array:
        """The part of the variance in feature space that each column explains."""
        variances = self.eigenvalues / self.n_samples
        return variances if self.rotation is None else variances @ self.rotation**2

    def inverse_map(self, dtype: DType) -> RowMap:
        """The learned inverse, for the columns that a user sees."""
        assert self.inverse
        function = partial(_inverted, self.inverse, self.mixing.T / self.scales**2)
        return replace(self.inverse.row_map(dtype, "inverting"), function=function)

    def stored_rows(self, runner: Runner) -> Rows | None:
        """The training rows of an exact model, with their weights, if they are its points."""
        points = self.projection.features.landmarks
        if not self.has_eigenvectors or points is None:
            return None
        # The weights that give the mean in feature space are each row's share of all the weight.
        shares = Rows.in_memory(self.projection.mean_weights[:, None], runner)
        return Weighing.of(shares, runner).applied_to(Rows.in_memory(points, runner), runner)

    def detached_from(self, X: Matrix) -> "Model":
        """This model, with a copy of `X` if it holds the caller's."""
        if self.rows is not None and self.rows is X:
            return replace(self, rows=self.rows.copy())
        features = self.projection.features.detached_from(X)
        return replace(self, projection=replace(self.projection, features=features))

    def statistics_map(self, dtype: DType) -> RowMap:
        if self.projection.kernel.base.is_learned:
            raise InputError(
                "The diffusion kernel takes a far row for its nearest landmarks, so neither "
                "reconstruction_error nor a NoveltyDetector would see it. Use kernel='rbf'."
            )
        if not self.projection.kernel.base.has_coordinates:
            raise InputError(
                "The reconstruction error needs k(x, x), which a precomputed kernel does not "
                "give. Pass the kernel as a callable or a Kernel object."
            )
        function = partial(_statistics, self.projection, self.eigenvalues / self.n_samples)
        return RowMap(function, self.projection.features, 2, dtype, "scoring")

    def denoising_map(self, dtype: DType) -> RowMap:
        denoiser = Denoiser(self.projection, self.inverse, self.columns.mean)
        width = len(self.columns.mean)
        features = self.projection.features
        return RowMap(denoiser, features, width, dtype, "de-noising", _DENOISING_REPEATS)
