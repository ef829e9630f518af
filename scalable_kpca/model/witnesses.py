"""A sample of a stream's rows, which shows what its landmarks have lost of all of them.

Each witness keeps the features f with which it stands in the stream's sums, through every change
of landmarks. So E = K - F Fᵀ among the witnesses is a sample of the stream's whole error, and the
estimate does not grow with the number of batches, as a sum of their separate errors would.
"""

from typing import NamedTuple

import numpy as np

from ..accuracy.verdict import entry_variances
from ..backends.base import Backend
from ..data.arrays import TINY, Array, Matrix, squared_norms, stack
from ..operators.importance import ImportanceSample
from ..solvers.low_rank.approximation import Approximation
from ..solvers.low_rank.correction.residual import Residual

N_WITNESSES = 600


class Shifts(NamedTuple):
    """How far the true eigenvalues may lie from the stream's.

    `largest` is ‖E‖, which bounds the shift of any eigenvalue (Weyl).
    """

    each: Array
    largest: float


class Witnesses(NamedTuple):
    """An `ImportanceSample` of all rows so far, with their features."""

    rows: Matrix
    weights: Array
    multiplicities: Array
    features: Array

    @classmethod
    def of(cls, approximation: Approximation, sample: ImportanceSample) -> "Witnesses":
        features = approximation.at(sample.rows, Backend())
        # The rows may be the caller's array, which is often filled again for the next batch.
        return cls(sample.rows.copy(), sample.weights, sample.multiplicities, features)

    @classmethod
    def standing_in(cls, approximation: Approximation, n_rows: float) -> "Witnesses":
        """The landmarks, as witnesses for so many rows of which no sample was kept."""
        landmarks = approximation.features.landmarks
        count = approximation.features.rank
        weights = np.full(count, n_rows / count)
        multiplicities = np.minimum(weights, 1)
        sample = ImportanceSample(landmarks, weights, np.arange(count), multiplicities)
        return cls.of(approximation, sample)

    @property
    def sample(self) -> ImportanceSample:
        return ImportanceSample(
            self.rows, self.weights, np.arange(len(self.weights)), self.multiplicities
        )

    def weighted(self, weight: float) -> "Witnesses":
        return self._replace(
            weights=weight * self.weights, multiplicities=weight * self.multiplicities
        )

    def joined(self, other: "Witnesses") -> "Witnesses":
        return Witnesses(
            stack([self.rows, other.rows]),
            stack([self.weights, other.weights]),
            stack([self.multiplicities, other.multiplicities]),
            stack([self.features, other.features]),
        )

    def thinned(self, approximation: Approximation, seed: int) -> "Witnesses":
        """About `N_WITNESSES` of these.

        Half are drawn by E(x, x), so that rows without a landmark stay, and half by k(x, x).
        """
        diagonal = approximation.features.kernel.diagonal(self.rows)
        residuals = abs(diagonal - self.features**2 @ approximation.signs)
        importances = residuals / (self.weights @ residuals + TINY)
        # A distance has k(x, x) = 0, so that there this half is drawn evenly.
        lengths = abs(diagonal) if diagonal.any() else np.ones(len(diagonal))
        importances += lengths / (self.weights @ lengths)

        sample, places = self.sample.subsample(importances, N_WITNESSES, seed)
        return Witnesses(sample.rows, sample.weights, sample.multiplicities, self.features[places])

    def residual(self, gram: Array, signs: Array) -> Array:
        """E among the witnesses, given K, weighted to have about the spectrum of all of E."""
        return self.sample.weighted(gram - (self.features * signs) @ self.features.T)

    def shifts(self, gram: Array, signs: Array, eigenvalues: Array, vectors: Array) -> Shifts:
        """The shifts, from the kernel among the witnesses and the unit eigenvectors at them.

        A shift is that of the Ritz value of Θ + UᵀE U, with one standard error of the sample,
        and what the residual E u may add.
        """
        sample = self.sample
        roots = np.sqrt(self.weights)[:, None]
        residual = self.residual(gram, signs)
        images = residual @ (roots * vectors)
        ritz = np.linalg.eigvalsh(np.diag(eigenvalues) + (roots * vectors).T @ images)[::-1]
        variances = entry_variances(sample.variance_factors, vectors, images / roots).diagonal()

        whole = Residual(sample, sample.indices, residual, trace=0, is_noisy=False)
        no_vectors = vectors[:, :0]
        largest = whole.eigenvalues(known=no_vectors)[0]

        norms = np.sqrt(squared_norms(images.T))
        gaps = np.maximum(eigenvalues - largest, norms) + TINY
        shifts = abs(ritz - eigenvalues) + np.sqrt(variances) + norms**2 / gaps
        # A component that no landmark spans takes the place of any that is smaller.
        return Shifts(np.maximum(shifts, largest - eigenvalues), float(largest))
