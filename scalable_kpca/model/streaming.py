"""Fitting batch by batch. The first fit or batch fixes the scaling and gamma."""

import time
from dataclasses import replace
from numbers import Real

import numpy as np

from ..data.moments import Moments, column_moments, merge
from ..data.rows import Rows
from ..data.weights import Weighing, WeightlessError
from ..errors import InputError, SettingError
from ..operators.matrix import KernelMatrix
from ..parallel.runner import Runner
from ..solvers.base import Solution, null_threshold
from ..solvers.following import narrowed
from ..solvers.nystrom import Nystrom
from ..solvers.problem import Problem
from ..solvers.table import checked_plan
from ..solvers.whitening import approximation_by
from .components import count_reaching
from .fit import finish
from .fitted import Model
from .settings import Settings
from .setup import Description, describe, pose
from .sums import Stream

_DRIFT = 10  # times the squared distance between two means that chance gives
_WORSE = 1.5  # the factor by which a batch that has drifted is represented worse
_LOST = 0.25  # the eigenvalue error at which a stream has left its landmarks behind
_UNLIKE = 0.35  # the mean relative change of variance at which a scale is no longer the data's
_PER_COMPONENT = 4  # landmarks, at least, for a solver that names no number


def update_model(
    model: Model | None, settings: Settings, rows: Rows, weights: Rows | None, runner: Runner
) -> Model:
    """The model after one more batch. The given one is left as it was."""
    if not settings.kernel.has_coordinates or settings.fit_inverse_transform:
        raise SettingError(
            "An update sees each row once, so it works with neither a precomputed kernel nor "
            "fit_inverse_transform. Do without them, or fit again on all the rows."
        )
    if model is None:
        problem = pose(settings, data := describe(settings, rows, runner, weights=weights))
        settings = _streaming(settings, problem, 0)
        checked_plan(settings.solver, problem)
        stream, has_drifted = Stream.of(problem, settings.solver.start_stream(problem)), False
        stream = replace(stream, spread=_spread(data.columns, problem.matrix))
    else:
        try:
            rows = Weighing.of(weights, runner).applied_to(rows, runner)
        except WeightlessError:
            return model
        _check_settings(model, settings)
        data = _continued(model, rows, runner)
        problem = Problem(data.matrix, settings.count or max(1, len(model.eigenvalues)))
        is_exact = model.eigenvectors is not None
        settings = _streaming(settings, problem, 0 if is_exact else model.report.rank)
        earlier = model.stream or _stream_of(model, settings, runner)
        earlier = replace(earlier, spread=earlier.spread or _spread(model.columns, data.matrix))
        _check_scales(model, settings, data, earlier.spread)
        earlier = earlier.weighted(model.mean_weight / data.mean_weight)
        stream, has_drifted = _with_batch(earlier, settings, problem, data.mean_weight)
    solution, trace = _solved(stream, settings)
    if solution.estimated_error is None:
        solution = _judged(solution, stream, settings, trace, has_drifted)
    return finish(settings, data, problem, solution, trace, stream, earlier=model)[0]


def _streaming(settings: Settings, problem: Problem, rank: int) -> Settings:
    """A solver that cannot stream hands over to Nyström."""
    if settings.solver.can_stream:
        return settings
    wanted = max(Nystrom().n_landmarks, _PER_COMPONENT * (settings.count or 0))
    count = max(Nystrom.most_landmarks(problem, wanted), rank, 1)
    return replace(settings, solver=Nystrom(count))


def _with_batch(
    earlier: Stream, settings: Settings, problem: Problem, mean_weight: float
) -> tuple[Stream, bool]:
    """The sums of all rows, and whether this batch has drifted away from the features."""
    is_settled = earlier.moments.n_rows >= (rank := earlier.approximation.features.rank)
    wide, most = settings.solver.follow(problem, earlier.approximation, earlier.left_out)
    batch = Stream.of(problem, wide).weighted(problem.rows.mean_weight / mean_weight)
    stream = (earlier := earlier.carried(wide)).joined(batch)
    if wide.features.rank > max(most, rank):
        stream = stream.carried(*narrowed(problem, wide, stream.moments, max(most, rank)))
    return stream, wide.features.is_projection and is_settled and _has_drifted(earlier, batch)


def _solved(stream: Stream, settings: Settings) -> tuple[Solution, float]:
    """The eigenpairs, and the total variance."""
    approximation, moments = stream.approximation, stream.moments
    solution = approximation.eigenpairs(moments, settings.count or len(moments.mean))
    if stream.unknown:  # so that even PCA is not exact
        solution = replace(solution, estimated_error=None)
    trace = stream.diagonal_sum - moments.n_rows * solution.projection.mean_norm
    if (approximation.signs < 0).any():  # only the positive part is variance
        values = approximation.eigenpairs(moments, len(moments.mean)).eigenvalues
        trace = max(trace - values[values < 0].sum(), values[values > 0].sum())
        # The landmarks show only some of the negative part, and may miss as much again.
        solution = replace(solution, trace_error=float(-values[values < 0].sum() / trace))
    return solution, trace


def _check_settings(model: Model, settings: Settings) -> None:
    kernel = model.projection.kernel
    wanted = settings.kernel.get_params() | {"gamma": settings.gamma}
    used = kernel.base.get_params() | {"gamma": model.gamma}
    has_changed = any(
        isinstance(value, Real) and value != used.get(name) for name, value in wanted.items()
    )
    is_scaled = kernel.scaling.scale is not None
    is_other_kernel = has_changed or type(settings.kernel) is not type(kernel.base)
    if is_other_kernel or settings.standardize != is_scaled:
        raise InputError(
            "The kernel or standardize has changed since the model was fitted, so new rows cannot "
            "be added. Set it back, or start again from a clone."
        )


