import dask.array as da
import numpy as np
import pytest
from scipy.linalg import subspace_angles

from scalable_kpca import InputError
from scalable_kpca.accuracy.verdict import Reference, judge
from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import Naive, assert_close, eigenvalue_error, gaussian
from ..table import exact_solvers, rbf


@pytest.fixture(scope="module", params=["gaussian", "heavy tails"])
def truth(request):
    heavy = np.random.default_rng(0).standard_t(2, (2000, 6)) * np.linspace(1, 0.5, 6)
    return Naive(gaussian(2000, 6) if request.param == "gaussian" else heavy, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "solver", [Nystrom(8, "uniform"), Nystrom(150), RandomFourier(100)], ids=str
)
def test_the_eigenvalue_error_is_estimated_within_a_factor_of_three(solver, truth):
    for seed in range(3):
        fitted = rbf(solver, random_state=seed).fit(truth.X)
        estimated = fitted.estimate_error(truth.X).eigenvalue_error.max()
        assert 1 / 3 < estimated / eigenvalue_error(fitted.eigenvalues_, truth.values) < 3


def test_the_score_error_of_components_that_are_too_long_too_short_or_spurious():
    reference = Reference.exact(np.array([4.0, 1.0, 0.0]))
    found = judge(reference, np.array([36, 0.25, 0.1]), np.eye(3), floor=0)
    assert_close(found.score_error, [2, 0.5, 1], 1e-12)


def test_residuals_and_angles(truth):
    fitted = rbf(Nystrom(60))
    vectors = fitted.fit_transform(truth.X) / np.sqrt(fitted.eigenvalues_)
    residual = np.linalg.norm(truth.centred @ vectors / fitted.eigenvalues_ - vectors, axis=0)
    angle = np.arccos(abs((vectors * truth.vectors).sum(axis=0)))
    found = fitted.estimate_error(truth.X, n_rows=500)
    assert (abs(found.residual - residual) < 4 * found.residual_std).all()
    assert (found.residual_std < 0.2 * residual).all()
    assert 1 / 3 < found.angle.max() / angle.max() < 3
    assert len(str(found).splitlines()) == 5


@pytest.mark.parametrize(
    ("solver", "dtype"),
    [
        (RandomFourier(100), "float64"),
        (Nystrom(30, correct=False), "float64"),
        (Nystrom(150), "float64"),
        (Nystrom(150), "float32"),
        (Nystrom(400), "float64"),
    ],
    ids=str,
)
def test_the_subspace_error_follows_the_true_one_down_to_rounding(solver, dtype):
    X = gaussian(1500, 3).astype(dtype)
    fitted = rbf(solver, gamma=0.1)
    scores = fitted.fit_transform(X).astype(float)
    true = np.sin(subspace_angles(scores, Naive(X, 4, gamma=0.1).scores).max())
    assert 1 / 2 < fitted.estimate_error(X).subspace_error / true < 2


@exact_solvers
def test_an_exact_fit_has_no_error(solver, X):
    found = rbf(solver).fit(X).estimate_error(X[::-1])
    assert found.eigenvalue_error.max() < 1e-10 and found.residual.max() < 1e-8
    assert found.subspace_error < 1e-8


def test_tied_components_are_judged_as_one_subspace():
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    found = rbf(Nystrom(12, "uniform"), gamma=1).fit(ring).estimate_error(ring)
    assert found.groups[0] == found.groups[1] != found.groups[2]
    assert found.angle[:2].max() < 0.05


def test_dask_input_gives_the_same_estimate(truth):
    fitted = rbf(Nystrom(40)).fit(truth.X)
    lazy = fitted.estimate_error(da.from_array(truth.X, (333, 4)))
    assert_close(lazy.eigenvalue_error, fitted.estimate_error(truth.X).eigenvalue_error, 1e-7)


@pytest.mark.parametrize("solver", ["exact", "nystrom", "fourier"])
def test_other_rows_are_refused_though_their_columns_have_the_same_moments(solver, X):
    fitted = rbf(solver).fit(X)
    mixed = np.random.default_rng(0).permuted(X, axis=0)
    for other in (gaussian(seed=1), mixed):
        with pytest.raises(InputError, match=rf"estimate_error.*\b{len(X)}\b"):
            fitted.estimate_error(other)


@pytest.mark.parametrize("solver", ["exact", "block_lanczos", Nystrom(300)], ids=str)
@pytest.mark.parametrize(("dtype", "k"), [("float32", 10), ("float64", 40)])
def test_no_false_alarm_on_unscaled_columns(solver, dtype, k):
    X = (np.random.default_rng(0).lognormal(0, 0.5, (1300, 5)) * [1e6, 1e3, 1e3, 1, 1]).astype(
        dtype
    )
    fitted = rbf(solver, k, gamma="median").fit(X)
    live = fitted.eigenvalues_ > 0
    truth = Naive(X, k, gamma=fitted.gamma_).values
    error = eigenvalue_error(fitted.eigenvalues_[live], truth)
    assert (
        fitted.estimate_error(X).eigenvalue_error.max()
        < 3 * max(error, fitted.report_.estimated_error)
        < 0.01
    )
