"""What holds for every solver in the table."""

from functools import cache

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import lobpcg

from scalable_kpca import KernelPCA, MemoryLimitError, compare
from scalable_kpca.solvers import Nystrom, RandomFourier, Solution, Solver

from ..reference import Naive, aligned, assert_close, eigenvalue_error, gaussian, nystrom_scores
from ..table import any_kernel_solvers, every_solver, plain_nystrom, rbf, tolerance

large = cache(lambda: Naive(gaussian(1700), 3))


@every_solver
def test_eigenvalues_and_scores_have_one_scale_and_meaning(solver, device, X):
    fitted, truth, new = rbf(solver, 3, device=device), Naive(X, 3), 0.9 * X[:30]
    if solver == "fourier":
        fitted = rbf(RandomFourier(2000), 3, device=device)
    scores = fitted.fit_transform(X)
    # An eigenvector is as far off as the square root of its eigenvalue's error.
    score_tolerance = 1e-8 if tolerance(solver) < 1e-8 else tolerance(solver) ** 0.5
    assert eigenvalue_error(fitted.eigenvalues_, truth.values) < tolerance(solver)
    assert eigenvalue_error(Naive(X, 3, gamma=2 / 3).values, truth.values) > 2 * tolerance(solver)
    assert_close(aligned(scores, truth.scores), truth.scores, score_tolerance)
    expected = truth.transform(new)
    assert_close(aligned(fitted.transform(new), expected), expected, score_tolerance)
    ratio = truth.values / truth.centred.trace()
    assert_close(fitted.explained_variance_ratio_, ratio, tolerance(solver))


@every_solver
def test_scores_are_centred_orthogonal_and_signed(solver, device, X):
    fitted = rbf(solver, device=device)
    scores = fitted.fit_transform(X)
    assert abs(scores.mean(axis=0)).max() < 1e-10
    assert_close(scores.T @ scores, np.diag(fitted.eigenvalues_), 1e-9)
    assert_close(fitted.explained_variance_, scores.var(axis=0), 1e-9)
    assert solver == "fourier" or (scores.max(axis=0) > -scores.min(axis=0)).all()
    assert fitted.report_.converged
    assert fitted.report_.solver == solver.replace("auto", "exact")


@every_solver
def test_float32_stays_float32(solver, device, X):
    scores = rbf(solver, device=device).fit_transform(X.astype(np.float32))
    assert scores.dtype == np.float32
    assert_close(
        scores, rbf(solver, device=device).fit_transform(X), 1e-3 if solver == "nystrom" else 1e-4
    )


@every_solver
def test_every_kind_of_input_gives_the_same_answer(solver, device, X, tmp_path):
    expected = rbf(solver, device=device).fit_transform(X)
    np.save(tmp_path / "X.npy", X)
    ragged = da.from_array(X, chunks=((7, 0, 120, 73), (2, 1)))
    unknown_rows = ragged[ragged[:, 0] < np.inf]
    for data in (np.load(tmp_path / "X.npy", mmap_mode="r"), ragged, unknown_rows, X.tolist()):
        assert_close(np.asarray(rbf(solver, device=device).fit_transform(data)), expected, 1e-8)
    assert isinstance(rbf(solver, device=device).fit_transform(ragged), da.Array)


@every_solver
def test_sparse_input(solver, X):
    X[abs(X) < 0.5] = 0
    fitted = rbf(solver, 3).fit(sparse.csr_array(X))
    assert eigenvalue_error(fitted.eigenvalues_, Naive(X, 3).values) < tolerance(solver)
    assert_close(fitted.transform(X), fitted.transform(sparse.coo_matrix(X)), 1e-12)


@any_kernel_solvers
@pytest.mark.parametrize("kernel", ["linear", "poly", "cosine", "laplacian", "matern"])
def test_other_kernels(solver, kernel, device, X):
    scores = rbf(solver, 3, kernel=kernel, device=device).fit_transform(X)
    if solver != "nystrom":
        assert_close(scores, Naive(X, 3, kernel=kernel).scores, 1e-7)
        return
    # With 40 given landmarks the approximation is real, and has a formula to be held against.
    landmarks = gaussian(40, seed=1)
    fitted = rbf(plain_nystrom(landmarks=landmarks), 3, kernel=kernel, device=device)
    expected = nystrom_scores(X, landmarks, 3, kernel=kernel)
    assert_close(aligned(fitted.fit_transform(X), expected), expected, 1e-7)
    truth = Naive(X, 3, kernel=kernel).scores
    assert_close(
        aligned(scores, truth), truth, {"laplacian": 0.1, "matern": 0.02}.get(kernel, 1e-7)
    )


@every_solver
def test_many_tiles_and_tasks(solver, device):
    X = gaussian(1700)
    sized = Nystrom(250) if solver == "nystrom" else solver
    fitted = rbf(sized, 3, device=device, memory_limit="40MB", n_jobs=2).fit(X.astype("f4"))
    assert eigenvalue_error(fitted.eigenvalues_, large().values) < max(tolerance(solver), 1e-5)
    scores = aligned(fitted.transform(X), large().scores)
    assert_close(scores, large().scores, {"nystrom": 0.02, "fourier": 0.4}.get(solver, 1e-4))


@every_solver
def test_a_fit_that_cannot_fit_is_refused_with_a_remedy(solver):
    with pytest.raises(MemoryLimitError, match=r"[\d.,]+ [kMG]B.*memory_limit.*300 kB"):
        KernelPCA(50, kernel="rbf", solver=solver, memory_limit="300kB").fit(gaussian(5000))


def test_the_refusal_names_a_solver_that_works():
    X = gaussian(2500)
    with pytest.raises(MemoryLimitError, match="solver='block_lanczos'"):
        rbf("exact", memory_limit="20MB").fit(X)
    assert rbf("block_lanczos", memory_limit="20MB").fit(X).report_.converged


class Lobpcg(Solver):
    def solve(self, problem):
        gram = problem.gram()
        start = problem.rng("start").standard_normal((problem.n_samples, problem.n_components))
        return Solution.from_eigenvectors(gram, *lobpcg(gram, start, tol=1e-7, maxiter=200))


def test_a_solver_written_by_a_user(X):
    fitted, truth = rbf(Lobpcg()), Naive(X, 4)
    assert_close(fitted.fit_transform(X), truth.scores, 1e-6)
    assert_close(fitted.transform(X[:9] + 1), truth.transform(X[:9] + 1), 1e-6)
    assert fitted.report_.solver == "Lobpcg"
    assert compare(fitted, X, [Lobpcg()]).to_frame().eigenvalue_error[0] < 1e-9
