import itertools

import numpy as np
import pytest

from scalable_kpca import AccuracyWarning
from scalable_kpca.solvers import BlockLanczos
from scalable_kpca.solvers.planning import exact

from ..reference import Naive, assert_close, eigenvalue_error, gaussian
from ..table import rbf

pytestmark = pytest.mark.parametrize("solver", ["lanczos", "block_lanczos"])


@pytest.fixture(scope="module")
def tiled():
    """Too many rows for the whole matrix to be kept."""
    return Naive(gaussian(1700), 4)


@pytest.mark.parametrize("tol", [None, 0, 1e-10, 1e-6, 1e-2])
@pytest.mark.parametrize("seed", range(3))
def test_every_copy_of_a_repeated_eigenvalue_is_found(solver, tol, seed):
    grid = np.array(list(itertools.product(range(7), repeat=3)), float)
    fitted = rbf(solver, 12, gamma=0.3, tol=tol, random_state=seed).fit(grid)
    assert eigenvalue_error(fitted.eigenvalues_, Naive(grid, 12, gamma=0.3).values) < (tol or 1e-10)


@pytest.mark.parametrize("memory_limit", ["9MB", "1GB"])
def test_kept_and_recomputed_tiles_agree(solver, memory_limit, tiled):
    assert_close(rbf(solver, memory_limit=memory_limit).fit_transform(tiled.X), tiled.scores, 1e-8)


def test_a_looser_tol_takes_fewer_passes_and_is_met(solver):
    X = gaussian(600, 10)
    loose, tight = (rbf(solver, 12, tol=tol).fit(X) for tol in (1e-4, 0))
    assert eigenvalue_error(loose.eigenvalues_, Naive(X, 12).values) < 1e-4
    assert loose.report_.passes < tight.report_.passes


@pytest.mark.filterwarnings("ignore::scalable_kpca.KernelWarning")  # the flat spectrum is wanted
def test_failing_to_converge_is_never_silent(solver):
    X = gaussian(400, 10)
    with pytest.warns(AccuracyWarning, match=r"\de[-+]\d.*max_iter"):
        fitted = rbf(solver, 8, gamma=0.8, max_iter=1).fit(X)
    assert not fitted.report_.converged


def test_a_small_distant_cluster_is_not_missed(solver):
    X = np.vstack([gaussian(900, 8), np.full((12, 8), 50.0)])
    solver = BlockLanczos(block_size=4) if solver == "block_lanczos" else solver
    truth = Naive(X, 3, gamma=0.7).values
    for seed in range(4):
        fitted = rbf(solver, 3, gamma=0.7, tol=1e-3, random_state=seed).fit(X)
        assert eigenvalue_error(fitted.eigenvalues_, truth) < 1e-3


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_a_flat_spectrum_of_long_rows_hides_no_cluster(solver, tol, monkeypatch):
    """Block Lanczos keeps float32 tiles of such rows, and ends its search with its guards alone."""
    monkeypatch.setattr(exact, "_LEAST_FLOAT32_VALUES", 0)
    X = np.vstack([gaussian(1200, 140), np.full((4, 140), 3.0)])
    naive = Naive(X, 20, gamma=0.012)
    for seed in range(2):
        fitted = rbf(solver, 20, gamma=0.012, tol=tol, random_state=seed)
        assert_close(fitted.fit_transform(X), fitted.transform(X), 1e-10)
        assert eigenvalue_error(fitted.eigenvalues_, naive.values) < tol


def test_a_long_fit_has_every_digit_with_any_number_of_threads(solver):
    """Block Lanczos takes its early passes over so many rows in float32."""
    distinct = gaussian(400, 4)
    X, truth = np.tile(distinct, (28 if solver == "block_lanczos" else 5, 1)), Naive(distinct, 4)
    for fitted in (rbf(solver, n_jobs=1), rbf(solver, n_jobs=2)):
        assert_close(fitted.fit_transform(X)[:400], truth.scores, 1e-9)
        assert_close(fitted.eigenvalues_, len(X) / 400 * truth.values, 1e-12)
