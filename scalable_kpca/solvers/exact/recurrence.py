"""The Lanczos recurrence, with full reorthogonalisation and thick restarts (Wu and Simon, 2000)."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, qr

from ...data.arrays import TINY, Array, squared_norms
from ..krylov import Ritz

# If a projection leaves less than this of a unit vector, rounding may matter, and it is repeated.
_SAFE_LENGTH = 0.5
# If it leaves a smaller squared length than this, the vector held nothing new.
_SPANNED = 1e-16


class Recurrence:
    """An orthonormal basis Q of a Krylov space, and T = Qᵀ A Q.

    The last block of Q is pending: A has not been applied to it yet. A maps all the other vectors
    into the basis, so T alone gives their Ritz pairs, with products and residuals.

    Parameters
    ----------
    apply : callable
        From vectors, as columns, to their products with the symmetric A.
    known : ndarray
        The space is kept orthogonal to these orthonormal columns.
    width : int
        One step applies A to so many vectors.
    most_vectors : int
        The basis has room for so many, beside the pending ones.
    """

    def __init__(
        self,
        apply: Callable[[Array], Array],
        known: Array,
        width: int,
        most_vectors: int,
        rng: np.random.Generator,
    ) -> None:
        size, n_known = known.shape
        n_rows = min(most_vectors + width, size - n_known)
        self._apply = apply
        self._rng = rng
        self._width = width
        # Vectors are stored as rows, so that each is in one piece. The known ones come first.
        self._rows = np.empty((n_known + n_rows, size))
        self._rows[:n_known] = known.T
        self._n_known = n_known
        self._basis = self._rows[n_known:]
        self._projected = np.zeros((n_rows, n_rows))  # Only T's lower triangle is used.
        self.n_applied = 0
        self._n_vectors = 0
        # T couples the pending block only with the vectors from this one on.
        self._first_coupled = 0
        self._append(rng.standard_normal((width, size)))

    @property
    def is_exhausted(self) -> bool:
        """Whether the basis spans the whole space, so that its Ritz pairs are exact."""
        return self.n_applied == self._n_vectors

    @property
    def is_full(self) -> bool:
        n_rows, size = self._rows.shape
        return n_rows < size and self._n_vectors + self._width > len(self._basis)

    def step(self) -> None:
        """Apply A to the pending block. What is new in the product is the next one."""
        pending = slice(self.n_applied, self._n_vectors)
        coupled = slice(self._first_coupled, self._n_vectors)
        block = self._basis[pending]
        product = self._apply(block.T).T
        self._projected[pending, pending] = product @ block.T
        remainder = product - self._projected[pending, coupled] @ self._basis[coupled]

        following = self._append(remainder)
        self._projected[following, pending] = self._basis[following] @ remainder.T
        self._first_coupled = pending.start
        self.n_applied = pending.stop

    def ritz(self) -> Ritz:
        """All the Ritz pairs. Their vectors and products are coordinates in the basis."""
        applied = slice(self.n_applied)
        values, axes = eigh(self._projected[applied, applied], driver="evd", check_finite=False)
        values = values[::-1]
        axes = axes[:, ::-1]
        outside = self._projected[self.n_applied : self._n_vectors, applied] @ axes
        products = np.vstack([axes * values, outside])
        return Ritz(values, axes, products, np.sqrt(squared_norms(outside.T)))

    def vectors(self, coordinates: Array) -> Array:
        """The vectors, as columns, that have these coordinates in the basis."""
        return self._basis[: len(coordinates)].T @ coordinates

    def restart(self, kept: Ritz) -> None:
        """Keep only these Ritz pairs, and the pending block."""
        n_kept = len(kept.values)
        pending = self._basis[self.n_applied : self._n_vectors].copy()
        following = slice(n_kept, n_kept + len(pending))
        self._basis[:n_kept] = self.vectors(kept.vectors).T
        self._basis[following] = pending
        self._projected[...] = 0
        self._projected[:n_kept, :n_kept] = np.diag(kept.values)
        self._projected[following, :n_kept] = kept.products[self.n_applied :]
        self._first_coupled = 0
        self.n_applied = n_kept
        self._n_vectors = following.stop

    def _append(self, block: Array) -> slice:
        """Add orthonormal rows that span what is new in these. Returns their place in the basis."""
        earlier = self._rows[: self._n_known + self._n_vectors]
        place = slice(self._n_vectors, min(self._n_vectors + len(block), len(self._basis)))
        self._n_vectors = place.stop
        if place.start == place.stop:
            return place

        block, _ = _orthonormal_rows(block[: place.stop - place.start])
        least_length = 0.0
        while least_length < _SAFE_LENGTH:
            block -= (block @ earlier.T) @ earlier
            # A maps the space into itself here, so the search goes on in a random direction.
            for row in block:
                if row @ row < _SPANNED:
                    row[:] = _SPANNED * self._rng.standard_normal(len(row))
            block, least_length = _orthonormal_rows(block)
        self._basis[place] = block
        return place


def _orthonormal_rows(block: Array) -> tuple[Array, float]:
    """Orthonormal rows that span these, and the least length that one had apart from the others."""
    if len(block) == 1:
        length = math.sqrt(block[0] @ block[0])
        return block / max(length, TINY), length
    columns, triangle = qr(block.T, mode="economic", check_finite=False)
    return columns.T, float(abs(triangle.diagonal()).min())
