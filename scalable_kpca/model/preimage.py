"""Pre-images: from a point in feature space back to a row of input."""

from dataclasses import dataclass, replace

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, dense, squared_norms
from ..data.inputs import check_finite
from ..data.moments import Moments, merge
from ..data.rows import Rows
from ..errors import InputError, MemoryLimitError
from ..kernels import RBF
from ..operators.covariance import panel_moments
from ..operators.features import Coordinates, Features, FourierFeatures, KernelFeatures
from ..operators.mapping import RowMap
from ..operators.matrix import KernelMatrix
from ..operators.projection import AffineMap, Projection
from ..operators.scaled_kernel import ScaledKernel
from ..parallel import costs
from ..parallel.memory import format_size, limit_for
from ..parallel.runner import Runner
from ..parallel.spans import spans
from ..solvers.low_rank import Approximation
from ..solvers.whitening import whitened
from .totals import total_of

_MOST_LANDMARKS = 2000
_LANDMARKS_WHEN_LARGE = 1000
_MOST_STEPS = 200


def _block_regression_moments(
    block: Matrix,
    start: int,
    projection: AffineMap,
    basis: Approximation,
    backend: Backend,
    weights: Array | None = None,
) -> Moments:
    """Joint moments of the features of the rows' scores, and of the rows."""
    panels = basis.features.panels(projection(block, backend), backend, 2 * costs.TILE_EDGE)
    joined = (
        np.column_stack([backend.host(panel) @ basis.whitener, dense(block[rows])])
        for rows, panel in panels
    )
    return panel_moments(joined, Backend(), weights)


def _ridge_by_cross_validation(sizes: Array, explained: Array, total: float, n_rows: int) -> float:
    """The ridge with the least generalised cross-validation error."""
    ridges = sizes.max(initial=1e-300) * np.logspace(-10, 0, 41)[:, None]
    shrunk = sizes / (sizes + ridges)
    residual = np.maximum(total - (shrunk * (2 - shrunk)) @ explained, 1e-12 * total)
    # Plain GCV undersmooths. Counting each degree of freedom 1.4 times is Kim and Gu's remedy.
    freedom = n_rows - 1 - 1.4 * shrunk.sum(axis=1)
    error = np.where(freedom > 0, residual / np.maximum(freedom, 1e-9) ** 2, np.inf)
    return float(ridges[np.argmin(error) if np.isfinite(error).any() else -1, 0])


def learn_inverse(
    matrix: KernelMatrix, projection: Projection, alpha: float | None
) -> tuple[AffineMap, float]:
    """Kernel ridge regression from scores to rows, with an intercept. Returns it and its alpha."""
    rows, runner, kernel = matrix.rows, matrix.runner, matrix.kernel.base
    if not projection.weights.shape[1]:
        raise InputError("There is no component to invert: the rows are all alike.")
    count = rows.n_rows if rows.n_rows <= _MOST_LANDMARKS else _LANDMARKS_WHEN_LARGE
    if runner.budget.spare(needed := costs.square_bytes(count + rows.n_columns, 8)) < 0:
        raise MemoryLimitError(
            f"fit_inverse_transform needs a memory_limit of {format_size(limit_for(needed))} for "
            f"{rows.n_columns:,} columns. Raise it, or reduce the columns."
        )
    backend = matrix.backend(rows.n_rows * count, row_bytes=16 * count)
    chosen = rows.gather(runner) if count == rows.n_rows else matrix.sample.first(count)
    points, kernel = projection(chosen, backend), kernel.without_view()
    if kernel.pairing == "chi2":
        kernel = RBF()  # the chi-squared kernels are undefined for negative scores
    elif not kernel.sees_whole_rows:  # a sum or a product, whose parts need the rows' columns
        kernel = RBF(0.25 / (points.var(axis=0).sum() or 1))
    own = whitened(ScaledKernel(kernel), points, rows.n_rows)
    points, *core = runner.passes.pin(
        "inverse",
        [points, own.whitener, own.signs],
        lambda earlier, *_: earlier.shape == points.shape and np.allclose(earlier, points),
    )
    basis = Approximation(KernelFeatures(own.features.kernel, points), *core)

    row_ns = projection.features.row_ns(rows, 16) + 3 * costs.scatter_ns(runner.speed_up, count)
    _, mean, scatter = (
        matrix.uncounted()
        .with_room_for(needed / 2)
        .total(
            "inverse map",
            _block_regression_moments,
            (projection.scores_alone(), basis, backend),
            row_ns,
            merge,
            costs.vector_bytes(2, projection.weights.shape[1]),
        )
    )

    rank, scatter = basis.whitener.shape[1], scatter * rows.mean_weight
    sizes, axes = np.linalg.eigh(scatter[:rank, :rank])
    real = sizes > 1e-13 * max(sizes[-1], 0)
    sizes, axes = sizes[real], axes[:, real]
    cross = axes.T @ scatter[:rank, rank:]
    if alpha is None:
        units = matrix.kernel.scaling.units
        total = float((scatter.diagonal()[rank:] / units**2).sum())
        explained = squared_norms(cross / units) / sizes
        alpha = _ridge_by_cross_validation(sizes, explained, total, rows.n_copies or rows.n_rows)
    slopes = axes @ (cross / (sizes + alpha)[:, None])
    offset = mean[:rank] @ slopes - mean[rank:]
    return AffineMap(basis.features, basis.whitener @ slopes, offset), float(alpha)


