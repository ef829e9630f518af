"""Gamma and the number of components without labels, by kernel parallel analysis.

Shuffling each column by itself keeps its values and destroys what the columns share. Eigenvalues
that stand above those of shuffled copies are structure (Jørgensen and Hansen, 2012).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix
from ..data.scaling import Scaling
from ..kernels import Kernel
from ..operators.matrix import KernelMatrix
from ..operators.scaled_kernel import ScaledKernel
from ..parallel.jobs import job

_N_ROWS = 500
_N_COPIES = 19
# Some of many gammas will beat a 95th percentile by chance, so one eigenvalue must do far better.
_CONVINCING_DEVIATIONS = 5.5


class Structure(NamedTuple):
    spectra: Array  # a row for each gamma, as variances
    noise: Array  # the 95th percentile of the same, in shuffled copies
    counts: Array

    @property
    def column(self) -> str:
        return "excess"

    @property
    def meaning(self) -> str:
        return "variance above noise"

    @property
    def merits(self) -> Array:
        is_counted = np.arange(self.spectra.shape[1]) < self.counts[:, None]
        return ((self.spectra - self.noise) * is_counted).sum(axis=1)

    @property
    def best(self) -> int:
        return int(self.merits.argmax())

    def verdict(self, best: int, at_gamma: str) -> str:
        if not (count := self.counts[best]):
            return "Nothing stands above noise."
        return f"{count} component{'s stand' if count > 1 else ' stands'} above noise{at_gamma}."

    def draw(self, ax: Any, best: int, at_gamma: str) -> None:
        count = self.counts[best]
        noise = self.noise[best]
        shown = slice(min(max(15, 2 * count), max(2, np.count_nonzero(noise))))
        numbers = 1 + np.arange(len(noise))[shown]
        ax.plot(numbers, self.spectra[best, shown], "o-", ms=4, label="the data")
        ax.plot(numbers, noise[shown], c="0.4", ls="--", label="shuffled: 95th percentile")
        ax.axvspan(0.5, count + 0.5, color="C0", alpha=0.1, lw=0)
        ax.set(title=f"{count} above noise{at_gamma}", xlabel="component", ylabel="variance")
        ax.set_ylim(bottom=0)
        ax.locator_params(axis="x", integer=True)


def _shuffled(X: Matrix, rng: np.random.Generator) -> Matrix:
    if not sparse.issparse(X):
        return rng.permuted(X, axis=0)
    columns = X.tocsc(copy=True)
    for column in np.flatnonzero(counts := np.diff(columns.indptr)):
        places = rng.choice(X.shape[0], counts[column], replace=False)
        columns.indices[columns.indptr[column] : columns.indptr[column + 1]] = places
    return columns.tocsr()


def _spectra(kernels: list[Kernel], X: Matrix) -> Array:
    """For each kernel, the variances along its components, largest first. Rounding counts as 0."""
    found = []
    scaling = Scaling(is_sparse=sparse.issparse(X))
    for kernel in (ScaledKernel(each, scaling=scaling) for each in kernels):
        gram = kernel.matrix(X, X)
        means = gram.mean(axis=0)
        values = np.linalg.eigvalsh(gram - means - means[:, None] + means.mean())[::-1]
        found.append(
            values * (values > 100 * kernel.rounding_floor(len(gram), values[0], means.mean()))
        )
    return np.array(found) / X.shape[0]


def _counts(spectra: Array, shuffled: Array, noise: Array) -> Array:
    """For each gamma, the number of leading eigenvalues that stand above noise."""
    is_leading = np.cumprod(spectra > noise * (1 + 1e-9), axis=1) > 0
    # Where the kernel links hardly any rows, one close pair is chance too, though no copy has one.
    deviation = np.maximum(shuffled.std(axis=0, ddof=1), spectra.mean(axis=1, keepdims=True) / 3)
    bar = shuffled.mean(axis=0) + _CONVINCING_DEVIATIONS * deviation
    is_convincing = (is_leading & (spectra > bar)).any()
    return is_leading.sum(axis=1) * is_convincing


def find_structure(matrix: KernelMatrix, kernels: list[Kernel]) -> Structure:
    sample = matrix.kernel.scaling(matrix.sample.first(_N_ROWS))
    rng = matrix.sample.rng("shuffles")
    copies = [sample, *(_shuffled(sample, rng) for _ in range(_N_COPIES))]
    jobs = [job(_spectra, kernels, each) for each in copies]
    spectra, *shuffled = matrix.runner.local().run(jobs, "tuning")
    noise = np.quantile(shuffled, 0.95, axis=0)
    return Structure(spectra, noise, _counts(spectra, np.array(shuffled), noise))
