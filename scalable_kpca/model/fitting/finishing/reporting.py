"""What a fit says of itself: its errors, a warning if they are too large, and its report."""

import math
import time
from dataclasses import replace

import numpy as np

from ....accuracy.tolerances import Errors
from ....accuracy.verdict import tie_groups
from ....data.arrays import FLOAT32, FLOAT64
from ....errors import AccuracyWarning, warn
from ....solvers.error_estimates import errors_of_eigenvectors
from ....solvers.problem import Problem
from ....solvers.solution import Solution, rounding_error
from ...fitted import Report
from ..description import Description
from ..settings import Settings

# Nobody can have meant to accept an error as large as this.
_USELESS = 0.9
# A tolerance of 0 asks for working precision. For an eigenvalue that is this relative error.
_WORKING_PRECISION = {FLOAT32: 1e-5, FLOAT64: 1e-10}
# For the scores it is so many times more.
_SCORE_PRECISION_FACTOR = 100
# No tolerance above 0 is held to less than this.
_LEAST_TOL = 1e-10
# Shares of a read that add up to a whole number may exceed it by so much, through rounding.
_READ_ROUNDING = 1e-6

_ROUNDING_ADVICE = (
    "Rounding error limits the accuracy. Set standardize=True, or ask for fewer components."
)


def report_of(
    settings: Settings, data: Description, problem: Problem, solution: Solution
) -> Report:
    groups = tie_groups(solution.eigenvalues[solution.eigenvalues > 0])
    tied = np.flatnonzero(np.bincount(groups) > 1)
    return Report(
        solver=solution.solver or settings.solver.name,
        rank=solution.projection.features.rank,
        passes=problem.matrix.runner.passes.count,
        converged=bool(solution.converged),
        seconds=time.perf_counter() - data.started,
        estimated_error=solution.estimated_error,
        score_error=solution.score_error,
        ties=tuple(tuple(np.flatnonzero(groups == group).tolist()) for group in tied),
        data_passes=math.ceil(data.n_reads() - _READ_ROUNDING),
        variance_error=solution.variance_error,
        total_variance_error=solution.trace_error or 0.0,
        groups=solution.groups,
    )


def _measured(solution: Solution, settings: Settings, problem: Problem) -> Solution:
    """The solution with any errors that its solver left out, if its eigenvectors can show them."""
    lacks_score_error = solution.score_error is None and "score_tol" in settings.tolerances
    is_measured = solution.estimated_error is not None and not lacks_score_error
    vectors = solution.eigenvectors
    if is_measured or vectors is None:
        return solution
    found = errors_of_eigenvectors(problem, solution.eigenvalues, vectors)
    return replace(
        solution,
        estimated_error=found.eigenvalue_error.max(initial=0),
        score_error=found.score_error.max(initial=0),
        variance_error=found.variance_error,
    )


def _with_unknown_error(solution: Solution, settings: Settings) -> Solution:
    """A solution whose error is unknown cannot be said to meet any tolerance."""
    asked = settings.tolerances
    if not asked:
        return solution
    warn(
        f"The error of the {settings.solver.name} solver is unknown here, so "
        f"{' and '.join(asked)} may be missed. Ask for fewer components. {settings.solver.advice}",
        AccuracyWarning,
    )
    return replace(solution, converged=False)


def _meets_tolerances(errors: Errors, asked: dict[str, float], precision: float) -> bool:
    """`precision` is the eigenvalue error that a tolerance of 0 allows."""
    errors_and_precisions = {
        "tol": (errors.eigenvalues, precision),
        "score_tol": (errors.scores, _SCORE_PRECISION_FACTOR * precision),
        "variance_tol": (errors.variance, precision),
    }
    for name, tol in asked.items():
        error, allowed = errors_and_precisions[name]
        if tol:
            allowed = max(tol, _LEAST_TOL)
        if not error <= allowed:  # An error of NaN meets no tolerance.
            return False
    return True


def _warn_of_miss(solution: Solution, settings: Settings, advice: str) -> None:
    asked = settings.tolerances
    wanted = "its default accuracy"
    if asked:
        wanted = " and ".join(f"{name}={tol:g}" for name, tol in asked.items())

    found = f"the relative eigenvalue error is about {solution.estimated_error:.1e}"
    if "score_tol" in asked:
        found += f", and that of the scores {solution.score_error:.1e}"
    if "variance_tol" in asked:
        found += f", and {solution.variance_error:.1e} of the variance is missed"
    solver = solution.solver or settings.solver.name
    warn(f"The {solver} solver did not converge to {wanted}: {found}. {advice}", AccuracyWarning)


def judged(
    solution: Solution, settings: Settings, problem: Problem, n_samples: int, is_stream: bool
) -> Solution:
    """Measure what the solver did not, and warn of a miss.

    The solver has judged itself by any default tolerance. Rounding is held only against one that
    the user has named, since otherwise `solve` has already taken all the digits that there are.
    """
    solution = _measured(solution, settings, problem)
    if solution.estimated_error is None:
        return _with_unknown_error(solution, settings)

    # No error is stated to be smaller than rounding.
    rounding = rounding_error(solution, n_samples, solution.n_nonzero)
    advice = _ROUNDING_ADVICE if rounding > solution.estimated_error else settings.solver.advice
    error = float(max(solution.estimated_error, rounding))
    score_error = solution.score_error
    if score_error is not None:
        score_error = float(max(score_error, rounding))
    missed = solution.variance_error
    if missed is None:  # Where the missed share is not measured, the largest error bounds it.
        missed = min(error, 1)

    errors = Errors(error, score_error or 0, missed)
    precision = max(_WORKING_PRECISION[problem.kernel.dtype], rounding)
    may_be_useless = is_stream or problem.wants_all or problem.tolerances.wants_only_variance
    converged = (
        solution.converged
        and (error < _USELESS or may_be_useless)
        and _meets_tolerances(errors, settings.tolerances, precision)
    )
    solution = replace(
        solution,
        estimated_error=error,
        score_error=score_error,
        variance_error=float(missed),
        converged=converged,
    )
    if not converged:
        _warn_of_miss(solution, settings, advice)
    return solution
