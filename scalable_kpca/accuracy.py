"""How wrong a fit is, estimated from sampled rows of the Gram matrix. See docs/accuracy.md."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from .arrays import Array, Matrix, descending_eigh, squared_norms, stack
from .engine.features import KernelFeatures, Tiling, pad_columns
from .engine.mapping import RowMap
from .engine.rows import Rows
from .problem import Problem, rounding_floor
from .projection import Projection
from .tails import Drawn, chances, draw_with_tails

DEFAULT_SAMPLED_ROWS = 1000
_TIE = 0.01  # eigenvalues this close, relatively, are judged as one subspace
_N_SCOUTS = 6


@dataclass(frozen=True)
class ErrorEstimate:
    """Estimates, not bounds, with one value for each component.

    Attributes
    ----------
    eigenvalue_error : ndarray
        |λ - θ| / λ, for the fitted eigenvalue θ and the true one λ.
    residual : ndarray
        ‖K̃v - θv‖ / θ, for the fitted unit eigenvector v.
    angle : ndarray
        Radians from v to the true eigenspace of its group.
    eigenvalue_error_std, residual_std, angle_std : ndarray
        Their standard errors from sampling.
    eigenvalues : ndarray
        The estimates of λ.
    groups : ndarray of int
        Components whose eigenvalues are within 1% of each other share a number.
    subspace_error : float
        The sine of the largest angle between the fitted subspace and the true one.
    """

    eigenvalue_error: Array
    residual: Array
    angle: Array
    eigenvalue_error_std: Array
    residual_std: Array
    angle_std: Array
    eigenvalues: Array
    groups: Array
    subspace_error: float

    def __str__(self) -> str:
        columns = (self.eigenvalue_error, self.eigenvalue_error_std, self.residual, self.angle)
        lines = [
            f"{n:9d}  {error:.1e} ± {std:.0e}   {residual:8.1e}  {angle:7.1e}"
            for n, (error, std, residual, angle) in enumerate(zip(*columns, strict=True))
        ]
        return "\n".join(["component  eigenvalue error  residual    angle", *lines])


@dataclass(frozen=True)
class _Trial:
    """Vectors of length N to test K̃ on: the fitted ones, scouts for what they miss, and ones."""

    unit: Projection  # gives the fitted unit eigenvectors
    scouts: KernelFeatures
    scout_weights: Array

    def at(self, X: Matrix, fitted: Array | None, tiling: Tiling) -> Array:
        fitted = self.unit(X, tiling) if fitted is None else fitted
        scouted = self.scouts.times(X, self.scout_weights, tiling)
        return np.column_stack([fitted, scouted, np.ones(len(fitted))])


def _block_sums(
    block: Matrix,
    start: int,
    trial: _Trial,
    fitted: Array | None,
    sampled: KernelFeatures,
    tiling: Tiling,
) -> tuple[Array, Array]:
    """BᵀB and K[sampled rows, block] B, for the block's rows B of the trial vectors."""
    stop = start + block.shape[0]
    vectors = trial.at(block, None if fitted is None else fitted[start:stop], tiling)
    padded = pad_columns(vectors, sampled.space, tiling.loops)
    product = np.zeros((sampled.rank, padded.shape[1]))
    for rows, columns, tile in sampled.tiles(block, tiling):
        tiling.loops.add_product(tile.T, padded[rows], product[columns])
    return vectors.T @ vectors, product[:, : vectors.shape[1]]


def _draw_rows(
    problem: Problem, pool: Drawn, vectors: Array, errors: Array, count: int
) -> tuple[Array, Array]:
    """Choose rows of the pool, and the weights that make sums over them unbiased.

    A uniform draw would miss the few rows that carry a local component, or that the fit
    represents badly, and so be optimistic on heavy tails.
    """
    masses = (1, squared_norms(vectors), errors)
    chance = chances(count, *(pool.weights * mass for mass in masses))
    chosen = np.flatnonzero(problem.rng("error estimate").random(len(chance)) < chance)
    return chosen, pool.weights[chosen] / chance[chosen]