def _spread(columns: Moments, matrix: KernelMatrix) -> float:
    return float((columns.variance / matrix.kernel.scaling.units**2).sum())


def _check_scales(
    model: Model, settings: Settings, data: Description, spread: float | None
) -> None:
    """The scaling and gamma stay as they were first taken, so all the rows must still bear them."""
    scale, variance = data.matrix.kernel.scaling.scale, data.columns.variance
    if scale is not None and (varies := variance > 0).any():
        ratios = np.where(varies, variance / scale**2, 1)
        changes = np.maximum(ratios, 1 / ratios) - 1
        changes[varies & (model.columns.scatter == 0)] = np.inf  # which was given no scale
        if changes[varies].mean() > _UNLIKE:
            raise SettingError(
                f"The variance of column {changes.argmax()} (counting from 0) has changed greatly "
                "since the first rows, from which standardize=True took its scale. Fit again on "
                "all the rows, start from a random sample, or scale the columns yourself. The "
                "model is unchanged."
            )
    leaves = [leaf for leaf in settings.kernel.leaf_kernels() if hasattr(leaf, "gamma")]
    has_rule = any(isinstance(leaf.gamma or settings.gamma, str) for leaf in leaves)
    ratio = _spread(data.columns, data.matrix) / (spread or np.inf)
    if has_rule and not 1 / (1 + _UNLIKE) <= ratio <= 1 + _UNLIKE and variance.any():
        raise SettingError(
            f"The rows now have {ratio:.2g} times the variance of the first ones, from which gamma "
            "was taken. Fit again on all the rows, or keep it on purpose with "
            f"gamma={model.gamma!r}. The model is unchanged."
        )


def _stream_of(model: Model, settings: Settings, runner: Runner) -> Stream:
    """The sums of a finished fit: from its rows if it holds them, and else from its components."""
    projection, size, features = model.projection, model.n_samples, model.projection.features
    if (stored := model.stored_rows(runner)) is not None:
        problem = Problem(KernelMatrix.of(stored, features.kernel, runner), len(model.eigenvalues))
        return Stream.of(problem, settings.solver.start_stream(problem))
    approximation = approximation_by(features, size)
    spare_values, spare_weights = model.spare or (np.empty(0), projection.weights[:, :0])
    weights = np.column_stack([projection.weights, spare_weights, projection.mean_weights])
    found = approximation.signs[:, None] * approximation.coordinates_of(weights)
    axes, values = found[:, :-1], np.append(model.eigenvalues, spare_values)
    lengths = abs(approximation.signs @ axes**2)  # squared; above 1 where Nyström was corrected
    scatter = axes * (values / np.where(lengths > 0, lengths, 1)) @ axes.T
    return Stream(
        approximation,
        Moments(size, found[:, -1], scatter),
        model.trace + size * projection.mean_norm,
        min(model.report.estimated_error or 0, 1) * model.eigenvalues[-1:].sum(),
        np.linalg.qr(axes[:, values > 0])[0],
        # No component that the fit left out is larger than its last, or than all that is left.
        min(values[-1:].sum(), max(model.trace - values.sum(), 0)),
    )


def _continued(model: Model, rows: Rows, runner: Runner) -> Description:
    started, reads_before = time.perf_counter() - model.report.seconds, rows.reads.count
    sizes, means = (model.n_samples, rows.n_rows), (model.mean_weight, rows.mean_weight)
    mean_weight, kernel = float(np.average(means, weights=sizes)), model.projection.kernel
    parts = zip((model.columns, column_moments(rows, runner)), means, strict=True)
    columns = merge(*(part.weighted(mean / mean_weight) for part, mean in parts))
    return Description(
        KernelMatrix.of(rows, kernel, runner),
        columns._replace(n_rows=sum(sizes)),
        model.gamma,
        model.dtype,
        started,
        lambda: rows.reads.count - reads_before,
        mean_weight,
    )


def _has_drifted(earlier: Stream, batch: Stream) -> bool:
    """Whether the batch is represented worse, and its mean has moved by more than chance.

    The first alone would be no evidence: the earlier rows include the landmarks.
    """
    old, new = earlier.moments, batch.moments
    variance = earlier.diagonal_sum / old.n_rows - old.mean @ old.mean
    by_chance = abs(variance) * (1 / old.n_rows + 1 / new.n_rows)
    has_moved = ((new.mean - old.mean) ** 2).sum() > _DRIFT * by_chance
    return bool(has_moved and batch.left_out > _WORSE * earlier.left_out)


def _judged(
    solution: Solution, stream: Stream, settings: Settings, trace: float, has_drifted: bool
) -> Solution:
    """With its error. The batches' missed eigenvalues add up to a bound on any shortfall (Weyl)."""
    values, floor = solution.eigenvalues, null_threshold(solution, round(stream.moments.n_rows))
    if settings.variance_fraction:
        values = values[: count_reaching(values, settings.variance_fraction * trace)]
    values = values[: settings.count]
    is_exact = max(stream.missed, stream.unknown) <= floor
    nonzero = values[values > floor]
    error = 0 if is_exact else stream.error_of(nonzero, trace) if len(nonzero) else 1
    judged = max(values[-1], 0) if settings.n_components else values[0]
    if has_drifted and stream.missed > max(floor, _LOST * (judged + stream.missed)):
        raise SettingError(
            f"The landmarks do not represent this batch: eigenvalues may be {error:.0%} too low. "
            "Raise n_landmarks or let the solver choose them, shuffle the rows, or use "
            "solver='fourier' or fit. The model is unchanged."
        )
    return replace(solution, estimated_error=error, score_error=error**0.5)
