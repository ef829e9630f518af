"""Block Lanczos on the implicit Gram matrix."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..backends.base import Backend
from ..data.arrays import FLOAT32, FLOAT64, Array, Matrix
from ..data.rows import Rows
from ..errors import check_count
from ..operators.gram import CentredGram
from ..operators.leverage import Witnesses, thinned
from ..operators.mapping import RowMap
from ..operators.projection import Projection
from ..parallel import costs
from ..parallel.threads import threads_for
from .base import Plan, Solution, Solver, gathered_bytes, normalised
from .iterative import DEFAULT_MAX_ITER, floor_of, has_converged, solution_from, working_residual
from .krylov import Ritz, block_krylov, block_size, davidson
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
        tightness = problem.excess(1, 1)
        passes = 6 if not tightness else 2 if tightness <= 1e9 else 3
        stores = problem.value_cost > costs.WORTH_STORING_VALUE_NS
        evaluations = 1 if stores and 4 * size**2 < problem.spare_memory(memory) else passes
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
        # Cheap tiles are made again faster than they are read.
        stores = problem.value_cost > costs.WORTH_STORING_VALUE_NS or size <= costs.WHOLE_GRAM_ROWS
        if stores:
            gram.keep_tiles(tile_budget)
        rough = _in_float32(problem, gram.features.points)
        start, trusted, precondition = _warm_start(
            rough, gram.features.points, width, n_inner * width
        )
        n_passes, most_passes = 0, problem.max_iter or DEFAULT_MAX_ITER
        if rough is not problem and not stores:
            start, trusted, n_passes = _rough_passes(
                rough, _Start(start, trusted, precondition), n_blocks * width, most_passes - 1
            )
        iteration = block_krylov(gram.matmat, start, n_blocks * width, precondition)
        del start
        for depth, ritz in enumerate(iteration, start=1):
            converged = has_converged(problem, gram, ritz)
            converged = converged and (trusted or depth >= _depth(problem, gram, ritz))
            if converged or n_passes + depth >= most_passes:
                break
        else:  # nothing is left to search
            converged = has_converged(problem, gram, ritz)
        return solution_from(problem, gram, ritz, converged)


def _in_float32(problem: Problem, points: Matrix) -> Problem:
    """The problem at twice the speed, if several passes are needed and the first may be rough."""
    matrix, kernel, size = problem.matrix, problem.kernel, problem.n_samples
    is_long = size**2 / 2 > 2 * costs.WORTH_COMPILING_VALUES and not 0 < problem.excess(1, 1) < 1e6
    if not (is_long and kernel.dtype == FLOAT64 and kernel.base.is_radial):
        return problem
    rough = replace(matrix, kernel=replace(kernel, dtype=FLOAT32))
    values, floor = rough.sampled_spectrum(max(200, 4 * problem.n_components))
    if floor > 3e-4 * values[problem.n_components - 1]:
        return problem
    rows = matrix.rows if matrix.rows.whole is not None else Rows.in_memory(points, matrix.runner)
    return replace(problem, matrix=replace(rough, rows=rows))


def _rough_passes(
    problem: Problem, start: "_Start", most_vectors: int, most_passes: int
) -> tuple[Array, bool, int]:
    """Iterate in float32 while that helps. Gives a start, whether to trust it, and the passes."""
    (block, trusted, precondition), count = start, problem.n_components
    gram, n_passes, before = problem.gram(), 0, None
    gram.reserve(block.shape[1])
    # An eigenvalue's error is about twice the square of its residual.
    wanted = max(0.5 / np.sqrt(problem.excess(1, 1) or np.inf), 1e-6)
    for ritz in islice(block_krylov(gram.matmat, block, most_vectors, precondition), most_passes):
        n_passes, residual = n_passes + 1, (ritz.residuals / abs(ritz.values))[:count].max()
        trusted = trusted or n_passes >= _depth(problem, gram, ritz)
        gain = residual / before if before else 0.02 if precondition else 1
        is_stuck = (ritz.residuals[:count] <= floor_of(problem, gram, ritz.values)).all()
        # The step that the next pass would take, without waiting for it.
        step = ritz.products - ritz.vectors * ritz.values
        block, before = (
            ritz.vectors + precondition(step, ritz.values) if precondition else ritz.vectors,
            residual,
        )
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


def _largest_left_out(
    problem: Problem, fit: Projection, points: Matrix, scored: Array, count: int
) -> float:
    """The largest eigenvalue that a fit leaves, from `count` rows drawn by reconstruction error."""
    everyone = Witnesses(points, np.ones(len(scored)), np.arange(len(scored)))
    chosen, weights = thinned(everyone, scored[:, -1] + 1e-300, count, problem.seed)
    rows, scores = points[chosen], scored[chosen, :-1]
    means = fit.features.times(rows, fit.mean_weights[:, None], Backend()) - fit.mean_norm / 2
    left = fit.kernel.in_float64().matrix(rows, rows) - means - means.T - scores @ scores.T
    left *= np.sqrt(np.outer(weights, weights))
    left[np.diag_indices_from(left)] /= weights  # each row meets itself only once
    return float(abs(np.linalg.eigvalsh(left)).max(initial=0))


class _Start(NamedTuple):
    block: Array
    trusted: bool  # whether it is sure enough not to have missed a component outright
    precondition: Callable[[Array, Array], Array] | None = None


def _warm_start(problem: Problem, points: Matrix, width: int, n_inner: int) -> _Start:
    """A Nyström fit: its first vectors start the iteration, and the next precondition it."""
    size, runner, rows = problem.n_samples, problem.matrix.runner, problem.rows
    noise = problem.rng("block lanczos").standard_normal((size, width)) / np.sqrt(size)
    rows = rows if rows.whole is not None else Rows.in_memory(points, runner)
    count = width + n_inner
    rough = replace(
        problem, matrix=replace(problem.matrix.uncounted(), rows=rows), n_components=count
    )
    n_landmarks = Nystrom.most_landmarks(rough, max(2 * count, min(int(4 * size**0.5), 1000)))
    if not count < n_landmarks < size:
        return _Start(noise, trusted=width == size)
    solver = Nystrom(n_landmarks, method="covariance")
    with threads_for(n_landmarks):
        landmarks = solver.approximate(rough)
        fit = normalised(solver.components(rough, landmarks)[0], size, count)
    values, projection = fit.eigenvalues, fit.projection
    scoring = RowMap(
        projection.scores_and_error, projection.features, count + 1, FLOAT64, "starting vectors"
    )
    (scored,) = runner.passes.remember(
        ("start", projection.weights), lambda: [scoring.collect(rows, runner)]
    )
    # Small residuals say nothing about an isolated cluster that no landmark fell in. Its rows have
    # large reconstruction errors, so a draw by those holds some. Where in doubt, noise must search.
    last = values[problem.n_components - 1]
    n_parts = scored[:, -1].sum() / last if last > 0 else np.inf
    trusted = landmarks.is_nested and 12 * n_parts < min(size / 4, 1000)
    if trusted:
        with threads_for(count_drawn := int(12 * n_parts) + 100):
            left_out = _largest_left_out(problem, projection, points, scored, count_drawn)
        is_apart = n_landmarks > 15 * n_parts or values[width - 1] + left_out < last
        trusted = bool(left_out < last / 2 and is_apart)
    vectors = scored[:, :-1]
    vectors /= np.sqrt(np.where(values > 0, values, 1))
    noise *= np.where(values[:width] > 0, 0 if trusted else 0.1, 1)
    noise += vectors[:, :width]
    if not (trusted and n_inner):
        return _Start(noise, trusted)
    return _Start(noise, trusted, davidson(values[width:], vectors[:, width:]))
