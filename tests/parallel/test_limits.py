"""Limits are kept, and no cache stops a fit."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from scalable_kpca import MemoryLimitError
from scalable_kpca.solvers import Nystrom

from ..reference import gaussian
from ..table import rbf


def peak(estimator, X, **options):
    # The first fit loads the compiler, which is not to be counted.
    estimator.fit(X, **options)
    tracemalloc.start()
    try:
        estimator.fit(X, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::scalable_kpca.KernelPCAWarning")
@pytest.mark.parametrize("kernel", ["cosine", "rbf", "linear"])
@pytest.mark.parametrize("solver", ["auto", "nystrom"])
def test_wide_sparse_rows_keep_to_the_limit_or_are_refused(kernel, solver):
    columns = np.random.default_rng(0).zipf(1.3, 12_000) % 2**18
    X = sparse.csr_matrix((np.ones(12_000), (np.arange(12_000) // 10, columns)), (1200, 2**18))
    estimator = rbf(solver, kernel=kernel, gamma="scale", memory_limit="20MB", n_jobs=1)
    with pytest.raises(MemoryLimitError, match=r"262,144.*memory_limit"):
        estimator.fit(X)
    assert peak(estimator.set_params(memory_limit="54MB"), X) < 54e6


def test_rows_of_weight_zero_are_left_out_without_a_copy():
    X = gaussian(40_000, 150)
    estimator = rbf(Nystrom(30), 2, memory_limit="25MB", n_jobs=1)
    assert peak(estimator, X, sample_weight=np.arange(40_000) % 100 > 0) < 25e6 < X.nbytes


def python(code, **environment):
    start = "import numpy, resource; from scalable_kpca import KernelPCA\n"
    command = [sys.executable, "-B", "-c", start + code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "limit"), [("AS", None), ("DATA", "20GB")])
def test_ulimit_gives_a_refusal(kind, limit):
    done = python(
        f"resource.setrlimit(resource.RLIMIT_{kind}, (4 * 10**9,) * 2)\n"
        f"KernelPCA(3, kernel='rbf', solver='exact', memory_limit={limit!r}, n_jobs=1)"
        ".fit(numpy.random.default_rng(0).normal(size=(22000, 4)))"
    )
    assert "MemoryLimitError" in done.stderr


@pytest.mark.slow
def test_a_full_or_broken_cache_of_compiled_code_changes_nothing(tmp_path):
    fit = (
        "X = numpy.random.default_rng(0).normal(size=(200000, 4))\n"
        "print(KernelPCA(3, kernel='rbf', n_jobs=1, random_state=0).fit(X).eigenvalues_)"
    )
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    full = python("resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))\n" + fit, **cache)
    assert full.returncode == 0 and python(fit, **cache).stdout == full.stdout
    for pattern, spoil in (
        ("*.nbc", lambda data: data[:1000] + bytes(2000) + data[3000:]),
        ("*.nbi", lambda data: data[:100]),
    ):
        files = list(Path(tmp_path).rglob(pattern))
        for path in files:
            path.write_bytes(spoil(path.read_bytes()))
        assert files and python(fit, **cache).stdout == full.stdout
    # The cache has healed, so nothing is compiled and saved again.
    assert "data saved" not in python(fit, NUMBA_DEBUG_CACHE="1", **cache).stdout
