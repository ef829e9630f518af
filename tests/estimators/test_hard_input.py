"""Input with a right answer that is easy to miss."""

import re

import numpy as np
import pytest

from scalable_kpca import InputError, KernelPCA, KernelPCAWarning, KernelWarning
from scalable_kpca.kernels import RBF
from scalable_kpca.solvers import Nystrom

from ..reference import Naive, assert_close, eigenvalue_error, fourier_spectrum, gaussian
from ..table import EXACT, any_kernel_solvers, every_solver, exact_solvers, rbf


def gammas_in(warning):
    """The values of gamma that a warning names."""
    return [float(text) for text in re.findall(r"gamma=(\d[\d.e+-]*)", str(warning.message))]


@every_solver
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern"])
def test_a_timestamp_changes_nothing(solver, kernel, X):
    shifted = X + np.array([1.7e9, 0, 0])
    expected = rbf(solver, kernel=kernel).fit_transform(X)
    assert_close(rbf(solver, kernel=kernel).fit(shifted).transform(shifted), expected, 1e-5)


@any_kernel_solvers
def test_linear_float32_far_from_the_origin(solver, X):
    far = (1000 + X).astype(np.float32)
    expected = Naive(far - far.mean(axis=0, dtype=float), 3, kernel="linear").scores
    assert_close(KernelPCA(3, solver=solver).fit_transform(far), expected, 1e-4)
    assert KernelPCA(solver=solver).fit((10 + X).astype(np.float32)).n_components_ == 3


@every_solver
def test_a_kernel_that_is_the_identity(solver):
    X = 100 * gaussian(200, 10)
    with pytest.warns(KernelPCAWarning) as caught:
        fitted = KernelPCA(5, kernel="rbf", solver=solver).fit(X)
    used, advised = gammas_in(caught.pop(KernelWarning))
    assert used == 0.1 and advised < used / 100
    expected = np.ones(5)
    if solver == "fourier":
        # Random features spread a flat spectrum by Marchenko and Pastur's law.
        expected = fourier_spectrum(X, fitted)[:5]
        assert expected[0] == pytest.approx((1 + (200 / 1000) ** 0.5) ** 2, rel=0.1)
    assert_close(fitted.eigenvalues_, expected, 1e-8)


@every_solver
def test_a_kernel_that_is_constant(solver, X):
    with pytest.warns(KernelWarning) as caught:
        fitted = rbf(solver, 3, gamma=1e-9).fit(X)
    used, advised = gammas_in(caught.pop(KernelWarning))
    assert used == 1e-9 and advised > 100 * used
    expected = 2e-9 * Naive(X, 3, kernel="linear").values
    assert eigenvalue_error(fitted.eigenvalues_, expected) < (0.2 if solver == "fourier" else 1e-4)


@every_solver
@pytest.mark.parametrize("n_rows", [1, 250])
def test_identical_rows_score_zero(solver, n_rows):
    fitted = rbf(solver, standardize=True)
    assert not fitted.fit_transform(np.tile([0.1, 7.3, -2.0], (n_rows, 1))).any()
    assert not fitted.transform(gaussian(5)).any()
    assert not fitted.explained_variance_ratio_.any()


@any_kernel_solvers
def test_an_indefinite_kernel(solver, X):
    kernel = {"kernel": "sigmoid", "gamma": 1, "coef0": 0}
    truth = Naive(X, 8, **kernel)
    assert -truth.spectrum[-1] > truth.values[-1]
    assert_close(KernelPCA(8, solver=solver, **kernel).fit_transform(X), truth.scores, 1e-6)
    with pytest.warns(KernelWarning, match=re.escape(f"{truth.spectrum[-1]:.3g}")):
        values = KernelPCA(solver=solver, **kernel).fit(X).eigenvalues_
    assert values.min() > 0
    assert_close(values.sum(), truth.spectrum[truth.spectrum > 0].sum(), 1e-6)


