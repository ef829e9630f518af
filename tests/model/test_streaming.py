from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalable_kpca import AccuracyWarning, InputError
from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import Naive, assert_close, eigenvalue_error, gaussian
from ..table import rbf

SOLVERS = [Nystrom(landmarks=gaussian(40, seed=1)), RandomFourier(60)]


@pytest.mark.parametrize("solver", SOLVERS, ids=["nystrom", "fourier"])
@given(cuts=st.sets(st.integers(1, 799), max_size=5))
def test_any_split_equals_one_fit(solver, cuts):
    X = gaussian(800)
    X = X[X[:, 0].argsort()]  # no batch is like the whole
    streamed, whole = rbf(solver), rbf(solver).fit(X)
    for batch in np.split(X, sorted(cuts)):
        streamed.partial_fit(batch)
    assert_close(streamed.transform(X), whole.transform(X), 1e-8)
    assert_close(streamed.explained_variance_ratio_, whole.explained_variance_ratio_, 1e-9)
    assert_close(streamed.reconstruction_error(X), whole.reconstruction_error(X), 1e-8)


def test_a_bad_batch_loses_nothing(X):
    streamed = rbf(SOLVERS[0]).partial_fit(X[:100])
    with pytest.raises(InputError, match="NaN"):
        streamed.partial_fit(X * np.nan)
    streamed.partial_fit(da.from_array(X[100:], 30))
    assert_close(streamed.eigenvalues_, rbf(SOLVERS[0]).fit(X).eigenvalues_, 1e-10)


def test_surprises_are_announced(X):
    assert not hasattr(rbf("exact"), "partial_fit")
    with pytest.warns(AccuracyWarning, match="first batch has 20 rows"):
        rbf("nystrom").partial_fit(X[:20])


@pytest.mark.parametrize("solver", ["nystrom", "fourier"])
@pytest.mark.parametrize("count", [4, 30])
def test_a_stream_goes_on_from_a_fit(solver, count):
    X = gaussian(1500)
    updated = rbf(solver, count).fit(X[:1000]).partial_fit(X[1000:])
    error = eigenvalue_error(updated.eigenvalues_[:3], rbf(solver).fit(X).eigenvalues_)
    assert updated.n_samples_ == 1500 and error < {4: 0.02, 30: 1e-3}[count]
    assert eigenvalue_error(updated.eigenvalues_, Naive(X, 4).spectrum) < (
        2 * updated.report_.estimated_error
    )


def test_a_batch_that_the_landmarks_do_not_represent_is_refused():
    streamed, X = rbf(Nystrom(100)), gaussian(1800)
    for batch in np.split(X[:1200], 2):
        streamed.partial_fit(batch)
    assert streamed.report_.converged and streamed.report_.estimated_error < 0.02
    with pytest.raises(InputError, match=r"do not represent.*Shuffle"):
        streamed.partial_fit(X[1200:] + 8)
    assert_close(streamed.partial_fit(X[1200:]).eigenvalues_, Naive(X, 4).values, 1e-3)


def test_batches_from_one_source_are_never_refused():
    streamed = rbf(Nystrom(50), 10)
    for batch in np.split(gaussian(2000, 6), 20):
        streamed.partial_fit(batch)
    assert streamed.n_samples_ == 2000


def test_a_column_that_starts_late_cannot_be_standardised(X):
    streamed = rbf(SOLVERS[1], standardize=True).partial_fit(X * [1, 0, 1])
    with pytest.raises(InputError, match=r"Column 1 .* constant in the first batch"):
        streamed.partial_fit(X)


@pytest.mark.parametrize(
    "change", [{"gamma": 2}, {"kernel": "laplacian"}, {"degree": 2}, {"standardize": True}]
)
def test_a_setting_that_the_sums_cannot_follow_is_refused(change, X):
    with pytest.raises(InputError, match="has changed"):
        rbf(SOLVERS[0], kernel="poly").partial_fit(X).set_params(**change).partial_fit(X)


def test_batches_from_several_threads_all_count():
    streamed, X = rbf(SOLVERS[1]), gaussian(8000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(streamed.partial_fit, np.split(X, 16)))
    assert_close(streamed.eigenvalues_, rbf(SOLVERS[1]).fit(X).eigenvalues_, 1e-9)
