import numpy as np
import pytest
from sklearn.decomposition import PCA

from scalable_kpca import AccuracyWarning, KernelPCA
from scalable_kpca.solvers import Auto, BlockLanczos, Nystrom, Solver

from ..reference import (
    Naive,
    assert_close,
    eigenvalue_error,
    gaussian,
    kernel_matrix,
    weighted_spectrum,
)
from ..table import rbf

COPIES = 60


@pytest.fixture(scope="module")
def large():
    """Too many rows for a dense fit, but each is a copy, so the spectrum is known."""
    distinct = gaussian(1500, 5)
    return np.tile(distinct, (COPIES, 1)), COPIES * Naive(distinct, 4).values


@pytest.mark.parametrize(("size", "route"), [(200, "exact"), (1000, "lanczos")])
def test_with_no_tol_small_fits_are_exact(size, route):
    fitted = rbf("auto")
    assert_close(fitted.fit_transform(X := gaussian(size)), Naive(X, 4).scores, 1e-8)
    assert fitted.report_.solver == route


@pytest.mark.parametrize("tol", [1e-2, None, 1e-4])
def test_nystrom_is_grown_until_it_meets_tol(tol, large):
    fitted = rbf("auto", tol=tol).fit(large[0])
    error, report = eigenvalue_error(fitted.eigenvalues_, large[1]), fitted.report_
    assert report.solver == "nystrom" and report.converged
    assert error < (tol or 1e-3) and error / 3 < report.estimated_error <= (tol or 1e-3)


@pytest.mark.slow
def test_a_few_far_rows_do_not_spoil_the_accuracy():
    bulk, far = gaussian(1000, 3), 9 * gaussian(30, 3, seed=1)
    X, options = np.vstack([np.tile(bulk, (90, 1)), far]), {"gamma": 0.01}
    # Copies enter as weights, which keeps the reference small.
    weights = np.r_[np.full(len(bulk), 90), np.ones(len(far))]
    K = kernel_matrix(*2 * [np.vstack([bulk, far])], **options)
    H = np.eye(len(K)) - weights / len(X)
    truth = np.linalg.eigvalsh(np.sqrt(np.outer(weights, weights)) * (H @ K @ H.T))[::-1]
    for seed in range(3):
        fitted = rbf("auto", 10, tol=1e-4, random_state=seed, **options).fit(X)
        assert fitted.report_.solver == "nystrom"
        assert eigenvalue_error(fitted.eigenvalues_, truth) < 1e-4


def test_a_slowly_decaying_spectrum_is_refined():
    distinct = gaussian(1400, 30)
    fitted = rbf("auto", tol=1e-4).fit(np.tile(distinct, (5, 1)) + 1e-9 * gaussian(7000, 30))
    assert fitted.report_.solver == "block_lanczos"
    assert eigenvalue_error(fitted.eigenvalues_, 5 * Naive(distinct, 4).values) < 1e-4


def test_a_miss_is_a_warning_with_the_figure(large):
    with pytest.warns(AccuracyWarning, match=r"tol=1e-07.*about \d\.\de-0\d.*memory_limit"):
        assert not rbf("auto", tol=1e-7, memory_limit="8MB").fit(large[0]).report_.converged
    with pytest.warns(AccuracyWarning, match="Raise n_landmarks"):
        rbf(Nystrom(10), tol=1e-4).fit(large[0][:1500])


def test_the_linear_kernel_stays_exact_at_any_size(large):
    expected = PCA().fit(large[0]).singular_values_ ** 2
    assert_close(KernelPCA().fit(large[0]).eigenvalues_, expected, 1e-10)


def lopsided(kind, seed):
    """Distinct rows, and how many times each is in the data."""
    rng = np.random.default_rng(seed)
    if kind == "mostly one row":
        return gaussian(200, 5, seed) * 2, np.r_[59_800, np.ones(199, int)]
    if kind == "many clusters":
        return np.repeat(6 * gaussian(120, 5, seed), 5, 0) + gaussian(600, 5) / 10, np.full(600, 60)
    return gaussian(300, 12, seed) * 2, 1 + rng.poisson(150, 300)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::scalable_kpca.KernelPCAWarning")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["mostly one row", "many clusters", "far apart"])
@pytest.mark.parametrize(
    "how", [{}, {"memory_limit": "5MB"}, {"solver": Nystrom(150, method="iterative")}], ids=str
)
def test_the_error_of_repeated_rows_is_not_understated(kind, seed, how):
    rows, counts = lopsided(kind, seed)
    X = np.random.default_rng(seed).permutation(np.repeat(rows, counts, axis=0))
    fitted = KernelPCA(5, kernel="rbf", gamma=0.1, random_state=seed, **how).fit(X)
    truth = weighted_spectrum(kernel_matrix(rows, rows, gamma=0.1), counts)
    error, report = eigenvalue_error(fitted.eigenvalues_, truth), fitted.report_
    assert error < 4 * report.estimated_error + 1e-9 and report.passes > 0
    assert how or (report.solver == "nystrom" and error < 1e-3 and report.rank <= 1.5 * len(rows))


@pytest.mark.parametrize("weight", [1e4, 1e8])
def test_one_row_with_nearly_all_the_weight(weight):
    rows, which = gaussian(800, 4), np.arange(32_000) % 800
    weights = np.where(np.arange(800) == 0, weight, 1)
    fitted = KernelPCA(5, kernel="rbf", gamma=0.1, random_state=0)
    fitted.fit(rows[which], sample_weight=weights[which] / 40)
    truth = weighted_spectrum(kernel_matrix(rows, rows, gamma=0.1), weights)
    assert eigenvalue_error(fitted.eigenvalues_, truth) < 1e-3


def test_a_default_fit_is_planned_once(large):
    plans = []

    class Watched(Auto):
        def plan(self, problem):
            plans.append(super().plan(problem))
            return plans[-1]

    report = rbf(Watched(), verbose=True).fit(large[0]).report_
    assert [plan.schedule.route for plan in plans] == [report.solver]


def test_a_solver_may_hand_its_problem_to_another(X):
    class Delegating(Solver):
        def solve(self, problem):
            return BlockLanczos().solve(problem)

    assert_close(rbf(Delegating()).fit_transform(X), Naive(X, 4).scores, 1e-8)


def test_a_warning_of_the_probe_names_the_line_of_the_caller():
    with pytest.warns(UserWarning, match="too large") as warned:
        KernelPCA(2, kernel="rbf", gamma=1e6).fit(gaussian())
    assert {each.filename for each in warned} == {__file__}
