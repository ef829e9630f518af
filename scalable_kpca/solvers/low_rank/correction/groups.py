"""E V from many rows, of which each meets only those in its own random group.

Where a kernel value is dear, this is far less noisy than all the pairs of a few rows at the same
cost. Most of their noise comes from which rows were drawn, and here all may be.

Wide rows have landmarks for the kernel's linear term along only some axes. The rest of that term
is most of each entry of E, but its products are cheap. So it is taken out of the groups, and
summed over all pairs (a control variate).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....backends.base import Backend
from ....data.arrays import FLOAT32, FLOAT64, Array, Matrix, squared_norms
from ....operators.importance import ImportanceSample, hashed_uniform
from ....operators.linear_term import LinearTerm, has_linear_term
from ....operators.mapping import RowMap
from ....operators.matrix import KernelMatrix
from ....operators.projection import Projection
from ....operators.scaled_kernel import ScaledKernel
from ....parallel.jobs import job
from ...problem import Problem
from ..approximation import Approximation
from ..wide import spanned_axes
from .products import SampledProducts, probed_columns, random_signs

# Tiles on the diagonal are made whole, so a group is cut into smaller ones than a pass is.
_GROUP_TILE_EDGE = 288


@dataclass(frozen=True)
class _UnspannedTerm:
    """C(x, y) = h(x) h(y) x⊥·y⊥, where x⊥ is the part of x outside the landmarks' axes."""

    term: LinearTerm
    axes: Array

    def outside(self, sums: Array) -> Array:
        return sums - self.axes @ (self.axes.T @ sums)


@dataclass(frozen=True)
class _Expansion:
    """The map from a row x to h(x) x · sums."""

    unspanned: _UnspannedTerm
    sums: Array

    def __call__(self, X: Matrix, backend: Backend) -> Array:
        points, heights = self.unspanned.term.at(X, backend)
        return heights[:, None] * _times(points, self.sums, backend)


@dataclass(frozen=True)
class _Groups:
    """What every group's task needs."""

    sample: ImportanceSample
    signs: Array
    n_groups: int
    n_probed: int
    constant: float  # This is each entry of the constant unit vector.
    kernel: ScaledKernel
    approximation: Approximation
    unit: Projection
    unspanned: _UnspannedTerm | None

    def terms(self, places: Array | slice, basis: Array, n_groups: int) -> Array:
        """The vectors to multiply by, and then their noise, if one pair in `n_groups` meets."""
        weights = n_groups * self.sample.weights[places]
        factors = np.maximum(weights * (weights - self.sample.multiplicities[places]), 0)
        noise = (np.sqrt(factors) * self.signs[places])[:, None] * basis[:, : self.n_probed]
        return np.column_stack([weights[:, None] * basis, noise])


def products_in_groups(
    problem: Problem,
    matrix: KernelMatrix,
    approximation: Approximation,
    unit: Projection,
    sample: ImportanceSample,
    n_groups: int,
) -> SampledProducts:
    """`matrix` is that of the sample's rows, and `unit` gives the vectors."""
    axes = spanned_axes(approximation) if has_linear_term(matrix.kernel) else None
    unspanned = None if axes is None else _UnspannedTerm(LinearTerm(matrix.kernel), axes)
    groups = _Groups(
        sample=sample,
        signs=random_signs(problem, sample),
        n_groups=n_groups,
        n_probed=probed_columns(problem, unit),
        constant=problem.n_samples**-0.5,
        kernel=matrix.kernel,
        approximation=approximation,
        unit=unit,
        unspanned=unspanned,
    )
    seed = problem.matrix.sample.seed_for(f"{n_groups} groups after {problem.passes.count} passes")
    order = np.argsort(hashed_uniform(sample.indices, seed))
    members = [np.sort(places) for places in np.array_split(order, n_groups)]

    size = len(order)
    width = len(unit.offset) + 1
    basis = np.empty((size, width))
    diagonals = np.empty((size, 2))
    product = np.empty((size, width + groups.n_probed))
    linear_sums = 0
    backend = matrix.backend(size * len(members[0]) / 2)
    jobs = [job(_within_group, groups, places, backend) for places in members]
    task_bytes = len(members[0]) * (matrix.rows.row_bytes + approximation.signs.nbytes)
    runner = matrix.runner.with_room_for(task_bytes)
    results = runner.stream(jobs, "", result_bytes=3 * product[members[0]].nbytes)
    for places, result in zip(members, results, strict=True):
        basis[places], diagonals[places], product[places], sums = result
        linear_sums += sums

    diagonal, linear_diagonal = diagonals.T
    group_noise = product[:, width:]
    product = product[:, :width] + (sample.multiplicities * diagonal)[:, None] * basis
    row_noise = np.zeros((size, 1))
    if unspanned is not None:
        expansion = _Expansion(unspanned, unspanned.outside(np.asarray(linear_sums)))
        n_columns = width + groups.n_probed
        row_map = RowMap(expansion, approximation.features, n_columns, FLOAT64, "")
        linear = row_map.collect(matrix.rows, matrix.runner)
        linear -= linear_diagonal[:, None] * groups.terms(slice(None), basis, 1)
        product += linear[:, :width]
        row_noise = linear[:, width:]
    return SampledProducts(basis, diagonal, matrix.kernel.checked(product), row_noise, group_noise)


