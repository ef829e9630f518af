"""Components that rounding would lose."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

from scalable_kpca import KernelPCA
from scalable_kpca.errors import RoundingError
from scalable_kpca.solvers import Nystrom

from ..reference import Naive, aligned, assert_close, eigenvalue_error, gaussian
from ..table import any_kernel_solvers, every_solver, rbf, tolerance


def graded(n_rows, sizes):
    """Rows whose principal components are their columns, with these singular values."""
    X = gaussian(n_rows, len(sizes))
    return np.linalg.qr(X - X.mean(axis=0))[0] * sizes


@pytest.mark.parametrize("solver", ["auto", "exact", "lanczos", "block_lanczos", "nystrom"])
@pytest.mark.parametrize(("dtype", "rounding"), [("float32", 1e-6), ("float64", 1e-12)])
def test_linear_components_in_very_different_units(solver, dtype, rounding):
    sizes = np.array([1e-4, 1e12, 1, 1e5])
    X = graded(300, sizes)
    fitted = KernelPCA(4, solver=solver)
    order = np.argsort(-sizes)
    scores = fitted.fit_transform(X.astype(dtype))
    assert_close(fitted.eigenvalues_, sizes[order] ** 2, rounding)
    assert_close(aligned(scores, X[:, order]), X[:, order], rounding)
    assert_close(fitted.transform(X.astype(dtype)), scores, rounding)
    assert fitted.estimate_error(X.astype(dtype)).score_error.max() < 1e-6
    if solver != "nystrom":
        assert_close(fitted.eigenvectors_, scores / sizes[order], rounding)
        assert (X.astype(dtype) == fitted.X_fit_).all()


@pytest.mark.parametrize("n_rows", [500, 40_000])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_column_of_nanosecond_times(n_rows, container):
    sizes = np.array([3e15, 400, 300, 200])
    X = graded(n_rows, sizes)
    fitted = KernelPCA().fit(container(X + np.array([1.7e18, 0, 0, 0])))
    assert_close(fitted.eigenvalues_, sizes**2, 1e-9)


def test_columns_that_nearly_repeat_are_told_from_those_that_do():
    start, duration, other = graded(2000, [1e9, 10, 1]).T
    X = np.column_stack([start, start + duration, other, 3 * other])
    assert_close(KernelPCA().fit(X).eigenvalues_, [2e18, 50, 10], 1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_wide_sparse_rows_with_a_timestamp(kernel, X):
    wide = sparse.hstack(
        [X + np.array([1.7e9, 0, 0]), sparse.csr_matrix((len(X), 9000))], format="csr"
    )
    fitted = rbf("auto", 3, kernel=kernel, gamma=0.3).fit(wide)
    assert_close(fitted.transform(wide), Naive(X, 3, kernel=kernel, gamma=0.3).scores, 1e-5)


@any_kernel_solvers
def test_float32_is_raised_for_small_components(solver):
    X = gaussian(400, 5).astype("f4")
    fitted = rbf(solver, 40, gamma=0.002).fit(X)
    assert fitted.eigenvalues_.dtype == fitted.transform(X).dtype == np.float32
    assert eigenvalue_error(fitted.eigenvalues_, Naive(X, 40, gamma=0.002).values) < 1e-4


@every_solver
@pytest.mark.parametrize(("value", "count"), [(1e20, 1), (9.97e36, 1), (-1e20, 130)])
def test_a_fill_value_leaves_the_rest_of_its_column_alone(solver, value, count, X):
    X[7 : 7 + count, 0] = value
    error = eigenvalue_error(rbf(solver, 3).fit(X).eigenvalues_, Naive(X, 3).values)
    assert error < (2 * tolerance(solver) if solver == "fourier" else tolerance(solver))


def test_components_that_no_precision_can_keep_are_refused(X):
    with pytest.raises(RoundingError, match=r"\b1\b.*\b3\b.*standardize=True"):
        rbf("exact", 3, kernel="poly").fit(X * [1e7, 1, 1])
    X[0] *= 3000
    with pytest.raises(RoundingError, match=r"\b1\b.*\b3\b.*kernel='rbf'"):
        rbf("exact", 3, kernel="poly").fit(X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_exact_fit_reports_its_rounding(dtype, X):
    few, many = (rbf("exact", k).fit(X.astype(dtype)) for k in (1, 30))
    error = eigenvalue_error(many.eigenvalues_, Naive(X.astype(dtype), 30).values)
    assert 0 < 10 * few.report_.estimated_error < many.report_.estimated_error
    assert error <= many.report_.estimated_error < 1e4 * np.finfo(dtype).eps


@pytest.mark.parametrize("solver", ["exact", Nystrom(150)], ids=str)
def test_an_indefinite_kernel_has_true_eigenvalues_and_ratios_of_its_positive_part(solver):
    X = np.random.default_rng(0).lognormal(size=(1000, 5)) - 1.5
    kernel = {"kernel": "sigmoid", "gamma": 0.5}
    fitted = rbf(solver, 5, **kernel).fit(X)
    truth = Naive(X, 5, **kernel)
    assert truth.values.sum() > 1.1 * truth.spectrum.sum()
    error = eigenvalue_error(fitted.eigenvalues_, truth.values)
    assert error < 3 * fitted.report_.estimated_error < 0.01
    ratios = truth.values / truth.spectrum[truth.spectrum > 0].sum()
    assert_close(fitted.explained_variance_ratio_, ratios, 0.01)
    assert fitted.explained_variance_ratio_.sum() <= 1


def test_a_linear_stream_keeps_a_column_that_starts_late():
    X = gaussian(900, 4) * [1, 1, 1, 5]
    X[:300, 3] = 0
    fitted = KernelPCA(2, solver="nystrom")
    for batch in np.split(X, 3):
        fitted.partial_fit(batch)
    assert_close(fitted.eigenvalues_, PCA(2).fit(X).singular_values_ ** 2, 1e-12)
