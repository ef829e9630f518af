import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalable_kpca import AccuracyWarning, InputError, KernelPCAWarning, load
from scalable_kpca.kernels import RBF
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
    with pytest.warns(KernelPCAWarning, match="starts a new model"):
        rbf("nystrom").fit(X).partial_fit(X)


def test_a_stream_begun_after_a_fit_knows_the_columns_names(X):
    frame = pd.DataFrame(X).add_prefix("x")
    used, fresh = (rbf("nystrom", kernel=RBF(columns=["x2", "x0"]), gamma=None) for _ in range(2))
    with pytest.warns(KernelPCAWarning, match="starts a new model"):
        used.fit(frame).partial_fit(frame)
    assert_close(used.eigenvalues_, fresh.partial_fit(frame).eigenvalues_, 1e-10)


def test_a_stream_that_leaves_its_landmarks_says_so(tmp_path):
    streamed, X = rbf(Nystrom(100)), gaussian(1800)
    for batch in np.split(X[:1200], 2):
        streamed.partial_fit(batch)
    assert streamed.report_.converged and streamed.report_.estimated_error < 0.02
    X[1200:] += 8
    with pytest.warns(AccuracyWarning, match="no longer represent.*Shuffle"):
        streamed.partial_fit(X[1200:])
    error = eigenvalue_error(streamed.eigenvalues_, Naive(X, 4).values)
    assert not streamed.report_.converged and 0.3 < error <= streamed.report_.estimated_error
    streamed.save(tmp_path / "model")
    with pytest.warns(AccuracyWarning, match="no longer represent"):
        assert not load(tmp_path / "model").partial_fit(X[:600]).report_.converged


def test_a_column_that_starts_late_cannot_be_standardised(X):
    streamed = rbf(SOLVERS[1], standardize=True).partial_fit(X * [1, 0, 1])
    with pytest.warns(AccuracyWarning, match="Column 1 .* constant in the first batch"):
        streamed.partial_fit(X)
