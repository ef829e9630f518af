"""PCA of explicit features, which is all that Nyström and random Fourier features need."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from ..data.arrays import FLOAT64, Array, Matrix, descending_eigh, epsilon, squared_norms
from ..data.moments import Moments
from ..errors import check_choice, check_count
from ..operators.covariance import feature_moments, scatter_product
from ..operators.features import Features, KernelFeatures, MappedFeatures
from ..operators.matrix import KernelMatrix
from ..operators.projection import Projection
from ..parallel import costs
from .base import Plan, Solution, Solver, size_of
from .krylov import block_size, corrected_guess
from .problem import Problem

_MOST_PASSES = 5


@dataclass(frozen=True)
class Approximation:
    """k(x, y) ≈ f(x) diag(signs) f(y)ᵀ, where f(x) = features(x) @ whitener."""

    features: Features
    whitener: Array  # a matrix, or a number for a multiple of the identity
    signs: Array

    @classmethod
    def from_map(cls, problem: Problem, function: Callable[[Matrix], Array]) -> "Approximation":
        """k(x, y) ≈ function(x)·function(y), for a function of a block of scaled rows.

        It sees the rows as the kernel does, through `problem.kernel.scaling`. It runs on many
        threads, and must be picklable to run on a cluster.
        """
        width = function(problem.kernel.scaling(problem.sample(1))).shape[1]
        return cls(MappedFeatures(problem.kernel, function, width), np.array(1.0), np.ones(width))

    def to_features(self, vectors: Array) -> Array:
        return np.dot(self.whitener, vectors)

    def from_features(self, vectors: Array) -> Array:
        return np.dot(self.whitener.T, vectors)

    def is_well_conditioned(self) -> bool:
        sizes = squared_norms(np.atleast_2d(self.whitener).T)
        return bool(epsilon(FLOAT64) * sizes.max() < 1e-4 * sizes.min())

    def survives_late_whitening(self, solution: Solution) -> bool:
        """Whether rounding in the unwhitened scatter moves no eigenvalue by more than 1e-7."""
        if not isinstance(self.features, KernelFeatures):
            return True
        values, weights = solution.eigenvalues, solution.projection.weights
        largest_entry = values[0] * abs(self.features.kernel.diagonal(self.features.points)).max()
        shifts = 4 * epsilon(FLOAT64) * largest_entry * squared_norms(weights.T)
        return bool(values[-1] > 0 and (shifts <= 1e-7 * values**2).all())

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
        return Moments(int(n_rows), mean, scatter)

    def solution(self, values: Array, axes: Array, mean: Array) -> Solution:
        """From eigenvalues, axes Σ vᵢ f(xᵢ) and the mean of f."""
        axes, signed_mean = axes * self.signs[:, None], mean * self.signs
        weights, mean_weights = self.to_features(axes), self.to_features(signed_mean)
        mean_norm = float(mean @ signed_mean)
        return Solution(
            values, Projection(self.features, weights, mean @ axes, mean_weights, mean_norm)
        )

    def solve_moments(self, moments: Moments, count: int) -> Solution:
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
        direct, iterative = _route_costs(problem, rank)
        iterates = self._iterates(problem, rank)
        projecting = problem.pass_cost(problem.n_samples * rank, problem.n_components)
        time = (iterative if iterates else direct) + projecting + costs.eigh_ns(rank, rank)
        memory = costs.square_bytes(rank, 10) + 4 * rank * problem.rows.row_bytes
        return Plan(self.name, memory, 1, time)

    def _iterates(self, problem: Problem, rank: int) -> bool:
        """Decided by shapes alone, so that chunking and memory cannot change the answer."""
        if not problem.kernel.base.positive_definite or 2 * block_size(problem.n_components) > rank:
            return False
        direct, iterative = _route_costs(problem, rank)
        cheaper = direct > max(iterative, costs.NOT_WORTH_SAVING_NS)
        return self.method == "iterative" or (self.method == "auto" and cheaper)

    def solve(self, problem: Problem) -> Solution:
        rank = self.rank(problem)
        approximation = self.approximate(problem)
        if self._iterates(problem, rank) and (found := self._iterate(problem, approximation)):
            return found
        count = problem.n_components
        worthwhile = _route_costs(problem, rank)[0] > costs.NOT_WORTH_SAVING_NS / 10
        if worthwhile and not problem.wants_all and approximation.is_well_conditioned():
            moments = approximation.moments(problem.matrix, whiten_first=False)
            found = approximation.solve_moments(moments, count)
            if approximation.survives_late_whitening(found):
                return found
        return approximation.solve_moments(approximation.moments(problem.matrix), count)

    def _iterate(self, problem: Problem, approximation: Approximation) -> Solution | None:
        """Refine a sample's leading axes on all rows, in O(N m (d + k)) a pass.

        Returns None where the covariance route turns out safer or cheaper.
        """
        count, features = problem.n_components, approximation.features
        width = block_size(count)
        pilot = problem.on_sample(_pilot_size(problem, features.rank))
        sampled = approximation.moments(
            pilot.matrix, whiten_first=not approximation.is_well_conditioned()
        )
        values, axes = descending_eigh(sampled.scatter)
        # A component that a few rows carry could be absent from the sample, and then never found.
        per_row = values.sum() / sampled.n_rows
        if len(values) < 2 * width or values[count - 1] <= 8 * per_row:
            return None
        pilot_error = np.sqrt(per_row / values[count - 1])  # relative, from sampling
        tol = float(np.clip(self.typical_error(pilot, sampled) / 4, 1e-12, 1e-3))
        mean = sampled.mean

        def apply(block: Array) -> Array:
            nonlocal mean
            weights, centre = approximation.to_features(block), sampled.mean @ block
            product, raw_mean = scatter_product(problem.matrix, features, weights, centre)
            mean = approximation.from_features(raw_mean)
            return approximation.from_features(product)

        guess = sampled.scatter * (problem.n_samples / sampled.n_rows)
        for ritz, guessed in islice(corrected_guess(apply, guess, axes[:, :width]), _MOST_PASSES):
            if (pilot_error * guessed[:count] <= tol * ritz.values[:count]).all():
                found = ritz.vectors[:, :count] * np.sqrt(ritz.values[:count])
                return approximation.solution(ritz.values[:count], found, mean)
        return None


def _pilot_size(problem: Problem, rank: int) -> int:
    return problem.matrix.sample.capped(8000, least=2 * rank)


def _route_costs(problem: Problem, rank: int) -> tuple[float, float]:
    """Nanoseconds for the one-pass covariance, and for iterating on a few vectors."""
    covariance = (
        problem.pass_cost(rank) + costs.scatter_ns(1, rank) / problem.matrix.runner.speed_up
    )
    product = problem.pass_cost(rank, 2 * (block_size(problem.n_components) + 1))
    pilot = _pilot_size(problem, rank) * covariance
    # Later eigenvalues lie closer together, and more often need a second pass.
    passes = 1.3 + problem.n_components / 50
    return problem.n_samples * covariance, problem.n_samples * passes * product + pilot
