"""Dense eigendecomposition."""

from dataclasses import replace

from ...operators.dense import centred_eigenpairs, eigenpairs_of_blocks
from ...parallel.isolated import call_in_child
from ...parallel.threads import blas_threads, threads_for
from ..base import Solver
from ..planning.exact import plan_dense
from ..planning.schedule import Plan
from ..problem import Problem
from ..solution import Solution, dual_projection, null_threshold, rounding_error


class Exact(Solver):
    """LAPACK's `eigh` on the whole Gram matrix, built in tiles and centred in place.

    Time O(N³), memory O(N²). Always accurate to working precision.
    """

    name = "exact"
    is_exact = True

    def plan(self, problem: Problem) -> Plan:
        return plan_dense(problem.workload)

    def solve(self, problem: Problem) -> Solution:
        return dense_eigenpairs(self.scheduled(problem))


def dense_eigenpairs(problem: Problem) -> Solution:
    gram = problem.gram(n_passes=1)
    shapes = problem.n_samples, problem.kernel.dtype, problem.n_components

    schedule = problem.schedule
    assert schedule
    divides = schedule.dense_method == "divide and conquer"

    def decompose() -> tuple[object, ...]:
        if schedule.in_child_process:
            args = gram.upper_blocks(), *shapes, gram.weights, divides
            n_threads = problem.matrix.runner.local_threads
            return call_in_child(eigenpairs_of_blocks, *args, n_threads=n_threads)
        upper = gram.upper_triangle()
        with blas_threads(1, library="numpy"), threads_for(2 * problem.n_samples):
            return centred_eigenpairs(upper, problem.n_components, gram.weights, divides)

    values, vectors, row_means = problem.passes.run("eigh", shapes, decompose)
    solution = Solution(values, dual_projection(gram, vectors, row_means), vectors)
    n_nonzero = int((values > null_threshold(solution, problem.n_samples)).sum())
    error = rounding_error(solution, problem.n_samples, n_nonzero)
    return replace(solution, estimated_error=error, score_error=error)
