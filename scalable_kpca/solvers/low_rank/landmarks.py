"""Choosing Nyström's landmarks, from a bounded random sample of the rows."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from ...data.arrays import FLOAT64, Array, Matrix, distinct_rows, squared_norms
from ...data.inputs import check_unmasked
from ...errors import InputError
from ...parallel import costs
from ..problem import Problem

_CANDIDATES = 10, 2000, 10_000  # for each landmark; the least; and the most beside the landmarks
_PIVOT_CANDIDATES = 8  # for each landmark, as each takes a column of the factor
_FEWEST_CANDIDATES = 2  # for each landmark, whatever the memory
_PROPOSALS = 128  # pivots at a time, so that their columns are one matrix product
_NEGLIGIBLE, _SPENT = 1e-12, 1e-11  # of k(x, x): what rounding may add, and what it may leave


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

    @abstractmethod
    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        """At most `count` landmarks, in the units of X, given float64 rows to choose from."""

    def n_candidates(self, problem: Problem, count: int) -> int:
        """How many rows `choose` is given. They are in random order, and favour the tails."""
        each, least, most = _CANDIDATES
        wanted = int(np.clip(each * count, least, most + count))
        return problem.matrix.sample.capped(wanted, least=_FEWEST_CANDIDATES * count)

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
        """The bytes that it needs."""
        pool = problem.matrix.sample.pool_size
        return (
            max(costs.PREPARED_COPIES * self.n_candidates(problem, count), pool)
            * problem.rows.row_bytes
        )


class Uniform(LandmarkRule):
    def n_candidates(self, problem: Problem, count: int) -> int:
        return problem.matrix.sample.capped(count, least=count)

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

    def n_candidates(self, problem: Problem, count: int) -> int:
        least = _FEWEST_CANDIDATES * count
        wanted = min(_PIVOT_CANDIDATES * count + _CANDIDATES[1], costs.FACTOR_VALUES // count)
        return problem.matrix.sample.capped(max(wanted, least), least=least)

    def memory(self, problem: Problem, count: int) -> float:
        return super().memory(problem, count) + costs.vector_bytes(
            self.n_candidates(problem, count), count
        )

    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        kernel = problem.kernel.in_float64()
        rng = problem.rng("rpcholesky")
        backend = problem.host_backend(count)
        remaining = np.maximum(kernel.diagonal(candidates), 0).astype(float)
        negligible = _NEGLIGIBLE * remaining
        spent = _SPENT * remaining
        factor = np.empty((count, len(remaining)))
        pivots: list[int] = []
        while len(pivots) < count and remaining.any():
            proposed = rng.choice(
                len(remaining), min(count, _PROPOSALS), p=remaining / remaining.sum()
            )
            done = factor[: len(pivots)]
            points = candidates[proposed]
            residual = kernel.matrix(points, points) - done[:, proposed].T @ done[:, proposed]
            thresholds = rng.random(len(proposed)) * remaining[proposed] + negligible[proposed]
            accepted, triangle = _accept(residual, thresholds, count - len(pivots))
            if not accepted:
                break
            chosen = proposed[accepted]
            columns = (
                kernel.matrix(candidates, candidates[chosen], backend).T - done[:, chosen].T @ done
            )
            new = factor[len(pivots) : len(pivots) + len(chosen)]
            np.matmul(np.linalg.inv(triangle), columns, out=new)
            pivots.extend(chosen)
            remaining -= squared_norms(new.T)
            remaining[chosen] = 0
            remaining[remaining <= spent] = 0
        return candidates[pivots or [0]]