def _within_group(groups: _Groups, places: Array, backend: Backend) -> tuple[Any, ...]:
    """For one group: V, the diagonals of E and C, (E - C) V without them, and C's sums."""
    X = groups.sample.rows[places]
    approximation = groups.approximation
    features, scores = _features_and_scores(groups, X, backend)
    basis = np.column_stack([scores, np.full(len(places), groups.constant)])
    terms = groups.terms(places, basis, groups.n_groups)

    if not backend.runs_ahead:
        backend = replace(backend, edge=min(backend.edge, _GROUP_TILE_EDGE))
    vectors = backend.array(terms)
    upper, lower = groups.kernel.tiles(backend).products(X, X, vectors, vectors, symmetric=True)
    signed_sums = approximation.signs[:, None] * _times(features.T, terms, backend)
    product = backend.host(upper + lower) - _times(features, signed_sums, backend)
    features *= features
    diagonals = np.zeros((len(places), 2))
    diagonals[:, 0] = approximation.features.kernel.diagonal(X)
    diagonals[:, 0] -= _times(features, approximation.signs[:, None], backend)[:, 0]

    sums: Any = 0
    if groups.unspanned is not None:
        unspanned = groups.unspanned
        points, heights = unspanned.term.at(X, backend)
        both = np.hstack([terms, groups.terms(places, basis, 1)])
        within, sums = np.hsplit(_times(points.T, heights[:, None] * both, backend), 2)
        product -= heights[:, None] * _times(points, unspanned.outside(within), backend)
        inside = _times(points, unspanned.axes, backend)
        lengths = backend.host(squared_norms(points)) - squared_norms(inside)
        diagonals[:, 1] = heights**2 * lengths
    product -= (diagonals[:, :1] - diagonals[:, 1:]) * terms
    return basis, diagonals, product, sums


def _features_and_scores(groups: _Groups, X: Matrix, backend: Backend) -> tuple[Any, Array]:
    """f(x), in the precision of the fit, and each row's entries in the unit vectors."""
    approximation = groups.approximation
    dtype = approximation.features.kernel.dtype
    normalization = backend.array(approximation.normalization, dtype)
    weights = backend.array(groups.unit.weights)
    features = backend.empty((X.shape[0], len(approximation.signs)), dtype)
    scores = np.empty((X.shape[0], len(groups.unit.offset)))
    for rows, panel in approximation.features.panels(X, backend):
        backend.product(panel, normalization, features[rows])
        scores[rows] = backend.host(backend.array(panel) @ weights)
    return features, scores - groups.unit.offset


def _times(matrix: Any, factor: Array, backend: Backend) -> Array:
    """The product of a matrix of the back end with a thin factor, in the matrix's precision."""
    dtype = FLOAT32 if matrix.dtype.itemsize == FLOAT32.itemsize else FLOAT64
    product = backend.empty((len(matrix), factor.shape[1]), dtype)
    backend.product(matrix, backend.array(factor, dtype), product)
    return backend.host(product).astype(FLOAT64)
