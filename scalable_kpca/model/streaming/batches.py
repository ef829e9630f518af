"""Adding a batch to a stream's sums, and solving them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.arrays import Array
from ...data.moments import Moments
from ...errors import SettingError
from ...operators.matrix import KernelMatrix
from ...parallel.runner import Runner
from ...solvers.base import Solver
from ...solvers.krylov import SPARE_COMPONENTS
from ...solvers.low_rank.approximation import Approximation
from ...solvers.low_rank.following import narrowed
from ...solvers.low_rank.normalization import approximation_by
from ...solvers.low_rank.nystrom import Nystrom
from ...solvers.planning.low_rank import most_landmarks
from ...solvers.problem import Problem
from ...solvers.solution import Solution
from ..fitted import Model
from ..fitting.components import count_reaching
from ..fitting.settings import Settings
from ..sums import Stream
from ..witnesses import Witnesses
from .stream_errors import eigenvalue_errors, total_variance, witnessed_gram

# A batch has drifted if the squared distance of its mean is so many times what chance gives, and
# its features leave out so many times more than those of the earlier rows do.
_DRIFT_OVER_CHANCE = 10
_DRIFT_LEFT_OUT = 1.5
# At this eigenvalue error, a stream that has drifted has left its landmarks behind.
_MOST_DRIFTED_ERROR = 0.25
_LEAST_LANDMARKS_PER_COMPONENT = 4


class Added(NamedTuple):
    """A stream with one more batch, and whether that batch lies away from its features."""

    stream: Stream
    has_drifted: bool


def streaming_solver(solver: Solver, problem: Problem, count: int, rank: int) -> Solver:
    """A solver that cannot stream hands over to Nyström, with at least `rank` landmarks."""
    if solver.can_stream:
        return solver
    wanted = max(Nystrom().n_landmarks, _LEAST_LANDMARKS_PER_COMPONENT * count)
    return Nystrom(max(most_landmarks(problem.workload, wanted), rank, 1))


def stream_of(model: Model, solver: Solver, runner: Runner) -> Stream:
    """A model's sums: from its rows if it holds them, or else from its stream or its axes."""
    features = model.projection.features
    stored = model.stored_rows(runner)
    if stored is not None:
        problem = Problem(KernelMatrix.of(stored, features.kernel, runner), len(model.eigenvalues))
        return Stream.of(problem, solver.start_stream(problem))

    stream = model.stream or _stream_of_axes(model)
    if stream.witnesses is None and features.landmarks is not None:
        witnesses = Witnesses.standing_in(stream.approximation, model.n_samples)
        return replace(stream, witnesses=witnesses)
    return stream


def _missed_by_fit(model: Model) -> float:
    """The stated error of a model's last eigenvalue, in that eigenvalue's units."""
    stated = model.report.estimated_error
    share = 1 if stated is None else min(stated, 1)
    return share * _last_or_zero(model.eigenvalues)


def _last_or_zero(values: Array) -> float:
    return values[-1] if len(values) else 0.0


def _stream_of_axes(model: Model) -> Stream:
    """The sums of an approximate fit, as far as its leading axes show them."""
    projection = model.projection
    size = model.n_samples
    if model.core is None:
        approximation = approximation_by(projection.features, size)
    else:
        approximation = Approximation(projection.features, *model.core)

    spare_values, spare_weights = model.spare or (np.empty(0), projection.weights[:, :0])
    values = np.append(model.eigenvalues, spare_values)
    weights = np.column_stack([projection.weights, spare_weights, projection.mean_weights])
    coordinates = approximation.signs[:, None] * approximation.coordinates_of(weights)
    axes = coordinates[:, :-1]
    mean = coordinates[:, -1]

    # An axis is longer than 1 where Nyström was corrected.
    squared_lengths = abs(approximation.signs @ axes**2)
    scatter = axes * (values / np.where(squared_lengths > 0, squared_lengths, 1)) @ axes.T
    error = _missed_by_fit(model)
    # No component that the fit left out is larger than its last, or than all that is left.
    unknown = min(_last_or_zero(values), max(model.trace - values.sum(), 0))
    return Stream(
        approximation,
        Moments(size, mean, scatter),
        diagonal_sum=model.trace + size * projection.mean_norm,
        missed=error,
        overshoot=error if approximation.can_overshoot else 0,
        known=np.linalg.qr(axes[:, values > 0]).Q,
        unknown=unknown,
        n_fitted=size,
        fitted_trace_error=model.report.total_variance_error * model.trace,
    )


