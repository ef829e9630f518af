"""The solver interface: a problem in, a solution out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral
from typing import ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from ..arrays import Array
from ..engine.features import Features
from ..engine.gram import CentredGram
from ..errors import InputError
from ..problem import Problem, rounding_floor
from ..projection import Projection

# As in scikit-learn, an eigenvalue below this share of the largest counts as zero.
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Solution:
    """Eigenpairs of the centred Gram matrix, in any order and with any signs.

    Build one with `from_eigenvectors`. Ordering, signs, null components and warnings are applied
    afterwards, in the same way for every solver.
    """

    eigenvalues: Array
    # Maps a row to its coordinates on the unnormalised axes Σ vᵢ φ(xᵢ), whose length is √λ.
    projection: Projection
    eigenvectors: Array | None = None
    products: Array | None = None  # K̃ @ eigenvectors, where the solver has it
    converged: bool = True
    estimated_error: float | None = None
    solver: str | None = None  # the solver that ran, if it was not the one called

    @classmethod
    def from_eigenvectors(
        cls,
        gram: CentredGram,
        eigenvalues: Array,
        eigenvectors: Array,
        *,
        converged: bool = True,
        estimated_error: float | None = None,
    ) -> "Solution":
        """A solution from eigenvalues of `problem.gram()` and unit eigenvectors, as columns."""
        projection = dual_projection(gram.features, eigenvectors, gram.row_means)
        return cls(eigenvalues, projection, eigenvectors, None, converged, estimated_error)


def dual_projection(features: Features, eigenvectors: Array, row_means: Array) -> Projection:
    size = len(row_means)
    weights = eigenvectors - eigenvectors.mean(axis=0, dtype=np.float64)
    mean_norm = float(row_means.mean())
    return Projection(features, weights, row_means @ weights, np.full(size, 1 / size), mean_norm)


def null_threshold(solution: Solution, n_samples: int) -> float:
    largest, projection = solution.eigenvalues.max(initial=0), solution.projection
    floor = rounding_floor(projection.space, n_samples, largest, projection.mean_norm)
    return max(floor, _NEGLIGIBLE * largest)


def normalised(solution: Solution, n_samples: int, count: int) -> Solution:
    """Exactly `count` components, largest first, on unit axes. Null ones are all zeros."""
    order = np.argsort(-solution.eigenvalues, kind="stable")[:count]
    values = np.asarray(solution.eigenvalues[order], dtype=np.float64)
    live = values > null_threshold(solution, n_samples)
    factors = live / np.sqrt(np.where(live, values, 1))

    def padded(array: Array) -> Array:
        missing = count - len(order)
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)]) if missing else array

    projection = solution.projection.times(factors, order)
    vectors, products = solution.eigenvectors, solution.products
    return replace(
        solution,
        eigenvalues=padded(np.where(live, values, 0)),
        projection=replace(
            projection, weights=padded(projection.weights), offset=padded(projection.offset)
        ),
        eigenvectors=None if vectors is None else padded(vectors[:, order]),
        products=None if products is None else padded(products[:, order]),
    )


class Plan(NamedTuple):
    """What a solver expects to need."""

    solver: str
    memory: float  # bytes, beside those of running tasks
    passes: int
    nanoseconds: float  # on one core, in float64


class Solver(BaseEstimator, ABC):
    """A strategy for finding the leading eigenpairs: its options, and one method.

    Store constructor arguments unchanged, as scikit-learn estimators do, so that they are
    reachable as `solver__option`.

    Attributes
    ----------
    name : str
        Shown in `report_.solver`. By default the class's name.
    """

    name: ClassVar[str]
    _advice: ClassVar[str] = "Raise max_iter or tol, or use solver='exact'."

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = cls.__dict__.get("name", cls.__name__)

    @abstractmethod
    def solve(self, problem: Problem) -> Solution:
        """Find the `problem.n_components` largest eigenpairs, by signed value."""

    def _plan(self, problem: Problem) -> Plan:
        """Check the options against the problem, and forecast the work without doing any."""
        return Plan(self.name, 0, 0, 0)

    def _has_fixed_features(self) -> bool:
        """Whether it projects on features that were chosen without the data."""
        return False


def check_count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a positive integer, got {value!r}.")
    return int(value)


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def gathered_bytes(problem: Problem) -> float:
    """The memory to hold the training rows, unless the caller already does."""
    rows = problem.rows
    return 0 if rows.whole is not None else 2 * rows.n_rows * rows.row_values * rows.dtype.itemsize
