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
from .problem import Problem

_TIGHT = 1e-7  # a tolerance under which the subspace iteration adds no error worth naming


def errors_of_scores(
    problem: Problem,
    approximation: Approximation,
    projection: Projection,
    eigenvalues: Array,
    effort: float,
) -> ErrorEstimate:
    """Of a fit in this approximation's features, from a new importance sample."""
    problem = replace(problem, tol=_TIGHT)
    is_nonzero = eigenvalues > 0
    ritz = drive(low_rank_fit(problem, approximation, "auto", (effort, effort)), problem).ritz
    fitted = projection.times(eigenvalues[is_nonzero] ** -0.5, is_nonzero)
    roots = np.sqrt(ritz.sample.weights)[:, None]
    runner = problem.matrix.runner.on_driver()
    basis, vectors = (
        roots * each.row_map(FLOAT64).apply(ritz.sample.rows, runner)
        for each in (ritz.unit_projection(), fitted)
    )
    coordinates = np.linalg.lstsq(basis, vectors)[0]
    outside = squared_norms((vectors - basis @ coordinates).T)
    lengths = np.sqrt(squared_norms(coordinates.T) + outside)
    return ritz.errors_of(eigenvalues, coordinates / lengths)


def errors_of_eigenvectors(problem: Problem, eigenvalues: Array, vectors: Array) -> ErrorEstimate:
    """From one pass over the kernel, with a warm start beside them to show any that they miss.

    `vectors` has each row's own entries, whatever its weight.
    """
    # In float64, or the estimate's own rounding would be taken for the fit's error.
    matrix = replace(problem.matrix.uncounted(), kernel=problem.kernel.in_float64())
    gram = replace(problem, matrix=matrix).gram(n_passes=1)
    size = problem.n_samples
    vectors = vectors[:, eigenvalues > 0].astype(float)
    vectors *= 1 if gram.weights is None else np.sqrt(gram.weights)[:, None]
    vectors /= np.linalg.norm(vectors, axis=0)
    width = min(block_size(len(eigenvalues)), size)
    start = warm_start(
        replace(problem, n_components=min(width, len(eigenvalues) or 1)), gram, width, 0
    )
    own = orthonormal(vectors, vectors[:, :0])
    block = np.hstack([own, orthonormal(start.block, own)])
    ritz = KrylovSpace(size, block.shape[1], block.shape[1]).extend(block, gram @ block)
    reference = Reference.exact(ritz.values)._replace(residuals=ritz.residuals)
    floor = max(floor_of(problem, gram, ritz.values), 0)
    return judge(reference, eigenvalues, ritz.vectors.T @ vectors, floor)
