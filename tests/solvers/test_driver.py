"""What a checkpoint does for a solver of the user's own."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from scalable_kpca.solvers import Approximation, LowRankSolver, Solution, StepwiseSolver

from ..reference import Naive, eigenvalue_error, gaussian
from ..table import rbf


class PowerIteration(StepwiseSolver):
    """Starts from unseeded noise, which stands for the rounding of another processor."""

    is_exact = True

    def __init__(self, container=tuple):
        self.container = container

    def steps(self, problem):
        gram, image = problem.gram(), np.random.default_rng().normal(size=(problem.n_samples, 20))
        for _ in range(12):
            block = np.linalg.qr(image)[0]
            state = yield {0: block} if self.container is dict else self.container([block])
            block, image = state[0], gram @ state[0]
        values, vectors = np.linalg.eigh(block.T @ image)
        return Solution.from_eigenvectors(gram, values[-4:], block @ vectors[:, -4:])


@pytest.mark.parametrize("container", [tuple, list, dict])
def test_a_second_run_goes_on_from_the_first_runs_choices(container, tmp_path):
    X, solver = gaussian(200, 5), PowerIteration(container)
    first, again = (rbf(solver, checkpoint=tmp_path).fit(X) for _ in range(2))
    assert eigenvalue_error(first.eigenvalues_, Naive(X, 4).values) < 1e-8
    assert (again.eigenvectors_ == first.eigenvectors_).all()
    assert (rbf(solver).fit(X).eigenvectors_ != first.eigenvectors_).any()


@dataclass
class Columns:
    scales: np.ndarray = field(init=False, default_factory=lambda: np.ones(5))

    def __call__(self, X):
        return X * self.scales


class ByColumns(LowRankSolver):
    def approximate(self, problem):
        return Approximation.from_map(problem, Columns())


def test_a_feature_map_may_be_any_dataclass(tmp_path):
    X = gaussian(200, 5)
    fitted = rbf(ByColumns(), kernel="linear", checkpoint=tmp_path).fit(X)
    assert eigenvalue_error(fitted.eigenvalues_, Naive(X, 4, kernel="linear").values) < 1e-10
