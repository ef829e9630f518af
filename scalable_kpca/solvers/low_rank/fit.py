"""One fit in given features: their eigenpairs, corrected and judged with the true kernel."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...accuracy.tolerances import Errors
from ...accuracy.verdict import ErrorEstimate, Reference, judge, second_order_pairs
from ...data.arrays import Array
from ...data.moments import Moments
from ...operators.importance import ImportanceSample
from ...operators.reduction import Reduction
from ...parallel.threads import threads_for
from ..driver import Steps
from ..krylov import SPARE_COMPONENTS
from ..planning.schedule import LowRankSchedule
from ..problem import Problem
from ..solution import Solution, null_threshold
from .approximation import GUESS_TOLERANCE, Approximation
from .correction.diagnosis import Diagnosis
from .correction.noise import SamplingNoise
from .correction.rayleigh_ritz import RitzPairs, rayleigh_ritz
from .correction.residual import BOUNDING_ROWS, relative_errors, residual_range
from .correction.sampling import TwoPhaseSample
from .kept import keeping_scatter
from .subspace import Eigenpairs, subspace_iteration

# A tolerance is met 99 times in 100 if the error stays so many standard errors below it.
_SAFE_MARGIN = 2.6
# An eigenvalue's error is nearly all noise, and is stated as so many standard errors. With only
# one, the true error would be three times the stated one in about one fit of fifty.
_STATED_MARGIN = 1.6
# A larger second-order term than this is too rough to add, and is stated as error instead.
_MOST_SECOND_ORDER = 0.1
# Where the spectrum is flat, Rayleigh-Ritz may draw on so many components beyond the wanted ones.
_MOST_SPARE = 6 * SPARE_COMPONENTS
# The subspace iteration leaves so many times more error in the scores than in the eigenvalues.
_SCORE_ERROR_FACTOR = 10
# If the bias is more than this share of the tolerance, landmarks are cheaper than sampled rows.
_MOST_BIAS = 0.6
# A larger sample aims at this share of the tolerance.
_SAMPLING_AIM = 0.8
# A sample is enlarged by one of these factors. A forecast is trusted no further.
_ENLARGEMENTS = np.geomspace(1.15, 4, 14)


class LowRankFit(NamedTuple):
    """An approximation's eigenpairs, and what the true kernel says of them.

    Attributes
    ----------
    approximation : Approximation
        It is the one that was fitted, which on resuming is the earlier run's.
    uncorrected : Solution
    moments, trace, iteration_error
        These are as in `Eigenpairs`.
    ritz, noise, diagnosis
        These are the corrected pairs, their sampling error, and what the features miss.
    drawn : ImportanceSample
        The pass drew these rows, of which the correction may have used only some.
    n_partners : int
        Each sampled row has met about so many others.
    """

    approximation: Any
    uncorrected: Solution
    moments: Moments
    trace: float
    iteration_error: float
    ritz: RitzPairs
    noise: SamplingNoise
    diagnosis: Diagnosis
    drawn: ImportanceSample
    n_partners: int

    @property
    def reference(self) -> Reference:
        """The Ritz pairs with their noise, and then the eigenvalues that the features miss."""
        noise = self.noise
        missed = self.diagnosis.missed
        theta = self.ritz.uncorrected.eigenvalues
        # The residuals lie among what was missed, or among the components below the last one.
        beyond = max(missed[0], theta[-1] if len(theta) else 0) / 2
        reference = Reference(
            self.ritz.values, noise.residual_norms, beyond, noise.variances, noise.residual_stds
        )
        return reference.with_missed(missed)

    @property
    def eigenvalues(self) -> Array:
        """Each Ritz value, raised by the second-order term of its residual if that is small."""
        ritz_values = self.ritz.values
        raised, _ = second_order_pairs(self.reference)
        raised = raised[: len(ritz_values)]
        return np.where(raised <= (1 + _MOST_SECOND_ORDER) * ritz_values, raised, ritz_values)

    def errors_of(self, eigenvalues: Array, coordinates: Array, margin: float = 0) -> ErrorEstimate:
        """The errors of any components, given the nonzero ones along the Ritz vectors."""
        coordinates = np.pad(coordinates, [(0, len(self.diagnosis.missed)), (0, 0)])
        return judge(self.reference, eigenvalues, coordinates, self.ritz.floor, margin)

    def errors(self, count: int, corrected: bool = True, margin: float = 1) -> Errors:
        """The largest errors of the first `count` corrected pairs, or of the uncorrected ones."""
        if corrected:
            values = self.eigenvalues
            order = np.argsort(-values, kind="stable")
            values = values[order]
            coordinates = np.eye(len(values))[:, order]
        else:
            values = self.ritz.uncorrected.eigenvalues
            coordinates = self.ritz.rotation.T
        n_nonzero = int((values[:count] > self.ritz.floor).sum())
        values = np.pad(values[:n_nonzero], (0, count - n_nonzero))
        found = self.errors_of(values, coordinates[:, :n_nonzero], margin)
        iteration_score_error = _SCORE_ERROR_FACTOR * self.iteration_error
        return Errors(
            eigenvalues=float(found.eigenvalue_error.max() + self.iteration_error),
            scores=float(np.hypot(found.score_error.max(), iteration_score_error)),
            variance=float((found.variance_error or 0) + self.iteration_error),
        )

    def excess(self, problem: Problem, margin: float = _SAFE_MARGIN) -> float:
        """Its error over the tolerance."""
        return problem.tolerances.excess(self.errors(problem.n_components, margin=margin))

    def meets(self, problem: Problem) -> bool:
        """Whether there is a tolerance, and it is met."""
        return problem.tolerances.has_limit and self.excess(problem) <= 1

    def excess_with(self, problem: Problem, n_partners: float) -> float:
        """A forecast of `excess`, had each sampled row met so many others."""
        if low_rank_sizes(problem).is_grouped:
            noise = self.noise.with_larger_groups(max(1, n_partners / self.n_partners))
        else:
            noise = self.noise.with_rows(self.diagnosis.sample, n_partners)
        return self._replace(noise=noise).excess(problem)

    def solution(self, problem: Problem, corrected: bool = True) -> Solution:
        if corrected and len(self.ritz.values):
            solution = self.ritz.solution(self.eigenvalues)
            mean_norm = solution.projection.mean_norm + self.ritz.mean_residual
            # These pairs share the sample's noise, so one standard error is added for it.
            errors = self.errors(problem.n_components, margin=1)
            cautious = self.errors(problem.n_components, margin=_STATED_MARGIN)
            errors = errors._replace(eigenvalues=cautious.eigenvalues)
        else:
            solution = self.uncorrected
            mean_norm = solution.projection.mean_norm
            errors = self.errors(problem.n_components, corrected=False, margin=0)
        return replace(
            solution,
            core=self.approximation.core,
            estimated_error=errors.eigenvalues,
            score_error=errors.scores,
            variance_error=errors.variance,
            # A fit works towards a safe margin, but warns only if its stated error is too large.
            converged=problem.tolerances.excess(errors) <= 1,
            trace=self.trace - problem.n_samples * mean_norm,
        )


def low_rank_sizes(problem: Problem) -> LowRankSchedule:
    assert problem.schedule and problem.schedule.low_rank
    return problem.schedule.low_rank


def low_rank_fit(problem: Problem, approximation: Approximation) -> Steps[LowRankFit]:
    """The eigenpairs of the scatter matrix, and Rayleigh-Ritz on a sample from the same pass.

    The sample is enlarged for as long as its noise alone keeps a tolerance from being met.
    """
    approximation = yield approximation
    sizes = low_rank_sizes(problem)
    # Each fit draws anew: rows of an earlier sample may have become landmarks, and flatter them.
    draw = problem.passes.count
    sampling = problem.matrix.importance_sample(sizes.drawn_rows, draw, problem.n_components)
    with threads_for(approximation.features.rank):
        found = yield from _eigenpairs(problem, approximation, sampling)
        n_partners: int | None = sizes.first_partners
        while n_partners is not None:
            fit = _corrected(problem, approximation, found, n_partners)
            n_partners = _partners_needed(problem, fit, sizes.most_partners)
    return fit


def _corrected(
    problem: Problem, approximation: Approximation, found: Eigenpairs, n_partners: int
) -> LowRankFit:
    """The fit after Rayleigh-Ritz on a sample in which each row meets so many others."""
    sizes = low_rank_sizes(problem)
    solution = found.sample.solution
    sample = found.sample.drawn
    n_groups = None
    if sizes.is_grouped:
        n_groups = max(1, round(len(sample.weights) / n_partners))
    elif n_partners < sizes.drawn_rows:
        sample = found.sample.take(n_partners)
    ritz, seen = rayleigh_ritz(problem, approximation, solution, sample, n_groups, found.kept)
    return LowRankFit(
        approximation=approximation,
        uncorrected=solution,
        moments=found.moments,
        trace=found.trace,
        iteration_error=found.error,
        ritz=ritz,
        noise=SamplingNoise.of(ritz, seen),
        diagnosis=Diagnosis.of(problem, approximation, ritz, seen, sizes.residual_rows),
        drawn=found.sample.drawn,
        n_partners=n_partners,
    )


def _eigenpairs(
    problem: Problem, approximation: Approximation, sampling: Reduction
) -> Steps[Eigenpairs]:
    """By subspace iteration if that is scheduled and succeeds, and otherwise from all of S."""
    sizes = low_rank_sizes(problem)
    count = problem.n_components
    if sizes.method == "iterative":
        found = yield from subspace_iteration(problem, approximation, sizes, sampling)
        if found is not None:
            return found
    kept = None
    if sizes.keeps_features:
        kept, scatter = keeping_scatter(problem.matrix, approximation)
    else:
        tolerance = min(problem.tolerances.eigenvalue_error, GUESS_TOLERANCE)
        scatter = approximation.scatter(problem.matrix, tolerance)
    moments, (drawn, trace) = problem.matrix.reduce(scatter, sampling)
    solution = approximation.eigenpairs(moments, count + _MOST_SPARE)
    return Eigenpairs(TwoPhaseSample(problem, drawn, solution), moments, trace, 0, kept)


def _partners_needed(problem: Problem, fit: LowRankFit, most: int) -> int | None:
    """A larger sample that would meet the tolerance. It is None if that is met, or none would."""
    if fit.n_partners >= most or fit.excess(problem) <= 1:
        return None
    if fit.excess(problem, margin=0) > _MOST_BIAS:
        return None
    counts = (fit.n_partners * _ENLARGEMENTS).astype(int).clip(fit.n_partners + 1, most)
    for count in counts:
        if fit.excess_with(problem, count) <= _SAMPLING_AIM:
            return int(count)
    return int(counts[-1]) if fit.excess_with(problem, most) <= 1 else None


def all_components(problem: Problem, approximation: Approximation) -> Steps[Solution]:
    """No components are then spare for Rayleigh-Ritz, so the error is Weyl's bound."""
    approximation = yield approximation
    matrix = problem.matrix
    sampling = matrix.importance_sample(BOUNDING_ROWS)
    moments, (sample, _) = matrix.reduce(approximation.scatter(matrix), sampling)
    solution = approximation.eigenpairs(moments, problem.n_components)
    most_rows = low_rank_sizes(problem).residual_rows
    missed, overshoot = residual_range(problem, approximation, sample, most_rows)
    floor = null_threshold(solution, problem.n_samples)
    if missed <= floor:
        return solution.with_error(0)
    nonzero = solution.eigenvalues[solution.eigenvalues > floor]
    errors = relative_errors(nonzero, missed, overshoot)
    return solution.with_error(errors.max() if len(errors) else 1)
