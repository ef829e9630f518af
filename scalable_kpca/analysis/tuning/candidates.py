"""The values that `tune` tries: of gamma or, for the diffusion kernel, of `n_neighbors`."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ...errors import InputError, check_number
from ...estimators.kernel_pca import KernelPCA
from ...kernels import Kernel
from ...kernels.diffusion import LEAST_NEIGHBORS
from ...operators.matrix import KernelMatrix

# By default the gammas are those of the median heuristic times these powers of 2.
_OCTAVES = range(-3, 9)
# With fewer neighbours the walk breaks up into islands, and with more it jumps across folds.
_NEIGHBOR_COUNTS = (5, 7, 10, 14, 20, 28)


class Candidates(NamedTuple):
    """Values of one parameter, in rising order, and the kernel for each.

    Attributes
    ----------
    values
        A kernel with nothing to tune has the one value None.
    usual
        The value to stay near, if nothing speaks for another.
    estimator_at
        It gives a copy of the estimator with a value set.
    """

    parameter: str
    values: list[Any]
    kernels: list[Kernel]
    usual: float | None
    estimator_at: Callable[[Any], KernelPCA]

    @property
    def nearest_to_usual(self) -> int:
        ratios = [(value or 1) / (self.usual or 1) for value in self.values]
        return int(np.argmin(np.abs(np.log(ratios))))


def with_gamma(estimator: KernelPCA, gamma: Any) -> KernelPCA:
    """A copy with this gamma, which is set in the kernel object if that has a gamma already."""
    if gamma is None:
        return clone(estimator)
    if getattr(estimator.kernel, "gamma", None) is not None:
        return clone(estimator).set_params(kernel__gamma=gamma)
    return clone(estimator).set_params(gamma=gamma)


def _tuned_leaves(kernel: Kernel) -> list[int]:
    """The places of the leaf kernels whose gamma is chosen. In a combination, a set one stays."""
    leaves = kernel.leaf_kernels()
    return [
        place
        for place, leaf in enumerate(leaves)
        if hasattr(leaf, "gamma") and (leaf.gamma is None or len(leaves) == 1)
    ]


def _kernel_at(kernel: Kernel, tuned_leaves: list[int], gamma: float | None) -> Kernel:
    copy = clone(kernel)
    leaves = copy.leaf_kernels()
    for place in tuned_leaves:
        leaves[place].gamma = gamma
    return copy


def _gammas(given: Sequence[float] | None, median: float | None) -> list[Any]:
    if given is None:
        return [None] if median is None else [median * 2.0**octave for octave in _OCTAVES]
    tried = sorted({float(check_number("Each of gammas", each, Real, least=0)) for each in given})
    if median is None or not tried or tried[0] == 0:
        raise InputError("gammas needs positive values, and a kernel that takes a gamma.")
    return tried


def gamma_candidates(
    estimator: KernelPCA, asked: Kernel, matrix: KernelMatrix, given: Sequence[float] | None
) -> Candidates:
    """`asked` is the estimator's kernel, and that of `matrix` has the median's gamma."""
    tuned_leaves = _tuned_leaves(asked)
    kernel = matrix.kernel.base
    median = kernel.leaf_kernels()[tuned_leaves[0]].gamma if tuned_leaves else None
    values = _gammas(given, median)
    kernels = [_kernel_at(kernel, tuned_leaves, gamma) for gamma in values]
    return Candidates("gamma", values, kernels, median, partial(with_gamma, estimator))


def neighbor_candidates(
    estimator: KernelPCA, asked: Kernel, matrix: KernelMatrix, given: Sequence[int] | None
) -> Candidates:
    """Numbers of neighbours, as far as there can be more landmarks than that."""
    counts = _NEIGHBOR_COUNTS if given is None else np.atleast_1d(given).tolist()
    for count in counts:
        check_number("Each of neighbors", count, Integral, least=LEAST_NEIGHBORS)
    distinct, _ = matrix.sample.distinct
    n_landmarks = min(asked.n_landmarks or np.inf, distinct.shape[0])
    values = sorted({count for count in counts if count < n_landmarks})
    if not values:
        raise InputError(
            f"The diffusion kernel can have only {n_landmarks} landmarks here. Give neighbors "
            "some numbers below that."
        )

    def estimator_at(count: int) -> KernelPCA:
        kernel = clone(asked).set_params(n_neighbors=count)
        return clone(estimator).set_params(kernel=kernel, kernel_params=None)

    kernels = [clone(matrix.kernel.base).set_params(n_neighbors=count) for count in values]
    return Candidates("n_neighbors", values, kernels, asked.n_neighbors, estimator_at)
