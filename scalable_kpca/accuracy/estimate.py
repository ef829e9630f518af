"""How wrong a fit is, estimated from sampled rows of the Gram matrix. See docs/accuracy.md."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..backends.base import Backend
from ..data.arrays import Array, Matrix, descending_eigh, squared_norms, stack
from ..data.rows import Rows
from ..operators.features import KernelFeatures
from ..operators.mapping import RowMap
from ..operators.matrix import KernelMatrix
from ..operators.projection import Projection
from ..operators.tails import Drawn, chances, draw_with_tails
from ..parallel import costs

DEFAULT_SAMPLED_ROWS = 1000
_TIE = 0.01  # eigenvalues this close, relatively, are judged as one subspace
_N_PROBES = 6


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
    """Vectors of length N to test K̃ on: the fitted ones, probes for what they miss, and ones."""

    unit: Projection  # gives the fitted unit eigenvectors
    probes: KernelFeatures
    probe_weights: Array

    def at(self, X: Matrix, fitted: Array | None, backend: Backend) -> Array:
        fitted = self.unit(X, backend) if fitted is None else fitted
        probed = self.probes.times(X, self.probe_weights, backend)
        return np.column_stack([fitted, probed, np.ones(len(fitted))])


def _block_sums(
    block: Matrix,
    start: int,
    trial: _Trial,
    fitted: Array | None,
    sampled: KernelFeatures,
    backend: Backend,
) -> tuple[Array, Array]:
    """BᵀB and K[sampled rows, block] B, for the block's rows B of the trial vectors."""
    stop = start + block.shape[0]
    vectors = trial.at(block, None if fitted is None else fitted[start:stop], backend)
    _, product = sampled.kernel.tiles(backend).products(block, sampled.points, None, vectors)
    return vectors.T @ vectors, backend.host(product)


def _draw_rows(
    matrix: KernelMatrix, pool: Drawn, vectors: Array, errors: Array, count: int
) -> tuple[Array, Array]:
    """Choose rows of the pool, and the weights that make sums over them unbiased.

    A uniform draw would miss the few rows that carry a local component, or that the fit
    represents badly, and so be optimistic on heavy tails.
    """
    masses = (1, squared_norms(vectors), errors)
    chance = chances(count, *(pool.weights * mass for mass in masses))
    chosen = np.flatnonzero(matrix.sample.rng("error estimate").random(len(chance)) < chance)
    return chosen, pool.weights[chosen] / chance[chosen]


def _probe_weights(probes: KernelFeatures, scores: Array, count: int) -> Array:
    """The leading directions, among a few rows, of the variance that the fit leaves out."""
    left_out = probes.kernel.in_float64().matrix(probes.points, probes.points) - scores @ scores.T
    left_out -= left_out.mean(axis=0)
    left_out -= left_out.mean(axis=1, keepdims=True)
    return descending_eigh(left_out, count)[1]


def _orthonormaliser(inner: Array, n_fitted: int, n_rows: int) -> Array:
    """T such that (trial vectors) @ T is centred, with orthonormal probes after the fitted."""
    centring = np.vstack([np.eye(len(inner) - 1), -inner[-1, :-1] / n_rows])
    fitted, probes = centring[:, :n_fitted], centring[:, n_fitted:]
    overlap = fitted.T @ inner @ fitted
    probes = probes - fitted @ np.linalg.lstsq(overlap, fitted.T @ inner @ probes)[0]
    sizes, directions = np.linalg.eigh(probes.T @ inner @ probes)
    real = sizes > 1e-6 * np.diag(inner)[n_fitted:-1].max(initial=0) + 1e-12 * n_rows
    return np.column_stack([fitted, probes @ directions[:, real] / np.sqrt(sizes[real])])


def _lower_bound(sampled: KernelFeatures, products: Array) -> Array:
    """A matrix below QᵀKQ, from K[sampled] Q. Sampling noise here could fake a component."""
    gram = sampled.kernel.in_float64().matrix(sampled.points, sampled.points)
    gram[np.diag_indices_from(gram)] += 1e-5 * gram.diagonal().max() + 1e-300
    return products.T @ cho_solve(cho_factor(gram, overwrite_a=True), products)


def estimate_error(
    matrix: KernelMatrix,
    projection: Projection,
    eigenvalues: Array,
    eigenvectors: Array | None,
    n_sampled: int = DEFAULT_SAMPLED_ROWS,
) -> ErrorEstimate:
    """Estimate the error of a fit to `matrix.rows`, in one pass. Null components come last."""
    rows, runner, kernel = matrix.rows, matrix.runner, projection.kernel
    theta = eigenvalues[eigenvalues > 0]
    live = slice(len(theta))
    scoring = projection.times(np.ones(len(theta)), live)
    sample = matrix.sample.independent
    drawn = draw_with_tails(matrix, sample, sample.capped(20 * n_sampled, least=n_sampled))
    pool = drawn.rows
    if eigenvectors is None:
        width, dtype = len(theta) + 1, np.dtype(float)
        both = RowMap(scoring.scores_and_error, scoring.features, width, dtype, "sampling rows")
        scored = both.collect(Rows.in_memory(pool, runner), runner)
        in_pool, errors = scored[:, :-1] / np.sqrt(theta), scored[:, -1]
    else:
        eigenvectors = np.asarray(eigenvectors[:, live], dtype=float)
        in_pool, errors = eigenvectors[drawn.indices], np.zeros(1)
    chosen, weights = _draw_rows(matrix, drawn, in_pool, errors, n_sampled)

    probes = KernelFeatures(kernel, pool[: max(32, n_sampled // 3)])
    scores = in_pool[: probes.rank] * np.sqrt(theta)
    probe_weights = _probe_weights(probes, scores, _N_PROBES - 1)
    trial = _Trial(scoring.times(1 / np.sqrt(theta)), probes, probe_weights)
    sampled = KernelFeatures(kernel, stack([pool[chosen], probes.points]))

    rank = sampled.rank + probes.rank + (projection.features.rank if eigenvectors is None else 0)
    backend = matrix.backend(rows.n_rows * rank)
    row_ns = sampled.row_ns(rows, len(theta) + _N_PROBES) * rank / sampled.rank
    args, row_bytes = (
        (trial, eigenvectors, sampled, backend),
        costs.vector_bytes(5, len(theta) + 16),
    )
    label = "estimating the error"
    inner, products = matrix.uncounted().total(
        label, _block_sums, args, row_ns, row_bytes=row_bytes
    )

    basis = _orthonormaliser(inner, len(theta), rows.n_rows)
    if not kernel.base.positive_definite:
        basis = basis[:, live]
    products = kernel.checked(products) @ basis
    vectors = trial.at(pool[chosen], in_pool[chosen], Backend()) @ basis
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
    floor = kernel.rounding_floor(rows.n_rows, theta.max(initial=0), projection.mean_norm)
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
