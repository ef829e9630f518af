"""The landmarks of a walk: k-means centres of a sample, without those that stray rows have taken.

Nyström's k-means gives far rows centres of their own. A walk would be trapped on such a centre.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ...data.arrays import Matrix, dense
from ...errors import SettingError
from ...operators.matrix import KernelMatrix
from ...operators.walk.closeness import Closeness
from ...operators.walk.features import WalkFeatures
from ...parallel.jobs import job
from ...parallel.spans import even_spans
from ..planning.diffusion import landmarks_for
from ..planning.schedule import WalkSchedule
from .sample import DistinctRows, distinct_sample
from .spectrum import spectrum_of
from .strays import kept_landmarks

# More steps of k-means hardly change the components.
_ROUGH_STEPS = 3
_ROWS_PER_TASK = 1024

# So many leading components of the sample are kept free of strays. That is more than a fit
# promises, since the other rows can move a component up.
_MOST_GUARDED = 20
# Dropping a landmark can leave its neighbour alone, so the search is repeated up to so many times.
_MOST_SEARCHES = 16
# If less than this share of the centres is kept, k-means starts again with half as many.
_LEAST_KEPT_SHARE = 0.5


def _in_pieces(matrix: KernelMatrix, function: Callable[..., Any], *arrays: Matrix) -> list[Any]:
    """The function of each piece of a sample, computed on this machine's threads."""
    pieces = even_spans(arrays[0].shape[0], _ROWS_PER_TASK)
    jobs = [job(function, *(array[piece] for array in arrays)) for piece in pieces]
    return matrix.runner.local().run(jobs, "choosing landmarks")


def _lloyd_step(matrix: KernelMatrix, sample: DistinctRows, centres: Matrix) -> Matrix:
    """Move each centre to the mean of its rows. A centre that has none is dropped."""
    rows, shares = sample
    labels = np.concatenate(_in_pieces(matrix, Closeness(matrix.kernel, centres).nearest, rows))
    _, firsts, labels = np.unique(labels, return_index=True, return_inverse=True)
    within = shares / np.bincount(labels, shares)[labels]
    averaging = sparse.csc_matrix((within, (labels, np.arange(len(labels)))))

    # Rows are measured from a member, so that a mean of equal huge values is that value.
    members = rows[firsts].astype(float)
    pieces = even_spans(len(labels), _ROWS_PER_TASK)
    moves = (averaging[:, each].tocsr() @ (rows[each] - members[labels[each]]) for each in pieces)
    return sum(moves, members)


def _centres(matrix: KernelMatrix, rough: DistinctRows, whole: DistinctRows, count: int) -> Matrix:
    """k-means from random rows. Only its last step needs the whole sample."""
    # This draws rows by their shares, without replacement.
    waits = matrix.sample.rng("walk").exponential(size=len(rough.shares)) / rough.shares
    centres = rough.rows[np.argsort(waits)[:count]]
    for _ in range(_ROUGH_STEPS):
        centres = _lloyd_step(matrix, rough, centres)
    return _lloyd_step(matrix, whole, centres)


def _without_strays(matrix: KernelMatrix, sample: DistinctRows, landmarks: Matrix) -> Matrix:
    for _ in range(_MOST_SEARCHES):
        features = WalkFeatures(matrix.kernel, landmarks).prepared()
        spectrum = spectrum_of(dense(sum(_in_pieces(matrix, features.flows, *sample))))
        is_kept = kept_landmarks(features, spectrum, len(sample.shares), _MOST_GUARDED)
        if is_kept.all():
            break
        landmarks = landmarks[is_kept]
    return landmarks


def choose_landmarks(matrix: KernelMatrix, sizes: WalkSchedule) -> tuple[Matrix, int]:
    """The landmarks, and the number of distinct rows among which strays were sought."""
    kernel = matrix.kernel.base
    sample = distinct_sample(matrix, sizes.sampled_rows)
    rough = sample.thinned(sizes.rough_rows)
    count = landmarks_for(kernel, len(sample.shares))
    while True:
        centres = _centres(matrix, rough, sample, count)
        if centres.shape[0] <= kernel.n_neighbors:
            raise SettingError(
                f"The diffusion kernel needs more distinct rows than n_neighbors="
                f"{kernel.n_neighbors}, but found {centres.shape[0]}. Lower n_neighbors, or use "
                "another kernel."
            )
        landmarks = _without_strays(matrix, rough, centres)
        # In many dimensions, a centre of a few rows is far nearer to them than any other is, and
        # so traps the walk. Fewer centres, with more rows each, then serve better than the rest.
        count //= 2
        is_too_fine = landmarks.shape[0] < _LEAST_KEPT_SHARE * centres.shape[0]
        if not is_too_fine or count < 2 * kernel.n_neighbors:
            return landmarks, len(rough.shares)
