"""Gamma and the number of components without labels, by kernel parallel analysis.

Shuffling each column by itself keeps its values and destroys what the columns share. Eigenvalues
that stand above those of shuffled copies are structure (Jørgensen and Hansen, 2012).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data.arrays import Array, Matrix
from ...data.scaling import Scaling
from ...kernels import Kernel
from ...operators.matrix import KernelMatrix
from ...operators.scaled_kernel import ScaledKernel
from ...parallel.jobs import job

_N_ROWS = 500
_N_COPIES = 19
_NOISE_QUANTILE = 0.95
# Some of many gammas will beat a 95th percentile by chance, so one eigenvalue must do far better.
_CONVINCING_DEVIATIONS = 5.5
# An eigenvalue counts as 0 unless it is so many times the rounding error.
_ABOVE_ROUNDING = 100
# An eigenvalue that exceeds the noise by less than this share is equal to it.
_EQUAL_SHARE = 1e-9
# The picture shows twice the components that stand above noise, and at least so many.
_LEAST_SHOWN = 15


class Structure(NamedTuple):
    """The evidence of a parallel analysis. `Trials` has the same properties and methods.

    Attributes
    ----------
    spectra
        For each gamma, a row with the variance along each component.
    noise
        The 95th percentile of the same variances in shuffled copies.
    counts
        For each gamma, the number of components that stand above noise.
    """

    spectra: Array
    noise: Array
    counts: Array

    @property
    def column(self) -> str:
        """The name of the merit in a table."""
        return "excess"

    @property
    def meaning(self) -> str:
        return "variance above noise"

    @property
    def merits(self) -> Array:
        """For each gamma, the variance by which its counted components exceed the noise."""
        is_counted = np.arange(self.spectra.shape[1]) < self.counts[:, None]
        return np.where(is_counted, self.spectra - self.noise, 0).sum(axis=1)

    @property
    def best(self) -> int:
        return int(self.merits.argmax())

    def verdict(self, best: int, at_gamma: str) -> str:
        count = self.counts[best]
        if count == 0:
            return "Nothing stands above noise."
        if count == 1:
            return f"1 component stands above noise{at_gamma}."
        return f"{count} components stand above noise{at_gamma}."

    def draw(self, ax: Any, best: int, at_gamma: str) -> None:
        count = self.counts[best]
        noise = self.noise[best]
        n_wanted = max(_LEAST_SHOWN, 2 * count)
        # Null components are left out, but a line needs two points.
        n_shown = min(n_wanted, max(2, np.count_nonzero(noise)))
        numbers = 1 + np.arange(len(noise))[:n_shown]
        ax.plot(numbers, self.spectra[best, :n_shown], "o-", ms=4, label="the data")
        ax.plot(numbers, noise[:n_shown], c="0.4", ls="--", label="shuffled: 95th percentile")
        ax.axvspan(0.5, count + 0.5, color="C0", alpha=0.1, lw=0)
        ax.set(title=f"{count} above noise{at_gamma}", xlabel="component", ylabel="variance")
        ax.set_ylim(bottom=0)
        ax.locator_params(axis="x", integer=True)


def _shuffled(X: Matrix, rng: np.random.Generator) -> Matrix:
    """A copy in which each column has another order."""
    if not sparse.issparse(X):
        return rng.permuted(X, axis=0)
    columns = X.tocsc(copy=True)
    counts = np.diff(columns.indptr)
    for column in np.flatnonzero(counts):
        places = rng.choice(X.shape[0], counts[column], replace=False)
        columns.indices[columns.indptr[column] : columns.indptr[column + 1]] = places
    return columns.tocsr()


def _spectra(kernels: list[Kernel], X: Matrix) -> Array:
    """For each kernel, the variances along its components, largest first. Rounding counts as 0."""
    found = []
    scaling = Scaling(is_sparse=sparse.issparse(X))
    for base in kernels:
        kernel = ScaledKernel(base, scaling=scaling)
        gram = kernel.matrix(X, X)
        means = gram.mean(axis=0)
        centred = gram - means - means[:, None] + means.mean()
        values = np.linalg.eigvalsh(centred)[::-1]
        floor = _ABOVE_ROUNDING * kernel.rounding_floor(len(gram), values[0], means.mean())
        found.append(np.where(values > floor, values, 0))
    return np.array(found) / X.shape[0]


def _counts(spectra: Array, shuffled: Array, noise: Array) -> Array:
    """For each gamma, the number of leading eigenvalues that stand above noise."""
    is_above = spectra > noise * (1 + _EQUAL_SHARE)
    is_leading = np.logical_and.accumulate(is_above, axis=1)
    # Where the kernel links hardly any rows, one close pair is chance too, though no copy has one.
    least_deviation = spectra.mean(axis=1, keepdims=True) / 3
    deviation = np.maximum(shuffled.std(axis=0, ddof=1), least_deviation)
    is_convincing = spectra > shuffled.mean(axis=0) + _CONVINCING_DEVIATIONS * deviation
    if not (is_leading & is_convincing).any():
        return np.zeros(len(spectra), int)
    return is_leading.sum(axis=1)


def find_structure(matrix: KernelMatrix, kernels: list[Kernel]) -> Structure:
    """Compare the spectrum of a sample with those of its shuffled copies, under each kernel."""
    sample = matrix.kernel.scaling(matrix.sample.first(_N_ROWS))
    rng = matrix.sample.rng("shuffles")
    copies = [_shuffled(sample, rng) for _ in range(_N_COPIES)]
    jobs = [job(_spectra, kernels, each) for each in [sample, *copies]]
    spectra, *shuffled = matrix.runner.local().run(jobs, "tuning")
    noise = np.quantile(shuffled, _NOISE_QUANTILE, axis=0)
    return Structure(spectra, noise, _counts(spectra, np.array(shuffled), noise))
