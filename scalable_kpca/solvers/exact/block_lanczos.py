"""Block Lanczos on the implicit Gram matrix.

Each step extends a space by the preconditioned residuals of its Ritz vectors. Passes in float32
take half the time, so they bring the vectors near. Exact passes then finish the work.
"""

from dataclasses import replace

from ...data.arrays import TINY, Array
from ...errors import check_count
from ...operators.gram import CentredGram
from ..base import StepwiseSolver
from ..driver import Steps
from ..krylov import KrylovSpace, Ritz, revealing_depth
from ..low_rank.fit import LowRankFit
from ..planning.exact import plan_block_lanczos
from ..planning.schedule import Plan
from ..problem import Problem
from ..solution import Solution
from .iterative import (
    floor_of,
    has_converged,
    is_settled,
    krylov_sizes,
    scheduled_gram,
    solution_from,
    working_residual,
)
from .warm_start import Start, warm_start

# A preconditioner does the work of a long basis, so beside one a wide block keeps a short basis.
_WIDE_BLOCK = 96
_PRECONDITIONED_BLOCKS = 3
# float32 is used only if its rounding is below this share of the last wanted eigenvalue.
_MOST_FLOAT32_ROUNDING = 3e-4
# A loose tolerance bears more: this share of the residual that it allows.
_BEARABLE_SHARE = 0.2
# The first preconditioned step usually leaves this share of a residual.
_FIRST_GAIN = 0.02
# A float32 correction may add this share of the wanted residual by rounding.
_HARMLESS_SHARE = 1e-4
# So many passes show a component that the start has missed. One fewer does, if the rest is null.
_LEAST_DEPTH = 4
# A missed eigenvalue matters if it lies this far above the last wanted one, relatively.
_LEAST_LEAD = 1e-3
# It is sure to show once it has grown so far above the noise of the start.
_CERTAINTY = 30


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

    def plan(self, problem: Problem) -> Plan:
        if self.block_size is None:
            return plan_block_lanczos(problem.workload)
        return plan_block_lanczos(problem.workload, check_count("block_size", self.block_size))

    def steps(self, problem: Problem) -> Steps[Solution]:
        return block_lanczos(self.scheduled(problem))


def block_lanczos(problem: Problem, earlier: LowRankFit | None = None) -> Steps[Solution]:
    """The exact eigenpairs, starting from an earlier Nyström fit or else from a new one."""
    sizes = krylov_sizes(problem)
    gram = scheduled_gram(problem)
    # The rows have now been gathered, so the start need not read them again.
    rows = problem.rows.held_as(gram.features.points, problem.matrix.runner)
    problem = replace(problem, matrix=replace(problem.matrix, rows=rows))
    single = _in_float32(problem) if sizes.may_use_float32 else None

    assert sizes.start
    start = warm_start(single or problem, sizes.block_width, sizes.start, earlier)
    if single and not _has_enough_digits(single, start):
        single = None
        start = warm_start(problem, sizes.block_width, sizes.start, earlier)

    iteration = _Iteration(problem, start)
    if single is None or not _repays_float32(problem, start):
        return (yield from _converge(iteration, gram, start.block, None))
    # The room for tiles goes to those in float32, which nearly all the passes use.
    gram = scheduled_gram(problem, keeps=False)
    single_gram = scheduled_gram(single)
    block = yield from _approach(iteration, single_gram, start.block)
    return (yield from _converge(iteration, gram, block, single_gram))


def _in_float32(problem: Problem) -> Problem | None:
    """The problem in float32. It is None if it is that already, or if the values would not fit."""
    kernel = problem.kernel.in_float32(problem.rows.whole)
    if kernel.dtype == problem.kernel.dtype:
        return None
    return replace(problem, matrix=replace(problem.matrix, kernel=kernel))


def _has_enough_digits(single: Problem, start: Start) -> bool:
    if start.values is None:
        return False
    floor = single.kernel.rounding_floor(single.n_samples, start.values[0], start.mean_norm)
    allowed = max(_MOST_FLOAT32_ROUNDING, _BEARABLE_SHARE * _wanted_residual(single))
    return bool(floor <= allowed * start.values[single.n_components - 1])


def _repays_float32(problem: Problem, start: Start) -> bool:
    """Tiles that are dear enough to keep are made a second time only if many passes lie ahead."""
    if krylov_sizes(problem).kept == "nothing":
        return start.residual > _wanted_residual(problem)
    return not start.is_complete and _wanted_residual(problem) > _MOST_FLOAT32_ROUNDING


def _wanted_residual(problem: Problem) -> float:
    """An eigenvalue's relative error is about twice the square of its relative residual."""
    return problem.tolerances.eigenvalue_error**0.5 / 2


