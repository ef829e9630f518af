import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError

from scalable_kpca import InputError, KernelPCA

from ..reference import Naive, assert_close, gaussian, kernel_matrix
from ..table import any_kernel_solvers, every_solver, rbf


def ring(n_rows, noise, seed=0):
    return make_circles((n_rows, 0), noise=noise, random_state=seed)[0] + 7


def off_the_ring(X):
    return abs(np.linalg.norm(X - 7, axis=1) - 1).mean()


@every_solver
def test_denoising_moves_rows_onto_the_ring(solver):
    fitted = rbf(solver, 8, gamma=1).fit(ring(300, 0.01))
    noisy = ring(100, 0.15, seed=1)
    cleaned = fitted.denoise(noisy)
    assert off_the_ring(cleaned) < off_the_ring(noisy) / 3
    assert_close(fitted.denoise(da.from_array(noisy, 30)).compute(), cleaned, 1e-6)


def test_the_result_is_the_fixed_point_with_the_mean_put_back(X):
    truth = Naive(X, 6)
    noisy = gaussian(20, seed=1)
    centred = truth.transform(noisy) @ (truth.vectors / np.sqrt(truth.values)).T
    coefficients = centred + (1 - centred.sum(axis=1, keepdims=True)) / len(X)
    found = rbf("exact", 6).fit(X).denoise(noisy)
    weights = coefficients * kernel_matrix(found, X)
    assert_close(weights @ X / weights.sum(axis=1, keepdims=True), found, 1e-5)


def test_a_row_too_far_for_the_kernel_is_restarted():
    fitted = rbf("exact", 8, gamma=5).fit(ring(200, 0.01))
    assert off_the_ring(fitted.denoise([[1e3, -1e3]])) < 0.1


@any_kernel_solvers
def test_linear_denoising_is_that_of_pca(solver, X):
    pca = PCA(2).fit(X + 9)
    expected = pca.inverse_transform(pca.transform(X))
    assert_close(KernelPCA(2, solver=solver).fit(X + 9).denoise(X), expected, 1e-9)


def test_the_learned_map_is_kernel_ridge_with_an_intercept(X):
    fitted = rbf("exact", fit_inverse_transform=True, alpha=0.1).fit(X + 50)
    scores = Naive(X, 4).scores
    K = kernel_matrix(scores, scores, gamma=0.25 / scores.var(axis=0).sum())
    ones = np.ones((len(X), 1))
    system = np.block([[K + 0.1 * np.eye(len(X)), ones], [ones.T, np.zeros((1, 1))]])
    solved = np.linalg.solve(system, np.vstack([X, np.zeros(3)]))
    assert_close(fitted.inverse_transform(scores) - 50, np.hstack([K, ones]) @ solved, 1e-6)


@every_solver
def test_the_learned_map_restores_new_rows_with_no_tuning(solver):
    fitted = rbf(solver, 6, kernel="matern", standardize=True, fit_inverse_transform=True)
    new = ring(50, 0.01, seed=1)
    restored = fitted.fit(ring(300, 0.01)).inverse_transform(fitted.transform(new))
    assert abs(restored - new).max() < 0.05 and fitted.alpha_ > 0
    assert_close(fitted.denoise(new), restored, 1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "cosine"])
@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_the_learned_map_does_not_depend_on_units(kernel, unit, X):
    def restored(X):
        fitted = rbf("exact", 6, kernel=kernel, gamma="median", fit_inverse_transform=True).fit(X)
        return fitted.inverse_transform(fitted.transform(X))

    assert_close(restored(X * unit) / unit, restored(X), 1e-6)


def test_copies_and_weights_are_no_evidence_for_a_smaller_ridge():
    X = gaussian(150, 8)
    new = gaussian(300, 8, seed=1)

    def error(*data, **weights):
        fitted = rbf("auto", 3, fit_inverse_transform=True).fit(*data, **weights)
        return np.mean((fitted.inverse_transform(fitted.transform(new)) - new) ** 2)

    assert error(np.repeat(X, 8, axis=0)) == pytest.approx(error(X), rel=1e-3)
    assert error(X, sample_weight=np.full(150, 1000)) == pytest.approx(error(X), rel=1e-3)


def test_on_many_rows_the_learned_map_uses_landmarks():
    X = ring(6000, 0.01)
    fitted = rbf("nystrom", 6, fit_inverse_transform=True).fit(da.from_array(X, 2500))
    assert len(fitted.dual_coef_) == 1000
    assert abs(fitted.inverse_transform(fitted.transform(X[:99])) - X[:99]).max() < 0.05


def test_a_missing_map_names_the_setting(X):
    fitted = rbf("exact", kernel="poly").fit(X)
    with pytest.raises(InputError, match="fit_inverse_transform=True"):
        fitted.denoise(X)
    with pytest.raises(NotFittedError, match="fit_inverse_transform=True"):
        fitted.inverse_transform(X)