@dataclass(frozen=True)
class Denoiser:
    """Projects rows on the principal subspace and maps them back."""

    projection: Projection
    inverse: AffineMap | None
    column_means: Array

    def __post_init__(self) -> None:
        kernel, features = self.projection.kernel.base, self.projection.features
        is_known = isinstance(features, KernelFeatures | Coordinates) or (
            isinstance(features, FourierFeatures) and kernel.sees_whole_rows
        )
        if self.inverse is None and not (is_known and (kernel.is_gaussian or kernel.is_linear)):
            raise InputError(
                "denoise needs a learned map for this kernel, and so does score. Fit with "
                "fit_inverse_transform=True."
            )

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        projection = self.projection
        features, kernel = projection.features, projection.kernel.base
        scores = projection(X, backend)
        if kernel.is_linear and isinstance(features, KernelFeatures | Coordinates):
            axes, scaling = projection.weights, projection.kernel.scaling
            if isinstance(features, KernelFeatures):
                axes = scaling(features.points).T @ axes
            return self.column_means + scores @ (axes.T * scaling.units)
        # The gradient of a random Fourier kernel is much noisier than its value.
        iterates = kernel.is_gaussian and isinstance(features, KernelFeatures)
        if self.inverse is not None and not iterates:
            return self.inverse(scores, backend)
        search = _FixedPoint(projection, backend)
        pieces = spans(X.shape[0], max(6, min(backend.edge, costs.TILE_EDGE) ** 2 // features.rank))
        return np.concatenate([search.run(X[piece], scores[piece]) for piece in pieces])


def _block_distances(
    block: Matrix, start: int, denoiser: Denoiser, backend: Backend, weights: Array | float = 1
) -> tuple[float]:
    check_finite(block, start)
    return (float((weights * squared_norms(denoiser(block, backend) - dense(block))).sum()),)


def mean_distance(denoising: RowMap, rows: Rows, runner: Runner) -> float:
    """The mean squared distance from a row to its pre-image."""
    (total,) = total_of(_block_distances, denoising, rows, runner)
    return float(total / rows.n_rows)


class _FixedPoint:
    """Maximises g(z) = <φ(z), target> for the RBF kernel, by z ← z + ∇g / (2 gamma g).

    For a target Σ cᵢ φ(pᵢ) that is Mika's iteration, z ← Σ cᵢ k(z, pᵢ) pᵢ / Σ cᵢ k(z, pᵢ).
    """

    def __init__(self, projection: Projection, backend: Backend) -> None:
        self.projection, self.backend, kernel = projection, backend, projection.kernel
        self.gamma = float(kernel.base.gamma)
        # The search runs in scaled units, on dense rows and in float64.
        plain, features = ScaledKernel(kernel.base, FLOAT64), projection.features
        self.features: Features = replace(features, kernel=plain)
        if isinstance(features, KernelFeatures):
            self.features = KernelFeatures(plain, dense(kernel.scaling(features.points)))
        self.fill = self.features.filler(backend)

    def _values(self, Z: Array) -> Array:
        self.fill(Z, values := self.backend.empty((len(Z), self.features.rank), FLOAT64))
        return self.backend.host(values)

    def _height_and_step(self, Z: Array, target: Array) -> tuple[Array, Array]:
        """g, and ∇g / (2 gamma)."""
        values = self._values(Z)
        height = np.einsum("ij,ij->i", values, target)
        if isinstance(self.features, FourierFeatures):
            (cos, sin), (a, b) = np.hsplit(values, 2), np.hsplit(target, 2)
            return height, (b * cos - a * sin) @ self.features.frequencies.T / (2 * self.gamma)
        assert isinstance(self.features, KernelFeatures)
        return height, (values * target) @ self.features.points - height[:, None] * Z

    def _restart(self, target: Array) -> Array:
        """Where to try again when g vanishes: the best of some stored points, or the mean."""
        if isinstance(self.features, FourierFeatures):
            return np.zeros((len(target), len(self.features.frequencies)))
        assert isinstance(self.features, KernelFeatures)
        candidates = self.features.points[:: -(-self.features.rank // 64)]
        return candidates[np.argmax(target @ self._values(candidates).T, axis=1)]

    def run(self, X: Matrix, scores: Array) -> Array:
        projection = self.projection
        target = scores @ projection.weights.T + projection.mean_weights  # the mean, put back
        Z = np.array(dense(projection.kernel.scaling(X)))
        height, step = self._height_and_step(Z, target)
        if (lost := height < 1e-8).any():
            Z[lost] = self._restart(target[lost])
            height[lost], step[lost] = self._height_and_step(Z[lost], target[lost])
        stride = np.ones(len(Z))
        active = np.flatnonzero(height > 0)
        for _ in range(_MOST_STEPS):
            move = step[active] * (stride[active] / height[active])[:, None]
            moving = self.gamma * squared_norms(projection.kernel.base.view_of(move)) > 1e-12
            active, trial = active[moving], Z[active[moving]] + move[moving]
            if not len(active):
                break
            # Negative coefficients can make the plain iteration overshoot: then halve the step.
            new_height, new_step = self._height_and_step(trial, target[active])
            better = new_height >= height[active]
            stride[active] = np.where(better, np.minimum(1, 2 * stride[active]), stride[active] / 2)
            kept = active[better]
            Z[kept], height[kept], step[kept] = trial[better], new_height[better], new_step[better]
        return projection.kernel.scaling.inverse(Z)