def _scout_weights(scouts: KernelFeatures, scores: Array, count: int) -> Array:
    """The leading directions, among a few rows, of the variance that the fit leaves out."""
    left_out = scouts.space.in_float64().matrix(scouts.points, scouts.points) - scores @ scores.T
    left_out -= left_out.mean(axis=0)
    left_out -= left_out.mean(axis=1, keepdims=True)
    return descending_eigh(left_out, count)[1]


def _orthonormaliser(inner: Array, n_fitted: int, n_rows: int) -> Array:
    """T such that (trial vectors) @ T is centred, with orthonormal scouts after the fitted."""
    centring = np.vstack([np.eye(len(inner) - 1), -inner[-1, :-1] / n_rows])
    fitted, scouts = centring[:, :n_fitted], centring[:, n_fitted:]
    overlap = fitted.T @ inner @ fitted
    scouts = scouts - fitted @ np.linalg.lstsq(overlap, fitted.T @ inner @ scouts)[0]
    sizes, directions = np.linalg.eigh(scouts.T @ inner @ scouts)
    real = sizes > 1e-6 * np.diag(inner)[n_fitted:-1].max(initial=0) + 1e-12 * n_rows
    return np.column_stack([fitted, scouts @ directions[:, real] / np.sqrt(sizes[real])])


def _lower_bound(sampled: KernelFeatures, products: Array) -> Array:
    """A matrix below QᵀKQ, from K[sampled] Q. Sampling noise here could fake a component."""
    gram = sampled.space.in_float64().matrix(sampled.points, sampled.points)
    gram[np.diag_indices_from(gram)] += 1e-5 * gram.diagonal().max() + 1e-300
    return products.T @ cho_solve(cho_factor(gram, overwrite_a=True), products)


