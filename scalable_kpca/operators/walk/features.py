"""The features of the diffusion kernel: the chances of a step from a row to each landmark."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from ...backends.base import Backend
from ...data.arrays import TINY, Array, Matrix, dense, squared_norms
from ...data.rows import Rows
from ...parallel import costs
from ...parallel.spans import spans
from ..features import Features, Filler
from .closeness import Closeness


def _gaps(panel: Array, n_neighbors: int) -> tuple[Array, Array, Array]:
    """(row, landmark, gap) for each landmark that is no farther than the row's cut-off.

    The cut-off is the next landmark after the row's neighbours, and a gap is measured from it.
    """
    place = panel.shape[1] - n_neighbors - 1
    cutoffs = np.partition(panel, place, axis=1)[:, place]
    found = np.flatnonzero(panel >= cutoffs[:, None])
    rows, landmarks = np.divmod(found, panel.shape[1])
    return rows, landmarks, panel.ravel()[found] - cutoffs[rows]


def flows_of(steps: Matrix, weights: Array | None) -> Matrix:
    """ZᵀZ, with each row counted by its weight. It is sparse, and its rows add up to Λ."""
    weighted = steps if weights is None else steps.multiply(weights[:, None]).tocsr()
    return steps.T.tocsr() @ weighted


@dataclass(frozen=True)
class WalkFeatures(Features):
    """x ↦ z(x), where zⱼ ∝ (d - dⱼ)² on the nearest landmarks, and Σ zⱼ = 1.

    dⱼ is the squared distance to landmark j, and d is that to the nearest one that is left out.
    The kernel's factors N / Λⱼ are part of a model's weights. All is computed in float64.
    """

    points: Matrix
    # It is given only to features that are prepared for many calls.
    closeness: Closeness | None = field(default=None, repr=False)

    is_exact = True

    @property
    def rank(self) -> int:
        return self.points.shape[0]

    @property
    def landmarks(self) -> Matrix:
        return self.points

    def prepared(self) -> "WalkFeatures":
        return replace(self, closeness=self._closeness())

    def _closeness(self) -> Closeness:
        return self.closeness or Closeness(self.kernel, self.points)

    def steps(self, X: Matrix) -> Matrix:
        """The features of the rows, as a sparse matrix."""
        parts = []
        for piece, panel in self._closeness().panels(X):
            rows, landmarks, gaps = _gaps(panel, self.kernel.base.n_neighbors)
            parts.append((rows + piece.start, landmarks, gaps))
        rows, landmarks, gaps = map(np.concatenate, zip(*parts, strict=True))

        size = X.shape[0]
        totals = np.bincount(rows, gaps, size)[rows]
        # A row whose nearest landmarks are all equally near steps to each of them alike.
        chances = np.where(totals == 0, 1, gaps / np.maximum(totals, TINY)) ** 2
        sums = np.bincount(rows, chances, size)
        # An overflow leaves a row with NaN, or with no landmark at all.
        self.kernel.checked(np.where(sums > 0, sums, np.nan))
        starts = np.searchsorted(rows, np.arange(size + 1))
        return sparse.csr_matrix((chances / sums[rows], landmarks, starts), (size, self.rank))

    def _batches(self, X: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """Yield (rows, their steps), for as many rows at a time as have little to hold."""
        prepared = self.prepared()
        for rows in spans(X.shape[0], 1 + costs.CACHED_VALUES // self.kernel.base.n_neighbors):
            yield rows, prepared.steps(X[rows])

    def times(self, X: Matrix, weights: Array, backend: Backend) -> Array:
        total = np.empty((X.shape[0], weights.shape[1]))
        for rows, steps in self._batches(X):
            total[rows] = steps @ weights
        return total

    def flows(self, X: Matrix, weights: Array | None = None) -> Matrix:
        """`flows_of` the rows' steps, which are not all held at once."""
        total = sparse.csr_matrix((self.rank, self.rank))
        for rows, steps in self._batches(X):
            total += flows_of(steps, None if weights is None else weights[rows])
        return total

    def spacings(self) -> Array:
        """The distance from each landmark to the nearest other one."""
        closeness = self._closeness()
        # A landmark is closest to itself, so the second closest is the one that is wanted.
        panels = closeness.panels(self.points)
        second = np.concatenate([np.partition(panel, -2, axis=1)[:, -2] for _, panel in panels])
        return np.sqrt(2 * np.maximum(closeness.halves - second, 0))

    def filler(self, backend: Backend) -> Filler:
        prepared = self.prepared()
        return lambda X, out: np.copyto(out, prepared.steps(X).toarray())

    def derivatives(self, X: Matrix, weights: Array) -> Array:
        closeness = self._closeness()
        points = dense(closeness.points)
        count = self.kernel.base.n_neighbors
        columns, _ = self.kernel.base.own_view
        seen = slice(None) if columns is None else columns
        total = np.zeros((*X.shape, weights.shape[1]))
        for rows, panel in closeness.panels(X):
            order = np.argpartition(-panel, count, axis=1)
            near = order[:, :count]
            cutoff = order[:, count : count + 1]
            gaps = np.take_along_axis(panel, near, 1) - np.take_along_axis(panel, cutoff, 1)
            # With g for the gaps, a score is s = Σ gⱼ² wⱼ / Σ gⱼ², and ∇gⱼ is a landmark less the
            # cut-off. So ∇s = Σ 2 gⱼ (wⱼ - s) ∇gⱼ / Σ gⱼ².
            shares = gaps / np.maximum(squared_norms(gaps), TINY)[:, None]
            scores = np.einsum("ij,ijk->ik", shares * gaps, weights[near])
            slopes = 2 * shares[..., None] * (weights[near] - scores[:, None])
            total[rows, seen] = (points[near] - points[cutoff]).transpose(0, 2, 1) @ slopes
        return total

    def row_ns(self, rows: Rows, n_vectors: float) -> float:
        return costs.walk_row_ns(self.rank, rows.row_values)
