"""How Σⱼ k(x, pⱼ) wⱼ changes with each column of x."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, dense, squared_norms
from .base import Kernel
from .columns import checked_scales
from .pairings import PAIRINGS

_STEP = 1e-6  # of a column's range, in a finite difference
_COINCIDENT = 1e-20  # a smaller distance is rounding, and may lie on a cusp


def _over(top: Any, bottom: Array) -> Array:
    return top / np.where(bottom == 0, np.inf, bottom)


def _lengths(X: Matrix, P: Matrix) -> Array:
    return np.sqrt(np.outer(squared_norms(X), squared_norms(P)))


def _of_tanimoto(X: Matrix, P: Matrix, values: Array) -> tuple[Array, Array]:
    scale = _over(1 + values, squared_norms(X)[:, None] + squared_norms(P))
    return scale * (1 + values), -2 * scale * values


def _of_bray_curtis(x: Array, p: Array, distances: Array) -> Array:
    return np.sign(x - p) - distances * np.where(x + p < 0, -1, 1)


# The gradient of these pairings is a p + b x. Each gives (a, b) from X, P and its own values.
_IN_A_PLANE: dict[str, Callable[..., tuple[Any, Any]]] = {
    "dot": lambda X, P, values: (1, 0),
    "sqeuclidean": lambda X, P, values: (-2, 2),
    "cosine": lambda X, P, values: (
        _over(1, _lengths(X, P)),
        -_over(values, squared_norms(X)[:, None]),
    ),
    "tanimoto": _of_tanimoto,
}
# These are sums over the columns. Each gives the derivative of one column's term.
_BY_COLUMN: dict[str, Callable[..., Array]] = {
    "cityblock": lambda x, p, values: np.sign(x - p),
    "chi2": lambda x, p, values: _over((x - p) * (x + 3 * p), (x + p) ** 2),
    "braycurtis": _of_bray_curtis,
}


def by_differences(function: Callable[[Array], Array], X: Array, points: Array) -> Array:
    """Forward, since counts cannot fall below 0. The steps follow the ranges of `points`."""
    ranges = np.ptp(points, axis=0)
    steps = _STEP * np.where(ranges > 0, ranges, ranges.max() or 1)
    start = function(X)
    found = []
    for column, step in enumerate(steps):
        values = X[:, column]
        moved = X.copy()
        # Far from the origin a step is rounded, so it is measured after it is taken.
        moved[:, column] += np.maximum(step, np.spacing(abs(values)))
        found.append((function(moved) - start) / (moved[:, column] - values)[:, None])
    return np.stack(found, axis=1)


def _pairing_and_slopes(leaf: Any, X: Matrix, P: Matrix) -> tuple[Array, Any] | None:
    """The pairing, and the kernel's derivative by it. None if the kernel does not tell."""
    if leaf.pairing == "tanimoto":
        return leaf(X, P), 1
    if leaf.pairing == "braycurtis":
        distances = np.sqrt(-2 * leaf(X, P))
        sums = PAIRINGS["cityblock"].matrix(X, -P)
        return distances, -_over(distances, sums)
    if leaf.pairing not in PAIRINGS or (formula := leaf.formula()) is None:
        return None
    pairing = PAIRINGS[leaf.pairing]
    gamma = leaf.coefficient(X.shape[1])
    values = pairing.matrix(X, P)
    slopes = gamma * formula.slopes(argument := gamma * values)
    return values, np.where(argument < _COINCIDENT, 0, slopes) if pairing.is_distance else slopes


def _of_leaf(leaf: Any, X: Matrix, P: Matrix, factor: Any, weights: Array) -> Array:
    if (known := _pairing_and_slopes(leaf, X, P)) is None:
        ends = np.vstack([dense(P.min(axis=0)), dense(P.max(axis=0))])
        as_given = sparse.csr_matrix if sparse.issparse(X) else np.asarray
        return by_differences(lambda Z: (factor * leaf(as_given(Z), P)) @ weights, dense(X), ends)
    values = known[0]
    slopes = np.broadcast_to(factor * known[1], known[0].shape)
    if term := _BY_COLUMN.get(leaf.pairing):
        columns = zip(dense(X).T, dense(P).T, strict=True)
        return np.stack([(slopes * term(x[:, None], p, values)) @ weights for x, p in columns], 1)
    along_p, along_x = (slopes * each for each in _IN_A_PLANE[leaf.pairing](X, P, values))
    found = np.stack([along_p @ (sparse.diags(each) @ P) for each in weights.T], axis=2)
    return found + dense(X)[:, :, None] * (along_x @ weights)[:, None]


def _view(leaf: Kernel, n_columns: int) -> tuple[Array, Array]:
    """The columns that it sees, and their length scales."""
    columns, length_scale = leaf.own_view
    seen = np.arange(n_columns)[slice(None) if columns is None else columns]
    return seen, checked_scales(1 if length_scale is None else length_scale, len(seen))


def derivatives(kernel: Kernel, X: Matrix, P: Matrix, weights: Array) -> Array:
    """Of k(X, P) @ weights, for scaled rows: an array of rows x columns of X x those of weights."""
    found = np.zeros((*X.shape, weights.shape[1]))
    for term in kernel.expanded():
        viewed = [(leaf.without_view(), leaf.view_of(X), leaf.view_of(P)) for leaf in term]
        values = [leaf(*rows) for leaf, *rows in viewed] if len(term) > 1 else []
        for n, leaf in enumerate(term):
            if leaf.pairing != "constant":  # by the product rule
                others = np.prod(values[:n] + values[n + 1 :], axis=0)
                seen, scales = _view(leaf, X.shape[1])
                found[:, seen] += _of_leaf(*viewed[n], others, weights) / scales[:, None]
    return found


def length_scales(kernel: Kernel, n_columns: int) -> Array:
    """The unit of each column, in the first part of the kernel that sees it."""
    units = np.ones(n_columns)
    for leaf in reversed([each for each in kernel.leaf_kernels() if each.pairing != "constant"]):
        seen, scales = _view(leaf, n_columns)
        units[seen] = scales
    return units
