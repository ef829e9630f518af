"""The Nyström approximation."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_array

from ..data.arrays import FLOAT64, Matrix, stack
from ..data.inputs import check_unmasked
from ..data.moments import Moments
from ..errors import AccuracyWarning, InputError, check_choice, warn
from ..operators.features import Coordinates
from ..operators.importance import poisson_subsample
from ..parallel import costs
from ..parallel.threads import threads_for
from .base import Plan, Solution, fits
from .landmarks import RULES, LandmarkRule, default_rule
from .linear import LinearPCA
from .low_rank import Approximation, LowRankSolver
from .problem import Problem
from .rayleigh_ritz import SPARE_COMPONENTS, Correction, correct, witness_count
from .whitening import Landmarks

MOST_REPAIRS = 3
_SAFE_MARGIN = 2.6  # standard errors, so that a tolerance is met 99 times in 100


class Attempt(NamedTuple):
    """A fit with one set of landmarks, and what its witnesses say of it."""

    landmarks: Landmarks
    correction: Correction
    plain: Solution
    trace: float  # of the uncentred Gram matrix
    iteration_error: float = 0

    def errors(
        self, problem: Problem, corrected: bool = True, margin: float = 1
    ) -> tuple[float, float]:
        """The largest relative errors of the eigenvalues and of the scores."""
        found = self.correction.errors(problem.n_components, of_plain=not corrected, margin=margin)
        return (
            float(found.eigenvalue_error.max() + self.iteration_error),
            float(np.hypot(found.score_error.max(), 10 * self.iteration_error)),
        )

    def excess(self, problem: Problem, corrected: bool = True) -> float:
        return problem.error_over_tolerance(*self.errors(problem, corrected, _SAFE_MARGIN))

    def solution(self, problem: Problem, corrected: bool = True) -> Solution:
        corrected = corrected and len(self.correction.ritz_values) > 0
        solution = self.correction.solution() if corrected else self.plain
        mean_norm = solution.projection.mean_norm + self.correction.mean_excess * corrected
        error, score_error = self.errors(problem, corrected, margin=float(corrected))
        return replace(
            solution,
            estimated_error=error,
            score_error=score_error,
            converged=problem.error_over_tolerance(error, score_error) <= 1,
            trace=self.trace - problem.n_samples * mean_norm,
        )


class Nystrom(LowRankSolver):
    """PCA in the span of m landmarks, corrected with the true kernel.

    Time is linear in N and memory does not grow with it. With every row as a landmark the result
    is exact. The error is estimated during the fit.

    Parameters
    ----------
    n_landmarks : int, default=1000
        Capped at the number of rows. Ignored when `landmarks` is an array.
    landmarks : {"auto", "kmeans", "rpcholesky", "uniform"}, LandmarkRule or array, default="auto"
        How to choose them, or the landmarks themselves in the units of X (row numbers, for a
        precomputed kernel). "auto" is k-means for distance kernels on dense data, RPCholesky for
        other positive definite kernels, and otherwise uniform.
    method : {"auto", "covariance", "iterative"}, default="auto"
        "covariance" takes one pass, at O(N m²). "iterative" corrects a sample's answer in one
        pass or a few, at O(N m k) each, and agrees well within the approximation's own error.
        "auto" takes the one with less arithmetic.
    correct : bool or "auto", default="auto"
        Whether to correct the eigenvalues and rotate the components, for about the cost of one more
        pass, and to give landmarks to rare rows that turn out to carry a component. Without it this
        is the textbook method, whose eigenvalues are lower bounds. "auto" corrects unless the
        landmarks are given as an array. `partial_fit` and `n_components=None` never do.
    """

    name = "nystrom"
    size_option = "n_landmarks"
    has_nested_features = True
    correct: bool | str = "auto"  # for pickles that are older than the option
    advice = "Raise n_landmarks, or use solver='auto' or solver='block_lanczos'."

    def __init__(
        self,
        n_landmarks: int = 1000,
        landmarks: Any = "auto",
        method: str = "auto",
        correct: bool | str = "auto",
    ):
        self.n_landmarks = n_landmarks
        self.landmarks = landmarks
        self.method = method
        self.correct = correct

    @property
    def has_fixed_features(self) -> bool:  # type: ignore[override]
        return not isinstance(self.landmarks, str | LandmarkRule)

    @classmethod
    def most_landmarks(cls, problem: Problem, wanted: int) -> int:
        """The most landmarks, up to `wanted`, that fit in memory. Zero if none do."""
        while wanted and not fits(cls(wanted), problem):
            wanted = int(0.9 * wanted)
        return wanted

    @classmethod
    def within_memory(cls, problem: Problem) -> Self | None:
        count = cls.most_landmarks(problem, cls().n_landmarks)
        return cls(count) if count >= min(problem.n_components, 100) else None

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        fewer = [each for each in super().ladder(problem) if each.n_landmarks < problem.n_samples]
        return fewer or [cls(-(-problem.n_samples // 2))]

    def _rule(self, problem: Problem) -> LandmarkRule:
        if isinstance(self.landmarks, LandmarkRule):
            return self.landmarks
        check_choice("landmarks", self.landmarks, ("auto", *RULES))
        return default_rule(problem) if self.landmarks == "auto" else RULES[self.landmarks]()

    def _is_pca(self, problem: Problem) -> bool:
        """Whether the axes can be the landmarks, which then span everything."""
        return not self.has_fixed_features and LinearPCA.serves(problem, self.n_landmarks)

    def rank(self, problem: Problem) -> int:
        if not isinstance(self.correct, bool | np.bool_):
            check_choice("correct, unless it is True or False,", self.correct, ("auto",))
        if self.has_fixed_features:
            return self._given_landmarks(problem).shape[0]
        return min(super().rank(problem), problem.n_samples)

    def plan(self, problem: Problem) -> Plan:
        plan, rank = super().plan(problem), self.rank(problem)
        rule = None if self.has_fixed_features else self._rule(problem)
        if self._is_pca(problem):
            return LinearPCA().plan(problem)._replace(solver=self.name)
        if rule is None or rank == problem.n_samples:
            return plan
        choosing = 2 * rule.n_candidates(problem, rank) * rank * problem.value_cost
        factoring = costs.product_ns(rank, rank, rank / 2)
        correcting = problem.pass_cost(problem.n_samples * rank, 2 * problem.n_components)
        time = plan.nanoseconds + choosing + factoring + correcting
        return plan._replace(memory=max(plan.memory, rule.memory(problem, rank)), nanoseconds=time)

    def _given_landmarks(self, problem: Problem) -> Matrix:
        if not problem.kernel.base.has_coordinates:
            check_unmasked(self.landmarks, "landmarks")
            numbers = np.asarray(self.landmarks)
            integers = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
            if not integers or numbers.min() < 0 or numbers.max() >= problem.n_features - 1:
                raise InputError("With a precomputed kernel, landmarks must be row numbers.")
            return numbers
        return _checked(self.landmarks, problem)

    def _landmarks(self, problem: Problem) -> Matrix:
        count = self.rank(problem)
        if self.has_fixed_features:
            given = self._given_landmarks(problem)
            return problem.matrix.numbered(given) if given.ndim == 1 else given
        if count == problem.n_samples:
            return problem.matrix.sample.everything().copy()
        rule = self._rule(problem)
        candidates = _for_a_rule(rule.candidates(problem, count), problem)
        return _checked(rule.choose(problem, candidates, count), problem)

    def approximate(self, problem: Problem) -> Landmarks:
        return Landmarks.of(problem, self._landmarks(problem))

    def attempt(self, problem: Problem, landmarks: Landmarks, effort: float = 1) -> Attempt:
        """One pass, which also draws the witnesses."""
        landmarks = landmarks.pinned(problem.passes)
        matrix = problem.matrix.surveyed(witness_count(problem, landmarks.features.rank, effort))
        with threads_for(landmarks.features.rank):
            plain, error = self.components(
                replace(problem, matrix=matrix), landmarks, SPARE_COMPONENTS
            )
            drawn, trace = matrix.witnesses()
            return Attempt(
                landmarks, correct(problem, landmarks, plain, drawn), plain, trace, error
            )

    def grown(self, problem: Problem, attempt: Attempt, count: int) -> Landmarks:
        """The attempt's landmarks and `count` more, from the rows that they represent worst."""
        rule = self._rule(problem)
        drawn, diagonal = attempt.correction.witnesses, attempt.correction.diagonal
        n_candidates = min(rule.n_candidates(problem, count), len(diagonal))
        if n_candidates < rule.n_candidates(problem, count):
            candidates = problem.matrix.pool_sample(
                rule.n_candidates(problem, count), f"{count} more"
            ).rows
        else:
            chosen, _ = poisson_subsample(
                drawn, np.sqrt(abs(diagonal)) + 1e-300, n_candidates, problem.seed + count
            )
            candidates = drawn.rows[problem.rng("growth").permutation(chosen)]
        worst = attempt.correction.overlooked(problem.n_components, 0.01)[: count // 4]
        new = _checked(
            rule.choose(
                problem,
                _for_a_rule(candidates, problem),
                min(count - worst.shape[0], candidates.shape[0]),
            ),
            problem,
        )
        return attempt.landmarks.extended(problem, stack([new, worst]))

    def solve(self, problem: Problem) -> Solution:
        if self._is_pca(problem):
            return replace(LinearPCA().solve(problem), solver=None)
        if problem.wants_all:
            return super().solve(problem)
        corrects = not self.has_fixed_features if self.correct == "auto" else bool(self.correct)
        best = self.attempt(problem, self.approximate(problem), 0.5 if corrects else 0.15)
        size = self.rank(problem)
        for _ in range(MOST_REPAIRS if corrects and not self.has_fixed_features else 0):
            # Among many components, some late one could always do with another landmark.
            is_far_off = best.errors(problem)[0] > 0.3
            count = problem.n_components if is_far_off else min(problem.n_components, 30)
            rows = best.correction.overlooked(count)[: size // 3]
            if not rows.shape[0]:
                break
            keep = min(best.landmarks.features.rank, size - rows.shape[0])
            repaired = self.attempt(problem, best.landmarks.extended(problem, rows, keep), 0.5)
            if repaired.errors(problem)[0] > best.errors(problem)[0]:
                break
            best = repaired
        return best.solution(problem, corrects)

    def start_stream(self, problem: Problem) -> Approximation:
        if self._is_pca(problem):
            return Approximation.without_landmarks(
                Coordinates(problem.kernel.in_float64(), problem.n_features)
            )
        if not self.has_fixed_features and problem.n_samples < self.n_landmarks:
            warn(
                f"The first batch has {problem.n_samples} rows, so there will be only that many "
                f"landmarks, not {self.n_landmarks}. Start with a larger batch, or pass landmarks "
                "as an array.",
                AccuracyWarning,
            )
        return self.approximate(problem)

    def typical_error(self, problem: Problem, sampled: Moments) -> float:
        total = problem.kernel.diagonal(problem.rows.whole).mean()
        captured = np.trace(sampled.scatter) / sampled.n_rows
        # Leading eigenvalues lose a far smaller part than the trace does.
        return 0.1 * (total - captured - sampled.mean @ sampled.mean) / captured


def _for_a_rule(rows: Matrix, problem: Problem) -> Matrix:
    return rows if problem.kernel.base.takes_raw_rows else rows.astype(FLOAT64)


def _checked(landmarks: Any, problem: Problem) -> Matrix:
    check_unmasked(landmarks, "landmarks")
    landmarks = check_array(landmarks, accept_sparse="csr", copy=True, input_name="landmarks")
    if landmarks.shape[1] != problem.n_features:
        raise InputError(
            f"landmarks has {landmarks.shape[1]} columns but X has {problem.n_features}. "
            "Give them as rows like those of X."
        )
    return landmarks
