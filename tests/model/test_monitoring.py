"""The combined statistic: its Mahalanobis distance, its limits and its blame."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from scalable_kpca import NoveltyDetector, load
from scalable_kpca.data.moments import block_moments
from scalable_kpca.data.rows import Rows
from scalable_kpca.model.monitoring.mahalanobis import covariance_of
from scalable_kpca.parallel.runner import Runner
from scalable_kpca.solvers import Nystrom

from ..io.model_kinds import FRAME, RELEASED
from ..reference import gaussian
from ..table import rbf


def related(n_rows, n_columns, seed=0):
    """Sensors that follow three hidden causes closely."""
    loadings = gaussian(3, n_columns, seed=99)
    return gaussian(n_rows, 3, seed) @ loadings + 0.02 * gaussian(n_rows, n_columns, seed + 50)


def learned(X):
    runner = Runner()
    seen = np.ones(X.shape[1], bool)
    return covariance_of(Rows.in_memory(X, runner), block_moments(X), seen, runner)


def naive_precision(X, ridge):
    scale = X.std(axis=0)
    return np.linalg.inv(np.corrcoef(X.T) + ridge * np.eye(X.shape[1])) / np.outer(scale, scale)


def ridge_of(covariance, X):
    return covariance.variances[0] - np.linalg.eigvalsh(np.corrcoef(X.T))[-1]


@pytest.mark.parametrize("shape", [(300, 6), (25, 40)])
def test_the_distance_and_its_blame_against_the_precision_matrix(shape):
    units = np.geomspace(1e-3, 1e3, shape[1])
    X = (related(*shape) + 50) * units
    new = (gaussian(9, shape[1], seed=1) + 50) * units
    covariance = learned(X)
    precision = naive_precision(X, ridge_of(covariance, X))
    centred = new - X.mean(axis=0)
    distances = np.einsum("ij,jk,ik->i", centred, precision, centred)
    assert_allclose(covariance.distances(new), distances, 1e-7)
    assert_allclose(covariance.distances(sparse.csr_matrix(new)), distances, 1e-7)

    repaired = centred.copy()
    repaired[:, 2] -= centred @ precision[2] / precision[2, 2]
    falls = distances - np.einsum("ij,jk,ik->i", repaired, precision, repaired)
    assert_allclose(covariance.blame(new)[:, 2], falls, 1e-6)


@pytest.mark.parametrize("shape", [(40, 12), (25, 40)])
def test_the_ridge_suits_rows_that_are_left_out(shape):
    X = related(*shape)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)

    def loss(ridge):
        total = 0
        for row in range(len(Z)):
            others = np.delete(Z, row, axis=0)
            matrix = np.cov(others.T) + ridge * np.eye(Z.shape[1])
            gap = Z[row] - others.mean(axis=0)
            total += np.linalg.slogdet(matrix)[1] + gap @ np.linalg.solve(matrix, gap)
        return total

    ridge = ridge_of(learned(X), X)
    assert loss(ridge) < min(loss(ridge / 10), loss(ridge * 10))


def test_very_wide_sparse_rows_keep_few_axes_and_their_distances():
    X = sparse.random(40, 200_000, 2e-3, "csr", rng=0)
    covariance = learned(X)
    assert covariance.axes.nbytes <= 16e6
    assert_allclose(covariance.distances(X[:3]), covariance.distances(X[:3].toarray()), 1e-9)


def test_the_statistic_is_the_larger_part_over_its_limit():
    X = related(300, 6)
    new = related(200, 6, seed=1)
    detector = NoveltyDetector(rbf("exact"), 0.1, calibration_fraction=0).fit(X).calibrate(new)
    centred = new - X.mean(axis=0)
    precision = naive_precision(X, ridge_of(learned(X), X))
    distances = np.einsum("ij,jk,ik->i", centred, precision, centred)
    parts = np.column_stack([detector.estimator_.reconstruction_error(new), distances])
    ratios = (parts / np.quantile(parts, 0.95, axis=0, method="weibull")).max(axis=1)
    expected = ratios / np.quantile(ratios, 0.9, method="weibull")
    assert detector.threshold_ == 1
    assert_allclose(-detector.score_samples(new), expected, 1e-6)


def awkward(n_rows, seed):
    X = related(n_rows, 8, seed)
    return np.column_stack([X, X[:, 0] + X[:, 1], np.full(n_rows, 7.0)])


@pytest.mark.parametrize("source", [awkward, lambda n, seed: related(n, 250, seed)])
@pytest.mark.parametrize("way", ["fit", "exact model", "approximate model"])
def test_a_broken_relation_is_flagged_and_blamed(source, way):
    X = source(240, 0)
    if way == "fit":
        detector = NoveltyDetector(None, 0.05, random_state=0).fit(X)
    else:
        fitted = rbf("exact" if way == "exact model" else Nystrom(20), standardize=True).fit(X)
        # A second calibration on the same rows must not take them for training rows.
        normal = source(200, 1)
        detector = NoveltyDetector(fitted, 0.05).calibrate(normal).calibrate(normal)
    assert 0.005 < np.mean(detector.predict(source(1000, 2)) < 0) < 0.12

    faulty = source(50, 3)
    faulty[:, 4] += 0.8 * X[:, 4].std()
    assert (detector.predict(faulty) < 0).all()
    assert np.mean(detector.contributions(faulty).argmax(axis=1) == 4) > 0.9


def test_the_inside_of_a_ring_is_flagged():
    angles = np.random.default_rng(0).uniform(0, 7, 600)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) + 0.03 * gaussian(600, 2)
    detector = NoveltyDetector(random_state=0).fit(ring)
    assert (detector.predict(0.5 * ring) < 0).all()


@pytest.mark.parametrize("convert", [sparse.csr_matrix, lambda X: da.from_array(X, 70)])
def test_any_container_gives_the_same_statistic(convert):
    X = related(300, 6).clip(0)
    new = np.vstack([related(20, 6, seed=1).clip(0), 100 * np.eye(6)])
    detector = NoveltyDetector(rbf("exact"), 0.1, random_state=0)
    expected = detector.fit(X).score_samples(new)
    assert_allclose(detector.fit(convert(X)).score_samples(convert(new)), expected, 1e-6)


@pytest.mark.parametrize("n_rows", [1, 2, 5])
@pytest.mark.filterwarnings("ignore::scalable_kpca.AccuracyWarning")
def test_calibration_on_very_few_rows(n_rows, X):
    detector = NoveltyDetector(rbf(Nystrom(20)).fit(X)).calibrate(gaussian(n_rows, seed=1))
    assert np.isfinite(detector.score_samples(X)).all()


@pytest.mark.parametrize(
    "file",
    [
        file
        for file in sorted(RELEASED.rglob("detector*"))
        if file.suffix != ".txt" and "combined" not in file.name and "without" not in file.name
    ],
    ids=lambda file: str(file.relative_to(RELEASED)),
)
def test_a_saved_detector_raises_its_old_alarms_until_it_is_given_the_new_statistic(file, tmp_path):
    detector = load(file) if file.suffix == ".kpca" else pickle.loads(file.read_bytes())
    rows = np.cos(np.arange(15.0)).reshape(5, 3)
    normal = gaussian(99, seed=1)
    if hasattr(detector, "feature_names_in_"):
        rows, normal = (pd.DataFrame(each, columns=FRAME.columns) for each in (rows, normal))
    decisions = np.loadtxt(file.with_suffix(".txt"))[:5]
    detector.save(tmp_path / "again")
    for each in (detector, load(tmp_path / "again"), pickle.loads(pickle.dumps(detector))):
        assert each.statistic != "combined"
        assert list(each.predict(rows)) == list(np.sign(decisions))
    assert detector.set_params(statistic="combined").calibrate(normal).threshold_ == 1
