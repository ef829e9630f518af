"""Landmarks that are means of rows."""

import numpy as np
from scipy import sparse

from ...backends.base import Backend
from ...data.arrays import FLOAT32, Array, Matrix, squared_norms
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


def averaging(labels: Array) -> Matrix:
    """The matrix that takes the mean of each cluster."""
    return sparse.csr_matrix((1 / np.bincount(labels)[labels], (labels, np.arange(len(labels)))))


def lloyd(problem: Problem, points: Matrix, count: int) -> Array:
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
        centres = averaging(labels).astype(FLOAT32) @ points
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
        labels = lloyd(problem, problem.kernel.base.view_of(points), count)
        if sparse.issparse(candidates):
            return averaging(labels) @ candidates
        # Rows are measured from a member, so that a mean of equal fill values is that value.
        members = candidates[np.unique(labels, return_index=True)[1]]
        return members + averaging(labels) @ (candidates - members[labels])
