"""What a kernel must provide, and what it may say about itself."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from ..data.arrays import Array, Matrix
from ..data.rows import Rows
from ..parallel import costs
from ..parallel.spans import spans


class Kernel(BaseEstimator):
    """A symmetric function k(x, y). A subclass need only define `__call__`.

    Everything else is a claim that opens a faster route. A subclass that redefines the function
    inherits none of its parent's claims, and makes its own.

    Attributes
    ----------
    positive_definite : bool
        Whether every Gram matrix is positive semi-definite.
    ignores_shifts : bool
        Whether moving all rows by one vector leaves the centred Gram matrix as it was.
    is_radial : bool
        Whether k falls with the distance from x to y, and depends on nothing else.
    is_gaussian, is_linear : bool
        Whether k is exp(-gamma ‖x - y‖²), or x·y. These have pre-images that need no learning.
    has_coordinates : bool
        False if the rows hold kernel values, not places in a space.
    pairing : str or None
        The function of two rows that k is a profile of, if back ends know it.
    frequencies : callable or None
        `frequencies(normal, uniform)` turns standard normal rows, and a uniform number for each,
        into draws from the kernel's spectral density. `RandomFourier` needs it.
    """

    positive_definite: bool = False
    ignores_shifts: bool = False
    is_radial: bool = False
    is_gaussian: bool = False
    is_linear: bool = False
    has_coordinates: ClassVar[bool] = True
    pairing: str | None = None
    frequencies: Callable[..., Array] | None = None

    # What may no longer be true once a subclass redefines each of these.
    _CLAIMS: ClassVar = {
        "profile": ("positive_definite", "is_gaussian", "is_linear", "frequencies"),
        "__call__": (
            *("positive_definite", "is_gaussian", "is_linear", "frequencies"),
            *("ignores_shifts", "is_radial", "pairing", "diagonal", "value_ns"),
        ),
    }

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)

        def owner(name: str) -> type:
            return next((each for each in cls.__mro__ if name in vars(each)), object)

        for definition, claims in cls._CLAIMS.items():
            for claim in claims:
                meant = getattr(owner(claim), definition, None)
                is_open = meant is None or getattr(meant, "__isabstractmethod__", False)
                if not is_open and meant is not getattr(cls, definition):
                    setattr(cls, claim, vars(Kernel)[claim])

    @abstractmethod
    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        """The matrix of k(x, y) for the rows x of `X` and y of `Y`."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(X, Y).")

    def diagonal(self, X: Matrix) -> Array:
        """k(x, x) for each row of `X`."""
        return np.concatenate([np.diagonal(self(X[s], X[s])) for s in spans(X.shape[0], 32)])

    def check_parameters(self) -> None:
        """Raise `InputError` if a parameter is out of range."""

    def value_ns(self, n_features: float) -> float:
        """Rough nanoseconds for one value. It sizes tasks and ranks routes."""
        return costs.NUMPY_VALUE_NS + 2 * costs.MULTIPLY_ADD_NS * n_features

    def training_rows(self, rows: Rows) -> Rows:
        """The rows as this kernel needs them for a fit."""
        return rows

    def as_points(self, X: Matrix) -> Any:
        """What a model must keep of some training rows, to evaluate k(·, row)."""
        return X
