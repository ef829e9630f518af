import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from scalable_kpca.solvers.exact.recurrence import Recurrence

from ..reference import Naive, assert_close, eigenvalue_error, gaussian
from ..table import rbf

widths = pytest.mark.parametrize("width", [1, 4])


def with_spectrum(values):
    axes, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((len(values), len(values))))
    return axes * values @ axes.T, axes


def started(A, width, most_vectors, known=None):
    known = A[:, :0] if known is None else known
    return Recurrence(A.dot, known, width, most_vectors, np.random.default_rng(1))


@widths
@pytest.mark.parametrize(
    "values",
    [np.linspace(5, -2, 30), np.repeat([3.0, 1, 0], 10), np.zeros(30)],
    ids=["indefinite", "repeated", "zero"],
)
def test_a_basis_of_the_whole_space_gives_every_eigenvalue(values, width):
    A, _ = with_spectrum(values)
    recurrence = started(A, width, len(A))
    while not recurrence.is_exhausted:
        recurrence.step()
    ritz = recurrence.ritz()
    vectors = recurrence.vectors(ritz.vectors)
    assert_allclose(ritz.values, values, atol=1e-13)
    assert_allclose(vectors.T @ vectors, np.eye(len(A)), atol=1e-13)


@widths
def test_restarts_keep_the_products_true_and_converge(width):
    values = 0.9 ** np.arange(200)
    A, _ = with_spectrum(values)
    recurrence = started(A, width, 24)
    for _ in range(15):
        while not recurrence.is_full:
            recurrence.step()
        ritz = recurrence.ritz().take(slice(8))
        vectors = recurrence.vectors(ritz.vectors)
        assert_allclose(recurrence.vectors(ritz.products), A @ vectors, atol=1e-13)
        residuals = np.linalg.norm(A @ vectors - vectors * ritz.values, axis=0)
        assert_allclose(ritz.residuals, residuals, atol=1e-13)
        recurrence.restart(ritz)
    assert_allclose(ritz.values[:4], values[:4], rtol=1e-12)


def test_known_vectors_stay_out_of_the_space():
    values = 0.5 ** np.arange(40)
    A, axes = with_spectrum(values)
    recurrence = started(A, 1, 20, known=axes[:, :3])
    while not recurrence.is_full:
        recurrence.step()
    assert_allclose(recurrence.ritz().values[:3], values[3:6], rtol=1e-12)


def test_many_components_come_from_blocks():
    naive = Naive(gaussian(900, 10), 110)
    fitted = rbf("lanczos", 110)
    assert_close(fitted.fit_transform(naive.X), naive.scores, 1e-7)
    assert fitted.report_.passes < 110


def test_blocks_find_more_copies_than_they_have_vectors():
    """The corners of a cube in 9 dimensions have eigenvalues that repeat 9, 36 and 84 times."""
    corners = np.array(list(itertools.product(range(2), repeat=9)), float)
    fitted = rbf("lanczos", 135, gamma=0.3).fit(corners)
    assert eigenvalue_error(fitted.eigenvalues_, Naive(corners, 135, gamma=0.3).values) < 1e-10
