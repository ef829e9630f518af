"""ARPACK's Lanczos iteration on the implicit Gram matrix."""

import numpy as np
from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator, eigsh

from ..arrays import Array
from ..engine.gram import CentredGram
from ..problem import Problem, rounding_floor
from .base import Plan, Solution, Solver, gathered_bytes
from .iterative import solution_from, working_residual
from .krylov import block_krylov

_DEFAULT_MAX_RESTARTS = 300
# Above this tolerance ARPACK can stop before it has seen the top of the spectrum.
_LOOSEST = 1e-6


def _basis_size(size: int, count: int) -> int:
    return min(size, max(2 * count + 1, 24))


class Lanczos(Solver):
    """`scipy.sparse.linalg.eigsh` on a `LinearOperator` that never holds the Gram matrix.

    One O(N² d) pass over the kernel for each vector, typically 50 in all, so `BlockLanczos` is
    faster. Memory is O(N k), plus as many kernel tiles as `memory_limit` holds. It stops at
    `tol`, by default working precision, or after `max_iter` restarts, by default 300.
    """

    name = "lanczos"

    def _plan(self, problem: Problem) -> Plan:
        size, count = problem.n_samples, problem.n_components
        memory = 8 * size * (2 * _basis_size(size, count) + 8 * count) + gathered_bytes(problem)
        passes = 30 + 3 * count
        evaluations = 1 if 4 * size**2 < problem.runner.budget.spare(memory) else passes
        time = size**2 / 2 * (evaluations * problem.value_cost + passes)
        return Plan(self.name, memory, passes, time)

    def solve(self, problem: Problem) -> Solution:
        size, count, plan = problem.n_samples, problem.n_components, self._plan(problem)
        gram = problem.gram(plan.passes)
        gram.reserve(1)
        gram.keep_tiles(problem.runner.budget.spare(plan.memory))
        if count >= size - 1:  # more than ARPACK can find, and the basis is N x N anyway
            vectors, converged = np.eye(size), True
        else:
            vectors, converged = _Arpack(problem, gram).leading_vectors()
        # One block product polishes the pairs and measures their residuals.
        ritz = next(block_krylov(gram.matmat, vectors, vectors.shape[1]))
        return solution_from(problem, gram, ritz, converged)


class _Arpack:
    def __init__(self, problem: Problem, gram: CentredGram) -> None:
        self.gram, self.size, self.count = gram, problem.n_samples, problem.n_components
        self.rng = problem.rng("lanczos")
        self.max_iter = problem.max_iter or _DEFAULT_MAX_RESTARTS
        self.tol = max(min(problem.tol or 0, _LOOSEST), working_residual(problem))
        # ARPACK wants a residual below tol times the eigenvalue, which a null or tiny one never
        # meets. So the operator is scaled to about 1, and shifted so that rounding error passes.
        norm = float(np.linalg.norm(gram @ self.rng.standard_normal(self.size)))
        self.floor = rounding_floor(problem.space, self.size, norm, gram.row_means.mean())
        self.shift = self.floor / self.tol or 1.0
        self.scale = norm + self.shift

    def _largest(self, count: int, outside: Array, tol: float) -> tuple[Array, Array]:
        """The `count` largest eigenpairs that are orthogonal to the columns of `outside`."""

        def apply(vector: Array) -> Array:
            product = self.gram @ (vector - outside @ (outside.T @ vector))
            return (product - outside @ (outside.T @ product) + self.shift * vector) / self.scale

        operator = LinearOperator(self.gram.shape, matvec=apply, dtype=np.float64)
        ncv = _basis_size(self.size, count)
        while True:
            start = self.rng.standard_normal(self.size)
            options = {"v0": start, "ncv": ncv, "maxiter": self.max_iter, "rng": self.rng}
            try:
                values, vectors = eigsh(operator, count, which="LA", tol=tol, **options)
            except ArpackError as error:
                if isinstance(error, ArpackNoConvergence) or ncv == self.size:
                    raise
                ncv = min(self.size, 2 * ncv)  # a flat spectrum leaves no shifts to apply
            else:
                return values * self.scale - self.shift, vectors

    def leading_vectors(self) -> tuple[Array, bool]:
        vectors = np.empty((self.size, 0))
        try:
            values, vectors = self._largest(self.count, vectors, self.tol)
            # One Krylov sequence sees one copy of a repeated eigenvalue, and small residuals do
            # not show the loss. So search what is left until nothing there belongs in the answer.
            while vectors.shape[1] < self.size - 1:
                last = max(np.sort(values)[-self.count], 0)
                (value,), vector = self._largest(1, vectors, _LOOSEST)
                if value <= last * (1 + self.tol) + self.floor:
                    break
                if self.tol < _LOOSEST:
                    (value,), vector = self._largest(1, vectors, self.tol)
                values, vectors = np.append(values, value), np.column_stack([vectors, vector])
        except ArpackNoConvergence as error:
            # It hands back only the pairs that converged. Smoothed noise stands in for the rest.
            guess = self.rng.standard_normal((self.size, self.count))
            known = vectors if vectors.shape[1] else error.eigenvectors.real
            return np.column_stack([known, guess, self.gram @ guess])[:, : self.size], False
        return vectors, True
