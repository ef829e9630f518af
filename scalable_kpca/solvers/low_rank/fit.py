"""PCA of explicit features, and its error: all that Nyström and Fourier features have in common."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...errors import check_choice, check_count
from ...parallel import costs
from ...parallel.threads import blas_threads, threads_for
from ..base import Plan, Solution, StepwiseSolver, null_threshold, size_of
from ..driver import Steps
from ..krylov import block_size
from ..problem import Problem
from .approximation import ROUGH, Approximation
from .rayleigh_ritz import SPARE_COMPONENTS, RayleighRitz, rayleigh_ritz
from .residual import BOUNDING_ROWS, relative_errors, residual_range
from .sampling import TwoPhaseSample, sample_size
from .subspace import covariance_ns, subspace_iteration, subspace_ns

STATING_EFFORT = 0.15, 0.15  # of a pass, for an error that is only to be stated
_SAFE_MARGIN = 2.6  # standard errors, so that a tolerance is met 99 times in 100
_MOST_SPARE = 6 * SPARE_COMPONENTS  # that are on offer where the spectrum is flat
_SCORES_PER_VALUE = 10  # the ratio of the errors that the subspace iteration leaves in them
_PILOT_ROWS = 3000  # few enough to cost little, and enough for some hundred landmarks
_PILOT_ROWS_EACH = 4, 50  # that it needs: for a feature, and for a component
_PILOT_SHARE = 1 / 4  # of all rows, at most
_FORECAST_EFFORT = 3  # passes; a fit that needs a dearer sample is better given more landmarks
_DRAWN_EFFORT = 4  # for twice the rows that may be used: the first draw is blind, and adds noise
_LEAST_BLOCKS = 3  # that the features must span for iteration to be of use
_MOST_BIAS = 0.6  # of the tolerance; beyond it, landmarks are cheaper than sampled rows
_SAMPLING_AIM = 0.9  # of the tolerance
_ROWS_FACTORS = np.geomspace(1.15, 4, 14)  # of one enlargement, as far as a forecast is trusted
_LADDER = (100, 300, 1000)  # the sizes that `compare` tries

Efforts = tuple[float, float]  # the passes that Rayleigh-Ritz may cost: at first, and at most


class LowRankFit(NamedTuple):
    """An approximation's own eigenpairs, and what the true kernel says of them."""

    approximation: Any  # as it was fitted, which on resuming is the earlier run's
    uncorrected: Solution
    ritz: RayleighRitz
    trace: float  # of the uncentred Gram matrix
    iteration_error: float

    def errors(
        self, problem: Problem, corrected: bool = True, margin: float = 1
    ) -> tuple[float, float, float]:
        """The largest relative errors of the eigenvalues and the scores; the variance missed."""
        found = self.ritz.errors(problem.n_components, corrected, margin)
        return (
            float(found.eigenvalue_error.max() + self.iteration_error),
            float(np.hypot(found.score_error.max(), _SCORES_PER_VALUE * self.iteration_error)),
            float((found.variance_error or 0) + self.iteration_error),
        )

    def error_over_tolerance(self, problem: Problem, margin: float = _SAFE_MARGIN) -> float:
        return problem.error_over_tolerance(*self.errors(problem, margin=margin))

    def forecast(self, problem: Problem) -> float:
        """The error over the tolerance, had the sample been as large as is worth while."""
        count = sample_size(problem, self.approximation.features.rank, _FORECAST_EFFORT)
        return self.with_rows(count).error_over_tolerance(problem)

    def with_rows(self, count: float) -> "LowRankFit":
        """A forecast for a sample of `count` rows."""
        return self._replace(ritz=self.ritz.with_rows(count))

    def rows_needed(self, problem: Problem, size: int, most: int) -> int:
        """A larger sample that would meet the tolerance. 0 if it is met, or if none would."""
        ratio = self.error_over_tolerance(problem)
        bias = self.error_over_tolerance(problem, 0)
        if ratio <= 1 or bias > _MOST_BIAS:
            return 0
        for count in (size * _ROWS_FACTORS).astype(int).clip(max=most):
            if self.with_rows(count).error_over_tolerance(problem) <= _SAMPLING_AIM:
                return int(count)
        return int(count) if self.with_rows(most).error_over_tolerance(problem) <= 1 else 0

    def solution(self, problem: Problem, corrected: bool = True) -> Solution:
        corrected = corrected and len(self.ritz.values) > 0
        solution = self.ritz.solution() if corrected else self.uncorrected
        mean_norm = solution.projection.mean_norm + self.ritz.mean_residual * corrected
        error, score_error, missed = self.errors(problem, corrected, margin=float(corrected))
        return replace(
            solution,
            core=self.approximation.core,
            estimated_error=error,
            score_error=score_error,
            variance_error=missed,
            converged=problem.error_over_tolerance(error, score_error, missed) <= 1,
            trace=self.trace - problem.n_samples * mean_norm,
        )


def iterates(problem: Problem, rank: int, method: str, is_triangular: bool) -> bool:
    """Decided by shapes alone, so that chunking and memory cannot change the answer."""
    if (
        not problem.kernel.base.positive_definite
        or _LEAST_BLOCKS * block_size(problem.n_components) > rank
    ):
        return False
    least = max(subspace_ns(problem, rank, is_triangular), costs.NOT_WORTH_SAVING_NS)
    is_cheaper = covariance_ns(problem, rank, problem.n_samples) > least
    return method == "iterative" or (method == "auto" and is_cheaper)


