"""Choosing Nyström's landmarks, from a bounded random sample of the rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..arrays import FLOAT32, Array, Matrix, spans, squared_norms
from ..engine.jobs import job
from ..errors import InputError
from ..kernels.base import inner_products, transposed
from ..kernels.choice import loops_for
from ..kernels.external import Precomputed
from ..kernels.loops import Loops
from ..kernels.radial import RadialKernel
from ..problem import Problem
from ..tails import draw_with_tails

_LLOYD_STEPS = 4
_PROPOSALS = 128
_ROWS_PER_TASK = 4096


def candidate_count(problem: Problem, method: str, count: int) -> int:
    wanted = {
        "uniform": count,
        "kmeans": max(10 * count, 2000),
        "rpcholesky": max(2 * count, min(8 * count + 2000, 8_000_000 // count)),
    }[method]
    return problem.sample.affordable(wanted, least=2 * count)


def default_method(problem: Problem) -> str:
    kernel = problem.space.kernel
    if not kernel.positive_definite:
        return "uniform"
    # A mean of rows is a good landmark only if the kernel still links it to them.
    averaging_helps = isinstance(kernel, RadialKernel) and not problem.is_narrow
    return "kmeans" if averaging_helps and not problem.rows.is_sparse else "rpcholesky"


def _uniform(problem: Problem, candidates: Matrix, count: int) -> Matrix:
    return candidates


def _nearest(points: Matrix, centres: Matrix, loops: Loops) -> tuple[Array, Array]:
    """Each point's nearest centre, and its squared distance from it."""
    halves, right = squared_norms(centres) / 2, transposed(centres, FLOAT32)
    buffer = np.empty((240, len(halves)), FLOAT32)
    labels, distances = np.empty(points.shape[0], int), squared_norms(points)
    for piece in spans(points.shape[0], len(buffer)):
        closeness = buffer[: piece.stop - piece.start]
        inner_products(points[piece], right, closeness, loops)
        closeness -= halves
        labels[piece] = closeness.argmax(axis=1)
        distances[piece] -= 2 * closeness[np.arange(len(closeness)), labels[piece]]
    return labels, distances


def _kmeans(problem: Problem, candidates: Matrix, count: int) -> Matrix:
    """A few Lloyd steps from random rows, in which the farthest rows get centres of their own.

    scikit-learn's KMeans changes process-wide thread limits, and its result can depend on the
    number of threads. Here an assignment depends on nothing but the sample.
    """
    if isinstance(problem.space.kernel, Precomputed):
        raise InputError("k-means needs the rows themselves. Use landmarks='uniform'.")
    points = candidates if sparse.issparse(candidates) else candidates - candidates.mean(axis=0)
    if problem.space.scale is not None:  # rounded, as its last digits depend on the chunking
        points = points @ sparse.diags(1 / problem.space.scale.astype(FLOAT32).astype(float))
    points = (points / (abs(points).max() or 1)).astype(FLOAT32)
    size, runner = points.shape[0], problem.runner.local()
    loops = loops_for(problem.n_samples * count)
    n_reserved = count // 50  # in each step, for rows that no centre is near
    averaging = sparse.eye(count - _LLOYD_STEPS * n_reserved, size, format="csr")
    for steps_left in reversed(range(_LLOYD_STEPS)):
        centres = averaging.astype(FLOAT32) @ points
        pieces = spans(size, min(_ROWS_PER_TASK, -(-size // 2)))
        jobs = [job(_nearest, points[piece], centres, loops) for piece in pieces]
        labels, distances = map(np.concatenate, zip(*runner.run(jobs, "k-means"), strict=True))
        n_free = count - steps_left * n_reserved - len(np.unique(labels))
        farthest = np.argsort(-distances, kind="stable")[:n_free]
        labels[farthest] = count + np.arange(len(farthest))
        _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        averaging = sparse.csr_matrix((1 / sizes[labels], (labels, np.arange(size))))
    return averaging @ candidates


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


def _rpcholesky(problem: Problem, candidates: Matrix, count: int) -> Matrix:
    """Accelerated randomly pivoted Cholesky (Epperly, Tropp and Webber).

    Each pivot is drawn in proportion to what the earlier ones leave of the diagonal. It stops
    early if they leave nothing.
    """
    space, rng = problem.space.in_float64(), problem.rng("rpcholesky")
    loops = loops_for(problem.n_samples * count)
    remaining = np.maximum(space.diagonal(candidates), 0).astype(float)
    negligible = 1e-12 * remaining
    factor = np.empty((count, len(remaining)))
    pivots: list[int] = []
    while len(pivots) < count and remaining.any():
        proposed = rng.choice(len(remaining), min(count, _PROPOSALS), p=remaining / remaining.sum())
        done, points = factor[: len(pivots)], candidates[proposed]
        residual = space.matrix(points, points) - done[:, proposed].T @ done[:, proposed]
        thresholds = rng.random(len(proposed)) * remaining[proposed] + negligible[proposed]
        accepted, triangle = _accept(residual, thresholds, count - len(pivots))
        if not accepted:
            break
        chosen = proposed[accepted]
        columns = space.matrix(candidates, candidates[chosen], loops).T - done[:, chosen].T @ done
        new = factor[len(pivots) : len(pivots) + len(chosen)]
        np.matmul(np.linalg.inv(triangle), columns, out=new)
        pivots.extend(chosen)
        remaining -= squared_norms(new.T)
        remaining[chosen] = 0
        remaining[remaining <= 10 * negligible] = 0
    return candidates[pivots or [0]]


METHODS: dict[str, Callable[[Problem, Matrix, int], Matrix]] = {
    "kmeans": _kmeans,
    "rpcholesky": _rpcholesky,
    "uniform": _uniform,
}


def choose_landmarks(problem: Problem, method: str, count: int) -> Matrix:
    if count >= problem.n_samples:
        return problem.rows.gather(problem.runner).copy()
    wanted = candidate_count(problem, method, count)
    if method == "uniform":
        candidates = problem.sample.first(wanted)
    else:
        candidates = draw_with_tails(problem, problem.sample, wanted).rows
    return METHODS[method](problem, candidates.astype(np.float64), count)
