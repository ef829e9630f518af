"""What a kernel must provide, and what it may say about itself."""

import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from ..data.arrays import Array, Matrix
from ..data.rows import Rows
from ..errors import InputError
from ..parallel import costs
from ..parallel.spans import spans
from .columns import checked_scales, positions_of, viewed

# These claims may no longer be true once a subclass redefines `profile`.
_CLAIMS_OF_PROFILE = ("positive_definite", "is_gaussian", "is_linear", "is_cosine", "frequencies")
# If it redefines `__call__`, nor may these.
_CLAIMS_OF_PAIRING = ("ignores_shifts", "is_radial", "pairing", "diagonal", "value_ns")
_CLAIMS_BY_METHOD = {
    "profile": _CLAIMS_OF_PROFILE,
    "__call__": _CLAIMS_OF_PROFILE + _CLAIMS_OF_PAIRING,
}
# Without a formula for it, the diagonal is read from Gram matrices of so many rows.
_DIAGONAL_BLOCK_ROWS = 32


def _is_outdated(cls: type, claim: str, method: str) -> bool:
    """Whether `cls` inherits a claim from a class that had another definition of the method."""
    claimant = next((each for each in cls.__mro__ if claim in vars(each)), object)
    definition = getattr(claimant, method, None)
    if definition is None or getattr(definition, "__isabstractmethod__", False):
        return False
    return definition is not getattr(cls, method)


class Kernel(BaseEstimator):
    """A symmetric function k(x, y). A subclass need only define `__call__`.

    Everything else is a claim that opens a faster route. A subclass that redefines the function
    inherits none of its parent's claims, and makes its own. Kernels and positive numbers can be
    added and multiplied.

    Parameters
    ----------
    columns : list of names or positions, or slice, optional
        The only columns that it sees. A subclass with its own `__init__` passes it to this one.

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
    is_cosine : bool
        Whether k is x·y for rows scaled to unit length. Like x·y itself, that gives ordinary PCA.
    is_discrete : bool
        Whether k only asks which values are present or equal, so that it has no derivative.
    takes_amounts : bool
        Whether 0 means absence, so that the columns must not be centred.
    is_learned : bool
        Whether k is a walk among landmarks that a fit chooses, so that it has no values before one.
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
    is_cosine: bool = False
    is_discrete: bool = False
    takes_amounts: bool = False
    is_learned: ClassVar[bool] = False
    has_coordinates: ClassVar[bool] = True
    pairing: str | None = None
    frequencies: Callable[..., Array] | None = None
    columns: Any = None
    length_scale: Any = None
    was_given_a_view: bool = False
    # `adapt` sets these parameters, where they are None.
    adapted: ClassVar[tuple[str, ...]] = ()
    # If so, the kernel gets rows in the type that they came in, unless they must be scaled.
    takes_raw_rows: bool = False
    # This makes a numpy number times a kernel a kernel.
    __array_ufunc__ = None

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns
        self.was_given_a_view = columns is not None

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        for method, claims in _CLAIMS_BY_METHOD.items():
            for claim in claims:
                if _is_outdated(cls, claim, method):
                    setattr(cls, claim, vars(Kernel)[claim])

    @abstractmethod
    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        """The matrix of k(x, y) for the rows x of `X` and y of `Y`."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(X, Y).")

    def diagonal(self, X: Matrix) -> Array:
        """k(x, x) for each row of `X`."""
        blocks = spans(X.shape[0], _DIAGONAL_BLOCK_ROWS)
        return np.concatenate([np.diagonal(self(X[rows], X[rows])) for rows in blocks])

    def check_parameters(self) -> None:
        """Raise `InputError` if a parameter is out of range."""

    def value_ns(self, n_features: float) -> float:
        """Rough nanoseconds for one value. It sizes tasks and ranks routes."""
        return costs.NUMPY_VALUE_NS + 2 * costs.MULTIPLY_ADD_NS * n_features

    @property
    def gives_pca(self) -> bool:
        """Whether the rows, or the rows at unit length, are themselves the features."""
        return self.is_linear or self.is_cosine

    @property
    def distance_name(self) -> str | None:
        """The name of the distance d, if this kernel is -d²/2."""
        return None

    @property
    def requested_class(self) -> type["Kernel"]:
        """The class that a user names to get this kernel."""
        return type(self)

    def training_rows(self, rows: Rows) -> Rows:
        """The rows as this kernel needs them for a fit."""
        return rows

    def adapt(self, variances: Array, covariance: Callable[[], Array]) -> None:
        """Take what it needs from the spread of its training columns. `covariance` costs a read."""

    def remember(self, rows: Matrix | None) -> None:
        """If it `takes_raw_rows`: keep its values among these rows, or with None forget them."""

    def as_points(self, X: Matrix) -> Any:
        """What a model must keep of some training rows, to evaluate k(·, row)."""
        return X

    @property
    def own_view(self) -> tuple[Any, Any]:
        """`columns` and `length_scale`, unless a subclass has those names for its own use."""
        has_built_in_init = type(self).__init__.__module__.startswith(__package__)
        if self.was_given_a_view or has_built_in_init:
            return self.columns, self.length_scale
        return None, None

    def view_of(self, X: Matrix) -> Matrix:
        """Its columns of `X`, each over its length scale."""
        return viewed(X, *self.own_view)

    def view_width(self, n_features: float) -> float:
        columns, _ = self.own_view
        return min(n_features, len(columns)) if isinstance(columns, list) else n_features

    def seen_columns(self, n_columns: int) -> Array:
        """A mask of the columns that any part of this kernel sees."""
        seen = np.zeros(n_columns, bool)
        for leaf in self.leaf_kernels():
            if leaf.pairing != "constant":
                columns, _ = leaf.own_view
                seen[slice(None) if columns is None else columns] = True
        return seen

    @property
    def sees_whole_rows(self) -> bool:
        return all(each is None for each in self.own_view)

    def without_view(self) -> Self:
        """This kernel, for rows that are already its view."""
        if self.sees_whole_rows:
            return self
        other = copy(self)
        other.columns = None
        other.length_scale = None
        return other

    def bound_to(self, names: Sequence[str] | None, n_columns: int) -> Self:
        """A copy whose columns are positions among these."""
        other = copy(self)
        columns, length_scale = self.own_view
        if columns is not None:
            other.columns = positions_of(columns, names, n_columns)
        if length_scale is not None:
            checked_scales(length_scale, int(other.view_width(n_columns)))
        return other

    def leaf_kernels(self) -> list["Kernel"]:
        """The kernels that it is made of, which are not sums or products."""
        return [self]

    def expanded(self) -> list[list["Kernel"]]:
        """This kernel as a sum of products of leaves."""
        return [[self]]

    def __add__(self, other: Any) -> "Kernel":
        # The built-in `sum` starts from 0.
        if np.isscalar(other) and other == 0:
            return self
        return Sum(self, _as_kernel(other))

    def __mul__(self, other: Any) -> "Kernel":
        return Product(self, _as_kernel(other))

    def __radd__(self, other: Any) -> "Kernel":
        return self + other

    def __rmul__(self, other: Any) -> "Kernel":
        return Product(_as_kernel(other), self)


