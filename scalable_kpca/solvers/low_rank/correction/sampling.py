"""Which of the rows that a pass has drawn are given to Rayleigh-Ritz."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....data.arrays import TINY, Array
from ....operators.importance import ImportanceSample
from ...krylov import block_size
from ...problem import Problem
from ...solution import Solution, normalised

# These shares of the second draw go to all rows alike, by leverage, and by reconstruction error.
_UNIFORM_SHARE = 0.15
_LEVERAGE_SHARE = 0.6
_ERROR_SHARE = 0.25
# Errors are clipped at this quantile for their mean, or one huge row would hide the large ones.
_USUAL_QUANTILE = 0.95
# The usual error counts as at least this share of the largest, so that sums stay finite.
_LEAST_SHARE = 1e-100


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
        leverages = scored[:, :count] ** 2 @ (1 / variances / count)
        floor = small.kernel.rounding_floor(1, 0, fit.projection.mean_norm)
        return leverages, scored[:, -1] + floor

    def worst(self, count: int) -> ImportanceSample:
        """About so many rows, drawn by their reconstruction error."""
        _, errors = self._scored
        seed = self.problem.matrix.sample.seed_for("worst rows")
        return self.drawn.subsample(errors, count, seed)[0]

    def take(self, count: int) -> ImportanceSample:
        """About so many rows, drawn by how much they matter to the components."""
        leverages, errors = self._scored
        clipped = errors.clip(0, np.quantile(errors, _USUAL_QUANTILE))
        usual = np.average(clipped, weights=self.drawn.weights)
        usual = max(usual, _LEAST_SHARE * errors.max(), TINY)
        importances = _UNIFORM_SHARE + _LEVERAGE_SHARE * leverages + _ERROR_SHARE * errors / usual
        rank = self.solution.projection.features.rank
        seed = self.problem.matrix.sample.seed_for(f"second phase {rank}")
        return self.drawn.subsample(importances, count, seed)[0]
