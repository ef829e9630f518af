"""Block Lanczos on the implicit Gram matrix."""

from dataclasses import replace

import numpy as np

from ...data.arrays import TINY
from ...errors import check_count
from ...operators.gram import CentredGram
from ...parallel import costs
from ..base import Plan, Solution, StepwiseSolver, gathered_bytes
from ..driver import Steps
from ..krylov import KrylovSpace, Ritz, block_size
from ..problem import Problem
from .iterative import (
    DEFAULT_MAX_ITER,
    floor_of,
    has_converged,
    is_settled,
    solution_from,
    working_residual,
)
from .warm_start import Start, warm_start

_WORK_BLOCKS = 7  # arrays the size of one block that are alive beside the basis
_INNER_VECTORS = 80  # of the preconditioner, beyond which it gains no pass,
_INNER_BLOCKS = 2, 4  # within these
_BASIS_VECTORS = 96  # before a restart
_ROUGH_FLOOR = 3e-4  # of the last eigenvalue, that float32's rounding may be
_LOST = 1e-4  # of the residual that is wanted, that rounding may add to it
_FIRST_GAIN = 0.02  # the factor by which the first preconditioned step usually cuts a residual
_USUAL_PASSES = 2, 3, 6  # for a tol down to `_TIGHT_TOL`, for a tighter one, and for none
_TIGHT_TOL = 1e-9
_LEAST_DEPTH = 3, 4  # passes that show an unseen component: where the block is all, and otherwise
_LEAST_LEAD = 1e-3  # that an unseen eigenvalue must have over the last one, to matter
_CERTAINTY = 30  # how far above the noise of the start an unseen component must have grown


