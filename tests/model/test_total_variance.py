"""The total variance of an exact indefinite fit, which is found when it is first needed."""

import pickle

import numpy as np
import pytest

from scalable_kpca import KernelPCA, load

from ..reference import assert_close, gaussian, kernel_matrix, weighted_spectrum


def saved(fitted, folder):
    fitted.save(folder / "model.kpca")
    return load(folder / "model.kpca")


@pytest.mark.parametrize(
    "copy", [lambda fitted, _: fitted, lambda fitted, _: pickle.loads(pickle.dumps(fitted)), saved]
)
def test_it_is_the_sum_of_the_positive_eigenvalues_however_it_is_reached(copy, tmp_path):
    X = 2 * gaussian(500, 4)
    counts = np.arange(len(X)) % 3 + 1
    spectrum = weighted_spectrum(kernel_matrix(X, X, "sigmoid"), counts)
    assert spectrum.sum() < 0.9 * spectrum.clip(0).sum()

    fitted = KernelPCA(2, kernel="sigmoid").fit(X, sample_weight=counts)
    X[:] = 0  # The model must go by its own copy of the rows.
    ratios = copy(fitted, tmp_path).explained_variance_ratio_
    assert_close(ratios, spectrum[:2] / spectrum.clip(0).sum(), 1e-9)
