"""Block Krylov iteration for the largest eigenpairs of a symmetric operator."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..accuracy.verdict import TIE
from ..data.arrays import TINY, Array, descending_eigh, squared_norms
from ..parallel.spans import round_up, spans

# Rayleigh-Ritz takes so many components beyond the wanted ones, which draw most on the next few.
SPARE_COMPONENTS = 9

# A block that overlaps the basis by more than this is orthogonalised again.
_ORTHOGONAL = 1e-11
# A unit vector's part outside the basis is safe to normalise if its squared length is this large.
_LEAST_NEW = 1e-2
# If its squared length is this small, that part is only rounding.
_SPANNED = 1e-14
# A block has guard vectors beyond the wanted ones, since they widen the gap.
_LEAST_GUARDS = 4
_GUARDS_PER_VECTOR = 1 / 8
# Tiles multiply fastest by a multiple of so many vectors.
_LANES = 8
# A preconditioner's eigenvalues are only approximate, so it divides by no smaller relative gap.
_LEAST_GAP = 0.1
# A restart rotates so many rows at a time, so that it needs no second basis.
_ROTATED_ROWS = 4096


class Ritz(NamedTuple):
    """The best eigenpairs in a subspace, largest first."""

    values: Array
    vectors: Array
    products: Array  # These are the operator times the vectors.
    residuals: Array  # These are the norms of products - values · vectors.

    def take(self, chosen: slice | Array) -> "Ritz":
        """Some of the pairs."""
        return Ritz(*(part[..., chosen] for part in self))

    def residual_vectors(self) -> Array:
        return self.products - self.vectors * self.values

    def errors(self, count: int, floor: float) -> Array:
        """Relative errors of the first `count` values. Residuals below `floor` are rounding.

        An error is at most ‖r‖, and at most ‖r‖² / gap, where the gap reaches down to the
        eigenvalues outside the subspace. The last pair stands in for those.
        """
        values = self.values[:count]
        residuals = np.maximum(self.residuals[:count] - floor, 0)
        gaps = values - self.values[-1] - self.residuals[-1]
        absolute = residuals**2 / np.maximum(np.maximum(gaps, residuals), TINY)
        return absolute / np.maximum(np.abs(values), max(floor, TINY))

    def variance_error(self, count: int, floor: float) -> float:
        """The share of the first `count` eigenvalues' sum that these lack."""
        return float(np.average(self.errors(count, floor), weights=abs(self.values[:count]) + TINY))

    def angles(self, count: int, floor: float) -> Array:
        """From each of the first `count` vectors to the true ones that it is not tied with."""
        values = np.maximum(abs(self.values[:count]), max(floor, TINY))
        gaps = np.maximum(values - self.values[-1] - self.residuals[-1], TIE * values)
        return np.minimum(1, np.maximum(self.residuals[:count] - floor, 0) / gaps)


def block_size(count: int) -> int:
    """`count` and some guard vectors, one short of a width that tiles multiply fastest."""
    n_guards = max(_LEAST_GUARDS, int(_GUARDS_PER_VECTOR * count))
    return round_up(count + n_guards + 1, _LANES) - 1


def revealing_depth(sought: float, rest: float, size: int, certainty: float) -> float:
    """The steps after which an eigenvalue `sought` stands out of a random start by this factor.

    Against a spectrum that ends at `rest`, its part grows as a Chebyshev polynomial does.
    """
    return float(np.arccosh(certainty * size**0.5) / np.arccosh(2 * sought / rest - 1))


def orthonormal(block: Array, basis: Array) -> Array:
    """An orthonormal basis for the part of `block` that lies outside `basis`."""
    block = block / np.maximum(np.sqrt(squared_norms(block.T)), TINY)
    # Through the small Gram matrix: far faster than QR, and as accurate when done twice.
    for smallest in (_SPANNED, _LEAST_NEW):
        block -= basis @ (basis.T @ block)
        sizes, directions = np.linalg.eigh(block.T @ block)
        block = block @ (directions[:, sizes > smallest] / np.sqrt(sizes[sizes > smallest]))
    return block


