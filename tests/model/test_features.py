"""Scores as features: `variance_tol` and `whiten`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from scalable_kpca import AccuracyWarning, InputError, NoveltyDetector, compare, load
from scalable_kpca.solvers import Nystrom

from ..reference import Naive, assert_close, gaussian
from ..table import every_solver, rbf

COPIES = 8
COUNT = 40
GAMMA = 0.5


@pytest.fixture(scope="module")
def naive():
    return Naive(gaussian(1500, 6), COUNT, gamma=GAMMA)


def variance_missed(scores, naive):
    basis = np.linalg.qr(scores - scores.mean(axis=0))[0]
    return 1 - np.trace(basis.T @ naive.centred @ basis) / naive.values[: scores.shape[1]].sum()


@pytest.mark.parametrize("tol", [3e-2, 3e-3])
def test_variance_tol_is_met_without_an_exact_fit(tol, naive):
    fitted = rbf("auto", COUNT, gamma=GAMMA, variance_tol=tol).fit(np.tile(naive.X, (COPIES, 1)))
    missed = variance_missed(fitted.transform(naive.X), naive)
    report = fitted.report_
    assert report.solver == "nystrom" and report.converged
    assert missed / 2 < report.variance_error <= tol and missed <= tol


def test_with_tol_both_hold(naive):
    fitted = rbf("auto", COUNT, gamma=GAMMA, variance_tol=0.1, tol=1e-4).fit(naive.X)
    assert_allclose(fitted.eigenvalues_, naive.values, rtol=1e-4)


@pytest.mark.parametrize("solver", [Nystrom(120), Nystrom(120, correct=False), "fourier"])
def test_the_variance_that_is_missed_is_stated(solver, naive):
    fitted = rbf(solver, COUNT, gamma=GAMMA).fit(naive.X)
    missed = variance_missed(fitted.transform(naive.X), naive)
    for stated in (fitted.report_, fitted.estimate_error(naive.X)):
        assert missed / 2 < stated.variance_error < 2 * missed


def test_a_missed_variance_tol_is_a_warning(naive):
    with pytest.warns(AccuracyWarning, match=r"variance_tol=0.0001.*\de-\d.*\de-\d"):
        rbf(Nystrom(60), COUNT, gamma=GAMMA, variance_tol=1e-4).fit(naive.X)


def test_compare_shows_the_variance_missed(naive):
    solver = Nystrom(landmarks=naive.X[:100])
    comparison = compare(rbf("exact", COUNT, gamma=GAMMA), naive.X, [solver])
    missed = variance_missed(rbf(solver, COUNT, gamma=GAMMA).fit_transform(naive.X), naive)
    # Its fits lack the rows that it holds out.
    assert_allclose(comparison.to_frame().variance_error.iloc[-1], missed, rtol=3e-2)
    assert "variance missed" in str(comparison)


@every_solver
def test_whitened_scores_are_the_plain_ones_at_unit_variance(solver, X, tmp_path):
    plain = rbf(solver).fit(X)
    fitted = rbf(solver, whiten=True)
    scores = fitted.fit_transform(X)
    expected = plain.transform(X)
    assert_close(scores, expected / np.sqrt(plain.eigenvalues_ / len(X)), 1e-9)
    assert_allclose(scores.std(axis=0), 1, rtol=1e-2)
    fitted.save(tmp_path / "model")
    assert_close(load(tmp_path / "model").transform(X), scores, 1e-9)


def test_a_stream_and_weights_are_whitened(X):
    stream = rbf(Nystrom(landmarks=X[:50]), whiten=True).partial_fit(X[:100]).partial_fit(X[100:])
    assert_allclose(stream.transform(X).std(axis=0), 1)
    counts = np.arange(len(X)) % 3 + 1
    scores = rbf("exact", whiten=True).fit_transform(X, sample_weight=counts)
    assert_allclose(scores.repeat(counts, axis=0).std(axis=0), 1)


def test_a_null_component_stays_zero(X):
    scores = rbf("exact", 5, kernel="linear", whiten=True).fit_transform(X)
    assert_allclose(scores.std(axis=0), [1, 1, 1, 0, 0])


def test_what_is_built_on_the_scores_does_not_change(X):
    plain, white = (
        rbf("exact", whiten=whiten, fit_inverse_transform=True).fit(X) for whiten in (False, True)
    )
    restored = (each.inverse_transform(each.transform(X)) for each in (white, plain))
    assert_close(*restored, 1e-8)
    assert_close(white.denoise(X), plain.denoise(X), 1e-8)
    detectors = (NoveltyDetector(each, 0.1, random_state=0).fit(X) for each in (white, plain))
    assert_close(*(each.score_samples(X) for each in detectors), 1e-9)


@pytest.mark.parametrize("options", [{"whiten": "yes"}, {"variance_tol": -1}])
def test_a_bad_value_is_named(options, X):
    with pytest.raises(InputError, match=next(iter(options))):
        rbf("auto", **options).fit(X)


@pytest.mark.parametrize("solver", ["exact", "nystrom --landmarks 60"])
def test_the_command_whitens_what_it_writes(solver, X, kpca):
    np.save("x.npy", X)
    flags = "--whiten --variance-tol 0.01 --scores first.csv --json"
    summary = kpca(f"fit x.npy -o model -k 3 --solver {solver} {flags}").json
    assert summary["whiten"] and summary["variance_error"] < 0.01
    assert kpca("transform model x.npy -o second.csv").status == 0
    first, second = (pd.read_csv(name).to_numpy() for name in ("first.csv", "second.csv"))
    assert_allclose(first.std(axis=0), 1, rtol=1e-2)
    assert_close(second, first, 1e-6)
