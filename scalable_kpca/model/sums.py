"""The running sums of `partial_fit`."""

from dataclasses import dataclass, replace

from ..data.arrays import Array
from ..data.moments import Moments, merge
from ..solvers.low_rank.approximation import Approximation
from ..solvers.low_rank.correction.residual import BOUNDING_ROWS, residual_range
from ..solvers.planning.low_rank import residual_rows
from ..solvers.problem import Problem
from .witnesses import N_WITNESSES, Witnesses

_SUMS_OVER_ROWS = "diagonal_sum", "missed", "overshoot", "unknown", "n_fitted", "fitted_trace_error"


@dataclass(frozen=True)
class Stream:
    """The moments of all rows so far, in the coordinates f of an approximation.

    With landmarks, `witnesses` show its error. Other features keep no rows, and add up what each
    batch may have done to an eigenvalue, in `missed` and `overshoot`.

    An approximate fit gives only its leading axes. They are the columns of `known`, and the
    scatter lacks up to `unknown` along any direction outside them.

    That fit was of `n_fitted` rows. Their negative part is in `diagonal_sum` already, and their
    total variance may be wrong by `fitted_trace_error`.
    """

    approximation: Approximation
    moments: Moments
    diagonal_sum: float
    missed: float = 0
    overshoot: float = 0
    witnesses: Witnesses | None = None
    known: Array | None = None
    unknown: float = 0
    n_fitted: float = 0
    fitted_trace_error: float = 0

    @classmethod
    def of(cls, problem: Problem, approximation: Approximation) -> "Stream":
        matrix = problem.matrix
        features = approximation.features
        count = BOUNDING_ROWS if features.landmarks is None else N_WITNESSES
        moments, (sample, trace) = matrix.reduce(
            approximation.scatter(matrix), matrix.importance_sample(count)
        )
        if features.is_exact:
            return cls(approximation, moments, trace)
        if features.landmarks is None:
            most_rows = residual_rows(problem.workload)
            missed, overshoot = residual_range(problem, approximation, sample, most_rows)
            return cls(approximation, moments, trace, missed, overshoot)
        return cls(approximation, moments, trace, witnesses=Witnesses.of(approximation, sample))

    @property
    def left_out(self) -> float:
        """The mean of k(x, x) - k̂(x, x)."""
        n_rows, mean, scatter = self.moments
        captured = (scatter.diagonal() / n_rows + mean**2) @ self.approximation.signs
        return float(abs(self.diagonal_sum / n_rows - captured))

    def weighted(self, weight: float) -> "Stream":
        sums = {name: weight * getattr(self, name) for name in _SUMS_OVER_ROWS}
        witnesses = None if self.witnesses is None else self.witnesses.weighted(weight)
        return replace(self, moments=self.moments.weighted(weight), witnesses=witnesses, **sums)

    def joined(self, batch: "Stream") -> "Stream":
        sums = {name: getattr(self, name) + getattr(batch, name) for name in _SUMS_OVER_ROWS}
        witnesses = None
        if self.witnesses is not None and batch.witnesses is not None:
            witnesses = self.witnesses.joined(batch.witnesses)
        moments = merge(self.moments, batch.moments)
        return replace(self, moments=moments, witnesses=witnesses, **sums)

    def carried(self, other: Approximation) -> "Stream":
        """These sums in other landmarks' coordinates, with each row projected on their span."""
        if other is self.approximation:
            return self
        assert self.witnesses
        overlap = other.overlap(self.approximation)
        n_rows, mean, scatter = self.moments
        return replace(
            self,
            approximation=other,
            moments=Moments(n_rows, overlap @ mean, overlap @ scatter @ overlap.T),
            known=None if self.known is None else overlap @ self.known,
            witnesses=self.witnesses._replace(features=self.witnesses.features @ overlap.T),
        )
