"""What the two Lanczos solvers share: their operator, when to stop, and their solution."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...accuracy.tolerances import Errors
from ...data.arrays import FLOAT32, FLOAT64, Array
from ...operators.gram import CentredGram
from ..krylov import Ritz
from ..planning.schedule import KrylovSchedule
from ..problem import Problem
from ..solution import Solution

_WORKING_RESIDUAL = {FLOAT32: 1e-6, FLOAT64: 1e-10}


def krylov_sizes(problem: Problem) -> KrylovSchedule:
    assert problem.schedule and problem.schedule.krylov
    return problem.schedule.krylov


def scheduled_gram(problem: Problem, keeps: bool = True) -> CentredGram:
    """The centred Gram matrix, which keeps as much of itself as the schedule says."""
    sizes = krylov_sizes(problem)
    return CentredGram(
        problem.matrix,
        n_vectors=sizes.block_width,
        kept_bytes=sizes.kept_bytes if keeps else 0,
        held_as=sizes.kept if sizes.kept in ("matrix", "factor") else None,
    )


def working_residual(problem: Problem) -> float:
    """The relative residual at which eigenvectors, too, are as good as the precision allows."""
    return _WORKING_RESIDUAL[problem.kernel.dtype]


def floor_of(gram: CentredGram, values: Any) -> float:
    """The size below which a residual is only rounding, given the leading eigenvalues."""
    largest = float(np.max(np.abs(values)))
    return gram.features.kernel.rounding_floor(gram.shape[0], largest, gram.row_means.mean())


def is_settled(problem: Problem, gram: CentredGram, ritz: Ritz) -> Array:
    """For each pair, whether it is as good as the precision allows."""
    allowed = working_residual(problem) * abs(ritz.values) + floor_of(gram, ritz.values)
    return ritz.residuals <= allowed


def _errors(problem: Problem, gram: CentredGram, ritz: Ritz) -> Errors:
    count = problem.n_components
    floor = floor_of(gram, ritz.values)
    return Errors(
        eigenvalues=float(ritz.errors(count, floor).max()),
        scores=float(ritz.angles(count, floor).max()),
        variance=ritz.variance_error(count, floor),
    )


def has_converged(problem: Problem, gram: CentredGram, ritz: Ritz) -> bool:
    if is_settled(problem, gram, ritz)[: problem.n_components].all():
        return True
    tolerances = problem.tolerances
    return not tolerances.wants_all_digits and tolerances.excess(_errors(problem, gram, ritz)) <= 1


def solution_from(problem: Problem, gram: CentredGram, ritz: Ritz, converged: bool) -> Solution:
    wanted = slice(problem.n_components)
    errors = _errors(problem, gram, ritz)
    solution = Solution.from_eigenvectors(gram, ritz.values[wanted], ritz.vectors[:, wanted])
    return replace(
        solution,
        products=ritz.products[:, wanted],
        converged=converged,
        estimated_error=errors.eigenvalues,
        score_error=errors.scores,
        variance_error=errors.variance,
    )
