"""Input with no right answer gets an error that names the cause."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import scalable_kpca
from scalable_kpca import InputError, KernelPCA
from scalable_kpca.errors import KernelOverflowError
from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import assert_close, gaussian
from ..table import any_kernel_solvers, every_solver, rbf


@every_solver
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, lambda X: da.from_array(X, 64)])
def test_a_value_that_is_not_finite_is_located(solver, value, word, form, X):
    fitted = rbf(solver).fit(X)
    before = fitted.transform(X[:5])
    X[199, 2] = value
    for call in (fitted.fit, fitted.transform):
        with pytest.raises(InputError, match=rf"{word}.*row 199\b.*column 2\b"):
            np.asarray(call(form(X)))
    assert_close(fitted.transform(X[:5]), before, 0)


@any_kernel_solvers
def test_an_overflowing_polynomial(solver, X):
    with pytest.raises(KernelOverflowError, match="standardize=True"):
        KernelPCA(2, kernel="poly", degree=60, solver=solver).fit(1e4 * X)


@pytest.mark.parametrize("empty", [np.empty((0, 3)), da.empty((0, 3))])
def test_no_rows(empty):
    with pytest.raises(ValueError, match=r"0 (rows|sample)"):
        KernelPCA(2).fit(empty)


@pytest.mark.parametrize("form", [np.asarray, da.from_array])
def test_wrong_columns(form, X):
    with pytest.raises(ValueError, match=r"\b2 features.*\b3 features"):
        KernelPCA(2).fit(X).transform(form(X[:, :2]))


@pytest.mark.parametrize("solver", ["auto", "exact", "lanczos", "block_lanczos"])
def test_all_components_of_a_million_rows_are_refused(solver):
    with pytest.raises(InputError, match="n_components=None"):
        KernelPCA(kernel="rbf", solver=solver).fit(gaussian(1_000_000, 2))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("n_components", -1),
        ("n_components", 1.5),
        ("n_components", True),
        ("n_components", "all"),
        ("gamma", -1),
        ("gamma", np.nan),
        ("gamma", "auto"),
        ("kernel", "gauss"),
        ("solver", "fast"),
        ("eigen_solver", "lobpcg"),
        ("tol", -1),
        ("memory_limit", "lots"),
        ("n_jobs", 0),
        ("max_iter", 0),
        ("standardize", "yes"),
    ],
)
def test_a_bad_setting_is_named(name, value, X):
    with pytest.raises(InputError, match=name):
        KernelPCA(**{name: value}).fit(X)


@pytest.mark.parametrize(
    ("solver", "name"),
    [
        (Nystrom(0), "n_landmarks"),
        (Nystrom(landmarks="best"), "landmarks"),
        (Nystrom(landmarks=np.ones((4, 2))), "2 columns"),
        (RandomFourier(sampling="halton"), "sampling"),
        (RandomFourier(method="fast"), "method"),
    ],
)
def test_a_bad_solver_option_is_named(solver, name, X):
    with pytest.raises(InputError, match=name):
        rbf(solver).fit(X)


def test_a_precomputed_kernel_must_be_square_and_symmetric(X):
    for K, fault in ((X, "200 x 3"), (gaussian(9, 9), "symmetric")):
        with pytest.raises(InputError, match=fault):
            KernelPCA(2, kernel="precomputed").fit(K)


@pytest.mark.parametrize(
    "name", [n for n in scalable_kpca.__all__ if n.endswith(("Error", "Warning"))]
)
def test_errors_cross_process_boundaries(name):
    copy = pickle.loads(pickle.dumps(getattr(scalable_kpca, name)("why")))
    assert (type(copy).__name__, str(copy)) == (name, "why")
