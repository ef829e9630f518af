"""PCA of explicit features, which is all that Nyström and random Fourier features need."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
from dask.tokenize import tokenize

from ..backends.base import Backend
from ..data.arrays import FLOAT64, Array, Matrix, descending_eigh, epsilon, squared_norms
from ..data.moments import Moments
from ..errors import check_choice, check_count
from ..operators.covariance import feature_moments, scatter_product
from ..operators.features import (
    Features,
    FourierFeatures,
    KernelFeatures,
    MappedFeatures,
)
from ..operators.importance import poisson_subsample, weighted_gram
from ..operators.matrix import KernelMatrix
from ..operators.projection import Projection
from ..parallel import costs
from ..parallel.passes import Passes
from .base import Plan, Solution, Solver, size_of
from .krylov import block_size, corrected_guess
from .linear import principal_axes
from .problem import Problem

_MOST_PASSES = 5
_GUESSED_FEATURES = 384
_CHECKED_ROWS = 1000


@dataclass(frozen=True)
class Approximation:
    """k(x, y) ≈ f(x) diag(signs) f(y)ᵀ, where f(x) = features(x) @ whitener."""

    features: Features
    whitener: Array  # a matrix, or a number for a multiple of the identity
    signs: Array
    is_nested: bool = False  # whether the first j of f need only the first j features

    @classmethod
    def without_landmarks(cls, features: Features) -> "Approximation":
        """By features that need no landmarks."""
        return cls(features, features.scales(), np.ones(features.rank))

    @classmethod
    def from_map(cls, problem: Problem, function: Callable[[Matrix], Array]) -> "Approximation":
        """k(x, y) ≈ function(x)·function(y), for a function of a block of scaled rows.

        It sees the rows as the kernel does, through `problem.kernel.scaling`. It runs on many
        threads, and must be picklable to run on a cluster.
        """
        width = function(problem.kernel.scaling(problem.sample(1))).shape[1]
        return cls.without_landmarks(MappedFeatures(problem.kernel, function, width))

    def to_features(self, vectors: Array) -> Array:
        return np.dot(self.whitener, vectors)

    def from_features(self, vectors: Array) -> Array:
        return np.dot(self.whitener.T, vectors)

    def at(self, X: Matrix) -> Array:
        """f for a few rows, in float64."""
        features = replace(self.features, kernel=self.features.kernel.in_float64())
        return np.concatenate(
            [self.from_features(panel.T).T for _, panel in features.panels(X, Backend())]
        )

    def leading(self, count: int) -> "Approximation":
        """The approximation by its first `count` features, if they stand alone; otherwise all."""
        return self

    def pinned(self, passes: Passes) -> Self:
        """This approximation or, in a resumed fit, the one that the earlier run chose here."""
        if not isinstance(self.features, FourierFeatures):
            return self
        (frequencies,) = passes.pin("frequencies", [self.features.frequencies])
        return replace(self, features=replace(self.features, frequencies=frequencies))

    def is_well_conditioned(self) -> bool:
        sizes = squared_norms(np.atleast_2d(self.whitener).T)
        return bool(epsilon(FLOAT64) * sizes.max() * len(sizes) < 1e-3 * sizes.min())

    def late_whitening_error(self, solution: Solution, count: int) -> float:
        """How far, relatively, rounding in the unwhitened scatter may move a leading eigenvalue."""
        if not isinstance(self.features, KernelFeatures):
            return 0
        values, weights = solution.eigenvalues[:count], solution.projection.weights[:, :count]
        largest_entry = values[0] * abs(self.features.kernel.diagonal(self.features.points)).max()
        shifts = 4 * epsilon(FLOAT64) * largest_entry * squared_norms(weights.T)
        return float((shifts / values**2).max()) if values[-1] > 0 else np.inf

    def moments(self, matrix: KernelMatrix, *, whiten_first: bool = True) -> Moments:
        """The mean and scatter of f, in one pass.

        Whitening the sums afterwards saves two thirds of the work, but multiplies their rounding
        error by the condition number.
        """
        early = self.whitener if whiten_first and self.whitener.ndim else None
        n_rows, mean, scatter = feature_moments(matrix, self.features, early)
        if early is None:
            mean = self.from_features(mean)
            scatter = self.from_features(self.from_features(scatter).T)
        return Moments(n_rows, mean, scatter)

    def solution(self, values: Array, axes: Array, mean: Array) -> Solution:
        """From eigenvalues, axes Σ vᵢ f(xᵢ) and the mean of f."""
        axes, signed_mean = axes * self.signs[:, None], mean * self.signs
        weights, mean_weights = self.to_features(axes), self.to_features(signed_mean)
        mean_norm = float(mean @ signed_mean)
        return Solution(
            values, Projection(self.features, weights, mean @ axes, mean_weights, mean_norm)
        )

    def solve_moments(self, moments: Moments, count: int) -> Solution:
        if self.features.is_exact:
            return principal_axes(self.features, moments)
        values, vectors = descending_eigh(moments.scatter)
        root = vectors * np.sqrt(np.maximum(values, 0))
        if (self.signs < 0).any():
            # With scatter = R Rᵀ, the centred F J Fᵀ has the spectrum of Rᵀ J R, signs and all.
            values, vectors = descending_eigh((root.T * self.signs) @ root, count)
            root = root @ vectors
        return self.solution(values[:count], root[:, :count], moments.mean)


class LowRankSolver(Solver):
    """A solver that replaces the kernel by finitely many features. Define `approximate`.

    It then runs in bounded memory, on a cluster and in `partial_fit`, and its error is estimated.
    Name the option that holds the number of features in `size_option`, or define `rank`.
    """

    can_stream = True
    method = "auto"
    has_nested_features = False

    @abstractmethod
    def approximate(self, problem: Problem) -> Approximation:
        """The features to use for this problem."""

    def rank(self, problem: Problem) -> int:
        """The number of features, for the forecast of time and memory. Also checks the options."""
        return check_count(self.size_option, size_of(self)) if self.size_option else 0

    def typical_error(self, problem: Problem, sampled: Moments) -> float:
        """The rough relative error of the approximation, given its moments on a sample."""
        return float(len(sampled.mean) ** -0.5)

    def start_stream(self, problem: Problem) -> Approximation:
        return self.approximate(problem)

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        count = problem.n_components
        sizes = [size for size in (100, 300, 1000) if size >= 2 * count] or [2 * count, 4 * count]
        return [cls().set_params(**{str(cls.size_option): size}) for size in sizes]

    def plan(self, problem: Problem) -> Plan:
        check_choice("method", self.method, ("auto", "covariance", "iterative"))
        rank = self.rank(problem)
        direct, iterative = self._route_costs(problem, rank)
        iterates = self._iterates(problem, rank)
        projecting = problem.pass_cost(problem.n_samples * rank, problem.n_components)
        time = (iterative if iterates else direct) + projecting
        memory = costs.square_bytes(rank, 10) + 4 * rank * problem.rows.row_bytes
        return Plan(self.name, memory, 1, time)

    def _iterates(self, problem: Problem, rank: int) -> bool:
        """Decided by shapes alone, so that chunking and memory cannot change the answer."""
        if not problem.kernel.base.positive_definite or 3 * block_size(problem.n_components) > rank:
            return False
        direct, iterative = self._route_costs(problem, rank)
        cheaper = direct > max(iterative, costs.NOT_WORTH_SAVING_NS)
        return self.method == "iterative" or (self.method == "auto" and cheaper)

    def _route_costs(self, problem: Problem, rank: int) -> tuple[float, float]:
        """Nanoseconds for the one-pass covariance, and for iterating on a few vectors."""

        def covariance(n_rows: int, size: int) -> float:
            scatter = costs.scatter_ns(n_rows, size) / problem.matrix.runner.speed_up
            return problem.pass_cost(n_rows * size) + scatter + costs.eigh_ns(size, size)

        size, width = problem.n_samples, block_size(problem.n_components)
        guessed = min(rank, _guess_size(width)) if self.has_nested_features else rank
        # Later eigenvalues lie closer together, and more often need a second pass.
        products = (1.3 + problem.n_components / 50) * problem.pass_cost(size * rank, 2 * width + 2)
        return covariance(size, rank), products + covariance(
            _pilot_size(problem, rank, guessed), guessed
        )

    def solve(self, problem: Problem) -> Solution:
        return self.components(problem, self.approximate(problem).pinned(problem.passes))[0]

    def components(
        self, problem: Problem, approximation: Approximation, n_spare: int = 0
    ) -> tuple[Solution, float]:
        """The approximation's own leading eigenpairs, and the relative error of their values.

        With `n_spare` there are at least about that many more, and they are found more exactly.
        """
        rank, count = approximation.features.rank, problem.n_components
        if self._iterates(problem, rank) and (
            iterated := self._iterate(problem, approximation, n_spare)
        ):
            return iterated
        worthwhile = self._route_costs(problem, rank)[0] > costs.NOT_WORTH_SAVING_NS / 10
        if worthwhile and not problem.wants_all and approximation.is_well_conditioned():
            moments = approximation.moments(problem.matrix, whiten_first=False)
            found = approximation.solve_moments(moments, count + 6 * n_spare)
            error = approximation.late_whitening_error(found, count)
            if error <= (problem.tol or 1e-5) / 100:
                return found, error
        moments = approximation.moments(problem.matrix)
        return approximation.solve_moments(moments, count + 6 * n_spare), 0

    def _iterate(
        self, problem: Problem, approximation: Approximation, n_spare: int
    ) -> tuple[Solution, float] | None:
        """Refine a sample's leading axes on all rows, in O(N m (d + k)) a pass.

        Returns None where the covariance route turns out safer or cheaper.
        """
        count, features, size = problem.n_components, approximation.features, problem.n_samples
        width, rank = block_size(count + max(0, n_spare - 4)), len(approximation.signs)
        head = approximation.leading(_guess_size(width))
        pilot = problem.on_sample(_pilot_size(problem, features.rank, head.features.rank))
        sampled = head.moments(pilot.matrix, whiten_first=not head.is_well_conditioned())
        values, axes = descending_eigh(sampled.scatter)
        per_row = values.sum() / sampled.n_rows
        if len(values) < 2 * width or values[count - 1] <= 8 * per_row:
            return None
        # The guess's relative error: from sampling, and from the features that it lacks.
        lacking = values[len(values) // 2] / values[count - 1] * (len(values) < rank)
        guess_error = 0.3 * np.sqrt(per_row / values[count - 1]) + lacking
        typical = self.typical_error(pilot, sampled) * (len(values) / rank) ** 2
        tol = float(np.clip(typical / 15, 1e-12, 3e-4))
        if n_spare and (problem.tol or problem.score_tol):
            tol = 0.3 / problem.error_over_tolerance(1, 1)
        matrix = problem.matrix if problem.matrix.survey else problem.matrix.surveyed(_CHECKED_ROWS)
        mean = sampled.mean

        def apply(matrix: KernelMatrix, block: Array) -> Array:
            nonlocal mean
            own = approximation.to_features(block)
            token = (
                tokenize(block, approximation.whitener) if matrix.runner.passes.checkpoint else ""
            )
            _, weights, centre = matrix.runner.passes.pin(
                "weights", [token, own, mean @ block[: len(mean)]], lambda of, *_: of == token
            )
            product, raw_mean = scatter_product(matrix, features, weights, centre)
            mean = approximation.from_features(raw_mean)
            return approximation.from_features(product)

        guess, start = sampled.scatter * (size / sampled.n_rows), axes[:, :width]
        if len(start) < rank:  # the sample also gives the axes' parts along the other features
            start = np.pad(start, [(0, rank - len(start)), (0, 0)])
            on_pilot = partial(apply, pilot.matrix)
            start = next(corrected_guess(on_pilot, sampled.scatter, start))[0].vectors
        for ritz, guessed in islice(
            corrected_guess(partial(apply, matrix), guess, start, problem.passes), _MOST_PASSES
        ):
            if (error := float((guess_error * guessed / abs(ritz.values))[:count].max())) <= tol:
                kept = slice(width if n_spare else count)
                found = ritz.vectors[:, kept] * np.sqrt(abs(ritz.values[kept]))
                solution = approximation.solution(ritz.values[kept], found, mean)
                unseen = _largest_unseen(matrix, approximation, solution, ritz.vectors, mean)
                return (solution, error) if unseen < ritz.values[count - 1] else None
        return None


def _largest_unseen(
    matrix: KernelMatrix, approximation: Approximation, solution: Solution, axes: Array, mean: Array
) -> float:
    """The largest variance, outside these axes, that rows too rare for a pilot sample carry."""
    drawn, _ = matrix.witnesses()
    unit = solution.projection.times(abs(solution.eigenvalues) ** -0.5)
    small = matrix.on_rows(drawn.rows)
    errors = unit.error_map("").collect(small.rows, small.runner)[:, -1] + 1e-300
    chosen, weights = poisson_subsample(drawn, errors, 100, matrix.sample.seed + 3)
    outside = approximation.at(drawn.rows[chosen]) - mean
    outside -= outside @ axes @ axes.T
    gram = weighted_gram(outside @ outside.T, weights, drawn.own[chosen])
    return float(np.linalg.eigvalsh(gram)[-1]) / 1.5  # which sampling overstates


def _guess_size(width: int) -> int:
    return max(_GUESSED_FEATURES, 8 * width)


def _pilot_size(problem: Problem, rank: int, n_guessed: int) -> int:
    """Enough rows to find the axes, at a fraction of the cost of a pass."""
    wanted = np.clip(
        problem.n_samples * rank / (25 * n_guessed or 1), 8000, problem.n_samples // 5 + 8000
    )
    return problem.matrix.sample.capped(int(wanted), least=2 * n_guessed)
