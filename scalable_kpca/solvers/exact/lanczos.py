"""ARPACK's Lanczos iteration on the implicit Gram matrix."""

from itertools import islice

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from ...data.arrays import Array
from ...operators.gram import CentredGram
from ...parallel import costs
from ...parallel.threads import blas_threads
from ..base import Plan, Solution, Solver, gathered_bytes
from ..krylov import Ritz, block_krylov
from ..problem import Problem
from .iterative import DEFAULT_MAX_ITER, floor_of, has_converged, solution_from, working_residual

# Above this tolerance ARPACK can stop before it has seen the top of the spectrum.
_LOOSEST = 1e-6
_LEAST_BASIS = 24  # of ARPACK; a smaller one restarts too often
_LEAST_PASSES = 15  # that it takes, beside two for each component
_READ_VECTORS = 20  # reading a kept tile for one vector costs as much as multiplying by so many
_GUARDS = 4  # random vectors beside those that a failed run leaves
_BLOCKS = 3, 6  # in the basis, before a restart: of the polish, and of the search
_SEARCH_WIDTH = 8
_SEARCH_PASSES = 3, 50  # the least that can clear the rest of the space, and the most
_CERTAINTY = 30  # residual norms by which the search must stay below the last eigenvalue


def _basis_size(size: int, count: int) -> int:
    return min(size, max(2 * count + 1, _LEAST_BASIS))


class Lanczos(Solver):
    """`scipy.sparse.linalg.eigsh` on a `LinearOperator` that never holds the Gram matrix.

    One O(N² d) pass over the kernel for each vector, typically 40 in all, so `BlockLanczos` is
    faster. Memory is O(N k), plus as many kernel tiles as `memory_limit` holds. It stops at
    `tol`, by default working precision, or after `max_iter` restarts, by default 300.
    """

    name = "lanczos"
    is_exact = True

    def plan(self, problem: Problem) -> Plan:
        size = problem.n_samples
        count = problem.n_components
        n_vectors = 2 * _basis_size(size, count) + (2 * _BLOCKS[0] + 2) * (count + _SEARCH_WIDTH)
        memory = costs.vector_bytes(size, n_vectors) + gathered_bytes(problem)
        passes = _LEAST_PASSES + 2 * count
        evaluations = (
            1 if costs.square_bytes(size, 1 / 2) < problem.spare_memory(memory) else passes
        )
        time = problem.pass_cost(evaluations * size**2 / 2, _READ_VECTORS * passes / evaluations)
        return Plan(self.name, memory, passes, time)

    def solve(self, problem: Problem) -> Solution:
        size = problem.n_samples
        count = problem.n_components
        plan = self.plan(problem)
        gram = problem.gram(plan.passes)
        gram.reserve(1)
        gram.keep_tiles(problem.spare_memory(plan.memory))
        # numpy and scipy each have a BLAS thread pool, and taking turns they slow each other.
        with blas_threads(1):
            if count >= size - 1:  # more than ARPACK can find, and the basis is N x N anyway
                return solution_from(problem, gram, *_polish(problem, gram, np.eye(size)))
            ritz, converged = _polish(problem, gram, _arpack_vectors(problem, gram))
            while converged and (missed := _missed_vectors(problem, gram, ritz)) is not None:
                both = np.column_stack([ritz.vectors[:, :count], missed])
                ritz, converged = _polish(problem, gram, both)
        return solution_from(problem, gram, ritz, converged)


def _arpack_vectors(problem: Problem, gram: CentredGram) -> Array:
    size = problem.n_samples
    count = problem.n_components
    rng = problem.rng("lanczos")
    tol = max(min(problem.tol or 0, _LOOSEST), working_residual(problem))
    # ARPACK wants a residual below tol times the eigenvalue, which a null or tiny one never
    # meets. So the operator is scaled to about 1, and shifted so that rounding error passes.
    norm = np.linalg.norm(gram @ rng.standard_normal(size))
    shift = floor_of(problem, gram, norm) / tol or 1.0
    operator = LinearOperator(
        gram.shape, lambda vector: (gram @ vector + shift * vector) / (norm + shift), dtype=float
    )
    options = {"ncv": _basis_size(size, count), "maxiter": problem.max_iter or DEFAULT_MAX_ITER}
    try:
        start = rng.standard_normal(size)
        return eigsh(operator, count, which="LA", v0=start, tol=tol, rng=rng, **options)[1]
    except ArpackError as error:
        # Out of restarts, or stalled on a flat spectrum. Noise stands in for the missing pairs.
        found = getattr(error, "eigenvectors", np.empty((size, 0))).real
        noise = rng.standard_normal((size, count + _GUARDS))
        return np.column_stack([found, noise])[:, : noise.shape[1]]


def _polish(problem: Problem, gram: CentredGram, vectors: Array) -> tuple[Ritz, bool]:
    """Block steps until the residuals are small. After a clean ARPACK run, one step shows it."""
    iteration = block_krylov(gram.matmat, vectors, _BLOCKS[0] * vectors.shape[1])
    for ritz in islice(iteration, problem.max_iter or DEFAULT_MAX_ITER):
        if has_converged(problem, gram, ritz):
            return ritz, True
    return ritz, False


def _missed_vectors(problem: Problem, gram: CentredGram, found: Ritz) -> Array | None:
    """Directions outside the answer that belong in it, if there are any.

    One Krylov sequence sees one copy of a repeated eigenvalue, and small residuals do not show
    the loss. So the rest of the space is searched from a random block.
    """
    known = found.vectors[:, : problem.n_components]
    floor = floor_of(problem, gram, found.values)
    last = max(found.values[problem.n_components - 1], 0)
    margin = max(problem.tol or 0, working_residual(problem)) * last + floor

    def outside(block: Array) -> Array:
        return block - known @ (known.T @ block)

    shape = problem.n_samples, min(_SEARCH_WIDTH, problem.n_samples - problem.n_components)
    start = outside(
        problem.rng(f"search {problem.matrix.runner.passes.count}").standard_normal(shape)
    )
    search = block_krylov(
        lambda block: outside(gram @ outside(block)), start, _BLOCKS[1] * shape[1]
    )
    for n_passes, ritz in enumerate(islice(search, _SEARCH_PASSES[1]), start=1):
        value = ritz.values[0]
        residual = ritz.residuals[0]
        if value > last + margin:
            return ritz.vectors
        settled = residual <= _LOOSEST * last + floor
        if settled or (n_passes >= _SEARCH_PASSES[0] and value + _CERTAINTY * residual < last):
            break
    return None
