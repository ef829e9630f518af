"""E V from many rows, of which each meets only those in its own random group.

Where a kernel value is dear, this is far less noisy than all the pairs of a few rows at the same
cost. Most of their noise comes from which rows were drawn, and here all may be.

Wide rows have landmarks for the kernel's linear term along only some axes. The rest of that term
is most of each entry of E, but its products are cheap. So it is taken out of the groups, and
summed over all pairs (a control variate).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....backends.base import Backend
from ....data.arrays import FLOAT64, Array, Matrix, precision_of, squared_norms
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
_GROUP_TILE_EDGE = 384


@dataclass(frozen=True)
class _UnspannedTerm:
    """C(x, y) = h(x) h(y) x⊥·y⊥, where x⊥ is the part of x outside the landmarks' axes."""

    term: LinearTerm
    axes: Array

    def outside(self, sums: Array) -> Array:
        return sums - self.axes @ (self.axes.T @ sums)

    def within(self, X: Matrix, both: Array, backend: Backend) -> tuple[Array, Array, Array]:
        """For `both` = [V, W] at these rows: C V among them, Σ h(x) xᵀ W(x), and C's diagonal."""
        points, heights = self.term.at(X, backend)
        own_sums, sums = np.hsplit(_times(points.T, heights[:, None] * both, backend), 2)
        product = heights[:, None] * _times(points, self.outside(own_sums), backend)
        inside = _times(points, self.axes, backend)
        lengths = backend.host(squared_norms(points)) - squared_norms(inside)
        return product, sums, heights**2 * lengths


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
    kept: Array | None
    # The unit vectors are f(x) @ axes, less the offset of `unit`.
    axes: Array

    def terms(self, places: Array, basis: Array, n_groups: int) -> Array:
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
    kept: Array | None,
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
        kept=kept,
        axes=approximation.coordinates_of(unit.weights),
    )
    seed = problem.matrix.sample.seed_for(f"{n_groups} groups after {problem.passes.count} passes")
    order = np.argsort(hashed_uniform(sample.indices, seed))
    members = [np.sort(places) for places in np.array_split(order, n_groups)]

    backend = matrix.backend(len(order) * len(members[0]) / 2)
    jobs = [job(_within_group, groups, places, backend) for places in members]
    task_bytes = len(members[0]) * (matrix.rows.row_bytes + approximation.signs.nbytes)
    runner = matrix.runner.with_room_for(task_bytes)
    width = len(unit.offset) + 1
    result_bytes = len(members[0]) * 2 * (width + groups.n_probed) * FLOAT64.itemsize
    found, linear_sums = _gathered(runner.stream(jobs, "", result_bytes), members)

    if unspanned is not None:
        expansion = _Expansion(unspanned, unspanned.outside(linear_sums))
        row_map = RowMap(expansion, approximation.features, width + groups.n_probed, FLOAT64, "")
        linear = row_map.collect(matrix.rows, matrix.runner)
        found.product[...] += linear[:, :width]
        found.row_noise[...] += linear[:, width:]
    matrix.kernel.checked(found.product)
    return found


def _gathered(
    results: Iterable[tuple[SampledProducts, Any]], members: list[Array]
) -> tuple[SampledProducts, Any]:
    """The groups' results in the order of the sample's rows, and the total of their sums."""
    size = sum(len(places) for places in members)
    wholes: list[Array] = []
    total = 0
    for places, (parts, sums) in zip(members, results, strict=True):
        wholes = wholes or [np.empty((size, *part.shape[1:])) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[places] = part
        total += sums
    return SampledProducts(*wholes), total


def _within_group(groups: _Groups, places: Array, backend: Backend) -> tuple[SampledProducts, Any]:
    """All that one group's rows get from each other, and their part of the sums that give C V."""
    X = groups.sample.rows[places]
    approximation = groups.approximation
    features = approximation.values(X, backend) if groups.kept is None else groups.kept[places]
    scores = _times(features, groups.axes, backend) - groups.unit.offset
    basis = np.column_stack([scores, np.full(len(places), groups.constant)])
    width = basis.shape[1]
    terms = groups.terms(places, basis, groups.n_groups)

    if not backend.runs_ahead:
        backend = replace(backend, edge=min(backend.edge, _GROUP_TILE_EDGE))
    vectors = backend.array(terms)
    upper, lower = groups.kernel.tiles(backend).products(X, X, vectors, vectors, symmetric=True)
    signed_sums = approximation.signs[:, None] * _times(features.T, terms, backend)
    product = backend.host(upper + lower) - _times(features, signed_sums, backend)
    features *= features
    explained = _times(features, approximation.signs[:, None], backend)[:, 0]
    diagonal = approximation.features.kernel.diagonal(X) - explained
    # A row meets itself only as often as it counts itself, however many others it stands for.
    product -= diagonal[:, None] * terms
    product[:, :width] += (groups.sample.multiplicities[places] * diagonal)[:, None] * basis

    row_noise = np.zeros((len(places), 1))
    sums: Any = 0
    if groups.unspanned is not None:
        ungrouped = groups.terms(places, basis, 1)
        both = np.hstack([terms, ungrouped])
        within, sums, linear_diagonal = groups.unspanned.within(X, both, backend)
        product -= within - linear_diagonal[:, None] * terms
        # The sums over all rows will count each row's meeting with itself once more.
        product[:, :width] -= linear_diagonal[:, None] * ungrouped[:, :width]
        row_noise = -linear_diagonal[:, None] * ungrouped[:, width:]
    return SampledProducts(basis, diagonal, product[:, :width], row_noise, product[:, width:]), sums


def _times(matrix: Any, factor: Array, backend: Backend) -> Array:
    """The product of a matrix of the back end with a thin factor, in the matrix's precision."""
    dtype = precision_of(matrix)
    product = backend.empty((len(matrix), factor.shape[1]), dtype)
    backend.product(matrix, backend.array(factor, dtype), product)
    return backend.host(product).astype(FLOAT64)
