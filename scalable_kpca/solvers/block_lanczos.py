"""Block Lanczos on the implicit Gram matrix."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..engine.checkpoint import Passes
from ..engine.features import KernelFeatures
from ..engine.rows import Rows
from ..problem import Problem
from .base import Plan, Solution, Solver, check_count, gathered_bytes, normalised
from .iterative import has_converged, solution_from
from .krylov import block_krylov, block_size
from .nystrom import Nystrom

_DEFAULT_MAX_PASSES = 300
_WORK_BLOCKS = 7  # arrays the size of one block that are alive beside the basis
_COSTLY_VALUE_NS = 4  # above this, keeping a tile pays from the second pass on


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

    def __init__(self, block_size: int | None = None) -> None:
        self.block_size = block_size

    def _width(self, problem: Problem) -> int:
        width = block_size(problem.n_components)
        if self.block_size is not None:
            width = max(check_count("block_size", self.block_size), problem.n_components + 1)
        return min(width, problem.n_samples)

    def _plan(self, problem: Problem) -> Plan:
        size, width = problem.n_samples, self._width(problem)
        memory = 8 * size * width * (4 + _WORK_BLOCKS) + gathered_bytes(problem)
        passes = 7 if not problem.tol else 2 if problem.tol >= 1e-6 else 3
        evaluations = 1 if 4 * size**2 < problem.runner.budget.spare(memory) else passes
        time = size**2 / 2 * (evaluations * problem.value_cost + passes * width / 10)
        return Plan(self.name, memory, passes, time + 3e7)

    def solve(self, problem: Problem) -> Solution:
        size, width, plan = problem.n_samples, self._width(problem), self._plan(problem)
        spare = max(0, problem.runner.budget.spare(plan.memory))
        n_blocks = 2 + int(min(spare / (16 * size * width), max(2, 96 // width - 2)))
        tile_budget = spare - 16 * size * width * (n_blocks - 2)
        gram = problem.gram(plan.passes)
        gram.reserve(width)
        start, trusted = _starting_block(problem, gram.features, width)
        iteration = block_krylov(gram.matmat, start, n_blocks * width)
        del start
        # Cheap tiles are made again faster than fresh memory is mapped, if passes are few.
        store_after = 0 if plan.passes > 3 or problem.value_cost > _COSTLY_VALUE_NS else 2
        if store_after == 0:
            gram.keep_tiles(tile_budget)
        most_passes = problem.max_iter or _DEFAULT_MAX_PASSES
        for n_passes, ritz in enumerate(iteration, start=1):
            if n_passes == store_after:
                gram.keep_tiles(tile_budget)
            converged = has_converged(problem, gram, ritz)
            if (converged and (trusted or n_passes >= 4)) or n_passes >= most_passes:
                break
        return solution_from(problem, gram, ritz, converged)


def _starting_block(problem: Problem, features: KernelFeatures, width: int) -> tuple[Array, bool]:
    """A first block, and whether it can be trusted not to have missed a component outright."""
    size, runner = problem.n_samples, problem.runner
    noise = problem.rng("block lanczos").standard_normal((size, width)) / np.sqrt(size)
    rows = problem.rows if problem.rows.whole is not None else Rows.in_memory(features.points, runner)
    rough = replace(problem, rows=rows, n_components=width, passes=Passes(problem.passes.folder))
    n_landmarks = Nystrom.most_landmarks(rough, max(2 * width, min(int(4 * size**0.5), 2000)))
    if not 2 * width <= n_landmarks < size:
        return noise, width == size
    fit = normalised(Nystrom(n_landmarks).solve(rough), size, width)
    row_map = fit.projection.row_map(np.dtype(float), "starting vectors")
    (start,) = rough.passes.run(
        ("start", fit.projection.weights), lambda: [row_map.collect(rows, runner)]
    )
    live = fit.eigenvalues > 0
    start /= np.sqrt(np.where(live, fit.eigenvalues, 1))
    # Small residuals say nothing about an isolated cluster that no landmark fell in. The chance
    # of that is about exp(-m λ / unexplained variance); unless it is tiny, noise must find it.
    mean_diagonal = problem.space.diagonal(problem.sample.first(256)).mean()
    unexplained = size * (mean_diagonal - fit.projection.mean_norm) - fit.eigenvalues.sum()
    smallest = fit.eigenvalues[problem.n_components - 1]
    trusted = problem.space.kernel.positive_definite and n_landmarks * smallest > 15 * unexplained
    noise *= np.where(live, 0 if trusted else 0.1, 1)
    return np.add(start, noise, out=start), bool(trusted)
