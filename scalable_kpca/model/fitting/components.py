"""Which components of a solver's result are kept, and warnings about those that are not."""

import numpy as np

from ...data.arrays import Array
from ...errors import AccuracyWarning, KernelWarning, SettingError, warn
from ...solvers.problem import Problem
from ...solvers.solution import Solution, normalised, null_threshold
from .indefinite import ALLOWED_ERROR
from .settings import Settings


def count_reaching(values: Array, total: float) -> int:
    """How many of these descending values add up to `total`; one more than all, if they do not."""
    return int(np.searchsorted(np.cumsum(values), total)) + 1


def n_wanted(solution: Solution, settings: Settings, problem: Problem, trace: float) -> int:
    """How many components are asked for, of those that the data could have."""
    count = min(problem.n_components, problem.n_samples - 1)
    if settings.variance_fraction:
        values = np.sort(solution.eigenvalues)[::-1].clip(0)
        count = min(count, count_reaching(values, settings.variance_fraction * trace))
    return min(count, problem.n_features) if problem.kernel.base.is_linear else count


def select(solution: Solution, settings: Settings, n_samples: int, trace: float) -> Solution:
    """The components that `n_components` asks for, normalised."""
    threshold = null_threshold(solution, n_samples)
    values = np.sort(solution.eigenvalues)[::-1]
    if values[-1] < -max(100 * threshold, 1e-5 * values[0]):
        warn(
            f"The kernel is not positive semi-definite: eigenvalues reach {values[-1]:.3g}, beside "
            f"a largest of {values[0]:.3g}. Only the positive part gives components.",
            KernelWarning,
        )
    n_nonzero = int((values > threshold).sum())
    if settings.variance_fraction:
        count = count_reaching(values[:n_nonzero], settings.variance_fraction * trace)
        if count > n_nonzero > 0:
            warn(
                f"All {n_nonzero} components explain {values[:n_nonzero].sum() / trace:.1%} of the "
                f"variance, not {settings.variance_fraction:.1%}. {settings.solver.advice}",
                AccuracyWarning,
            )
        if solution.trace_error > ALLOWED_ERROR:
            raise SettingError(
                "The kernel is indefinite, and its total variance is known only to "
                f"{solution.trace_error:.0%}, so no fraction of it can be kept. Give a number of "
                "components, or use solver='block_lanczos' with a larger memory_limit."
            )
        return normalised(solution, n_samples, min(count, n_nonzero))
    if settings.n_components is None:
        return normalised(solution, n_samples, n_nonzero)
    count = min(settings.n_components, n_samples)
    rank = solution.projection.features.rank
    if rank < min(count, n_samples - 1) and values[:n_nonzero].sum() + threshold < 0.999 * trace:
        raise SettingError(
            f"The approximation has only {rank} dimensions, so it cannot give {count} components. "
            f"{settings.solver.advice}"
        )
    return normalised(
        solution, n_samples, min(count, n_nonzero) if settings.remove_zero_eig else count
    )
