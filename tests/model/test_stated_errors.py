"""Every fit states its error, and the variance of an indefinite kernel is its positive part."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone

from scalable_kpca import AccuracyWarning, KernelPCA
from scalable_kpca.analysis.measures import score_errors
from scalable_kpca.errors import RoundingError, SettingError
from scalable_kpca.kernels import Distance
from scalable_kpca.model.fitting import indefinite
from scalable_kpca.solvers import Approximation, LowRankSolver, Nystrom, RandomFourier

from ..reference import Naive, assert_close, eigenvalue_error, gaussian, weighted_spectrum
from ..table import rbf

pytestmark = pytest.mark.filterwarnings("ignore:The kernel is not positive")


@pytest.mark.parametrize("how", ["fit", "partial_fit"])
@pytest.mark.parametrize(("solver", "count"), [(RandomFourier(200), 4), (Nystrom(12), None)])
def test_every_approximation_states_its_error(how, solver, count):
    X = gaussian(900)
    fitted = getattr(rbf(solver, count), how)(X)
    true = eigenvalue_error(fitted.eigenvalues_, Naive(X, 1).spectrum)
    # A stream can only give Weyl's bound.
    least, most = (1 / 2, 3) if how == "fit" else (1, 20)
    assert least < fitted.report_.estimated_error / true < most


@pytest.fixture(scope="module")
def flat_spectrum():
    X = np.random.default_rng(0).standard_normal((3000, 100)) * np.arange(1, 101) ** -0.25
    return Naive(X, 6, gamma=1.5 / X.var(axis=0).sum())


@pytest.mark.filterwarnings("ignore::scalable_kpca.AccuracyWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_noise_of_random_features_is_not_taken_for_true_components(flat_spectrum, seed):
    truth = flat_spectrum
    fitted = rbf(RandomFourier(200), 6, random_state=seed, **truth.kernel).fit(truth.X)
    true = eigenvalue_error(fitted.eigenvalues_, truth.values)
    assert 2 / 3 < fitted.report_.estimated_error / true < 3 / 2


@pytest.mark.filterwarnings("ignore::scalable_kpca.AccuracyWarning")
def test_the_score_error_counts_scores_that_are_too_long(flat_spectrum):
    truth = flat_spectrum
    fitted = rbf(RandomFourier(100), 6, **truth.kernel)
    true = score_errors(fitted.fit_transform(truth.X), truth.scores, truth.values).max()
    for stated in (fitted.report_.score_error, fitted.estimate_error(truth.X).score_error.max()):
        assert 2 / 3 < stated / true < 3 / 2


@pytest.mark.filterwarnings("ignore::scalable_kpca.AccuracyWarning")
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_stream_states_eigenvalues_that_are_too_high(flat_spectrum, first):
    truth = flat_spectrum
    fitted = getattr(rbf(RandomFourier(100), 6, **truth.kernel), first)(truth.X[:2000])
    true = eigenvalue_error(fitted.partial_fit(truth.X[2000:]).eigenvalues_, truth.values)
    assert true > 2 and 1 / 2 < fitted.report_.estimated_error / true < 2
    assert fitted.report_.variance_error <= 1


class LinearTerm(LowRankSolver):
    """The RBF kernel's series, cut short. It has no noise, and can only fall short."""

    def approximate(self, problem):
        gamma = problem.kernel.base.gamma

        def features(X):
            terms = np.column_stack([np.ones(len(X)), np.sqrt(2 * gamma) * X])
            return np.exp(-gamma * (X**2).sum(axis=1, keepdims=True)) * terms

        return Approximation.from_map(problem, features)


def test_what_a_feature_map_leaves_out_is_not_taken_for_noise():
    X = np.random.default_rng(0).standard_normal((1200, 20))
    fitted = rbf(LinearTerm(), 5, gamma=0.05).partial_fit(X)
    true = eigenvalue_error(fitted.eigenvalues_, Naive(X, 5, gamma=0.05).values)
    assert true < fitted.report_.estimated_error < 1


class Scaled(LowRankSolver):
    """Ten times the linear kernel's own features, so every eigenvalue is 100 times too high."""

    def approximate(self, problem):
        return Approximation.from_map(problem, lambda X: 10 * X)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "estimator", [rbf(RandomFourier(100), None), rbf(Scaled(), None, kernel="linear")], ids=str
)
def test_an_error_that_may_be_of_any_size_is_unknown(estimator, method):
    X = gaussian(600, 40)
    fitted = getattr(clone(estimator), method)(X)
    truth = Naive(X, fitted.n_components_, kernel=estimator.kernel).values
    assert eigenvalue_error(fitted.eigenvalues_, truth) > 1
    assert fitted.report_.estimated_error is None and fitted.report_.score_error is None
    with pytest.warns(AccuracyWarning, match=r"\bunknown\b.*\btol\b"):
        assert not getattr(clone(estimator).set_params(tol=0.1), method)(X).report_.converged


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.slow
def test_the_stated_error_does_not_grow_with_the_number_of_updates(first, is_sorted):
    X = gaussian(1500, 4)
    X = X[X[:, 0].argsort()] if is_sorted else X
    fitted = getattr(rbf(Nystrom(80)), first)(X[:300])
    for batch in np.split(X[300:], 60):
        fitted.partial_fit(batch)
    true = eigenvalue_error(fitted.eigenvalues_, Naive(X, 4).values)
    assert true / 2 < fitted.report_.estimated_error < 5 * true


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("metric", ["braycurtis", "cityblock"])
def test_a_stream_of_distances_states_its_errors(first, metric):
    rng = np.random.default_rng(0)
    X = 1.0 + rng.poisson(np.exp(rng.normal(size=(900, 3)) @ rng.normal(size=(3, 60)) / 2))
    spectrum = weighted_spectrum(-0.5 * squareform(pdist(X, metric)) ** 2, np.ones(900))
    fitted = getattr(rbf(Nystrom(100), 3, kernel=Distance(metric)), first)(X[:600])
    report = fitted.partial_fit(X[600:]).report_
    true = eigenvalue_error(fitted.eigenvalues_, spectrum)
    assert true < 0.02 and true / 2 < report.estimated_error
    total = fitted.eigenvalues_.sum() / fitted.explained_variance_ratio_.sum()
    assert abs(total / spectrum[spectrum > 0].sum() - 1) < 2 * report.total_variance_error < 0.3


