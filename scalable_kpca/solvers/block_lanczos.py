"""Block Lanczos on the implicit Gram matrix."""

from dataclasses import replace
from itertools import islice

import numpy as np

from ..data.arrays import FLOAT32, FLOAT64, Array, Matrix
from ..errors import check_count
from ..operators.gram import CentredGram
from ..parallel import costs
from .base import Plan, Solution, Solver, gathered_bytes
from .iterative import DEFAULT_MAX_ITER, floor_of, has_converged, solution_from, working_residual
from .krylov import Ritz, block_krylov, block_size
from .problem import Problem
from .warm_start import Start, warm_start

_WORK_BLOCKS = 7  # arrays the size of one block that are alive beside the basis


class BlockLanczos(Solver):
    """Block Krylov iteration, started from a Nyström fit. The fastest way to an exact answer.

    Each pass over the kernel costs O(N² (d + k)) and serves a whole block of vectors, so a few
    passes suffice and repeated eigenvalues are found. Memory is O(N k), plus as many costly kernel
    tiles as `memory_limit` holds. It stops at `tol` and `score_tol`, by default working precision,
    or after `max_iter` passes, by default 300.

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
        tightness = problem.error_over_tolerance(1, 1)
        passes = 6 if not tightness else 2 if tightness <= 1e9 else 3
        holds_all = _stores_tiles(problem) and 4 * size**2 < problem.spare_memory(memory)
        evaluations = 1 if holds_all else passes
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
        if stores := _stores_tiles(problem):
            gram.keep_tiles(tile_budget)
        rough = _in_float32(problem, gram.features.points)
        start, trusted, precondition = warm_start(
            rough, gram.features.points, width, n_inner * width
        )
        n_passes, most_passes = 0, problem.max_iter or DEFAULT_MAX_ITER
        if rough is not problem and not stores:
            start, trusted, n_passes = _rough_passes(
                rough, Start(start, trusted, precondition), n_blocks * width, most_passes - 1
            )
        iteration = block_krylov(gram.matmat, start, n_blocks * width, precondition, problem.passes)
        del start
        for depth, ritz in enumerate(iteration, start=1):
            converged = has_converged(problem, gram, ritz)
            converged = converged and (trusted or depth >= _depth(problem, gram, ritz))
            if converged or n_passes + depth >= most_passes:
                break
        else:  # nothing is left to search
            converged = has_converged(problem, gram, ritz)
        return solution_from(problem, gram, ritz, converged)


def _stores_tiles(problem: Problem) -> bool:
    """Cheap tiles are made again faster than they are read, and on a device all are cheap."""
    is_small = problem.n_samples <= costs.WHOLE_GRAM_ROWS
    is_costly = problem.value_cost > costs.WORTH_STORING_VALUE_NS
    return problem.matrix.runner.device is None and (is_small or is_costly)


def _in_float32(problem: Problem, points: Matrix) -> Problem:
    """The problem at twice the speed, if several passes are needed and the first may be rough."""
    matrix, kernel, size = problem.matrix, problem.kernel, problem.n_samples
    is_long = (
        size**2 / 2 > 2 * costs.WORTH_COMPILING_VALUES
        and not 0 < problem.error_over_tolerance(1, 1) < 1e6
    )
    if not (is_long and kernel.dtype == FLOAT64 and kernel.base.is_radial):
        return problem
    rough = replace(matrix, kernel=replace(kernel, dtype=FLOAT32))
    values, floor = rough.sampled_spectrum(max(200, 4 * problem.n_components))
    if floor > 3e-4 * values[problem.n_components - 1]:
        return problem
    rows = matrix.rows.held_as(points, matrix.runner)
    return replace(problem, matrix=replace(rough, rows=rows))


def _rough_passes(
    problem: Problem, start: Start, most_vectors: int, most_passes: int
) -> tuple[Array, bool, int]:
    """Iterate in float32 while that helps. Gives a start, whether to trust it, and the passes."""
    (block, trusted, precondition), count = start, problem.n_components
    gram, n_passes, before = problem.gram(), 0, None
    gram.reserve(block.shape[1])
    # An eigenvalue's error is about twice the square of its residual.
    wanted = max(0.5 / np.sqrt(problem.error_over_tolerance(1, 1) or np.inf), 1e-6)
    iteration = block_krylov(gram.matmat, block, most_vectors, precondition, problem.passes)
    for ritz in islice(iteration, most_passes):
        n_passes, residual = n_passes + 1, (ritz.residuals / abs(ritz.values))[:count].max()
        trusted = trusted or n_passes >= _depth(problem, gram, ritz)
        gain = residual / before if before else 0.02 if precondition else 1
        is_stuck = (ritz.residuals[:count] <= floor_of(problem, gram, ritz.values)).all()
        # The step that the next pass would take, without waiting for it.
        step = ritz.products - ritz.vectors * ritz.values
        block = ritz.vectors + precondition(step, ritz.values) if precondition else ritz.vectors
        before = residual
        if trusted and (residual * (gain if precondition else 1) <= wanted or is_stuck):
            break
    return block, trusted, n_passes


def _depth(problem: Problem, gram: CentredGram, ritz: Ritz) -> float:
    """The passes after which a larger eigenvalue, unseen so far, would have grown out of the noise.

    Small residuals show that the pairs are true, not that they are the first. Against the spectrum
    below the block, a pass multiplies such a component as a Chebyshev polynomial grows.
    """
    floor, rest = floor_of(problem, gram, ritz.values), ritz.values[-1]
    if rest <= floor or (ritz.residuals <= working_residual(problem) * rest + floor).all():
        return 3
    unseen = ritz.values[problem.n_components - 1] * (1 + max(problem.tol or 0, 1e-3))
    return max(4, np.arccosh(30 * problem.n_samples**0.5) / np.arccosh(2 * unseen / rest - 1))
