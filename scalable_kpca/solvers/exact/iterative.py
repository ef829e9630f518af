"""What the two Lanczos solvers share: when to stop, and how Ritz pairs become a solution."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...data.arrays import FLOAT32, FLOAT64, Array
from ...operators.gram import CentredGram
from ..base import Solution
from ..krylov import Ritz
from ..problem import Problem

DEFAULT_MAX_ITER = 300
_WORKING_RESIDUAL = {FLOAT32: 1e-6, FLOAT64: 1e-10}


def working_residual(problem: Problem) -> float:
    """The relative residual at which eigenvectors, too, are as good as the precision allows."""
    return _WORKING_RESIDUAL[problem.kernel.dtype]


def floor_of(problem: Problem, gram: CentredGram, values: Any) -> float:
    largest = float(np.max(np.abs(values)))
    return gram.features.kernel.rounding_floor(problem.n_samples, largest, gram.row_means.mean())


def is_settled(problem: Problem, gram: CentredGram, ritz: Ritz) -> Array:
    """For each pair, whether it is as good as the precision allows."""
    floor = floor_of(problem, gram, ritz.values)
    return ritz.residuals <= working_residual(problem) * abs(ritz.values) + floor


def has_converged(problem: Problem, gram: CentredGram, ritz: Ritz) -> bool:
    count = problem.n_components
    floor = floor_of(problem, gram, ritz.values)
    if is_settled(problem, gram, ritz)[:count].all():
        return True
    errors = ritz.errors(count, floor).max(), ritz.angles(count, floor).max()
    ratio = problem.error_over_tolerance(*errors, ritz.variance_error(count, floor))
    return ratio <= 1 and not problem.wants_all_digits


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
    return replace(
        solution,
        products=ritz.products[:, wanted],
        score_error=float(ritz.angles(problem.n_components, floor).max()),
        variance_error=ritz.variance_error(problem.n_components, floor),
    )
