"""From any solver's solution to a model: select, judge, fix the signs, and report."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask.tokenize import tokenize

from ....data.arrays import FLOAT64, Array
from ....operators.matrix import KernelMatrix
from ....operators.projection import Projection
from ....parallel.passes import Passes
from ....parallel.runner import Runner
from ....solvers.base import Solver
from ....solvers.planning.routes import EXACT_BY_DEFAULT_ROWS
from ....solvers.solution import Solution, normalised
from ...fitted import Model, Origin, total_spread, whitening
from ...sums import Stream
from ..components import n_wanted, select
from ..description import Description
from ..precision import check_for_lost_components
from ..settings import Settings
from ..solving import Solved
from .inverse import learn_inverse
from .reporting import judged, report_of
from .training_scores import ScoreRequest, signed_without_rows, with_signs

# A model keeps so many further components, so that an update knows what lies below its own.
_MOST_SPARE = 32
# A resumed fit takes over the earlier run's components if their eigenvalues agree so well.
_SAME_EIGENVALUES = 1e-4


def finish(
    settings: Settings, data: Description, solved: Solved, with_scores: ScoreRequest = False
) -> tuple[Model, Array | None]:
    """The model of a fit, and the scores of its rows if they are wanted or cost nothing."""
    problem, offered, trace = solved
    matrix = problem.matrix
    size = round(data.columns.n_rows)
    solution = select(offered, settings, size, trace)
    if not solution.has_eigenvectors:
        solution = _as_first_found(solution, problem.passes)
    elif matrix.rows.weights:
        solution = _without_weights(solution, matrix)
    if solution.rounding_errors is None:
        n_possible = n_wanted(offered, settings, problem, trace)
        n_possible = min(n_possible, solution.projection.features.rank)
        check_for_lost_components(problem, data.columns, solution, n_possible)
    solution = judged(solution, settings, problem, size, is_stream=False)

    rows = None
    row_weights = None
    is_pca = solution.projection.features.is_exact and not matrix.kernel.base.is_learned
    if is_pca and _promises_rows(settings.solver, matrix.size):
        rows = matrix.rows.gather(matrix.runner)
        row_weights = matrix.rows.relative_weights(matrix.runner)
        solution = replace(solution, eigenvectors=_unit_scores(solution, rows, matrix.runner))

    solution, scores = _signed(settings, data, solution, matrix, with_scores)
    inverse = None
    alpha = None
    if settings.fit_inverse_transform:
        variance = solution.eigenvalues.sum() / size
        inverse, alpha = learn_inverse(matrix, solution.projection, variance, settings.alpha)
    model = replace(
        _model(settings, data, solved._replace(solution=solution), is_fit=True),
        inverse=inverse,
        alpha=alpha,
        rows=rows,
        row_weights=row_weights,
        spare=_spare(offered, len(solution.eigenvalues), size),
        core=solution.core,
    )
    return model, scores


def finish_stream(settings: Settings, data: Description, solved: Solved, stream: Stream) -> Model:
    """The model of a stream, which cannot look at its earlier rows again."""
    size = round(data.columns.n_rows)
    solution = select(solved.solution, settings, size, solved.trace)
    solution = judged(solution, settings, solved.problem, size, is_stream=True)
    solution = replace(solution, projection=signed_without_rows(solution.projection, data.columns))
    model = _model(settings, data, solved._replace(solution=solution), is_fit=False)
    return replace(model, stream=stream)


def _model(settings: Settings, data: Description, solved: Solved, is_fit: bool) -> Model:
    problem, solution, trace = solved
    vectors = solution.eigenvectors
    return Model(
        projection=solution.projection,
        eigenvalues=solution.eigenvalues,
        trace=trace,
        is_trace_put_off=solution.trace_error is None,
        columns=data.columns,
        gamma=data.gamma,
        dtype=data.dtype,
        report=report_of(settings, data, problem, solution),
        origin=Origin(is_fit, total_spread(data.columns, problem.kernel), settings.choices),
        eigenvectors=None if vectors is None else vectors.astype(data.dtype, copy=False),
        mean_weight=data.mean_weight,
        whiten=bool(settings.whiten),
    )


def _signed(
    settings: Settings,
    data: Description,
    solution: Solution,
    matrix: KernelMatrix,
    with_scores: ScoreRequest,
) -> tuple[Solution, Array | None]:
    """The solution with its signs fixed, and any scores as the user will see them."""
    factors: Any = 1.0
    if settings.whiten:
        factors = whitening(solution.eigenvalues, round(data.columns.n_rows))
    if callable(with_scores):
        with_scores = partial(_scaled_scoring, with_scores, factors)
    # A stream in these features would give the same model, so it must get the same signs.
    if settings.solver.has_fixed_features and matrix.kernel.base.has_coordinates:
        projection = signed_without_rows(solution.projection, data.columns)
        solution = replace(solution, projection=projection)
        scores = None
        if with_scores is True:
            scores = projection.row_map(data.dtype).collect(matrix.rows, matrix.runner)
    else:
        solution, scores = with_signs(solution, matrix, data.dtype, with_scores)
    if settings.whiten and scores is not None:
        scores *= factors
    return solution, scores


def _scaled_scoring(scoring: Callable[[Projection], Any], factors: Any, axes: Projection) -> Any:
    return scoring(axes.times(factors))


def _spare(solution: Solution, count: int, size: int) -> tuple[Array, Array] | None:
    """The components after the first `count`. An exact model has its rows instead."""
    if solution.has_eigenvectors or solution.projection.kernel.base.is_learned:
        return None
    n_kept = len(solution.eigenvalues)
    if not solution.projection.features.is_exact:  # PCA keeps them all, so that it stays exact.
        n_kept = min(n_kept, count + _MOST_SPARE)
    found = normalised(solution, size, n_kept)
    return found.eigenvalues[count:], found.projection.weights[:, count:]


def _as_first_found(solution: Solution, passes: Passes) -> Solution:
    """This solution or, on resuming, the earlier run's, whose signs and rounding differ."""
    if passes.checkpoint is None:
        return solution
    projection = solution.projection

    def is_alike(earlier_values: Array, *_: object) -> bool:
        return np.allclose(earlier_values, solution.eigenvalues, _SAME_EIGENVALUES, 0)

    name = f"components {tokenize(projection.features, solution.eigenvalues.shape)}"
    found = [solution.eigenvalues, projection.weights, projection.offset, projection.frame]
    values, weights, offset, frame = passes.pin(name, found, is_alike)
    projection = replace(projection, weights=weights, offset=offset, frame=frame)
    return replace(solution, eigenvalues=values, projection=projection, products=None)


def _unit_scores(solution: Solution, rows: Any, runner: Runner) -> Array:
    values = solution.eigenvalues
    unit = solution.projection.times(1 / np.sqrt(np.where(values > 0, values, 1)))
    return unit.row_map(FLOAT64).apply(rows, runner)


def _without_weights(solution: Solution, matrix: KernelMatrix) -> Solution:
    """Eigenvectors whose entries lack the root of each row's weight, which the solver's have.

    They are made anew, since dividing would blow up the error of a light row.
    """
    if solution.products is None:
        return replace(solution, eigenvectors=_unit_scores(solution, matrix.rows, matrix.runner))
    values = solution.eigenvalues
    roots = np.sqrt(matrix.rows.relative_weights(matrix.runner))
    vectors = solution.products / roots[:, None] / np.where(values > 0, values, np.inf)
    return replace(solution, eigenvectors=vectors, products=None)


def _promises_rows(solver: Solver, n_rows: int) -> bool:
    """Whether this solver's models have `eigenvectors_` and `X_fit_`, even if PCA stands in."""
    if solver.is_exact:
        return True
    return solver.size_option is None and n_rows <= EXACT_BY_DEFAULT_ROWS