def test_symmetric_data_has_the_same_signs_from_every_solver_and_seed(X):
    both = np.vstack([X, -X])
    fits = [rbf(s, 6, random_state=n).fit_transform(both) for s in EXACT for n in range(3)]
    for scores in fits[1:]:
        assert_close(scores, fits[0], 1e-7)


@pytest.mark.parametrize("landmarks", ["kmeans", "rpcholesky", "uniform"])
def test_nystrom_in_float32_with_duplicate_rows(landmarks):
    X = np.repeat(gaussian(300), 4, axis=0)
    fitted = rbf(Nystrom(500, landmarks), 8).fit(X.astype(np.float32))
    assert eigenvalue_error(fitted.eigenvalues_, 4 * Naive(X[::4], 8).values) < 1e-4


@any_kernel_solvers
def test_components_above_the_rank_are_zero(solver, X):
    fitted = KernelPCA(7, solver=solver)
    scores = fitted.fit_transform(X)
    assert_close(scores[:, :3], Naive(X, 3, kernel="linear").scores, 1e-9)
    assert scores.shape[1] == 7
    assert not scores[:, 3:].any() and not fitted.transform(X + 1)[:, 3:].any()


@every_solver
@pytest.mark.parametrize("k", [11, 12, 50])
def test_as_many_components_as_rows(solver, k):
    X = gaussian(12)
    fitted = rbf(solver, k).fit(X)
    assert fitted.n_components_ == min(k, 12) and not fitted.transform(X + 1)[:, 11:].any()
    expected = fourier_spectrum(X, fitted) if solver == "fourier" else Naive(X, 11).values
    assert_close(fitted.eigenvalues_[:11], expected[:11], 1e-9)


@exact_solvers
def test_one_column(solver, X):
    assert_close(rbf(solver).fit_transform(X[:, :1]), Naive(X[:, :1], 4).scores, 1e-8)


@any_kernel_solvers
def test_a_constant_column_with_standardize(solver, X):
    padded = np.column_stack([X, np.full(len(X), 0.1)])
    scores = KernelPCA(4, kernel="rbf", solver=solver, standardize=True).fit_transform(padded)
    assert_close(scores, Naive(X / X.std(axis=0), 4, gamma=1 / 4).scores, 1e-7)


@every_solver
def test_any_type_and_layout_is_read_and_left_unchanged(solver):
    X = gaussian(60, 8) > 0
    expected = rbf(solver).fit_transform(X.astype(float))
    for data in (X.copy(), X.astype(np.uint8), X.astype(">f8"), np.asfortranarray(X, float)):
        data.flags.writeable = False
        assert_close(rbf(solver).fit_transform(data), expected, 1e-9)


def test_the_model_keeps_a_copy_of_its_rows(X):
    fitted = rbf("exact").fit(X)
    before = X.copy()
    X[:] = 0
    assert_close(fitted.transform(before), Naive(before, 4).scores, 1e-9)


def test_a_subclass_of_a_built_in_kernel_is_the_one_that_runs(X):
    class Doubled(RBF):
        def __call__(self, X, Y):
            return 2 * super().__call__(X, Y)

    fitted = rbf("exact", kernel=Doubled(gamma=0.1)).fit(X)
    assert_close(fitted.eigenvalues_, 2 * Naive(X, 4, gamma=0.1).values, 1e-10)


def test_parameters_beside_a_kernel_object_are_used_or_refused(X):
    expected = Naive(X, 4, gamma=0.1).values
    for kernel in (RBF(), RBF(gamma=0.1)):
        assert_close(rbf("exact", kernel=kernel, gamma=0.1).fit(X).eigenvalues_, expected, 1e-10)
    for name, value in {"gamma": 0.5, "degree": 2, "kernel_params": {"nu": 0.5}}.items():
        with pytest.raises(InputError, match=f"{name}=.*kernel__gamma"):
            rbf("exact", kernel=RBF(gamma=0.1), **{name: value}).fit(X)
    for options in ({"kernel": np.dot, "gamma": 2}, {"kernel_params": {"gamma": 2}}):
        with pytest.raises(InputError, match="kernel_params"):
            rbf("exact", **options).fit(X)