def estimate_error(
    problem: Problem,
    projection: Projection,
    eigenvalues: Array,
    eigenvectors: Array | None,
    n_sampled: int = DEFAULT_SAMPLED_ROWS,
) -> ErrorEstimate:
    """Estimate the error of a fit to `problem.rows`, in one pass. Null components come last."""
    rows, runner, space = problem.rows, problem.runner, projection.space
    theta = eigenvalues[eigenvalues > 0]
    live = slice(len(theta))
    scoring = projection.times(np.ones(len(theta)), live)
    sample = problem.sample.independent
    drawn = draw_with_tails(problem, sample, sample.affordable(20 * n_sampled, least=n_sampled))
    pool = drawn.rows
    if eigenvectors is None:
        width, dtype = len(theta) + 1, np.dtype(float)
        both = RowMap(scoring.scores_and_error, scoring.features, width, dtype, "sampling rows")
        scored = both.collect(Rows.in_memory(pool, runner), runner)
        in_pool, errors = scored[:, :-1] / np.sqrt(theta), scored[:, -1]
    else:
        eigenvectors = np.asarray(eigenvectors[:, live], dtype=float)
        in_pool, errors = eigenvectors[drawn.indices], np.zeros(1)
    chosen, weights = _draw_rows(problem, drawn, in_pool, errors, n_sampled)

    scouts = KernelFeatures(space, pool[: max(32, n_sampled // 3)])
    scores = in_pool[: scouts.rank] * np.sqrt(theta)
    scout_weights = _scout_weights(scouts, scores, _N_SCOUTS - 1)
    trial = _Trial(scoring.times(1 / np.sqrt(theta)), scouts, scout_weights)
    sampled = KernelFeatures(space, stack([pool[chosen], scouts.points]))

    rank = sampled.rank + scouts.rank + (projection.features.rank if eigenvectors is None else 0)
    tiling = Tiling.choose(runner, rows.n_rows * rank, rows.row_bytes)
    shared = [runner.share(value) for value in (trial, eigenvectors, sampled)]
    cost = sampled.nanoseconds(rows, len(theta) + _N_SCOUTS) * rank / sampled.rank
    blocks = rows.blocks(runner, cost, row_bytes=40 * (len(theta) + 16))
    jobs = [rows.job(_block_sums, block, *shared, tiling) for block in blocks]
    inner, products = problem.passes.remember(
        ("error estimate", projection.weights, n_sampled),
        lambda: runner.total(jobs, "estimating the error"),
    )

    basis = _orthonormaliser(inner, len(theta), rows.n_rows)
    if not space.kernel.positive_definite:
        basis = basis[:, live]
    products = space.checked(products) @ basis
    vectors = trial.at(pool[chosen], in_pool[chosen], tiling) @ basis
    residuals = products[: len(chosen), live] - vectors[:, live] * theta
    residuals -= weights @ residuals / weights.sum()

    coupling = vectors.T @ (weights[:, None] * residuals)
    coupling[live] = (coupling[live] + coupling[live].T) / 2
    compressed = np.zeros((basis.shape[1],) * 2)
    if basis.shape[1] > len(theta):
        rest = slice(len(theta), None)
        compressed[rest, rest] = _lower_bound(sampled, products[:, rest])
    compressed[:, live], compressed[live] = coupling, coupling.T
    compressed[live, live] += np.diag(theta)
    floor = rounding_floor(space, rows.n_rows, theta.max(initial=0), projection.mean_norm)
    outside = residuals - vectors @ coupling
    return _judge(eigenvalues, compressed, vectors[:, live], residuals, outside, weights, floor)


def _judge(
    eigenvalues: Array,
    compressed: Array,
    vectors: Array,
    residuals: Array,
    outside: Array,
    weights: Array,
    floor: float,
) -> ErrorEstimate:
    """Rayleigh-Ritz in the trial space, then a second-order term for what lies outside it."""
    count, n_live = len(eigenvalues), residuals.shape[1]
    theta = eigenvalues[:n_live]
    ritz, rotation = descending_eigh(compressed)
    leak = np.sqrt(weights @ (outside @ rotation[:n_live]) ** 2)
    # The larger eigenvalue of [[ritz, leak], [leak, beyond]], and its eigenvector's angle.
    half_gap = (ritz - np.maximum(ritz[-1:], 0) / 2) / 2
    true = ritz - half_gap + np.hypot(half_gap, leak)
    cosines = rotation[:n_live] * np.cos(np.arctan2(leak, half_gap) / 2)
    groups = np.cumsum(np.diff(ritz, prepend=ritz[:1]) < -_TIE * np.abs(ritz))
    within = (cosines**2 * (groups[:n_live, None] == groups)).sum(axis=1)
    angle = np.arcsin(np.sqrt(np.clip(1 - within, 0, 1)))
    kept = cosines[:, groups <= groups[n_live - 1]] if n_live else cosines
    subspace = np.sqrt(max(0, 1 - np.linalg.svd(kept, compute_uv=False).min(initial=1) ** 2))

    def padded(values: Array) -> Array:
        return np.pad(values[:count], (0, max(0, count - len(values))))

    true = padded(np.sort(np.where(true > floor, true, 0))[::-1])
    error = np.abs(true - eigenvalues) / np.maximum(np.where(true > 0, true, eigenvalues), 1e-300)
    spread = weights * (weights - 1)
    residual = np.sqrt(weights @ residuals**2)
    relative_std = np.sqrt(spread @ residuals**4) / np.maximum(2 * residual**2, 1e-300)
    missed = (eigenvalues == 0) & (true > 0)
    return ErrorEstimate(
        eigenvalue_error=error,
        residual=padded(residual / theta),
        angle=np.where(missed, np.pi / 2, padded(angle)),
        eigenvalue_error_std=padded(np.sqrt(spread @ (vectors * residuals) ** 2) / theta),
        residual_std=padded(relative_std * residual / theta),
        angle_std=padded(relative_std * angle),
        eigenvalues=true,
        groups=np.maximum.accumulate(padded(groups)),
        subspace_error=1.0 if missed.any() else float(subspace),
    )
