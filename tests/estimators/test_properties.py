import dask.array as da
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ..reference import assert_close, gaussian
from ..table import every_solver, exact_solvers, rbf

# Below one tile, and across two or three.
sizes = st.one_of(st.integers(20, 260), st.integers(577, 700), st.just(1160))
data = st.builds(gaussian, sizes, st.integers(2, 5), st.integers(0, 999))


@exact_solvers
@given(X=data, seed=st.integers(0, 99))
def test_row_order(solver, X, seed):
    order = np.random.default_rng(seed).permutation(len(X))
    assert_close(rbf(solver).fit_transform(X[order]), rbf(solver).fit_transform(X)[order], 1e-7)


@every_solver
@given(X=data, shift=st.floats(-1e5, 1e5))
def test_shifts(solver, X, shift):
    assert_close(rbf(solver).fit_transform(X + shift), rbf(solver).fit_transform(X), 1e-7)


@every_solver
@given(X=data, rows=st.integers(11, 400), columns=st.integers(1, 5), n_jobs=st.integers(1, 3))
def test_chunks_and_threads(solver, X, rows, columns, n_jobs):
    fitted = rbf(solver, standardize=True, n_jobs=n_jobs).fit(da.from_array(X, (rows, columns)))
    assert_close(fitted.transform(X), rbf(solver, standardize=True).fit_transform(X), 1e-7)


@every_solver
@given(X=data, megabytes=st.integers(18, 60))
def test_memory_limit(solver, X, megabytes):
    scores = rbf(solver, memory_limit=f"{megabytes}MB").fit_transform(X)
    assert_close(scores, rbf(solver).fit_transform(X), 1e-7)


@every_solver
@given(X=data, k=st.integers(1, 9), kernel=st.sampled_from(["rbf", "laplacian", "matern"]))
def test_fit_transform_is_fit_then_transform(solver, X, k, kernel):
    estimator = rbf(solver, k, kernel=kernel)
    assert_close(estimator.fit_transform(X), estimator.fit(X).transform(X), 1e-9)
