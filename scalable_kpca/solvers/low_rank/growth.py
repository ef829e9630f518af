"""The approximate solver: fit, estimate the error, and add landmarks until it is small enough."""

from typing import NamedTuple

import numpy as np

from ...data.arrays import Matrix, distinct_rows, epsilon, stack
from ..driver import Steps
from ..planning.growth import plan_growth, plan_resized
from ..problem import Problem
from .correction.products import diagonal_at
from .correction.residual import MOST_PIVOTS
from .fit import LowRankFit, low_rank_fit, low_rank_sizes
from .landmarks import LandmarkRule
from .normalization import Landmarks

# The eigenvalue error falls as m ** -rate. The rate is lower where the spectrum is flat.
_USUAL_RATE = 2.5
_LEAST_RATE = 0.9
# Growth aims at this share of the tolerance, since a pass costs more than some spare landmarks.
_AIM = 0.5
# Less growth than this is not worth a pass.
_LEAST_GROWTH = 1.25
# While growing, a row gets a landmark if it carries this share of the last wanted eigenvalue.
_WEAK_SHARE = 0.01
# Such rows may take this share of the new landmarks. The rule chooses the rest.
_MOST_PIVOT_SHARE = 1 / 4

# A repair gives landmarks to rows that carry this share of the last wanted eigenvalue.
_OVERLOOKED_SHARE = 0.3
_MOST_REPAIRS = 3
# Below this error, a fit that can grow is not repaired first.
_SMALL_ERROR = 0.03
# Repairs go on only while each leaves no more than this share of the error.
_LEFT_BY_REPAIR = 0.7
# Where there is no room for more landmarks, one repair may replace this share of them.
_MOST_REPLACED_SHARE = 1 / 3
# Without a tolerance only so many components are repaired, unless the error is as large as this.
_N_LEADING = 30
_LARGE_ERROR = 0.3


class _Trial(NamedTuple):
    n_landmarks: int
    excess: float  # This is the error over the tolerance.


def grown_fit(problem: Problem, landmarks: Landmarks, rule: LandmarkRule) -> Steps[LowRankFit]:
    """The first fit that meets the tolerance or, once it may grow no further, the best one."""
    trials = []
    fit = yield from _repaired_fit(problem, landmarks, rule)
    best = fit
    while not fit.meets(problem):
        sizes = low_rank_sizes(problem)
        trials.append(_Trial(sizes.rank, fit.excess_with(problem, sizes.forecast_partners)))
        larger = _larger(problem, fit, rule, _landmarks_needed(trials))
        if larger is None:
            return best
        problem, landmarks = larger
        fit = yield from _repaired_fit(problem, landmarks, rule)
        best = _better(problem, fit, best)
    return fit


def _better(problem: Problem, first: LowRankFit, second: LowRankFit) -> LowRankFit:
    count = problem.n_components
    return min(first, second, key=lambda fit: (fit.excess(problem), fit.errors(count)))


def _landmarks_needed(trials: list[_Trial]) -> float:
    """m (error / aim) ** (1 / rate), at the rate that the last two trials show."""
    last = trials[-1]
    if last.excess <= _AIM:
        return _LEAST_GROWTH * last.n_landmarks
    rate = _USUAL_RATE
    if len(trials) > 1 and trials[-2].excess > 0:
        earlier = trials[-2]
        rate = np.log(earlier.excess / last.excess) / np.log(last.n_landmarks / earlier.n_landmarks)
        rate = np.clip(rate, _LEAST_RATE, _USUAL_RATE)
    return last.n_landmarks * max(_LEAST_GROWTH, (last.excess / _AIM) ** (1 / rate))


def _larger(
    problem: Problem, fit: LowRankFit, rule: LandmarkRule, n_needed: float
) -> tuple[Problem, Landmarks] | None:
    """The problem with a new schedule, and more landmarks. It is None if the planner says no."""
    sizes = low_rank_sizes(problem)
    if sizes.rank >= sizes.most_rank:
        return None
    rows = _all_distinct_rows(problem, fit)
    if rows is not None and sizes.rank < rows.shape[0] <= min(n_needed, sizes.most_rank):
        problem = problem.with_plan(plan_resized(problem.workload, sizes, rows.shape[0]))
        return problem, Landmarks.of(problem, rows)
    _, n_distinct = problem.matrix.sample.distinct
    # Where the residual rivals the last component, an exact fit needs many passes too.
    rivals = fit.diagnosis.missed[0] > fit.ritz.value_number(problem.n_components) / 2
    is_poor = bool(rivals) or not fit.approximation.is_triangular
    plan = plan_growth(problem.workload, sizes, n_needed, n_distinct, is_poor)
    if plan is None:
        return None
    problem = problem.with_plan(plan)
    return problem, _filled(problem, fit, rule) or fit.approximation


