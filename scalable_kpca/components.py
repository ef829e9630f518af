"""What is done to every solver's result: which components to keep, their signs, and warnings."""

from dataclasses import replace
from functools import reduce

import numpy as np

from .arrays import FLOAT32, FLOAT64, Array, DType, Matrix, spans
from .engine.features import KernelFeatures, Tiling
from .engine.mapping import RowMap
from .engine.moments import Moments
from .engine.space import Space
from .errors import AccuracyWarning, KernelWarning, warn
from .kernels.loops import Loops
from .kernels.radial import RadialKernel
from .problem import Problem
from .projection import Projection
from .settings import Settings
from .solvers.base import Solution, normalised, null_threshold

# Entries this close to the largest are ties, as in symmetric data: the first one decides.
_TIE = {FLOAT32: 1e-4, FLOAT64: 1e-6}
_N_STAND_INS = 128


def _block_diagonal_sum(block: Matrix, start: int, space: Space) -> tuple[float]:
    return (float(space.diagonal(block).sum(dtype=np.float64)),)


def diagonal_sum(problem: Problem) -> float:
    """The trace of the uncentred Gram matrix."""
    rows, runner = problem.rows, problem.runner
    if isinstance(problem.space.kernel, RadialKernel):
        return float(rows.n_rows)
    space = runner.share(problem.space)
    blocks = rows.blocks(runner, 20 * problem.value_cost)
    jobs = [rows.job(_block_diagonal_sum, block, space) for block in blocks]
    (total,) = problem.passes.remember("trace", lambda: runner.total(jobs, "total variance"))
    return float(problem.space.checked(total))


def select(solution: Solution, settings: Settings, n_samples: int, trace: float) -> Solution:
    """The components that `n_components` asks for, normalised."""
    threshold, values = null_threshold(solution, n_samples), np.sort(solution.eigenvalues)[::-1]
    if values[-1] < -max(100 * threshold, 1e-5 * values[0]):
        warn(
            f"The kernel is not positive semi-definite: eigenvalues reach {values[-1]:.3g}, beside "
            f"a largest of {values[0]:.3g}. Only the positive part gives components.",
            KernelWarning,
        )
    n_live = int((values > threshold).sum())
    if settings.share:
        count = int(np.searchsorted(np.cumsum(values[:n_live]), settings.share * trace)) + 1
        if count > n_live > 0:
            warn(
                f"All {n_live} components explain {values[:n_live].sum() / trace:.1%} of the "
                f"variance, not {settings.share:.1%}. {settings.solver._advice}",
                AccuracyWarning,
            )
        return normalised(solution, n_samples, min(count, n_live))
    if settings.n_components is None:
        return normalised(solution, n_samples, n_live)
    count = min(settings.n_components, n_samples)
    if (
        len(values) < min(count, n_samples - 1)
        and values[:n_live].sum() + threshold < 0.999 * trace
    ):
        warn(
            f"The approximation has only {len(values)} dimensions, so the last of the {count} "
            f"components are zero. {settings.solver._advice}",
            AccuracyWarning,
        )
    return normalised(
        solution, n_samples, min(count, n_live) if settings.remove_zero_eig else count
    )


def _extremes(scores: Array, start: int) -> Array:
    """For each column: the largest value and its row, then the same for the negated column."""
    high, low, columns = scores.argmax(axis=0), scores.argmin(axis=0), np.arange(scores.shape[1])
    return np.array([[scores[high, columns], start + high], [-scores[low, columns], start + low]])


def _block_extremes(block: Matrix, start: int, row_map: RowMap, tiling: Tiling) -> Array:
    return _extremes(row_map.function(block, tiling), start)


def _merge_extremes(*parts: Array) -> Array:
    return reduce(lambda a, b: np.where((b[:, 0] > a[:, 0])[:, None], b, a), parts)


def _signs(extremes: Array, dtype: DType) -> Array:
    (high, high_row), (low, low_row) = extremes
    tied = np.abs(high - low) <= _TIE[dtype] * np.maximum(high, low)
    return np.where(np.where(tied, high_row <= low_row, high > low), 1.0, -1.0)


def _signs_of(scores: Array, dtype: DType) -> Array:
    """scikit-learn's convention: each column's entry of largest size is to be positive."""
    return _signs(_extremes(scores, 0), dtype)


def signed_without_rows(projection: Projection, columns: Moments) -> Projection:
    """Fix the signs on stand-ins for the training rows, which a stream cannot look at again.

    They are the landmarks or, failing those, fixed draws with the columns' means and variances.
    """
    if isinstance(projection.features, KernelFeatures):
        stand_ins = projection.features.points
    else:
        draws = np.random.default_rng(0).standard_normal((_N_STAND_INS, len(columns.mean)))
        stand_ins = columns.mean + draws * np.sqrt(columns.variance)
    scores = projection(stand_ins, Tiling(Loops(), edge=192))
    return projection.times(_signs_of(scores, projection.space.dtype))


def with_signs(
    solution: Solution, problem: Problem, score_dtype: DType | None
) -> tuple[Solution, Array | None]:
    """Fix the signs. With `score_dtype`, also return the training scores, from the same work."""
    rows, runner, dtype = problem.rows, problem.runner, problem.space.dtype
    vectors, scores = solution.eigenvectors, None
    if vectors is not None:
        signs = _signs_of(vectors, dtype)
        if score_dtype is not None:
            roots = np.sqrt(solution.eigenvalues)
            # K̃v / √λ is what `transform` gives, even where v has not fully converged.
            if solution.products is None:
                scores = (vectors * roots).astype(score_dtype)
            else:
                scores = (solution.products / np.where(roots > 0, roots, np.inf)).astype(
                    score_dtype
                )
        vectors = vectors * signs
    elif score_dtype is not None:
        scores = solution.projection.row_map(score_dtype).collect(rows, runner)
        pieces = (_extremes(scores[s], s.start) for s in spans(len(scores), 16_384))
        signs = _signs(reduce(_merge_extremes, pieces), dtype)
    else:
        jobs, _ = solution.projection.row_map(FLOAT64).jobs(_block_extremes, rows, runner)
        (extremes,) = problem.passes.remember(
            ("signs", solution.projection.weights),
            lambda: [runner.total(jobs, "fixing signs", _merge_extremes)],
        )
        signs = _signs(extremes, dtype)
    if scores is not None:
        scores *= signs.astype(scores.dtype)
    projection = solution.projection.times(signs)
    return replace(solution, projection=projection, eigenvectors=vectors, products=None), scores
