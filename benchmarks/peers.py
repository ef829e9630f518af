"""scikit-learn's ways to do the same work, by name, so that the fastest can be chosen."""

import numpy as np
from sklearn import decomposition
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


def their_exact(*names, n_jobs=(None,), k=10, **options):
    return {
        name + (f", n_jobs={jobs}" if jobs else ""): decomposition.KernelPCA(
            k, eigen_solver=name, n_jobs=jobs, **{"kernel": "rbf"} | options
        )
        for name in names
        for jobs in n_jobs
    }


def their_arpack(tol, n_jobs, **kernel):
    if kernel.get("kernel") != "laplacian":
        return their_exact("arpack", n_jobs=n_jobs, tol=tol, **kernel)
    # Their KernelPCA does not take this kernel by name.
    gram = FunctionTransformer(laplacian_kernel, kw_args={"gamma": kernel.get("gamma")})
    solver = their_exact("arpack", tol=tol, kernel="precomputed")["arpack"]
    return {"arpack, precomputed": make_pipeline(gram, solver)}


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
