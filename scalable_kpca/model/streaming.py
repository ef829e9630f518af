"""Fitting batch by batch. The first batch fixes the scaling, gamma, and landmarks or features."""

import time

from ..data.moments import column_moments, merge
from ..data.rows import Rows
from ..errors import InputError
from ..operators.matrix import KernelMatrix
from ..parallel.runner import Runner
from ..solvers.problem import Problem
from ..solvers.table import checked_plan
from .fit import finish
from .fitted import Model, Stream
from .settings import Settings
from .setup import Description, describe, pose


def update_model(model: Model | None, settings: Settings, rows: Rows, runner: Runner) -> Model:
    """The model after one more batch. The given one is left as it was."""
    if (
        not settings.kernel.has_coordinates
        or settings.fit_inverse_transform
        or settings.tol is not None
    ):
        raise InputError(
            "partial_fit sees each row once, so it cannot serve a precomputed kernel, "
            "fit_inverse_transform or tol. Use fit, which also works out of core."
        )
    if model is None or model.stream is None:
        data = describe(settings, rows, runner)
        problem = pose(settings, data)
        checked_plan(settings.solver, problem)
        approximation = settings.solver.start_stream(problem)
        stream = Stream(
            approximation, approximation.moments(problem.matrix), problem.matrix.trace()
        )
    else:
        started, approximation = (
            time.perf_counter() - model.report.seconds,
            model.stream.approximation,
        )
        columns = merge(model.columns, column_moments(rows, runner))
        matrix = KernelMatrix.of(rows, approximation.features.kernel, runner)
        data = Description(matrix, columns, model.gamma, model.dtype, started)
        problem = Problem(matrix, len(model.eigenvalues))
        moments = merge(model.stream.moments, approximation.moments(matrix))
        stream = Stream(approximation, moments, model.stream.diagonal_sum + matrix.trace())
    solution = approximation.solve_moments(
        stream.moments, settings.count or len(stream.moments.mean)
    )
    trace = stream.diagonal_sum - stream.moments.n_rows * solution.projection.mean_norm
    return finish(settings, data, problem, solution, trace, stream)[0]
