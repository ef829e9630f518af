"""An update keeps the model's columns, and an exact model stays exact."""

import pickle

import numpy as np
import onnxruntime
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import shuffle

from scalable_kpca import InputError, KernelPCA, NoveltyDetector, load
from scalable_kpca.kernels import Distance
from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import Naive, aligned, assert_close, gaussian, kernel_matrix, weighted_spectrum
from ..table import exact_solvers, rbf

# The later rows spread most along the second column, so the first two eigenvalues cross.
FIRST = gaussian(300)
LATER = gaussian(300, seed=1) * [0.8, 1.5, 1]
ALL = np.vstack([FIRST, LATER])
every_kind = pytest.mark.parametrize(
    "options",
    [
        {"solver": "auto"},
        {"solver": Nystrom(150)},
        {"solver": RandomFourier(200)},
        {"solver": "nystrom", "kernel": "linear", "k": 2},
        {"solver": "auto", "kernel": Distance("cityblock"), "k": 3},
    ],
    ids=["exact", "nystrom", "fourier", "pca", "distance"],
)
whitened_or_not = pytest.mark.parametrize("whiten", [False, True])


@every_kind
@whitened_or_not
def test_the_columns_are_the_rotation_that_is_nearest_to_the_old_ones(options, whiten):
    kept, free = (
        rbf(**options, whiten=whiten, keep_axes=how).fit(FIRST) for how in ("auto", False)
    )
    old = kept.transform(ALL)
    components = free.partial_fit(LATER).transform(ALL)
    rotation, _ = orthogonal_procrustes(components, old)
    assert abs(rotation - np.eye(len(rotation))).max() > 0.1
    assert_close(kept.partial_fit(LATER).transform(ALL), components @ rotation, 1e-3)
    assert_close(kept.eigenvalues_, free.eigenvalues_, 1e-12)


@whitened_or_not
def test_all_that_reads_the_columns_agrees_with_them(whiten, tmp_path):
    fitted = rbf("auto", whiten=whiten, fit_inverse_transform=True).fit(FIRST).partial_fit(LATER)
    scores = fitted.transform(ALL)
    truth = Naive(ALL, 4)
    unit = scores / np.linalg.norm(scores, axis=0)
    if whiten:
        assert np.allclose(scores.T @ scores / 600, np.eye(4))
    explained = np.diag(unit.T @ truth.centred @ unit) / 600 if whiten else scores.var(axis=0)
    assert_close(fitted.explained_variance_, explained, 1e-8)
    assert_close(fitted.explained_variance_ratio_, explained * 600 / truth.centred.trace(), 1e-8)
    assert_close(fitted.eigenvalues_, truth.values, 1e-9)
    assert_close(fitted.X_transformed_fit_, scores, 1e-8)
    assert_close(fitted.loadings(ALL), np.corrcoef(ALL.T, scores.T)[:3, 3:], 1e-7)

    anew = rbf("auto", fit_inverse_transform=True).fit(ALL)
    assert_close(fitted.inverse_transform(scores), anew.inverse_transform(truth.scores), 1e-4)
    assert_close(fitted.reconstruction_error(ALL), truth.reconstruction_error(ALL), 1e-7)
    mahalanobis = (scores @ np.linalg.inv(scores.T @ scores / 600) * scores).sum(axis=1)
    assert_close(NoveltyDetector(fitted).calibrate(ALL).hotelling_t2(ALL), mahalanobis, 1e-7)

    session = onnxruntime.InferenceSession(fitted.to_onnx().SerializeToString())
    assert_close(session.run(None, {"X": ALL})[0], scores, 1e-9)
    fitted.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert_close(copy.transform(ALL), scores, 0)
        assert_close(copy.explained_variance_, fitted.explained_variance_, 0)


@pytest.mark.parametrize("solver", ["auto", Nystrom(300)], ids=str)
def test_a_classifier_goes_on_working(solver):
    X, y = shuffle(*load_digits(return_X_y=True), random_state=0)
    pipeline = make_pipeline(rbf(solver, 60, gamma=1e-3, whiten=True), RidgeClassifier())
    before = pipeline.fit(X[:500], y[:500]).score(X[1400:], y[1400:])
    for batch in np.split(X[500:1400], 3):
        pipeline[0].partial_fit(batch)
    assert pipeline.score(X[1400:], y[1400:]) > before - 0.02 > 0.9


@pytest.mark.parametrize("solver", ["auto", Nystrom(60)], ids=str)
@pytest.mark.parametrize("options", [{"k": 0.9}, {"k": None}, {"k": 40, "remove_zero_eig": True}])
def test_the_number_of_columns_stays(solver, options):
    fitted = rbf(solver, **options).fit(FIRST[:20])
    count = fitted.n_components_
    assert fitted.partial_fit(LATER[:60]).partial_fit(FIRST[20:80]).n_components_ == count
    assert fitted.set_params(keep_axes=False).partial_fit(FIRST[80:90]).n_components_ > count


