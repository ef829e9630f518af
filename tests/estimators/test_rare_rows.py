"""A few rows that carry a leading component, among far more than any sample holds."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import Naive, eigenvalue_error, gaussian, kernel_matrix, weighted_spectrum
from ..table import plain_nystrom, rbf

BULK = gaussian(300, 4)
CASES = {
    "three rows": (0.001 * BULK, np.full((3, 4), 2.0), {"kernel": "rbf", "gamma": 0.5}),
    "a small cluster": (0.02 * BULK, 5 + 0.3 * gaussian(60, 4, 1), {"kernel": "rbf", "gamma": 0.1}),
    "a cubic outlier": (BULK, np.array([[0, 0, 0, 40.0]]), {"kernel": "poly", "gamma": 0.25}),
}


def among_many(bulk, rare, copies=1000, **kernel):
    """The rare rows spread among many copies of the bulk, and the true spectrum of them all."""
    places = np.linspace(5, len(bulk) * copies, len(rare), dtype=int)
    X = np.insert(np.tile(bulk, (copies, 1)), places, rare, axis=0)
    distinct = np.vstack([bulk, rare])
    counts = np.r_[np.full(len(bulk), copies), np.ones(len(rare))]
    return X, weighted_spectrum(kernel_matrix(distinct, distinct, **kernel), counts)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "solver",
    ["auto", Nystrom(40, "uniform"), Nystrom(200, "kmeans", "iterative")],
    ids=["auto", "uniform", "iterative"],
)
def test_they_are_found(case, solver):
    bulk, rare, kernel = CASES[case]
    X, truth = among_many(bulk, rare, **kernel)
    without = among_many(bulk, rare[:0], **kernel)[1]
    assert eigenvalue_error(without[:3], truth) > 0.3
    fitted = rbf(solver, 3, **kernel).fit(da.from_array(X, (70_000, 4)) if solver == "auto" else X)
    assert eigenvalue_error(fitted.eigenvalues_, truth) < 1e-3


@pytest.mark.filterwarnings("ignore::scalable_kpca.AccuracyWarning")
@pytest.mark.parametrize("case", ["three rows", "a small cluster"])
@pytest.mark.slow
def test_landmarks_that_miss_them_are_reported_to(case):
    bulk, rare, kernel = CASES[case]
    X, truth = among_many(bulk, rare, **kernel)
    fitted = rbf(plain_nystrom(landmarks=bulk[:30]), 3, **kernel).fit(X)
    error = eigenvalue_error(fitted.eigenvalues_, truth)
    assert error > 0.3
    assert fitted.report_.estimated_error == pytest.approx(error, rel=0.2)
    assert fitted.estimate_error(X).eigenvalue_error.max() == pytest.approx(error, rel=0.2)


def test_the_iterative_route_of_fourier_features_sees_them():
    bulk, rare, kernel = CASES["three rows"]
    X, _ = among_many(bulk, rare, 400, **kernel)
    iterated, direct = (
        rbf(RandomFourier(100, method=each), 2, **kernel).fit(X)
        for each in ("iterative", "covariance")
    )
    assert eigenvalue_error(iterated.eigenvalues_, direct.eigenvalues_) < 1e-3


def test_in_wide_sparse_rows_under_the_linear_kernel():
    bulk = np.pad(np.maximum(BULK, 0), [(0, 0), (0, 1)])
    X, truth = among_many(bulk, np.tile([0, 0, 0, 0, 500.0], (3, 1)), kernel="linear")
    wide = sparse.hstack([X, sparse.csr_matrix((len(X), 5000))], format="csr")
    assert eigenvalue_error(rbf("auto", 3, kernel="linear").fit(wide).eigenvalues_, truth) < 1e-6


@pytest.mark.parametrize("solver", [Nystrom(30), "block_lanczos"], ids=str)
def test_with_a_precomputed_kernel(solver):
    bulk, rare, kernel = CASES["three rows"]
    X, truth = among_many(bulk, rare, 10, **kernel)
    fitted = rbf(solver, 2, kernel="precomputed", tol=1e-3).fit(kernel_matrix(X, X, **kernel))
    assert eigenvalue_error(fitted.eigenvalues_, truth) < 1e-3


# The kernel is too narrow on purpose, since that makes the spectrum flat.
@pytest.mark.filterwarnings("ignore::scalable_kpca.KernelWarning")
def test_block_lanczos_does_not_stop_on_the_wrong_pair_of_a_flat_spectrum():
    X = np.random.default_rng(0).lognormal(size=(1600, 6))
    truth = Naive(X, 1, gamma=3).values
    for seed in range(8):
        fitted = rbf("block_lanczos", 1, gamma=3, tol=1e-3, random_state=seed).fit(X)
        assert eigenvalue_error(fitted.eigenvalues_, truth) < 1e-3
