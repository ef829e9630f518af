"""A function of two rows gets them as they are, and is never asked twice."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition

from scalable_kpca import KernelPCA, NoveltyDetector
from scalable_kpca.solvers import Nystrom

from ..reference import assert_close, gaussian
from ..table import EXACT

SOLVERS = [*EXACT, Nystrom(30)]


@pytest.mark.parametrize("solver", SOLVERS, ids=str)
def test_each_pair_is_evaluated_once(solver):
    pairs = Counter()

    def kernel(a, b):
        pairs[frozenset([a[0], b[0]])] += 1
        return np.exp(-0.2 * ((a - b) ** 2).sum())

    X = gaussian(150, 2)
    fitted = KernelPCA(2, kernel=kernel, solver=solver, n_jobs=1, random_state=0)
    scores = fitted.fit_transform(X)
    assert set(pairs.values()) == {1}
    assert_close(scores, decomposition.KernelPCA(2, kernel="rbf", gamma=0.2).fit_transform(X), 1e-2)


@pytest.mark.parametrize("solver", SOLVERS, ids=str)
@pytest.mark.parametrize("dtype", ["int64", "uint8", "bool", "float32"])
def test_rows_keep_their_type(solver, dtype):
    X = np.random.default_rng(0).integers(0, 2, (60, 4)).astype(dtype)
    if dtype == "int64":
        # A float would round values this large to the same number.
        X += 2**60

    def matches(a, b):
        assert a.dtype == b.dtype == dtype
        return (a == b).sum()

    expected = decomposition.KernelPCA(3, kernel="precomputed").fit((X[:, None] == X).sum(axis=2))
    fitted = KernelPCA(3, kernel=matches, solver=solver, random_state=0).fit(X)
    assert_close(fitted.eigenvalues_, expected.eigenvalues_, 1e-4)
    assert_close((fitted.transform(X) ** 2).sum(axis=0), expected.eigenvalues_, 1e-4)


def test_sparse_rows_and_a_detector():
    X = sparse.csr_matrix(np.random.default_rng(0).integers(0, 3, (80, 5)))
    estimator = KernelPCA(2, kernel=lambda a, b: a.multiply(b).sum())
    assert_close(estimator.fit(X[:30]).eigenvalues_, KernelPCA(2).fit(X[:30]).eigenvalues_, 1e-10)
    bits = KernelPCA(2, kernel=lambda a, b: 4.0 - (a ^ b).sum() / 4)
    detector = NoveltyDetector(bits, 0.1, random_state=0).fit(X.toarray())
    assert detector.contributions(np.array([[1, 1, 40, 1, 1]])).argmax() == 2
