"""The approximate solver: fit, estimate the error, and add landmarks until it is small enough."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Matrix, distinct_rows, epsilon, stack
from ..driver import Steps
from ..problem import Problem
from .fit import Efforts, LowRankFit, low_rank_fit, pilot_fit, pilot_rows
from .landmarks import LandmarkRule
from .normalization import Landmarks
from .residual import MOST_PIVOTS

_MOST_PILOTS = 2  # which give the rate at which the error falls
_MOST_TURNS = 12  # in which even the least growth multiplies the landmarks by more than ten
_MOST_REPAIRS = 3  # turns in a row that only give landmarks to rare rows
_REPAIRED = 0.7  # of its error, that such a turn may leave, or more landmarks are added
_RATES = 0.9, 2.5  # the error falls as m to the power of minus this: on flat spectra, and usually
_AIM = 0.5  # of the tolerance, since another pass costs more than some landmarks too many
_LEAST_FACTOR = 1.25  # of one growth, to be worth a pass
_MOST_FACTOR, _MOST_PILOT_FACTOR = 4, 2.5  # as far as a rate can be trusted
_OVERLOOKED, _WEAK = 0.3, 0.01  # shares of the last eigenvalue, that a row without a landmark has
_MOST_PIVOTS, _MOST_REPLACED = 1 / 4, 1 / 3  # shares of the landmarks: new ones, and all
_MOSTLY = 1 / 2  # of the rows or landmarks, that must be copies for copies to be worth a cure
_LEADING, _FAR_OFF = 30, 0.3  # components that are repaired with no tol, unless the error is this


def nystrom(problem: Problem, state: "Growth", method: str) -> Steps[LowRankFit | None]:
    """The first fit that meets the tolerance or, failing that, the best, if it made any."""
    best = None
    growth = state.sized_on_a_sample(problem)

    def badness(fit: LowRankFit) -> tuple[float, ...]:
        return fit.error_over_tolerance(problem), *fit.errors(problem)

    for turn in range(_MOST_TURNS):
        if growth is None:
            break
        fit = yield from low_rank_fit(problem, growth.landmarks, method, growth.efforts, turn)
        if problem.has_tolerance and fit.error_over_tolerance(problem) <= 1:
            return fit
        needed = (
            _REPAIRED * best.error_over_tolerance(problem) if best and growth.can_grow else np.inf
        )
        best = min(fit, best or fit, key=badness)
        growth = growth.after(problem, fit, has_helped=best is fit and badness(fit)[0] <= needed)
    return best


@dataclass(frozen=True)
class Growth:
    """The landmarks of the next fit, and how far they may still grow."""

    landmarks: Landmarks
    rule: LandmarkRule
    size: int  # that was asked for; a rule may give fewer
    most: int
    efforts: Efforts
    gives_up: Callable[[float], bool] = lambda size: False  # if so many would be needed
    earlier: tuple[int, float] | None = None  # the last size, and its error over the tolerance
    n_repairs: int = 0

    @property
    def can_grow(self) -> bool:
        return self.size < self.most

    def sized_on_a_sample(self, problem: Problem) -> "Growth | None":
        """The relative error hardly depends on N, so pilot fits can take the first steps.

        They spare a tight tolerance several full passes, and are only ever forecasts.
        """
        state: Growth | None = self
        for turn in range(_MOST_PILOTS):
            if state and state.can_grow and pilot_rows(problem, state.size):
                fit = pilot_fit(problem, state.landmarks, turn)
                if (ratio := fit.forecast(problem)) <= 1:
                    break
                state = state._larger(problem, fit, ratio, _MOST_PILOT_FACTOR)
        return state and replace(state, earlier=None)

    def after(self, problem: Problem, fit: LowRankFit, *, has_helped: bool) -> "Growth | None":
        """Repeated rows, rare rows and too few landmarks each have their cure."""
        state = replace(self, landmarks=fit.approximation)
        if repaired := has_helped and state._repaired(problem, fit):
            return replace(repaired, n_repairs=self.n_repairs + 1)
        ratio = fit.forecast(problem)
        return state._larger(problem, fit, ratio, _MOST_FACTOR) if self.can_grow else None

    def _repaired(self, problem: Problem, fit: LowRankFit) -> "Growth | None":
        """With landmarks for rows that the rule passed over, if there are such."""
        error, *_ = fit.errors(problem)
        count = problem.n_components
        if self.n_repairs >= _MOST_REPAIRS or error**2 < epsilon(problem.kernel.dtype):
            return None
        if (
            self.landmarks.features.rank <= _MOSTLY * self.size
        ):  # it met the same rows again and again
            return self._filled(problem, fit, self.size)
        if not problem.has_tolerance and error < _FAR_OFF:
            count = min(count, _LEADING)  # some late component could always do with a landmark
        pivots = fit.ritz.overlooked(count, _OVERLOOKED)
        are_few = pivots.shape[0] < MOST_PIVOTS or not self.can_grow
        return self._with(problem, pivots) if are_few else None

    def _larger(
        self, problem: Problem, fit: LowRankFit, ratio: float, most_factor: float
    ) -> "Growth | None":
        """m ← m (error / aim)^(1 / rate)."""
        rate = _RATES[1]
        if self.earlier and self.earlier[0] < self.size:
            size, earlier_ratio = self.earlier
            rate = np.clip(np.log(earlier_ratio / ratio) / np.log(self.size / size), *_RATES)
        needed = self.size * max(_LEAST_FACTOR, (ratio / _AIM) ** (1 / rate))
        if exact := self._with_every_row(problem, fit, needed):
            return exact
        size = int(min(np.ceil(needed), most_factor * self.size, self.most))
        _, n_distinct = problem.matrix.sample.distinct
        if self.gives_up(min(needed, max(size, n_distinct))):
            return None
        larger = self._filled(problem, fit, size) or self
        return replace(larger, size=size, earlier=(self.size, ratio), n_repairs=0)

    def _filled(self, problem: Problem, fit: LowRankFit, size: int) -> "Growth | None":
        """Up to `size`, with the new landmarks where the residual is largest."""
        room = max(1, size - self.landmarks.features.rank)
        pivots = fit.ritz.overlooked(problem.n_components, _WEAK)[: int(_MOST_PIVOTS * room)]
        count = room - pivots.shape[0]
        candidates = fit.ritz.worst_rows(problem, self.rule.n_candidates(problem, count))
        if (rows := distinct_rows(candidates)[0]).shape[0] > count:
            rows = self.rule.beside(self.landmarks.features.rank).chosen(problem, candidates, count)
        return self._with(problem, stack([rows, pivots]))

    def _with_every_row(
        self, problem: Problem, fit: LowRankFit, affordable: float
    ) -> "Growth | None":
        """Rows that repeat need one landmark between them, so few distinct ones make it exact."""
        rows, n_distinct = problem.matrix.sample.distinct
        if not _MOSTLY * n_distinct <= rows.shape[0] <= _MOSTLY * problem.n_samples:
            return None
        rows = distinct_rows(stack([rows, fit.ritz.sample.rows]))[0]  # which has the rare ones
        if not self.size < (size := rows.shape[0]) <= min(affordable, self.most):
            return None
        return replace(self, landmarks=Landmarks.of(problem, rows), size=size, earlier=None)

    def _with(self, problem: Problem, rows: Matrix) -> "Growth | None":
        """With these landmarks too, if any is new. At the limit they replace the last ones."""
        known = distinct_rows(self.landmarks.rows)[0]
        rows = distinct_rows(stack([known, rows]))[0][known.shape[0] :]
        rank = self.landmarks.features.rank
        n_new = rows.shape[0]
        if not n_new:
            return None
        n_new = min(n_new, max(self.most - rank, int(_MOST_REPLACED * self.most), 1))
        if (keep := max(1, min(rank, self.most - n_new))) < rank:
            # They go first, where the next such rows will not replace them in turn.
            landmarks = Landmarks.of(problem, stack([rows[:n_new], self.landmarks.rows[:keep]]))
        else:
            landmarks = self.landmarks.extended(problem, rows[:n_new])
        return replace(self, landmarks=landmarks, size=max(self.size, keep + n_new))
