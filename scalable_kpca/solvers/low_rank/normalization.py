"""From landmarks L to the Nyström approximation k(x, L) M k(L, y)."""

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

_ABOVE_ROUNDING = 16  # times a kernel value's, for a direction that is divided by
_CORE_ROWS = 3, 1000  # that an indefinite kernel's core is fitted on: for each landmark, at least
_CORE_NOISE = {FLOAT32: 64 * epsilon(FLOAT32), FLOAT64: 1e-13}  # it is divided by twice
_MOST_LEVERAGE = 30  # of a row outside that fit, where one inside has at most 1


def _gram(kernel: ScaledKernel, X: Matrix, Y: Matrix, n_rows: int) -> Array:
    return kernel.in_float64().matrix(X, Y, cpu_backend(n_rows * Y.shape[0]))


def _eigen_normalization(gram: Array, kernel: ScaledKernel) -> tuple[Array, Array]:
    """W and signs with W diag(signs) Wᵀ = gram⁺."""
    values, vectors = np.linalg.eigh(gram)
    sizes = np.abs(values)
    # Directions that duplicates or rounding leave would amplify the noise of every tile.
    noise = max(epsilon(FLOAT64) * sizes.max(), epsilon(kernel.dtype) * abs(gram).max())
    kept = (values if kernel.base.positive_definite else sizes) > _ABOVE_ROUNDING * noise
    if not kept.any():  # the kernel is zero on the landmarks: any one direction gives zeros
        return vectors[:, :1], np.ones(1)
    return vectors[:, kept] / np.sqrt(sizes[kept]), np.sign(values[kept])


def by_pseudo_inverse(kernel: ScaledKernel, points: Matrix, n_rows: int) -> Approximation:
    """With M = K(L, L)⁺, and no more features than that has rank."""
    features = KernelFeatures.of_rows(kernel, points)
    return Approximation(
        features, *_eigen_normalization(_gram(kernel, points, points, n_rows), kernel)
    )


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
    """The M that fits the kernel best on more rows, for a kernel that is indefinite.

    K(L, L)⁺ will not do there: its eigenvalues cross zero, and one near zero swamps the rest.
    """
    kernel = problem.kernel
    count = landmarks.shape[0]
    size = problem.n_samples
    wanted = problem.matrix.sample.capped(max(_CORE_ROWS[0] * count, _CORE_ROWS[1]), least=count)
    others = problem.matrix.pool_sample(wanted, "core").rows
    rows = others if others.shape[0] == size else stack([landmarks, others])
    basis, sizes, directions = np.linalg.svd(
        _gram(kernel, rows, landmarks, size), full_matrices=False
    )
    kept = sizes >= _CORE_NOISE[kernel.dtype] * sizes[0]
    basis = basis[:, kept]
    inverse = directions[kept].T / np.maximum(sizes[kept], TINY)
    # Directions that rows outside the fit fill far more than those inside would be blown up.
    unseen = _gram(
        kernel, problem.matrix.pool_sample(wanted, "core check", 1).rows, landmarks, size
    )
    count = max(
        1, int((np.cumsum((unseen @ inverse) ** 2, axis=1).max(axis=0) <= _MOST_LEVERAGE).sum())
    )
    basis = basis[:, :count]
    inverse = inverse[:, :count]
    product = KernelFeatures(kernel.in_float64(), rows).times(
        rows, basis, cpu_backend(size * count)
    )
    values, vectors = np.linalg.eigh(basis.T @ product)
    return inverse @ vectors * np.sqrt(abs(values)), np.where(values < 0, -1.0, 1.0)


@dataclass(frozen=True)
class Landmarks(Approximation):
    """With M = K(L, L)⁻¹ by Cholesky, so that the first j features need only j landmarks."""

    rows: Matrix = None

    @classmethod
    def of(cls, problem: Problem, rows: Matrix) -> "Landmarks":
        kernel = problem.kernel
        features = KernelFeatures.of_rows(kernel, rows)
        gram = _gram(kernel, rows, rows, problem.n_samples)
        with suppress(LinAlgError):
            normalization = _inverse_factor(gram, _jitter(kernel, gram.diagonal(), len(gram)))
            return cls(features, normalization, np.ones(len(gram)), True, rows)
        plain = by_pseudo_inverse(kernel, rows, problem.n_samples)
        core = (plain.normalization, plain.signs)
        if (plain.signs < 0).any() and rows.shape[0] < problem.n_samples:
            core = _fitted_core(problem, rows)
        return cls(features, *core, False, rows)

    def leading(self, count: int) -> "Landmarks":
        if not self.is_triangular or count >= len(self.signs):
            return self
        kernel = self.features.kernel
        rows = self.rows[:count]
        normalization = np.ascontiguousarray(self.normalization[:count, :count])
        features = KernelFeatures.of_rows(kernel, rows)
        return Landmarks(features, normalization, self.signs[:count], True, rows)

    def extended(self, problem: Problem, new: Matrix) -> "Landmarks":
        """These landmarks, and then `new`. The factor is not redone."""
        kernel = problem.kernel
        rows = stack([self.rows, new])
        with suppress(LinAlgError), threads_for(rows.shape[0]):
            if self.is_triangular:
                gram = _gram(kernel, new, rows, problem.n_samples)
                first = len(self.signs)
                known = gram[:, :first] @ self.normalization
                own = gram[:, first:]
                jitter = _jitter(kernel, own.diagonal(), rows.shape[0])
                corner = _inverse_factor(own - known @ known.T, jitter)
                side = -(self.normalization @ known.T) @ corner
                normalization = np.block(
                    [[self.normalization, side], [np.zeros(side.T.shape), corner]]
                )
                features = KernelFeatures.of_rows(kernel, rows)
                return Landmarks(features, normalization, np.ones(len(normalization)), True, rows)
        return Landmarks.of(problem, rows)