class _Iteration:
    """A search space, and the one step that extends it."""

    def __init__(self, problem: Problem, start: Start) -> None:
        sizes = krylov_sizes(problem)
        n_basis = sizes.basis_vectors
        if start.precondition and sizes.block_width > _WIDE_BLOCK:
            n_basis = min(n_basis, _PRECONDITIONED_BLOCKS * sizes.block_width)
        self.problem = problem
        self.space = KrylovSpace(problem.n_samples, sizes.block_width, n_basis)
        self.precondition = start.precondition
        self.n_passes = 0
        self.most_passes = sizes.most_iterations
        # Small residuals show that pairs are true. This says that they are also the first ones.
        self.is_complete = start.is_complete

    def step(self, block: Array, image: Array, gram: CentredGram) -> Ritz:
        """Add a block with its image, which is as precise as `gram` is."""
        ritz = self.space.extend(block, image)
        self.n_passes += 1
        if self.n_passes >= _safe_depth(self.problem, gram, ritz):
            self.is_complete = True
        return ritz

    def corrections(self, ritz: Ritz) -> Array:
        residuals = ritz.residual_vectors()
        return self.precondition(residuals, ritz.values) if self.precondition else residuals

    def unsettled(self, corrections: Array, gram: CentredGram, ritz: Ritz) -> Array:
        """The corrections that are still worth a pass."""
        if self.is_complete:
            is_open = ~is_settled(self.problem, gram, ritz)
            return corrections[:, is_open] if is_open.any() else corrections
        # What is left is the search for a missed component, which the guard vectors can do alone.
        guards = corrections[:, self.problem.n_components :]
        return guards if guards.size and has_converged(self.problem, gram, ritz) else corrections


def _approach(iteration: _Iteration, single: CentredGram, block: Array) -> Steps[Array]:
    """Passes in float32, until the vectors are good enough or as good as float32 allows."""
    problem = iteration.problem
    vectors = block
    earlier_residual = None
    # The last pass that is allowed must be an exact one.
    while iteration.n_passes < iteration.most_passes - 1:
        block = yield iteration.space.outside(block)
        if block.shape[1] == 0:
            break
        ritz = iteration.step(block, single @ block, single)
        corrections = iteration.corrections(ritz)
        block = iteration.unsettled(corrections, single, ritz)
        residual = _largest_residual(problem, ritz)
        vectors = ritz.vectors
        expected = residual
        if iteration.precondition:
            # The next step is then known well enough without its pass, and so is what it gains.
            vectors = vectors + corrections
            expected *= min(residual / earlier_residual, 1) if earlier_residual else _FIRST_GAIN
        enough = max(_wanted_residual(problem), _relative_rounding(problem, single, ritz))
        is_near = yield bool(iteration.is_complete and expected <= enough)
        if is_near:
            break
        earlier_residual = residual
    iteration.space.clear()
    return vectors


def _converge(
    iteration: _Iteration, gram: CentredGram, block: Array, single: CentredGram | None
) -> Steps[Solution]:
    """Exact passes, until the tolerances are met.

    A correction so small that its rounding is lost takes float32 again (iterative refinement).
    """
    problem = iteration.problem
    harmless = max(working_residual(problem), _HARMLESS_SHARE * _wanted_residual(problem))
    operator = gram
    block = yield iteration.space.outside(block)
    while True:
        ritz = iteration.step(block, operator @ block, gram)
        if iteration.is_complete and has_converged(problem, gram, ritz):
            return solution_from(problem, gram, ritz, converged=True)
        if iteration.n_passes >= iteration.most_passes:
            return solution_from(problem, gram, ritz, converged=False)
        corrections = iteration.unsettled(iteration.corrections(ritz), gram, ritz)
        block = yield iteration.space.outside(corrections)
        if block.shape[1] == 0:  # Nothing is left to search.
            return solution_from(problem, gram, ritz, has_converged(problem, gram, ritz))
        if single is not None:
            rounding = _relative_rounding(problem, single, ritz) * _largest_residual(problem, ritz)
            is_lost = yield bool(rounding <= harmless)
            operator = single if is_lost else gram


def _largest_residual(problem: Problem, ritz: Ritz) -> float:
    """The largest residual of a wanted pair, relative to its eigenvalue."""
    return float((ritz.residuals / (abs(ritz.values) + TINY))[: problem.n_components].max())


def _relative_rounding(problem: Problem, gram: CentredGram, ritz: Ritz) -> float:
    return floor_of(gram, ritz.values) / (abs(ritz.values[problem.n_components - 1]) + TINY)


def _safe_depth(problem: Problem, gram: CentredGram, ritz: Ritz) -> float:
    """The passes after which a larger eigenvalue, unseen so far, would have shown itself."""
    floor = floor_of(gram, ritz.values)
    rest = ritz.values[-1]
    negligible = working_residual(problem) * rest + min(floor, _MOST_FLOAT32_ROUNDING * rest)
    if rest <= floor or (ritz.residuals <= negligible).all():
        return _LEAST_DEPTH - 1
    unseen = ritz.values[problem.n_components - 1] * (1 + max(problem.tol or 0, _LEAST_LEAD))
    return max(_LEAST_DEPTH, revealing_depth(unseen, rest, problem.n_samples, _CERTAINTY))
