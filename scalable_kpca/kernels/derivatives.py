"""How Σⱼ k(x, pⱼ) wⱼ changes with each column of x."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, dense, squared_norms
from .base import Kernel
from .columns import checked_scales
from .pairings import PAIRINGS

# A finite difference steps by this share of a column's range.
_STEP_SHARE = 1e-6
# A smaller distance than this is rounding error, and may lie on a cusp.
_COINCIDENT = 1e-20


def _quotient(top: Any, bottom: Array) -> Array:
    """top / bottom, and 0 where the bottom is 0."""
    return top / np.where(bottom == 0, np.inf, bottom)


def _of_cosine(X: Matrix, P: Matrix, values: Array) -> tuple[Array, Array]:
    norms = squared_norms(X)
    lengths = np.sqrt(np.outer(norms, squared_norms(P)))
    return _quotient(1, lengths), -_quotient(values, norms[:, None])


def _of_tanimoto(X: Matrix, P: Matrix, values: Array) -> tuple[Array, Array]:
    scale = _quotient(1 + values, squared_norms(X)[:, None] + squared_norms(P))
    return scale * (1 + values), -2 * scale * values


def _of_bray_curtis(x: Array, p: Array, distances: Array) -> Array:
    return np.sign(x - p) - distances * np.where(x + p < 0, -1, 1)


# The gradient of these pairings is a p + b x. Each gives (a, b) from X, P and the pairing's values.
_IN_A_PLANE: dict[str, Callable[..., tuple[Any, Any]]] = {
    "dot": lambda X, P, values: (1, 0),
    "sqeuclidean": lambda X, P, values: (-2, 2),
    "cosine": _of_cosine,
    "tanimoto": _of_tanimoto,
}
# These pairings are sums over the columns. Each gives the derivative of one column's term.
_BY_COLUMN: dict[str, Callable[..., Array]] = {
    "cityblock": lambda x, p, values: np.sign(x - p),
    "chi2": lambda x, p, values: _quotient((x - p) * (x + 3 * p), (x + p) ** 2),
    "braycurtis": _of_bray_curtis,
}


def by_differences(function: Callable[[Array], Array], X: Array, points: Array) -> Array:
    """The derivatives of `function` by each column of X, in steps that suit `points`' ranges.

    The differences are forward ones, since counts cannot fall below 0.
    """
    ranges = np.ptp(points, axis=0)
    steps = _STEP_SHARE * np.where(ranges > 0, ranges, ranges.max() or 1)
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
        return distances, -_quotient(distances, sums)
    formula = leaf.formula() if leaf.pairing in PAIRINGS else None
    if formula is None:
        return None

    pairing = PAIRINGS[leaf.pairing]
    gamma = leaf.coefficient(X.shape[1])
    values = pairing.matrix(X, P)
    argument = gamma * values
    slopes = gamma * formula.slopes(argument)
    if pairing.is_distance:
        slopes = np.where(argument < _COINCIDENT, 0, slopes)
    return values, slopes


def _of_leaf(leaf: Any, X: Matrix, P: Matrix, factor: Any, weights: Array) -> Array:
    """The derivatives of (factor * leaf(X, P)) @ weights, with the factor held constant."""
    known = _pairing_and_slopes(leaf, X, P)
    if known is None:
        ends = np.vstack([dense(P.min(axis=0)), dense(P.max(axis=0))])
        as_given = sparse.csr_matrix if sparse.issparse(X) else np.asarray
        return by_differences(lambda Z: (factor * leaf(as_given(Z), P)) @ weights, dense(X), ends)

    values, slopes = known
    slopes = np.broadcast_to(factor * slopes, values.shape)
    if leaf.pairing in _BY_COLUMN:
        term = _BY_COLUMN[leaf.pairing]
        columns = zip(dense(X).T, dense(P).T, strict=True)
        by_column = [(slopes * term(x[:, None], p, values)) @ weights for x, p in columns]
        return np.stack(by_column, axis=1)

    a, b = _IN_A_PLANE[leaf.pairing](X, P, values)
    along_p = slopes * a
    along_x = slopes * b
    found = np.stack([along_p @ (sparse.diags(each) @ P) for each in weights.T], axis=2)
    return found + dense(X)[:, :, None] * (along_x @ weights)[:, None]


def _view(leaf: Kernel, n_columns: int) -> tuple[Array, Array]:
    """The columns that a kernel sees, and their length scales."""
    columns, length_scale = leaf.own_view
    seen = np.arange(n_columns)[slice(None) if columns is None else columns]
    return seen, checked_scales(1 if length_scale is None else length_scale, len(seen))


def derivatives(kernel: Kernel, X: Matrix, P: Matrix, weights: Array) -> Array:
    """The derivatives of k(X, P) @ weights by the columns of X, for rows that are already scaled.

    The axes of the result are the rows of X, the columns of X, and the columns of `weights`.
    """
    found = np.zeros((*X.shape, weights.shape[1]))
    for term in kernel.expanded():
        viewed = [(leaf.without_view(), leaf.view_of(X), leaf.view_of(P)) for leaf in term]
        # The product rule needs the values of the other factors, if there are any.
        values = [leaf(x, p) for leaf, x, p in viewed] if len(term) > 1 else []
        for n, leaf in enumerate(term):
            if leaf.pairing == "constant":
                continue
            others = np.prod(values[:n] + values[n + 1 :], axis=0)
            seen, scales = _view(leaf, X.shape[1])
            found[:, seen] += _of_leaf(*viewed[n], others, weights) / scales[:, None]
    return found


def length_scales(kernel: Kernel, n_columns: int) -> Array:
    """The unit of each column, in the first part of the kernel that sees it."""
    units = np.ones(n_columns)
    for leaf in reversed(kernel.leaf_kernels()):
        if leaf.pairing != "constant":
            seen, scales = _view(leaf, n_columns)
            units[seen] = scales
    return units
