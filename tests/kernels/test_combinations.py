"""Tanimoto, chosen columns, length scales, sums and products, against scipy's distances."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from scalable_kpca import CheckpointError, InputError, KernelPCA, compare, load
from scalable_kpca.kernels import RBF, Kernel, Laplacian, Linear, Matern, Polynomial, Tanimoto
from scalable_kpca.solvers import Nystrom, RandomFourier

from ..reference import assert_close, gaussian, kernel_matrix, weighted_spectrum
from ..table import any_kernel_solvers, rbf

BITS = np.random.default_rng(0).random((160, 12)) < np.linspace(0.02, 0.3, 12)
NUMBERS = gaussian(160, 2) * [5, 0.2] + [300, 0]
FRAME = pd.DataFrame(np.column_stack([NUMBERS, BITS])).add_prefix("x")
JACCARD = 1 - cdist(BITS, BITS, "jaccard")
SCALED = kernel_matrix(NUMBERS / [5, 0.2], NUMBERS / [5, 0.2])
MEASURED = RBF(columns=["x0", "x1"], length_scale=[5, 0.2])
CASES = {
    "tanimoto": (Tanimoto(columns=slice(2, None)), JACCARD),
    "length scales": (MEASURED, SCALED),
    "sum": (MEASURED + 0.5 * Tanimoto(columns=slice(2, None)), SCALED + JACCARD / 2),
    "product": (
        (Linear(columns=[1]) + np.float64(2)) * Laplacian(0.3, columns=np.arange(14) > 1),
        (np.outer(NUMBERS[:, 1], NUMBERS[:, 1]) + 2) * kernel_matrix(BITS, BITS, "laplacian", 0.3),
    ),
    "nested": (
        sum([MEASURED * 3, Matern(columns="x1", length_scale=0.2) * Polynomial(columns=[-1, -2])]),
        3 * SCALED
        + kernel_matrix(NUMBERS[:, 1:] * 5, NUMBERS[:, 1:] * 5, "matern")
        * kernel_matrix(BITS[:, -2:], BITS[:, -2:], "poly"),
    ),
}


def spectrum(K):
    return weighted_spectrum(K, np.ones(len(K)))[:4]


@any_kernel_solvers
@pytest.mark.parametrize("case", CASES)
def test_eigenvalues(solver, case):
    kernel, K = CASES[case]
    fitted = rbf(solver, kernel=kernel).fit(FRAME)
    assert_close(fitted.eigenvalues_, spectrum(K), 1e-3 if solver == "nystrom" else 1e-9)
    total = np.trace(K) - K.sum() / len(K)
    assert_close(fitted.explained_variance_ratio_, spectrum(K) / total, 1e-3)


@pytest.mark.parametrize("case", CASES)
def test_called_saved_and_on_a_device(case, device, tmp_path):
    kernel, K = CASES[case]
    assert_close(kernel(FRAME, FRAME), K, 1e-10)
    fitted = rbf("block_lanczos", kernel=kernel, device=device).fit(FRAME)
    fitted.save(tmp_path / "model")
    assert_close(fitted.eigenvalues_, spectrum(K), 1e-9)
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert_close(again.transform(FRAME), fitted.transform(FRAME), 1e-9)
        assert_close(again.fit(FRAME).eigenvalues_, spectrum(K), 1e-9)


@pytest.mark.parametrize("convert", [sparse.csr_matrix, np.float32])
@pytest.mark.parametrize("case", CASES)
def test_compiled_tiles_of_sparse_and_float32_rows(case, convert, monkeypatch):
    monkeypatch.setattr("scalable_kpca.parallel.costs.WORTH_COMPILING_VALUES", 1e4)
    kernel, K = CASES[case]
    fitted = rbf(Nystrom(120), kernel=kernel.bound_to(FRAME.columns, 14)).fit(
        convert(FRAME.to_numpy())
    )
    assert_close(fitted.eigenvalues_, spectrum(K), 1e-3)


def test_tanimoto_by_name_on_bits():
    assert not BITS.any(axis=1).all()
    assert_close(KernelPCA(4, kernel="tanimoto").fit(BITS).eigenvalues_, spectrum(JACCARD), 1e-10)


def test_fourier_features_serve_sums_and_products_that_have_a_spectrum():
    kernel = (2 * MEASURED + 1) * (Laplacian(0.3, columns=slice(2, None)) + 0.3)
    K = (2 * SCALED + 1) * (kernel_matrix(BITS, BITS, "laplacian", 0.3) + 0.3)
    fitted = rbf(RandomFourier(1500), kernel=kernel).fit(FRAME)
    assert_close(fitted.eigenvalues_, spectrum(K), 0.15)
    with pytest.raises(InputError, match=r"solver='fourier'.*Tanimoto"):
        rbf("fourier", kernel=CASES["sum"][0]).fit(FRAME)


def test_each_part_settles_its_gamma_on_the_columns_that_it_sees():
    kernel = RBF(columns=[0]) + RBF("scale", columns=[1]) + RBF(7, columns=[1])
    first = NUMBERS[:, :1]
    second = NUMBERS[:, 1:]
    median = np.median(cdist(first, first, "sqeuclidean")[np.triu_indices(160, 1)])
    K = kernel_matrix(first, first, gamma=1 / median)
    K += kernel_matrix(second, second, gamma=1 / second.var())
    K += kernel_matrix(second, second, gamma=7)
    fitted = rbf("exact", kernel=kernel, gamma="median").fit(NUMBERS)
    assert_close(fitted.eigenvalues_, spectrum(K), 1e-9)
    assert kernel.k1.k1.gamma is None


class Cauchy(Kernel):
    def __call__(self, X, Y):
        return 1 / (1 + cdist(X, Y, "sqeuclidean"))


def test_a_user_s_kernel_takes_columns_too():
    K = 1 / (1 + cdist(BITS, BITS, "sqeuclidean"))
    kernel = Cauchy(slice(2, None))
    assert_close(rbf("exact", kernel=kernel * 2).fit(FRAME).eigenvalues_, spectrum(2 * K), 1e-9)
    assert_close(rbf("exact", kernel=kernel).fit(FRAME).eigenvalues_, spectrum(K), 1e-9)


class SameNames(Kernel):
    def __init__(self, length_scale=2, columns=(2, 0)):
        self.length_scale = length_scale
        self.columns = columns
        self.width = 1

    def __call__(self, X, Y):
        distances = cdist(X[:, self.columns], Y[:, self.columns], "sqeuclidean")
        return np.exp(-distances / self.length_scale)


def test_a_kernel_keeps_attributes_of_the_same_names_to_itself(X):
    K = kernel_matrix(X[:, [2, 0]], X[:, [2, 0]], gamma=0.5)
    assert_close(rbf("block_lanczos", kernel=SameNames()).fit(X).eigenvalues_, spectrum(K), 1e-9)


def test_a_large_term_takes_no_frequencies_from_a_small_one():
    kernel = 1e4 * RBF(1e-12, columns=[0]) + MEASURED + 1000
    assert_close(
        rbf(RandomFourier(1000), kernel=kernel).fit(FRAME).eigenvalues_, spectrum(SCALED), 0.15
    )


@pytest.mark.parametrize("kernel", [Linear(columns=[0, 1, 2]), Linear() + RBF()], ids=str)
def test_the_learned_inverse_suits_the_scale_of_the_scores(kernel, X):
    fitted = rbf("exact", 3, kernel=kernel, fit_inverse_transform=True).fit(100 * X)
    assert -fitted.score(100 * X) < 1e-3 * (100 * X).var(axis=0).sum()


def test_a_checkpoint_knows_which_columns_the_names_meant(tmp_path):
    fitted = rbf("exact", kernel=MEASURED, checkpoint=tmp_path).fit(FRAME)
    with pytest.raises(CheckpointError):
        fitted.fit(FRAME.set_axis(FRAME.columns[::-1], axis=1))


def test_length_scales_equal_scaled_columns_in_denoising_and_comparison():
    scales = np.array([5, 0.2])
    plain = NUMBERS / scales
    fitted = rbf("exact", kernel=RBF(length_scale=scales)).fit(NUMBERS)
    assert_close(fitted.denoise(NUMBERS), rbf("exact").fit(plain).denoise(plain) * scales, 1e-5)
    comparison = compare(rbf("auto", kernel=CASES["sum"][0]), FRAME, "lanczos")
    assert comparison.to_frame().eigenvalue_error[0] < 1e-9


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: RBF(columns=["absent"]), "columns.*'absent'"),
        (lambda: RBF(columns=[14]), r"columns=\[14\].*\b14\b"),
        (lambda: RBF(columns=slice(20, None)), r"columns=slice\(20,"),
        (lambda: RBF(length_scale=[1, 2]), r"length_scale.*\b14\b.*\[1, 2\]"),
        (lambda: RBF(length_scale=0), r"length_scale.*\b0\b"),
        (lambda: -1 * RBF(), r"kernel.* -1\b"),
        (lambda: RBF(-1) + RBF(), r"gamma.* -1\b"),
    ],
)
def test_refusals(make, named):
    with pytest.raises(InputError, match=named):
        rbf("exact", kernel=make()).fit(FRAME)
