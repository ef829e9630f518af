import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.decomposition import PCA

from scalable_kpca import InputError, KernelPCA, ScoresDisplay, load
from scalable_kpca.kernels import RBF, Distance, Linear, Matern, RadialKernel, Tanimoto
from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import gaussian
from ..table import rbf

X = abs(gaussian(80, 4)) * [1, 0.7, 0.5, 0.3] + 0.05
NEW = abs(gaussian(30, 4, seed=1)) + 0.05


class Cauchy(RadialKernel):
    def profile(self, s):
        return 1 / (1 + s)


def by_differences(model, rows, units=1, weights=None):
    steps = 1e-6 * np.diag(units * np.ones(rows.shape[1]))
    slopes = [model.transform(rows + step) - model.transform(rows - step) for step in steps]
    squares = np.average(np.square(slopes), axis=1, weights=weights)
    return squares / squares.sum(axis=0)


@pytest.mark.parametrize(
    "kernel",
    [
        *("linear", "rbf", "laplacian", "matern", "poly", "sigmoid", "cosine", "tanimoto", "chi2"),
        *("additive_chi2", Matern(nu=0.5), Cauchy(), Distance("braycurtis"), Distance("canberra")),
        RBF(columns=[0, 1]) * Linear(columns=[1, 2]) + 0.5 * Tanimoto(columns=slice(2, None)),
        pytest.param(lambda x, y: np.exp(-((x - y) ** 2).sum()), id="callable"),
    ],
    ids=str,
)
def test_each_kernel_s_are_those_of_finite_differences(kernel):
    model = KernelPCA(3, kernel=kernel).fit(X)
    assert model.importances(NEW).to_numpy() == pytest.approx(by_differences(model, NEW), abs=1e-4)
    # A distance has a cusp at each training row.
    assert np.isfinite(model.importances(X).to_numpy()).all()


@pytest.mark.parametrize(
    "solver", ["lanczos", "block_lanczos", Nystrom(30), RandomFourier(60)], ids=str
)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, lambda X: da.from_array(X, 9)])
def test_each_solver_s_are_in_standardised_units(solver, convert):
    model = rbf(solver, standardize=True, whiten=True).fit(convert(X))
    expected = by_differences(model, NEW, X.std(axis=0))
    assert model.importances(convert(NEW)).to_numpy() == pytest.approx(expected, abs=1e-6)


def test_length_scales_and_weights():
    scales = np.array([1, 2, 0.5, 3])
    weights = np.arange(30) % 3
    model = KernelPCA(3, kernel=RBF(length_scale=scales)).fit(X)
    expected = by_differences(model, NEW, scales, weights)
    assert model.importances(NEW, weights).to_numpy() == pytest.approx(expected, abs=1e-6)


def test_those_of_pca_are_its_squared_axes():
    found = KernelPCA(5, remove_zero_eig=False).fit(X).importances(X).to_numpy()
    assert found[:, :4] == pytest.approx(PCA().fit(X).components_.T ** 2)
    assert np.isnan(found[:, 4]).all()


def test_without_a_derivative_it_says_what_to_use():
    with pytest.raises(InputError, match="loadings"):
        KernelPCA(2, kernel=Distance("jaccard")).fit(X.round()).importances(X)


def test_the_rings_are_made_of_two_columns_that_loadings_miss(kpca):
    rings, ring = make_circles(400, factor=0.3, noise=0.05, random_state=0)
    noise = 0.15 * np.random.default_rng(0).normal(size=(400, 3))
    table = pd.DataFrame(np.hstack([noise, rings]), columns=["a", "b", "c", "x", "$y$"])
    table.to_csv("rings.csv", index=False)
    kpca("fit rings.csv -o model -k 4 --gamma 2 --importances i.csv --plot p.svg")
    model = load("model")
    found = pd.read_csv("i.csv", index_col="column")
    parting = abs(np.corrcoef(ring, model.transform(table).T)[0, 1:]).argmax()
    assert model.loadings(table).iloc[:, parting].abs().max() < 0.3
    assert found.iloc[3:, parting].min() > 3 * found.iloc[:3, parting].max()
    assert found.to_numpy() == pytest.approx(model.importances(table).to_numpy())
    display = ScoresDisplay.from_estimator(model, table, importances=True, components=(0, parting))
    labels = [each.get_text() for each in display.importances_ax_.get_yticklabels()]
    assert set(labels[:2]) == {"x", r"\$y\$"}
    plt.close("all")
    with open("p.svg") as picture:
        assert "Importances" in picture.read()


@pytest.mark.parametrize("metric", ["cityblock", "euclidean", "chebyshev"])
@pytest.mark.parametrize("offset", [1e7, -1e10])
def test_an_offset_changes_no_share_under_a_distance(metric, offset):
    X = gaussian(150, 4)
    plain, moved = (
        rbf("exact", 2, kernel=Distance(metric)).fit(rows).importances(rows)
        for rows in (X, X + np.array([offset, 0, 0, 0]))
    )
    assert np.allclose(moved, plain, atol=1e-3)
