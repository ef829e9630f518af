"""The rows that Rayleigh-Ritz is given: how many, and which of those that a pass has drawn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.arrays import TINY, Array
from ...operators.importance import ImportanceSample
from ...parallel import costs
from ..base import Solution, normalised
from ..krylov import block_size
from ..problem import Problem
from .rayleigh_ritz import SPARE_COMPONENTS

_ROWS_PER_VECTOR = 10, 25  # that a sample needs, and that it is given if it can be
_ENOUGH_ROWS = 1000  # whatever the memory
_WHITENED_ROWS = 2000  # whatever their cost, m² each
_NEARLY_ALL = 0.7  # of the rows; all of them then cost little more, and need not be drawn
_COPIES = 3, 5  # that are held at once: of a sampled row, and of the vectors' values at it
_SHARES = 0.15, 0.6, 0.25  # of a subsample: drawn alike, by leverage, and by reconstruction error
_LEAST = 1e-100  # of the largest error, that the usual one counts as, so that sums stay finite
_USUAL = 0.95  # the quantile at which a mean is clipped, or a huge row would hide large ones


def sample_size(problem: Problem, rank: int, effort: float) -> int:
    """As many rows as make Rayleigh-Ritz cost about `effort` passes: n² / 2 ≈ effort · N m."""
    width = 2 * problem.n_components + SPARE_COMPONENTS
    needed, wanted = _ROWS_PER_VECTOR
    pass_ns = problem.pass_cost(problem.n_samples * rank, width / 2)
    budget = effort * max(pass_ns, costs.LEAST_IMPORTANCE_NS)
    by_pairs = np.sqrt(2 * budget / problem.pass_cost(1, 2 * width))
    by_whitening = max(budget / costs.product_ns(1, rank, rank), _WHITENED_ROWS)
    row_bytes = _COPIES[0] * problem.rows.row_bytes + costs.vector_bytes(_COPIES[1], width)
    by_memory = problem.spare_memory(costs.scatter_bytes(rank)) / 2 / row_bytes
    # Later components lie on ever fewer rows, and each must be seen.
    by_width = (
        wanted
        * min(1, 2 * effort)
        * (problem.n_components if problem.wants_only_variance else width)
    )
    count = max(min(by_pairs, by_whitening), by_width)
    count = min(count, costs.IMPORTANCE_ROWS)
    count = min(problem.n_samples if count > _NEARLY_ALL * problem.n_samples else count, by_memory)
    return min(int(max(count, min(needed * width, _ENOUGH_ROWS))), problem.n_samples)


@dataclass
class TwoPhaseSample:
    """A pass draws rows before the components are known. Of those, some are drawn again by them."""

    problem: Problem
    drawn: ImportanceSample
    solution: Solution

    @cached_property
    def _scored(self) -> tuple[Array, Array]:
        """Each row's leverage on the wanted components, about 1, and its reconstruction error."""
        size = self.problem.n_samples
        count = self.problem.n_components
        fit = normalised(self.solution, size, block_size(count))
        small = self.problem.matrix.on_rows(self.drawn.rows)
        scored = fit.projection.error_map("").collect(small.rows, small.runner)
        variances = np.where(fit.eigenvalues > 0, fit.eigenvalues, np.inf)[:count] / size
        floor = small.kernel.rounding_floor(1, 0, fit.projection.mean_norm)
        return scored[:, :count] ** 2 @ (1 / variances / count), scored[:, -1] + floor

    def worst(self, count: int) -> ImportanceSample:
        seed = self.problem.matrix.sample.seed_for("worst rows")
        return self.drawn.subsample(self._scored[1], count, seed)[0]

    def take(self, count: int) -> ImportanceSample:
        leverage, errors = self._scored
        alike, by_leverage, by_error = _SHARES
        usual = np.average(errors.clip(0, np.quantile(errors, _USUAL)), weights=self.drawn.weights)
        masses = (
            alike
            + by_leverage * leverage
            + by_error * errors / max(usual, _LEAST * errors.max(), TINY)
        )
        seed = self.problem.matrix.sample.seed_for(
            f"second phase {self.solution.projection.features.rank}"
        )
        return self.drawn.subsample(masses, count, seed)[0]
