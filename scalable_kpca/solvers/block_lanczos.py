"""Block Lanczos on the implicit Gram matrix."""

from dataclasses import replace

import numpy as np

from ..data.arrays import FLOAT32, FLOAT64
from ..errors import check_count
from ..operators.gram import CentredGram
from ..parallel import costs
from .base import Plan, Solution, StepwiseSolver, gathered_bytes
from .driver import Steps
from .iterative import DEFAULT_MAX_ITER, floor_of, has_converged, solution_from, working_residual
from .krylov import KrylovSpace, Ritz, block_size
from .problem import Problem
from .warm_start import Start, unchanged, warm_start

_WORK_BLOCKS = 7  # arrays the size of one block that are alive beside the basis
_INNER_VECTORS = 80  # of the preconditioner, beyond which it gains no pass
_BASIS_VECTORS = 96  # before a restart
_ROUGH_TOL = 1e-6  # that float32 passes can reach, and so serve tighter ones
_ROUGH_FLOOR = 3e-4  # of the last eigenvalue, that float32's rounding may be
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
        loose, tight, full = _USUAL_PASSES
        passes = full if not tightness else loose if tightness * _TIGHT_TOL <= 1 else tight
        holds_all = _stores_tiles(problem) and 4 * size**2 < problem.spare_memory(memory)
        evaluations = 1 if holds_all else passes
        time = problem.pass_cost(evaluations * size**2 / 2, 2 * width * passes / evaluations)
        return Plan(self.name, memory, passes, time + costs.FIT_OVERHEAD_NS)

    def steps(self, problem: Problem) -> Steps[Solution]:
        size, width, plan = problem.n_samples, self._width(problem), self.plan(problem)
        # Spare memory goes to the preconditioner, then to a longer basis, then to kernel tiles.
        block_bytes = costs.vector_bytes(size, width)
        spare = max(0, problem.spare_memory(plan.memory)) / block_bytes
        n_inner = int(min(spare / 2, 4, _INNER_VECTORS / width))
        n_more = int(min((spare - n_inner) / 2, max(2, _BASIS_VECTORS // width - 2)))
        gram = problem.gram(plan.passes)
        gram.reserve(width)
        if _stores_tiles(problem):
            gram.keep_tiles((spare - n_inner - 2 * n_more) * block_bytes)

        rough = _in_float32(problem, gram)
        start = warm_start(rough, gram, width, n_inner * width)
        most_vectors, most_passes = (2 + n_more) * width, problem.max_iter or DEFAULT_MAX_ITER
        if rough is not problem and not _stores_tiles(problem) and most_passes > 1:
            start, n_passes = yield from _rough_passes(rough, start, most_vectors, most_passes - 1)
            most_passes -= n_passes
        space, (block, is_trusted, precondition) = KrylovSpace(size, width, most_vectors), start
        block = space.outside(block)
        del start
        for depth in range(1, 1 + most_passes):
            block = yield block
            ritz = space.extend(block, gram @ block)
            is_accurate = has_converged(problem, gram, ritz)
            if is_accurate and (is_trusted or depth >= _depth(problem, gram, ritz)):
                return solution_from(problem, gram, ritz, converged=True)
            block = space.outside(precondition(ritz.residual_vectors(), ritz.values))
            if not block.shape[1]:  # nothing is left to search
                return solution_from(problem, gram, ritz, is_accurate)
        return solution_from(problem, gram, ritz, converged=False)


def _in_float32(problem: Problem, gram: CentredGram) -> Problem:
    """The problem at twice the speed, if several passes are needed and the first may be rough."""
    matrix, kernel, size = problem.matrix, problem.kernel, problem.n_samples
    is_loose = 0 < problem.error_over_tolerance(_ROUGH_TOL, _ROUGH_TOL**0.5) < 1
    is_long = size**2 / 2 > 2 * costs.WORTH_COMPILING_VALUES and not is_loose
    if not (is_long and kernel.dtype == FLOAT64 and kernel.base.is_radial):
        return problem
    rough = replace(matrix, kernel=replace(kernel, dtype=FLOAT32))
    values, floor = rough.sampled_spectrum(max(costs.PROBE_ROWS, 4 * problem.n_components))
    if floor > _ROUGH_FLOOR * values[problem.n_components - 1]:
        return problem
    rows = matrix.rows.held_as(gram.features.points, matrix.runner)
    return replace(problem, matrix=replace(rough, rows=rows))


def _rough_passes(
    problem: Problem, start: Start, most_vectors: int, most_passes: int
) -> Steps[tuple[Start, int]]:
    """A better start, from float32 passes for as long as they help, and their number.

    They take half the time of float64 ones, and leave about one of those to do.
    """
    (block, is_trusted, precondition), count = start, problem.n_components
    gram, space = problem.gram(), KrylovSpace(len(block), block.shape[1], most_vectors)
    gram.reserve(block.shape[1])
    # An eigenvalue's error is about twice the square of its residual.
    wanted = max(0.5 / np.sqrt(problem.error_over_tolerance(1, 1) or np.inf), _ROUGH_TOL)
    is_preconditioned, before, n_passes = precondition is not unchanged, None, 0
    while n_passes < most_passes and (block := space.outside(block)).shape[1]:
        (block,) = yield (block,)  # in a tuple, so that it is never taken for a float64 pass's
        ritz, n_passes = space.extend(block, gram @ block), n_passes + 1
        block = precondition(ritz.residual_vectors(), ritz.values)
        is_trusted = is_trusted or n_passes >= _depth(problem, gram, ritz)
        residual = (ritz.residuals / abs(ritz.values))[:count].max()
        gain = 1 if not is_preconditioned else residual / before if before else _FIRST_GAIN
        is_stuck = (ritz.residuals[:count] <= floor_of(problem, gram, ritz.values)).all()
        if is_trusted and (gain * (before := residual) <= wanted or is_stuck):
            break
    # With a preconditioner, the step that the next pass would take needs no waiting for.
    vectors = ritz.vectors + block if is_preconditioned and block.size else ritz.vectors
    return Start(vectors, is_trusted, precondition), n_passes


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
    floor, rest = floor_of(problem, gram, ritz.values), ritz.values[-1]
    if rest <= floor or (ritz.residuals <= working_residual(problem) * rest + floor).all():
        return _LEAST_DEPTH[0]
    unseen = ritz.values[problem.n_components - 1] * (1 + max(problem.tol or 0, _LEAST_LEAD))
    growth = np.arccosh(2 * unseen / rest - 1)
    return max(_LEAST_DEPTH[1], np.arccosh(_CERTAINTY * problem.n_samples**0.5) / growth)
