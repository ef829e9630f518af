"""The error of any fit, from sampled rows of the Gram matrix. See docs/accuracy.md."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..backends.base import Backend
from ..data.arrays import Array, Matrix, descending_eigh, squared_norms, stack
from ..data.rows import Rows
from ..operators.features import KernelFeatures
from ..operators.importance import ImportanceSample, poisson_subsample
from ..operators.matrix import KernelMatrix
from ..operators.projection import Projection
from ..parallel import costs
from .verdict import ErrorEstimate, Reference, entry_variances, judge, norm_stds

DEFAULT_SAMPLED_ROWS = 1000
_N_PROBES = 6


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
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """BᵀB and K[sampled rows, block] B, for the block's rows B of the trial vectors."""
    stop = start + block.shape[0]
    vectors = trial.at(block, None if fitted is None else fitted[start:stop], backend)
    weighted = vectors if weights is None else weights[:, None] * vectors
    _, product = sampled.kernel.tiles(backend).products(block, sampled.points, None, weighted)
    return weighted.T @ vectors, backend.host(product)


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
    """Estimate the error of a fit to `matrix.rows`, in two passes. Null components come last."""
    # In float64, or the estimate's own rounding would be taken for the fit's error.
    rows, runner, kernel = matrix.rows, matrix.runner, projection.kernel.in_float64()
    theta = eigenvalues[eigenvalues > 0]
    live = slice(len(theta))
    scoring = projection.times(np.ones(len(theta)), live)
    drawn, _ = matrix.surveyed(matrix.sample.capped(10 * n_sampled, least=n_sampled)).witnesses()
    pool = drawn.rows
    if eigenvectors is None:
        scored = scoring.error_map("sampling rows").collect(Rows.in_memory(pool, runner), runner)
        in_pool, errors = scored[:, :-1] / np.sqrt(theta), scored[:, -1]
    else:
        eigenvectors = np.asarray(eigenvectors[:, live], dtype=float)
        in_pool, errors = eigenvectors[drawn.indices], np.zeros(1)
    # Rows that carry a component, or that the fit represents badly, get as many draws as the rest.
    parts = np.ones(len(in_pool)), squared_norms(in_pool), errors
    masses = np.sum([part / (drawn.weights @ part) for part in parts if part.any()], axis=0)
    seed = int(matrix.sample.rng("error estimate").integers(2**62))
    chosen, weights = poisson_subsample(drawn, masses, n_sampled, seed)
    tested = ImportanceSample(pool[chosen], weights, drawn.indices[chosen], drawn.own[chosen])
    probed, _ = poisson_subsample(drawn, masses, max(32, n_sampled // 3), seed + 1)

    probes = KernelFeatures(kernel, pool[probed])
    scores = in_pool[probed] * np.sqrt(theta)
    probe_weights = _probe_weights(probes, scores, _N_PROBES - 1)
    trial = _Trial(scoring.times(1 / np.sqrt(theta)), probes, probe_weights)
    sampled = KernelFeatures(kernel, stack([tested.rows, probes.points]))

    rank = sampled.rank + probes.rank + (projection.features.rank if eigenvectors is None else 0)
    backend = matrix.backend(rows.n_rows * rank)
    row_ns = sampled.row_ns(rows, len(theta) + _N_PROBES) * rank / sampled.rank
    args = trial, eigenvectors, sampled, backend
    row_bytes = costs.vector_bytes(5, len(theta) + 16)
    inner, products = matrix.uncounted().total(
        "estimating the error", _block_sums, args, row_ns, row_bytes=row_bytes
    )

    basis = _orthonormaliser(inner, len(theta), rows.n_rows)
    if not kernel.base.positive_definite:
        basis = basis[:, live]
    products = kernel.checked(products) @ basis
    vectors = trial.at(tested.rows, in_pool[chosen], Backend()) @ basis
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
    values, rotation = descending_eigh(compressed)
    outside = (residuals - vectors @ coupling) @ rotation[live]
    variances = entry_variances(tested.spread, vectors @ rotation, residuals @ rotation[live]) / 4
    leaks, beyond = np.sqrt(weights @ outside**2), max(values[-1:].sum(), 0) / 2
    leak_stds = norm_stds(weights, tested.spread, outside)
    reference = Reference(values, leaks, beyond, variances, leak_stds)
    floor = projection.kernel.rounding_floor(
        rows.n_rows, theta.max(initial=0), projection.mean_norm
    )
    return judge(reference, eigenvalues, rotation[live].T, floor)
