import numpy as np
from sklearn.decomposition import PCA

from scalable_kpca import KernelPCA

from ..reference import Naive, aligned, assert_close, gaussian, kernel_matrix
from ..table import any_kernel_solvers, exact_solvers, rbf


@exact_solvers
def test_coefficients_solve_the_eigenproblem_and_give_unit_axes(solver, X):
    fitted, size = rbf(solver, 6).fit(X), len(X)
    variances = fitted.explained_variance_
    coefficients = fitted.eigenvectors_ / np.sqrt(fitted.eigenvalues_)
    assert_close(Naive(X, 6).centred @ coefficients, variances * size * coefficients, 1e-9)
    assert_close(variances * size * (coefficients**2).sum(axis=0), np.ones(6), 1e-12)


def test_new_rows_project_through_kernel_values_alone(X):
    new = gaussian(20, seed=1) + 2
    fitted = KernelPCA(4, kernel="precomputed").fit(kernel_matrix(X, X))
    assert_close(fitted.transform(kernel_matrix(new, X)), Naive(X, 4).transform(new), 1e-10)


def test_there_are_more_components_than_columns_but_fewer_than_rows():
    assert KernelPCA(kernel="rbf").fit(gaussian(30)).n_components_ == 29
    assert KernelPCA(kernel="poly", degree=2).fit(gaussian(30)).n_components_ == 9


@any_kernel_solvers
def test_the_linear_kernel_is_ordinary_pca(solver, X):
    expected = PCA(3).fit(X + 5)
    fitted = KernelPCA(3, solver=solver, random_state=0).fit(X + 5)
    assert_close(aligned(fitted.transform(X), expected.transform(X)), expected.transform(X), 1e-9)
    assert_close(fitted.explained_variance_ratio_, expected.explained_variance_ratio_, 1e-10)


@exact_solvers
def test_a_prescribed_spectrum(solver):
    basis = np.linalg.qr(np.column_stack([np.ones(150), gaussian(150, 149)]))[0][:, 1:]
    spectrum = np.concatenate([[9, 5, 5, 5, 4.999], 1 / np.arange(1, 145)])
    fitted = KernelPCA(6, kernel="precomputed", solver=solver, random_state=0)
    assert_close(fitted.fit(basis * spectrum @ basis.T + 3).eigenvalues_, spectrum[:6], 1e-11)
