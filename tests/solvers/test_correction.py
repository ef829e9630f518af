"""Corrected Nyström, and the errors that it reports."""

import dask.array as da
import numpy as np
import pytest
from scipy.linalg import orth

from scalable_kpca import AccuracyWarning
from scalable_kpca.solvers import Nystrom

from ..reference import (
    Naive,
    assert_close,
    eigenvalue_error,
    gaussian,
    kernel_matrix,
    score_error,
    weighted_spectrum,
)
from ..table import plain_nystrom, rbf

COPIES = 40
too_few_landmarks = pytest.mark.filterwarnings("ignore::scalable_kpca.AccuracyWarning")


@pytest.fixture(scope="module")
def large():
    """Sorted rows, too many to be all sampled. Each is a copy, so the answer is known."""
    distinct = gaussian(1500, 6)
    truth = Naive(distinct[distinct[:, 0].argsort()], 5)
    return (
        np.repeat(truth.X, COPIES, axis=0),
        COPIES * truth.values,
        np.repeat(truth.scores, COPIES, axis=0),
    )


def test_with_every_row_sampled_it_is_rayleigh_ritz_with_the_true_kernel():
    X, landmarks = gaussian(500, 5), gaussian(12, 5, 1)
    features, truth = kernel_matrix(X, landmarks), Naive(X, 4)
    basis = np.linalg.qr(features - features.mean(axis=0))[0]
    values, vectors = np.linalg.eigh(basis.T @ truth.centred @ basis)
    fitted = rbf(Nystrom(landmarks=landmarks, correct=True))
    unit_scores = fitted.fit_transform(X) / fitted.eigenvalues_**0.5
    ritz_vectors = (basis @ vectors)[:, :-5:-1]
    assert score_error(unit_scores, ritz_vectors) < 1e-9

    # Each value is then raised by ‖r‖² / (θ - β), for a β between 0 and θ / 2.
    ritz_values = values[:-5:-1]
    residuals = truth.centred @ ritz_vectors - ritz_vectors * ritz_values
    least_rise = (residuals**2).sum(axis=0) / ritz_values
    rise = fitted.eigenvalues_ - ritz_values
    assert (rise > 0.9 * least_rise).all() and (rise < 2 * least_rise).all()
    assert (abs(fitted.eigenvalues_ - truth.values) < (truth.values - ritz_values) / 2).all()
    ratios = fitted.eigenvalues_ / truth.centred.trace()
    assert_close(fitted.explained_variance_ratio_, ratios, 1e-10)


@too_few_landmarks
@pytest.mark.parametrize("count", [4, 11, 12])
def test_the_reconstruction_error_is_the_distance_from_the_span_of_the_axes(count):
    X, landmarks, new = gaussian(500, 5), gaussian(12, 5, 1), gaussian(50, 5, 2)
    fitted = rbf(Nystrom(landmarks=landmarks, correct=True), count).fit(X)
    # In coordinates on the landmarks' span, the axes are the slopes of the scores.
    whitener = np.linalg.inv(np.linalg.cholesky(kernel_matrix(landmarks, landmarks))).T
    seen, unseen = (kernel_matrix(each, landmarks) @ whitener for each in (X, new))
    mean = seen.mean(axis=0)
    basis = orth(np.linalg.lstsq(seen - mean, fitted.transform(X))[0])
    from_mean = 1 - 2 * unseen @ mean + mean @ mean
    expected = from_mean - (((unseen - mean) @ basis) ** 2).sum(axis=1)
    assert_close(fitted.reconstruction_error(new), expected, 1e-9)


@too_few_landmarks
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_correcting_all_the_components_leaves_their_span_and_so_the_pre_images(kernel):
    X, landmarks = gaussian(500, 8), gaussian(6, 8, 1)
    corrected, plain = (
        rbf(Nystrom(landmarks=landmarks, correct=correct), 6, kernel=kernel).fit(X)
        for correct in (True, False)
    )
    assert_close(corrected.denoise(X[:20]), plain.denoise(X[:20]), 1e-5)


@pytest.mark.parametrize("method", ["covariance", "iterative"])
def test_it_is_far_nearer_than_plain_nystrom_and_says_how_near(method, large):
    X, values, scores = large
    errors = []
    for solver in (plain_nystrom(120, method=method), Nystrom(120, method=method)):
        found = score_error((fitted := rbf(solver, 5)).fit_transform(X), scores)
        errors.append(eigenvalue_error(fitted.eigenvalues_, values))
        estimate = fitted.estimate_error(X)
        for reported in (fitted.report_.estimated_error, estimate.eigenvalue_error.max()):
            assert 1 / 3 < reported / errors[-1] < 3
        for reported in (fitted.report_.score_error, estimate.score_error.max()):
            assert 1 / 2 < reported / found < 2
    assert errors[1] < errors[0] / 8


