"""Adding a batch to a stream's sums, and solving them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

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

_DRIFT = 10  # times the squared distance between two means that chance gives
_WORSE = 1.5  # the factor by which a batch that has drifted is represented worse
_LOST = 0.25  # the eigenvalue error at which a stream has left its landmarks behind
_PER_COMPONENT = 4  # landmarks, at least, for a solver that names no number


class Added(NamedTuple):
    stream: Stream
    has_drifted: bool  # whether the batch lies away from the features


def streaming_solver(solver: Solver, problem: Problem, count: int, rank: int) -> Solver:
    """A solver that cannot stream hands over to Nyström, with at least `rank` landmarks."""
    if solver.can_stream:
        return solver
    wanted = max(Nystrom().n_landmarks, _PER_COMPONENT * count)
    return Nystrom(max(most_landmarks(problem.workload, wanted), rank, 1))


def stream_of(model: Model, solver: Solver, runner: Runner) -> Stream:
    """A model's sums: its own, or those of its rows if it holds them, or those of its axes."""
    features = model.projection.features
    if (stored := model.stored_rows(runner)) is not None:
        problem = Problem(KernelMatrix.of(stored, features.kernel, runner), len(model.eigenvalues))
        return Stream.of(problem, solver.start_stream(problem))
    stream = model.stream or _stream_of_axes(model)
    if stream.witnesses is None and features.landmarks is not None:
        witnesses = Witnesses.standing_in(stream.approximation, model.n_samples)
        return replace(stream, witnesses=witnesses)
    return stream


def _stream_of_axes(model: Model) -> Stream:
    projection = model.projection
    size = model.n_samples
    if model.core is None:
        approximation = approximation_by(projection.features, size)
    else:
        approximation = Approximation(projection.features, *model.core)
    spare_values, spare_weights = model.spare or (np.empty(0), projection.weights[:, :0])
    weights = np.column_stack([projection.weights, spare_weights, projection.mean_weights])
    found = approximation.signs[:, None] * approximation.coordinates_of(weights)
    axes = found[:, :-1]
    values = np.append(model.eigenvalues, spare_values)
    lengths = abs(approximation.signs @ axes**2)  # squared; above 1 where Nyström was corrected
    scatter = axes * (values / np.where(lengths > 0, lengths, 1)) @ axes.T
    stated = model.report.estimated_error
    error = min(1 if stated is None else stated, 1) * model.eigenvalues[-1:].sum()
    # No component that the fit left out is larger than its last, or than all that is left.
    unknown = min(values[-1:].sum(), max(model.trace - values.sum(), 0))
    return Stream(
        approximation,
        Moments(size, found[:, -1], scatter),
        diagonal_sum=model.trace + size * projection.mean_norm,
        missed=error,
        overshoot=error if approximation.can_overshoot else 0,
        known=np.linalg.qr(axes[:, values > 0])[0],
        unknown=unknown,
        n_fitted=size,
        fitted_trace_error=model.report.total_variance_error * model.trace,
    )


def with_batch(earlier: Stream, solver: Solver, problem: Problem, mean_weight: float) -> Added:
    """`mean_weight` is that of all the rows, which the earlier sums are already divided by."""
    rank = earlier.approximation.features.rank
    is_settled = earlier.moments.n_rows >= rank
    wide, most = solver.follow(problem, earlier.approximation, earlier.left_out)
    batch = Stream.of(problem, wide).weighted(problem.rows.mean_weight / mean_weight)
    earlier = earlier.carried(wide)
    stream = earlier.joined(batch)
    if wide.features.rank > max(most, rank):
        stream = stream.carried(narrowed(problem, wide, stream.moments, max(most, rank)))
    if stream.witnesses:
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
    has_moved = ((new.mean - old.mean) ** 2).sum() > _DRIFT * by_chance
    return bool(has_moved and batch.left_out > _WORSE * earlier.left_out)


def solved(added: Added, settings: Settings) -> tuple[Solution, float]:
    """The eigenpairs with their error, and the total variance."""
    stream = added.stream
    n_features = len(added.stream.moments.mean)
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
    if added.has_drifted and judged > _LOST:
        raise SettingError(
            f"The landmarks do not represent this batch: eigenvalues may be {min(judged, 1):.0%} "
            "too low. Raise n_landmarks or let the solver choose them, shuffle the rows, or use "
            "solver='fourier' or fit. The model is unchanged."
        )
    if settings.count and not stream.approximation.features.is_exact:  # without the spare ones
        values = solution.eigenvalues[: settings.count]
        projection = solution.projection.times(1, slice(settings.count))
        solution = replace(solution, eigenvalues=values, projection=projection)
    return solution.with_error(errors.max()), trace
