"""Block Krylov iteration for the largest eigenpairs of a symmetric operator."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..accuracy.verdict import TIE
from ..data.arrays import Array, descending_eigh, squared_norms
from ..parallel.passes import Passes
from ..parallel.spans import round_up


class Ritz(NamedTuple):
    """The best eigenpairs in a subspace, largest first."""

    values: Array
    vectors: Array
    products: Array  # the operator times the vectors
    residuals: Array  # norms

    def errors(self, count: int, floor: float) -> Array:
        """Relative errors of the first `count` values. Residuals below `floor` are rounding.

        An error is at most ‖r‖, and at most ‖r‖² / gap, where the gap reaches down to the
        eigenvalues outside the subspace. The last pair stands in for those.
        """
        values = self.values[:count]
        residuals = np.maximum(self.residuals[:count] - floor, 0)
        gaps = values - self.values[-1] - self.residuals[-1]
        absolute = residuals**2 / np.maximum(np.maximum(gaps, residuals), 1e-300)
        return absolute / np.maximum(np.abs(values), max(floor, 1e-300))

    def angles(self, count: int, floor: float) -> Array:
        """From each of the first `count` vectors to the true ones that it is not tied with."""
        values = np.maximum(abs(self.values[:count]), max(floor, 1e-300))
        gaps = np.maximum(values - self.values[-1] - self.residuals[-1], TIE * values)
        return np.minimum(1, np.maximum(self.residuals[:count] - floor, 0) / gaps)


def block_size(count: int) -> int:
    """`count` and some guard vectors, one short of a width that tiles multiply fastest."""
    return round_up(count + max(4, count // 8) + 1, 8) - 1


def orthonormal(block: Array, basis: Array) -> Array:
    """An orthonormal basis for the part of `block` that lies outside `basis`."""
    block = block / np.maximum(np.sqrt(squared_norms(block.T)), 1e-300)
    # Through the small Gram matrix: far faster than QR, and as accurate when done twice.
    for smallest in (1e-14, 1e-2):
        block -= basis @ (basis.T @ block)
        sizes, directions = np.linalg.eigh(block.T @ block)
        block = block @ (directions[:, sizes > smallest] / np.sqrt(sizes[sizes > smallest]))
    return block


def _pinned(block: Array, basis: Array, passes: Passes | None) -> Array:
    """Any block outside the basis will do, so a resumed fit takes the one whose product it has."""

    def is_outside(earlier: Array) -> bool:
        return earlier.shape == block.shape and abs(basis.T @ earlier).max(initial=0) < 1e-11

    return block if passes is None else passes.pin("block", [block], is_outside)[0]


def davidson(values: Array, vectors: Array) -> Callable[[Array, Array], Array]:
    """A preconditioner that solves (θ - A) t = r, given approximate inner eigenpairs of A."""

    def correction(residuals: Array, theta: Array) -> Array:
        theta = np.maximum(theta, 1e-12 * theta[0])
        gaps = np.maximum(theta - values[:, None], 0.1 * theta)
        return residuals / theta + vectors @ (vectors.T @ residuals * (1 / gaps - 1 / theta))

    return correction


def block_krylov(
    apply: Callable[[Array], Array],
    start: Array,
    most_vectors: int,
    precondition: Callable[[Array, Array], Array] | None = None,
    passes: Passes | None = None,
) -> Iterator[Ritz]:
    """Yield the leading Ritz pairs after each application of the operator.

    The textbook recurrence is replaced by extending the basis with the residuals, fully
    reorthogonalised. That spans the same space, and survives restarts and loss of rank.
    """
    size, width = start.shape
    basis, images = (np.empty((size, min(most_vectors, size)), order="F") for _ in range(2))
    compressed = np.empty((0, 0))
    block = orthonormal(start, basis[:, :0])
    del start
    while block.shape[1]:
        old, used = len(compressed), len(compressed) + block.shape[1]
        basis[:, old:used] = block = _pinned(block, basis[:, :old], passes)
        images[:, old:used] = apply(block)
        grown = np.empty((used, used))
        grown[:old, :old] = compressed
        grown[old:] = images[:, old:used].T @ basis[:, :used]  # eigh reads the lower triangle
        compressed = grown
        values, rotation = descending_eigh(compressed)
        vectors, products = (part[:, :used] @ rotation[:, :width] for part in (basis, images))
        block = products - vectors * values[:width]
        yield Ritz(values[:width], vectors, products, np.sqrt(squared_norms(block.T)))
        del vectors, products
        if precondition is not None:
            block = precondition(block, values[:width])
        block = orthonormal(block, basis[:, :used])[:, : size - used]
        if used + block.shape[1] > basis.shape[1]:
            kept = max(width, (basis.shape[1] - width) // 2)
            for part in (basis, images):
                for rows in np.array_split(part, -(-size // 4096)):
                    rows[:, :kept] = rows[:, :used] @ rotation[:, :kept]
            compressed = np.diag(values[:kept])


def corrected_guess(
    apply: Callable[[Array], Array], guess: Array, start: Array, passes: Passes | None = None
) -> Iterator[tuple[Ritz, Array]]:
    """Leading eigenpairs of a costly operator, given a matrix that is close to its first corner.

    The guess's rows and columns are replaced by true ones on each block that the operator has been
    applied to. After each application, yields the pairs of that hybrid, and how much of each value
    still rests on the guess: its error is about that times the guess's relative error.
    """
    basis = images = gap = start[:, :0]
    vectors, (size, width) = start, start.shape

    def guessed(block: Array) -> Array:
        return np.pad(guess @ block[: len(guess)], [(0, size - len(guess)), (0, 0)])

    def hybrid(block: Array) -> Array:
        return guessed(block) + gap @ (basis.T @ block) + basis @ (gap.T @ block)

    while (block := orthonormal(vectors, basis)).shape[1]:
        block = _pinned(block, basis, passes)
        basis, images = np.hstack([basis, block]), np.hstack([images, apply(block)])
        gap = images - guessed(basis)
        gap -= basis @ (basis.T @ gap) / 2
        *_, ritz = islice(block_krylov(hybrid, vectors, 8 * width), 8)
        yield ritz, np.abs(ritz.values - descending_eigh(basis.T @ images, width)[0])
        vectors = ritz.vectors