@pytest.mark.parametrize("score_tol", [3e-2, 3e-3])
@pytest.mark.parametrize("solver", ["auto", "block_lanczos"])
def test_score_tol_is_met(solver, score_tol, large):
    step = 1 if solver == "auto" else COPIES // 2
    fitted = rbf(solver, 5, score_tol=score_tol)
    assert score_error(fitted.fit_transform(large[0][::step]), large[2][::step]) <= score_tol
    assert fitted.report_.score_error <= score_tol


@pytest.mark.parametrize("solver", [Nystrom(30), "fourier"], ids=str)
def test_a_missed_score_tol_is_a_warning(solver, large):
    with pytest.warns(AccuracyWarning, match=r"score_tol=0.001.*\de[-+]\d.*\de[-+]\d"):
        assert not rbf(solver, score_tol=1e-3).fit(large[0][::COPIES]).report_.converged


def test_the_report_names_tied_components():
    turns = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    fitted = rbf(Nystrom(30), 5, gamma=1).fit(np.column_stack([np.cos(turns), np.sin(turns)]))
    assert fitted.report_.ties == ((0, 1), (2, 3)) and fitted.report_.score_error < 1e-4


def counted(X, chunk_rows):
    """A dask array, and a list of the sizes of the blocks that it has computed."""
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    return da.from_array(X, (chunk_rows, -1)).map_blocks(read, meta=X[:0]), reads


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_default_fit_reads_its_input_three_times_whatever_the_chunks(kernel, large):
    X, reads = counted(large[0], 7001)
    fitted = rbf("auto", 5, kernel=kernel).fit(X)
    assert sum(reads) == 3 * len(X) and fitted.report_.data_passes == 3
    in_memory = rbf("auto", 5, kernel=kernel, n_jobs=1).fit(large[0])
    assert_close(fitted.transform(large[0][::99]), in_memory.transform(large[0][::99]), 1e-8)


def test_an_exact_fit_of_dask_input_already_has_its_scores(X):
    lazy, reads = counted(X, 70)
    scores = rbf("block_lanczos").fit_transform(lazy)
    reads.clear()
    assert scores.chunks[0] == lazy.chunks[0]
    assert_close(scores.compute(), Naive(X, 4).scores, 1e-8)
    assert not reads


def test_a_checkpoint_gives_the_same_correction_without_the_pass(large, tmp_path):
    X, reads = counted(large[0], 7001)
    first = rbf(Nystrom(60), checkpoint=tmp_path).fit(X)
    n_first = sum(reads)
    again = rbf(Nystrom(60), checkpoint=tmp_path).fit(X)
    assert sum(reads) < 2 * n_first
    assert (again.eigenvalues_ == first.eigenvalues_).all()


def test_passes_of_abandoned_attempts_are_counted():
    X = gaussian(400, 5)
    assert rbf("exact", 40, gamma=0.002).fit(X.astype("f4")).report_.passes == 2
    assert rbf("exact", 40, gamma=0.002).fit(X).report_.passes == 1


def test_many_components_that_lie_on_few_rows():
    distinct = np.random.default_rng(0).standard_t(4, (1500, 5))
    X, truth = np.tile(distinct, (8, 1)), 8 * Naive(distinct, 100).values
    plain, corrected = (rbf(each, 100).fit(X) for each in (plain_nystrom(500), Nystrom(500)))
    error = eigenvalue_error(corrected.eigenvalues_, truth)
    assert error < min(
        eigenvalue_error(plain.eigenvalues_, truth), 3 * corrected.report_.estimated_error
    )


@pytest.mark.parametrize(("size", "weight"), [(100, 1e5), (30, 1e6)])
def test_a_heavy_row_takes_only_one_of_the_landmarks(size, weight):
    X, weights = gaussian(600, 5), np.r_[weight, np.ones(599)]
    truth = weighted_spectrum(kernel_matrix(X, X), weights)[:5]
    fitted = rbf(Nystrom(size), 5).fit(X, sample_weight=weights)
    error = eigenvalue_error(fitted.eigenvalues_, truth)
    assert error < min(3 / size, 3 * fitted.report_.estimated_error)


@too_few_landmarks
def test_late_components_do_not_cost_a_named_solver_more_passes():
    assert rbf(Nystrom(100), 60).fit(gaussian(2000, 5)).report_.passes == 1


def test_null_directions_do_not_hold_up_the_iteration():
    distinct = gaussian(8, 5)
    solver = Nystrom(landmarks=np.vstack([distinct, gaussian(108, 5)[8:]]), method="iterative")
    fitted = rbf(solver, 3).fit(np.tile(distinct, (500, 1)))
    assert fitted.report_.passes == 1
    assert eigenvalue_error(fitted.eigenvalues_, 500 * Naive(distinct, 3).values) < 1e-8


def test_the_stated_error_covers_every_component_of_a_fraction():
    naive = Naive(X := gaussian(1500, 5), 200, gamma=0.5)
    fraction = naive.values[:40].sum() / naive.spectrum.sum()
    fitted = rbf(Nystrom(100, correct=False), fraction, gamma=0.5).fit(X)
    assert 40 <= fitted.n_components_ < 86
    assert fitted.report_.estimated_error > 0.8 * eigenvalue_error(
        fitted.eigenvalues_, naive.values
    )