class BlockLanczos(StepwiseSolver):
    """Block Krylov iteration, started from a Nyström fit. The fastest way to an exact answer.

    Each pass over the kernel costs O(N² (d + k)) and serves a whole block of vectors, so a few
    passes suffice and repeated eigenvalues are found. Memory is O(N k), plus as many costly kernel
    tiles as `memory_limit` holds. It stops at its tolerances, by default working precision, or
    after `max_iter` passes, by default 300.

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
        size = problem.n_samples
        width = self._width(problem)
        memory = costs.vector_bytes(size, width) * (4 + _WORK_BLOCKS) + gathered_bytes(problem)
        loose, tight, full = _USUAL_PASSES
        passes = loose if problem.tolerance >= _TIGHT_TOL else tight if problem.tolerance else full
        holds_all = _stores_tiles(problem) and 4 * size**2 < problem.spare_memory(memory)
        evaluations = 1 if holds_all else passes
        time = problem.pass_cost(evaluations * size**2 / 2, 2 * width * passes / evaluations)
        return Plan(self.name, memory, passes, time + costs.FIT_OVERHEAD_NS)

    def steps(self, problem: Problem) -> Steps[Solution]:
        size = problem.n_samples
        width = self._width(problem)
        plan = self.plan(problem)
        # Spare memory goes to the preconditioner, then to a longer basis, then to kernel tiles.
        block_bytes = costs.vector_bytes(size, width)
        spare = max(0, problem.spare_memory(plan.memory)) / block_bytes
        n_inner = int(min(spare / 2, np.clip(_INNER_VECTORS / width, *_INNER_BLOCKS)))
        n_more = int(min((spare - n_inner) / 2, max(2, _BASIS_VECTORS // width - 2)))
        gram = problem.gram(plan.passes)
        gram.reserve(width)
        if _stores_tiles(problem):
            gram.keep_tiles((spare - n_inner - 2 * n_more) * block_bytes)

        rough = _in_float32(problem, gram)
        start = warm_start(rough, gram, width, n_inner * width)
        rough_gram = gram
        if rough is not problem and not _stores_tiles(problem):
            (rough_gram := rough.gram()).reserve(width)
        if start.precondition and width > _BASIS_VECTORS:  # it then does the work of a long basis
            n_more = min(n_more, 1)
        space = KrylovSpace(size, width, (2 + n_more) * width)
        return (yield from _iterate(problem, gram, rough_gram, space, start))


def _iterate(
    problem: Problem, gram: CentredGram, rough: CentredGram, space: KrylovSpace, start: Start
) -> Steps[Solution]:
    """Extend the space by the preconditioned residuals, until they are small.

    Passes over `rough`, in float32, take half the time. They serve until the vectors are good
    enough, or as good as float32 allows. An exact pass then starts the space afresh, and they
    serve again for corrections so small that their rounding is lost (iterative refinement).
    """
    most_passes = problem.max_iter or DEFAULT_MAX_ITER
    count = problem.n_components
    # An eigenvalue's error is about twice the square of its residual.
    wanted = problem.tolerance**0.5 / 2
    block = fresh = start.block
    is_exact = rough is gram or start.residual <= wanted
    is_refined = False
    before = None
    for depth in range(1, 1 + most_passes):
        is_exact = yield is_exact or (depth == most_passes and not is_refined)
        if is_exact and not is_refined:
            block = fresh
            is_refined = True
            space.clear()
        block = yield space.outside(block)
        if not block.shape[1] and is_refined:  # nothing is left to search
            break
        ritz = space.extend(block, (gram if is_exact else rough) @ block)
        known = gram if is_refined else rough
        start.is_trusted |= depth >= _depth(problem, known, ritz)
        if is_refined and start.is_trusted and has_converged(problem, gram, ritz):
            return solution_from(problem, gram, ritz, converged=True)
        block = ritz.residual_vectors()
        is_open = ~is_settled(problem, known, ritz)
        block = start.precondition(block, ritz.values) if start.precondition else block
        residual = (ritz.residuals / (abs(ritz.values) + TINY))[:count].max()
        rounding = floor_of(problem, rough, ritz.values) / (abs(ritz.values[count - 1]) + TINY)
        if not is_refined:
            # With a preconditioner, the step that the next pass would take needs no waiting for.
            fresh = ritz.vectors + block if start.precondition else ritz.vectors
            gain = (residual / before if before else _FIRST_GAIN) if start.precondition else 1
            is_exact = start.is_trusted and min(gain, 1) * residual <= max(wanted, rounding)
            before = residual
        elif before:
            is_exact = rounding * residual > max(working_residual(problem), _LOST * wanted)
        block = block[:, is_open] if start.is_trusted and is_open.any() else block
    is_searched = not block.shape[1] and has_converged(problem, gram, ritz)
    return solution_from(problem, gram, ritz, is_searched)


def _in_float32(problem: Problem, gram: CentredGram) -> Problem:
    """The problem at twice the speed, if passes are long and its digits reach every component."""
    matrix = problem.matrix
    kernel = problem.kernel
    size = problem.n_samples
    is_long = size**2 / 2 > 2 * costs.WORTH_COMPILING_VALUES
    if not is_long or (coarse := kernel.in_float32(gram.features.points)).dtype == kernel.dtype:
        return problem
    rough = replace(matrix, kernel=coarse)
    values, floor = rough.sampled_spectrum(max(costs.PROBE_ROWS, 4 * problem.n_components))
    if floor > _ROUGH_FLOOR * values[problem.n_components - 1]:
        return problem
    rows = matrix.rows.held_as(gram.features.points, matrix.runner)
    return replace(problem, matrix=replace(rough, rows=rows))


def _stores_tiles(problem: Problem) -> bool:
    """Cheap tiles are made again faster than they are read, and on a device all are cheap."""
    is_small = problem.n_samples <= costs.WHOLE_GRAM_ROWS
    is_costly = problem.value_cost > costs.WORTH_STORING_VALUE_NS
    return problem.matrix.runner.device is None and (is_small or is_costly)


def _depth(problem: Problem, gram: CentredGram, ritz: Ritz) -> float:
    """The passes after which a larger eigenvalue, unseen so far, would have grown out of the noise.

    Small residuals show that the pairs are true, not that they are the first. Against the spectrum
    below the block, a pass multiplies such a component as a Chebyshev polynomial grows.
    """
    floor = floor_of(problem, gram, ritz.values)
    rest = ritz.values[-1]
    if rest <= floor or (ritz.residuals <= working_residual(problem) * rest + floor).all():
        return _LEAST_DEPTH[0]
    unseen = ritz.values[problem.n_components - 1] * (1 + max(problem.tol or 0, _LEAST_LEAD))
    growth = np.arccosh(2 * unseen / rest - 1)
    return max(_LEAST_DEPTH[1], np.arccosh(_CERTAINTY * problem.n_samples**0.5) / growth)
