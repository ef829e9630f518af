"""Landmarks for rows that form one cloud in hundreds of dimensions, as embeddings do."""

import numpy as np

from ...data.arrays import TINY, Array, Matrix, descending_eigh, squared_norms
from ...operators.linear_term import LinearTerm
from ...parallel.threads import threads_for
from ..krylov import orthonormal
from ..problem import Problem
from .approximation import Approximation
from .kmeans import averaging, lloyd
from .landmarks import LandmarkRule

# For each landmark, so many principal axes get one of their own, and so many hold the centres.
_AXES_PER_LANDMARK = 0.4
_DIMENSIONS_PER_LANDMARK = 0.15
# The part of a centre outside that subspace is kept only if it is so many times its noise.
_SIGNIFICANT = 2
# An axis landmark has this gamma ‖x‖². That is near enough to be linear, and far above rounding.
_AXIS_REACH = 0.03
# Fewer landmarks so near the origin are there by chance.
_LEAST_AXES = 8


class AxesAndCentres(LandmarkRule):
    """A landmark on each leading axis of the kernel's linear term, and centres among the first.

    The landmarks on the axes lie close to the origin, so they span the linear term along them.
    The centres span most of the next term. A plain mean of a few such rows is mostly noise.
    """

    kind = "axes"

    def __init__(self, n_known: int = 0) -> None:
        self.n_known = n_known

    def beside(self, n_known: int) -> LandmarkRule:
        return AxesAndCentres(n_known)

    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        width = problem.n_features
        term = LinearTerm(problem.kernel)
        n_all = self.n_known + count
        axes = _principal_axes(problem, term, min(width, 1 + int(_AXES_PER_LANDMARK * n_all)))
        if self.n_known:
            axial = axes.T[1 + int(_AXES_PER_LANDMARK * self.n_known) :]
        else:
            axial = np.vstack([np.zeros(width), axes.T])
        axial = axial[: count - 1] * (np.sqrt(_AXIS_REACH) / term.root_gamma(width))
        subspace = axes[:, : 1 + int(_DIMENSIONS_PER_LANDMARK * n_all)]
        points = problem.kernel.scaling(candidates)
        centres = _centres_in(problem, points, subspace, count - len(axial))
        return problem.kernel.scaling.inverse(np.vstack([axial, centres]))


def _principal_axes(problem: Problem, term: LinearTerm, count: int) -> Array:
    """They take a read of all the rows: the axes of a sample would be too far off."""
    matrix = problem.matrix.uncounted()
    (scatter,) = matrix.reduce(term.scatter(matrix))
    with threads_for(len(scatter)):
        _, axes = descending_eigh(scatter, count)
    # The signs that LAPACK gives may change with the rounding, and so with the chunking.
    return axes * np.sign(axes[abs(axes).argmax(axis=0), np.arange(count)])


def _centres_in(problem: Problem, points: Array, basis: Array, count: int) -> Array:
    """Of what lies outside the subspace, each keeps the share that its rows agree on (Stein)."""
    coordinates = points @ basis
    labels = lloyd(problem, coordinates.copy(), count)
    means = averaging(labels)
    sizes = np.bincount(labels)
    inside = means @ coordinates @ basis.T
    outside = means @ points - inside
    lengths = squared_norms(outside) + TINY
    spreads = means @ (squared_norms(points) - squared_norms(coordinates)) - lengths
    noise = spreads / np.maximum(sizes - 1, 1)
    is_significant = (sizes > 1) & (lengths > _SIGNIFICANT * noise)
    shares = np.where(is_significant, (1 - noise / lengths).clip(0, 1), 0)
    return inside + shares[:, None] * outside


def spanned_axes(approximation: Approximation) -> Array | None:
    """An orthonormal basis of the directions in which its landmarks span the linear term.

    It is None if they are not of this rule's kind.
    """
    kernel = approximation.features.kernel
    points = kernel.scaling(approximation.features.landmarks)
    reaches = squared_norms(points) * LinearTerm(kernel).root_gamma(points.shape[1]) ** 2
    axial = points[np.isclose(reaches, _AXIS_REACH, rtol=1e-3)].T
    return orthonormal(axial, axial[:, :0]) if axial.shape[1] >= _LEAST_AXES else None
