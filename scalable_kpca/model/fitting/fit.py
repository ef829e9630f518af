"""A fit from start to end."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from dask.tokenize import tokenize

from ...data.arrays import FLOAT64, Array
from ...data.rows import Rows
from ...data.sample import Sample
from ...operators.matrix import KernelMatrix
from ...operators.projection import Projection
from ...parallel.passes import Passes
from ...parallel.runner import Runner
from ...solvers.auto import EXACT_BY_DEFAULT_ROWS
from ...solvers.base import Plan, Solution, normalised, null_threshold, rounding_error
from ...solvers.problem import Problem
from ...solvers.table import checked_plan
from ...storage.locations import Location
from ..fitted import Model, Origin, total_spread, whitening
from ..sums import Stream
from .components import count_reaching, n_wanted, select
from .indefinite import Negative, negative_part
from .inverse import learn_inverse
from .precision import allowed_rounding, check_for_lost_components, finer
from .reporting import judged, report_of
from .settings import Settings
from .setup import Description, describe, pose
from .signs import Scoring, signed_without_rows, with_signs

_FIRST_GUESS, _MORE = 32, 4  # components for a fraction of the variance, and the next try's factor
_MOST_SPARE = 32  # components that a model keeps, so that an update knows what lies below its own


class Fit(NamedTuple):
    model: Model
    scores: Array | None  # of the training rows, if they were asked for or cost nothing
    sample: Sample


def fit_model(
    settings: Settings,
    rows: Rows,
    weights: Rows | None,
    runner: Runner,
    checkpoint: Location | None,
    with_scores: Scoring,
) -> Fit:
    data = describe(settings, rows, runner, checkpoint, weights)
    problem = pose(settings, data)
    if runner.wait:
        runner.wait.advice = settings.solver.shortcut(problem)
    problem, solution, trace = solve_precisely(settings, problem)
    has_all_rows = problem.n_samples == rows.n_rows  # those of weight 0 are gone
    model, scores = finish(
        settings, data, problem, solution, trace, None, has_all_rows and with_scores
    )
    data.matrix.kernel.base.remember(None)
    return Fit(model, scores if has_all_rows else None, data.matrix.sample)


def plan_fit(
    settings: Settings, rows: Rows, weights: Rows | None, runner: Runner
) -> tuple[Plan, Description]:
    """What a fit would need."""
    data = describe(settings, rows, runner, weights=weights)
    return checked_plan(settings.solver, _first_attempt(settings, pose(settings, data))), data


def _first_attempt(settings: Settings, problem: Problem) -> Problem:
    if settings.variance_fraction:
        return replace(problem, n_components=min(problem.n_components, _FIRST_GUESS))
    return problem


def solve_precisely(settings: Settings, problem: Problem) -> tuple[Problem, Solution, float]:
    """Solve, and again with more digits if rounding has harmed a component that is wanted."""
    solution, trace = _solve(settings, problem)
    error = rounding_error(
        solution, problem.n_samples, n_wanted(solution, settings, problem, trace)
    )
    is_final = error <= allowed_rounding(problem) or solution.rounding_errors is not None
    if is_final or not (route := finer(settings, problem)):
        return problem, solution, trace
    return route[1], *_solve(*route)


def _solve(settings: Settings, problem: Problem) -> tuple[Solution, float]:
    """The solution and the total variance. For a fraction of it, components are added."""
    attempt = _first_attempt(settings, problem)
    size = problem.n_samples
    uncentred = cache(problem.matrix.trace)
    negative: Negative | None = None
    while True:
        plan = checked_plan(settings.solver, attempt)
        if (runner := problem.matrix.runner).wait:
            runner.wait.expect(plan.nanoseconds / 1e9 / runner.n_slots)
        solution = settings.solver.solve(attempt)
        trace = solution.trace
        values = solution.eigenvalues
        trace = uncentred() - size * solution.projection.mean_norm if trace is None else trace
        nonzero = values[values > null_threshold(solution, size)]
        is_exact = solution.eigenvectors is not None
        has_positive_part = is_exact and (problem.wants_all or len(nonzero) < len(values))
        if has_positive_part:
            trace = trace if problem.kernel.base.positive_definite else nonzero.sum()
        else:  # only that part of an indefinite kernel is variance
            negative = negative or negative_part(problem, trace, is_exact)
            trace = max(trace + negative.total, nonzero.sum()) if negative.total else trace
            solution = replace(solution, trace_error=float(negative.error / (trace or np.inf)))
        exhausted = (
            len(nonzero) < attempt.n_components or attempt.n_components == problem.n_components
        )
        needed = count_reaching(np.sort(nonzero)[::-1], (settings.variance_fraction or 0) * trace)
        # An approximation offers spare components too, but has judged only those that were asked.
        n_judged = len(nonzero) if solution.projection.features.is_exact else attempt.n_components
        if exhausted or needed <= n_judged:
            return solution, float(trace)
        count = needed if needed <= len(nonzero) else _MORE * attempt.n_components
        attempt = replace(attempt, n_components=min(problem.n_components, count))


def finish(
    settings: Settings,
    data: Description,
    problem: Problem,
    solution: Solution,
    trace: float,
    stream: Stream | None = None,
    with_scores: Scoring = False,
) -> tuple[Model, Array | None]:
    """From any solver's solution to a model: select, judge, fix the signs, and report."""
    wanted = n_wanted(solution, settings, problem, trace)
    matrix = problem.matrix
    offered = solution
    size = round(data.columns.n_rows)
    solution = select(offered, settings, size, trace)
    spare = None if stream else _spare(offered, len(solution.eigenvalues), size)
    if matrix.rows.weights and solution.eigenvectors is not None:
        solution = _by_row(solution, matrix)
    if solution.eigenvectors is None:
        solution = _as_first_found(solution, problem.passes)
    if solution.rounding_errors is None and not stream:
        n_possible = min(wanted, solution.projection.features.rank)
        check_for_lost_components(problem, data.columns, solution, n_possible)
    solution = judged(solution, settings, problem, size, bool(stream))
    rows = row_weights = None
    if not stream and _keeps_rows(settings, problem, solution):
        rows = matrix.rows.gather(matrix.runner)
        row_weights = matrix.rows.relative_weights(matrix.runner)
        solution = replace(solution, eigenvectors=_unit_scores(solution, rows, matrix.runner))
    factors = whitening(solution.eigenvalues, size) if settings.whiten else 1.0
    if callable(with_scores):
        with_scores = partial(_scaled_scoring, with_scores, factors)
    # A stream cannot look at its rows again, and a fit that a stream could equal must not.
    if stream or (settings.solver.has_fixed_features and problem.kernel.base.has_coordinates):
        projection = signed_without_rows(solution.projection, data.columns)
        solution = replace(solution, projection=projection)
        row_map = projection.row_map(data.dtype)
        scores = row_map.collect(matrix.rows, matrix.runner) if with_scores is True else None
    else:
        solution, scores = with_signs(solution, matrix, data.dtype, with_scores)
    if settings.whiten and scores is not None:
        scores *= factors
    inverse = alpha = None
    if settings.fit_inverse_transform:
        variance = solution.eigenvalues.sum() / size
        inverse, alpha = learn_inverse(matrix, solution.projection, variance, settings.alpha)
    vectors = None if solution.eigenvectors is None else solution.eigenvectors.astype(data.dtype)
    model = Model(
        projection=solution.projection,
        eigenvalues=solution.eigenvalues,
        trace=trace,
        columns=data.columns,
        gamma=data.gamma,
        dtype=data.dtype,
        report=report_of(settings, data, problem, solution),
        origin=Origin(not stream, total_spread(data.columns, matrix.kernel), settings.choices),
        eigenvectors=vectors,
        inverse=inverse,
        alpha=alpha,
        stream=stream,
        rows=rows,
        row_weights=row_weights,
        mean_weight=data.mean_weight,
        whiten=bool(settings.whiten),
        spare=spare,
        core=None if stream else solution.core,
    )
    return model, scores


