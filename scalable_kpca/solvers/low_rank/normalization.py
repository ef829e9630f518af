"""From landmarks L to the Nyström approximation k(x, L) M k(L, y), with M = W diag(signs) Wᵀ."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cholesky, lapack

from ...backends.choice import cpu_backend
from ...data.arrays import FLOAT32, FLOAT64, TINY, Array, Matrix, epsilon, stack
from ...operators.features import Features, KernelFeatures
from ...operators.scaled_kernel import ScaledKernel
from ...parallel.threads import threads_for
from ..problem import Problem
from .approximation import Approximation

# A direction is divided by only if it is so many times a kernel value's rounding.
_ABOVE_ROUNDING = 16
# An indefinite kernel's M is fitted on so many rows for each landmark, and on no fewer in all.
_CORE_ROWS_PER_LANDMARK = 3
_LEAST_CORE_ROWS = 1000
# That fit divides by each singular value twice, so it drops those below this share of the largest.
_CORE_NOISE = {FLOAT32: 64 * epsilon(FLOAT32), FLOAT64: 1e-13}
# A row outside that fit may have this much leverage. One inside it has at most 1.
_MOST_LEVERAGE = 30


def _gram(problem: Problem, X: Matrix, landmarks: Matrix) -> Array:
    backend = problem.matrix.host_backend(landmarks.shape[0])
    return problem.kernel.in_float64().matrix(X, landmarks, backend)


def _pseudo_inverse(gram: Array, kernel: ScaledKernel) -> tuple[Array, Array]:
    """W and the signs for M = gram⁺."""
    values, vectors = np.linalg.eigh(gram)
    sizes = np.abs(values)
    # Directions that duplicates or rounding leave would amplify the noise of every tile.
    noise = max(epsilon(FLOAT64) * sizes.max(), epsilon(kernel.dtype) * abs(gram).max())
    is_kept = (values if kernel.base.positive_definite else sizes) > _ABOVE_ROUNDING * noise
    if not is_kept.any():  # The kernel is zero on the landmarks, so any one direction gives zeros.
        return vectors[:, :1], np.ones(1)
    return vectors[:, is_kept] / np.sqrt(sizes[is_kept]), np.sign(values[is_kept])


def by_pseudo_inverse(kernel: ScaledKernel, points: Matrix, n_rows: int) -> Approximation:
    """With M = K(L, L)⁺, and no more features than that has rank. It is to serve so many rows."""
    backend = cpu_backend(None, n_rows * points.shape[0])
    gram = kernel.in_float64().matrix(points, points, backend)
    return Approximation(KernelFeatures.of_rows(kernel, points), *_pseudo_inverse(gram, kernel))


def approximation_by(features: Features, n_rows: int) -> Approximation:
    """The one that a model with these features was fitted in."""
    if features.landmarks is None:
        return Approximation.without_landmarks(features)
    return by_pseudo_inverse(features.kernel, features.landmarks, n_rows)


def _inverse_factor(gram: Array, jitter: Array) -> Array:
    """The upper triangular W with W Wᵀ = (gram + jitter)⁻¹. It overwrites `gram`."""
    gram[np.diag_indices_from(gram)] += jitter
    with threads_for(len(gram)):
        lower = cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
        return lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T


def _jitter(kernel: ScaledKernel, diagonal: Array, count: int) -> Array:
    """What keeps repeated landmarks from amplifying the rounding of every tile."""
    return _ABOVE_ROUNDING * max(epsilon(kernel.dtype), count * epsilon(FLOAT64)) * diagonal


def _fitted_core(problem: Problem, landmarks: Matrix) -> tuple[Array, Array]:
    """W and the signs of the M that fits an indefinite kernel best on more rows.

    K(L, L)⁺ will not do there: its eigenvalues cross zero, and one near zero swamps the rest.
    """
    matrix = problem.matrix
    n_landmarks = landmarks.shape[0]
    wanted = max(_CORE_ROWS_PER_LANDMARK * n_landmarks, _LEAST_CORE_ROWS)
    n_rows = matrix.sample.capped(wanted, least=n_landmarks)
    rows = matrix.pool_sample(n_rows, "core").rows
    if rows.shape[0] < matrix.size:
        rows = stack([landmarks, rows])
    basis, sizes, directions = np.linalg.svd(_gram(problem, rows, landmarks), full_matrices=False)
    is_kept = sizes >= _CORE_NOISE[problem.kernel.dtype] * sizes[0]
    inverse = directions[is_kept].T / np.maximum(sizes[is_kept], TINY)

    # Directions that rows outside the fit fill far more than those inside would be blown up.
    unseen = _gram(problem, matrix.pool_sample(n_rows, "core check", 1).rows, landmarks)
    leverages = np.cumsum((unseen @ inverse) ** 2, axis=1).max(axis=0)
    rank = max(1, int((leverages <= _MOST_LEVERAGE).sum()))
    basis = basis[:, :rank]

    at_rows = KernelFeatures(problem.kernel.in_float64(), rows)
    product = at_rows.times(rows, basis, matrix.host_backend(rank))
    values, vectors = np.linalg.eigh(basis.T @ product)
    return inverse[:, :rank] @ vectors * np.sqrt(abs(values)), np.where(values < 0, -1.0, 1.0)


@dataclass(frozen=True)
class Landmarks(Approximation):
    """With M = K(L, L)⁻¹ by Cholesky if possible, so that more landmarks are cheap to add."""

    rows: Matrix = None

    @classmethod
    def of(cls, problem: Problem, rows: Matrix) -> "Landmarks":
        kernel = problem.kernel
        features = KernelFeatures.of_rows(kernel, rows)
        gram = _gram(problem, rows, rows)
        with suppress(LinAlgError):
            inverse = _inverse_factor(gram, _jitter(kernel, gram.diagonal(), len(gram)))
            return cls(features, inverse, np.ones(len(gram)), is_triangular=True, rows=rows)
        inverse, signs = _pseudo_inverse(_gram(problem, rows, rows), kernel)
        if (signs < 0).any() and rows.shape[0] < problem.n_samples:
            inverse, signs = _fitted_core(problem, rows)
        return cls(features, inverse, signs, is_triangular=False, rows=rows)

    def extended(self, problem: Problem, new: Matrix) -> "Landmarks":
        """These landmarks, and then `new`."""
        rows = stack([self.rows, new])
        if self.is_triangular:
            with suppress(LinAlgError), threads_for(rows.shape[0]):
                inverse = self._bordered(problem, _gram(problem, new, rows))
                features = KernelFeatures.of_rows(problem.kernel, rows)
                signs = np.ones(len(inverse))
                return Landmarks(features, inverse, signs, is_triangular=True, rows=rows)
        return Landmarks.of(problem, rows)

    def _bordered(self, problem: Problem, gram: Array) -> Array:
        """The inverse Cholesky factor with more rows and columns, given K(new, all landmarks)."""
        n_old = len(self.signs)
        known = gram[:, :n_old] @ self.normalization
        among_new = gram[:, n_old:]
        jitter = _jitter(problem.kernel, among_new.diagonal(), gram.shape[1])
        corner = _inverse_factor(among_new - known @ known.T, jitter)
        side = -(self.normalization @ known.T) @ corner
        return np.block([[self.normalization, side], [np.zeros(side.T.shape), corner]])
