"""The eigenpairs of a walk among landmarks, and the groups that it cannot cross."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...data.arrays import TINY, Array, descending_eigh

# Groups whose shares agree to so many decimals are of one size, whatever rounding has done.
_SHARE_DECIMALS = 10


class Spectrum(NamedTuple):
    """A walk's eigenpairs, without the constant one.

    Attributes
    ----------
    shares : ndarray
        The share of all the rows that each landmark has, which is Λ / N.
    groups : ndarray
        The number of each landmark's group. The largest group is number 0.
    values, vectors : ndarray
        The eigenvalues of Λ^-½ ZᵀZ Λ^-½, descending, and its unit eigenvectors as columns.
    """

    shares: Array
    groups: Array
    values: Array
    vectors: Array

    @property
    def group_shares(self) -> Array:
        return np.bincount(self.groups, self.shares)


def _groups(flows: Array, shares: Array) -> Array:
    _, labels = connected_components(sparse.csr_matrix(flows), directed=False)
    order = np.argsort(-np.bincount(labels, shares).round(_SHARE_DECIMALS), kind="stable")
    return np.argsort(order)[labels]


def _steady_vectors(groups: Array, shares: Array) -> Array:
    """The eigenvectors of the eigenvalue 1, which are constant on each group.

    Any basis of them would do, so rounding would choose one. In this basis of cosines, the first is
    constant on all rows, and the second already gives each group a place of its own.
    """
    count = groups.max() + 1
    cosines = np.cos(np.pi * np.outer(groups + 0.5, np.arange(count)) / count)
    return np.linalg.qr(np.sqrt(shares)[:, None] * cosines).Q


def spectrum_of(flows: Array) -> Spectrum:
    """`flows` is ZᵀZ."""
    # A landmark that no row steps to is a group of its own, with next to no rows.
    degrees = np.maximum(flows.sum(axis=1), TINY)
    shares = degrees / degrees.sum()
    groups = _groups(flows, shares)
    steady = _steady_vectors(groups, shares)
    n_groups = steady.shape[1]

    roots = np.sqrt(degrees)
    values, vectors = descending_eigh(flows / roots / roots[:, None] - steady @ steady.T)
    # The steady vectors have been given the eigenvalue 0, so they come last.
    values = np.concatenate([np.ones(n_groups - 1), values[:-n_groups]])
    return Spectrum(shares, groups, values, np.hstack([steady[:, 1:], vectors[:, :-n_groups]]))
