"""Pre-images: from a point in feature space back to a row of input."""

from dataclasses import dataclass, replace

import numpy as np

from .arrays import FLOAT64, Array, Matrix, dense, spans, squared_norms
from .engine.covariance import panel_moments
from .engine.features import Features, FourierFeatures, KernelFeatures, Tiling
from .engine.moments import Moments, merge
from .engine.space import Space
from .errors import InputError, MemoryLimitError
from .kernels import RBF, Linear
from .kernels.external import Pairwise
from .problem import Problem
from .projection import AffineMap, Projection
from .solvers.low_rank import Approximation
from .solvers.nystrom import whitened

_MOST_LANDMARKS = 2000
_LANDMARKS_WHEN_LARGE = 1000
_MOST_STEPS = 200


def _block_regression_moments(
    block: Matrix, start: int, projection: Projection, basis: Approximation, tiling: Tiling
) -> Moments:
    """Joint moments of the features of the rows' scores, and of the rows."""
    tiles = basis.features.tiles(projection(block, tiling), tiling, height=2 * tiling.edge)
    return panel_moments(
        np.column_stack([tile @ basis.whitener, dense(block[rows])]) for rows, _, tile in tiles
    )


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
    problem: Problem, projection: Projection, alpha: float | None
) -> tuple[AffineMap, float]:
    """Kernel ridge regression from scores to rows, with an intercept. Returns it and its alpha."""
    rows, runner, kernel = problem.rows, problem.runner, problem.space.kernel
    if not projection.weights.shape[1]:
        raise InputError("There is no component to invert: the rows are all alike.")
    count = rows.n_rows if rows.n_rows <= _MOST_LANDMARKS else _LANDMARKS_WHEN_LARGE
    if runner.budget.spare(needed := 64 * (count + rows.n_columns) ** 2) < 0:
        raise MemoryLimitError(
            f"fit_inverse_transform needs a memory_limit of {needed / 0.75e6:,.0f} MB for "
            f"{rows.n_columns:,} columns. Raise it, or reduce the columns."
        )
    if isinstance(kernel, Pairwise) and isinstance(kernel.metric, str):
        kernel = RBF()  # the chi-squared kernels are undefined for negative scores
    tiling = Tiling.choose(runner, rows.n_rows * count, rows.row_bytes + 16 * count)
    chosen = rows.gather(runner) if count == rows.n_rows else problem.sample.first(count)
    basis = whitened(Space(kernel), projection(chosen, tiling), rows.n_rows)

    cost = projection.features.nanoseconds(rows, 16) + count**2 / 12
    shared = runner.share(projection), runner.share(basis)
    blocks = rows.blocks(runner, cost, row_bytes=16 * projection.weights.shape[1])
    jobs = [rows.job(_block_regression_moments, block, *shared, tiling) for block in blocks]
    narrowed = runner.with_room_for(needed / 2)
    _, mean, scatter = problem.passes.remember(
        ("inverse", projection.weights), lambda: narrowed.total(jobs, "inverse map", merge)
    )

    rank = basis.whitener.shape[1]
    sizes, axes = np.linalg.eigh(scatter[:rank, :rank])
    real = sizes > 1e-13 * max(sizes[-1], 0)
    sizes, axes = sizes[real], axes[:, real]
    cross = axes.T @ scatter[:rank, rank:]
    if alpha is None:
        units = 1 if problem.space.scale is None else problem.space.scale
        total = float((scatter.diagonal()[rank:] / units**2).sum())
        explained = squared_norms(cross / units) / sizes
        alpha = _ridge_by_cross_validation(sizes, explained, total, rows.n_rows)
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
        if self.inverse is None and not isinstance(self.projection.space.kernel, RBF | Linear):
            raise InputError(
                "denoise needs a learned map for this kernel. Fit with fit_inverse_transform=True."
            )

    def __call__(self, X: Matrix, tiling: Tiling) -> Array:
        projection = self.projection
        features, kernel = projection.features, projection.space.kernel
        scores = projection(X, tiling)
        if isinstance(kernel, Linear) and isinstance(features, KernelFeatures):
            axes = (projection.space.scaled(features.points).T @ projection.weights).T
            scale = 1 if projection.space.scale is None else projection.space.scale
            return self.column_means + scores @ (axes * scale)
        # The gradient of a random Fourier kernel is much noisier than its value.
        iterates = isinstance(kernel, RBF) and isinstance(features, KernelFeatures)
        if self.inverse is not None and not iterates:
            return self.inverse(scores, tiling)
        search = _FixedPoint(projection, tiling)
        pieces = spans(X.shape[0], max(6, tiling.edge**2 // features.rank))
        return np.concatenate([search.run(X[piece], scores[piece]) for piece in pieces])


class _FixedPoint:
    """Maximises g(z) = <φ(z), target> for the RBF kernel, by z ← z + ∇g / (2 gamma g).

    For a target Σ cᵢ φ(pᵢ) that is Mika's iteration, z ← Σ cᵢ k(z, pᵢ) pᵢ / Σ cᵢ k(z, pᵢ).
    """

    def __init__(self, projection: Projection, tiling: Tiling) -> None:
        self.projection, self.loops, space = projection, tiling.loops, projection.space
        self.gamma = float(space.kernel.gamma)
        # The search runs in scaled units, on dense rows and in float64.
        plain, features = Space(space.kernel, FLOAT64), projection.features
        self.features: Features = replace(features, space=plain)
        if isinstance(features, KernelFeatures):
            self.features = KernelFeatures(plain, dense(space.scaled(features.points)))
        self.fill = self.features._filler(slice(None), self.loops)

    def _values(self, Z: Array) -> Array:
        values = np.empty((len(Z), self.features.rank))
        self.fill(self.features._prepare(Z), values)
        return values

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
        Z = np.array(dense(projection.space.scaled(X)))
        height, step = self._height_and_step(Z, target)
        if (lost := height < 1e-8).any():
            Z[lost] = self._restart(target[lost])
            height[lost], step[lost] = self._height_and_step(Z[lost], target[lost])
        stride = np.ones(len(Z))
        active = np.flatnonzero(height > 0)
        for _ in range(_MOST_STEPS):
            move = step[active] * (stride[active] / height[active])[:, None]
            moving = self.gamma * squared_norms(move) > 1e-12
            active, trial = active[moving], Z[active[moving]] + move[moving]
            if not len(active):
                break
            # Negative coefficients can make the plain iteration overshoot: then halve the step.
            new_height, new_step = self._height_and_step(trial, target[active])
            better = new_height >= height[active]
            stride[active] = np.where(better, np.minimum(1, 2 * stride[active]), stride[active] / 2)
            kept = active[better]
            Z[kept], height[kept], step[kept] = trial[better], new_height[better], new_step[better]
        return projection.space.unscaled(Z)
