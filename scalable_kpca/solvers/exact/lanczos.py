"""The Lanczos iteration on the Gram matrix, from a random start."""

import numpy as np

from ...data.arrays import TINY, Array
from ...operators.gram import CentredGram
from ...parallel.threads import blas_threads, threads_for
from ..base import Solver
from ..krylov import Ritz, revealing_depth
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
from .recurrence import Recurrence

# With larger relative residuals, the iteration may not yet have seen the top of the spectrum.
_LOOSEST_RESIDUAL = 1e-6
# A restart keeps the wanted Ritz vectors, and this share of the others.
_KEPT_SHARE = 1 / 3
# With fewer passes, the search cannot show that nothing was missed.
_LEAST_SEARCH_PASSES = 4
_MOST_SEARCH_PASSES = 300
# A missed copy would have grown so many times above its usual part in the search's random start.
_CERTAINTY = 1000
# Leaving vectors out of the search may cost a missed copy this share of its lead over the answer.
_LOST_LEAD = 0.1


class Lanczos(Solver):
    """The Lanczos iteration on the Gram matrix, of which it keeps what memory allows.

    It takes about 20 passes, and two more for each component, so `BlockLanczos` is faster for
    many rows. It needs O(N k) memory, and uses more up to `memory_limit`. It stops at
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
    """One Krylov sequence sees one copy of a repeated eigenvalue, so further copies are sought."""
    gram = scheduled_gram(problem)
    count = problem.n_components
    with threads_for(2 * problem.n_samples):
        found, spare, converged = _leading_pairs(problem, gram, np.empty((gram.shape[0], 0)))
        while converged and _has_missed_a_copy(problem, gram, found, spare):
            more, _, converged = _leading_pairs(problem, gram, found.vectors, count=1)
            both = Ritz(*(np.hstack(parts) for parts in zip(found, more, strict=True)))
            found = both.take(np.argsort(-both.values)[:count])
            spare = spare[:, :0]
    if gram.weights is not None:
        # A light row's entries are lost in the recurrence's rounding, but not in a true product.
        found = found._replace(products=gram @ found.vectors)
    return solution_from(problem, gram, found, converged)


def _leading_pairs(
    problem: Problem, gram: CentredGram, known: Array, count: int | None = None
) -> tuple[Ritz, Array, bool]:
    """The first pairs outside `known`, some further vectors, and whether the pairs converged."""
    sizes = krylov_sizes(problem)
    count = count or problem.n_components
    rng = problem.rng(f"lanczos {problem.passes.count}")
    recurrence = Recurrence(gram.dot, known, sizes.block_width, sizes.basis_vectors, rng)
    next_check = 2 * count + sizes.vectors_per_check
    n_restarts = 0
    while True:
        recurrence.step()
        must_stop = recurrence.is_full or recurrence.is_exhausted
        if recurrence.n_applied < next_check and not must_stop:
            continue
        ritz = recurrence.ritz()
        wanted = ritz.take(slice(count))
        converged = _are_accurate(problem, gram, wanted)
        if converged:
            break
        if recurrence.is_full:
            n_restarts += 1
            if n_restarts == sizes.most_iterations:
                break
            n_kept = count + int(_KEPT_SHARE * (recurrence.n_applied - count))
            recurrence.restart(ritz.take(slice(n_kept)))
        next_check = recurrence.n_applied + sizes.vectors_per_check

    found = wanted._replace(
        vectors=recurrence.vectors(wanted.vectors), products=recurrence.vectors(wanted.products)
    )
    spare = _spare_pairs(problem, gram, ritz, count)
    return found, recurrence.vectors(spare.vectors), converged


def _relative_residual(problem: Problem) -> float:
    return max(min(problem.tol or 0, _LOOSEST_RESIDUAL), working_residual(problem))


def _are_accurate(problem: Problem, gram: CentredGram, ritz: Ritz) -> bool:
    allowed = _relative_residual(problem) * abs(ritz.values) + floor_of(gram, ritz.values)
    return bool((ritz.residuals <= allowed).all()) and has_converged(problem, gram, ritz)


def _bar(problem: Problem, gram: CentredGram, values: Array) -> float:
    """A further eigenvalue would change the answer, whose `values` these are, if it were larger."""
    last = max(values[-1], 0)
    return last + max(problem.tol or 0, working_residual(problem)) * last + floor_of(gram, values)


def _spare_pairs(problem: Problem, gram: CentredGram, ritz: Ritz, count: int) -> Ritz:
    """The next pairs, as far as a search can do without them. It is far shorter if it does.

    Leaving out a pair (θ, u) with residual r lowers an eigenvalue λ by about r² / (λ - θ).
    """
    bar = _bar(problem, gram, ritz.values[:count])
    sought = ritz.values[ritz.values > bar].min(initial=np.inf)
    rest = ritz.take(slice(count, 2 * count + _LEAST_SEARCH_PASSES))
    losses = np.cumsum(rest.residuals**2 / (sought - rest.values))
    return rest.take(losses < _LOST_LEAD * (sought - bar))


def _has_missed_a_copy(problem: Problem, gram: CentredGram, found: Ritz, spare: Array) -> bool:
    """Small residuals do not show that loss, so the rest of the space is searched afresh."""
    bar = _bar(problem, gram, found.values)
    floor = floor_of(gram, found.values)
    # Another copy of the last eigenvalue would change nothing, so only larger ones are sought.
    larger = found.values[found.values > bar]
    if len(larger) == 0:
        return False

    rng = problem.rng(f"search {problem.passes.count}")
    known = np.hstack([found.vectors, spare])
    search = Recurrence(gram.dot, known, 1, krylov_sizes(problem).basis_vectors, rng)
    for n_passes in range(1, _MOST_SEARCH_PASSES + 1):
        if search.is_exhausted:
            break
        search.step()
        ritz = search.ritz()
        if ritz.values[0] > bar:
            return True
        rest = min(max(ritz.values[0] + ritz.residuals[0], floor, TINY), bar)
        depth = revealing_depth(larger[-1], rest, problem.n_samples, _CERTAINTY)
        has_settled = ritz.residuals[0] <= _LOOSEST_RESIDUAL * bar + floor
        if has_settled or n_passes >= max(depth, _LEAST_SEARCH_PASSES):
            break
        if search.is_full:
            search.restart(ritz.take(slice(1 + int(_KEPT_SHARE * search.n_applied))))
    return False
