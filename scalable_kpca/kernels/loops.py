"""The inner loops of a tile, in numpy. `compiled.py` overrides them for large work."""

import numpy as np
from scipy.spatial.distance import cdist

from ..arrays import FLOAT32, FLOAT64, Array

# Below these, exp is flushed to zero: subnormal numbers slow matrix products a hundredfold.
SMALLEST_EXPONENT = {FLOAT32: -60.0, FLOAT64: -600.0}


class Loops:
    """Operations on C-contiguous tiles."""

    def padded_width(self, n_vectors: int, itemsize: int) -> int:
        """The number of columns at which `add_product` handles `n_vectors` fastest."""
        return n_vectors

    def product(self, A: Array, B: Array, out: Array) -> None:
        np.matmul(A, B, out=out)

    def add_product(self, A: Array, B: Array, total: Array) -> None:
        """total += A @ B, where total may be float64 and the factors float32."""
        total += A @ B

    def exp(self, tile: Array) -> None:
        smallest = SMALLEST_EXPONENT[tile.dtype]
        if tile.min() < smallest:
            tile[tile < smallest] = -np.inf
        np.exp(tile, out=tile)

    def cos_sin(self, turns: Array, out: Array) -> None:
        """out = [cos(2π turns), sin(2π turns)], side by side."""
        angles = 2 * np.pi * (turns - np.rint(turns))
        np.cos(angles, out=out[:, : turns.shape[1]])
        np.sin(angles, out=out[:, turns.shape[1] :])

    def negative_distances(self, X: Array, Yt: Array, squared: bool, out: Array) -> None:
        """Minus the squared Euclidean, or the Manhattan, distances to the columns of Yt."""
        np.negative(cdist(X, Yt.T, "sqeuclidean" if squared else "cityblock"), out=out)

    def matern(self, tile: Array, linear: float, quadratic: float) -> None:
        """Turn -r² into (1 + linear r + quadratic r²) exp(-r)."""
        r = np.sqrt(np.clip(-tile, 0, 1e6))
        np.negative(r, out=tile)
        self.exp(tile)
        tile *= 1 + r * (linear + quadratic * r)

    def power(self, tile: Array, degree: int) -> None:
        base = tile.copy()
        for _ in range(degree - 1):
            tile *= base
