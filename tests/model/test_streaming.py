import re
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

from scalable_kpca import AccuracyWarning, InputError, load
from scalable_kpca.errors import SettingError
from scalable_kpca.kernels import RBF, Distance, Laplacian
from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import (
    Naive,
    aligned,
    assert_close,
    eigenvalue_error,
    gaussian,
    kernel_matrix,
    weighted_spectrum,
)
from ..table import every_solver, rbf

SOLVERS = [Nystrom(landmarks=gaussian(40, seed=1)), RandomFourier(60)]


@pytest.mark.parametrize("solver", SOLVERS, ids=["nystrom", "fourier"])
@given(cuts=st.sets(st.integers(1, 799), max_size=5))
def test_any_split_equals_one_fit(solver, cuts):
    X = gaussian(800)
    X = X[X[:, 0].argsort()]  # Then no batch is like the whole.
    streamed = rbf(solver)
    whole = rbf(solver).fit(X)
    for batch in np.split(X, sorted(cuts)):
        streamed.partial_fit(batch)
    scores = whole.transform(X)
    assert_close(aligned(streamed.transform(X), scores), scores, 1e-8)
    assert_close(streamed.explained_variance_ratio_, whole.explained_variance_ratio_, 1e-9)
    assert_close(streamed.reconstruction_error(X), whole.reconstruction_error(X), 1e-8)


def test_a_bad_batch_loses_nothing(X):
    streamed = rbf(SOLVERS[0]).partial_fit(X[:100])
    with pytest.raises(InputError, match="NaN"):
        streamed.partial_fit(X * np.nan)
    streamed.partial_fit(da.from_array(X[100:], 30))
    assert_close(streamed.eigenvalues_, rbf(SOLVERS[0]).fit(X).eigenvalues_, 1e-10)


def drifting(n_rows):
    return gaussian(n_rows) + np.linspace(0, 12, n_rows)[:, None] * [1, 0, 0]


@pytest.fixture(scope="module")
def drift():
    X = drifting(2400)
    return X, Naive(X, 5, gamma=0.1).values


@pytest.mark.parametrize("rule", ["auto", "rpcholesky", "uniform"])
def test_landmarks_follow_the_rows(rule, drift):
    X, truth = drift
    streamed = rbf(Nystrom(150, rule), 5, gamma=0.1)
    for batch in np.split(X, 12):
        streamed.partial_fit(batch)
    error = eigenvalue_error(streamed.eigenvalues_, truth)
    report = streamed.report_
    assert report.rank == 150 and error < 2e-3 and error / 2 < report.estimated_error < 0.02


@every_solver
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_stream_goes_on_from_any_fit(solver, is_saved, drift, tmp_path):
    X, truth = drift
    fitted = rbf(solver, 5, gamma=0.1).fit(drift[0][:800])
    if is_saved:
        fitted.save(tmp_path / "model")
        fitted = load(tmp_path / "model")
    if solver not in ("nystrom", "fourier"):
        fitted.set_params(solver=Nystrom(200))  # Otherwise it would stay exact.
    fitted.partial_fit(X[800:1600]).partial_fit(X[1600:])
    error = eigenvalue_error(fitted.eigenvalues_, truth)
    assert fitted.n_samples_ == 2400 and error < (0.2 if solver == "fourier" else 5e-3)
    assert error / 2 < fitted.report_.estimated_error + 1e-10 < max(0.02, 9 * error)


def test_a_default_fit_of_many_rows_goes_on_with_weights():
    distinct = gaussian(1200)
    counts = np.r_[np.full(1000, 40), np.full(200, 25)]
    distinct[1000:] += 1.5
    fitted = rbf("auto").fit(np.tile(distinct[:1000], (40, 1)))
    assert fitted.report_.solver == "nystrom"
    fitted.partial_fit(distinct[1000:], sample_weight=counts[1000:])
    truth = weighted_spectrum(kernel_matrix(distinct, distinct), counts)
    assert eigenvalue_error(fitted.eigenvalues_, truth) < min(
        2e-3, 2 * fitted.report_.estimated_error
    )


