"""How far the eigenvalues and the scores of a fit are from those of a reference."""

import numpy as np
from scipy.linalg import orth, orthogonal_procrustes

from ..accuracy.verdict import tie_groups
from ..data.arrays import TINY, Array

# Eigenvalues tie if they differ by less than this share.
_TIE_TOLERANCE = 1e-4


def eigenvalue_error(values: Array, reference: Array) -> float:
    """The largest relative error of an eigenvalue."""
    reference = reference[: len(values)]
    size = np.where(reference > 0, reference, np.maximum(values, TINY))
    return float((np.abs(values - reference) / size).max())


def count_with_ties(reference: Array, count: int) -> int:
    """`count`, and the further components that tie with the last: any of them is as right."""
    last = reference[count - 1]
    if last > 0:
        return max(count, int((reference >= last * (1 - _TIE_TOLERANCE)).sum()))
    return count


def subspace_error(scores: Array, reference: Array) -> float:
    """The sine of the largest principal angle from the span of `scores` to that of `reference`."""
    fitted = orth(scores.astype(float))
    true = orth(reference.astype(float))
    if fitted.shape[1] < min(scores.shape[1], true.shape[1]):
        return 1.0
    if fitted.size == 0:
        return 0.0
    outside = fitted - true @ (true.T @ fitted)
    return min(1.0, float(np.linalg.norm(outside, 2)))


def score_errors(scores: Array, reference: Array, eigenvalues: Array) -> Array:
    """The relative distance from each component's scores to the nearest true ones."""
    groups = tie_groups(eigenvalues)
    errors = np.zeros(scores.shape[1])
    for n, (fitted, true, group) in enumerate(zip(scores.T, reference.T, groups, strict=False)):
        size = np.linalg.norm(true)
        if size == 0:
            continue
        # Any vector of that length in the span of the tied components is as true as another.
        tied = reference[:, groups == group]
        projected = tied @ np.linalg.lstsq(tied, fitted)[0]
        nearest = projected * size / np.linalg.norm(projected) if projected.any() else true
        errors[n] = np.linalg.norm(fitted - nearest) / size
    return errors


def alignment(scores: Array, reference: Array) -> Array:
    """The matrix with orthonormal rows that best rotates `scores` onto `reference`."""
    padded = np.pad(scores, [(0, 0), (0, reference.shape[1] - scores.shape[1])])
    rotation, _ = orthogonal_procrustes(padded.astype(float), reference)
    return rotation[: scores.shape[1]]


def embedding_error(scores: Array, reference: Array, rotation: Array) -> float:
    """The relative distance between two embeddings of the same rows, once they are aligned."""
    target = reference @ rotation.T
    return float(np.linalg.norm(scores - target) / (np.linalg.norm(target) or 1))
