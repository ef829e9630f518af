"""Rows like embeddings: one cloud over more than a hundred dimensions, with a flat spectrum."""

import dask.array as da
import numpy as np
import pytest

from scalable_kpca.solvers import Nystrom

from ..reference import (
    assert_close,
    eigenvalue_error,
    embeddings,
    kernel_matrix,
    model_document,
    weighted_spectrum,
)
from ..table import rbf

WIDTH, COUNT = 120, 220


@pytest.fixture(scope="module")
def X():
    return embeddings(3000, WIDTH)


@pytest.fixture(scope="module")
def gram(X):
    return kernel_matrix(X, X)


@pytest.fixture(scope="module")
def truth(gram):
    return weighted_spectrum(gram, np.ones(len(gram)))


@pytest.fixture(scope="module")
def fitted(X):
    return rbf(Nystrom(COUNT)).fit(X)


@pytest.mark.slow
def test_default_landmarks_do_far_better_than_plain_k_means(X, gram, truth):
    def variance_missed(rule):
        basis = np.linalg.qr(rbf(Nystrom(COUNT, rule, correct=False)).fit_transform(X))[0]
        return 1 - np.trace(basis.T @ gram @ basis) / truth[:4].sum()

    assert 0 < variance_missed("auto") < variance_missed("kmeans") / 3


def test_the_corrected_fit_is_within_its_stated_error(fitted, truth):
    assert eigenvalue_error(fitted.eigenvalues_, truth) < 2 * fitted.report_.estimated_error < 5e-3


def test_the_units_of_the_columns_do_not_matter(X):
    moved = X * np.geomspace(1e-3, 1e3, WIDTH) + 50
    first, second = (
        rbf(Nystrom(COUNT), standardize=True).fit_transform(each) for each in (X, moved)
    )
    assert_close(second, first, 1e-3)


def test_rows_on_disk_give_the_same_fit_in_three_reads(X, fitted):
    lazy = rbf(Nystrom(COUNT), memory_limit="30MB").fit(da.from_array(X, (700, WIDTH)))
    assert_close(lazy.transform(X), fitted.transform(X), 1e-6)
    assert lazy.report_.data_passes <= 4


def test_every_back_end_gives_the_same_fit(X, fitted, device):
    assert_close(rbf(Nystrom(COUNT), device=device).fit_transform(X), fitted.transform(X), 1e-6)


def test_a_checkpoint_gives_the_same_fit(X, fitted, tmp_path):
    for _ in range(2):
        again = rbf(Nystrom(COUNT), checkpoint=tmp_path).fit(X)
        assert_close(again.transform(X), fitted.transform(X), 1e-9)


@pytest.mark.slow
def test_weights_count_as_copies(X, gram):
    counts = np.random.default_rng(0).integers(1, 9, len(X))
    weighted = rbf(Nystrom(COUNT)).fit(X, sample_weight=counts)
    error = eigenvalue_error(weighted.eigenvalues_, weighted_spectrum(gram, counts))
    assert error < 2 * weighted.report_.estimated_error < 1e-2


def test_a_small_tight_cluster_is_found(X):
    X = np.vstack([X[:1500], 2 * X[-1] + 0.01 * X[:40]])
    truth = weighted_spectrum(kernel_matrix(X, X), np.ones(len(X)))
    assert eigenvalue_error(rbf(Nystrom(COUNT)).fit(X).eigenvalues_, truth) < 5e-3


@pytest.mark.slow
def test_the_exact_solver_starts_from_them(X, truth):
    exact = rbf("block_lanczos", tol=1e-8).fit(X)
    assert eigenvalue_error(exact.eigenvalues_, truth) < 1e-8
    assert exact.report_.passes <= 5


@pytest.mark.parametrize("kernel", ["rbf", "matern", "poly"])
def test_groups_give_errors_of_the_size_that_they_state(X, kernel):
    """With given landmarks only the groups differ from seed to seed, so their spread shows."""
    X = X[:1500]
    options = {"kernel": kernel, "degree": 2}
    landmarks = model_document(rbf(Nystrom(COUNT), **options).fit(X))["projection"]["points"]
    solver = Nystrom(landmarks=landmarks, correct=True)
    fits = [rbf(solver, random_state=seed, **options).fit(X) for seed in range(6)]
    truth = weighted_spectrum(kernel_matrix(X, X, **options), np.ones(len(X)))
    true = np.mean([eigenvalue_error(each.eigenvalues_, truth) for each in fits])
    stated = np.mean([each.report_.estimated_error for each in fits])
    plain = rbf(Nystrom(landmarks=landmarks), **options).fit(X)
    assert len({each.eigenvalues_[0] for each in fits}) == len(fits)
    # The estimate is made to be up to twice too large, and has one standard error on top of that.
    assert 1 / 2 < stated / true < 3
    assert true < eigenvalue_error(plain.eigenvalues_, truth) / 3
