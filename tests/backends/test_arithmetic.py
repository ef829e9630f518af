from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from scalable_kpca.backends.base import Backend
from scalable_kpca.backends.compiled import CompiledBackend
from scalable_kpca.data.scaling import Scaling
from scalable_kpca.kernels import RBF, Laplacian, Tanimoto
from scalable_kpca.operators.scaled_kernel import ScaledKernel

from ..reference import assert_close, gaussian, kernel_matrix

pytestmark = [
    pytest.mark.parametrize(
        "backend",
        [Backend(), *(CompiledBackend(vector_bytes=n) for n in (16, 32, 64))],
        ids=["numpy", "128 bits", "256 bits", "512 bits"],
    ),
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
]


def exp(backend, tile):
    backend.apply_profile(RBF(), RBF().formula(), np.negative(tile, out=tile))


def test_exp_is_right_to_the_last_digits_across_its_range(backend, dtype):
    lowest = -59.9 if dtype == np.float32 else -599
    x = np.append(np.linspace(lowest, 0, 200_001), -np.logspace(-30, 0, 1000)).astype(dtype)
    tile = x[None].copy()
    exp(backend, tile)
    assert_allclose(tile[0], np.exp(x.astype(np.longdouble)), rtol=3 * np.finfo(dtype).eps)


def test_exp_gives_zero_rather_than_subnormal_numbers(backend, dtype):
    tile = np.array(
        [[-720, -745, -1e4, -1e30, -np.inf, -90 if dtype == np.float32 else -709]], dtype
    )
    exp(backend, tile)
    assert not tile.any()


def test_cos_and_sin_are_right_across_their_range(backend, dtype):
    cycles = np.append(np.linspace(-2, 2, 100_001), np.logspace(-9, 6, 1000)).astype(dtype)[None]
    out = np.empty((1, 2 * cycles.size), dtype)
    backend.cos_sin(cycles, out)
    angles = 2 * np.pi * np.fmod(cycles.astype(float), 1)
    assert_allclose(out, np.hstack([np.cos(angles), np.sin(angles)]), atol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "shape",
    [
        *((48, 11, 96), (50, 7, 37), (5, 200, 16), (13, 90, 70), (1, 1, 1)),
        *((13, 70, width) for width in (3, 17, 24, 33, 49, 64)),
        *((7, 9, width) for width in (65, 150)),
        # These are deep products, of which the last has several panels in both directions.
        *((96, 65, 65), (101, 130, 128), (97, 1100, 139)),
    ],
)
def test_products_handle_ragged_edges(backend, dtype, shape):
    rng = np.random.default_rng(0)
    height, depth, width = shape
    A = rng.random((height, depth)).astype(dtype)
    B = rng.random((depth, width)).astype(dtype)
    expected = A.astype(float) @ B
    for right in (B, np.asfortranarray(B)):
        # The row beyond the result shows a store that overruns it.
        out = np.full((height + 1, width), np.nan, dtype)
        backend.product(A, right, out[:-1])
        assert_allclose(out[:-1], expected, rtol=30 * np.finfo(dtype).eps)
        assert np.isnan(out[-1]).all()
    for factor in (A, np.asfortranarray(A)):
        total = np.ones(expected.shape)
        backend.add_product(factor, B, total)
        assert_allclose(total, expected + 1, rtol=30 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("kernel", "name"), [(RBF(0.2), "rbf"), (Laplacian(0.2), "laplacian")])
@pytest.mark.parametrize("n_vectors", [1, 37])
def test_kernel_products_over_ragged_strips_and_far_rows(backend, dtype, kernel, name, n_vectors):
    X = gaussian(1500, 5)
    Y = gaussian(701, 5, 1)
    # The strip that holds these rows cannot be trusted to working precision.
    X[600:620] += 1e4
    U = gaussian(len(X), n_vectors, 2)
    V = gaussian(len(Y), n_vectors, 3)
    tiles = ScaledKernel(kernel, np.dtype(dtype)).tiles(replace(backend, room=1))
    K = kernel_matrix(X, Y, name, 0.2)
    tolerance = 3e-6 if dtype == np.float32 else 1e-11
    direct, mirrored = tiles.products(X, Y, V, U)
    assert_close(direct, K @ V, tolerance)
    assert_close(mirrored, K.T @ U, tolerance)
    assert_close(tiles.products(X, Y, V, None)[0], K @ V, tolerance)
    for each in (tiles, ScaledKernel(kernel, np.dtype(dtype)).tiles(backend)):
        assert_close(
            sum(each.products(X, X, U, U, True)), kernel_matrix(X, X, name, 0.2) @ U, tolerance
        )


def test_sparse_products_and_distances(backend, dtype):
    A = sparse.random(50, 70, 0.1, "csr", dtype, rng=0)
    B = sparse.random(70, 30, 0.1, "csr", dtype, rng=0)
    out = np.ones((50, 30), dtype)
    backend.product(A, B, out)
    assert_allclose(out, A.toarray() @ B.toarray(), rtol=10 * np.finfo(dtype).eps)
    backend.distances(A, -B, "cityblock", out)
    assert_allclose(
        out, cdist(A.toarray(), -B.toarray().T, "cityblock"), rtol=10 * np.finfo(dtype).eps
    )
    backend.distances(A, B, "cityblock", out)
    assert_allclose(
        out, cdist(A.toarray(), B.toarray().T, "cityblock"), rtol=10 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("density", [0.01, 0.6])
@pytest.mark.parametrize("n_points", [1, 64, 75])
def test_tanimoto_tiles_of_sparse_and_of_crowded_bits(backend, dtype, density, n_points):
    bits = np.random.default_rng(0).random((90, 50)) < density
    bits[0] = False
    kernel = ScaledKernel(Tanimoto(), np.dtype(dtype), Scaling(is_sparse=True))
    X = sparse.csr_matrix(bits.astype(float))
    found = kernel.matrix(X, X[:n_points], backend)
    assert_allclose(found, 1 - cdist(bits, bits[:n_points], "jaccard"), atol=np.finfo(dtype).eps)
