"""Gamma and the number of components, without labels: kernel parallel analysis.

Shuffling each column by itself keeps its values and destroys what the columns share. Eigenvalues
that stand above those of shuffled copies are structure (Jørgensen and Hansen, 2012).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from ..data.arrays import TINY, Array, Matrix
from ..data.scaling import Scaling
from ..errors import InputError, KernelWarning, check_number, warn
from ..estimators.kernel_pca import KernelPCA, runner_for, settings_of
from ..estimators.validation import named_rows
from ..model.setup import describe
from ..operators.scaled_kernel import ScaledKernel
from ..parallel.jobs import job
from .evidence import TuningDisplay

_N_ROWS, _N_COPIES = 500, 19
_OCTAVES = range(-3, 9)  # from the median heuristic
# Some of many gammas will beat a 95th percentile by chance, so one eigenvalue must do far better.
_CONVINCING_DEVIATIONS = 5.5


@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    """What `tune` chose, and why. It prints as a table.

    Attributes
    ----------
    gamma : float or None
        None for a kernel that has none.
    n_components : int
        0 if nothing stands above noise. The gamma is then the median heuristic's.
    estimator : KernelPCA
        An unfitted copy, with both set.
    """

    gamma: float | None
    n_components: int
    estimator: KernelPCA
    gammas: list[float | None]
    spectra: Array  # a row for each gamma, as variances
    noise: Array  # the 95th percentile of the same, in shuffled copies
    counts: Array

    def to_frame(self) -> Any:
        """The evidence.

        Returns
        -------
        pandas.DataFrame
            For each `gamma`, the `n_components` that stand above noise, and their summed `excess`.

        Examples
        --------
        >>> list(tuning.to_frame())
        ['gamma', 'n_components', 'excess']
        """
        excess = _excess(self.spectra, self.noise, self.counts)
        return pd.DataFrame({"gamma": self.gammas, "n_components": self.counts, "excess": excess})

    def plot(self, *, ax: Any = None) -> TuningDisplay:
        """Draw the excess at each gamma, and the chosen spectrum against noise. Needs matplotlib.

        Returns
        -------
        A display with `figure_` and `axes_`.

        Examples
        --------
        >>> tuning.plot().figure_.savefig("tuning.png")
        """
        best = self.gammas.index(self.gamma)
        return TuningDisplay(self.to_frame(), best, self.spectra[best], self.noise[best]).plot(
            ax=ax
        )

    def __repr__(self) -> str:
        table = self.to_frame().to_string(index=False, float_format="{:.3g}".format)
        gamma = "" if self.gamma is None else f", at gamma = {self.gamma:.3g}"
        chosen = f"{self.n_components} component(s) stand above noise{gamma}."
        return f"{table}\n\n{chosen if self.n_components else 'Nothing stands above noise.'}"


def _excess(spectra: Array, noise: Array, counts: Array) -> Array:
    return ((spectra - noise) * (np.arange(spectra.shape[1]) < counts[:, None])).sum(axis=1)


def _shuffled(X: Matrix, rng: np.random.Generator) -> Matrix:
    if not sparse.issparse(X):
        return rng.permuted(X, axis=0)
    columns = X.tocsc(copy=True)
    for column in np.flatnonzero(counts := np.diff(columns.indptr)):
        places = rng.choice(X.shape[0], counts[column], replace=False)
        columns.indices[columns.indptr[column] : columns.indptr[column + 1]] = places
    return columns.tocsr()


def _spectra(kernels: list[ScaledKernel], X: Matrix) -> Array:
    """For each kernel, the variances along its components, largest first. Rounding counts as 0."""
    found = []
    for kernel in kernels:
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


def _with_gamma(estimator: KernelPCA, gamma: Any) -> KernelPCA:
    has_own = getattr(estimator.kernel, "gamma", None) is not None
    return clone(estimator).set_params(**{"kernel__gamma" if has_own else "gamma": gamma})


def tune(estimator: KernelPCA, X: Any, gammas: Sequence[float] | None = None) -> Tuning:
    """Choose gamma and the number of components, by kernel parallel analysis.

    The spectrum of 500 sampled rows is set against the 95th percentile of 19 copies whose columns
    are shuffled separately. The components are the leading ones above it, and gamma is where their
    summed excess is largest. Structure within a single column is not seen.

    Parameters
    ----------
    estimator : KernelPCA
        Gives the kernel, `standardize` and the seed, and is left unchanged. In a sum or a product,
        the gamma is that of the parts which have none of their own.
    X : array-like, sparse matrix or dask collection
        It is read once.
    gammas : list of float, optional
        By default, from 1/8 to 256 times the median heuristic, in steps of 2.

    Returns
    -------
    Tuning

    Examples
    --------
    >>> choice = tune(KernelPCA(kernel="rbf", standardize=True, random_state=0), X)
    >>> choice.estimator.fit_transform(X).shape[1] == choice.n_components > 0
    True
    """
    if not isinstance(estimator, KernelPCA):
        raise InputError(f"tune needs a scalable_kpca.KernelPCA, got {type(estimator)}.")
    settings = settings_of(
        _with_gamma(estimator, "median").set_params(n_components=None, gamma=None)
    )
    rows = named_rows(X, runner := runner_for(estimator))
    if rows.n_columns < 2 or rows.n_rows < 10 or not settings.kernel.has_coordinates:
        raise InputError(
            "tune shuffles the columns of X apart, so it needs 2 columns, 10 rows and a kernel "
            "that is not precomputed. Use gamma='median', or GridSearchCV."
        )
    leaves = settings.kernel.leaf_kernels()
    is_open = [hasattr(k, "gamma") and (k.gamma is None or len(leaves) == 1) for k in leaves]
    matrix = describe(replace(settings, gamma="median"), rows, runner).matrix
    base, sample = matrix.kernel.base, matrix.kernel.scaling(matrix.sample.first(_N_ROWS))
    median = next(
        (k.gamma for k, opened in zip(base.leaf_kernels(), is_open, strict=True) if opened), None
    )
    tried: list[Any] = [None]
    if gammas is not None:
        tried = sorted(
            {float(check_number("Each of gammas", each, Real, least=0)) for each in gammas}
        )
        if median is None or not tried:
            raise InputError("gammas needs at least one value, and a kernel that takes a gamma.")
    elif median is not None:
        tried = [median * 2.0**octave for octave in _OCTAVES]

    kernels = [ScaledKernel(clone(base), scaling=Scaling(is_sparse=rows.is_sparse)) for _ in tried]
    for kernel, gamma in zip(kernels, tried, strict=True):
        for leaf in compress(kernel.base.leaf_kernels(), is_open):
            leaf.gamma = gamma
    rng = matrix.sample.rng("shuffles")
    copies = [sample, *(_shuffled(sample, rng) for _ in range(_N_COPIES))]
    spectra, *shuffled = runner.local().run(
        [job(_spectra, kernels, each) for each in copies], "tuning"
    )
    noise = np.quantile(shuffled, 0.95, axis=0)
    counts = _counts(spectra, np.array(shuffled), noise)
    best = int(_excess(spectra, noise, counts).argmax())
    if not counts.any():
        best = int(np.argmin([abs(np.log((each or TINY) / (median or 1))) for each in tried]))
    elif best in (0, len(tried) - 1) and len(tried) > 2:
        warn(
            f"The best gamma, {tried[best]:.3g}, is the last that was tried. Try gammas beyond it.",
            KernelWarning,
        )
    chosen = clone(estimator) if median is None else _with_gamma(estimator, tried[best])
    count = int(counts[best])
    return Tuning(
        tried[best], count, chosen.set_params(n_components=count), tried, spectra, noise, counts
    )
