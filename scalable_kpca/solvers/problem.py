"""What a solver is asked."""

from dataclasses import dataclass, replace

import numpy as np

from ..backends.base import Backend
from ..backends.choice import cpu_backend
from ..data.arrays import Matrix
from ..data.rows import Rows
from ..operators.gram import CentredGram
from ..operators.matrix import KernelMatrix
from ..operators.scaled_kernel import ScaledKernel
from ..parallel import costs
from ..parallel.passes import Passes


@dataclass(frozen=True)
class Problem:
    """A kernel matrix, and what is wanted of it. Passes are run by the matrix, not by the problem.

    Attributes
    ----------
    n_samples, n_features : int
        The numbers of training rows and columns.
    kernel : ScaledKernel
        `kernel.matrix(X, Y)` and `kernel.diagonal(X)` take rows in the input's units.
        `kernel.base` is the `Kernel` itself, with gamma settled.
    n_components : int
        How many of the largest eigenpairs are wanted. At most `n_samples`.
    tol : float or None
        The largest relative eigenvalue error wanted; 0 for working precision.
    score_tol : float or None
        The largest relative error wanted in a component's training scores.
    variance_tol : float or None
        The largest share of the exact components' variance that may be missed.
    max_iter : int or None
        The user's limit on iterations.
    wants_all : bool
        The user named no count, so `n_components` is only a ceiling.
    is_narrow : bool
        The kernel links hardly any two rows.
    is_wide : bool
        The rows are one cloud that spreads over hundreds of dimensions, as embeddings do.
    """

    matrix: KernelMatrix
    n_components: int
    tol: float | None = None
    max_iter: int | None = None
    wants_all: bool = False
    is_narrow: bool = False
    score_tol: float | None = None
    variance_tol: float | None = None
    is_wide: bool = False

    @property
    def rows(self) -> Rows:
        return self.matrix.rows

    @property
    def kernel(self) -> ScaledKernel:
        return self.matrix.kernel

    @property
    def n_samples(self) -> int:
        return self.matrix.size

    @property
    def n_features(self) -> int:
        return self.rows.n_columns

    @property
    def seed(self) -> int:
        return self.matrix.sample.seed

    @property
    def passes(self) -> Passes:
        return self.matrix.runner.passes

    @property
    def value_cost(self) -> float:
        """Rough nanoseconds for one kernel value on one core."""
        return self.matrix.value_ns

    @property
    def tolerances(self) -> list[float]:
        """Those that were given."""
        return [each for each in (self.tol, self.score_tol, self.variance_tol) if each is not None]

    @property
    def has_tolerance(self) -> bool:
        return any(self.tolerances)

    @property
    def wants_all_digits(self) -> bool:
        return min(self.tolerances, default=0) == 0

    @property
    def tolerance(self) -> float:
        """The eigenvalue error at which they all hold, about. 0 for working precision."""
        return 0 if self.wants_all_digits else 1 / self.error_over_tolerance(1, 1)

    @property
    def wants_only_variance(self) -> bool:
        return self.tol is None and self.score_tol is None and bool(self.variance_tol)

    def error_over_tolerance(
        self, eigenvalue_error: float, score_error: float, variance_error: float | None = None
    ) -> float:
        """By what factor an eigenvalue error must fall for all the tolerances to hold."""
        # It goes as the square of the scores' error, and bounds the variance that is missed.
        missed = eigenvalue_error if variance_error is None else variance_error
        by_scores = (score_error / self.score_tol) ** 2 if self.score_tol else 0
        by_variance = missed / self.variance_tol if self.variance_tol else 0
        return float(max(eigenvalue_error / self.tol if self.tol else 0, by_scores, by_variance))

    def pass_cost(self, n_values: float, n_vectors: float = 0) -> float:
        """Rough nanoseconds to make this many kernel values and multiply them by some vectors."""
        work = n_values * self.value_cost + costs.product_ns(1, n_values, n_vectors)
        return work / self.matrix.runner.speed_up

    def host_backend(self, n_landmarks: int) -> Backend:
        """For work in this process: compiled, if a pass at so many landmarks or the fit will be."""
        return cpu_backend(max(self.n_samples * n_landmarks, self.matrix.runner.fit_values))

    def spare_memory(self, needed: float) -> float:
        """The bytes of `memory_limit` left beside `needed`. Negative if it does not fit."""
        return self.matrix.runner.budget.spare(needed)

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend only on `random_state` and `purpose`."""
        return self.matrix.sample.rng(purpose)

    def sample(self, count: int) -> Matrix:
        """Up to `count` training rows, at most 100,000, in one random order."""
        return self.matrix.sample.first(count)

    def gram(self, n_passes: int = 10) -> CentredGram:
        """The centred Gram matrix as a scipy `LinearOperator`. This gathers the training rows.

        `n_passes` is a guess at how often it will be applied.
        """
        return CentredGram(self.matrix, n_passes)

    def on_sample(self, count: int) -> "Problem":
        """The same problem on `sample(count)`. Its passes are not counted."""
        return replace(self, matrix=self.matrix.on_sample(count))
