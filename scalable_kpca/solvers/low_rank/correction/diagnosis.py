"""What an approximation has missed, and at which rows: where its next landmarks should go."""

from typing import NamedTuple

from ....data.arrays import TINY, Array, Matrix, squared_norms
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
        importances = _suspicion(seen, pairs, problem.n_components)
        residual = Residual.among(
            problem, approximation, seen.sample, seen.diagonal, count, importances
        )
        return cls(seen.sample, seen.diagonal, residual, residual.eigenvalues(seen.basis))

    def overlooked_rows(self, pairs: RitzPairs, variance: float) -> Matrix:
        """Rows without a landmark that each carry at least this variance, best first."""
        # These must gain twice what any landmark would, which is at most its share of the trace.
        share = self.residual.trace / pairs.uncorrected.projection.features.rank
        usual = min(share, self.residual.usual_gain())
        return self.residual.pivots(max(variance, 2 * usual, _ABOVE_ROUNDING * pairs.floor))


def _suspicion(seen: SampledRows, pairs: RitzPairs, count: int) -> Array:
    """How likely each row is to lie in a cluster that the features miss.

    Such a row has a large E(x, x) or, where all rows have that, a large entry in the residuals.
    """
    theta = pairs.uncorrected.eigenvalues[:count]
    energies = squared_norms(seen.residuals[:, :count] / theta)
    distances = abs(seen.diagonal)
    weights = seen.sample.weights
    return distances / (weights @ distances + TINY) + energies / (weights @ energies + TINY)
