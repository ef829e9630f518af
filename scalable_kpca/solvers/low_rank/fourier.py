"""Random Fourier features."""

from typing import Self

import numpy as np
from scipy import sparse, special

from ...data.arrays import Array
from ...errors import InputError, SettingError, check_choice, check_count
from ...operators.features import Features, FourierFeatures, frequencies_per_term
from ...parallel.spans import round_up, spans
from ..planning.low_rank import plan_fourier
from ..planning.schedule import Plan
from ..problem import Problem
from .approximation import Approximation
from .solver import LowRankSolver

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
    points += 2.0**-31  # This is the middle of each cell, so that none is 0.
    return special.ndtri(points[:, :-1]), points[:, -1]


_SAMPLINGS = {"orthogonal": _orthogonal, "sobol": _sobol, "iid": _iid}


def _without_spectrum(problem: Problem) -> list[str]:
    leaves = problem.kernel.base.leaf_kernels()
    return [type(k).__name__ for k in leaves if not k.frequencies and k.pairing != "constant"]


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
    size_option = "n_features"
    has_fixed_features = True
    advice = "Raise n_features, or use solver='auto' or solver='nystrom'."

    def __init__(self, n_features: int = 1000, sampling: str = "orthogonal", method: str = "auto"):
        self.n_features = n_features
        self.sampling = sampling
        self.method = method

    def rank(self, problem: Problem) -> int:
        if lacking := _without_spectrum(problem):
            raise SettingError(
                "solver='fourier' needs the rbf, laplacian or matern kernel, or sums and products "
                f"of those. {lacking[0]} has no Fourier features: use 'nystrom', 'block_lanczos', "
                "'lanczos' or 'exact'."
            )
        check_choice("sampling", self.sampling, tuple(_SAMPLINGS))
        return round_up(check_count("n_features", self.n_features), 2)

    @classmethod
    def ladder(cls, problem: Problem) -> list[Self]:
        settings = super().ladder(problem)
        # One setting is enough to show why a kernel has no such features.
        return settings[-1:] if _without_spectrum(problem) else settings

    def plan(self, problem: Problem) -> Plan:
        return plan_fourier(problem.workload, self.request(problem))

    def can_continue(self, problem: Problem, features: Features) -> bool:
        return features.is_random and features.rank == self.rank(problem)

    def approximate(self, problem: Problem) -> Approximation:
        count = self.rank(problem) // 2
        width = problem.n_features
        sample = _SAMPLINGS[self.sampling]
        rng = problem.rng("fourier")
        terms = problem.kernel.base.expanded()
        if count < len(terms):
            raise SettingError(f"Raise n_features to at least {2 * len(terms)}, two for each term.")
        # A sum of kernels shares out the frequencies, and a product adds those of its factors.
        shares = frequencies_per_term(problem.kernel.base, count)
        blocks = []
        for term, share in zip(terms, shares, strict=True):
            block = np.zeros((share, width))
            for leaf in term:
                if leaf.frequencies:
                    drawn = leaf.frequencies(*sample(share, int(leaf.view_width(width)), rng))
                    block += drawn @ leaf.view_of(sparse.eye(width, format="csr")).T
            blocks.append(block)
        frequencies = np.vstack(blocks).T.copy()
        return Approximation.without_landmarks(FourierFeatures(problem.kernel, frequencies))
