"""Gamma and the number of components for a purpose: one fit of a sample for each gamma, scored."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import KDTree
from sklearn.metrics import euclidean_distances

from ...data.arrays import TINY, Array, Matrix
from ...data.names import counted
from ...errors import KernelOverflowError, KernelPCAWarning, RoundingError
from ...estimators.kernel_pca import KernelPCA
from ...kernels import Kernel
from ...operators.matrix import KernelMatrix
from ...operators.scaled_kernel import ScaledKernel
from ...parallel import costs
from ...parallel.jobs import job
from ...parallel.spans import spans
from ...solvers import Nystrom, Problem, Solution
from ...solvers.driver import Steps
from ..targets import METRICS, Target

# A prediction and a picture are tried on samples of these sizes.
PREDICTED_ROWS = 10_000
_PICTURED_ROWS = 2000
LEAST_ROWS = 10
PICTURE_COMPONENTS = 2
MOST_COMPONENTS = 512
_MOST_LANDMARKS = 1000
_N_NEIGHBOURS = 10
# These numbers of components are tried. Each is √2 times the one before it.
_SIZES = np.round(2 ** np.arange(0, 10, 0.5)).astype(int)
_MANY_COMPONENTS = 64
# Fewer components are preferred if they cost no more of the score than this.
_AS_GOOD = 1e-3
# A score has clearly passed its peak once it has fallen by this much, and by so many times
# 1 / √n_rows, which is about the size of its noise.
_CLEAR_FALL = 0.02
_CLEAR_FALL_DEVIATIONS = 3


class Trials(NamedTuple):
    """The evidence of trial fits. `Structure` has the same properties and methods.

    Attributes
    ----------
    scores
        A row for each gamma, with a column for each size.
    sizes
        The numbers of components that were tried.
    column
        The name of the score in a table.
    """

    scores: Array
    sizes: Array
    column: str

    @property
    def meaning(self) -> str:
        is_predicted = self.column in METRICS
        return f"cross-validated {METRICS[self.column]}" if is_predicted else self.column

    @property
    def _chosen_sizes(self) -> Array:
        """For each gamma, the index of the smallest size that is as good as its best one."""
        is_as_good = self.scores >= self.scores.max(axis=1, keepdims=True) - _AS_GOOD
        smallest = is_as_good.argmax(axis=1)
        # Where many components help, the number of rows limits how many. The final model has more
        # rows than a fold, so it takes the next size.
        chosen = np.where(self.sizes[smallest] >= _MANY_COMPONENTS, smallest + 1, smallest)
        return np.minimum(chosen, len(self.sizes) - 1)

    @property
    def counts(self) -> Array:
        """For each gamma, the chosen number of components."""
        return self.sizes[self._chosen_sizes]

    @property
    def merits(self) -> Array:
        """For each gamma, the score with the chosen number of components."""
        return self.scores[np.arange(len(self.scores)), self._chosen_sizes]

    @property
    def best(self) -> int:
        """Among the gammas that are as good as any, the one with the fewest components."""
        is_worse = self.merits < self.merits.max() - _AS_GOOD
        # The last key counts first.
        order = np.lexsort((-self.merits, self.counts, is_worse))
        return int(order[0])

    def verdict(self, best: int, at_gamma: str) -> str:
        count = self.counts[best]
        cap = ", the most that tune tries" if count == MOST_COMPONENTS else ""
        return (
            f"With {counted(count, 'component')}{at_gamma}{cap}, the {self.meaning} is "
            f"{self.merits[best]:.3f}."
        )

    def draw(self, ax: Any, best: int, at_gamma: str) -> None:
        label = "a linear model on the scores" if self.column in METRICS else "the scores"
        ax.semilogx(self.sizes, self.scores[best], "o-", ms=4, label=label)
        ax.axvline(self.counts[best], c="C3", lw=1, label="chosen")
        ax.set(title=f"Each k{at_gamma}", xlabel="components", ylabel=self.meaning)
        ax.xaxis.set_major_formatter("{x:g}")


class _Leading(Nystrom):
    """A solver for up to `most` components. Repeated rows, or a small gamma, may leave fewer.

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
    """Fit, and judge the first `width` components. Any that the fit lacks count as null."""
    scores = np.zeros((X.shape[0], width))
    # A gamma that overflows, or leaves only rounding error, is merely a bad one.
    with suppress(KernelOverflowError, RoundingError):
        found = estimator.fit_transform(X)[:, :width]
        scores[:, : found.shape[1]] = found
    return judge(scores)


