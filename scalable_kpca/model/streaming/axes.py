"""Keeping a model's columns through an update.

New rows rotate the components, most of all where eigenvalues are close. The rotation that brings
the new scores nearest to the old ones, over all rows, solves an orthogonal Procrustes problem
(Schönemann, 1966). It needs no rows: a new axis a has S a = λ a for the scatter S, so the product
of its scores with those of any other axis b is λ ⟨a, b⟩.
"""

from dataclasses import replace

import numpy as np

from ...data.arrays import FLOAT64, Array, descending_eigh
from ...operators.features import KernelFeatures
from ...operators.projection import AffineMap, Projection
from ...parallel.runner import Runner
from ...solvers.low_rank.approximation import Approximation
from ..fitted import Model


def _by_kernel(first: Projection, second: Projection, runner: Runner) -> Array:
    """⟨a, b⟩ for each axis a of the first and b of the second, where one of them has points."""
    points = second.features.landmarks
    if points is None:
        return _by_kernel(second, first, runner).T
    # Each b is a sum of φ(point), and ⟨a, φ(point)⟩ is the point's uncentred score.
    features = replace(first.features, kernel=first.kernel.in_float64())
    uncentred = AffineMap(features, first.weights, np.zeros(len(first.offset)))
    scores = uncentred.row_map(FLOAT64, "keeping axes").apply(points, runner)
    return scores.T @ second.weights


def _inner_products(model: Model, earlier: Projection, runner: Runner) -> Array:
    """⟨a, b⟩ in feature space, for each axis a of the model and each earlier axis b."""
    features = model.projection.features
    if features.landmarks is None and earlier.features.landmarks is None:
        basis = Approximation.without_landmarks(features)
    elif model.stream and model.stream.approximation.core and features is earlier.features:
        # The space of an indefinite approximation is not quite that of its kernel.
        basis = model.stream.approximation
    else:
        return _by_kernel(model.projection, earlier, runner)
    new = basis.coordinates_of(model.projection.weights)
    old = basis.coordinates_of(earlier.weights)
    return new.T * basis.signs @ old


def _with_signs(model: Model, signs: Array) -> Model:
    vectors = model.eigenvectors
    inverse = model.inverse
    if vectors is not None:
        vectors = vectors * signs.astype(vectors.dtype)
    if inverse is not None:
        # The inverse's kernel is unchanged if its points are flipped along with the scores.
        features = KernelFeatures(inverse.kernel, inverse.features.landmarks * signs)
        inverse = replace(inverse, features=features)
    projection = model.projection.times(signs)
    return replace(model, projection=projection, eigenvectors=vectors, inverse=inverse)


def _procrustes(products: Array, eigenvalues: Array) -> Array:
    """The rotation onto the old columns, given their products with the new components.

    Any further columns are the principal axes of what those leave.
    """
    left, _, right = np.linalg.svd(products)
    nearest = left[:, : len(right)] @ right
    rest = left[:, len(right) :]
    _, principal = descending_eigh(rest.T * eigenvalues @ rest)
    return np.hstack([nearest, rest @ principal])


def aligned(model: Model, earlier: Model, keeps_axes: bool, runner: Runner) -> Model:
    """The model with the signs of the earlier columns and, if wanted, rotated onto them."""
    count = len(model.eigenvalues)
    n_shared = min(count, np.count_nonzero(earlier.column_variances))
    if not n_shared:
        return model

    columns = earlier.scoring.times(1, slice(n_shared))
    inner = _inner_products(model, columns, runner)
    signs = np.ones(count)
    signs[:n_shared] = np.where(inner.diagonal() < 0, -1, 1)
    model = _with_signs(model, signs)
    if not keeps_axes:
        return model

    products = (signs * model.scales * model.eigenvalues)[:, None] * inner
    return replace(model, rotation=_procrustes(products, model.eigenvalues))
