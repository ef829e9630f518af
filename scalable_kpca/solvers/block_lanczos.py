"""Block Lanczos on the implicit Gram matrix."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.arrays import FLOAT64, Array
from ..data.rows import Rows
from ..errors import check_count
from ..operators.features import KernelFeatures
from ..parallel import costs
from .base import Plan, Solution, Solver, gathered_bytes, normalised
from .iterative import DEFAULT_MAX_ITER, has_converged, solution_from
from .krylov import block_krylov, block_size, davidson
from .nystrom import Nystrom
from .problem import Problem

_WORK_BLOCKS = 7  # arrays the size of one block that are alive beside the basis


class BlockLanczos(Solver):
    """Block Krylov iteration, started from a Nyström fit. The fastest way to an exact answer.

    Each pass over the kernel costs O(N² (d + k)) and serves a whole block of vectors, so a few
    passes suffice and repeated eigenvalues are found. Memory is O(N k), plus as many kernel tiles
    as `memory_limit` holds. It stops at `tol`, by default working precision, or after `max_iter`
    passes, by default 300.

    Parameters
    ----------
    block_size : int, optional
        Vectors in a block. It must exceed `n_components`, and by default does by a few.
    """

    name = "block_lanczos"
    is_exact = True

    def __init__(self, block_size: int | None = None) -> None:
        self.block_size = block_size

    def _width(self, problem: Problem) -> int:
        width = block_size(problem.n_components)
        if self.block_size is not None:
            width = max(check_count("block_size", self.block_size), problem.n_components + 1)
        return min(width, problem.n_samples)

    def plan(self, problem: Problem) -> Plan:
        size, width = problem.n_samples, self._width(problem)
        memory = costs.vector_bytes(size, width) * (4 + _WORK_BLOCKS) + gathered_bytes(problem)
        passes = 6 if not problem.tol else 2 if problem.tol >= 1e-9 else 3
        evaluations = 1 if 4 * size**2 < problem.spare_memory(memory) else passes
        time = problem.pass_cost(evaluations * size**2 / 2, 2 * width * passes / evaluations)
        return Plan(self.name, memory, passes, time + costs.FIT_OVERHEAD_NS)

    def solve(self, problem: Problem) -> Solution:
        size, width, plan = problem.n_samples, self._width(problem), self.plan(problem)
        # Spare memory goes to the preconditioner, then to a longer basis, then to kernel tiles.
        spare_blocks = max(0, problem.spare_memory(plan.memory)) / costs.vector_bytes(size, width)
        n_inner = int(min(spare_blocks / 2, 4, 80 / width))
        n_blocks = 2 + int(min((spare_blocks - n_inner) / 2, max(2, 96 // width - 2)))
        tile_budget = (spare_blocks - n_inner - 2 * (n_blocks - 2)) * costs.vector_bytes(
            size, width
        )
        gram = problem.gram(plan.passes)
        gram.reserve(width)
        start, trusted, precondition = _warm_start(problem, gram.features, width, n_inner * width)
        iteration = block_krylov(gram.matmat, start, n_blocks * width, precondition)
        del start
        # Cheap tiles are made again faster than fresh memory is mapped, if passes are few.
        store_after = (
            0 if plan.passes > 3 or problem.value_cost > costs.WORTH_STORING_VALUE_NS else 2
        )
        if store_after == 0:
            gram.keep_tiles(tile_budget)
        most_passes = problem.max_iter or DEFAULT_MAX_ITER
        for n_passes, ritz in enumerate(iteration, start=1):
            if n_passes == store_after:
                gram.keep_tiles(tile_budget)
            converged = has_converged(problem, gram, ritz)
            if (converged and (trusted or n_passes >= 4)) or n_passes >= most_passes:
                break
        return solution_from(problem, gram, ritz, converged)


class _Start(NamedTuple):
    block: Array
    trusted: bool  # whether it is sure enough not to have missed a component outright
    precondition: Callable[[Array, Array], Array] | None = None


def _warm_start(problem: Problem, features: KernelFeatures, width: int, n_inner: int) -> _Start:
    """A Nyström fit: its first vectors start the iteration, and the next precondition it."""
    size, runner, rows = problem.n_samples, problem.matrix.runner, problem.rows
    noise = problem.rng("block lanczos").standard_normal((size, width)) / np.sqrt(size)
    rows = rows if rows.whole is not None else Rows.in_memory(features.points, runner)
    count = width + n_inner
    rough = replace(
        problem, matrix=replace(problem.matrix.uncounted(), rows=rows), n_components=count
    )
    n_landmarks = Nystrom.most_landmarks(rough, max(2 * count, min(int(4 * size**0.5), 1000)))
    if not count < n_landmarks < size:
        return _Start(noise, trusted=width == size)
    fit = normalised(Nystrom(n_landmarks, method="covariance").solve(rough), size, count)
    values = fit.eigenvalues
    unit = fit.projection.times(1 / np.sqrt(np.where(values > 0, values, 1)))
    row_map = unit.row_map(FLOAT64, "starting vectors")
    (vectors,) = runner.passes.remember(
        ("start", unit.weights), lambda: [row_map.collect(rows, runner)]
    )
    # Small residuals say nothing about an isolated cluster that no landmark fell in. The chance
    # of that is about exp(-m λ / unexplained variance); unless it is tiny, noise must find it.
    mean_diagonal = problem.kernel.diagonal(problem.sample(256)).mean()
    unexplained = size * (mean_diagonal - unit.mean_norm) - values.sum()
    covered = n_landmarks * values[problem.n_components - 1] > 15 * abs(unexplained)
    trusted = bool(covered and problem.kernel.base.positive_definite)
    noise *= np.where(values[:width] > 0, 0 if trusted else 0.1, 1)
    noise += vectors[:, :width]
    if not (trusted and n_inner):
        return _Start(noise, trusted)
    return _Start(noise, trusted, davidson(values[width:], vectors[:, width:]))
