"""Gamma and the number of components for a purpose: one fit of a sample for each gamma, scored."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..data.arrays import Array, Matrix
from ..data.names import counted
from ..errors import KernelOverflowError, KernelPCAWarning, RoundingError
from ..estimators.kernel_pca import KernelPCA
from ..kernels import Kernel
from ..operators.matrix import KernelMatrix
from ..parallel import costs
from ..parallel.jobs import job
from ..parallel.spans import spans
from ..solvers import Nystrom, Problem, Solution
from ..solvers.driver import Steps
from .targets import METRICS, Target

PREDICTED_ROWS = 10_000
_PICTURED_ROWS = 2000
MOST_COMPONENTS = 512
_MOST_LANDMARKS = 1000
_N_NEIGHBOURS = 10
_SIZES = np.round(2 ** np.arange(0, 10, 0.5)).astype(int)
_MANY = 64  # components
_AS_GOOD = 1e-3  # fewer components are worth so much of the score


class Trials(NamedTuple):
    scores: Array  # a row for each gamma, and a column for each size
    sizes: Array  # numbers of components
    column: str  # the name of the score

    @property
    def meaning(self) -> str:
        is_predicted = self.column in METRICS
        return f"cross-validated {METRICS[self.column]}" if is_predicted else self.column

    @property
    def _places(self) -> Array:
        fewest = (self.scores >= self.scores.max(axis=1, keepdims=True) - _AS_GOOD).argmax(axis=1)
        # Where many help, the rows set the limit, and the final model has more rows than a fold.
        return np.minimum(fewest + (self.sizes[fewest] >= _MANY), len(self.sizes) - 1)

    @property
    def counts(self) -> Array:
        return self.sizes[self._places]

    @property
    def merits(self) -> Array:
        return self.scores[np.arange(len(self.scores)), self._places]

    @property
    def best(self) -> int:
        is_worse = self.merits < self.merits.max() - _AS_GOOD
        return int(np.lexsort((-self.merits, self.counts, is_worse))[0])

    def verdict(self, best: int, at_gamma: str) -> str:
        count = self.counts[best]
        cap = ", the most that tune tries" if count == MOST_COMPONENTS else ""
        return (
            f"With {counted(count, 'component')}{at_gamma}{cap}, the {self.meaning} is "
            f"{self.merits[best]:.3f}."
        )

    def draw(self, ax: Any, best: int, at_gamma: str) -> None:
        ax.semilogx(self.sizes, self.scores[best], "o-", ms=4, label="a linear model on the scores")
        ax.axvline(self.counts[best], c="C3", lw=1, label="chosen")
        ax.set(title=f"Each k{at_gamma}", xlabel="components", ylabel=self.meaning)
        ax.xaxis.set_major_formatter("{x:g}")


class _Leading(Nystrom):
    """Up to `most` components: repeated rows, or a small gamma, may leave fewer.

    It makes no estimate of its error, which with hundreds of components is most of the work.
    """

    def __init__(self, n_landmarks: int, most: int) -> None:
        super().__init__(n_landmarks, landmarks="uniform")
        self.most = most

    def steps(self, problem: Problem) -> Steps[Solution]:
        approximation = yield self.approximate(problem)
        (moments,) = problem.matrix.reduce(approximation.scatter(problem.matrix))
        return approximation.eigenpairs(moments, self.most)


def _trial(estimator: KernelPCA, X: Matrix, width: int, judge: Callable[[Array], Any]) -> Any:
    """The merit of the first `width` components, where any that the fit lacks are null."""
    scores = np.zeros((X.shape[0], width))
    with suppress(KernelOverflowError, RoundingError):  # such a gamma is merely a bad one
        found = estimator.fit_transform(X)[:, :width]
        scores[:, : found.shape[1]] = found
    return judge(scores)


def _tried(
    matrix: KernelMatrix,
    kernels: list[Kernel],
    X: Matrix,
    width: int,
    judge: Any,
    fall: float,
    **settings: Any,
) -> Array:
    """The scores at each gamma, until one falls so far below those of an earlier gamma."""
    settings |= {"random_state": matrix.sample.seed, "remove_zero_eig": False, "n_jobs": 1}
    X = matrix.kernel.scaling(X)
    runner = matrix.runner.local().with_room_for(costs.TRIAL_BYTES)
    jobs = [job(_trial, KernelPCA(kernel=each, **settings), X, width, judge) for each in kernels]
    waves = (runner.run(jobs[wave], "tuning") for wave in spans(len(jobs), runner.n_slots))
    found = []
    with warnings.catch_warnings():  # most of these gammas are bad, and are meant to be
        warnings.simplefilter("ignore", KernelPCAWarning)
        for scores in chain.from_iterable(waves):
            found.append(scores)
            if max(scores) < np.max(found) - fall:
                break
    return np.array(found)


def try_predictions(
    matrix: KernelMatrix, kernels: list[Kernel], target: Target, only: int | None, may_stop: bool
) -> Trials:
    """Half the rows or more are no landmarks, so a gamma that only fits those does badly."""
    n_rows = len(target.is_known)
    n_landmarks = min(_MOST_LANDMARKS, n_rows // 2)
    most = only or min(MOST_COMPONENTS, n_landmarks - 1)
    sizes = np.array([only]) if only else np.unique(np.minimum(_SIZES, most))
    solver = _Leading(n_landmarks, most)
    judge = partial(target.cross_validated, counts=sizes.tolist())
    X = matrix.sample.first(n_rows)
    beyond_chance = 0.02 + 3 / len(target.values) ** 0.5
    fall = beyond_chance if may_stop and not only else np.inf
    scores = _tried(matrix, kernels, X, most, judge, fall, solver=solver)
    return Trials(scores, sizes, target.metric)


def _trustworthiness(ranks: Array, picture: Array) -> list[float]:
    """1 if each row's neighbours in the picture are its true ones (Venna and Kaski, 2001)."""
    size = len(ranks)
    count = min(_N_NEIGHBOURS, len(ranks) // 4)
    near = KDTree(picture).query(picture, count + 1)[1]
    is_other = near != np.arange(size)[:, None]
    is_other[is_other.all(axis=1), -1] = False  # a row may be hidden among its duplicates
    intrusions = np.maximum(np.take_along_axis(ranks, near, axis=1) - count, 0) * is_other
    return [1 - 2 * intrusions.sum() / (size * count * (2 * size - 3 * count - 1))]


def try_pictures(matrix: KernelMatrix, kernels: list[Kernel]) -> Trials:
    """True neighbours are those of the kernel at the median's gamma, which tells all rows apart."""
    X = matrix.sample.first(matrix.sample.capped(_PICTURED_ROWS, least=10))
    gram = matrix.kernel.in_float64().matrix(X, X)
    distances = np.diag(gram) - 2 * gram  # squared, less a constant in each row
    np.fill_diagonal(distances, -np.inf)
    judge = partial(_trustworthiness, distances.argsort().argsort().astype(np.int32))
    scores = _tried(matrix, kernels, X, 2, judge, np.inf, n_components=2)
    return Trials(scores, np.array([2]), "trustworthiness")
