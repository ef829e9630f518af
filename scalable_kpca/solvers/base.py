"""The solver interface: a problem in, a solution out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from ..data.arrays import Array
from ..operators.features import Features
from ..operators.gram import CentredGram
from ..operators.projection import Projection
from .driver import Steps, drive
from .problem import Problem

# As in scikit-learn, an eigenvalue below this fraction of the largest counts as zero.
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
    score_error: float | None = None
    trace: float | None = None  # of the centred Gram matrix, where the solver has it
    trace_error: float = 0  # relative, of the positive part of the trace
    rounding_errors: Array | None = None  # relative, where they are not those of the Gram matrix
    variance_error: float | None = None  # the share of the exact components' that is missed
    # The normalization and the signs of an indefinite approximation, which its landmarks do not give.
    core: tuple[Array, Array] | None = None

    @property
    def n_nonzero(self) -> int:
        """The number of eigenvalues that are not zero."""
        return int(np.count_nonzero(self.eigenvalues))

    def with_error(self, error: float) -> "Solution":
        """With this eigenvalue error, which is unknown if it is infinite."""
        if np.isinf(error):
            return replace(self, estimated_error=None, score_error=None)
        # An eigenvalue's error goes as the square of its scores'.
        return replace(self, estimated_error=float(error), score_error=float(error) ** 0.5)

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
        projection = dual_projection(gram, eigenvectors, gram.row_means)
        return cls(eigenvalues, projection, eigenvectors, None, converged, estimated_error)


def dual_projection(gram: CentredGram, eigenvectors: Array, row_means: Array) -> Projection:
    size = len(row_means)
    if gram.weights is None:
        shares = np.full(size, 1 / size)
        axes = eigenvectors - eigenvectors.mean(axis=0, dtype=float)
    else:
        shares = gram.weights / size
        axes = np.sqrt(gram.weights)[:, None] * eigenvectors
        axes -= np.outer(shares, axes.sum(axis=0))
    return Projection(gram.features, axes, row_means @ axes, shares, float(shares @ row_means))


def null_threshold(solution: Solution, n_samples: int) -> float:
    if solution.rounding_errors is not None:  # the solver has set its null eigenvalues to zero
        return 0
    largest = solution.eigenvalues.max(initial=0)
    projection = solution.projection
    floor = projection.kernel.rounding_floor(n_samples, largest, projection.mean_norm)
    return max(floor, _NEGLIGIBLE * largest)


def rounding_error(solution: Solution, n_samples: int, count: int) -> float:
    """The relative error that rounding may leave in the `count` largest eigenvalues.

    It is 1 if any of them cannot be told from zero.
    """
    order = np.argsort(-solution.eigenvalues, kind="stable")[:count]
    if solution.rounding_errors is not None:
        return float(solution.rounding_errors[order].max(initial=0))
    values = solution.eigenvalues[order]
    projection = solution.projection
    if not len(values) or abs(values).min() <= null_threshold(solution, n_samples):
        return float(len(values) > 0)
    return (
        projection.kernel.rounding(n_samples, values[0], projection.mean_norm) / abs(values).min()
    )


def normalised(solution: Solution, n_samples: int, count: int) -> Solution:
    """Exactly `count` components, largest first, on unit axes. Null ones are all zeros."""
    order = np.argsort(-solution.eigenvalues, kind="stable")[:count]
    values = np.asarray(solution.eigenvalues[order], dtype=np.float64)
    is_nonzero = values > null_threshold(solution, n_samples)
    factors = is_nonzero / np.sqrt(np.where(is_nonzero, values, 1))

    def padded(array: Array) -> Array:
        missing = count - len(order)
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)]) if missing else array

    projection = solution.projection.times(factors, order)
    vectors = solution.eigenvectors
    products = solution.products
    errors = solution.rounding_errors
    return replace(
        solution,
        eigenvalues=padded(np.where(is_nonzero, values, 0)),
        projection=replace(
            projection,
            weights=padded(projection.weights),
            offset=padded(projection.offset),
            frame=None if projection.frame is None else padded(projection.frame),
        ),
        eigenvectors=None if vectors is None else padded(vectors[:, order]),
        products=None if products is None else padded(products[:, order]),
        rounding_errors=None if errors is None else padded(errors[order]),
    )


class Plan(NamedTuple):
    """What a solver expects to need.

    Attributes
    ----------
    solver : str
        The name of the solver that would run.
    memory : float
        Bytes, beside those of running tasks. A fit that needs more than `memory_limit` is refused.
    passes : int
    nanoseconds : float
        On one core, in float64. `Problem.pass_cost` gives that of a pass.
    caveat : str
        What may make it take longer.
    """

    solver: str
    memory: float
    passes: int
    nanoseconds: float
    caveat: str = ""


class Solver(BaseEstimator, ABC):
    """A strategy for finding the leading eigenpairs: its options, and the method `solve`.

    Store constructor arguments unchanged, as scikit-learn estimators do, so that they are
    reachable as `solver__option`. Everything but `solve` is optional.

    Attributes
    ----------
    name : str
        Shown in `report_.solver`. By default the class's name.
    advice : str
        What to tell a user whose accuracy was missed.
    is_exact : bool
        Whether it converges to the true eigenpairs, so that the seed does not matter.
    size_option : str or None
        The option that sets the size of an approximation.
    can_stream : bool
        Whether it has `start_stream`. If not, `partial_fit` uses `Nystrom` in its place.
    has_fixed_features : bool
        Whether it projects on features that were chosen without the data.
    """

    name: ClassVar[str]
    advice: ClassVar[str] = "Raise max_iter or tol, or use solver='exact'."
    is_exact: ClassVar[bool] = False
    size_option: ClassVar[str | None] = None
    can_stream: ClassVar[bool] = False
    has_fixed_features: bool = False

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = cls.__dict__.get("name", cls.__name__)

    @abstractmethod
    def solve(self, problem: Problem) -> Solution:
        """Find the `problem.n_components` largest eigenpairs, by signed value."""

    def plan(self, problem: Problem) -> Plan:
        """Check the options against the problem, and forecast the work without doing any."""
        return Plan(self.name, 0, 0, 0)

    def shortcut(self, problem: Problem) -> str:
        """What to tell a user who is kept waiting, if a setting would be much quicker."""
        return ""

    def start_stream(self, problem: Problem) -> Any:
        """The `Approximation` that `partial_fit` keeps, given the first batch."""
        raise NotImplementedError

    def can_continue(self, problem: Problem, features: Features) -> bool:
        """Whether it could have made these features, so that a stream may go on in them."""
        return True

    def follow(self, problem: Problem, approximation: Any, usual: float) -> tuple[Any, int]:
        """The `Approximation` for a later batch, and how many of its landmarks may then stay.

        `usual` is the mean of k(x, x) - k̂(x, x) over the earlier rows.
        """
        return approximation, approximation.features.rank

    @classmethod
    def within_memory(cls, problem: Problem) -> Self | None:
        """A setting to suggest when another solver does not fit in memory."""
        return cls() if cls.is_exact and fits(cls(), problem) else None

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        """The settings that `compare` tries by default."""
        return [cls()]


class StepwiseSolver(Solver):
    """A solver that a checkpoint can resume on any processor. Define `steps`."""

    @abstractmethod
    def steps(self, problem: Problem) -> Steps[Solution]:
        """A generator that returns the solution.

        Before a pass it yields the arrays that the pass depends on, alone or in a tuple, and goes
        on with those that it is sent back: `block = yield block`.
        """

    def solve(self, problem: Problem) -> Solution:
        return drive(self.steps(problem), problem)


def fits(solver: Solver, problem: Problem) -> bool:
    return problem.spare_memory(solver.plan(problem).memory) >= 0


def size_of(solver: Solver) -> int | None:
    return getattr(solver, solver.size_option) if solver.size_option else None


def gathered_bytes(problem: Problem) -> float:
    """The memory to hold the training rows, unless the caller already does."""
    rows = problem.rows
    return 0 if rows.whole is not None else 2 * rows.n_rows * rows.row_values * rows.dtype.itemsize
