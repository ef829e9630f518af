"""A whole-number weight is so many copies of its row, for every solver."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scalable_kpca import InputError, load
from scalable_kpca.solvers import Nystrom

from ..reference import (
    Naive,
    aligned,
    assert_close,
    eigenvalue_error,
    gaussian,
    kernel_matrix,
    weighted_spectrum,
)
from ..table import every_solver, exact_solvers, rbf, tolerance

X = gaussian(150)
COUNTS = np.random.default_rng(0).integers(0, 3, 150) + np.where(X[:, 0] > 1, 4, 0)
COPIES = X.repeat(COUNTS, axis=0)


@every_solver
@pytest.mark.parametrize(
    "options", [{}, {"standardize": True, "gamma": "median"}, {"gamma": "scale"}], ids=str
)
def test_weights_equal_copies(solver, options):
    fitted = rbf(solver, **options)
    scores = fitted.fit_transform(X, sample_weight=COUNTS)
    copied = rbf(solver, **options).fit(COPIES)
    exact = rbf("exact", **options).fit(COPIES)
    assert_close(fitted.eigenvalues_, exact.eigenvalues_, tolerance(solver))
    assert_close(scores, copied.transform(X), 1e-3 if solver == "nystrom" else 1e-7)
    for name in ("explained_variance_", "explained_variance_ratio_", "gamma_"):
        assert_close(getattr(fitted, name), getattr(copied, name), 1e-4)
    assert_close(fitted.reconstruction_error(X + 1), copied.reconstruction_error(X + 1), 1e-2)


@exact_solvers
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "precomputed"])
def test_weights_of_any_size(solver, kernel):
    weights = np.random.default_rng(1).lognormal(-9, 2, 150)
    weights[COUNTS == 0] = 0
    weights[0] = 1e-60
    K = kernel_matrix(X, X, kernel.replace("precomputed", "rbf"))
    data = K if kernel == "precomputed" else X
    fitted = rbf(solver, 3, kernel=kernel).fit(data, sample_weight=weights)
    assert_close(fitted.eigenvalues_, weighted_spectrum(K, weights)[:3], 1e-9)
    scores = fitted.transform(data)
    assert_close(weights @ scores**2, fitted.eigenvalues_, 1e-8)
    assert_close(fitted.eigenvectors_ * fitted.eigenvalues_**0.5, scores[weights > 0], 1e-8)
    assert fitted.estimate_error(data, sample_weight=weights).eigenvalue_error.max() < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", Nystrom(60), Nystrom(400, method="iterative")], ids=str)
@pytest.mark.parametrize("scale", [1, 0.37])
def test_many_rows_with_a_few_heavy_ones(solver, scale):
    distinct = gaussian(500)
    rng = np.random.default_rng(2)
    which = rng.integers(500, size=40_000)
    weights = scale * rng.geometric(0.3, 40_000)
    weights[:3] *= 5000
    truth = weighted_spectrum(kernel_matrix(distinct, distinct), np.bincount(which, weights))
    fitted = rbf(solver).fit(
        da.from_array(distinct[which], 9000), sample_weight=da.from_array(weights, 7000)
    )
    error = eigenvalue_error(fitted.eigenvalues_, truth)
    reported = fitted.report_.estimated_error
    assert error < max(3 * reported, 1e-7) and reported < 2e-3
    estimate = fitted.estimate_error(distinct[which], sample_weight=weights)
    assert estimate.eigenvalue_error.max() < 2e-3


def test_block_lanczos_beyond_one_tile_on_sparse_rows():
    rows = gaussian(1700)
    weights = np.arange(1700) % 4 + 0.5
    fitted = rbf("block_lanczos").fit(sparse.csr_matrix(rows), sample_weight=pd.Series(weights))
    assert_close(
        fitted.eigenvalues_, weighted_spectrum(kernel_matrix(rows, rows), weights)[:4], 1e-9
    )


def test_the_error_of_fourier_features_is_estimated():
    fitted = rbf("fourier").fit(X, sample_weight=COUNTS)
    truth = eigenvalue_error(fitted.eigenvalues_, Naive(COPIES, 4).values)
    estimate = fitted.estimate_error(X, sample_weight=COUNTS)
    assert estimate.eigenvalue_error.max() == pytest.approx(truth, 0.2)
    with pytest.raises(InputError, match=f"estimate_error.* {fitted.n_samples_} rows"):
        fitted.estimate_error(X)


@pytest.mark.parametrize(
    "solver", [Nystrom(landmarks=X[::2]), "fourier"], ids=["nystrom", "fourier"]
)
def test_a_stream(solver, tmp_path):
    rbf(solver).partial_fit(X[:50], sample_weight=COUNTS[:50]).save(tmp_path / "model")
    stream = (
        load(tmp_path / "model")
        .partial_fit(X[50:100], sample_weight=9)
        .partial_fit(X[100:])
        .partial_fit(X, sample_weight=0)
    )
    whole = rbf(solver).fit(X.repeat([*COUNTS[:50], *[9] * 50, *[1] * 50], axis=0))
    scores = whole.transform(X)
    assert_close(aligned(stream.transform(X), scores), scores, 1e-7)
    assert_close(stream.explained_variance_ratio_, whole.explained_variance_ratio_, 1e-9)
    assert_close(stream.eigenvalues_, whole.eigenvalues_, 1e-9)


def test_what_is_built_on_a_fit(device):
    options = {"fit_inverse_transform": True, "alpha": 0.1, "device": device}
    fitted = rbf("nystrom", **options).fit(X, sample_weight=COUNTS)
    copied = rbf("exact", **options).fit(COPIES)
    expected = copied.inverse_transform(copied.transform(X))
    assert_close(fitted.inverse_transform(fitted.transform(X)), expected, 1e-4)
    assert_close(fitted.loadings(X, COUNTS), copied.loadings(COPIES), 1e-6)
    assert fitted.score(X, sample_weight=COUNTS) == pytest.approx(copied.score(COPIES), 1e-3)


def test_the_variance_of_an_indefinite_kernel():
    fitted = rbf("exact", kernel="sigmoid").fit(X, sample_weight=COUNTS)
    copied = rbf("exact", kernel="sigmoid").fit(COPIES)
    assert_close(fitted.explained_variance_ratio_, copied.explained_variance_ratio_, 1e-9)


def test_weights_too_small_for_float32():
    fitted = rbf("exact").fit(X.astype("f4"), sample_weight=1e-50)
    assert_close(fitted.eigenvalues_, 1e-50 * Naive(X, 4).values, 1e-5)


def test_a_row_of_weight_zero_may_hold_anything():
    spoilt = np.where(COUNTS[:, None] > 0, X, np.nan)
    fitted = rbf("exact").fit(spoilt, sample_weight=COUNTS > 0)
    assert_close(fitted.eigenvalues_, Naive(X[COUNTS > 0], 4).values, 1e-10)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (1 - 2 * np.eye(150)[7], "row 7 .* -1"),
        (np.full(150, np.nan), "row 0 .* nan"),
        (0 * COUNTS, "zero"),
        (COUNTS[1:], "150 rows"),
        (["a"] * 150, "sample_weight.*'a'"),
    ],
)
def test_refusals(weights, message):
    with pytest.raises(InputError, match=message):
        rbf("exact").fit(X, sample_weight=weights)


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
@pytest.mark.parametrize("flags", ["", "--missing drop --landmarks 150"])
def test_a_column_of_weights(kpca, name, flags):
    table = pd.DataFrame(X, columns=[*"abc"]).assign(n=COUNTS)
    if "--missing" in flags:
        # This puts an empty row first.
        table = table.reindex([-1, *range(150)])
    if name == "x.csv":
        table.to_csv(name, index=False)
    else:
        table.to_parquet(name, index=False)
    line = f"fit {name} -o model -k 3 --gamma 0.2 --weight-column n --scores s.npy {flags}"
    assert kpca(f"{line} --json").json["columns"] == [*"abc"]
    assert_close(np.load("s.npy"), Naive(COPIES, 3, gamma=0.2).transform(X), 1e-6)
