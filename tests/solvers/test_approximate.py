import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

from scalable_kpca import InputError, KernelPCA
from scalable_kpca.solvers import Nystrom, RandomFourier
from scalable_kpca.solvers.planning import low_rank

from ..reference import Naive, aligned, assert_close, eigenvalue_error, gaussian, kernel_matrix
from ..table import plain_nystrom, rbf

landmark_methods = pytest.mark.parametrize("landmarks", ["kmeans", "rpcholesky", "uniform"])


def test_nystrom_on_every_row_is_exact_and_duplicates_do_no_harm(X):
    for solver in (Nystrom(len(X)), Nystrom(landmarks=np.vstack([X, X[:50]]))):
        assert_close(rbf(solver).fit_transform(X), Naive(X, 4).scores, 1e-8)


@pytest.mark.parametrize(("method", "tolerance"), [("covariance", 1e-9), ("iterative", 1e-3)])
def test_nystrom_is_pca_of_whitened_features_centred_on_all_rows(method, tolerance):
    X = gaussian(12_000)
    landmarks = X[:60] + 0.3
    factor = np.linalg.cholesky(kernel_matrix(landmarks, landmarks))
    expected = PCA(4).fit_transform(np.linalg.solve(factor, kernel_matrix(landmarks, X)).T)
    scores = rbf(Nystrom(landmarks=landmarks, method=method)).fit_transform(X)
    assert_close(aligned(scores, expected), expected, tolerance)


@landmark_methods
def test_nystrom_approaches_from_below(landmarks):
    X = gaussian(800)
    truth = Naive(X, 4).values
    few, many = (rbf(plain_nystrom(size, landmarks)).fit(X).eigenvalues_ for size in (25, 200))
    assert (few < truth).all() and (many < truth).all()
    assert eigenvalue_error(many, truth) < min(1e-3, eigenvalue_error(few, truth) / 10)


@pytest.mark.parametrize("landmarks", ["auto", "rpcholesky", "uniform"])
def test_nystrom_on_a_precomputed_kernel(landmarks, X):
    fitted = rbf(Nystrom(100, landmarks), kernel="precomputed").fit(K := kernel_matrix(X, X))
    assert_close(fitted.transform(K), Naive(X, 4).scores, 0.03)


def test_precomputed_landmarks_are_row_numbers(X):
    numbers = np.arange(0, 200, 4)
    by_number = rbf(Nystrom(landmarks=numbers), kernel="precomputed")
    expected = rbf(Nystrom(landmarks=X[numbers])).fit_transform(X)
    assert_close(aligned(by_number.fit_transform(kernel_matrix(X, X)), expected), expected, 1e-9)


def test_kmeans_is_refused_where_it_has_no_meaning(X):
    with pytest.raises(InputError, match="landmarks='uniform'"):
        rbf(Nystrom(50, "kmeans"), kernel="precomputed").fit(kernel_matrix(X, X))


@pytest.mark.parametrize("sampling", ["orthogonal", "sobol", "iid"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern"])
@pytest.mark.filterwarnings("ignore::scalable_kpca.AccuracyWarning")  # of so few features
def test_fourier_error_falls_as_features_are_added(kernel, sampling):
    X = gaussian(100)
    truth = Naive(X, 3, kernel=kernel).values

    def error(size):
        solver = RandomFourier(size, sampling)
        fits = [rbf(solver, 3, kernel=kernel, random_state=seed).fit(X) for seed in range(5)]
        return eigenvalue_error(np.mean([each.eigenvalues_ for each in fits], axis=0), truth)

    assert error(500) < min(0.07, error(10) / 2)


def test_the_fourier_routes_agree_within_the_approximation():
    X = gaussian(12_000)
    direct, iterated = (
        rbf(RandomFourier(200, method=m)).fit(X) for m in ("covariance", "iterative")
    )
    assert_close(iterated.transform(X), direct.transform(X), 2e-3)


def test_fourier_names_the_solvers_for_other_kernels(X):
    with pytest.raises(InputError, match="'nystrom', 'block_lanczos'"):
        rbf("fourier", kernel="poly").fit(X)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["nystrom", "fourier"])
@pytest.mark.filterwarnings("ignore::scalable_kpca.AccuracyWarning")
def test_nothing_of_size_n_is_kept_or_gathered(solver):
    X = da.random.default_rng(0).standard_normal((300_000, 40), chunks=(5000, 40))
    small = Nystrom(20) if solver == "nystrom" else RandomFourier(20)
    fitted = rbf(small, 2, memory_limit="30MB").fit(X)  # which loads the compiler
    tracemalloc.start()
    try:
        fitted.fit(X)
        assert tracemalloc.get_traced_memory()[1] < 30e6 < X.nbytes / 3
    finally:
        tracemalloc.stop()
    for name in ("eigenvectors_", "X_fit_"):
        with pytest.raises(AttributeError, match=f"{solver}.*{name}"):
            getattr(fitted, name)


@pytest.mark.parametrize("solver", ["block_lanczos", Nystrom(100)])
def test_sparse_input_is_never_made_dense(solver):
    narrow = np.maximum(gaussian(300, 6), 0)
    wide = sparse.hstack([narrow, sparse.csr_matrix((300, 300_000))], format="csr")
    tracemalloc.start()
    try:
        fitted = KernelPCA(3, kernel="rbf", gamma=0.1, solver=solver, random_state=0).fit(wide)
        assert tracemalloc.get_traced_memory()[1] < 8 * 300 * 300_000 / 10
    finally:
        tracemalloc.stop()
    assert eigenvalue_error(fitted.eigenvalues_, Naive(narrow, 3, gamma=0.1).values) < 1e-4


def test_a_guess_from_the_first_features_alone_reaches_the_same_fit(monkeypatch):
    monkeypatch.setattr(low_rank, "_GUESS_RANK", 60)
    monkeypatch.setattr(low_rank, "_GUESS_BLOCKS", 3)
    X = gaussian(3000, 6)
    guessed, whole = (
        rbf(plain_nystrom(landmarks=X[:300], method=method)).fit(X)
        for method in ("iterative", "covariance")
    )
    bias = eigenvalue_error(whole.eigenvalues_, Naive(X, 4).values)
    assert 0 < eigenvalue_error(guessed.eigenvalues_, whole.eigenvalues_) < bias / 4
