"""Plain PCA as the baseline of a comparison with a target."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scalable_kpca import compare

from ..reference import gaussian, kernel_matrix
from ..table import rbf


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("n_seeds", [1, 2])
def test_the_baseline_is_the_score_of_the_linear_kernel(convert, n_seeds):
    X = gaussian(300, 5) * [1, 2, 3, 4, 50]
    y = X[:, 0] + X[:, 1] ** 2
    estimator = rbf("auto", 3, standardize=True)
    comparison = compare(estimator, convert(X), ["exact", "fourier"], y=y, n_seeds=n_seeds)
    (linear,) = compare(estimator.set_params(kernel="linear"), X, ["exact"], y=y).runs
    assert comparison.pca_cv_score == pytest.approx(linear.cv_score, abs=1e-9)
    assert (comparison.to_frame().pca_cv_score == comparison.pca_cv_score).all()
    for text in (str(comparison), comparison.to_latex()):
        row = next(line for line in text.splitlines() if line.startswith("plain PCA"))
        assert f"{linear.cv_score:.3f}" in row


def test_there_is_none_without_a_target_or_without_columns(X):
    plain = compare(rbf("auto", 1), X, ["exact"])
    assert plain.pca_cv_score is None and plain.title.startswith("1 component of")
    estimator = rbf("auto", kernel="precomputed")
    assert compare(estimator, kernel_matrix(X, X), ["exact"], y=X[:, 0]).pca_cv_score is None


def test_the_command_with_more_components_than_columns(kpca, X):
    pd.DataFrame(X, columns=[*"abc"]).assign(y=X @ [1, 2, 3]).to_csv("x.csv", index=False)
    result = kpca("compare x.csv --solvers exact --target y --json").json
    assert result["pca_cv_score"] > 0.999 > result["runs"][0]["cv_score"]


def test_the_table_says_when_the_baseline_wins(X):
    for y, wins in ((X @ [1, 2, 3], True), ((X**2).sum(axis=1), False)):
        said = str(compare(rbf("auto", 8), X, ["exact"], y=y))
        assert ("No fit predicts better" in said) == wins
