"""What the two Lanczos solvers share: when to stop, and how Ritz pairs become a solution."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.arrays import FLOAT32, FLOAT64
from ..operators.gram import CentredGram
from .base import Solution
from .krylov import Ritz
from .problem import Problem

DEFAULT_MAX_ITER = 300
_WORKING_RESIDUAL = {FLOAT32: 1e-6, FLOAT64: 1e-10}


def working_residual(problem: Problem) -> float:
    """The relative residual at which eigenvectors, too, are as good as the precision allows."""
    return _WORKING_RESIDUAL[problem.kernel.dtype]


def floor_of(problem: Problem, gram: CentredGram, values: Any) -> float:
    largest = float(np.max(np.abs(values)))
    return problem.kernel.rounding_floor(problem.n_samples, largest, gram.row_means.mean())


def has_converged(problem: Problem, gram: CentredGram, ritz: Ritz) -> bool:
    count, floor = problem.n_components, floor_of(problem, gram, ritz.values)
    wanted = working_residual(problem) * abs(ritz.values[:count]) + floor
    if (ritz.residuals[:count] <= wanted).all():
        return True
    if problem.tol == 0 or problem.score_tol == 0 or not (problem.tol or problem.score_tol):
        return False
    return (
        problem.error_over_tolerance(
            ritz.errors(count, floor).max(), ritz.angles(count, floor).max()
        )
        <= 1
    )


def solution_from(problem: Problem, gram: CentredGram, ritz: Ritz, converged: bool) -> Solution:
    wanted = slice(problem.n_components)
    floor = floor_of(problem, gram, ritz.values)
    solution = Solution.from_eigenvectors(
        gram,
        ritz.values[wanted],
        ritz.vectors[:, wanted],
        converged=converged,
        estimated_error=float(ritz.errors(problem.n_components, floor).max()),
    )
    score_error = float(ritz.angles(problem.n_components, floor).max())
    return replace(solution, products=ritz.products[:, wanted], score_error=score_error)
