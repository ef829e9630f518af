"""The running sums of `partial_fit`, and those that a finished fit can give it to start from."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import TINY, Array, descending_eigh
from ..data.moments import Moments, merge
from ..solvers.approximation import Approximation
from ..solvers.problem import Problem
from ..solvers.residual import BOUNDING_ROWS, largest_missed

_MOST_NOISE = 0.9  # of an eigenvalue; beyond that, what is left of it is a guess


@dataclass(frozen=True)
class Stream:
    """The moments of all rows so far, in the coordinates f of an approximation.

    A finished fit gives only its leading axes. They are the columns of `known`, and the scatter
    lacks up to `unknown` along any direction outside them.
    """

    approximation: Approximation
    moments: Moments
    diagonal_sum: float
    missed: float = 0  # over the batches, the largest eigenvalue that the features leave of each
    known: Array | None = None
    unknown: float = 0
    spread: float | None = None  # the total variance of the rows that gamma was taken from

    @classmethod
    def of(cls, problem: Problem, approximation: Approximation) -> "Stream":
        matrix, is_exact = problem.matrix, approximation.features.is_exact
        sampling = matrix.importance_sample(BOUNDING_ROWS)
        moments, (sample, trace) = matrix.reduce(approximation.scatter(matrix), sampling)
        missed = 0 if is_exact else largest_missed(problem, approximation, sample)
        return cls(approximation, moments, trace, missed)

    @property
    def left_out(self) -> float:
        """The mean of k(x, x) - k̂(x, x)."""
        n_rows, mean, scatter = self.moments
        captured = (scatter.diagonal() / n_rows + mean**2) @ self.approximation.signs
        return float(abs(self.diagonal_sum / n_rows - captured))

    def weighted(self, weight: float) -> "Stream":
        sums = {
            name: weight * getattr(self, name) for name in ("diagonal_sum", "missed", "unknown")
        }
        return replace(self, moments=self.moments.weighted(weight), **sums)

    def joined(self, batch: "Stream") -> "Stream":
        moments, total = merge(self.moments, batch.moments), self.diagonal_sum + batch.diagonal_sum
        return replace(self, moments=moments, diagonal_sum=total, missed=self.missed + batch.missed)

    def carried(self, other: Approximation, lost: float = 0) -> "Stream":
        """In other landmarks' coordinates: each row is taken for its projection on their span."""
        if other is self.approximation:
            return self
        turn, (n_rows, mean, scatter) = other.overlap(self.approximation), self.moments
        moments = Moments(n_rows, turn @ mean, turn @ scatter @ turn.T)
        known = None if self.known is None else turn @ self.known
        return replace(
            self, approximation=other, moments=moments, known=known, missed=self.missed + lost
        )

    def error_of(self, eigenvalues: Array, trace: float) -> float:
        """The largest relative error of these leading eigenvalues, given the total variance."""
        return max(self._shortfall(eigenvalues), self._excess(eigenvalues, trace))

    def _excess(self, eigenvalues: Array, trace: float) -> float:
        """Random features spread the variance that they cannot resolve over every eigenvalue.

        As in probabilistic PCA, the mean of the eigenvalues that are left out shows how much.
        """
        features = self.approximation.features
        if not features.is_random or len(eigenvalues) >= features.rank:
            return 0
        noise = (trace - eigenvalues.sum()) / (features.rank - len(eigenvalues))
        excess = min(noise, self.missed, _MOST_NOISE * eigenvalues[-1])
        return float(excess / (eigenvalues[-1] - excess))

    def _shortfall(self, eigenvalues: Array) -> float:
        """The largest relative rise that what the scatter lacks could give these (Weyl)."""
        ceilings = eigenvalues
        if self.known is not None and self.unknown:
            outside = np.eye(len(self.known)) - self.known @ self.known.T
            highest = self.moments.scatter + self.unknown * outside
            ceilings = np.maximum(descending_eigh(highest, len(eigenvalues))[0], eigenvalues)
        return float((1 - eigenvalues / (ceilings + self.missed + TINY)).max(initial=0))
