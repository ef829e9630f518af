"""The diffusion kernel, against the N x N matrix of the same walk."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.datasets import make_blobs, make_circles, make_s_curve, make_swiss_roll
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from scalable_kpca import (
    InputError,
    KernelPCA,
    KernelWarning,
    MemoryLimitError,
    NoveltyDetector,
    compare,
    load,
)
from scalable_kpca.kernels import RBF, Diffusion

from ..reference import aligned, assert_close, gaussian

NEW = 2 * gaussian(40, seed=1)


def walk(k=3, kernel="diffusion", **options):
    return KernelPCA(k, kernel=kernel, random_state=0, **options)


def steps(X, landmarks, n_neighbors):
    distances = cdist(X, landmarks, "sqeuclidean")
    cutoffs = np.sort(distances, axis=1)[:, [n_neighbors]]
    chances = np.maximum(cutoffs - distances, 0) ** 2
    return chances / chances.sum(axis=1, keepdims=True)


def naive(X, new, landmarks, k=3, n_neighbors=10):
    """Textbook kernel PCA of the walk: all its eigenvalues, and the scores of both sets of rows."""
    Z = steps(X, landmarks, n_neighbors)
    back = len(X) * (Z / Z.sum(axis=0)).T
    gram = Z @ back
    centring = np.eye(len(X)) - 1 / len(X)
    values, vectors = np.linalg.eigh(centring @ gram @ centring)
    values, vectors = values[::-1], vectors[:, ::-1][:, :k]
    cross = (steps(new, landmarks, n_neighbors) @ back - gram.mean(axis=0)) @ centring
    roots = np.sqrt(values[:k])
    return values / len(X), np.vstack([vectors * roots, cross @ vectors / roots])


def assert_is_the_walk(fitted, scores, X, new, landmarks, n_neighbors=10):
    values, expected = naive(X, new, landmarks, n_neighbors=n_neighbors)
    assert_close(fitted.explained_variance_, values[:3], 1e-11)
    assert_close(fitted.explained_variance_ratio_, values[:3] / values.sum(), 1e-11)
    assert_close(scores, aligned(expected, scores), 1e-9)


def position_correlation(scores, position):
    return abs(spearmanr(scores[: len(position), 0], position).statistic)


@pytest.mark.parametrize(
    ("n_rows", "kernel"), [(100, Diffusion()), (400, Diffusion(60, 6)), (120, Diffusion(500))]
)
def test_training_rows_and_new_ones_against_the_textbook(n_rows, kernel):
    X = gaussian(n_rows)
    fitted = walk(kernel=kernel)
    scores = np.vstack([fitted.fit_transform(X), fitted.transform(NEW)])
    assert_is_the_walk(fitted, scores, X, NEW, fitted.landmarks_, kernel.n_neighbors)
    report = fitted.report_
    assert (report.solver, report.passes, report.groups) == ("diffusion", 1, (n_rows,))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_standardize_and_a_large_offset(form, X):
    X, new = (each * [1, 1e3, 1e-3] + [1e5, 0, 0] for each in (X, NEW))
    fitted = walk(standardize=True).fit(form(X))
    landmarks = sparse.csr_matrix(fitted.landmarks_).toarray()
    scaled = [(each - X.mean(axis=0)) / X.std(axis=0) for each in (X, new, landmarks)]
    assert_is_the_walk(fitted, fitted.transform(form(np.vstack([X, new]))), *scaled)


def test_long_rows_are_scored_from_the_steps_that_the_pass_has_kept(tmp_path):
    axes = np.linalg.qr(gaussian(120, 3)).Q.T
    X, new = gaussian(300) @ axes, NEW @ axes
    counts = 1 + np.arange(len(X)) % 3
    for checkpoint in (None, tmp_path, tmp_path):
        fitted = walk(checkpoint=checkpoint)
        scores = np.repeat(fitted.fit_transform(X, sample_weight=counts), counts, axis=0)
        scores = np.vstack([scores, fitted.transform(new)])
        assert_is_the_walk(fitted, scores, np.repeat(X, counts, axis=0), new, fitted.landmarks_)
    chunked = walk().fit(da.from_array(X, 70), sample_weight=counts)
    assert_close(chunked.transform(new), fitted.transform(new), 1e-9)
    assert walk().fit(X).report_.data_passes == 2


def test_whiten_columns_and_float32(X):
    expected = walk().fit_transform(X)
    assert_close(walk(whiten=True).fit_transform(X), expected / expected.std(axis=0), 1e-9)
    wider = np.column_stack([X, 100 * gaussian(200, seed=2)])
    assert_close(walk(kernel=Diffusion(columns=slice(3))).fit_transform(wider), expected, 1e-9)
    single = walk().fit_transform(np.float32(X))
    assert single.dtype == np.float32
    assert_close(single, expected, 1e-4)


def test_a_weight_is_so_many_copies(X):
    counts = np.random.default_rng(0).integers(4, size=len(X))
    copies = np.repeat(X, counts, axis=0)
    weighted = walk().fit(X, sample_weight=counts)
    scores = weighted.transform(np.vstack([copies, NEW]))
    assert_is_the_walk(weighted, scores, copies, NEW, weighted.landmarks_)
    repeated = walk().fit(copies)
    assert_close(repeated.transform(NEW), weighted.transform(NEW), 1e-9)
    assert_close(repeated.eigenvalues_, weighted.eigenvalues_, 1e-11)
    assert weighted.report_.groups == (len(copies),)


def test_any_chunking_and_any_storage_give_one_answer():
    # Whole numbers leave many rows equally near two landmarks.
    X = np.round(3 * gaussian(600, 4))
    expected = walk(standardize=True).fit_transform(X)
    for rows in (da.from_array(X, 77), da.from_array(X, (250, 2)), sparse.csr_matrix(X)):
        assert_close(np.asarray(walk(standardize=True).fit_transform(rows)), expected, 1e-8)
    assert_close(walk(standardize=True, n_jobs=1).fit_transform(X), expected, 1e-8)


def test_more_rows_than_the_sample_from_disk(tmp_path):
    X = gaussian(32_000)
    np.save(tmp_path / "X.npy", X)
    fitted = walk(kernel=Diffusion(30), memory_limit="20MB").fit(np.load(tmp_path / "X.npy", "r"))
    Z = steps(X, fitted.landmarks_, 10)
    singular_values = np.linalg.svd(Z / np.sqrt(Z.sum(axis=0)), compute_uv=False)
    assert_close(fitted.explained_variance_, singular_values[1:4] ** 2, 1e-11)
    chunked = walk(kernel=Diffusion(30)).fit(da.from_array(X, 7001))
    assert_close(chunked.transform(NEW), fitted.transform(NEW), 1e-9)


def test_a_row_that_is_equally_near_all_landmarks_steps_to_each():
    ring = np.array([(x, y) for x in range(-65, 66) for y in range(-65, 66) if x**2 + y**2 == 4225])
    fitted = walk(2, Diffusion(len(ring), 4)).fit(ring)
    assert abs(fitted.transform([[0, 0]])).max() < 1e-9


def test_a_file_a_pickle_and_a_checkpoint_give_the_same(X, tmp_path):
    for name, rows in (("dense", X), ("sparse", sparse.csr_matrix(X))):
        estimator = walk(kernel=Diffusion(50, 7), checkpoint=tmp_path / name)
        expected = estimator.fit(rows).transform(NEW)
        estimator.save(tmp_path / "model.kpca")
        for again in (load(tmp_path / "model.kpca"), pickle.loads(pickle.dumps(estimator))):
            assert (again.transform(NEW) == expected).all()
            assert again.report_ == estimator.report_
        assert (estimator.fit(rows).transform(NEW) == expected).all()


def test_all_components_a_fraction_and_too_many(X):
    every = walk(None, Diffusion(30)).fit(X)
    assert every.n_components_ == 29
    assert every.explained_variance_ratio_.sum() == pytest.approx(1)
    shares = walk(0.8, Diffusion(30)).fit(X).explained_variance_ratio_
    assert shares[:-1].sum() < 0.8 <= shares.sum()
    with pytest.warns(KernelWarning, match="29"):
        assert not walk(35, Diffusion(30)).fit_transform(X)[:, 29:].any()


def test_importances_are_mean_squared_derivatives(X):
    fitted = walk().fit(X)
    moves = 1e-7 * np.eye(3)
    slopes = [fitted.transform(NEW + move) - fitted.transform(NEW - move) for move in moves]
    squares = np.square(slopes).sum(axis=1)
    assert_close(fitted.importances(NEW).to_numpy(), squares / squares.sum(axis=0), 1e-6)


def test_a_learned_inverse_brings_rows_back_to_the_curve():
    angles = np.linspace(0, 5, 300)
    arc = np.column_stack([np.cos(angles), np.sin(angles)])
    fitted = walk(fit_inverse_transform=True).fit(arc)
    assert abs(fitted.denoise(1.1 * arc) - arc).mean() < 0.02


@pytest.mark.parametrize(
    ("make", "n_rows", "least"), [(make_s_curve, 100, 0.99), (make_swiss_roll, 1500, 0.998)]
)
def test_the_first_component_runs_along_a_curved_sheet(make, n_rows, least):
    X, position = make(n_rows, random_state=0)
    assert position_correlation(walk().fit_transform(X), position) > least


@pytest.mark.parametrize(
    "strays",
    [200 * gaussian(6, seed=3), 50 + 0.1 * gaussian(10, seed=3), np.full((1, 3), 1e30)],
    ids=["scattered", "together", "a fill value"],
)
def test_strays_take_no_component(strays):
    X, position = make_s_curve(600, random_state=0)
    scores = walk().fit_transform(np.vstack([X, strays]))
    assert position_correlation(scores, position) > 0.99
    assert (abs(scores[len(X) :]) <= 1.1 * abs(scores[: len(X)]).max(axis=0)).all()


def test_one_heavy_row_does_not_make_strays_of_the_others():
    X, position = make_s_curve(600, random_state=0)
    weights = np.where(position == position.min(), 100_000, 1)
    fitted = walk().fit(X, sample_weight=weights)
    assert fitted.report_.rank == 300
    assert position_correlation(fitted.transform(X), position) > 0.99


@pytest.mark.filterwarnings("ignore::scalable_kpca.KernelWarning")
def test_rings_and_clusters_in_many_dimensions_come_apart():
    rings = make_circles(400, noise=0.04, factor=0.4, random_state=0)
    clusters = make_blobs(400, 500, centers=4, cluster_std=18, random_state=0)
    for X, labels in (rings, clusters):
        assert cross_val_score(KNeighborsClassifier(), walk().fit_transform(X), labels).min() > 0.97


def test_groups_are_reported_and_the_first_component_parts_them_all():
    sizes = [150, 300, 150, 200]
    X, labels = make_blobs(sizes, centers=100 * np.eye(4), random_state=0)
    fitted = walk(5)
    with pytest.warns(KernelWarning, match="300, 200, 150 and 150"):
        scores = fitted.fit_transform(X)
        chunked = walk(5).fit(da.from_array(X, 93)).transform(X)
    assert fitted.report_.groups == (300, 200, 150, 150)
    assert_close(chunked, scores, 1e-8)
    values, _ = naive(X, X[:1], fitted.landmarks_)
    assert_close(fitted.explained_variance_, values[:5], 1e-11)
    assert_close(np.cov(scores.T, bias=True), np.diag(values[:5]), 1e-10)
    assert len(set(zip(labels, scores[:, 0].round(6), strict=True))) == 4
    assert len(set(scores[:, 0].round(6))) == 4


@pytest.mark.parametrize(
    "misuse",
    [
        lambda X: walk(solver="nystrom").fit(X),
        lambda X: walk(eigen_solver="arpack").fit(X),
        lambda X: walk().partial_fit(X),
        lambda X: walk().fit(X).partial_fit(X),
        lambda X: walk().fit(X).reconstruction_error(X),
        lambda X: walk().fit(X).score(X),
        lambda X: walk().fit(X).estimate_error(X),
        lambda X: walk(kernel=Diffusion() + RBF()).fit(X),
        lambda X: walk(kernel=2 * Diffusion()).fit(X),
        lambda X: walk().fit(np.repeat(X[:8], 20, axis=0)),
        lambda X: Diffusion()(X, X),
        lambda X: compare(walk(), X),
        lambda X: NoveltyDetector(walk(), 0.1).fit(X),
        lambda X: NoveltyDetector(walk(), 0.1, statistic="t2").fit(X),
        lambda X: NoveltyDetector(walk().fit(X), 0.1).calibrate(NEW),
        lambda X: NoveltyDetector(walk(), calibration_fraction=0).fit(X).score_samples(X),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(misuse, X):
    with pytest.raises(InputError, match="diffusion"):
        misuse(X)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"kernel": Diffusion(n_neighbors=1)}, "n_neighbors"),
        ({"kernel": Diffusion(2.5)}, "n_landmarks"),
        ({"kernel": Diffusion(10)}, "n_landmarks"),
        ({"kernel": Diffusion(), "gamma": 1}, "gamma"),
        ({"kernel_params": {"n_neighbors": 0}}, "n_neighbors"),
    ],
)
def test_a_bad_parameter_is_named(options, name, X):
    with pytest.raises(InputError, match=name):
        walk(**options).fit(X)


def test_too_many_landmarks_for_the_memory_are_refused():
    with pytest.raises(MemoryLimitError, match="n_landmarks"):
        walk(kernel=Diffusion(3000), memory_limit="50MB").fit(gaussian(3000))
