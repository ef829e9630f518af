"""A fitted model: everything that a model file holds."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..data.arrays import Array, DType, Matrix, squared_norms
from ..data.moments import Moments
from ..data.rows import Rows
from ..data.scaling import Scaling
from ..data.weights import Weighing
from ..errors import InputError
from ..operators.features import KernelFeatures
from ..operators.mapping import RowMap
from ..operators.projection import AffineMap, Projection
from ..parallel.runner import Runner
from .preimage import Denoiser
from .sums import Stream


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
        The largest relative eigenvalue error. None only in a model of an earlier release.
    score_error : float or None
        The largest relative error of a component's training scores.
    ties : tuple of tuples of int
        Components whose eigenvalues are within 1% of each other. Each one's scores are judged
        against their common span.
    data_passes : int or None
        How many times the fit read the input.
    total_variance_error : float
        The relative error of the total that `explained_variance_ratio_` divides by. It is 0
        unless the kernel is indefinite and there are thousands of rows.
    variance_error : float or None
        The share of the exact components' variance that the fitted ones miss. None only in a model
        of an earlier release.
    """

    __module__ = "scalable_kpca"  # so that pickles name only what is public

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


def whitening(eigenvalues: Array, n_samples: int) -> Array:
    """The factors that give scores unit variance. A null component's scores are zero already."""
    return np.sqrt(n_samples / np.where(eigenvalues > 0, eigenvalues, n_samples))


def _statistics(projection: Projection, variances: Array, X: Matrix, backend: Backend) -> Array:
    """Two columns: the reconstruction error and Hotelling's T²."""
    both, is_nonzero = projection.scores_and_error(X, backend), variances > 0
    standardised = both[:, :-1][:, is_nonzero] / np.sqrt(variances[is_nonzero])
    values = np.column_stack([both[:, -1], squared_norms(standardised)])
    return np.where(np.isnan(values), np.inf, values)  # which overflow leaves, as inf - inf


@dataclass(frozen=True)
class Model:
    projection: Projection
    eigenvalues: Array
    trace: float  # of the centred Gram matrix
    columns: Moments
    gamma: float
    dtype: DType
    report: Report
    eigenvectors: Array | None = None
    inverse: AffineMap | None = None
    alpha: float | None = None
    stream: Stream | None = None
    rows: Matrix | None = None  # the training rows of an exact fit, unless they are its points
    mean_weight: float = 1.0  # that eigenvalues and all sums over rows have been divided by
    encoding: dict[str, Any] | None = None  # how a command made the features from a file
    whiten: bool = False
    spare: tuple[Array, Array] | None = None  # the next eigenvalues and weights, for an update

    @property
    def n_samples(self) -> int:
        return round(self.columns.n_rows)

    @property
    def rounding_floor(self) -> float:
        projection = self.projection
        return projection.kernel.rounding_floor(self.n_samples, self.trace, projection.mean_norm)

    @property
    def scoring(self) -> Projection:
        """What gives the scores that a user sees."""
        if not self.whiten:
            return self.projection
        return self.projection.times(whitening(self.eigenvalues, self.n_samples))

    @property
    def unscoring(self) -> AffineMap | None:
        """The learned inverse, for such scores."""
        if not (self.whiten and self.inverse):
            return self.inverse
        factors = whitening(self.eigenvalues, self.n_samples)
        kernel = replace(self.inverse.kernel, scaling=Scaling(scale=factors))
        features = KernelFeatures(kernel, factors * self.inverse.features.landmarks)
        return replace(self.inverse, features=features)

    def stored_rows(self, runner: Runner) -> Rows | None:
        """The points of an exact model, whose mean holds each one's share of the weight."""
        points = self.projection.features.landmarks
        if self.eigenvectors is None or points is None:
            return None
        shares = Rows.in_memory(self.projection.mean_weights[:, None], runner)
        return Weighing.of(shares, runner).applied_to(Rows.in_memory(points, runner), runner)

    def detached_from(self, X: Matrix) -> "Model":
        """This model, with its own copy of `X` if it holds the caller's."""
        if self.rows is not None and self.rows is X:
            return replace(self, rows=self.rows.copy())
        features = self.projection.features.detached_from(X)
        return replace(self, projection=replace(self.projection, features=features))

    def statistics_map(self, dtype: DType) -> RowMap:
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
        return RowMap(denoiser, self.projection.features, width, dtype, "de-noising", repeats=20)
