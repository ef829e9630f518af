"""The error of finished components: Rayleigh-Ritz again, in a space that holds them."""

from dataclasses import replace

import numpy as np

from ..accuracy.verdict import ErrorEstimate, Reference, judge
from ..data.arrays import FLOAT64, Array, squared_norms
from ..operators.projection import Projection
from .driver import drive
from .exact.iterative import floor_of
from .exact.warm_start import warm_start
from .krylov import KrylovSpace, block_size, orthonormal
from .low_rank.approximation import Approximation
from .low_rank.fit import low_rank_fit
from .planning.exact import plan_start
from .planning.low_rank import plan_low_rank
from .planning.schedule import LowRankRequest
from .problem import Problem

# At this tolerance, the subspace iteration adds no error worth naming.
_TIGHT_TOL = 1e-7


def errors_of_scores(
    problem: Problem,
    approximation: Approximation,
    projection: Projection,
    eigenvalues: Array,
    sample_passes: float,
) -> ErrorEstimate:
    """The errors of a fit in this approximation's features, from a new importance sample."""
    rank = approximation.features.rank
    has_landmarks = approximation.features.landmarks is not None
    request = LowRankRequest("estimate", rank, "auto", sample_passes, sample_passes, has_landmarks)
    problem = problem.with_plan(plan_low_rank(problem.workload, request))
    problem = replace(problem, tol=_TIGHT_TOL)
    fit = drive(low_rank_fit(problem, approximation), problem)
    sample = fit.diagnosis.sample

    def at_sample(unit: Projection) -> Array:
        values = unit.row_map(FLOAT64).apply(sample.rows, problem.matrix.runner.on_driver())
        return np.sqrt(sample.weights)[:, None] * values

    is_nonzero = eigenvalues > 0
    basis = at_sample(fit.ritz.unit_projection())
    vectors = at_sample(projection.times(eigenvalues[is_nonzero] ** -0.5, is_nonzero))
    coordinates = np.linalg.lstsq(basis, vectors)[0]
    outside = squared_norms((vectors - basis @ coordinates).T)
    lengths = np.sqrt(squared_norms(coordinates.T) + outside)
    return fit.errors_of(eigenvalues, coordinates / lengths)


def errors_of_eigenvectors(problem: Problem, eigenvalues: Array, vectors: Array) -> ErrorEstimate:
    """From one pass over the kernel, with a warm start beside them to show any that they miss.

    `vectors` has each row's entries as they are, whatever its weight.
    """
    # In float32, the estimate's rounding would be taken for the fit's error.
    matrix = replace(problem.matrix.uncounted(), kernel=problem.kernel.in_float64())
    gram = replace(problem, matrix=matrix).gram(n_passes=1)
    vectors = vectors[:, eigenvalues > 0].astype(float)
    if gram.weights is not None:
        vectors *= np.sqrt(gram.weights)[:, None]
    vectors /= np.linalg.norm(vectors, axis=0)

    size = problem.n_samples
    width = min(block_size(len(eigenvalues)), size)
    rows = problem.rows.held_as(gram.features.points, matrix.runner)
    count = min(width, max(len(eigenvalues), 1))
    held = replace(problem, matrix=replace(problem.matrix, rows=rows), n_components=count)
    start = warm_start(held, width, plan_start(held.workload, width, 0))
    basis = orthonormal(vectors, vectors[:, :0])
    block = np.hstack([basis, orthonormal(start.block, basis)])
    ritz = KrylovSpace(size, block.shape[1], block.shape[1]).extend(block, gram @ block)
    reference = Reference.exact(ritz.values)._replace(residuals=ritz.residuals)
    return judge(reference, eigenvalues, ritz.vectors.T @ vectors, floor_of(gram, ritz.values))