def _all_distinct_rows(problem: Problem, fit: LowRankFit) -> Matrix | None:
    """They make the fit exact. It is None unless most rows are copies, and most were sampled."""
    rows, n_distinct = problem.matrix.sample.distinct
    if not n_distinct / 2 <= rows.shape[0] <= problem.n_samples / 2:
        return None
    # The importance sample holds the rare rows that a uniform one lacks.
    return distinct_rows(stack([rows, fit.diagnosis.sample.rows]))[0]


def _repaired_fit(problem: Problem, landmarks: Landmarks, rule: LandmarkRule) -> Steps[LowRankFit]:
    """A fit at the scheduled size, made again while it shows rows that the rule passed over."""
    fit = yield from low_rank_fit(problem, landmarks)
    for _ in range(_MOST_REPAIRS):
        repaired = None if fit.meets(problem) else _repaired(problem, fit, rule)
        if repaired is None:
            break
        earlier = fit
        fit = yield from low_rank_fit(problem, repaired)
        if _better(problem, fit, earlier) is earlier:
            return earlier
        if fit.excess(problem) > _LEFT_BY_REPAIR * earlier.excess(problem):
            break
    return fit


def _repaired(problem: Problem, fit: LowRankFit, rule: LandmarkRule) -> Landmarks | None:
    """With landmarks for rows that the rule passed over, if there are such rows."""
    sizes = low_rank_sizes(problem)
    count = problem.n_components
    error = fit.errors(count).eigenvalues
    if error**2 < epsilon(problem.kernel.dtype):
        return None
    if fit.approximation.features.rank <= sizes.rank / 2:
        return _filled(problem, fit, rule)  # The rule has met the same rows again and again.
    # With no component lost, growth is the better use of a pass. It serves such rows as well.
    if sizes.rank < sizes.most_rank and error < _SMALL_ERROR:
        return None
    if not problem.tolerances.has_limit and error < _LARGE_ERROR:
        count = min(count, _N_LEADING)  # Some late component could always do with a landmark.
    variance = _OVERLOOKED_SHARE * fit.ritz.value_number(count)
    rows = fit.diagnosis.overlooked_rows(fit.ritz, variance)
    # Each landmark takes one eigenvalue from the residual, and these are sure to be left.
    left = fit.diagnosis.missed[rows.shape[0] :]
    is_widespread = rows.shape[0] == MOST_PIVOTS or (left > variance).any()
    if is_widespread and sizes.rank < sizes.most_rank:
        return None  # Rare rows are not the trouble, and growth will serve them as well.
    return _with_rows(problem, fit.approximation, rows)


def _filled(problem: Problem, fit: LowRankFit, rule: LandmarkRule) -> Landmarks | None:
    """As many landmarks as are scheduled, with the new ones where the residual is largest."""
    n_known = fit.approximation.features.rank
    n_new = max(1, low_rank_sizes(problem).rank - n_known)
    variance = _WEAK_SHARE * fit.ritz.value_number(problem.n_components)
    pivots = fit.diagnosis.overlooked_rows(fit.ritz, variance)[: int(_MOST_PIVOT_SHARE * n_new)]
    count = n_new - pivots.shape[0]
    candidates = _worst_rows(problem, fit, rule.n_candidates(problem, count))
    rows, _ = distinct_rows(candidates)
    if rows.shape[0] > count:
        rows = rule.beside(n_known).chosen(problem, candidates, count)
    return _with_rows(problem, fit.approximation, stack([rows, pivots]))


def _worst_rows(problem: Problem, fit: LowRankFit, count: int) -> Matrix:
    """About so many, in random order, drawn by their distance √E(x, x) from the span."""
    diagonal = fit.diagnosis.diagonal
    if len(diagonal) < len(fit.drawn.weights):
        diagonal = diagonal_at(problem, fit.approximation, fit.drawn.rows)
    purpose = f"worst rows after {problem.passes.count} passes"
    seed = problem.matrix.sample.seed_for(purpose)
    rows = fit.drawn.subsample(abs(diagonal) ** 0.5, count, seed)[0].rows
    n_lacking = count - len(diagonal)
    if n_lacking > 0:
        rows = stack([rows, problem.matrix.pool_sample(n_lacking, purpose).rows])
    return rows[problem.rng(purpose).permutation(rows.shape[0])]


def _with_rows(problem: Problem, landmarks: Landmarks, rows: Matrix) -> Landmarks | None:
    """With these landmarks too, if any is new. At the limit they replace the last ones."""
    known, _ = distinct_rows(landmarks.rows)
    new = distinct_rows(stack([known, rows]))[0][known.shape[0] :]
    if new.shape[0] == 0:
        return None
    most = low_rank_sizes(problem).most_rank
    rank = landmarks.features.rank
    new = new[: max(most - rank, int(_MOST_REPLACED_SHARE * most), 1)]
    n_kept = max(1, most - new.shape[0])
    if n_kept >= rank:
        return landmarks.extended(problem, new)
    # The new ones go first, where the next repair will not replace them.
    return Landmarks.of(problem, stack([new, landmarks.rows[:n_kept]]))
