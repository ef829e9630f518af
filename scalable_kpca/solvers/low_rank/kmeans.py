"""Landmarks that are means of rows: k-means, and k-means in a subspace for wide rows."""

import numpy as np
from scipy import sparse

from ...backends.base import Backend
from ...data.arrays import FLOAT32, TINY, Array, Matrix, descending_eigh, squared_norms
from ...errors import InputError
from ...parallel.jobs import job
from ...parallel.spans import extent, spans
from ..problem import Problem
from .landmarks import LandmarkRule

# Later steps would hardly improve a landmark.
_LLOYD_STEPS = 4
# Each step gives this share of the centres to rows that no centre is near.
_RESERVED_SHARE = 1 / 50
_ROWS_PER_TASK = 4096
# The distances of so many rows stay in the cache.
_ROWS_PER_PRODUCT = 240
# The median of so many rows is an origin that no fill value can drag away.
_MEDIAN_ROWS = 101
# Rows are measured in this quantile of their lengths, and are clipped at so many such units.
# Otherwise an absurdly far row would take all the digits.
_UNIT_QUANTILE = 0.1
_FARTHEST = 300
_DIMENSIONS_PER_CENTRE = 0.4
# Axes get landmarks only if that leaves this share of them as centres, or else so many.
_LEAST_CENTRE_SHARE = 0.2
_ENOUGH_CENTRES = 200
# The part of a centre outside the subspace is kept only if it is so many times its noise.
_SIGNIFICANT = 2
# An axis landmark has this gamma ‖x‖². That is near enough to be linear, and far above rounding.
_AXIS_REACH = 0.03


def _nearest(points: Matrix, centres: Matrix, backend: Backend) -> tuple[Array, Array]:
    """Each point's nearest centre, and its squared distance from it."""
    halves = squared_norms(centres) / 2
    right = backend.right_factor(centres.T, FLOAT32)
    buffer = np.empty((_ROWS_PER_PRODUCT, len(halves)), FLOAT32)
    labels = np.empty(points.shape[0], int)
    distances = squared_norms(points)
    for piece in spans(points.shape[0], len(buffer)):
        closeness = buffer[: extent(piece)]
        backend.product(points[piece], right, closeness)
        closeness -= halves
        labels[piece] = closeness.argmax(axis=1)
        distances[piece] -= 2 * closeness[np.arange(len(closeness)), labels[piece]]
    return labels, distances


def _averaging(labels: Array) -> Matrix:
    """The matrix that takes the mean of each cluster."""
    return sparse.csr_matrix((1 / np.bincount(labels)[labels], (labels, np.arange(len(labels)))))


