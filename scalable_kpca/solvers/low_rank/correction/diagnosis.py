"""What an approximation has missed, and at which rows: where its next landmarks should go."""

from typing import NamedTuple

from ....data.arrays import Array, Matrix, stack
from ....operators.importance import ImportanceSample
from ...problem import Problem
from ..approximation import Approximation
from .rayleigh_ritz import RitzPairs, SampledRows
from .residual import Residual, rows_to_show

# A row is worth a landmark only if it explains so many times the rounding floor.
_ABOVE_ROUNDING = 10


class Diagnosis(NamedTuple):
    """The residual E = K - K̂, as an importance sample shows it.

    Attributes
    ----------
    sample : ImportanceSample
    diagonal : ndarray
        E(x, x) for each of its rows.
    residual : Residual
        E among those rows where it is largest.
    missed : ndarray
        The largest eigenvalues of E outside the span of the fitted components.
    """

    sample: ImportanceSample
    diagonal: Array
    residual: Residual
    missed: Array

    @classmethod
    def of(
        cls,
        problem: Problem,
        approximation: Approximation,
        pairs: RitzPairs,
        seen: SampledRows,
        most_rows: int,
    ) -> "Diagnosis":
        trace = seen.sample.weights @ abs(seen.diagonal)
        count = rows_to_show(trace, pairs.value_number(problem.n_components), most_rows)
        residual = Residual.among(problem, approximation, seen.sample, seen.diagonal, count)
        return cls(seen.sample, seen.diagonal, residual, residual.eigenvalues(seen.basis))

    def overlooked_rows(self, pairs: RitzPairs, variance: float) -> Matrix:
        """Rows without a landmark that each carry at least this variance, best first."""
        # Any landmark would gain about its share of the trace. These must gain twice that.
        usual = self.residual.trace / pairs.uncorrected.projection.features.rank
        return self.residual.pivots(max(variance, 2 * usual, _ABOVE_ROUNDING * pairs.floor))

    def worst_rows(self, problem: Problem, count: int) -> Matrix:
        """About so many, in random order, drawn by their distance √E(x, x) from the span."""
        purpose = f"worst rows after {problem.passes.count} passes"
        seed = problem.matrix.sample.seed_for(purpose)
        rows = self.sample.subsample(abs(self.diagonal) ** 0.5, count, seed)[0].rows
        n_lacking = count - len(self.diagonal)
        if n_lacking > 0:
            rows = stack([rows, problem.matrix.pool_sample(n_lacking, purpose).rows])
        return rows[problem.rng(purpose).permutation(rows.shape[0])]
