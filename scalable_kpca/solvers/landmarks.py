"""Choosing Nyström's landmarks, from a bounded random sample of the rows."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from ..backends.base import Backend
from ..backends.choice import cpu_backend
from ..data.arrays import FLOAT32, FLOAT64, Array, Matrix, distinct_rows, squared_norms
from ..data.inputs import check_unmasked
from ..errors import InputError
from ..parallel import costs
from ..parallel.jobs import job
from ..parallel.spans import extent, spans
from .problem import Problem

_LLOYD_STEPS = 4
_PROPOSALS = 128
_ROWS_PER_TASK = 4096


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
        return problem.matrix.sample.capped(
            int(np.clip(10 * count, 2000, 10_000 + count)), least=2 * count
        )

    def candidates(self, problem: Problem, count: int) -> Matrix:
        return problem.matrix.pool_sample(self.n_candidates(problem, count), "landmarks").rows

    def chosen(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        """What `choose` gives, checked, and each row once."""
        if not problem.kernel.base.takes_raw_rows:
            candidates = candidates.astype(FLOAT64)
        found = self.choose(problem, candidates, min(count, candidates.shape[0]))
        return distinct_rows(checked_landmarks(found, problem))[0]

    def memory(self, problem: Problem, count: int) -> float:
        """The bytes that it needs."""
        pool = problem.matrix.sample.pool_size
        return max(4 * self.n_candidates(problem, count), pool) * problem.rows.row_bytes


class Uniform(LandmarkRule):
    def n_candidates(self, problem: Problem, count: int) -> int:
        return problem.matrix.sample.capped(count, least=count)

    def candidates(self, problem: Problem, count: int) -> Matrix:
        return problem.sample(count)

    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        return candidates[:count]


def _nearest(points: Matrix, centres: Matrix, backend: Backend) -> tuple[Array, Array]:
    """Each point's nearest centre, and its squared distance from it."""
    halves, right = squared_norms(centres) / 2, backend.array(centres.T, FLOAT32)
    buffer = np.empty((240, len(halves)), FLOAT32)
    labels, distances = np.empty(points.shape[0], int), squared_norms(points)
    for piece in spans(points.shape[0], len(buffer)):
        closeness = buffer[: extent(piece)]
        backend.product(points[piece], right, closeness)
        closeness -= halves
        labels[piece] = closeness.argmax(axis=1)
        distances[piece] -= 2 * closeness[np.arange(len(closeness)), labels[piece]]
    return labels, distances


class KMeans(LandmarkRule):
    """A few Lloyd steps from random rows, in which the farthest rows get centres of their own.

    scikit-learn's KMeans changes process-wide thread limits, and its result can depend on the
    number of threads. Here an assignment depends on nothing but the sample.
    """

    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        if not problem.kernel.base.has_coordinates:
            raise InputError("k-means needs the rows themselves. Use landmarks='uniform'.")
        scale, points = problem.kernel.scaling.scale, candidates.astype(float)
        if not sparse.issparse(points):
            points -= np.median(points[:101], axis=0)
        if scale is not None:  # rounded, as its last digits depend on the chunking
            points = points @ sparse.diags(1 / scale.astype(FLOAT32).astype(float))
        points = problem.kernel.base.view_of(points)
        # Clipped, so that rows which are absurdly far do not take all the digits.
        norms = np.sqrt(squared_norms(points))
        points /= np.quantile(norms[norms > 0], 0.1).astype(FLOAT32) if norms.any() else 1
        values = points.data if sparse.issparse(points) else points
        values.clip(-300, 300, out=values)
        points = points.astype(FLOAT32)
        size, runner = points.shape[0], problem.matrix.runner.local()
        backend = cpu_backend(problem.n_samples * count)
        n_reserved = count // 50  # in each step, for rows that no centre is near
        averaging = sparse.eye(count - _LLOYD_STEPS * n_reserved, size, format="csr")
        for steps_left in reversed(range(_LLOYD_STEPS)):
            centres = averaging.astype(FLOAT32) @ points
            pieces = spans(size, min(_ROWS_PER_TASK, -(-size // 2)))
            jobs = [job(_nearest, points[piece], centres, backend) for piece in pieces]
            labels, distances = map(np.concatenate, zip(*runner.run(jobs, "k-means"), strict=True))
            n_free = count - steps_left * n_reserved - len(np.unique(labels))
            farthest = np.argsort(-distances, kind="stable")[:n_free]
            labels[farthest] = count + np.arange(len(farthest))
            _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
            averaging = sparse.csr_matrix((1 / sizes[labels], (labels, np.arange(size))))
        if sparse.issparse(candidates):
            return averaging @ candidates
        # Measured from a member, so that a mean of equal fill values is that value.
        members = candidates[np.unique(labels, return_index=True)[1]]
        return members + averaging @ (candidates - members[labels])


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
        wanted = max(2 * count, min(8 * count + 2000, costs.FACTOR_VALUES // count))
        return problem.matrix.sample.capped(wanted, least=2 * count)

    def memory(self, problem: Problem, count: int) -> float:
        return super().memory(problem, count) + costs.vector_bytes(
            self.n_candidates(problem, count), count
        )

    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        kernel, rng = problem.kernel.in_float64(), problem.rng("rpcholesky")
        backend = cpu_backend(problem.n_samples * count)
        remaining = np.maximum(kernel.diagonal(candidates), 0).astype(float)
        negligible = 1e-12 * remaining
        factor = np.empty((count, len(remaining)))
        pivots: list[int] = []
        while len(pivots) < count and remaining.any():
            proposed = rng.choice(
                len(remaining), min(count, _PROPOSALS), p=remaining / remaining.sum()
            )
            done, points = factor[: len(pivots)], candidates[proposed]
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
            remaining[remaining <= 10 * negligible] = 0
        return candidates[pivots or [0]]


RULES: dict[str, type[LandmarkRule]] = {
    "kmeans": KMeans,
    "rpcholesky": RPCholesky,
    "uniform": Uniform,
}


def default_rule(problem: Problem) -> LandmarkRule:
    kernel = problem.kernel.base
    if not kernel.positive_definite:
        return Uniform()
    # A mean of rows is a good landmark only if the kernel still links it to them.
    averaging_helps = kernel.is_radial and not problem.is_narrow
    return KMeans() if averaging_helps and not problem.rows.is_sparse else RPCholesky()