def test_a_distance_that_is_euclidean_only_among_few_rows():
    X = np.random.default_rng(0).poisson(3, (700, 900)).astype(float)
    K = -0.5 * squareform(pdist(X, "cityblock")) ** 2
    assert weighted_spectrum(K[:200, :200], np.ones(200))[-1] > -1e-6 * abs(K).max()
    spectrum = weighted_spectrum(K, np.ones(700))
    fitted = rbf("auto", 3, kernel=Distance("cityblock")).fit(X)
    assert_close(fitted.explained_variance_ratio_, spectrum[:3] / spectrum.clip(0).sum(), 1e-9)


def bray_curtis(n_rows):
    rng = np.random.default_rng(0)
    return (
        -0.5 * squareform(pdist(rng.poisson(rng.gamma(0.3, 10, (n_rows, 30))), "braycurtis")) ** 2
    )


@pytest.fixture(params=["whole", "sampled"])
def tolerance(request, monkeypatch):
    if request.param == "whole":
        return 1e-8
    monkeypatch.setattr(indefinite, "WHOLE_SPECTRUM_ROWS", 300)
    return 0.01


@pytest.mark.parametrize("weights", [np.ones(1200), 1.0 + np.arange(1200) % 5])
@pytest.mark.slow
def test_shares_of_an_indefinite_kernel(tolerance, weights):
    K = bray_curtis(1200)
    spectrum = weighted_spectrum(K, weights)
    shares = spectrum / spectrum[spectrum > 0].sum()
    fitted = KernelPCA(0.7, kernel="precomputed", random_state=0).fit(K, sample_weight=weights)
    assert abs(fitted.n_components_ - 1 - np.searchsorted(shares.cumsum(), 0.7)) <= 100 * tolerance
    assert_close(fitted.explained_variance_ratio_, shares[: fitted.n_components_], tolerance)
    assert fitted.report_.total_variance_error < tolerance


def test_an_approximation_says_how_well_it_knows_that_variance(monkeypatch):
    monkeypatch.setattr(indefinite, "WHOLE_SPECTRUM_ROWS", 300)
    K = bray_curtis(1200)
    spectrum = weighted_spectrum(K, np.ones(1200))
    fitted = rbf(Nystrom(200), 2, kernel="precomputed").fit(K)
    total = fitted.eigenvalues_[0] / fitted.explained_variance_ratio_[0]
    error = abs(total / spectrum[spectrum > 0].sum() - 1)
    assert error < 1.5 * fitted.report_.total_variance_error < 0.25
    stated = f"{fitted.report_.total_variance_error:.0%}"
    with pytest.raises(SettingError, match=f"{stated}.*block_lanczos"):
        fitted.set_params(n_components=0.3).fit(K)


def test_more_components_than_the_approximation_has_are_refused(X):
    with pytest.raises(SettingError, match=r"\b6\b.*\b10\b"):
        rbf(Nystrom(6), 10).fit(X)


@pytest.mark.parametrize("n_heavy", [1, 2])
@pytest.mark.parametrize("weight", [1e8, 1e15, 1e18, 1e100])
def test_a_dominant_weight_gives_the_right_values_or_an_error(n_heavy, weight, X):
    def fit(weight):
        return rbf("auto").fit(X, sample_weight=np.where(np.arange(200) < n_heavy, weight, 1))

    if weight > 1e12:
        with pytest.raises(RoundingError, match="weights"):
            fit(weight)
    else:
        truth = weighted_spectrum(Naive(X, 1).K, np.where(np.arange(200) < n_heavy, weight, 1.0))
        assert_close(fit(weight).eigenvalues_, truth[:4], 1e-6)


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev"])
@pytest.mark.parametrize(("n_first", "n_rows"), [(110, 220), (300, 600), (550, 600)])
def test_an_update_of_few_distances_states_its_total(metric, n_first, n_rows):
    X = gaussian(n_rows, 7)
    fitted = rbf(Nystrom(), 5, kernel=Distance(metric)).fit(X[:n_first]).partial_fit(X[n_first:])
    spectrum = weighted_spectrum(-0.5 * squareform(pdist(X, metric)) ** 2, np.ones(n_rows))
    total = fitted.eigenvalues_.sum() / fitted.explained_variance_ratio_.sum()
    assert abs(total / spectrum.clip(0).sum() - 1) < 2 * fitted.report_.total_variance_error < 0.2