def _lloyd(problem: Problem, points: Matrix, count: int) -> Array:
    """Each point's cluster, after a few steps from the first points. It overwrites `points`.

    scikit-learn's KMeans changes process-wide thread limits, and its result can depend on the
    number of threads. Here an assignment depends on nothing but the points.
    """
    norms = np.sqrt(squared_norms(points))
    if norms.any():
        points /= np.quantile(norms[norms > 0], _UNIT_QUANTILE).astype(FLOAT32)
    values = points.data if sparse.issparse(points) else points
    values.clip(-_FARTHEST, _FARTHEST, out=values)
    points = points.astype(FLOAT32)
    size = points.shape[0]
    runner = problem.matrix.runner.local()
    backend = problem.matrix.host_backend(count)
    pieces = spans(size, min(_ROWS_PER_TASK, (size + 1) // 2))
    n_reserved = int(_RESERVED_SHARE * count)
    centres = points[: count - _LLOYD_STEPS * n_reserved]
    for steps_left in reversed(range(_LLOYD_STEPS)):
        jobs = [job(_nearest, points[piece], centres, backend) for piece in pieces]
        labels, distances = map(np.concatenate, zip(*runner.run(jobs, "k-means"), strict=True))
        n_free = count - steps_left * n_reserved - len(np.unique(labels))
        farthest = np.argsort(-distances, kind="stable")[:n_free]
        labels[farthest] = count + np.arange(len(farthest))
        labels = np.unique(labels, return_inverse=True)[1]
        centres = _averaging(labels).astype(FLOAT32) @ points
    return labels


class KMeans(LandmarkRule):
    """A few Lloyd steps from random rows, in which the farthest rows get centres of their own."""

    kind = "kmeans"

    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        if not problem.kernel.base.has_coordinates:
            raise InputError("k-means needs the rows themselves. Use landmarks='uniform'.")
        scale = problem.kernel.scaling.scale
        points = candidates.astype(float)
        if not sparse.issparse(points):
            points -= np.median(points[:_MEDIAN_ROWS], axis=0)
        if scale is not None:  # It is rounded, since its last digits depend on the chunking.
            points = points @ sparse.diags(1 / scale.astype(FLOAT32).astype(float))
        labels = _lloyd(problem, problem.kernel.base.view_of(points), count)
        if sparse.issparse(candidates):
            return _averaging(labels) @ candidates
        # Rows are measured from a member, so that a mean of equal fill values is that value.
        members = candidates[np.unique(labels, return_index=True)[1]]
        return members + _averaging(labels) @ (candidates - members[labels])


class SubspaceKMeans(LandmarkRule):
    """For wide rows: a landmark on each axis, and k-means on x P for a few principal axes P.

    With g(x) = k(x, mean), the Gaussian kernel is g(x) g(y) (1 + 2 gamma x·y + ...). Landmarks
    close to the mean row span that linear term, and centres in the subspace of its largest
    eigenvalues span most of the next. A plain mean of a few such rows is mostly noise.
    """

    kind = "subspace"

    def __init__(self, n_known: int = 0) -> None:
        self.n_known = n_known

    def beside(self, n_known: int) -> LandmarkRule:
        return SubspaceKMeans(n_known)

    def choose(self, problem: Problem, candidates: Matrix, count: int) -> Matrix:
        kernel = problem.kernel
        width = problem.n_features
        least_centres = min(_LEAST_CENTRE_SHARE * count, _ENOUGH_CENTRES)
        has_axes = self.n_known == 0 and count - width >= least_centres
        n_axes = width if has_axes else 0
        reach = np.sqrt(_AXIS_REACH / kernel.base.coefficient(width))
        n_all_centres = count - n_axes + max(0, self.n_known - width)
        points = kernel.scaling(candidates)
        heights = kernel.base.profile(kernel.base.coefficient(width) * squared_norms(points))
        linear = np.multiply(heights[:, None], points, out=np.empty(points.shape, FLOAT32))
        basis = descending_eigh(linear.T @ linear, 1 + int(_DIMENSIONS_PER_CENTRE * n_all_centres))[
            1
        ]
        centres = _centres_in(problem, points, basis.astype(float), count - n_axes)
        return kernel.scaling.inverse(np.vstack([reach * np.eye(n_axes, width), centres]))


def _centres_in(problem: Problem, points: Array, basis: Array, count: int) -> Array:
    """Of what lies outside the subspace, each keeps the share that its rows agree on (Stein)."""
    coordinates = points @ basis
    labels = _lloyd(problem, coordinates.copy(), count)
    averaging = _averaging(labels)
    sizes = np.bincount(labels)
    inside = averaging @ coordinates @ basis.T
    outside = averaging @ points - inside
    lengths = squared_norms(outside) + TINY
    spreads = averaging @ (squared_norms(points) - squared_norms(coordinates)) - lengths
    noise = spreads / np.maximum(sizes - 1, 1)
    is_significant = (sizes > 1) & (lengths > _SIGNIFICANT * noise)
    shares = np.where(is_significant, (1 - noise / lengths).clip(0, 1), 0)
    return inside + shares[:, None] * outside
