"""Random Fourier features."""

import numpy as np
from scipy import special

from ..arrays import Array, round_up, spans
from ..engine.features import FourierFeatures
from ..engine.moments import Moments
from ..errors import InputError
from ..kernels.radial import RadialKernel
from ..problem import Problem
from .base import Plan, check_choice, check_count
from .low_rank import Approximation, LowRankSolver

_MOST_SOBOL_COLUMNS = 21_200


def _iid(count: int, n_columns: int, rng: np.random.Generator) -> tuple[Array, Array]:
    return rng.standard_normal((count, n_columns)), rng.random(count)


def _orthogonal(count: int, n_columns: int, rng: np.random.Generator) -> tuple[Array, Array]:
    normal, uniform = _iid(count, n_columns, rng)
    for group in spans(count, n_columns):
        directions, triangle = np.linalg.qr(normal[group].T)
        # Rows keep their chi-distributed lengths. With unit lengths the kernel would be another.
        lengths = np.linalg.norm(normal[group], axis=1) * np.sign(triangle.diagonal())
        normal[group] = (directions * lengths).T
    return normal, uniform


def _sobol(count: int, n_columns: int, rng: np.random.Generator) -> tuple[Array, Array]:
    from scipy.stats import qmc

    if n_columns > _MOST_SOBOL_COLUMNS:
        raise InputError(
            f"Sobol points have at most {_MOST_SOBOL_COLUMNS} columns. Use sampling='orthogonal'."
        )
    points = qmc.Sobol(n_columns + 1, rng=rng).random_base2((count - 1).bit_length())[:count]
    points += 2.0**-31  # the middle of each cell, so that none is 0
    return special.ndtri(points[:, :-1]), points[:, -1]


_SAMPLINGS = {"orthogonal": _orthogonal, "sobol": _sobol, "iid": _iid}


class RandomFourier(LowRankSolver):
    """PCA of paired sines and cosines, for the RBF, Laplacian and Matérn kernels.

    The error falls as 1/√n_features, far more slowly than Nyström's. In return the features do
    not depend on the data, and the model holds no training rows.

    Parameters
    ----------
    n_features : int, default=1000
        Sines and cosines together. An odd number is rounded up.
    sampling : {"orthogonal", "sobol", "iid"}, default="orthogonal"
        How frequencies are drawn. All three are unbiased.
    method : {"auto", "covariance", "iterative"}, default="auto"
        As for `Nystrom`.
    """

    name = "fourier"
    _advice = "Raise n_features, or use solver='auto' or solver='nystrom'."

    def __init__(self, n_features: int = 1000, sampling: str = "orthogonal", method: str = "auto"):
        self.n_features = n_features
        self.sampling = sampling
        self.method = method

    def _rank(self, problem: Problem) -> int:
        if not isinstance(problem.space.kernel, RadialKernel):
            raise InputError(
                "solver='fourier' needs the rbf, laplacian or matern kernel. For this one use "
                "'nystrom', 'block_lanczos', 'lanczos' or 'exact'."
            )
        check_choice("sampling", self.sampling, tuple(_SAMPLINGS))
        return round_up(check_count("n_features", self.n_features), 2)

    def _has_fixed_features(self) -> bool:
        return True

    def _plan(self, problem: Problem) -> Plan:
        plan = super()._plan(problem)
        frequencies = 4 * self._rank(problem) * problem.rows.n_columns  # dense, even if X is not
        return plan._replace(memory=plan.memory + 4 * frequencies)

    def _approximate(self, problem: Problem) -> Approximation:
        count, kernel = self._rank(problem) // 2, problem.space.kernel
        assert isinstance(kernel, RadialKernel)
        draws = _SAMPLINGS[self.sampling](count, problem.rows.n_columns, problem.rng("fourier"))
        features = FourierFeatures(problem.space, kernel._frequencies(*draws).T.copy())
        return Approximation(features, np.array(count**-0.5), np.ones(2 * count))

    def _own_error(self, problem: Problem, sampled: Moments) -> float:
        return float(len(sampled.mean) ** -0.5)
