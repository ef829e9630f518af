"""The total variance of a fit, which is the sum of the positive eigenvalues.

For an indefinite kernel that takes several times as long as an exact fit does. An exact model
holds its rows, so there the sum is put off until it is asked for.
"""

from dataclasses import replace

from ...data.arrays import Array
from ...operators.matrix import KernelMatrix
from ...parallel import costs
from ...parallel.runner import Runner
from ...solvers.problem import Problem
from ...solvers.solution import Solution, nonzero_eigenvalues
from ..fitted import Model
from .indefinite import Negative, negative_part


class TotalVariance:
    """Finds the sum for each attempt of one fit, and keeps its dear parts for the next."""

    def __init__(self, is_needed: bool) -> None:
        self._is_needed = is_needed
        self._uncentred_trace: float | None = None
        self._negative: Negative | None = None

    def of(self, problem: Problem, solution: Solution) -> tuple[float, float | None]:
        """The sum and its relative error or, if it is put off, a lower bound and None."""
        values = nonzero_eigenvalues(solution, problem.n_samples)
        trace = self._trace(problem, solution)
        if problem.kernel.base.positive_definite:
            return trace, 0
        has_reached_zero = problem.wants_all or len(values) < len(solution.eigenvalues)
        if solution.has_eigenvectors and has_reached_zero:
            return float(values.sum()), 0
        if solution.has_eigenvectors and not self._is_needed and _can_wait(problem):
            return max(trace, float(values.sum())), None
        if self._negative is None:
            self._negative = negative_part(problem, trace, solution.has_eigenvectors)
        return _positive_part(trace, self._negative, values)

    def _trace(self, problem: Problem, solution: Solution) -> float:
        if solution.trace is not None:
            return float(solution.trace)
        if self._uncentred_trace is None:
            self._uncentred_trace = problem.matrix.trace()
        return self._uncentred_trace - problem.n_samples * solution.projection.mean_norm


def _can_wait(problem: Problem) -> bool:
    """Whether the model alone can give the sum later, and at no greater cost or risk."""
    # Only during the fit are the values of a kernel in Python remembered.
    is_slow = problem.value_cost >= costs.PYTHON_VALUE_NS
    is_checkpointed = problem.passes.checkpoint is not None
    return problem.kernel.base.has_coordinates and not is_slow and not is_checkpointed


def _positive_part(trace: float, negative: Negative, values: Array) -> tuple[float, float]:
    """The sum and its relative error, given the signed trace and the leading eigenvalues."""
    if negative.total:
        trace = float(max(trace + negative.total, values.sum()))
    return trace, float(negative.error / trace) if trace else 0.0


def with_total_variance(model: Model, runner: Runner) -> Model:
    """The model with the sum that its fit has put off."""
    rows = model.stored_rows(runner)
    assert rows is not None
    matrix = KernelMatrix.of(rows, model.projection.kernel, runner)
    signed = matrix.trace() - matrix.size * model.projection.mean_norm
    negative = negative_part(Problem(matrix, len(model.eigenvalues)), signed, is_exact=True)
    trace, error = _positive_part(signed, negative, model.eigenvalues)
    report = replace(model.report, total_variance_error=error)
    return replace(model, trace=trace, report=report, is_trace_put_off=False)