def test_an_update_of_pca_is_exact():
    X = drifting(4000) * [1, 2, 3]
    fitted = rbf("auto", 2, kernel="linear").fit(X[:2000]).partial_fit(X[2000:])
    assert_close(fitted.eigenvalues_, np.linalg.svdvals(X - X.mean(axis=0))[:2] ** 2, 1e-10)


def test_a_model_without_spare_components_states_what_it_cannot_know(drift):
    X, truth = drift
    fitted = rbf("nystrom", 5, gamma=0.1).fit(drift[0][::2])
    state = fitted.__getstate__()
    del state["_model"]["spare"]  # The files of earlier releases have none.
    fitted.__setstate__(state)
    error = eigenvalue_error(fitted.partial_fit(X[1::2]).eigenvalues_, truth)
    assert error / 2 < fitted.report_.estimated_error < 0.05


def test_a_small_first_batch_does_not_limit_the_landmarks(X):
    streamed = rbf("auto").partial_fit(X[:20]).partial_fit(X[20:])
    assert_close(streamed.eigenvalues_, Naive(X, 4).values, 1e-6)


@pytest.mark.parametrize("solver", [Nystrom(60), *SOLVERS], ids=["following", "given", "fourier"])
def test_components_keep_their_signs(solver):
    X = gaussian(4000) * [3, 2, 1]
    streamed = rbf(solver, 3, gamma=0.01, keep_axes=False).fit(X[:200])
    scores = [streamed.transform(X[:200])]
    scores += [streamed.partial_fit(batch).transform(X[:200]) for batch in np.split(X[200:], 19)]
    assert all(((old * new).sum(axis=0) > 0).all() for old, new in pairwise(scores))


def test_a_missed_tolerance_is_a_warning(drift):
    with pytest.warns(AccuracyWarning, match="tol=1e-06"):
        rbf(Nystrom(30), tol=1e-6).partial_fit(drift[0])


def test_a_batch_that_given_landmarks_do_not_represent_is_refused():
    streamed = rbf(Nystrom(landmarks=gaussian(100, seed=1)))
    X = gaussian(1800)
    streamed.partial_fit(X[:1200])
    with pytest.raises(SettingError, match=r"\d%.*n_landmarks"):
        streamed.partial_fit(X[1200:] + 8)
    assert_close(
        streamed.partial_fit(X[1200:]).eigenvalues_, clone(streamed).fit(X).eigenvalues_, 1e-8
    )


def test_batches_from_one_source_are_never_refused():
    streamed = rbf(Nystrom(50), 10)
    for batch in np.split(gaussian(2000, 6), 20):
        streamed.partial_fit(batch)
    assert streamed.n_samples_ == 2000


@pytest.mark.parametrize("factor", [0, 0.01, 30])
def test_a_scale_that_the_later_rows_do_not_bear_out_stops_the_stream(factor, X):
    streamed = rbf(SOLVERS[1], standardize=True).partial_fit(X * [1, factor, 1])
    with pytest.raises(SettingError, match=r"column 1\b.*standardize=True"):
        streamed.partial_fit(gaussian(900, seed=1))
    assert streamed.n_samples_ == len(X)


@pytest.mark.parametrize("rule", ["scale", "median"])
def test_so_does_a_gamma_until_it_is_kept_on_purpose(rule, X):
    streamed = rbf("auto", gamma=rule).fit(X).partial_fit(gaussian(seed=1))
    with pytest.raises(InputError, match=re.escape(f"gamma={streamed.gamma_}")):
        streamed.partial_fit(3 * X)
    assert streamed.set_params(gamma=streamed.gamma_).partial_fit(3 * X).n_samples_ == 600


@pytest.mark.parametrize(("n_columns", "factor"), [(100, 7), (400, 3), (20, 3)])
def test_so_does_one_column_that_grows_among_many(n_columns, factor):
    first = gaussian(300, n_columns)
    later = gaussian(300, n_columns, seed=1)
    fitted = rbf(Nystrom(50), 2, standardize=True).fit(first)
    grown = later * np.where(np.arange(n_columns) == 5, factor, 1)
    with pytest.raises(InputError, match="column 5 "):
        fitted.partial_fit(grown)
    assert fitted.partial_fit(later).n_samples_ == 600


