"""Kernels with explicit features: the cosine as PCA of unit rows, and products of sparse rows."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from scalable_kpca import KernelPCA, load

from ..reference import Naive, aligned, assert_close, gaussian, weighted_spectrum


def cosine(k=4, **options):
    return KernelPCA(k, kernel="cosine", random_state=0, **options)


@pytest.fixture(scope="module")
def X():
    rows = (gaussian(1600, 7) + 0.3) * np.geomspace(1e-3, 1e3, 1600)[:, None]
    rows[5] = 0
    return rows


@pytest.fixture(scope="module")
def truth(X):
    return Naive(X, 4, kernel="cosine")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, np.float32, da.from_array])
def test_it_equals_the_gram_matrix_s_answer(X, truth, form):
    fitted = cosine().fit(form(X))
    tolerance = 1e-5 if form is np.float32 else 1e-10
    new = gaussian(30, 7, 1)
    assert fitted.report_.solver == "pca"
    assert_close(fitted.eigenvalues_, truth.values, tolerance)
    assert_close(fitted.transform(new), truth.transform(new), 100 * tolerance)
    assert_close(fitted.reconstruction_error(new), truth.reconstruction_error(new), 1e-3)
    assert_close(fitted.explained_variance_ratio_, truth.values / truth.centred.trace(), tolerance)


def test_it_has_what_an_exact_model_has(X, truth):
    fitted = cosine().fit(X)
    assert_close(fitted.eigenvectors_ * truth.values**0.5, truth.scores, 1e-8)
    assert np.array_equal(fitted.X_fit_, X)
    assert fitted.estimate_error(X).eigenvalue_error.max() < 1e-10
    assert_close(fitted.loadings(X), cosine(solver="exact").fit(X).loadings(X), 1e-6)
    assert_close(fitted.importances(X), cosine(solver="exact").fit(X).importances(X), 1e-6)


def test_components_beyond_the_columns_are_null(X):
    values = cosine(9).fit(X).eigenvalues_
    assert (values[:7] > 0).all() and not values[7:].any()


def test_weights_count_as_copies(X, truth):
    counts = np.random.default_rng(0).integers(1, 5, len(X))
    units = X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-300)
    expected = weighted_spectrum(units @ units.T, counts)[:4]
    assert_close(cosine().fit(X, sample_weight=counts).eigenvalues_, expected, 1e-10)


def test_rows_that_point_one_way_get_more_digits():
    X = (1e-2 * gaussian(1600, 7) + 1).astype(np.float32)
    assert_close(
        cosine().fit(X).eigenvalues_, Naive(X.astype(float), 4, kernel="cosine").values, 1e-5
    )


@pytest.mark.parametrize("copies", [1, 20])
def test_it_is_saved_and_updated_exactly(X, truth, copies, tmp_path):
    first = np.tile(X[::2], (2 * copies, 1))
    second = np.tile(X[1::2], (2 * copies, 1))
    cosine().fit(first).save(tmp_path / "model.kpca")
    updated = pickle.loads(pickle.dumps(load(tmp_path / "model.kpca")))
    updated.set_params(keep_axes=False).partial_fit(second)
    assert_close(updated.eigenvalues_, 2 * copies * truth.values, 1e-9)
    assert_close(aligned(updated.transform(X), truth.scores), truth.scores, 1e-8)


def test_it_is_exported(X, truth):
    import onnxruntime

    session = onnxruntime.InferenceSession(cosine().fit(X).to_onnx().SerializeToString())
    (scores,) = session.run(None, {session.get_inputs()[0].name: X})
    assert_close(scores, truth.scores, 1e-8)


def test_every_back_end_gives_the_same_fit(X, truth, device):
    assert_close(cosine(device=device).fit_transform(X), truth.scores, 1e-8)


@pytest.mark.parametrize("kernel", ["linear", "cosine"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_long_sparse_rows_are_multiplied_as_they_are(kernel, is_weighted):
    X = sparse.random(700, 900, density=0.02, format="csr", rng=0)
    new = sparse.random(20, 900, density=0.02, format="csr", rng=1)
    counts = np.arange(700) % 3 + 1 if is_weighted else np.ones(700, int)
    truth = Naive(np.repeat(X.toarray(), counts, axis=0), 4, kernel=kernel)
    fitted = KernelPCA(4, kernel=kernel, random_state=0)
    scores = fitted.fit_transform(X, sample_weight=counts if is_weighted else None)
    assert_close(fitted.eigenvalues_, truth.values, 1e-10)
    assert_close(scores, truth.transform(X.toarray()), 1e-7)
    assert_close(fitted.transform(new), truth.transform(new.toarray()), 1e-7)
