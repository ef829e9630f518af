"""The kernel of a walk from a row to its nearest landmarks and back (Liu, He and Chang, 2010)."""

from numbers import Integral
from typing import Any

from ..data.arrays import Array, Matrix
from ..errors import InputError, check_number
from .base import Kernel

# With one neighbour, the walk could never leave a landmark.
LEAST_NEIGHBORS = 2


class Diffusion(Kernel):
    """k(x, y) = N Σ zⱼ(x) zⱼ(y) / Λⱼ, whose components are a diffusion map.

    zⱼ(x) is the chance of a step from the row x to landmark j, and Λⱼ is its sum over the N
    training rows. The landmarks are k-means centres of those rows. So the kernel is learned by a
    fit, and has no values without one.

    Parameters
    ----------
    n_landmarks : int, optional
        By default it follows the number of rows, up to 1,000. A fit may end with fewer, since it
        keeps none on stray rows.
    n_neighbors : int, default=10
        A row steps to so many of its nearest landmarks.
    columns : list of names or positions, or slice, optional
    """

    positive_definite = True
    ignores_shifts = True
    is_learned = True

    def __init__(
        self, n_landmarks: int | None = None, n_neighbors: int = 10, *, columns: Any = None
    ) -> None:
        super().__init__(columns)
        self.n_landmarks = n_landmarks
        self.n_neighbors = n_neighbors

    def check_parameters(self) -> None:
        check_number("n_neighbors", self.n_neighbors, Integral, least=LEAST_NEIGHBORS)
        if self.n_landmarks is None:
            return
        check_number("n_landmarks", self.n_landmarks, Integral, least=1)
        if self.n_landmarks <= self.n_neighbors:
            raise InputError(
                f"n_landmarks={self.n_landmarks} must be above n_neighbors={self.n_neighbors}. "
                "Raise the former, or lower the latter."
            )

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        raise InputError(
            "The diffusion kernel is learned by a fit, so it has no values of its own. Use the "
            "scores of KernelPCA(kernel='diffusion'), or another kernel."
        )