def low_rank_fit(
    problem: Problem, approximation: Approximation, method: str, efforts: Efforts, turn: int = 0
) -> Steps[LowRankFit]:
    """The eigenpairs of S, and Rayleigh-Ritz on a sample that rides on the same pass.

    It grows, within `efforts`, while its noise alone keeps a tolerance from being met. Each `turn`
    draws another: rows of an earlier one may have become landmarks, and would flatter them.
    """
    approximation = yield approximation
    matrix = problem.matrix
    count = problem.n_components
    rank = approximation.features.rank
    size, most = (sample_size(problem, rank, effort) for effort in efforts)
    n_drawn = sample_size(problem, rank, _DRAWN_EFFORT * efforts[1]) if size < most else most
    sampling = matrix.importance_sample(n_drawn, turn, count)
    found = None
    with threads_for(rank):
        if iterates(problem, rank, method, approximation.is_triangular):
            width = block_size(count + SPARE_COMPONENTS // 2 + 1)
            found = yield from subspace_iteration(problem, approximation, width, sampling)
        if found is None:
            scatter = approximation.scatter(matrix, min(problem.tolerance, ROUGH))
            moments, (drawn, trace) = matrix.reduce(scatter, sampling)
            solution = approximation.eigenpairs(moments, count + _MOST_SPARE)
            found = TwoPhaseSample(problem, drawn, solution), trace, 0
        sample, trace, error = found
        while True:
            rows = sample.take(size) if size < n_drawn else sample.drawn
            ritz = rayleigh_ritz(problem, approximation, sample.solution, rows)
            fit = LowRankFit(approximation, sample.solution, ritz, trace, error)
            if size >= most or not (size := fit.rows_needed(problem, size, most)):
                return fit


def pilot_rows(problem: Problem, rank: int) -> int:
    """0 where the data is too small to repay a pilot fit, or the fit would be mostly noise."""
    count = problem.matrix.sample.capped(_PILOT_ROWS)
    needed = max(_PILOT_ROWS_EACH[0] * rank, _PILOT_ROWS_EACH[1] * problem.n_components)
    is_telling = needed <= count and not problem.is_wide
    return count if is_telling and count <= _PILOT_SHARE * problem.n_samples else 0


@blas_threads(1)
def pilot_fit(problem: Problem, approximation: Approximation, turn: int) -> LowRankFit:
    """A forecast of `low_rank_fit`'s errors, from sampled rows alone."""
    pilot = problem.matrix.on_sample(pilot_rows(problem, approximation.features.rank))
    (moments,) = pilot.reduce(approximation.scatter(pilot, ROUGH))
    moments = moments.weighted(problem.n_samples / pilot.size)
    solution = approximation.eigenpairs(moments, problem.n_components + _MOST_SPARE)
    sample = problem.matrix.pool_sample(pilot.size, f"pilot {turn}", -1 - turn)
    ritz = rayleigh_ritz(problem, approximation, solution, sample)
    return LowRankFit(approximation, solution, ritz, np.nan, 0)


def all_components(problem: Problem, approximation: Approximation) -> Steps[Solution]:
    """There are then none to spare for Rayleigh-Ritz, so the error is Weyl's bound."""
    approximation = yield approximation
    matrix = problem.matrix
    sampling = matrix.importance_sample(BOUNDING_ROWS)
    moments, (sample, _) = matrix.reduce(approximation.scatter(matrix), sampling)
    solution = approximation.eigenpairs(moments, problem.n_components)
    missed, overshoot = residual_range(problem, approximation, sample)
    values = solution.eigenvalues
    floor = null_threshold(solution, problem.n_samples)
    if missed <= floor:
        return solution.with_error(0)
    errors = relative_errors(values[values > floor], missed, overshoot)
    return solution.with_error(errors.max() if len(errors) else 1)


class LowRankSolver(StepwiseSolver):
    """A solver that replaces the kernel by finitely many features. Define `approximate`.

    It then runs in bounded memory, on a cluster and in `partial_fit`, and its error is estimated.
    Name the option that holds the number of features in `size_option`, or define `rank`.
    """

    can_stream = True
    method = "auto"
    has_nested_features = False

    @abstractmethod
    def approximate(self, problem: Problem) -> Approximation:
        """The features to use for this problem."""

    def rank(self, problem: Problem) -> int:
        """The number of features, for the forecast of time and memory. Also checks the options."""
        return check_count(self.size_option, size_of(self)) if self.size_option else 0

    def start_stream(self, problem: Problem) -> Approximation:
        return self.approximate(problem)

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        count = problem.n_components
        sizes = [size for size in _LADDER if size >= 2 * count] or [2 * count, 4 * count]
        return [cls().set_params(**{str(cls.size_option): size}) for size in sizes]

    def plan(self, problem: Problem) -> Plan:
        check_choice("method", self.method, ("auto", "covariance", "iterative"))
        rank = self.rank(problem)
        size = problem.n_samples
        time = covariance_ns(problem, rank, size)
        if iterates(problem, rank, self.method, self.has_nested_features):
            time = subspace_ns(problem, rank, self.has_nested_features)
        time += problem.pass_cost(size * rank, problem.n_components)  # for the scores
        memory = costs.scatter_bytes(rank) + costs.PREPARED_COPIES * rank * problem.rows.row_bytes
        return Plan(self.name, memory, 1, time)

    def steps(self, problem: Problem) -> Steps[Solution]:
        approximation = self.approximate(problem)
        if problem.wants_all:
            return (yield from all_components(problem, approximation))
        fit = yield from low_rank_fit(problem, approximation, self.method, STATING_EFFORT)
        return fit.solution(problem, corrected=False)
