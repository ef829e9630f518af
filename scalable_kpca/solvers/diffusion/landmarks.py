"""The landmarks of a walk: k-means centres of a sample, without those that stray rows have taken.

Nyström's k-means gives far rows centres of their own. A walk would be trapped on such a centre.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data.arrays import Array, Matrix, dense, each_row, row_key
from ...errors import SettingError
from ...operators.matrix import KernelMatrix
from ...operators.walk.closeness import Closeness
from ...operators.walk.features import WalkFeatures
from ...parallel.jobs import job
from ...parallel.spans import even_spans
from ..planning.diffusion import landmarks_for
from ..planning.schedule import WalkSchedule
from .spectrum import spectrum_of
from .strays import kept_landmarks

# Later steps hardly change the components.
_LLOYD_STEPS = 4
_ROWS_PER_TASK = 1024

# So many leading components of the sample are kept free of strays. That is more than a fit
# promises, since the other rows can move a component up.
_MOST_GUARDED = 20
# Dropping a landmark can leave its neighbour alone, so the search is repeated up to so many times.
_MOST_SEARCHES = 16
# If less than this share of the centres is kept, k-means starts again with half as many.
_LEAST_KEPT_SHARE = 0.5


class _Sample(NamedTuple):
    """Distinct rows, each with its share of the weight. So copies and weights give the same."""

    rows: Matrix
    shares: Array


def _canonical(rows: Matrix) -> Matrix:
    """A float64 copy, in which equal rows have equal bytes."""
    if not sparse.issparse(rows):
        return np.add(dense(rows), 0.0, dtype=float)  # This turns -0.0 into 0.0.
    rows = rows.astype(float)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def _sample(matrix: KernelMatrix, count: int) -> _Sample:
    if count >= matrix.size:
        rows = matrix.sample.everything()
        weights = matrix.rows.relative_weights(matrix.runner)
    else:
        rows = matrix.sample.first(count)
        weights = np.ones(rows.shape[0])
    rows = _canonical(rows)
    firsts: dict[Any, int] = {}
    seen = each_row(matrix.kernel.base.view_of(rows))
    copied = [firsts.setdefault(row_key(row), place) for place, row in enumerate(seen)]
    places = list(firsts.values())
    return _Sample(rows[places], np.bincount(copied, weights)[places] / weights.sum())


def _in_pieces(matrix: KernelMatrix, function: Callable[..., Any], *arrays: Matrix) -> list[Any]:
    """The function of each piece of a sample, computed on this machine's threads."""
    pieces = even_spans(arrays[0].shape[0], _ROWS_PER_TASK)
    jobs = [job(function, *(array[piece] for array in arrays)) for piece in pieces]
    return matrix.runner.local().run(jobs, "choosing landmarks")


def _centres(matrix: KernelMatrix, sample: _Sample, count: int) -> Matrix:
    """A few Lloyd steps from random rows. A centre that is left without rows is dropped."""
    rows, shares = sample
    # This draws rows by their shares, without replacement.
    waits = matrix.sample.rng("walk").exponential(size=len(shares)) / shares
    centres = rows[np.argsort(waits)[:count]]
    for _ in range(_LLOYD_STEPS):
        labels = np.concatenate(_in_pieces(matrix, Closeness(matrix.kernel, centres).nearest, rows))
        _, firsts, labels = np.unique(labels, return_index=True, return_inverse=True)
        within = shares / np.bincount(labels, shares)[labels]
        averaging = sparse.csr_matrix((within, (labels, np.arange(len(labels)))))
        # Rows are measured from a member, so that a mean of equal huge values is that value.
        centres = rows[firsts] + averaging @ (rows - rows[firsts[labels]])
    return centres


def _without_strays(matrix: KernelMatrix, sample: _Sample, landmarks: Matrix) -> Matrix:
    for _ in range(_MOST_SEARCHES):
        features = WalkFeatures(matrix.kernel, landmarks).prepared()
        spectrum = spectrum_of(dense(sum(_in_pieces(matrix, features.flows, *sample))))
        is_kept = kept_landmarks(features, spectrum, len(sample.shares), _MOST_GUARDED)
        if is_kept.all():
            break
        landmarks = landmarks[is_kept]
    return landmarks


def choose_landmarks(matrix: KernelMatrix, sizes: WalkSchedule) -> tuple[Matrix, int]:
    """The landmarks, and the number of distinct rows that they were chosen from."""
    kernel = matrix.kernel.base
    sample = _sample(matrix, sizes.sampled_rows)
    n_distinct = len(sample.shares)
    count = landmarks_for(kernel, n_distinct)
    while True:
        centres = _centres(matrix, sample, count)
        if centres.shape[0] <= kernel.n_neighbors:
            raise SettingError(
                f"The diffusion kernel needs more distinct rows than n_neighbors="
                f"{kernel.n_neighbors}, but found {centres.shape[0]}. Lower n_neighbors, or use "
                "another kernel."
            )
        landmarks = _without_strays(matrix, sample, centres)
        # In many dimensions, a centre of a few rows is far nearer to them than any other is, and
        # so traps the walk. Fewer centres, with more rows each, then serve better than the rest.
        count //= 2
        is_too_fine = landmarks.shape[0] < _LEAST_KEPT_SHARE * centres.shape[0]
        if not is_too_fine or count < 2 * kernel.n_neighbors:
            return landmarks, n_distinct
