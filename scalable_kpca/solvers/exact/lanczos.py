"""ARPACK's Lanczos iteration on the implicit Gram matrix."""

from itertools import islice

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from ...data.arrays import TINY, Array
from ...operators.gram import CentredGram
from ...parallel.threads import blas_threads, threads_for
from ..base import Solver
from ..krylov import Ritz, block_krylov, largest_ritz_values, revealing_depth
from ..planning.exact import plan_lanczos
from ..planning.schedule import Plan
from ..problem import Problem
from ..solution import Solution
from .iterative import (
    floor_of,
    has_converged,
    krylov_sizes,
    scheduled_gram,
    solution_from,
    working_residual,
)

# Above this tolerance, ARPACK can stop before it has seen the top of the spectrum.
_LOOSEST_TOL = 1e-6
# A failed run is continued with so many random vectors beyond the wanted number.
_N_GUARDS = 4
# The polish restarts when its basis has so many blocks.
_POLISH_BLOCKS = 3
# With fewer passes, the search cannot show that nothing was missed.
_LEAST_SEARCH_PASSES = 4
_MOST_SEARCH_PASSES = 300
# A missed copy would have grown so many times above its usual part in the search's random start.
_CERTAINTY = 1000


class Lanczos(Solver):
    """`scipy.sparse.linalg.eigsh` on the Gram matrix, of which it keeps what memory allows.

    It takes a pass for each vector, typically 40 in all, so `BlockLanczos` is faster for many
    rows. It needs O(N k) memory, and uses more up to `memory_limit`. It stops at
    `tol`, by default working precision, or after `max_iter` restarts, by default 300.
    """

    name = "lanczos"
    is_exact = True

    def plan(self, problem: Problem) -> Plan:
        return plan_lanczos(problem.workload)

    def solve(self, problem: Problem) -> Solution:
        return lanczos(self.scheduled(problem))


# numpy and scipy may each have a pool of BLAS threads, and used alternately they slow each other.
@blas_threads(1, library="numpy")
def lanczos(problem: Problem) -> Solution:
    gram = scheduled_gram(problem)
    count = problem.n_components
    if count >= problem.n_samples - 1:  # ARPACK cannot find so many.
        ritz, converged = _polish(problem, gram, np.eye(problem.n_samples))
        return solution_from(problem, gram, ritz, converged)
    with threads_for(2 * problem.n_samples):
        ritz, converged = _polish(problem, gram, _arpack_vectors(problem, gram))
        while converged:
            missed = _missed_vector(problem, gram, ritz)
            if missed is None:
                break
            vectors = np.column_stack([ritz.vectors[:, :count], missed])
            ritz, converged = _polish(problem, gram, vectors)
    return solution_from(problem, gram, ritz, converged)


def _arpack_vectors(problem: Problem, gram: CentredGram) -> Array:
    size = problem.n_samples
    count = problem.n_components
    sizes = krylov_sizes(problem)
    rng = problem.rng("lanczos")
    tol = max(min(problem.tol or 0, _LOOSEST_TOL), working_residual(problem))
    # ARPACK wants a residual below tol times the eigenvalue, which a null or tiny one never
    # meets. So the operator is scaled to about 1, and shifted so that rounding error passes.
    norm = np.linalg.norm(gram @ rng.standard_normal(size))
    shift = floor_of(gram, norm) / tol or 1.0

    def shifted(vector: Array) -> Array:
        return (gram.matvec(vector) + shift * vector) / (norm + shift)

    operator = LinearOperator(gram.shape, shifted, dtype=float)
    try:
        _, vectors = eigsh(
            operator,
            count,
            which="LA",
            v0=rng.standard_normal(size),
            ncv=sizes.basis_vectors,
            maxiter=sizes.most_iterations,
            tol=tol,
            rng=rng,
        )
        return vectors
    except ArpackError as error:
        # It has run out of restarts, or stalled on a flat spectrum. Noise stands in for the rest.
        found = getattr(error, "eigenvectors", np.empty((size, 0))).real
        noise = rng.standard_normal((size, count + _N_GUARDS))
        return np.column_stack([found, noise])[:, : noise.shape[1]]


def _polish(problem: Problem, gram: CentredGram, vectors: Array) -> tuple[Ritz, bool]:
    """Block steps until the residuals are small. After a clean ARPACK run, one step shows it."""
    iteration = block_krylov(gram.matmat, vectors, _POLISH_BLOCKS * vectors.shape[1])
    for ritz in islice(iteration, krylov_sizes(problem).most_iterations):
        if has_converged(problem, gram, ritz):
            return ritz, True
    return ritz, False


def _missed_vector(problem: Problem, gram: CentredGram, found: Ritz) -> Array | None:
    """A direction outside the answer that belongs in it, if there is one.

    One Krylov sequence sees one copy of a repeated eigenvalue, and small residuals do not show
    the loss. So the rest of the space is searched from another random vector.
    """
    count = problem.n_components
    known = found.vectors[:, :count]
    floor = floor_of(gram, found.values)
    last = max(found.values[count - 1], 0)
    margin = max(problem.tol or 0, working_residual(problem)) * last + floor
    # Another copy of the last eigenvalue would change nothing, so only larger ones are sought.
    larger = found.values[found.values > last + margin]
    if len(larger) == 0:
        return None

    def outside(vectors: Array) -> Array:
        return vectors - known @ (known.T @ vectors)

    rng = problem.rng(f"search {problem.passes.count}")
    start = outside(rng.standard_normal(problem.n_samples))
    search = largest_ritz_values(lambda vector: outside(gram.matvec(vector)), start)
    for n_passes, (value, residual) in enumerate(islice(search, _MOST_SEARCH_PASSES), start=1):
        if value > last + margin:
            # The search has kept no vectors, so this rare case goes over the same steps again.
            again = block_krylov(lambda block: outside(gram @ block), start[:, None], n_passes + 1)
            *_, ritz = islice(again, n_passes)
            return ritz.vectors
        rest = min(max(value + residual, floor, TINY), last + margin)
        depth = revealing_depth(larger[-1], rest, problem.n_samples, _CERTAINTY)
        has_settled = residual <= _LOOSEST_TOL * last + floor
        if has_settled or n_passes >= max(depth, _LEAST_SEARCH_PASSES):
            break
    return None
