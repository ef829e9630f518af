"""Each pass against the matrices that it stands for, over many tiles and tasks."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from scalable_kpca.backends.base import Backend
from scalable_kpca.data.rows import Rows
from scalable_kpca.kernels import RBF, Laplacian, Matern, Polynomial
from scalable_kpca.operators.covariance import feature_moments, scatter_product
from scalable_kpca.operators.features import KernelFeatures
from scalable_kpca.operators.gram import CentredGram
from scalable_kpca.operators.linear_term import LinearTerm
from scalable_kpca.operators.matrix import KernelMatrix
from scalable_kpca.operators.scaled_kernel import ScaledKernel
from scalable_kpca.parallel.costs import FUSED_COLUMNS, THIN_COLUMNS
from scalable_kpca.parallel.runner import Runner

from ..reference import assert_close, gaussian, kernel_matrix

X = gaussian(1900)
X = X[X[:, 0].argsort()]  # Then no two blocks are alike.


@pytest.fixture
def matrix():
    runner = Runner(2, "10MB")
    return KernelMatrix.of(Rows.in_memory(X, runner), ScaledKernel(RBF(1 / 3)), runner)


@pytest.mark.parametrize("budget", [0, 5e6, 1e9], ids=["made anew", "partly kept", "kept"])
def test_the_centred_gram_matrix(matrix, budget):
    gram = CentredGram(matrix, kept_bytes=budget)
    V = gaussian(len(X), 5, 1) + 1
    K = kernel_matrix(X, X)
    centred = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
    for _ in range(2):
        assert_close(gram @ V, centred @ V, 1e-12)
    assert_close(gram.row_means, K.mean(axis=1), 1e-12)


@pytest.mark.parametrize("compiles", [False, True], ids=["numpy", "compiled"])
def test_the_scatter_of_features_and_its_product(matrix, compiles):
    matrix.runner.compiles = compiles
    points = gaussian(70, seed=1)
    W = gaussian(70, 3, 2)
    features = KernelFeatures(matrix.kernel, points)
    values = kernel_matrix(X, points)
    scatter = len(X) * np.cov(values.T, ddof=0)
    moments, (product, mean) = matrix.reduce(
        feature_moments(matrix, features, np.array(1.0)),
        scatter_product(matrix, features, W, np.ones(3)),
    )
    assert_close(moments.scatter, scatter, 1e-11)
    assert_close(product, scatter @ W, 1e-11)
    assert_close(mean, values.mean(axis=0), 1e-12)


@pytest.mark.parametrize(
    "width", [THIN_COLUMNS, THIN_COLUMNS + 1, FUSED_COLUMNS, FUSED_COLUMNS + 1]
)
@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly"])
def test_compiled_passes_on_each_side_of_a_change_of_layout(name, width):
    X = gaussian(700, width)
    points = gaussian(70, width, 1)
    W = gaussian(70, 3, 2)
    base = {"rbf": RBF, "laplacian": Laplacian, "poly": Polynomial}[name](gamma=1 / width)
    runner = Runner(2)
    runner.compiles = True
    matrix = KernelMatrix.of(Rows.in_memory(X, runner), ScaledKernel(base), runner)
    features = KernelFeatures(matrix.kernel, points)
    moments, (product, _) = matrix.reduce(
        feature_moments(matrix, features, np.array(1.0)),
        scatter_product(matrix, features, W, np.ones(3)),
    )
    scatter = len(X) * np.cov(pairwise_kernels(X, points, name, gamma=1 / width).T, ddof=0)
    assert_close(moments.scatter, scatter, 1e-10)
    assert_close(product, scatter @ W, 1e-10)
    V = gaussian(len(X), 3, 3)
    K = pairwise_kernels(X, metric=name, gamma=1 / width)
    centred = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
    assert_close(CentredGram(matrix, 2) @ V, centred @ V, 1e-10)


@pytest.mark.parametrize("base", [RBF(0.2), Matern(0.2), Polynomial(0.2)], ids=str)
def test_the_linear_term_is_the_slope_of_the_kernel_between_orthogonal_rows(base):
    x, y, step = np.array([[1.3, 0, 0]]), np.array([[0, 1.3, 0]]), 1e-5
    turned = 1.3 * np.array([[np.sin(step), np.cos(step), 0]])
    points, heights = LinearTerm(ScaledKernel(base)).at(np.vstack([x, turned]), Backend())
    linear = heights.prod() * points[0] @ points[1]
    assert linear == pytest.approx((base(x, turned) - base(x, y)).item(), rel=1e-4)
