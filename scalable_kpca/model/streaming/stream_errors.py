"""How wrong a stream's eigenvalues and total variance may be."""

import numpy as np

from ...backends.base import Backend
from ...data.arrays import Array
from ...solvers.krylov import SPARE_COMPONENTS
from ...solvers.low_rank.correction.residual import relative_errors
from ...solvers.solution import Solution, null_threshold
from ..fitting.indefinite import extrapolated
from ..sums import Stream

# If noise makes up more than this share of an eigenvalue, what is left of it is a guess.
_MOST_NOISE = 0.9
# The eigenvalues that are left out show the noise only if they are this share of all.
_LEAST_LEFT_OUT = 1 / 2


def witnessed_gram(stream: Stream) -> Array | None:
    """The kernel among the stream's witnesses, if it has any."""
    if stream.witnesses is None:
        return None
    rows = stream.witnesses.rows
    return stream.approximation.features.kernel.in_float64().matrix(rows, rows)


def _for_fitted_rows(stream: Stream) -> float:
    """The factor on a sum over pairs of witnesses, that counts the rows of a fit too.

    Those rows are not witnessed. Each is taken to meet the new rows as a new row would.
    """
    return 1 + 2 * stream.n_fitted / max(stream.moments.n_rows - stream.n_fitted, 1)


def total_variance(stream: Stream, solution: Solution, gram: Array | None) -> tuple[float, float]:
    """The sum of the positive eigenvalues, and its relative error."""
    n_rows = stream.moments.n_rows
    witnesses = stream.witnesses
    trace = stream.diagonal_sum - n_rows * solution.projection.mean_norm
    if gram is None or witnesses is None or solution.projection.kernel.base.positive_definite:
        return trace, 0

    negative = extrapolated(gram, witnesses.weights, round(n_rows), stream.n_fitted)
    trace += negative.total
    # What was taken off the trace is the approximation's mean, which lacks that of E.
    roots = np.sqrt(witnesses.weights)
    lacking = roots @ witnesses.residual(gram, stream.approximation.signs) @ roots / n_rows
    excess = max(solution.eigenvalues.clip(0).sum() - trace, 0)
    error = stream.fitted_trace_error + negative.error
    error += abs(lacking) * _for_fitted_rows(stream) + excess
    total = trace + excess
    return float(total), float(error / (total or np.inf))


def _unknown_shortfall(stream: Stream, eigenvalues: Array) -> Array:
    """The most that the axes which a fit did not keep could add to each eigenvalue."""
    if stream.known is None or not stream.unknown:
        return np.zeros(len(eigenvalues))
    outside = np.eye(len(stream.known)) - stream.known @ stream.known.T
    highest = stream.moments._replace(scatter=stream.moments.scatter + stream.unknown * outside)
    ceilings = stream.approximation.eigenpairs(highest, len(eigenvalues)).eigenvalues
    return np.maximum(ceilings[: len(eigenvalues)] - eigenvalues, 0)


def _overshoot(stream: Stream, eigenvalues: Array, trace: float) -> float:
    """Random features spread the variance that they cannot resolve over every eigenvalue.

    As in probabilistic PCA, the mean of the eigenvalues that are left out shows how much.
    """
    features = stream.approximation.features
    n_left_out = features.rank - len(eigenvalues)
    if not features.is_random or n_left_out < _LEAST_LEFT_OUT * features.rank:
        return stream.overshoot
    noise = min((trace - eigenvalues.sum()) / n_left_out, stream.missed)
    return noise if noise < _MOST_NOISE * eigenvalues[-1] else np.inf


def _witnessed_shifts(stream: Stream, solution: Solution, gram: Array, count: int) -> Array:
    """The shifts of the first `count` eigenvalues, judged with a few that may mix with them."""
    assert stream.witnesses
    n_rows = stream.moments.n_rows
    witnesses = stream.witnesses
    values = solution.eigenvalues[: count + SPARE_COMPONENTS]
    values = values[values > null_threshold(solution, round(n_rows))]
    to_unit_vectors = solution.projection.times(1 / values, slice(len(values)))
    vectors = to_unit_vectors(witnesses.rows, Backend())
    shifts, largest = witnesses.shifts(gram, stream.approximation.signs, values, vectors)
    return np.minimum(shifts * _for_fitted_rows(stream), np.maximum(shifts, largest))[:count]


def eigenvalue_errors(
    stream: Stream, solution: Solution, gram: Array | None, count: int, trace: float
) -> Array:
    """The relative errors of the first `count` nonzero eigenvalues. An unknown one is infinite."""
    floor = null_threshold(solution, round(stream.moments.n_rows))
    values = solution.eigenvalues[:count]
    values = values[values > floor]
    if not len(values):
        # To find no component is wholly wrong if the rows have any variance, and otherwise right.
        has_variance = abs(trace) > floor * stream.approximation.features.rank
        return np.array([1.0 if has_variance else 0.0])

    shortfall = stream.missed + _unknown_shortfall(stream, values)
    overshoot = np.full(len(values), _overshoot(stream, values, trace), float)
    if gram is not None:
        shifts = _witnessed_shifts(stream, solution, gram, len(values))
        shortfall += shifts
        if stream.approximation.can_overshoot:
            overshoot += shifts
    if shortfall.max() <= floor:
        return np.zeros(len(values))
    return relative_errors(values, shortfall, overshoot)
