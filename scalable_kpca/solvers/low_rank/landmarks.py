"""Choosing Nyström's landmarks, from a bounded random sample of the rows."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from ...data.arrays import FLOAT64, Array, Matrix, distinct_rows, squared_norms
from ...data.inputs import check_unmasked
from ...errors import InputError
from ..planning.low_rank import candidate_rows
from ..planning.schedule import LandmarkChoice
from ..problem import Problem

# RPCholesky proposes so many pivots at a time, so that their columns are one matrix product.
_N_PROPOSALS = 128
# Rounding may add the first of these shares of k(x, x) to a residual, and may leave the second.
_ADDED_BY_ROUNDING = 1e-12
_LEFT_BY_ROUNDING = 1e-11


def checked_landmarks(landmarks: Any, problem: Problem) -> Matrix:
    check_unmasked(landmarks, "landmarks")
    landmarks = check_array(landmarks, accept_sparse="csr", copy=True, input_name="landmarks")
    if landmarks.shape[1] != problem.n_features:
        raise InputError(
            f"landmarks has {landmarks.shape[1]} columns but X has {problem.n_features}. "
            "Give them as rows like those of X."
        )
    return landmarks


class LandmarkRule(BaseEstimator, ABC):
    """A way to choose landmarks. Define `choose`, and pass it as `Nystrom(landmarks=...)`."""

    kind: ClassVar[LandmarkChoice] = "custom"

    @abstractmethod
    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        """At most `count` landmarks, in the units of X, given float64 rows to choose from."""

    def n_candidates(self, problem: Problem, count: int) -> int:
        """How many rows `choose` is given. They are in random order, and favour the tails."""
        return candidate_rows(problem.workload, count, self.kind)

    def candidates(self, problem: Problem, count: int) -> Matrix:
        return problem.matrix.pool_sample(self.n_candidates(problem, count), "landmarks").rows

    def chosen(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        """What `choose` gives, checked, and each row once."""
        if not problem.kernel.base.takes_raw_rows:
            candidates = candidates.astype(FLOAT64)
        found = self.choose(problem, candidates, min(count, candidates.shape[0]))
        return distinct_rows(checked_landmarks(found, problem))[0]

    def beside(self, n_known: int) -> "LandmarkRule":
        """The rule for more landmarks, where there are so many already."""
        return self

    def memory(self, problem: Problem, count: int) -> float:
        """The bytes that `choose` needs, if they are more than a few copies of its candidates."""
        return 0


class Uniform(LandmarkRule):
    kind = "uniform"

    def candidates(self, problem: Problem, count: int) -> Matrix:
        return problem.sample(count)

    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        return candidates[:count]


def _accept(residual: Array, thresholds: Array, most: int) -> tuple[list[int], Array]:
    """Go through proposed pivots, keeping each whose residual still beats its threshold."""
    accepted: list[int] = []
    factor = np.zeros_like(residual)
    for index, threshold in enumerate(thresholds):
        done = factor[index:, : len(accepted)]
        column = residual[index:, index] - done @ done[0]
        if column[0] > threshold and len(accepted) < most:
            factor[index:, len(accepted)] = column / np.sqrt(column[0])
            accepted.append(index)
    return accepted, factor[accepted, : len(accepted)]


class RPCholesky(LandmarkRule):
    """Accelerated randomly pivoted Cholesky (Epperly, Tropp and Webber).

    Each pivot is drawn in proportion to what the earlier ones leave of the diagonal. It stops
    early if they leave nothing.
    """

    kind = "rpcholesky"

    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        kernel = problem.kernel.in_float64()
        rng = problem.rng("rpcholesky")
        backend = problem.matrix.host_backend(count)
        remaining = np.maximum(kernel.diagonal(candidates), 0).astype(float)
        negligible = _ADDED_BY_ROUNDING * remaining
        spent = _LEFT_BY_ROUNDING * remaining
        factor = np.empty((count, len(remaining)))
        pivots: list[int] = []
        while len(pivots) < count and remaining.any():
            chances = remaining / remaining.sum()
            proposed = rng.choice(len(remaining), min(count, _N_PROPOSALS), p=chances)
            done = factor[: len(pivots)]
            points = candidates[proposed]
            residual = kernel.matrix(points, points) - done[:, proposed].T @ done[:, proposed]
            thresholds = rng.random(len(proposed)) * remaining[proposed] + negligible[proposed]
            accepted, triangle = _accept(residual, thresholds, count - len(pivots))
            if not accepted:
                break

            chosen = proposed[accepted]
            columns = kernel.matrix(candidates, candidates[chosen], backend).T
            columns = columns - done[:, chosen].T @ done
            new = factor[len(pivots) : len(pivots) + len(chosen)]
            np.matmul(np.linalg.inv(triangle), columns, out=new)
            pivots.extend(chosen)
            remaining -= squared_norms(new.T)
            remaining[chosen] = 0
            remaining[remaining <= spent] = 0
        return candidates[pivots or [0]]
