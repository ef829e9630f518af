"""The fitted map that every solver ends in: scores = features(x) @ weights - offset."""

from dataclasses import dataclass, replace

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, DType, Matrix
from .features import Features
from .mapping import RowMap
from .scaled_kernel import ScaledKernel


@dataclass(frozen=True)
class AffineMap:
    features: Features
    weights: Array
    offset: Array

    @property
    def kernel(self) -> ScaledKernel:
        return self.features.kernel

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        return self.features.times(X, self.weights, backend) - self.offset

    def row_map(self, dtype: DType, label: str = "projecting") -> RowMap:
        return RowMap(self, self.features, self.weights.shape[1], dtype, label)


@dataclass(frozen=True)
class Projection(AffineMap):
    """Scores, and the training mean μ in feature space that they are measured from.

    Attributes
    ----------
    mean_weights : ndarray
        They give ⟨φ(x), μ⟩ as features(x) @ mean_weights.
    mean_norm : float
        The squared norm ‖μ‖².
    frame : ndarray or None
        The axes in an orthonormal basis, if they are not orthogonal.
    """

    mean_weights: Array
    mean_norm: float
    frame: Array | None = None

    def times(self, factors: Array | float, columns: Array | slice = slice(None)) -> "Projection":
        """Keep these components, each multiplied by its factor."""
        weights = self.weights[:, columns] * factors
        offset = self.offset[columns] * factors
        frame = None if self.frame is None else self.frame[:, columns] * factors
        return replace(self, weights=weights, offset=offset, frame=frame)

    def rotated(self, rotation: Array) -> "Projection":
        """With the scores multiplied by this orthogonal matrix."""
        weights = self.weights @ rotation
        offset = self.offset @ rotation
        frame = None if self.frame is None else self.frame @ rotation
        return replace(self, weights=weights, offset=offset, frame=frame)

    def coefficients(self, scores: Array) -> Array:
        """How much of each axis makes up the projection on their span."""
        if self.frame is None:
            return scores
        gram = self.frame.T @ self.frame
        # A null axis has scores of 0, so any length will do that makes the matrix invertible.
        np.fill_diagonal(gram, np.where(gram.diagonal() == 0, 1, gram.diagonal()))
        return scores @ np.linalg.inv(gram)

    def scores_alone(self) -> AffineMap:
        return AffineMap(self.features, self.weights, self.offset)

    def scores_and_error(self, X: Matrix, backend: Backend) -> Array:
        """Scores and, as a last column, the squared distance from the principal subspace."""
        weights = np.column_stack([self.weights, self.mean_weights])
        products = self.features.times(X, weights, backend)
        scores = products[:, :-1] - self.offset
        # The exact k(x, x) is used, since what lies outside the landmarks' span is error too.
        from_mean = self.kernel.diagonal(X) - 2 * products[:, -1] + self.mean_norm
        inside = np.einsum("ij,ij->i", scores, self.coefficients(scores))
        return np.column_stack([scores, np.maximum(from_mean - inside, 0)])

    def error_map(self, label: str) -> RowMap:
        """`scores_and_error` over any number of rows."""
        return RowMap(self.scores_and_error, self.features, len(self.offset) + 1, FLOAT64, label)
