"""Dense eigendecomposition."""

from dataclasses import replace

from ...operators.dense import centred_eigenpairs
from ...parallel import costs
from ...parallel.isolated import call_in_child
from ..base import (
    Plan,
    Solution,
    Solver,
    dual_projection,
    gathered_bytes,
    null_threshold,
    rounding_error,
)
from ..problem import Problem

_WORK = 4, 128  # vectors beside the matrix: copies of each eigenvector, and LAPACK's own


class Exact(Solver):
    """LAPACK's `eigh` on the whole Gram matrix, built in tiles and centred in place.

    Time O(N³), memory O(N²). Always accurate to working precision.
    """

    name = "exact"
    is_exact = True

    def plan(self, problem: Problem) -> Plan:
        size = problem.n_samples
        count = problem.n_components
        memory = size**2 * problem.kernel.dtype.itemsize + costs.vector_bytes(
            size, _WORK[0] * count + _WORK[1]
        )
        time = problem.pass_cost(size**2 / 2) + costs.eigh_ns(size, count)
        return Plan(self.name, memory + gathered_bytes(problem), 1, time)

    def solve(self, problem: Problem) -> Solution:
        gram = problem.gram(n_passes=1)
        args = (problem.n_samples, problem.kernel.dtype, problem.n_components, gram.weights)

        def decompose() -> tuple[object, ...]:
            if costs.eigh_ns(problem.n_samples, problem.n_components) < costs.UNINTERRUPTIBLE_NS:
                return centred_eigenpairs(gram.upper_blocks(), *args)
            threads = problem.matrix.runner.local_threads
            return call_in_child(centred_eigenpairs, gram.upper_blocks(), *args, n_threads=threads)

        values, vectors, row_means = problem.matrix.runner.passes.run("eigh", args[:3], decompose)
        projection = dual_projection(gram, vectors, row_means)
        solution = Solution(values, projection, vectors)
        n_nonzero = int((values > null_threshold(solution, problem.n_samples)).sum())
        error = rounding_error(solution, problem.n_samples, n_nonzero)
        return replace(solution, estimated_error=error, score_error=error)