def manhattan(x, y):
    return abs(x - y).sum()


def largest_gap(x, y):
    return abs(x - y).max()


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ({"kernel": "poly"}, {"gamma": 2}),
        ({"kernel": "poly"}, {"kernel": "laplacian"}),
        ({"kernel": "poly"}, {"degree": 2}),
        ({"kernel": "poly"}, {"standardize": True}),
        ({"gamma": 2}, {"gamma": None}),
        ({"gamma": 2}, {"gamma": "median"}),
        ({"gamma": "scale"}, {"gamma": "median"}),
        ({"kernel": Distance("cityblock")}, {"kernel__metric": "chebyshev"}),
        ({"kernel": Distance("minkowski")}, {"kernel__p": 3}),
        ({"kernel": Distance(manhattan)}, {"kernel__metric": largest_gap}),
        ({"kernel": RBF(columns=[0, 1])}, {"kernel__columns": [0, 2]}),
        ({"kernel": RBF()}, {"kernel__length_scale": [1, 2, 3]}),
        ({"kernel": RBF() + Laplacian()}, {"kernel__k2": RBF()}),
        ({"kernel": RBF(1) + RBF(2)}, {"kernel__k2__gamma": 3}),
        ({"kernel": np.dot}, {"kernel": lambda x, y: 2 * x @ y}),
        ({"solver": Nystrom(20)}, {"solver": "fourier"}),
        ({"solver": RandomFourier(40)}, {"solver": "nystrom"}),
        ({"solver": RandomFourier(40)}, {"solver__n_features": 60}),
        ({"solver": Nystrom(20)}, {"solver__landmarks": gaussian(20, seed=5)}),
    ],
)
def test_a_setting_that_the_model_cannot_follow_is_refused(first, change, X):
    fitted = clone(rbf("auto", 2).set_params(**first)).fit(X[:40]).partial_fit(X[40:50])
    named = "solver" if "solver" in first else "kernel.*standardize"
    with pytest.raises(InputError, match=named):
        fitted.set_params(**change).partial_fit(X[50:60])
    assert fitted.n_samples_ == 50


@pytest.mark.parametrize("solver", ["auto", Nystrom(30), RandomFourier(60)], ids=str)
@pytest.mark.parametrize("is_first_sparse", [False, True])
def test_sparse_and_dense_batches_mix(solver, is_first_sparse, X):
    first = sparse.csr_matrix if is_first_sparse else np.asarray
    other = np.asarray if is_first_sparse else sparse.csr_matrix
    mixed = rbf(solver).fit(first(X[:100])).partial_fit(other(X[100:] + 1))
    alike = rbf(solver).fit(first(X[:100])).partial_fit(first(X[100:] + 1))
    assert_close(mixed.transform(X), alike.transform(X), 1e-8)


def test_batches_from_several_threads_all_count():
    streamed = rbf(SOLVERS[1])
    X = gaussian(8000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(streamed.partial_fit, np.split(X, 16)))
    assert_close(streamed.eigenvalues_, rbf(SOLVERS[1]).fit(X).eigenvalues_, 1e-9)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("solver", ["auto", Nystrom(60)], ids=str)
def test_the_caller_may_fill_one_buffer_with_each_batch(first, solver):
    batches = np.split(drifting(600) / 4, 3)
    buffer = np.empty((200, 3))
    reused = rbf(solver)
    fresh = rbf(solver)
    for number, batch in enumerate(batches):
        buffer[:] = batch
        for estimator, rows in ((reused, buffer), (fresh, batch)):
            getattr(estimator, "partial_fit" if number else first)(rows)
    assert_close(reused.eigenvalues_, fresh.eigenvalues_, 1e-12)
    assert reused.report_.estimated_error == pytest.approx(fresh.report_.estimated_error)


class CountingManhattan:
    n_calls = 0

    def __call__(self, x, y):
        self.n_calls += 1
        return abs(x - y).sum()


def test_a_function_whose_state_has_changed_is_still_the_same(X):
    fitted = rbf("auto", 2, kernel=Distance(CountingManhattan())).fit(X[:30])
    assert fitted.partial_fit(X[30:35]).n_samples_ == 35