def davidson(values: Array, vectors: Array) -> Callable[[Array, Array], Array]:
    """A preconditioner that solves (θ - A) t = r, given approximate inner eigenpairs of A."""

    def correction(residuals: Array, theta: Array) -> Array:
        theta = np.maximum(theta, _SPANNED * theta[0])
        gaps = np.maximum(theta - values[:, None], _LEAST_GAP * theta)
        return residuals / theta + vectors @ (vectors.T @ residuals * (1 / gaps - 1 / theta))

    return correction


class KrylovSpace:
    """An orthonormal basis B with its images A B, and the eigenpairs of Bᵀ A B.

    The textbook recurrence is replaced by extending the basis with the residuals, fully
    reorthogonalised. That spans the same space, and survives restarts and loss of rank.
    """

    def __init__(self, size: int, width: int, most_vectors: int) -> None:
        shape = (size, min(most_vectors, size))
        self._width = width
        self._basis = np.empty(shape, order="F")
        self._images = np.empty(shape, order="F")
        self.clear()

    def clear(self) -> None:
        self._compressed = self._rotation = np.empty((0, 0))
        self._values = np.empty(0)

    def outside(self, block: Array) -> Array:
        """An orthonormal block for the part of this one that is new."""
        size = len(self._basis)
        used = len(self._compressed)
        return orthonormal(block, self._basis[:, :used])[:, : size - used]

    def extend(self, block: Array, image: Array) -> Ritz:
        """Add an orthonormal block, given A @ block. Returns the leading Ritz pairs."""
        if len(self._compressed) + block.shape[1] > self._basis.shape[1]:
            self._restart()
        old = len(self._compressed)
        overlap = self._basis[:, :old].T @ block
        if abs(overlap).max(initial=0) > _ORTHOGONAL:
            block = block - self._basis[:, :old] @ overlap
            sizes, directions = np.linalg.eigh(block.T @ block)
            rotation = directions[:, sizes > _LEAST_NEW] / np.sqrt(sizes[sizes > _LEAST_NEW])
            block = block @ rotation
            image = (image - self._images[:, :old] @ overlap) @ rotation
        used = old + block.shape[1]
        self._basis[:, old:used] = block
        self._images[:, old:used] = image
        self._compressed = np.pad(self._compressed, (0, used - old))
        # eigh reads the lower triangle. It comes from the earlier images, which may be more exact.
        self._compressed[old:] = block.T @ self._images[:, :used]
        self._values, self._rotation = descending_eigh(self._compressed)
        values = self._values[: self._width]
        rotation = self._rotation[:, : self._width]
        vectors = self._basis[:, :used] @ rotation
        products = self._images[:, :used] @ rotation
        residuals = np.sqrt(squared_norms((products - vectors * values).T))
        return Ritz(values, vectors, products, residuals)

    def _restart(self) -> None:
        """Keep the leading Ritz vectors alone (a thick restart)."""
        used = len(self._compressed)
        size, most = self._basis.shape
        kept = min(used, max(self._width, (most - self._width) // 2))
        for part in (self._basis, self._images):
            for rows in spans(size, _ROTATED_ROWS):
                part[rows, :kept] = part[rows, :used] @ self._rotation[:, :kept]
        self._compressed = np.diag(self._values[:kept])


def block_krylov(
    apply: Callable[[Array], Array], start: Array, most_vectors: int
) -> Iterator[Ritz]:
    """Yield the leading Ritz pairs after each application of the operator."""
    space = KrylovSpace(len(start), start.shape[1], most_vectors)
    block = space.outside(start)
    while block.shape[1] > 0:
        ritz = space.extend(block, apply(block))
        yield ritz
        block = space.outside(ritz.residual_vectors())