@pytest.mark.parametrize("asked", [2, 6, 0.9])
def test_a_changed_number_of_components_is_followed(asked):
    fitted = rbf("auto").fit(ALL[:-5])
    old = fitted.transform(ALL)
    new = fitted.set_params(n_components=asked).partial_fit(ALL[-5:]).transform(ALL)
    assert new.shape[1] == rbf("auto", asked).fit(ALL).n_components_
    assert_close(new[:, :4], old[:, : new.shape[1]], 0.05)


def test_null_columns_fill_as_rows_arrive():
    fitted = rbf("auto", 5, whiten=True).fit(FIRST[[0, 1, 2] * 2]).partial_fit(FIRST[3:4])
    assert np.allclose(fitted.transform(FIRST[[0, 1, 2] * 2 + [3]]).var(axis=0), [1, 1, 1, 0, 0])


def test_a_stream_keeps_its_axes_only_if_it_is_asked_to():
    free, kept = (rbf(Nystrom(150), keep_axes=how).partial_fit(FIRST) for how in ("auto", True))
    truth = Naive(ALL, 4).scores
    old = kept.transform(ALL)
    assert_close(aligned(free.partial_fit(LATER).transform(ALL), truth), truth, 0.02)
    rotation, _ = orthogonal_procrustes(truth, old)
    assert_close(kept.partial_fit(LATER).transform(ALL), truth @ rotation, 0.02)
    with pytest.raises(InputError, match="keep_axes"):
        kept.set_params(keep_axes="yes").partial_fit(LATER)


@exact_solvers
def test_an_exact_model_stays_exact(solver):
    X = gaussian(90, 200)
    fitted = rbf(solver, 5, keep_axes=False).fit(X[:60]).partial_fit(X[60:70]).partial_fit(X[70:])
    truth = Naive(X, 5)
    assert_close(fitted.eigenvalues_, truth.values, 1e-9)
    assert_close(aligned(fitted.transform(X), truth.scores), truth.scores, 1e-8)
    assert_close(fitted.eigenvectors_ * np.sqrt(truth.values), fitted.transform(X), 1e-8)
    assert (fitted.X_fit_ == X).all()


@pytest.mark.parametrize(("kernel", "n_rows"), [("rbf", 200), ("linear", 1600)])
def test_so_it_does_with_weights(kernel, n_rows):
    X = gaussian(n_rows + 50, 60)
    weights = np.arange(n_rows + 50) % 4 * 2.5
    weights[n_rows:] *= 10
    fitted = rbf("auto", kernel=kernel).fit(X[:n_rows], sample_weight=weights[:n_rows])
    fitted.partial_fit(X[n_rows:], sample_weight=weights[n_rows:])
    truth = weighted_spectrum(kernel_matrix(X, X, kernel), weights)
    assert_close(fitted.eigenvalues_, truth[:4], 1e-9)


def test_so_does_a_distance_and_its_total_variance():
    X = np.random.default_rng(0).poisson(1, (130, 40)) + 0.1
    fitted = KernelPCA(5, kernel=Distance("braycurtis")).fit(X[:100]).partial_fit(X[100:])
    spectrum = weighted_spectrum(-0.5 * cdist(X, X, "braycurtis") ** 2, np.ones(130))
    assert_close(fitted.eigenvalues_, spectrum[:5], 1e-9)
    share = spectrum[:5].sum() / spectrum.clip(0).sum()
    assert fitted.explained_variance_ratio_.sum() == pytest.approx(share, 1e-9)


def test_so_does_pca_of_more_rows_than_a_model_holds():
    X = gaussian(32_000, 60)
    X[31_000:, -1] *= 20  # The last component of the fit becomes the first.
    fitted = KernelPCA(2).fit(X[:31_000]).partial_fit(X[31_000:])
    assert_close(fitted.eigenvalues_, np.linalg.svdvals(X - X.mean(axis=0))[:2] ** 2, 1e-10)


def test_beyond_the_rows_of_an_exact_fit_it_goes_on_as_nystrom():
    fitted = rbf("auto").fit(FIRST)
    old = fitted.transform(ALL)
    fitted.partial_fit(np.tile(LATER, (100, 1)))
    counts = np.repeat([1, 100], 300)
    assert fitted.report_.solver == "nystrom"
    assert_close(fitted.eigenvalues_, weighted_spectrum(kernel_matrix(ALL, ALL), counts)[:4], 1e-6)
    assert (np.diag(np.corrcoef(old.T, fitted.transform(ALL).T), 4)[:2] > 0.9).all()


def test_a_learned_inverse_needs_all_the_rows():
    fitted = rbf(Nystrom(50), fit_inverse_transform=True).fit(FIRST)
    with pytest.raises(InputError, match="fit_inverse_transform"):
        fitted.partial_fit(LATER)


@pytest.mark.parametrize("whiten", [False, True])
def test_two_rows_hardly_move_the_columns_of_a_coarse_fit_of_distances(whiten):
    X = np.random.default_rng(0).normal(size=(1000, 6))
    options = {"kernel": Distance("cityblock"), "whiten": whiten, "random_state": 2}
    fitted = rbf(Nystrom(100), 0.9, **options).fit(X[:-2])
    old = fitted.transform(X)
    new = fitted.partial_fit(X[-2:]).transform(X)
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(old.T, new.T, strict=True)) > 0.98