def _spare(solution: Solution, count: int, size: int) -> tuple[Array, Array] | None:
    """The components after the first `count`. An exact model has its rows instead."""
    if solution.eigenvectors is not None:
        return None
    n_kept = len(solution.eigenvalues)
    if not solution.projection.features.is_exact:  # PCA keeps all, so that it stays exact
        n_kept = min(n_kept, count + _MOST_SPARE)
    found = normalised(solution, size, n_kept)
    return found.eigenvalues[count:], found.projection.weights[:, count:]


def _scaled_scoring(scoring: Callable[[Projection], Any], factors: Any, axes: Projection) -> Any:
    return scoring(axes.times(factors))


def _as_first_found(solution: Solution, passes: Passes) -> Solution:
    """This solution or, on resuming, the earlier run's, whose signs and rounding differ."""
    projection = solution.projection
    values = solution.eigenvalues
    if passes.checkpoint is None:
        return solution
    own = [values, projection.weights, projection.offset, projection.frame]
    name = f"components {tokenize(projection.features, values.shape)}"
    values, weights, offset, frame = passes.pin(
        name, own, lambda earlier, *_: np.allclose(earlier, solution.eigenvalues, 1e-4, 0)
    )
    projection = replace(projection, weights=weights, offset=offset, frame=frame)
    return replace(solution, eigenvalues=values, projection=projection)


def _unit_scores(solution: Solution, rows: Any, runner: Runner) -> Array:
    values = solution.eigenvalues
    unit = solution.projection.times(1 / np.sqrt(np.where(values > 0, values, 1)))
    return unit.row_map(FLOAT64).apply(rows, runner)


def _by_row(solution: Solution, matrix: KernelMatrix) -> Solution:
    """Eigenvectors with each row's own entry, where the solver's hold the root of its weight too.

    They are made anew, since dividing would blow up the error of a light row.
    """
    if solution.products is None:
        return replace(solution, eigenvectors=_unit_scores(solution, matrix.rows, matrix.runner))
    values = solution.eigenvalues
    roots = np.sqrt(matrix.rows.relative_weights(matrix.runner))
    vectors = solution.products / roots[:, None] / np.where(values > 0, values, np.inf)
    return replace(solution, eigenvectors=vectors, products=None)


def _keeps_rows(settings: Settings, problem: Problem, solution: Solution) -> bool:
    """Whether PCA stands in for a solver whose models have `eigenvectors_` and `X_fit_`."""
    solver = settings.solver
    promised = solver.is_exact or not (
        solver.size_option or problem.n_samples > EXACT_BY_DEFAULT_ROWS
    )
    return promised and solution.projection.features.is_exact
