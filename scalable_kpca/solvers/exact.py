"""Dense eigendecomposition."""

from ..engine.dense import centred_eigenpairs
from ..engine.isolated import call_in_child
from ..problem import Problem
from .base import Plan, Solution, Solver, dual_projection, gathered_bytes

_LONGEST_UNINTERRUPTIBLE_NS = 3e9


def _lapack_nanoseconds(problem: Problem) -> float:
    return problem.n_samples**2 * (problem.n_samples + 3 * problem.n_components) / 12


class Exact(Solver):
    """LAPACK's `eigh` on the whole Gram matrix, built in tiles and centred in place.

    Time O(N³), memory O(N²). Always accurate to working precision.
    """

    name = "exact"

    def _plan(self, problem: Problem) -> Plan:
        size, count = problem.n_samples, problem.n_components
        memory = size * (size * problem.space.dtype.itemsize + 32 * count + 1024)
        time = size**2 / 2 * problem.value_cost + _lapack_nanoseconds(problem)
        return Plan(self.name, memory + gathered_bytes(problem), 1, time)

    def solve(self, problem: Problem) -> Solution:
        gram = problem.gram(n_passes=1)
        args = (problem.n_samples, problem.space.dtype, problem.n_components)

        def decompose() -> tuple[object, ...]:
            if _lapack_nanoseconds(problem) < _LONGEST_UNINTERRUPTIBLE_NS:
                return centred_eigenpairs(gram.upper_blocks(), *args)
            threads = problem.runner.local_threads
            return call_in_child(centred_eigenpairs, gram.upper_blocks(), *args, n_threads=threads)

        values, vectors, row_means = problem.passes.run(("dense", args), decompose)
        projection = dual_projection(gram.features, vectors, row_means)
        return Solution(values, projection, vectors, estimated_error=0.0)
