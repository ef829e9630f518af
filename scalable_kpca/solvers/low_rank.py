"""PCA of explicit features, which is all that Nyström and random Fourier features need."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ..arrays import FLOAT64, Array, descending_eigh, epsilon, squared_norms
from ..engine.covariance import feature_moments, scatter_product
from ..engine.features import Features, KernelFeatures
from ..engine.moments import Moments
from ..problem import Problem
from ..projection import Projection
from .base import Plan, Solution, Solver, check_choice
from .krylov import block_size, corrected_guess

_EXPECTED_PASSES = 1
_MOST_PASSES = 5
# Below this much work the covariance route is taken for being exact, whatever it costs.
_NOT_WORTH_SAVING_NS = 3e8


@dataclass(frozen=True)
class Approximation:
    """k(x, y) ≈ f(x) diag(signs) f(y)ᵀ, where f(x) = features(x) @ whitener."""

    features: Features
    whitener: Array  # a matrix, or a number for a multiple of the identity
    signs: Array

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
        largest_entry = values[0] * abs(self.features.space.diagonal(self.features.points)).max()
        shifts = 4 * epsilon(FLOAT64) * largest_entry * squared_norms(weights.T)
        return bool(values[-1] > 0 and (shifts <= 1e-7 * values**2).all())

    def moments(self, problem: Problem, *, whiten_first: bool = True) -> Moments:
        """The mean and scatter of f, in one pass.

        Whitening the sums afterwards saves two thirds of the work, but multiplies their rounding
        error by the condition number.
        """
        early = self.whitener if whiten_first and self.whitener.ndim else None
        rows, runner = problem.rows, problem.runner
        n_rows, mean, scatter = problem.passes.run(
            ("covariance", self.features, self.whitener, whiten_first),
            lambda: feature_moments(rows, self.features, early, runner, "feature covariance"),
        )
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
    """A solver that replaces the kernel by finitely many features."""

    method: str

    @abstractmethod
    def _rank(self, problem: Problem) -> int:
        """The number of features. Also checks the options."""

    @abstractmethod
    def _approximate(self, problem: Problem) -> Approximation: ...

    @abstractmethod
    def _own_error(self, problem: Problem, sampled: Moments) -> float:
        """The rough relative error of the approximation itself."""

    def _plan(self, problem: Problem) -> Plan:
        check_choice("method", self.method, ("auto", "covariance", "iterative"))
        rank = self._rank(problem)
        direct, iterative = _route_costs(problem, rank)
        iterates = self._iterates(problem, rank)
        projecting = problem.n_samples * rank * (problem.value_cost + problem.n_components / 20)
        time = (iterative if iterates else direct) + projecting + 0.4 * rank**3
        memory = 8 * 10 * rank**2 + 4 * rank * problem.rows.row_bytes
        return Plan(self.name, memory, _EXPECTED_PASSES if iterates else 1, time)

    def _iterates(self, problem: Problem, rank: int) -> bool:
        """Decided by shapes alone, so that chunking and memory cannot change the answer."""
        if (
            not problem.space.kernel.positive_definite
            or 2 * block_size(problem.n_components) > rank
        ):
            return False
        direct, iterative = _route_costs(problem, rank)
        cheaper = direct > max(iterative, _NOT_WORTH_SAVING_NS)
        return self.method == "iterative" or (self.method == "auto" and cheaper)

    def solve(self, problem: Problem) -> Solution:
        rank = self._rank(problem)
        approximation = self._approximate(problem)
        if self._iterates(problem, rank) and (found := self._iterate(problem, approximation)):
            return found
        count = problem.n_components
        worthwhile = _route_costs(problem, rank)[0] > _NOT_WORTH_SAVING_NS / 10
        if worthwhile and not problem.wants_all and approximation.is_well_conditioned():
            moments = approximation.moments(problem, whiten_first=False)
            found = approximation.solve_moments(moments, count)
            if approximation.survives_late_whitening(found):
                return found
        return approximation.solve_moments(approximation.moments(problem), count)

    def _iterate(self, problem: Problem, approximation: Approximation) -> Solution | None:
        """Refine a sample's leading axes on all rows, in O(N m (d + k)) a pass.

        Returns None where the covariance route turns out safer or cheaper.
        """
        count, features = problem.n_components, approximation.features
        width = block_size(count)
        pilot = problem.on_sample(_pilot_size(problem, features.rank))
        sampled = approximation.moments(pilot, whiten_first=not approximation.is_well_conditioned())
        values, axes = descending_eigh(sampled.scatter)
        # A component that a few rows carry could be absent from the sample, and then never found.
        per_row = values.sum() / sampled.n_rows
        if len(values) < 2 * width or values[count - 1] <= 8 * per_row:
            return None
        pilot_error = np.sqrt(per_row / values[count - 1])  # relative, from sampling
        tol = float(np.clip(self._own_error(pilot, sampled) / 4, 1e-12, 1e-3))
        mean = sampled.mean

        def apply(block: Array) -> Array:
            nonlocal mean
            weights, label = approximation.to_features(block), f"pass {problem.passes.count + 1}"
            centre = sampled.mean @ block
            product, raw_mean = problem.passes.run(
                ("scatter", features, weights),
                lambda: scatter_product(
                    problem.rows, features, weights, centre, problem.runner, label
                ),
            )
            mean = approximation.from_features(raw_mean)
            return approximation.from_features(product)

        guess = sampled.scatter * (problem.n_samples / sampled.n_rows)
        for ritz, guessed in islice(corrected_guess(apply, guess, axes[:, :width]), _MOST_PASSES):
            if (pilot_error * guessed[:count] <= tol * ritz.values[:count]).all():
                found = ritz.vectors[:, :count] * np.sqrt(ritz.values[:count])
                return approximation.solution(ritz.values[:count], found, mean)
        return None


def _pilot_size(problem: Problem, rank: int) -> int:
    return problem.sample.affordable(8000, least=2 * rank)


def _route_costs(problem: Problem, rank: int) -> tuple[float, float]:
    """Nanoseconds for the one-pass covariance, and for iterating on a few vectors."""
    covariance = rank * (problem.value_cost + rank / 35)
    product = rank * (problem.value_cost + (block_size(problem.n_components) + 1) / 10)
    pilot = _pilot_size(problem, rank) * covariance
    # Later eigenvalues lie closer together, and more often need a second pass.
    passes = _EXPECTED_PASSES + 0.3 + problem.n_components / 50
    return problem.n_samples * covariance, problem.n_samples * passes * product + pilot
