import numpy as np
import pytest
from scipy import sparse
from sklearn.gaussian_process.kernels import Matern as TheirMatern

from scalable_kpca import InputError, KernelPCA
from scalable_kpca.backends.compiled import CompiledBackend
from scalable_kpca.kernels import (
    RBF,
    Cosine,
    Kernel,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    Sigmoid,
)
from scalable_kpca.operators.scaled_kernel import ScaledKernel

from ..reference import Naive, assert_close, gaussian, kernel_matrix

CASES = [
    (Linear(), {"kernel": "linear"}),
    (Cosine(), {"kernel": "cosine"}),
    (RBF(0.2), {"gamma": 0.2}),
    (Laplacian(0.2), {"kernel": "laplacian", "gamma": 0.2}),
    (Polynomial(0.2, 4, 0.5), {"kernel": "poly", "gamma": 0.2, "degree": 4, "coef0": 0.5}),
    (Sigmoid(0.2, 0.5), {"kernel": "sigmoid", "gamma": 0.2, "coef0": 0.5}),
    *[(Matern(0.2, nu), {"kernel": "matern", "gamma": 0.2, "nu": nu}) for nu in (0.5, 1.5, 2.5)],
]
cases = pytest.mark.parametrize(("kernel", "named"), CASES, ids=[repr(k) for k, _ in CASES])


@cases
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_values_and_diagonal(kernel, named, form):
    X = gaussian(50, 5)
    Y = gaussian(33, 5, seed=1)
    assert_close(kernel(form(X), form(Y)), kernel_matrix(X, Y, **named), 1e-13)
    assert_close(kernel.diagonal(form(X)), kernel_matrix(X, X, **named).diagonal(), 1e-13)


@cases
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-6), ("float64", 1e-13)])
def test_compiled_tiles(kernel, named, dtype, tolerance):
    X = gaussian(70, 5)
    tile = ScaledKernel(kernel, np.dtype(dtype)).matrix(X, X, CompiledBackend())
    assert tile.dtype == dtype
    assert_close(tile, kernel_matrix(X, X, **named), tolerance)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_matern_is_that_of_gaussian_processes(nu, X):
    assert_close(Matern(0.125, nu)(X, X), TheirMatern(length_scale=2, nu=nu)(X), 1e-12)


@pytest.mark.parametrize(("dtype", "distance"), [("float32", 1e3), ("float64", 1e8)])
def test_far_apart_clusters_keep_their_digits(dtype, distance, X):
    X[:100] += distance
    X = X.astype(dtype)
    fitted = KernelPCA(4, kernel="rbf").fit(X)
    assert_close(fitted.eigenvalues_, Naive(X, 4).values, 1e-5 if dtype == "float32" else 1e-8)


def test_a_kernel_written_by_a_user(X):
    class Cubic(Kernel):
        def __call__(self, X, Y):
            return (X @ Y.T / 3 + 1) ** 3

    scores = KernelPCA(4, kernel=Cubic()).fit_transform(X)
    assert_close(scores, Naive(X, 4, kernel="poly").scores, 1e-9)


def test_an_unsupported_smoothness_is_refused(X):
    with pytest.raises(InputError, match=r"\bnu\b.*0\.5"):
        KernelPCA(2, kernel="matern", kernel_params={"nu": 2}).fit(X)
