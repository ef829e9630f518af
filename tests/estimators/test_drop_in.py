import inspect
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scalable_kpca import InputError, KernelPCA

from ..reference import Naive, assert_close, gaussian, kernel_matrix
from ..table import every_solver, rbf

SCRIPTS = [
    {"kernel": "linear"},
    {"kernel": "rbf"},
    {"kernel": "poly"},
    {"kernel": "cosine"},
    {"kernel": "sigmoid", "gamma": 0.01},
    {"kernel": "poly", "degree": 2, "coef0": 0.3, "gamma": 2},
    {"kernel": lambda x, y, power: (x @ y) ** power, "kernel_params": {"power": 2}},
    {"kernel": "rbf", "eigen_solver": "dense"},
    {"kernel": "rbf", "eigen_solver": "arpack"},
    {"kernel": "rbf", "eigen_solver": "randomized", "iterated_power": 30, "random_state": 1},
    {"kernel": "rbf", "tol": 0, "max_iter": 99, "n_jobs": -1, "copy_X": False},
    {"n_components": None},
    {"n_components": 5, "remove_zero_eig": True},
]


@pytest.mark.parametrize("options", SCRIPTS)
def test_the_same_numbers_as_scikit_learn(options):
    X = abs(gaussian(70))
    new = abs(gaussian(9, seed=1))
    options = {"n_components": 3} | options
    ours = KernelPCA(**options)
    theirs = decomposition.KernelPCA(**options)
    assert_close(ours.fit_transform(X), theirs.fit_transform(X), 1e-8)
    assert_close(ours.transform(new), theirs.transform(new), 1e-8)
    for name in ("eigenvalues_", "eigenvectors_", "X_fit_", "gamma_", "n_features_in_"):
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-8)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine"])
def test_the_same_numbers_on_sparse_input(kernel):
    X = sparse.random(80, 20, density=0.3, format="csr", random_state=0)
    expected = decomposition.KernelPCA(3, kernel=kernel).fit_transform(X)
    assert_close(KernelPCA(3, kernel=kernel).fit_transform(X), expected, 1e-8)


@pytest.mark.parametrize("name", ["chi2", "additive_chi2", "laplacian", "polynomial"])
def test_the_other_pairwise_names(name):
    X = abs(gaussian(70))
    K = pairwise_kernels(X, metric=name, filter_params=True, gamma=0.4)
    expected = decomposition.KernelPCA(3, kernel="precomputed").fit_transform(K)
    assert_close(KernelPCA(3, kernel=name, gamma=0.4).fit_transform(X), expected, 1e-8)


def test_every_parameter_is_taken_with_its_default():
    ours = inspect.signature(KernelPCA).parameters
    theirs = inspect.signature(decomposition.KernelPCA).parameters
    different = {name for name in theirs if ours[name].default != theirs[name].default}
    assert different == {"alpha", "tol"}


def test_naming_both_kinds_of_solver_is_an_error(X):
    with pytest.raises(InputError, match=r"\bsolver\b.*\beigen_solver\b"):
        KernelPCA(2, solver="exact", eigen_solver="dense").fit(X)


@pytest.mark.parametrize("solver", ["auto", "lanczos", "block_lanczos", "nystrom"])
@pytest.mark.parametrize("share", [0.5, 0.999])
def test_a_share_of_the_variance(solver, share, X):
    spectrum = Naive(X, 1).spectrum
    expected = 1 + np.searchsorted(np.cumsum(spectrum) / spectrum.sum(), share)
    assert KernelPCA(share, kernel="rbf", solver=solver).fit(X).n_components_ == expected


@every_solver
def test_gamma_rules_and_standardize(solver, X):
    X = X * [1, 10, 3] + [0, 5, -2]
    assert_close(rbf(solver, gamma="scale").fit(X).gamma_, 1 / X.var(axis=0).sum(), 1e-12)
    median = np.median(pdist(X, "sqeuclidean"))
    assert_close(rbf(solver, gamma="median").fit(X).gamma_, 1 / median, 1e-12)
    expected = make_pipeline(StandardScaler(), rbf(solver)).fit(X).transform(X[:9] + 1)
    assert_close(rbf(solver, standardize=True).fit(X).transform(X[:9] + 1), expected, 1e-8)


def test_grid_search_over_solver_options():
    X, y = make_circles(300, factor=0.3, noise=0.05, random_state=0)
    pipeline = make_pipeline(
        KernelPCA(3, kernel="rbf", gamma=3, solver="nystrom"), LogisticRegression()
    )
    search = GridSearchCV(pipeline, {"kernelpca__solver__n_landmarks": [20, 60]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.98
    assert search.best_estimator_[0].report_.rank in (20, 60)
    precomputed = make_pipeline(KernelPCA(3, kernel="precomputed"), LogisticRegression())
    assert cross_val_score(precomputed, kernel_matrix(X, X, gamma=3), y, cv=2).min() > 0.98


@every_solver
def test_pickling_and_cloning(solver, X):
    fitted = rbf(solver).fit(X)
    assert_close(pickle.loads(pickle.dumps(fitted)).transform(X), fitted.transform(X), 0)
    assert_close(clone(fitted).fit(X).transform(X), fitted.transform(X), 1e-12)


def test_data_frames(X):
    frame = pd.DataFrame(X, columns=[*"abc"], index=range(5, 205))
    expected = Naive(X, 4).scores
    fitted = rbf("auto").set_output(transform="pandas")
    out = fitted.fit_transform(frame)
    assert list(fitted.feature_names_in_) == [*"abc"] and out.index.equals(frame.index)
    assert_close(out, expected, 1e-9)
    out = rbf("auto").set_output(transform="polars").fit_transform(pl.DataFrame(X, [*"abc"]))
    assert out.columns[0] == "kernelpca0"
    assert_close(out.to_numpy(), expected, 1e-9)
    lazy = rbf("auto").fit(dd.from_pandas(frame, npartitions=3))
    assert_close(lazy.transform(dd.from_pandas(frame, npartitions=4)).compute(), expected, 1e-9)
    with pytest.raises(ValueError, match="feature names"):
        lazy.transform(dd.from_pandas(frame[[*"cba"]], npartitions=2))


def test_pandas_output_keeps_the_index_of_a_dask_dataframe(X):
    frame = pd.DataFrame(X, columns=[*"abc"], index=3 * np.arange(len(X)))
    fitted = rbf("exact").set_output(transform="pandas")
    found = fitted.fit_transform(dd.from_pandas(frame, npartitions=3))
    pd.testing.assert_frame_equal(found, fitted.fit_transform(frame))


def test_text_and_date_columns_are_named(X):
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(name="x", day=pd.Timestamp(2020, 1, 1))
    with pytest.raises(ValueError, match=r"\bname, day\b"):
        rbf("exact").fit(frame)
