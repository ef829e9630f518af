"""Which components of a solver's result are kept, and warnings about those that are not."""

import numpy as np

from ...data.arrays import Array
from ...errors import AccuracyWarning, KernelWarning, SettingError, warn
from ...solvers.problem import Problem
from ...solvers.solution import Solution, normalised, null_threshold
from .indefinite import ALLOWED_ERROR
from .settings import Settings

# A negative eigenvalue is reported if it is beyond so many times what counts as zero, and also
# beyond this share of the largest eigenvalue.
_NEGATIVE_OVER_NULL = 100
_NEGATIVE_SHARE = 1e-5
# Components that explain this share of the variance are all that the data has.
_NEARLY_ALL = 0.999


def count_reaching(values: Array, total: float) -> int:
    """How many of these descending values add up to `total`; one more than all, if they do not."""
    return int(np.searchsorted(np.cumsum(values), total)) + 1


def n_wanted(solution: Solution, settings: Settings, problem: Problem, trace: float) -> int:
    """How many components are asked for, of those that the data could have."""
    count = min(problem.n_components, problem.n_samples - 1)
    if settings.variance_fraction:
        values = np.sort(solution.eigenvalues)[::-1].clip(0)
        count = min(count, count_reaching(values, settings.variance_fraction * trace))
    if problem.kernel.base.is_linear:
        count = min(count, problem.n_features)
    return count


def _warn_if_indefinite(values: Array, threshold: float) -> None:
    largest = values[0]
    lowest = values[-1]
    if lowest < -max(_NEGATIVE_OVER_NULL * threshold, _NEGATIVE_SHARE * largest):
        warn(
            f"The kernel is not positive semi-definite: eigenvalues reach {lowest:.3g}, beside "
            f"a largest of {largest:.3g}. Only the positive part gives components.",
            KernelWarning,
        )


def _count_for_fraction(
    solution: Solution, settings: Settings, nonzero: Array, trace: float
) -> int:
    """How many of these descending eigenvalues explain the fraction that is asked for."""
    fraction = settings.variance_fraction
    assert fraction
    count = count_reaching(nonzero, fraction * trace)
    if count > len(nonzero) > 0:
        warn(
            f"All {len(nonzero)} components explain {nonzero.sum() / trace:.1%} of the "
            f"variance, not {fraction:.1%}. {settings.solver.advice}",
            AccuracyWarning,
        )
    if solution.trace_error and solution.trace_error > ALLOWED_ERROR:
        raise SettingError(
            "The kernel is indefinite, and its total variance is known only to "
            f"{solution.trace_error:.0%}, so no fraction of it can be kept. Give a number of "
            "components, or use solver='block_lanczos' with a larger memory_limit."
        )
    return min(count, len(nonzero))


def select(solution: Solution, settings: Settings, n_samples: int, trace: float) -> Solution:
    """The components that `n_components` asks for, normalised."""
    threshold = null_threshold(solution, n_samples)
    values = np.sort(solution.eigenvalues)[::-1]
    _warn_if_indefinite(values, threshold)
    n_nonzero = int((values > threshold).sum())
    nonzero = values[:n_nonzero]

    if settings.variance_fraction:
        count = _count_for_fraction(solution, settings, nonzero, trace)
        return normalised(solution, n_samples, count)
    if settings.n_components is None:
        return normalised(solution, n_samples, n_nonzero)

    count = min(settings.n_components, n_samples)
    rank = solution.projection.features.rank
    has_variance_left = nonzero.sum() + threshold < _NEARLY_ALL * trace
    if rank < min(count, n_samples - 1) and has_variance_left:
        raise SettingError(
            f"The approximation has only {rank} dimensions, so it cannot give {count} components. "
            f"{settings.solver.advice}"
        )
    if settings.kernel.is_learned and n_nonzero < count and not settings.remove_zero_eig:
        warn(
            f"The diffusion kernel has kept {rank} landmarks, so only {n_nonzero} of the {count} "
            "components are not zero. Ask for fewer.",
            KernelWarning,
        )
    if settings.remove_zero_eig:
        count = min(count, n_nonzero)
    return normalised(solution, n_samples, count)
