"""What a fit says of itself: its errors, a warning if they are too large, and its report."""

import math
import time
from dataclasses import replace

import numpy as np

from ....accuracy.verdict import tie_groups
from ....data.arrays import FLOAT32
from ....errors import AccuracyWarning, warn
from ....solvers.error_estimates import errors_of_eigenvectors
from ....solvers.problem import Problem
from ....solvers.solution import Solution, rounding_error
from ...fitted import Report
from ..description import Description
from ..settings import Settings

_USELESS = 0.9  # an error that nobody can have meant to accept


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
        data_passes=math.ceil(data.n_reads() - 1e-6),
        variance_error=solution.variance_error,
        total_variance_error=solution.trace_error,
    )


def judged(
    solution: Solution, settings: Settings, problem: Problem, n_samples: int, is_stream: bool
) -> Solution:
    """Measure what the solver did not, and warn of a miss."""
    asked = settings.tolerances
    missed = solution.variance_error
    error = solution.estimated_error
    score_error = solution.score_error
    advice = settings.solver.advice
    unmeasured = error is None or (score_error is None and "score_tol" in asked)
    if unmeasured and solution.eigenvectors is not None:
        found = errors_of_eigenvectors(problem, solution.eigenvalues, solution.eigenvectors)
        error, score_error = (
            each.max(initial=0) for each in (found.eigenvalue_error, found.score_error)
        )
        missed = found.variance_error
    if error is None:
        if asked:
            warn(
                f"The error of the {settings.solver.name} solver is unknown here, so "
                f"{' and '.join(asked)} may be missed. Ask for fewer components. {advice}",
                AccuracyWarning,
            )
        return replace(solution, converged=solution.converged and not asked)
    rounding = rounding_error(solution, n_samples, solution.n_nonzero)
    if rounding > error:
        advice = (
            "Rounding error limits the accuracy. Set standardize=True, or ask for fewer components."
        )
    error = float(max(error, rounding))
    score_error = None if score_error is None else float(max(score_error, rounding))
    # Where the missed share is not measured, the largest error bounds it.
    missed = float(min(error, 1) if missed is None else missed)
    # A tolerance of 0 asks for working precision, whatever that is.
    working = max(1e-5 if problem.kernel.dtype == FLOAT32 else 1e-10, rounding)
    found_errors = {
        "tol": (error, working),
        "score_tol": (score_error or 0, 100 * working),
        "variance_tol": (missed, working),
    }
    is_judged = not (is_stream or problem.wants_all or problem.tolerances.wants_only_variance)
    met = solution.converged and (error < _USELESS or not is_judged)
    for name, tol in asked.items():
        value, least = found_errors[name]
        met = met and value <= (max(tol, 1e-10) if tol else least)
    if not met:
        wanted = (
            " and ".join(f"{name}={tol:g}" for name, tol in asked.items()) or "its default accuracy"
        )
        scores = f", and that of the scores {score_error:.1e}" if "score_tol" in asked else ""
        variance = f", and {missed:.1e} of the variance is missed" * ("variance_tol" in asked)
        warn(
            f"The {solution.solver or settings.solver.name} solver did not converge to {wanted}: "
            f"the relative eigenvalue error is about {error:.1e}{scores}{variance}. {advice}",
            AccuracyWarning,
        )
    return replace(
        solution,
        estimated_error=error,
        score_error=score_error,
        variance_error=missed,
        converged=met,
    )
