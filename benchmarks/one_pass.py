"""One symmetric pass over the kernel, against the time that its arithmetic must take."""

import time

import numpy as np

from scalable_kpca import KernelPCA
from scalable_kpca.backends.compiled import CompiledBackend
from scalable_kpca.kernels import RBF
from scalable_kpca.solvers import Solver

from .trial import seconds_of

WIDTH = 16


class _Timed(Exception):
    pass


class _OnePass(Solver):
    def solve(self, problem):
        vectors = problem.rng("pass").standard_normal((problem.n_samples, WIDTH - 1))
        gram = problem.gram()
        started = time.perf_counter()
        gram @ vectors  # the first product adds a column of ones
        raise _Timed(time.perf_counter() - started, problem.matrix.runner.n_slots)


def _time_pass(X):
    try:
        KernelPCA(10, kernel="rbf", solver=_OnePass()).fit(X)
    except _Timed as timed:
        return timed.args


def time_and_limit(path):
    """Seconds taken, seconds at the limit, and the BLAS peak of all cores in GFLOP/s."""
    X = np.load(path)
    _time_pass(X[:12_000])
    A, B = np.random.default_rng(0).random((2, 3000, 3000), dtype=X.dtype)
    tile, backend, formula = np.zeros((256, 256), X.dtype), CompiledBackend(), RBF().formula()
    peak = 2 * 3000**3 / seconds_of(lambda: A @ B, 8, min)
    exp_time = seconds_of(lambda: backend.apply_profile(RBF(), formula, tile), 500, min)
    seconds, n_cores = _time_pass(X)
    flops = 2 * (X.shape[1] + 2) + 4 * WIDTH
    return seconds, len(X) ** 2 / 2 * (flops / peak + exp_time / tile.size / n_cores), peak / 1e9