def _try_kernels(
    matrix: KernelMatrix,
    kernels: list[Kernel],
    X: Matrix,
    width: int,
    judge: Callable[[Array], Any],
    *,
    stopping_fall: float = np.inf,
    **settings: Any,
) -> Array:
    """A row of scores for each kernel, until one is `stopping_fall` below the best so far."""
    settings |= {"random_state": matrix.sample.seed, "remove_zero_eig": False, "n_jobs": 1}
    X = matrix.kernel.scaling(X)
    runner = matrix.runner.local().with_room_for(costs.TRIAL_BYTES)
    jobs = [job(_trial, KernelPCA(kernel=each, **settings), X, width, judge) for each in kernels]

    found = []
    with warnings.catch_warnings():
        # Most of these gammas are bad, and are meant to be.
        warnings.simplefilter("ignore", KernelPCAWarning)
        # Only one job for each thread is started at a time, so that an early stop saves the rest.
        for wave in spans(len(jobs), runner.n_slots):
            for scores in runner.run(jobs[wave], "tuning"):
                found.append(scores)
                if max(scores) < np.max(found) - stopping_fall:
                    return np.array(found)
    return np.array(found)


def try_predictions(
    matrix: KernelMatrix,
    kernels: list[Kernel],
    target: Target,
    *,
    is_picture: bool,
    may_stop: bool,
) -> Trials:
    """Score each kernel by how well its components predict the target.

    With `may_stop`, the later kernels are left out once the score has clearly passed its peak.
    """
    n_rows = len(target.is_known)
    # At most half the rows are landmarks, so a gamma that fits only the landmarks does badly.
    n_landmarks = min(_MOST_LANDMARKS, n_rows // 2)
    if is_picture:
        most = PICTURE_COMPONENTS
        sizes = np.array([most])
    else:
        most = min(MOST_COMPONENTS, n_landmarks - 1)
        sizes = np.unique(np.minimum(_SIZES, most))
    fall = np.inf
    if may_stop and not is_picture:
        fall = _CLEAR_FALL + _CLEAR_FALL_DEVIATIONS / len(target.values) ** 0.5

    settings: dict[str, Any] = {"solver": _Leading(n_landmarks, most)}
    if matrix.kernel.base.is_learned:
        settings = {"n_components": most}
    judge = partial(target.cross_validated, counts=sizes.tolist())
    X = matrix.sample.first(n_rows)
    scores = _try_kernels(matrix, kernels, X, most, judge, stopping_fall=fall, **settings)
    return Trials(scores, sizes, target.metric)


def _trustworthiness(ranks: Array, picture: Array) -> float:
    """1 if each row's neighbours in the picture are its true ones (Venna and Kaski, 2001).

    Row j is the `ranks[i, j]`-th true neighbour of row i.
    """
    n_rows = len(ranks)
    count = min(_N_NEIGHBOURS, n_rows // 4)
    _, near = KDTree(picture).query(picture, count + 1)
    is_other = near != np.arange(n_rows)[:, None]
    # A row may be hidden among its duplicates. Then its farthest neighbour is left out instead.
    is_other[is_other.all(axis=1), -1] = False
    intrusions = np.maximum(np.take_along_axis(ranks, near, axis=1) - count, 0)
    return 1 - 2 * intrusions[is_other].sum() / (n_rows * count * (2 * n_rows - 3 * count - 1))


def _trustworthiness_by_size(ranks: Array, sizes: Array, scores: Array) -> list[float]:
    return [_trustworthiness(ranks, scores[:, :size]) for size in sizes]


def _distances_in_feature_space(kernel: ScaledKernel, X: Matrix) -> Array:
    gram = kernel.matrix(X, X)
    # These are squared distances less a constant in each row, which does not change their order.
    return np.diag(gram) - 2 * gram


def _distances_along_the_data(kernel: ScaledKernel, X: Matrix) -> Array:
    """The lengths of the shortest paths from neighbour to neighbour, as in Isomap."""
    straight = euclidean_distances(kernel.base.view_of(kernel.scaling(X)))
    count = min(_N_NEIGHBOURS, len(straight) - 1)
    reach = np.partition(straight, count, axis=1)[:, count, None]
    # A length of 0 means that there is no edge, so equal rows are put a little apart.
    edges = sparse.csr_matrix(np.where(straight <= reach, straight + TINY, 0))
    along = shortest_path(edges, directed=False)
    # Rows that no path reaches come last, in the order of their straight distances.
    is_reached = np.isfinite(along)
    return np.where(is_reached, along, along[is_reached].max() + straight)


def try_neighbourhoods(matrix: KernelMatrix, kernels: list[Kernel], most: int) -> Trials:
    """Score each kernel by how well from 2 to `most` components keep each row's neighbours.

    The true neighbours are those under the kernel at the median's gamma, which tells rows apart.
    The diffusion kernel is meant to unroll the data, so its true neighbours lie along the data.
    """
    X = matrix.sample.first(matrix.sample.capped(_PICTURED_ROWS, least=LEAST_ROWS))
    kernel = matrix.kernel.in_float64()
    measure = _distances_along_the_data if kernel.base.is_learned else _distances_in_feature_space
    distances = measure(kernel, X)
    np.fill_diagonal(distances, -np.inf)
    ranks = distances.argsort().argsort().astype(np.int32)

    sizes = np.unique(np.clip(_SIZES, PICTURE_COMPONENTS, most))
    judge = partial(_trustworthiness_by_size, ranks, sizes)
    scores = _try_kernels(matrix, kernels, X, most, judge, n_components=most)
    return Trials(scores, sizes, "trustworthiness")
