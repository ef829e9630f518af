"""scikit-learn's ways to do the same work, by name, so that the fastest can be chosen."""

import numpy as np
from sklearn import decomposition
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

# Their dense solver has a chance only up to so many rows, or so many for each component.
_DENSE_ROWS = 1000
_DENSE_ROWS_PER_COMPONENT = 25
# With more rows, their randomized solver and a single thread are too slow to be worth a try.
_RANDOMIZED_ROWS = 5000
_SERIAL_ROWS = 20_000


def their_exact(*names, n_jobs=(None,), k=10, **options):
    return {
        name + (f", n_jobs={jobs}" if jobs else ""): decomposition.KernelPCA(
            k, eigen_solver=name, n_jobs=jobs, **{"kernel": "rbf"} | options
        )
        for name in names
        for jobs in n_jobs
    }


def _tanimoto_kernel(X, gamma):
    both = (X @ X.T).toarray()
    sizes = both.diagonal()
    return both / (sizes[:, None] + sizes - both)


def _matern_kernel(X, gamma):
    return Matern((2 * gamma) ** -0.5)(X)


# Their KernelPCA does not take these kernels by name.
_GRAM_FUNCTIONS = {
    "laplacian": laplacian_kernel,
    "chi2": chi2_kernel,
    "matern": _matern_kernel,
    "tanimoto": _tanimoto_kernel,
}


def their_settings(n_rows, n_columns, k, kernel, gamma):
    """Every setting of their `KernelPCA` that could be the quickest for an exact fit."""
    names = ["arpack"] if k else []
    if not k or n_rows <= max(_DENSE_ROWS, _DENSE_ROWS_PER_COMPONENT * k):
        names.append("dense")
    if k and n_rows <= _RANDOMIZED_ROWS:
        names.append("randomized")
    if kernel not in _GRAM_FUNCTIONS:
        n_jobs = (-1,) if n_rows > _SERIAL_ROWS else (None, -1)
        options = {"kernel": kernel, "gamma": gamma, "random_state": 0}
        return their_exact(*names, n_jobs=n_jobs, k=k, **options)
    gram = FunctionTransformer(_GRAM_FUNCTIONS[kernel], kw_args={"gamma": gamma or 1 / n_columns})
    solvers = their_exact(*names, k=k, kernel="precomputed", copy_X=False, random_state=0)
    return {f"{name}, precomputed": make_pipeline(gram, each) for name, each in solvers.items()}


def their_approximate(features, k=10):
    return {
        name: make_pipeline(features, decomposition.PCA(k, svd_solver=name, copy=False))
        for name in ("covariance_eigh", "randomized")
    }


class TanimotoNystroem(TransformerMixin, BaseEstimator):
    """What scikit-learn's `Nystroem` does, since it would call a function for each pair of rows."""

    def __init__(self, n_components=1000, random_state=None):
        self.n_components = n_components
        self.random_state = random_state

    def _kernel(self, X):
        both = X @ self.landmarks_.T
        return both / (np.asarray(X.sum(axis=1)) + self.landmarks_.sum(axis=1) - both)

    def fit(self, X, y=None):
        chosen = np.random.default_rng(self.random_state).permutation(X.shape[0])
        self.landmarks_ = (rows := X[chosen[: self.n_components]]).toarray()
        values, vectors = np.linalg.eigh(self._kernel(rows))
        self.whitener_ = vectors / np.sqrt(values.clip(1e-12))
        return self

    def transform(self, X):
        return self._kernel(X) @ self.whitener_