def with_batch(earlier: Stream, solver: Solver, problem: Problem, mean_weight: float) -> Added:
    """The earlier stream with the problem's rows added.

    `mean_weight` is that of all the rows, which the earlier sums are already divided by.
    """
    rank = earlier.approximation.features.rank
    is_settled = earlier.moments.n_rows >= rank
    wide, most = solver.follow(problem, earlier.approximation, earlier.left_out)
    batch = Stream.of(problem, wide).weighted(problem.rows.mean_weight / mean_weight)
    earlier = earlier.carried(wide)
    stream = earlier.joined(batch)

    most_rank = max(most, rank)
    if wide.features.rank > most_rank:
        stream = stream.carried(narrowed(problem, wide, stream.moments, most_rank))
    if stream.witnesses is not None:
        seed = problem.matrix.sample.seed_for(f"witnesses of {stream.moments.n_rows:.0f} rows")
        stream = replace(stream, witnesses=stream.witnesses.thinned(stream.approximation, seed))
    has_drifted = wide.features.is_projection and is_settled and _has_drifted(earlier, batch)
    return Added(stream, has_drifted)


def _has_drifted(earlier: Stream, batch: Stream) -> bool:
    """Whether the batch is represented worse, and its mean has moved by more than chance.

    The first alone would be no evidence: the earlier rows include the landmarks.
    """
    old = earlier.moments
    new = batch.moments
    variance = old.variance.trace() + earlier.left_out
    by_chance = variance * (1 / old.n_rows + 1 / new.n_rows)
    has_moved = ((new.mean - old.mean) ** 2).sum() > _DRIFT_OVER_CHANCE * by_chance
    return bool(has_moved and batch.left_out > _DRIFT_LEFT_OUT * earlier.left_out)


def solved(added: Added, settings: Settings) -> tuple[Solution, float]:
    """The eigenpairs with their error, and the total variance."""
    stream = added.stream
    n_features = len(stream.moments.mean)
    n_pairs = settings.count + SPARE_COMPONENTS if settings.count else n_features
    solution = stream.approximation.eigenpairs(stream.moments, min(n_pairs, n_features))
    gram = witnessed_gram(stream)
    trace, trace_error = total_variance(stream, solution, gram)
    solution = replace(solution, trace_error=trace_error)
    if stream.approximation.features.is_exact and not stream.unknown:
        return solution, trace

    count = settings.count or n_features
    if settings.variance_fraction:
        count = count_reaching(solution.eigenvalues, settings.variance_fraction * trace)
    errors = eigenvalue_errors(stream, solution, gram, count, trace)
    # Of all the components, the last ones are never right, so then only the first is judged.
    judged = errors.max() if settings.n_components else errors[0]
    if added.has_drifted and judged > _MOST_DRIFTED_ERROR:
        raise SettingError(
            f"The landmarks do not represent this batch: eigenvalues may be {min(judged, 1):.0%} "
            "too low. Raise n_landmarks or let the solver choose them, shuffle the rows, or use "
            "solver='fourier' or fit. The model is unchanged."
        )

    if settings.count and not stream.approximation.features.is_exact:
        # The spare components were needed only to judge the others.
        values = solution.eigenvalues[: settings.count]
        projection = solution.projection.times(1, slice(settings.count))
        solution = replace(solution, eigenvalues=values, projection=projection)
    return solution.with_error(errors.max()), trace
