"""`partial_fit`: the model after one more batch, by an exact fit or from a stream's sums."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.arrays import stack
from ...data.moments import column_moments, merge
from ...data.rows import Rows
from ...data.weights import Weighing, WeightlessError, as_weights
from ...errors import InputError, SettingError, check_choice
from ...operators.matrix import KernelMatrix
from ...parallel.runner import Runner
from ...solvers.auto import Auto
from ...solvers.base import fits
from ...solvers.planning.routes import EXACT_BY_DEFAULT_ROWS
from ...solvers.problem import Problem
from ...solvers.registry import checked_plan
from ..fitted import Model
from ..fitting.description import Description, describe
from ..fitting.finishing.finish import finish, finish_stream
from ..fitting.probe import pose
from ..fitting.settings import Settings
from ..fitting.solving import Solved, solve
from ..sums import Stream
from .axes import aligned
from .batches import Added, solved, stream_of, streaming_solver, with_batch
from .changes import check_scales, check_settings


def update_model(
    model: Model | None,
    settings: Settings,
    rows: Rows,
    weights: Rows | None,
    runner: Runner,
    keep_axes: Any,
) -> Model:
    """The model after one more batch. The given one is left as it was."""
    if not isinstance(keep_axes, bool | np.bool_):
        check_choice("keep_axes, unless it is True or False,", keep_axes, ("auto",))
    if settings.kernel.is_learned:
        raise InputError(
            "The diffusion kernel is learned from all the rows, so partial_fit cannot add any. Fit "
            "again on all of them, or place the new rows with transform."
        )
    if model is None:
        return _first_batch(settings, rows, weights, runner)
    check_settings(model, settings, rows.column_names)
    rows = rows.converted(model.projection.kernel.scaling.is_sparse)
    try:
        rows = Weighing.of(weights, runner).applied_to(rows, runner)
    except WeightlessError:
        return model
    data = _continued(model, rows, runner)
    check_scales(model, settings, data.columns, rows.column_names)

    keeps_axes = model.origin.is_fit if keep_axes == "auto" else bool(keep_axes)
    kept = _with_the_same_columns(model, settings) if keeps_axes else settings
    # With n_components=None the last components are not judged, however many of them are kept.
    solving = settings if settings.n_components is None else kept
    updated = _refitted(model, solving, kept, data) or _streamed(model, solving, kept, data)
    origin = model.origin._replace(choices=settings.choices)
    updated = replace(updated, origin=origin, encoding=model.encoding)
    return aligned(updated, model, keeps_axes, runner)


def _with_the_same_columns(model: Model, settings: Settings) -> Settings:
    """Settings for as many components as the model has, unless `n_components` has been changed."""
    asked = settings.choices["n_components"]
    count = len(model.eigenvalues)
    # An earlier release kept no record, so there only another count can be told to be a change.
    assumed = count if settings.count else asked
    earlier = model.origin.choices.get("n_components", assumed)
    if asked != earlier or not count:
        return settings
    return replace(settings, n_components=count, remove_zero_eig=False)


def _refuse_inverse(settings: Settings) -> None:
    if settings.fit_inverse_transform:
        raise SettingError(
            "fit_inverse_transform needs all the rows, which only an exact model of up to "
            f"{EXACT_BY_DEFAULT_ROWS:,} holds. Do without it, or fit again on all the rows."
        )


def _first_batch(settings: Settings, rows: Rows, weights: Rows | None, runner: Runner) -> Model:
    _refuse_inverse(settings)
    data = describe(settings, rows, runner, weights=weights)
    problem = pose(settings, data)
    solver = streaming_solver(settings.solver, problem, settings.count or 0, rank=0)
    settings = replace(settings, solver=solver)
    problem = problem.with_plan(checked_plan(solver, problem), solver)
    stream = Stream.of(problem, solver.start_stream(problem))
    solution, trace = solved(Added(stream, has_drifted=False), settings)
    return finish_stream(settings, data, Solved(problem, solution, trace), stream)


def _continued(model: Model, rows: Rows, runner: Runner) -> Description:
    """The batch as a matrix, with the moments, weight and time of the earlier rows added."""
    started = time.perf_counter() - model.report.seconds
    reads_before = rows.reads.count
    sizes = (model.n_samples, rows.n_rows)
    means = (model.mean_weight, rows.mean_weight)
    mean_weight = float(np.average(means, weights=sizes))

    earlier = model.columns.weighted(model.mean_weight / mean_weight)
    batch = column_moments(rows, runner).weighted(rows.mean_weight / mean_weight)
    columns = merge(earlier, batch)
    return Description(
        KernelMatrix.of(rows, model.projection.kernel, runner),
        columns._replace(n_rows=sum(sizes)),
        model.gamma,
        model.dtype,
        started,
        lambda: rows.reads.count - reads_before,
        mean_weight,
    )


def _all_rows(model: Model, batch: Rows, runner: Runner) -> Rows | None:
    """The model's rows and the batch's, with their weights. None if the model holds no rows."""
    stored = model.stored_rows(runner)
    if stored is not None:
        earlier = stored.gather(runner)
        earlier_weights = stored.relative_weights(runner)
    elif model.rows is not None and model.row_weights is not None:
        earlier = model.rows
        earlier_weights = model.row_weights
    else:
        return None
    rows = Rows.in_memory(stack([earlier, batch.gather(runner)]), runner)
    weights = np.append(
        model.mean_weight * earlier_weights, batch.mean_weight * batch.relative_weights(runner)
    )
    return Weighing.of(as_weights(weights, rows.n_rows, runner), runner).applied_to(rows, runner)


def _exactly(settings: Settings) -> Settings:
    """Whichever solver was named, `auto` finds the quickest way to the same exact answer."""
    tol = 0 if settings.tol == 0 else None
    return replace(
        settings, solver=Auto(), tol=tol, score_tol=None, variance_tol=None, max_iter=None
    )


def _refitted(model: Model, settings: Settings, kept: Settings, data: Description) -> Model | None:
    """An exact fit of all the rows, if the model holds them and a default fit would be exact."""
    batch = data.matrix.rows
    runner = data.matrix.runner
    kernel = data.matrix.kernel
    is_wanted = data.columns.n_rows <= EXACT_BY_DEFAULT_ROWS or settings.tol == 0
    if settings.solver.can_stream or not is_wanted:
        return None
    rows = _all_rows(model, batch, runner)
    if rows is None:
        return None

    data = data._replace(matrix=KernelMatrix.of(rows, kernel, runner))
    settings = _exactly(settings)
    problem = pose(settings, data)
    if not fits(settings.solver, problem):
        return None
    refitted, _ = finish(_exactly(kept), data, solve(settings, problem))
    return refitted


def _streamed(model: Model, settings: Settings, kept: Settings, data: Description) -> Model:
    _refuse_inverse(settings)
    problem = Problem(data.matrix, settings.count or max(1, len(model.eigenvalues)))
    # The rank of an exact model is its number of rows, which is no guide to that of a stream.
    earlier_rank = 0 if model.has_eigenvectors else model.report.rank
    least_rank = max(earlier_rank, kept.count or 0)
    solver = streaming_solver(settings.solver, problem, settings.count or 0, least_rank)

    earlier = stream_of(model, solver, data.matrix.runner)
    if not solver.can_continue(problem, earlier.approximation.features):
        raise InputError(
            "The solver or its features have changed since the model was fitted, so new rows "
            "cannot be added. Set it back, or fit again."
        )

    earlier = earlier.weighted(model.mean_weight / data.mean_weight)
    added = with_batch(earlier, solver, problem, data.mean_weight)
    solution, trace = solved(added, replace(settings, solver=solver))
    kept = replace(kept, solver=solver)
    return finish_stream(kept, data, Solved(problem, solution, trace), added.stream)