def _as_kernel(term: Any) -> Kernel:
    kernel = term if isinstance(term, Kernel) else Constant(term)
    kernel.check_parameters()
    return kernel


class Constant(Kernel):
    """k(x, y) = value: what a number in a sum or a product becomes."""

    positive_definite = True
    ignores_shifts = True
    pairing = "constant"

    def __init__(self, value: float = 1) -> None:
        self.value = value

    def check_parameters(self) -> None:
        if not (isinstance(self.value, Real) and 0 < float(self.value) < np.inf):
            raise InputError(
                f"A kernel combines with kernels and positive numbers, not {self.value!r}."
            )

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        return np.full((np.shape(X)[0], np.shape(Y)[0]), float(self.value))

    def diagonal(self, X: Matrix) -> Array:
        return np.full(X.shape[0], float(self.value))

    def value_ns(self, n_features: float) -> float:
        return 0


class _Combination(Kernel):
    pairing = "combination"
    # It combines the values of the two parts in place, in those of the first.
    combine: ClassVar[Callable[[Any, Any], Any]]

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    @property
    def positive_definite(self) -> bool:  # type: ignore[override]
        return self.k1.positive_definite and self.k2.positive_definite

    @property
    def sees_whole_rows(self) -> bool:
        return False

    def check_parameters(self) -> None:
        for part in (self.k1, self.k2):
            if not (isinstance(part, Kernel) and part.has_coordinates):
                raise InputError(f"{part!r} cannot be part of a sum or a product. Use a Kernel.")
            if part.is_learned:
                raise InputError(
                    "The diffusion kernel cannot be part of a sum or a product. Use it alone."
                )
            part.check_parameters()

    def __call__(self, X: Matrix, Y: Matrix) -> Array:
        first, second = (k.without_view()(k.view_of(X), k.view_of(Y)) for k in (self.k1, self.k2))
        return type(self).combine(np.array(first, float), second)

    def diagonal(self, X: Matrix) -> Array:
        first, second = (k.without_view().diagonal(k.view_of(X)) for k in (self.k1, self.k2))
        return type(self).combine(np.array(first, float), second)

    def value_ns(self, n_features: float) -> float:
        return costs.PROFILE_NS + self.k1.value_ns(n_features) + self.k2.value_ns(n_features)

    def bound_to(self, names: Sequence[str] | None, n_columns: int) -> Self:
        return type(self)(self.k1.bound_to(names, n_columns), self.k2.bound_to(names, n_columns))

    def leaf_kernels(self) -> list[Kernel]:
        return self.k1.leaf_kernels() + self.k2.leaf_kernels()


class Sum(_Combination):
    """k(x, y) = k1(x, y) + k2(x, y), which `k1 + k2` gives."""

    combine = operator.iadd

    @property
    def ignores_shifts(self) -> bool:  # type: ignore[override]
        return self.k1.ignores_shifts and self.k2.ignores_shifts

    def expanded(self) -> list[list[Kernel]]:
        return self.k1.expanded() + self.k2.expanded()


class Product(_Combination):
    """k(x, y) = k1(x, y) k2(x, y), which `k1 * k2` gives."""

    combine = operator.imul

    @property
    def ignores_shifts(self) -> bool:  # type: ignore[override]
        # Centring hides a shift from the linear kernel, but not from its product with another.
        return all(k.is_radial or isinstance(k, Constant) for k in self.leaf_kernels())

    def expanded(self) -> list[list[Kernel]]:
        return [first + second for first in self.k1.expanded() for second in self.k2.expanded()]
